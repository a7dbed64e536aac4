//! Where a job's results go, and the files that they must not replace.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_domain::{BatchId, secrets::is_dotenv};
use convoke_rows::{OutputError, OutputOptions, Written, are_results};
use convoke_supervisor::Convoke;

use crate::{AgentStep, Error, Job, Row, Score, Scorer, attach::files_of, blocking};

/// SQLite's files beside the loom.
const LOOM_ENDINGS: [&str; 4] = ["", "-wal", "-shm", "-journal"];

/// Where a job's results go. Dropped before [`finish`](Self::finish), it leaves a file as it was.
#[derive(Debug)]
pub struct Output {
    convoke: Convoke,
    file: Option<PathBuf>,
    has_steps: bool,
    rows: convoke_rows::Output,
    scorer: Option<Scorer>,
}

impl Output {
    pub(crate) async fn create(
        job: &Job,
        path: Option<&Path>,
        mut options: OutputOptions,
    ) -> Result<Self, Error> {
        let file = path.filter(|path| !["-", "/dev/stdout"].map(Path::new).contains(path));
        if let Some((path, what)) = file.and_then(|file| Some((file.to_owned(), source_at(file, job)?))) {
            return Err(Error::OutputIsSource { path, what });
        }
        options.answer_fields = job.pipeline.plain_step().and_then(AgentStep::answer_fields);
        let (path, input, results) = (path.map(PathBuf::from), Arc::clone(&job.input), job.results.clone());
        let has_steps = results.is_some();
        let rows = blocking(move || {
            Ok(match results {
                Some(rows) => convoke_rows::Output::for_steps(path.as_deref(), &input, rows, &options),
                None => convoke_rows::Output::create(path.as_deref(), &input, &options),
            }?)
        })
        .await?;
        Ok(Self {
            convoke: job.convoke.clone(),
            file: file.map(PathBuf::from),
            has_steps,
            rows,
            scorer: None,
        })
    }

    pub(crate) fn scored_by(self, scorer: Scorer) -> Self {
        Self { scorer: Some(scorer), ..self }
    }

    /// How good the rows that it has been given are, if it scores them.
    pub fn score(&self) -> Option<Score> {
        self.scorer.as_ref().map(Scorer::score)
    }

    /// The file that the results go to, unless they go to stdout.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Writes the next row. It blocks while a pipe is full.
    pub fn write(&mut self, row: &Row) -> Result<(), Error> {
        let correct = self.scorer.as_mut().and_then(|scorer| scorer.add(row));
        let (Row { input, run, step, .. }, index) = (row, row.index as usize);
        Ok(match self.has_steps {
            true => self.rows.write_step(index, (input, step.as_deref()), run, correct),
            false => self.rows.write_scored(index, input, run, correct),
        }?)
    }

    /// Puts a file in place, whole, unless no row has an answer or the tools of `batch`'s rows have used that file.
    pub async fn finish(self, batch: &BatchId) -> Result<Written, Error> {
        if let Some(path) = &self.file
            && was_used_by_rows(path, &self.convoke, batch).await
        {
            let error =
                io::Error::other("the agent has used that file; name another output, which costs nothing");
            return Err(OutputError::Unwritable { target: path.display().to_string(), error }.into());
        }
        blocking(move || Ok(self.rows.finish()?)).await
    }
}

/// What `output` is, if it is a file that `job` depends on.
fn source_at(output: &Path, Job { convoke, pipeline, input, .. }: &Job) -> Option<&'static str> {
    let loom = convoke.loom_path().map(|loom| loom.canonicalize().unwrap_or_else(|_| loom.to_owned()));
    let loom = loom.iter().flat_map(|loom| {
        LOOM_ENDINGS.map(|ending| (PathBuf::from(format!("{}{ending}", loom.display())), "the loom"))
    });
    let configured = pipeline
        .agent_steps()
        .map(|step| step.agent.id())
        .chain([""])
        .flat_map(|agent| convoke.config().files_read_by(agent));
    let attaches = output.is_file() && pipeline.agent_steps().any(|step| !step.attach.is_empty());
    let attached =
        attaches.then(|| files_of(input)).into_iter().flatten().filter(|file| file.error.is_none());
    let attached = attached.map(|file| (file.name.into(), "a file that a row attaches"));
    let mut sources = loom.chain(pipeline.sources.iter().cloned()).chain(configured).chain(attached);
    let what = sources.find(|(source, _)| is_part_of(output, source)).map(|(_, what)| what);
    what.or(output.file_name().is_some_and(is_dotenv).then_some("a file of variables"))
}

/// Whether `output` is a file that the rows of `batch` have used, and is not a batch's results.
async fn was_used_by_rows(output: &Path, convoke: &Convoke, batch: &BatchId) -> bool {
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
