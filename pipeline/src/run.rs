//! A job that is under way.

use std::{fmt, io};

use convoke_domain::{BatchId, Outcome, RunResult, Status};
use convoke_rows::{Input, RowInput};
use convoke_supervisor::{BatchProgress, BatchReport, Canceller, Convoke};

use crate::{Error, batch::StepRun};

/// One row of the results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// Its place in the results, from 0.
    pub index: u64,
    /// Its columns.
    pub input: RowInput,
    /// What it came to. Its status is pending if the job stopped before reaching it.
    pub run: RunResult,
}

/// How far one agent step has come.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StepProgress {
    /// The step's id. A plain batch's one step has none.
    pub id: Option<String>,
    /// Where its rows stand.
    pub batch: BatchProgress,
    /// Those among them that have nothing to ask.
    pub skipped: u64,
}

/// A job that is under way, and its rows in order. Dropping it cancels the job.
#[must_use = "dropping a run cancels it"]
pub struct Run {
    convoke: Convoke,
    step: StepRun,
    inputs: Box<dyn ExactSizeIterator<Item = io::Result<RowInput>> + Send + Sync>,
    index: u64,
    /// What kept results from being read.
    broken: Option<Error>,
}

impl Run {
    pub(crate) fn new(convoke: Convoke, input: &Input, step: StepRun) -> Self {
        Self { convoke, step, inputs: Box::new(input.inputs()), index: 0, broken: None }
    }

    /// Its id in the loom.
    pub fn id(&self) -> &BatchId {
        self.step.id()
    }

    /// The next row, once it has ended. Safe to cancel.
    ///
    /// If the loom fails, the remaining rows come out as pending, and [`finish`](Self::finish) returns its error.
    pub async fn next(&mut self) -> Option<Result<Row, Error>> {
        if self.inputs.len() == 0 {
            return None;
        }
        let run = match self.step.next().await {
            Some(Ok(run)) => run,
            ended => {
                if let Some(Err(error)) = ended {
                    self.broken.get_or_insert(error);
                    self.canceller().cancel();
                }
                RunResult::new(self.id().row(self.index), Outcome::open(Status::Pending))
            }
        };
        let index = self.index;
        self.index += 1;
        Some(self.inputs.next()?.map(|input| Row { index, input, run }).map_err(Into::into))
    }

    /// How far each agent step has come.
    pub fn progress(&self) -> Vec<StepProgress> {
        vec![self.step.progress()]
    }

    /// Cancels it. The rows that were not reached still come out, as pending.
    pub fn canceller(&self) -> Canceller {
        self.step.canceller()
    }

    /// Waits for it to end, whether or not its rows have been read, and for its records to reach the disk.
    pub async fn finish(self) -> Result<BatchReport, Error> {
        let report = self.step.finish().await;
        let flushed = self.convoke.flush().await;
        self.broken.or(flushed.err().map(Into::into)).map_or(report, Err)
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("step", &self.step).finish_non_exhaustive()
    }
}
