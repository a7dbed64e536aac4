//! A job that is under way.

use std::{mem, sync::Arc, time::Duration, vec};

use convoke_domain::{BatchId, RunResult, Status};
use convoke_rows::RowInput;
use convoke_supervisor::{BatchProgress, BatchReport, Canceller, Convoke};
use futures::future::Either;
use tokio::{
    sync::mpsc::{self, Receiver, Sender},
    task::JoinHandle,
    time::{Instant, timeout_at},
};
use tracing::Instrument;

use crate::{
    CascadeReport, Error, Step,
    flow::{Entries, Flow, Results},
};

/// Rows go to their reader in chunks, since waking its thread costs more than a row.
const CHUNK_ROWS: usize = 256;
const CHUNK_BYTES: usize = 1 << 20;
/// How long a row waits for others to join it.
const CHUNK_PATIENCE: Duration = Duration::from_millis(5);

/// One row of the results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// Its place in the results, from 0.
    pub index: u64,
    /// Its columns. In a pipeline they include its answers.
    pub input: RowInput,
    /// What it came to. Its status is pending if the job stopped before reaching it. In a pipeline, this is
    /// from the last step that asked about it.
    pub run: RunResult,
    /// The step of a pipeline at which it stopped without an answer: its id, or else its number from 1.
    pub step: Option<Arc<str>>,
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
    /// What its cascade came to, once the step has ended. Until then, `batch` counts a row once for each model's answer.
    pub cascade: Option<CascadeReport>,
}

/// A job that is under way, and its rows in order. Dropping it cancels the job.
#[derive(Debug)]
#[must_use = "dropping a run cancels it"]
pub struct Run {
    flow: Arc<Flow>,
    chunks: Receiver<Vec<Row>>,
    chunk: vec::IntoIter<Row>,
    canceller: Canceller,
    ended: JoinHandle<Result<BatchReport, Error>>,
}

impl Run {
    /// `first` is where the rows already are, if they are past the input.
    pub(crate) fn spawn(
        convoke: Convoke,
        flow: Flow,
        first: Option<(usize, Entries, Results<'static>)>,
    ) -> Result<Self, Error> {
        let canceller = flow.canceller.clone().ok_or(convoke_supervisor::Error::ShutDown)?;
        let (flow, (out, chunks)) = (Arc::new(flow), mpsc::channel(1));
        let ended = tokio::spawn(work(convoke, Arc::clone(&flow), first, out).in_current_span());
        Ok(Self { flow, chunks, chunk: Default::default(), canceller, ended })
    }

    /// Its id in the loom.
    pub fn id(&self) -> &BatchId {
        &self.flow.id
    }

    /// The next row, once it has ended. Safe to cancel.
    ///
    /// If the loom fails, the remaining rows come out as pending, and [`finish`](Self::finish) returns its error. An
    /// error here means that some rows will not come out at all.
    pub async fn next(&mut self) -> Option<Result<Row, Error>> {
        if self.chunk.len() == 0 {
            self.chunk = self.chunks.recv().await.unwrap_or_default().into_iter();
        }
        if let Some(row) = self.chunk.next() {
            return Some(Ok(row));
        }
        let is_whole = mem::replace(&mut self.flow.state.lock().has_all_rows, true);
        (!is_whole).then_some(Err(Error::LostRows))
    }

    /// How far each agent step has come. A step that has not begun has no rows.
    pub fn progress(&self) -> Vec<StepProgress> {
        let state = self.flow.state.lock();
        let steps = self.flow.pipeline.steps.iter().zip(&state.progress).enumerate();
        let total = |(at, (step, rounds)): (usize, (&Step, &Vec<StepProgress>))| {
            let all = rounds.iter().cloned().reduce(|mut all, round| {
                all.batch += round.batch;
                all.skipped += round.skipped;
                all
            });
            StepProgress {
                id: step.id.clone(),
                cascade: state.cascades.get(&at).cloned(),
                ..all.unwrap_or_default()
            }
        };
        steps.filter(|(_, (step, _))| step.agent_step().is_some()).map(total).collect()
    }

    /// Cancels it. The rows that were not reached still come out, as pending.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Waits for it to end, whether or not its rows have been read, and for its records to reach the disk. A
    /// pipeline's report counts the rows of its results, and what all its steps have spent.
    pub async fn finish(mut self) -> Result<BatchReport, Error> {
        self.chunks.close();
        (&mut self.ended).await.map_err(|_| convoke_supervisor::Error::ShutDown)?
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}

async fn work(
    convoke: Convoke,
    flow: Arc<Flow>,
    first: Option<(usize, Entries, Results<'static>)>,
    out: Sender<Vec<Row>>,
) -> Result<BatchReport, Error> {
    let steps = first.as_ref().map_or(0, |(at, ..)| at + 1)..flow.pipeline.steps.len();
    let source = |rows| match first {
        Some((at, entries, results)) => Either::Left(flow.hand_on(at, entries, results, rows)),
        None => Either::Right(flow.read(rows)),
    };
    let mut counted = flow.run(source, steps, |rows| count(rows, &out, flow.batches.group().is_some())).await;
    let (broken, only_report) = {
        let state = &mut *flow.state.lock();
        state.has_all_rows = !state.has_lost_rows;
        (counted.stopped, counted.warnings) = (state.stopped.take(), mem::take(&mut state.warnings));
        counted.refused = state.refused;
        (state.broken.take(), state.only_report.take())
    };
    drop(out);
    let report = match flow.batches.group() {
        Some(group) => group.finish(broken.is_none().then_some(counted)).await,
        None => only_report.ok_or(convoke_supervisor::Error::ShutDown),
    };
    let flushed = convoke.flush().await;
    broken.map_or(Ok(()), Err)?;
    Ok(flushed.and(report)?)
}

/// Numbers the rows of the results, and counts them. Unless it `counts_all`, it stops when no one reads them.
async fn count(mut rows: Receiver<Row>, out: &Sender<Vec<Row>>, counts_all: bool) -> BatchReport {
    let mut report = BatchReport::default();
    let (mut chunk, mut bytes, mut due) = (Vec::new(), 0, Instant::now());
    loop {
        let next = match chunk.len() {
            0 => Some(rows.recv().await),
            _ if chunk.len() >= CHUNK_ROWS || bytes >= CHUNK_BYTES => None,
            _ => timeout_at(due, rows.recv()).await.ok(),
        };
        if !matches!(next, Some(Some(_))) && !chunk.is_empty() {
            let _ = out.send(mem::take(&mut chunk)).await;
        }
        let Some(row) = next else { continue };
        let Some(row) = row.filter(|_| counts_all || !out.is_closed()) else { break };
        if chunk.is_empty() {
            (bytes, due) = (0, Instant::now() + CHUNK_PATIENCE);
        }
        bytes += row.input.as_json().len() + row.run.result.as_str().map_or(0, str::len);
        match row.run.status {
            Status::Terminated => report.tally.terminated += 1,
            Status::Truncated => report.tally.truncated += 1,
            Status::Failed => report.tally.failed += 1,
            Status::Skipped => report.tally.skipped += 1,
            _ => report.waiting += u64::from(row.run.waiting.is_some()),
        }
        chunk.push(Row { index: report.tally.rows, ..row });
        report.tally.rows += 1;
    }
    report
}
