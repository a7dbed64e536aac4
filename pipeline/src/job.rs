//! A pipeline with its input, and how it is to be run.

use std::{path::Path, sync::Arc};

use convoke_domain::Budget;
use convoke_rows::{Input, OutputOptions, Source};
use convoke_supervisor::Convoke;
use convoke_supervisor::Respondent;
use serde_json::Value;

use crate::{Error, Output, Pipeline, Plan, Redo, StepPlan, batch::Naming};

/// How to run a job. Start from the default. Each setting holds for every step.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// What the job is known by, so that it can be continued. Without it: its input and its agent.
    pub name: Option<String>,
    /// Starts over, whatever any earlier job has done.
    pub fresh: bool,
    /// Keeps finished rows' answers although the agent, the template or a file that they read has changed.
    pub keep: bool,
    /// Runs only these rows, afresh, and keeps what the others have.
    pub redo: Option<Redo>,
    /// Lets rows with the same intent share one answer.
    pub dedupe: bool,
    /// Answers are taken from other jobs only if they have the same scope, such as one customer's.
    pub reuse_scope: Option<String>,
    /// Lets rows run again whose tools have had side effects.
    pub accept_changes: bool,
    /// How many rows a step works on at once. Without it: 64, and more while the provider has room.
    pub concurrency: Option<usize>,
    /// What the whole job may spend, what it has already spent included.
    pub budget: Budget,
    /// Who decides on calls that need approval.
    pub approver: Option<Arc<dyn Respondent>>,
    /// What its caller needs in order to start it again. It is kept in the loom, as the batch's `origin`.
    pub origin: Option<Value>,
}

/// A pipeline whose whole input has been read and checked.
#[derive(Debug)]
pub struct Job {
    pub(crate) convoke: Convoke,
    pub(crate) pipeline: Pipeline,
    pub(crate) source: Source,
    pub(crate) input: Arc<Input>,
}

impl Job {
    /// Lines for the user to see: what had to be guessed about the input, and what looks amiss.
    pub fn notes(&self) -> &[String] {
        self.input.notes()
    }

    /// Whether the input can be read again from where it was: not so for stdin, a pipe or bytes in memory.
    pub fn can_be_read_again(&self) -> bool {
        self.input.digest().is_none()
    }

    /// Prepares to write the results to `path`, or to stdout when there is none or it is `-`. Nothing there changes yet.
    pub async fn output(&self, path: Option<&Path>, options: OutputOptions) -> Result<Output, Error> {
        Output::create(self, path, options).await
    }

    /// Works out what running it would come to. Nothing is spent or recorded.
    pub async fn plan(self, options: RunOptions) -> Result<Plan, Error> {
        let naming = self.naming(&options)?;
        let step = StepPlan::new(&self.convoke, self.pipeline.step, self.input, naming, &options).await?;
        Ok(Plan::new(self.convoke, step))
    }

    fn naming(&self, options: &RunOptions) -> Result<Naming, Error> {
        let agent = self.pipeline.step.agent.id();
        let name = match (&options.name, self.input.digest(), &self.source) {
            (Some(name), ..) => name.clone(),
            (None, Some(digest), _) => format!("content:{digest}\n{agent}"),
            (None, None, Source::Path(path)) => {
                // `/dev/stdin` leads to the file that stdin is.
                let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
                format!("file:{}\n{agent}", path.display())
            }
            (None, None, source) => format!("{source}\n{agent}"),
        };
        Ok(Naming { name, label: options.name.clone().unwrap_or_else(|| self.source.to_string()) })
    }
}
