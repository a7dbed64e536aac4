//! Doing the work of a submission, from wherever it had got to.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use convoke_domain::{Event, Outcome, Reason, RunId, Status};
use convoke_loom::{LoomError, RunSummary};
use serde_json::Value;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::{
    order::{Order, RunOrder, Work},
    signals::Signals,
};
use crate::{AgentChoice, BatchStop, Canceller, Cast, Convoke, Error, batches::remote::Asking};

/// A submission whose turn has come.
#[derive(Debug)]
pub(crate) struct Job {
    pub id: RunId,
    /// When it was submitted.
    pub since: SystemTime,
    /// Whether the run is known not to be in the loom yet, which saves looking.
    pub is_new: bool,
    pub order: Order,
    pub cancelled: CancellationToken,
    pub events: Option<broadcast::Sender<Event>>,
}

/// What came of a job.
#[derive(Debug)]
pub(crate) enum JobEnd {
    /// There is no more to do, though perhaps for a reason that the work's own record does not show.
    Ended(Option<String>),
    /// It is to be taken up again.
    Unfinished,
}

/// For how much of a drain work may still start new calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leeway {
    None,
    /// Someone may be waiting for a run, so it gets the chance to finish.
    Half,
}

#[derive(Debug)]
pub(crate) struct Executor {
    convoke: Convoke,
    pub signals: Signals,
    draining: CancellationToken,
    drain: Duration,
}

impl JobEnd {
    pub(crate) fn of_error(id: &RunId, error: Error) -> Self {
        match error {
            Error::Loom(LoomError::Owned { .. } | LoomError::Removed { .. })
            | Error::ConversationBusy(_)
            | Error::ShutDown => Self::Unfinished,
            Error::Loom(error) if !matches!(error, LoomError::Damaged { .. }) => {
                tracing::warn!(run_id = id.as_str(), "work waits, and will be tried again: {error}");
                Self::Unfinished
            }
            error => Self::Ended(Some(error.to_string())),
        }
    }
}

impl Executor {
    pub(crate) fn new(convoke: Convoke, draining: CancellationToken, drain: Duration) -> Self {
        Self { signals: Signals::start(convoke.loom().clone(), draining.clone()), convoke, draining, drain }
    }

    pub(crate) async fn execute(&self, job: Job) -> JobEnd {
        let executed = match job.order.work {
            Work::Batch { concurrency } => Box::pin(self.batch(&job, concurrency)).await,
            _ => self.run(&job).await,
        };
        // What a crash left running is not reached by a cancellation that comes before its parent has asked for it again.
        let executed = match executed {
            Ok(verdict) if job.cancelled.is_cancelled() => {
                self.mark_cancelled(job.id.clone()).await.map(|()| verdict).map_err(Error::from)
            }
            executed => executed,
        };
        executed.unwrap_or_else(|error| JobEnd::of_error(&job.id, error))
    }

    /// Records as cancelled a tree that no process is working on, and withdraws its questions, or a batch's.
    pub(crate) async fn mark_cancelled(&self, run: RunId) -> Result<(), LoomError> {
        self.convoke.loom().end_interrupted(run, Outcome::truncated(Reason::Cancelled, Value::Null)).await
    }

    async fn run(&self, job: &Job) -> Result<JobEnd, Error> {
        let Job { id, order, cancelled, .. } = job;
        let begun = if job.is_new { None } else { self.convoke.loom().run(id.clone()).await? };
        if cancelled.is_cancelled() || begun.as_ref().is_some_and(|run| job.is_done_by(run)) {
            return Ok(JobEnd::Ended(None));
        } else if self.draining.is_cancelled() {
            return Ok(JobEnd::Unfinished);
        }
        let cast = self.cast(job, begun.is_some()).await?.budget(order.budget).approver(self.signals.clone());
        let run = cast.promised(id.clone(), order.traceparent.clone(), job.events.clone()).start().await?;
        let result = self.await_or_cancel(run.canceller(), run, cancelled, Leeway::Half).await?;
        Ok(job.verdict(result.reason == Some(Reason::Cancelled), None))
    }

