//! The flags for trying a prompt on some rows, and scoring it.

use std::{num::NonZeroUsize, path::Path};

use convoke::pipeline::{Error, Expectation, Job, Output, OutputOptions, ReadOptions};

use super::positive;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Trying a prompt")]
pub struct Trying {
    /// Only N rows, drawn at random. Their answers count towards the whole batch later
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    sample: Option<NonZeroUsize>,
    /// Decides which rows are drawn
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Only the rows of which this is true, such as 'stars < 3 and language == "en"'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// The column with each row's right answer, or with that of one field. Adds `correct`, and ends with the accuracy
    #[arg(long, value_name = "[FIELD=]COLUMN")]
    expect: Vec<Expectation>,
}

impl Trying {
    pub fn choose_rows(&self, options: &mut ReadOptions) {
        options.condition.clone_from(&self.condition);
        options.sample = self.sample.map(NonZeroUsize::get);
        options.seed = self.seed;
    }

    pub async fn output(
        &self,
        job: &Job,
        path: Option<&Path>,
        options: OutputOptions,
    ) -> Result<Output, Error> {
        match self.expect.is_empty() {
            true => job.output(path, options).await,
            false => job.scored_output(path, options, job.scorer(&self.expect)?).await,
        }
    }
}
