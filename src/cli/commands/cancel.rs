//! `convoke cancel`.

use convoke::RunId;

use crate::cli::{Context, Exit, Outcome, view::screen};

const EXAMPLES: &str = "\
It works on runs in any process that shares the loom. The parent of a cancelled child or row goes on.

Example:
  convoke cancel 01k8z3v6qe9c2m4t7w5xbyhdna";

/// Stop a run, a batch, or one child or row
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The id of a run, a batch, a row or a child
    #[arg(value_name = "RUN")]
    id: RunId,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let mut convoke = context.inspect().await?;
        // Only a provider's job needs a key to be cancelled.
        if !convoke.provider_jobs(&self.id).await?.is_empty() {
            convoke = context.open().await?;
        }
        convoke.cancel(&self.id).await?;
        screen::note(format!("The unfinished work in {} is cancelled. Finished work is kept.", self.id));
        Ok(Exit::Done)
    }
}
