//! `convoke reward`.

use convoke::RunId;

use crate::cli::{Context, Exit, Outcome, options::refuse_batch, view::screen};

/// Give a turn a score, which `export` includes
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke reward 01k8z3v6qe9c2m4t7w5xbyhdna --turn 2 -0.5")]
pub struct Args {
    /// The id of a run, a child, or a batch's row
    #[arg(value_name = "RUN")]
    id: RunId,
    /// The turn to score, counting from 1
    #[arg(long, value_name = "N")]
    turn: u32,
    /// Any number; it replaces an earlier reward
    #[arg(allow_hyphen_values = true)]
    value: f64,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let Self { id, turn, value } = self;
        let convoke = context.inspect().await?;
        refuse_batch(&convoke, &id).await?;
        convoke.reward(&id, turn, value).await?;
        screen::note(format!("Turn {turn} of {id} has the reward {value}."));
        Ok(Exit::Done)
    }
}
