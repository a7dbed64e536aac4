//! `convoke prune`.

use std::time::Duration;

use crate::cli::{
    Context, Exit, Outcome,
    view::{screen, text},
};

/// Remove finished runs and batches from the loom
///
/// Work that is running or can be resumed is kept. If you run a removed batch again, you pay for every row.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  convoke prune --older-than 30d")]
pub struct Args {
    /// Remove only work that ended at least this long ago, such as 30d or 12h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Duration,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.inspect().await?;
        let pruned = convoke.prune(self.older_than).await?;
        // PostgreSQL keeps the space for new rows.
        let freed = convoke.loom_path().map(|_| format!(", and freed {:.1} MB", pruned.bytes as f64 / 1e6));
        screen::note(format!(
            "Removed {} and {} {}{}.",
            text::counted(pruned.runs, "run"),
            text::count(pruned.batches),
            if pruned.batches == 1 { "batch" } else { "batches" },
            freed.unwrap_or_default(),
        ));
        Ok(Exit::Done)
    }
}
