//! `convoke export`.

use convoke::RunId;

use crate::cli::{Context, Exit, Failure, Outcome, options::batch_named, view::screen};

const EXAMPLES: &str = "\
Examples:
  convoke export 01k8z3v6qe9c2m4t7w5xbyhdna | jq '.turns[].reply'
  convoke export 01k8z3v6qe9c2m4t7w5xbyhdna --format chat --only-terminated > train.jsonl";

/// Print the turns of a run or a batch as JSON Lines, with secrets redacted
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The id of a run, a child, a batch, or one of a batch's rows
    #[arg(value_name = "RUN")]
    id: RunId,
    /// What each line holds
    #[arg(long, value_enum, default_value_t = Format::Threads)]
    format: Format,
    /// Leave out the runs that failed, were truncated or have not ended
    #[arg(long)]
    only_terminated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A run's identity and turns
    #[value(alias = "jsonl")]
    Threads,
    /// The messages and tools that fine-tuning takes
    Chat,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.inspect().await?;
        let mut export = match batch_named(&convoke, &self.id).await? {
            Some(batch) => convoke.export_batch(&batch.id),
            None => convoke.export(&self.id),
        };
        if self.format == Format::Chat {
            export = export.chat();
        }
        if self.only_terminated {
            export = export.only_terminated();
        }
        let mut line = export.next().await?;
        if line.is_none() {
            screen::note("There is no such thread to export.");
        }
        while let Some(thread) = line
            && screen::print_json_line(&thread).map_err(Failure::midway)?
        {
            line = export.next().await.map_err(Failure::midway)?;
        }
        Ok(Exit::Done)
    }
}
