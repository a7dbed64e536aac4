//! The flags for trying a prompt on some rows, and scoring it.

use std::{num::NonZeroUsize, path::Path};

use convoke::{
    Agent, Convoke,
    pipeline::{Cascade, Error, Expectation, Job, Output, OutputOptions, ReadOptions},
};

use super::positive;
use crate::cli::view::{screen, text};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Trying a prompt")]
pub struct Trying {
    /// Run only N random rows. The full batch reuses their answers later
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    sample: Option<NonZeroUsize>,
    /// The random seed for --sample and --cascade
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Run only the rows that match an expression such as 'stars < 3 and language == "en"'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Score the answers, or one field of them, against this column. Adds a `correct` column and prints the accuracy
    #[arg(long, value_name = "[FIELD=]COLUMN")]
    expect: Vec<Expectation>,
    /// Let this cheaper model answer the rows that it is sure of. Answers must come from a fixed set, such as --labels
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["redo", "redo_where"])]
    cascade: Option<String>,
    /// The share of a cascade's answers that must match the agent's own model, with 90% certainty [default: 0.95]
    #[arg(long, value_name = "SHARE", requires = "cascade", value_parser = share)]
    agreement: Option<f64>,
}

impl Trying {
    pub fn choose_rows(&self, options: &mut ReadOptions) {
        options.condition.clone_from(&self.condition);
        options.sample = self.sample.map(NonZeroUsize::get);
        options.seed = self.seed;
    }

    pub async fn cascade(&self, convoke: &Convoke, agent: &Agent) -> Result<Option<Cascade>, Error> {
        let Some(cheap) = &self.cascade else { return Ok(None) };
        Cascade::new(convoke, agent, cheap, self.agreement.unwrap_or(Cascade::DEFAULT_AGREEMENT))
            .await
            .map(Some)
    }

    pub async fn output(
        &self,
        job: &Job,
        path: Option<&Path>,
        options: OutputOptions,
    ) -> Result<Output, Error> {
        for Expectation { column, .. } in self.expect.iter().filter(|expected| job.shows(&expected.column)) {
            screen::warn(format!(
                "the template shows the model `{}`, which holds the right answers",
                text::line(column, 80)
            ));
        }
        match self.expect.is_empty() {
            true => job.output(path, options).await,
            false => job.scored_output(path, options, job.scorer(&self.expect)?).await,
        }
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    number
        .trim()
        .parse()
        .map(|number: f64| number / scale)
        .map_err(|_| "expected a share, such as 0.95 or 95%")
}
