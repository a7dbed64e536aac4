//! Steps over rows. A batch over a file is a pipeline of one step.
//!
//! A [`Pipeline`] reads its input into a [`Job`], which is matched with the loom into a [`Plan`], which starts a
//! [`Run`]. Nothing is spent before that last call. The run gives [`Row`]s in order, and an [`Output`] writes them.

mod attach;
mod batch;
mod cascade;
mod check;
mod error;
mod evaluation;
mod flow;
mod group_intents;
mod job;
mod output;
mod parts;
mod pipeline;
mod plan;
mod redo;
mod run;
#[doc(hidden)]
pub mod served;
mod split;
mod statistics;
mod step;
mod tokens;
mod window;

pub use batch::StepPlan;
pub use cascade::{Cascade, CascadeReport, Declined};
pub use error::Error;
pub use evaluation::{Accuracy, Comparison, Confusion, Expectation, PairedTest, Score, Scorer, Side};
pub use job::{Job, RunOptions};
pub use output::Output;
pub use pipeline::Pipeline;
pub use plan::Plan;
pub use redo::Redo;
pub use run::{Row, Run, StepProgress};
pub use step::{AgentStep, Grouping, Step};

/// Runs work that may block for ever, such as reading stdin, off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| convoke_supervisor::Error::ShutDown)?
}
