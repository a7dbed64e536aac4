//! The files besides its input that a batch reads, which its output must not replace.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use convoke::{Agent, BatchId, Convoke};
use convoke_domain::secrets::is_dotenv;
use convoke_rows::are_results;

use super::Args;
use crate::cli::Failure;

/// SQLite's files beside the loom.
const LOOM_ENDINGS: [&str; 4] = ["", "-wal", "-shm", "-journal"];

pub fn refuse_as_output(args: &Args, convoke: &Convoke, agent: &Agent) -> Result<(), Failure> {
    let Some(output) = args.output_file() else { return Ok(()) };
    let loom = convoke.loom_path().map(|loom| loom.canonicalize().unwrap_or_else(|_| loom.to_owned()));
    let loom = loom.iter().flat_map(|loom| {
        LOOM_ENDINGS.map(|ending| (PathBuf::from(format!("{}{ending}", loom.display())), "the loom"))
    });
    let given = [(args.agent.schema(), "the schema"), (args.template_file.as_deref(), "the template")];
    let given = given.into_iter().filter_map(|(path, what)| Some((path?.to_owned(), what)));
    let mut sources = loom.chain(given).chain(convoke.config().files_read_by(agent.id()));
    let what = sources.find(|(source, _)| is_part_of(output, source)).map(|(_, what)| what);
    match what.or(output.file_name().is_some_and(is_dotenv).then_some("a file of variables")) {
        Some(what) => {
            Err(Failure::new(format!("{} is {what}; write the results to another file", output.display())))
        }
        None => Ok(()),
    }
}

/// Whether `output` is a file that the rows of `batch` have used, and is not a batch's results.
pub async fn was_used_by_rows(output: &Path, convoke: &Convoke, batch: &BatchId) -> bool {
    let Some(path) = output.canonicalize().ok().filter(|path| path.is_file()) else { return false };
    convoke.batch_has_used(batch, &path).await.unwrap_or(false) && !are_results(&path)
}

/// Nothing is opened unless `source` is a folder: closing a handle on the loom would drop this process's locks on it.
fn is_part_of(output: &Path, source: &Path) -> bool {
    let (Ok(written), Ok(read)) = (fs::metadata(output), fs::metadata(source)) else {
        // SQLite would take a new file of that name for its journal.
        let real = || {
            Some(std::path::absolute(output).ok()?.parent()?.canonicalize().ok()?.join(output.file_name()?))
        };
        return real().is_some_and(|output| output == source);
    };
    if !written.is_file() {
        return false;
    }
    if !read.is_dir() {
        return (written.dev(), written.ino()) == (read.dev(), read.ino());
    }
    let is_inside = output
        .canonicalize()
        .ok()
        .zip(source.canonicalize().ok())
        .is_some_and(|(file, folder)| file.starts_with(folder));
    is_inside && written.len() > 0 && !are_results(output)
}
