//! `convoke show`.

use convoke::RunId;

use crate::cli::{
    Context, Exit, Outcome,
    options::batch_named,
    view::{self, screen},
};

/// Draw a run as a tree, with status, tokens, cost and time
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke show 01k8z3v6qe9c2m4t7w5xbyhdna")]
pub struct Args {
    /// The id of a run, a batch, or one of a batch's rows
    #[arg(value_name = "RUN")]
    id: RunId,
    /// Print JSON, with each run's `children` nested inside it
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.inspect().await?;
        match batch_named(&convoke, &self.id).await? {
            Some(batch) if self.json => screen::print_json(&view::json::batch(&batch)),
            Some(batch) => screen::print(view::history::batch(&batch)),
            None => {
                let (tree, history) = (convoke.tree(&self.id).await?, convoke.history(&self.id).await?);
                match self.json {
                    true => screen::print_json(&view::json::tree(&tree, history.as_deref())),
                    false => screen::print(view::history::run(&tree, history.as_deref())),
                }
            }
        }?;
        Ok(Exit::Done)
    }
}
