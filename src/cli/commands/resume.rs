//! `convoke resume`.

use convoke::{Entry, RunId, Tier};

use super::{batch, run};
use crate::cli::{
    Context, Exit, Outcome,
    cluster::ClusterOptions,
    options::{BudgetOptions, batch_named, max_tokens},
    view::{screen, text},
};

const EXAMPLES: &str = "\
No reply or tool call that was recorded is paid for or run again.

Examples:
  convoke resume
  convoke resume 01k8z3v6qe9c2m4t7w5xbyhdna --max-cost 10";

/// Continue a run or a batch that was stopped
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The id of a run or a batch [default: the latest that is unfinished]
    #[arg(value_name = "RUN")]
    id: Option<RunId>,
    /// Print a run's whole result, or the summary of a batch that writes to a file, as JSON
    #[arg(long)]
    pub json: bool,
    /// Continue even if the agent has changed. A batch's outdated rows start over, and repeat their side effects
    #[arg(short, long)]
    pub yes: bool,
    /// A new limit on the tokens in one reply
    #[arg(long, value_name = "N", value_parser = max_tokens)]
    pub max_tokens: Option<u32>,
    /// The pricing tier for the remaining calls
    #[arg(long, value_name = "standard|flex|batch")]
    pub tier: Option<Tier>,
    #[command(flatten)]
    pub budget: BudgetOptions,
    // Only a batch is handed to workers.
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let history = context.inspect().await?;
        let entry = match &self.id {
            None => history.latest_unfinished().await?,
            Some(id) => match batch_named(&history, id).await? {
                Some(batch) => Some(Entry::Batch(batch)),
                None => history.tree(id).await?.into_iter().next().map(Entry::Run),
            },
        };
        match entry {
            Some(Entry::Batch(batch)) => batch::resume(context, history, batch, self).await,
            Some(Entry::Run(stopped)) => {
                let id = &stopped.result.run_id;
                screen::note(format!("Resuming {id}: {}", text::intent(&stopped.intent, 60)));
                let convoke = context.open().await?.for_run(id).await?;
                let cast =
                    convoke.resume(id).accept_changes(self.yes).max_tokens(self.max_tokens).tier(self.tier);
                run::answer(context, &convoke, cast.budget(self.budget.budget()), self.json).await
            }
            _ => {
                screen::note("There is no unfinished run or batch to resume.");
                if self.json {
                    screen::print_json(&())?;
                }
                Ok(Exit::Done)
            }
        }
    }
}