    async fn cast(&self, job: &Job, has_begun: bool) -> Result<Cast, Error> {
        let convoke = &self.convoke;
        Ok(match &job.order.work {
            Work::Run(RunOrder { agent, intent, conversation, history, output_schema }) if !has_begun => {
                let (id, output_schema) = (agent.clone(), output_schema.clone());
                let agent =
                    convoke.agent(AgentChoice { id, output_schema, ..AgentChoice::default() }).await?;
                match (conversation, history) {
                    (Some(name), _) => convoke.conversation(&agent, name).send(intent),
                    (None, Some(history)) => {
                        Cast::seeded(Arc::clone(&convoke.0), agent, history.clone(), intent.clone())
                    }
                    (None, None) => convoke.cast(&agent, intent),
                }
            }
            Work::Fork { from, turn, intent } if !has_begun => {
                intent.iter().fold(convoke.fork(from, *turn), crate::Fork::intent).cast()
            }
            // It was accepted, so it goes on, also after a restart with a new config.
            _ => convoke.resume(&job.id).accept_changes(true),
        })
    }

    async fn batch(&self, job: &Job, concurrency: Option<usize>) -> Result<JobEnd, Error> {
        if job.cancelled.is_cancelled() || self.draining.is_cancelled() {
            return Ok(job.verdict(true, Some(BatchStop::Cancelled.to_string())));
        }
        let Some(standing) = self.convoke.loom().batch_standing(job.id.clone()).await? else {
            return Err(Error::UnknownRun(job.id.clone()));
        };
        let agent = self.convoke.agent(&standing.batch.agent).await?;
        let builder = self.convoke.batch(&agent).budget(job.order.budget);
        let builder = concurrency.into_iter().fold(builder, crate::BatchBuilder::concurrency);
        let asking = Asking::Service(Arc::new(self.signals.clone()));
        let batch = builder.take_up(standing.batch, asking, job.order.traceparent.clone()).await?;
        let report =
            self.await_or_cancel(batch.canceller(), batch.finish(), &job.cancelled, Leeway::None).await?;
        Ok(job
            .verdict(report.stopped == Some(BatchStop::Cancelled), report.stopped.map(|why| why.to_string())))
    }

    /// How long a drain may take.
    pub(crate) fn drain(&self) -> Duration {
        self.convoke.shutdown_grace().unwrap_or(self.drain)
    }

    /// Waits for `work`. It is stopped if it is cancelled, or once a drain has gone on for `leeway`.
    pub(crate) async fn await_or_cancel<T>(
        &self,
        canceller: Canceller,
        work: impl Future<Output = T>,
        cancelled: &CancellationToken,
        leeway: Leeway,
    ) -> T {
        let drained = async {
            self.draining.cancelled().await;
            let drain = self.drain();
            let leeway = if leeway == Leeway::Half { drain / 2 } else { Duration::ZERO };
            tokio::time::sleep(leeway).await;
            canceller.cancel_within(drain - leeway);
        };
        let stopped = async {
            cancelled.cancelled().await;
            canceller.cancel();
        };
        let mut work = pin!(work);
        tokio::select! {
            done = &mut work => done,
            _ = futures::future::join(drained, stopped) => work.await,
        }
    }
}

impl Job {
    /// Whether `run` has ended as this job asked, and only the news of that was lost.
    pub(crate) fn is_done_by(&self, run: &RunSummary) -> bool {
        let is_its_own_end = !matches!(self.order.work, Work::Resume) || run.ended_at > Some(self.since);
        run.result.status != Status::Running && run.result.reason != Some(Reason::Cancelled) && is_its_own_end
    }

    /// Work that was stopped, and not because anyone asked, was stopped by a drain.
    fn verdict(&self, was_stopped: bool, note: Option<String>) -> JobEnd {
        if was_stopped && !self.cancelled.is_cancelled() { JobEnd::Unfinished } else { JobEnd::Ended(note) }
    }
}
