//! `convoke import`.

use std::{env, path::PathBuf};

use convoke::config::{Environment, import};

use crate::cli::{Context, Exit, Outcome, view::screen};

/// Convert a clojure-mcp config, and print it as a convoke.toml
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Run it in the project's root. It warns on stderr of each setting that differs or can't be converted.\n\nExample:\n  convoke import .clojure-mcp/config.edn > convoke.toml"
)]
pub struct Args {
    /// The config.edn to read
    file: PathBuf,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let builder = context.builder();
        let tools = builder.tool_names();
        let imported = import(&self.file, &env::current_dir()?, &Environment::of_process(), &tools)?;
        screen::print(imported.toml.trim_end())?;
        imported.warnings.into_iter().for_each(screen::warn);
        Ok(Exit::Done)
    }
}
