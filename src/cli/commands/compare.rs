//! `convoke compare`.

use std::path::PathBuf;

use convoke::pipeline::{Comparison, Expectation};

use crate::cli::{
    Context, Exit, Outcome, blocking,
    view::{self, screen},
};

const EXAMPLES: &str = "\
Examples:
  convoke compare before.csv after.csv
  convoke compare small.jsonl large.jsonl --expect category --output differences.xlsx";

/// Compare two outputs of the same rows, and say whether one is better
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The output of a batch, in any format
    a: PathBuf,
    /// The output to compare it with
    b: PathBuf,
    /// Score both against this column of the input [default: use their `correct` columns]
    #[arg(long, value_name = "[FIELD=]COLUMN")]
    expect: Vec<Expectation>,
    /// Write the rows that differ to this file. Its extension sets the format
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn execute(self, _: &Context<'_>) -> Outcome {
        let Self { a, b, expect, output, json } = self;
        let differences = output.clone();
        let found = blocking(move || Comparison::of([&a, &b], &expect, differences.as_deref())).await??;
        match json {
            true => screen::print_json(&view::score::comparison_json(&found))?,
            false => screen::print(view::score::comparison(&found, output.as_deref()))?,
        }
        Ok(Exit::Done)
    }
}
