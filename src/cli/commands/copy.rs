//! `convoke copy`.

use std::path::PathBuf;

use convoke::config::DatabaseUrl;

use crate::cli::{
    Context, Exit, Failure, Outcome,
    view::{screen, text},
};

/// Copy a loom from a file into PostgreSQL
///
/// The database is the one that --loom or CONVOKE_LOOM names, and must hold no work. Either everything is
/// copied or nothing is, and the file is kept.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  convoke copy --from .convoke/loom.db --loom postgres://convoke@localhost/convoke"
)]
pub struct Args {
    /// The loom file to copy. No other process may have it open
    #[arg(long, value_name = "FILE")]
    from: PathBuf,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        if DatabaseUrl::given_as(&self.from).is_some() {
            return Err(Failure::new("--from takes a file; give the database to copy it into with --loom"));
        }
        let copied = context.inspect().await?.copy_loom_from(&self.from).await?;
        screen::note(format!(
            "Copied {} and {} {}, with {}.",
            text::counted(copied.runs, "run"),
            text::count(copied.batches),
            if copied.batches == 1 { "batch" } else { "batches" },
            text::counted(copied.records, "record"),
        ));
        Ok(Exit::Done)
    }
}
