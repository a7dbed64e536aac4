//! `convoke schema`.

use crate::cli::{Context, Exit, Outcome, view::screen};

const EXAMPLES: &str = "\
An editor finds it by the config's first line: #:schema ./convoke.schema.json

Example:
  convoke schema > convoke.schema.json";

/// Print the JSON Schema of convoke.toml, for an editor
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

impl Args {
    pub async fn execute(self, _: &Context<'_>) -> Outcome {
        screen::print(convoke::config::SCHEMA.trim_end())?;
        Ok(Exit::Done)
    }
}
