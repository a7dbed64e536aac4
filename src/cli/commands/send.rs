//! `convoke send`.

use convoke::RunId;

use crate::cli::{Context, Exit, Outcome, approval::person, view::screen};

/// Send a message to a running agent
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke send 01k8z3v6qe9c2m4t7w5xbyhdna 'Leave the tests alone'")]
pub struct Args {
    /// The id of a run, a row or a child
    #[arg(value_name = "RUN")]
    id: RunId,
    /// The message
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.inspect().await?;
        crate::cli::options::refuse_batch(&convoke, &self.id).await?;
        convoke.send(&self.id, &self.text, &person()).await?;
        screen::note("Sent. The agent will see the message before its next model call.");
        Ok(Exit::Done)
    }
}
