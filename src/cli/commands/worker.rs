//! `convoke worker`.

use convoke::cluster::Worker;

use crate::cli::{Context, Exit, Failure, Outcome, cluster::ClusterOptions, view::screen};

const EXAMPLES: &str = "\
Every process needs the same config and loom. On one machine the loom may be a file; across machines, use PostgreSQL.

Examples:
  export CONVOKE_LOOM=postgres://convoke@db/convoke CONVOKE_NATS=nats://queue:4222
  convoke worker --concurrency 32
  convoke batch tickets.csv --output results.csv";

/// Run the work that `serve` and `batch` hand out with --nats
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How many batch rows run at once. The same number of single runs may run too
    #[arg(short, long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=20_000))]
    concurrency: u16,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Args {
    pub async fn execute(mut self, context: &Context<'_>) -> Outcome {
        loop {
            let convoke = context.open().await?;
            let nats = self.cluster.stay_joined(&convoke, &context.interrupt).await?;
            let nats = nats.ok_or_else(|| {
                Failure::new("a worker needs its queue; give --nats URL, or set CONVOKE_NATS")
            })?;
            context.interrupt.defer();
            screen::note(format!("Taking work from {nats}, {} rows at a time.", self.concurrency));
            let worker = Worker::new(convoke.clone()).concurrency(self.concurrency.into());
            let worked = worker.run(context.interrupt.shuts_down(&convoke)).await;
            if !context.starts_over(&convoke).await {
                worked.and(convoke.flush().await).map_err(Failure::midway)?;
                screen::note("Stopped. Any unfinished work goes on with other workers.");
                return Ok(Exit::Done);
            }
        }
    }
}
