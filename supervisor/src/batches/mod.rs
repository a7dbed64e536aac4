//! Batches: planned into the loom, worked off by an actor, and read back from the loom in order.

mod builder;
mod concurrency;
mod driver;
mod early_stop;
mod estimate;
mod executor;
mod feed;
mod group;
mod parked;
mod plan;
mod remote;
mod slots;
mod supply;

use std::{
    collections::VecDeque,
    fmt,
    ops::AddAssign,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

pub use builder::BatchBuilder;
use convoke_domain::{BatchId, RunResult, Spend, Usage};
use convoke_loom::{Loom, Tally};
pub use estimate::{Basis, Estimate};
pub(crate) use executor::RowEnd;
pub use feed::BatchFeed;
use futures::{Stream, StreamExt, stream::BoxStream};
pub use group::BatchGroup;
pub use plan::BatchPlan;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{Error, runs::Canceller};

/// Results are fetched no more often than this, so that each read is worth making.
const READ_INTERVAL: Duration = Duration::from_millis(25);

/// A batch that is under way, and the stream of its rows in input order. The work never waits for the
/// stream to be read. Dropping it cancels the batch.
#[must_use = "dropping a batch cancels it"]
pub struct Batch {
    id: BatchId,
    rows: BoxStream<'static, Result<Row, Error>>,
    standing: watch::Receiver<Standing>,
    canceller: Canceller,
}

/// One row's result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// Its place in the input, from 0.
    pub index: u64,
    /// What it came to. Its status is pending if the batch stopped before reaching it, and running if it is parked.
    pub run: RunResult,
}

/// How far a batch has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BatchProgress {
    /// All its rows.
    pub rows: u64,
    /// Those that had an answer before it started this time.
    pub reused: u64,
    /// Those that have an answer, the reused included.
    pub terminated: u64,
    /// Those that a ward, a budget or a cancellation has stopped this time.
    pub truncated: u64,
    /// Those that have failed this time.
    pub failed: u64,
    /// Those being worked on now.
    pub running: u64,
    /// Those that are parked: they wait for a person, or for a provider's job.
    pub waiting: u64,
    /// Of the rows that have ended this time.
    pub usage: Usage,
}

impl AddAssign for BatchProgress {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.reused += other.reused;
        self.terminated += other.terminated;
        self.truncated += other.truncated;
        self.failed += other.failed;
        self.running += other.running;
        self.waiting += other.waiting;
        self.usage += other.usage;
    }
}

/// How a batch ended.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BatchReport {
    /// Where its rows stand.
    pub tally: Tally,
    /// How many of its pending rows are parked. Running it again goes on with those whose wait is over.
    pub waiting: u64,
    /// What left rows undone, if anything did.
    pub stopped: Option<BatchStop>,
    /// If that is its budget, what a call that did not fit would have reserved.
    pub refused: Spend,
    /// What is wrong with its answers: a tool that never worked, or rows whose children all failed.
    pub warnings: Vec<String>,
}

impl BatchReport {
    /// Whether every row has an answer, and there is no warning about them.
    pub fn is_success(&self) -> bool {
        self.tally.is_done() && self.warnings.is_empty()
    }
}

/// Why a batch left rows undone. Running it again goes on with them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchStop {
    /// It was cancelled.
    Cancelled,
    /// Its budget ran out; this says how much was spent and needed.
    Budget(String),
    /// A provider gave this error, which no retry can mend.
    Provider(String),
    /// Its first rows all had no answer, for the one cause that this gives.
    NoAnswers(String),
    /// A pipeline's step did not group its rows, because more had failed than it may go without.
    MissingRows {
        /// The step's id.
        step: String,
        /// How many had failed.
        rows: u64,
    },
}

impl fmt::Display for BatchStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::Budget(why) | Self::Provider(why) | Self::NoAnswers(why) => f.write_str(why),
            Self::MissingRows { step, rows: 1 } => write!(f, "`{step}` groups rows, and 1 has no answer"),
            Self::MissingRows { step, rows } => write!(f, "`{step}` groups rows, and {rows} have no answer"),
        }
    }
}

/// What the driver publishes.
#[derive(Clone, Debug)]
struct Standing {
    progress: BatchProgress,
    /// No row before this position will change again.
    settled: u64,
    report: Option<Result<BatchReport, Error>>,
    /// Fires with the report, for those who would rather not be woken by every row.
    ended: CancellationToken,
}

impl Batch {
    fn new(id: BatchId, loom: Loom, standing: watch::Receiver<Standing>, canceller: Canceller) -> Self {
        let (fenced, stopper) = (loom.fenced(), canceller.clone());
        tokio::spawn(standing.borrow().ended.clone().run_until_cancelled_owned(async move {
            fenced.await;
            stopper.cancel_within(Duration::ZERO);
        }));
        let reader = Reader {
            id: id.clone(),
            loom,
            standing: standing.clone(),
            next: 0,
            page: VecDeque::new(),
            due: Instant::now(),
        };
        let rows = futures::stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next().await?.map(|row| (row, reader)))
        });
        Self { id, rows: rows.fuse().boxed(), standing, canceller }
    }

    /// Its id in the loom.
    pub fn id(&self) -> &BatchId {
        &self.id
    }

    /// The next row in input order, once it has ended. Safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Row, Error>> {
        self.rows.next().await
    }

    /// How far it has come.
    pub fn progress(&self) -> BatchProgress {
        self.standing.borrow().progress
    }

    /// Cancels it. The rows that were not reached still come out, as pending.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Waits for it to end, whether or not its rows have been read.
    pub async fn finish(mut self) -> Result<BatchReport, Error> {
        let standing = self
            .standing
            .wait_for(|standing| standing.report.is_some())
            .await
            .map_err(|_| Error::ShutDown)?;
        standing.report.clone().unwrap_or(Err(Error::ShutDown))
    }
}

impl Stream for Batch {
    type Item = Result<Row, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.rows.poll_next_unpin(context)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("id", &self.id)
            .field("progress", &self.progress())
            .finish_non_exhaustive()
    }
}

/// Reads settled rows from the loom, a page at a time.
struct Reader {
    id: BatchId,
    loom: Loom,
    standing: watch::Receiver<Standing>,
    next: u64,
    page: VecDeque<RunResult>,
    due: Instant,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Row>, Error> {
        if self.page.is_empty() {
            self.fetch().await?;
        }
        let Some(run) = self.page.pop_front() else {
            // The stream ends with the error that ended the batch, so that no reader can overlook it.
            return self.standing.borrow().report.clone().transpose().map(|_| None);
        };
        self.next += 1;
        Ok(Some(Row { index: self.next - 1, run }))
    }

    async fn fetch(&mut self) -> Result<(), Error> {
        let next = self.next;
        let ended = self.standing.borrow().ended.clone();
        let _ = tokio::time::timeout_at(self.due, ended.cancelled()).await;
        let has_more =
            self.standing.wait_for(|standing| standing.settled > next || standing.report.is_some());
        let settled = has_more.await.map_err(|_| Error::ShutDown)?.settled;
        self.page = self.loom.row_results(self.id.clone(), next..settled).await?.into();
        if next + self.page.len() as u64 == settled {
            self.due = Instant::now() + READ_INTERVAL;
        }
        Ok(())
    }
}
