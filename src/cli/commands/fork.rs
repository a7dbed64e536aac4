//! `convoke fork`.

use convoke::RunId;

use super::run;
use crate::cli::{
    Context, Outcome,
    options::{BudgetOptions, refuse_batch},
};

const EXAMPLES: &str = "\
The copied turns cost nothing, and their tools are not run again. Files stay as they are now.

Examples:
  convoke fork 01k8z3v6qe9c2m4t7w5xbyhdna --turn 3 --model openai/gpt-6.2-sol
  convoke fork 01k8z3v6qe9c2m4t7w5xbyhdna --turn 3 --intent \"Try the other approach\"";

/// Start a new run from a turn of an earlier one
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The id of a run, or of a batch's row
    #[arg(value_name = "RUN")]
    id: RunId,
    /// The last turn to copy, counting from 1
    #[arg(long, value_name = "N")]
    turn: u32,
    /// A new intent to follow that turn
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    intent: Option<String>,
    /// Use this agent instead of the run's
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// Use this model instead of the agent's: an id from the config, or PROVIDER/NAME
    #[arg(short, long)]
    model: Option<String>,
    /// Print the whole result as JSON, with its status, usage and ids
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    budget: BudgetOptions,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let history = context.inspect().await?;
        refuse_batch(&history, &self.id).await?;
        // Before opening, which would create a loom where there is none.
        history.tree(&self.id).await?;
        let convoke = context.open().await?.for_run(&self.id).await?;
        let mut fork = convoke.fork(&self.id, self.turn);
        if let Some(intent) = self.intent {
            fork = fork.intent(intent);
        }
        if self.agent.is_some() {
            let mut choice = convoke::AgentChoice::default();
            (choice.id, choice.model) = (self.agent, self.model);
            fork = fork.agent(&convoke.agent(choice).await?);
        } else if let Some(model) = self.model {
            fork = fork.model(model);
        }
        run::answer(context, &convoke, fork.cast().budget(self.budget.budget()), self.json).await
    }
}
