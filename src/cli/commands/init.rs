//! `convoke init`.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
};

use convoke::config::{SCHEMA, SCHEMA_FILE, STARTER};

use crate::cli::{
    Context, Exit, Failure, Outcome,
    view::{screen, text},
};

const EXAMPLES: &str = "\
It also writes convoke.schema.json, for your editor. It never overwrites a file.

Examples:
  convoke init
  convoke init --config agents.toml";

/// Write a commented starter config, which works with no key
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let path = context.places.config.as_deref().unwrap_or(Path::new("convoke.toml"));
        let name = text::clean(&path.to_string_lossy());
        create(path, STARTER).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::new(format!(
                "{name} is already there, and was left as it is; name another file with --config"
            )),
            _ => Failure::new(format!("can't write {name}: {error}")),
        })?;
        let written = match create(&path.with_file_name(SCHEMA_FILE), SCHEMA) {
            Ok(()) => format!("{name}, and {SCHEMA_FILE} for your editor"),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => name.to_string(),
            Err(error) => {
                screen::warn(format!("can't write {SCHEMA_FILE}, which only an editor needs: {error}"));
                name.to_string()
            }
        };
        screen::note(format!(
            "Wrote {written}.\nIts model is a scripted stand-in until you choose one there. Try:\n  {}\n  {}",
            context.command("check"),
            context.command("run \"Say hello\" --agent worker"),
        ));
        Ok(Exit::Done)
    }
}

/// Writes a new file whole, or not at all.
fn create(path: &Path, content: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(content.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}
