//! `convoke completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::{Cli, Context, Exit, Outcome, view::screen};

const EXAMPLES: &str = "\
Examples:
  convoke completions bash > ~/.local/share/bash-completion/completions/convoke
  convoke completions zsh > ~/.zfunc/_convoke
  convoke completions fish > ~/.config/fish/completions/convoke.fish";

/// Print a completion script for a shell
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to print it for
    shell: Shell,
}

impl Args {
    pub async fn execute(self, _: &Context<'_>) -> Outcome {
        // Given stdout itself, `generate` would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "convoke", &mut script);
        screen::print(String::from_utf8_lossy(&script).trim_end())?;
        Ok(Exit::Done)
    }
}
