//! Doing the work of a submission, from wherever it had got to.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use convoke_actors::{Account, Agent, Residency};
use convoke_domain::{Event, Outcome, Reason, Record, RunId, Status, WaitSet};
use convoke_loom::{LoomError, RunSummary, SignalKind, Submission};
use serde_json::Value;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::{
    PipelineOrder, PipelineStarter,
    order::{Order, RunOrder, Work},
};
use crate::{AgentChoice, BatchStop, Canceller, Cast, Convoke, Error, Respondent, waits::Subscription};

/// A submission whose turn has come.
#[derive(Debug)]
pub(crate) struct Job {
    pub id: RunId,
    /// When it was submitted.
    pub since: SystemTime,

    pub order: Order,
    pub cancelled: CancellationToken,
    pub client: Client,
    _cancellation: Subscription,
}

/// What a job has only in the process that accepted it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    /// Whether the run is known not to be in the loom yet, which saves looking.
    pub is_new: bool,
    pub events: Option<broadcast::Sender<Arc<Event>>>,
    pub residency: Residency,
    pub respondent: Option<Arc<dyn Respondent>>,
    /// A session's agent, which can't be rebuilt from the loom.
    pub agent: Option<Agent>,
}

/// What came of a job.
#[derive(Debug)]
pub(crate) enum JobEnd {
    /// There is no more to do, though perhaps for a reason that the work's own record does not show.
    Ended(Option<String>),
    /// It is to be taken up again.
    Unfinished,
    /// It is to be taken up again once a signal has come.
    Parked,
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

    draining: CancellationToken,
    drain: Duration,
    /// For the calls of a job that is cancelled.
    grace: Duration,
    pipelines: Option<PipelineStarter>,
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
    pub(crate) fn new(
        convoke: Convoke,
        draining: CancellationToken,
        drain: Duration,
        grace: Duration,
    ) -> Self {
        Self { convoke, draining, drain, grace, pipelines: None }
    }

    pub(super) fn with_pipelines(self, pipelines: Option<PipelineStarter>) -> Self {
        Self { pipelines, ..self }
    }

    /// The job of `submission`, which hears from now on if that is cancelled.
    pub(crate) fn job(&self, submission: &Submission, order: Order, client: Client) -> Job {
        let (id, cancelled) = (submission.id.clone(), CancellationToken::new());
        if submission.is_cancelled {
            cancelled.cancel();
        }
        let (own, token) = (id.clone(), cancelled.clone());
        let cancellation = self.convoke.0.feed.listen(Some(id.clone()), move |signal| {
            if signal.kind == SignalKind::Cancel && signal.run == own {
                token.cancel();
            }
        });
        Job { id, since: submission.at, order, cancelled, client, _cancellation: cancellation }
    }

    pub(crate) async fn execute(&self, job: Job) -> JobEnd {
        let executed = match &job.order.work {
            Work::Batch { concurrency, .. } => Box::pin(self.batch(&job, *concurrency)).await,
            Work::Pipeline(order) => Box::pin(self.pipeline(&job, order)).await,
            _ => self.run(&job).await,
        };
        // What a crash left running is not reached by a cancellation that comes before its parent has asked for it again.
        let executed = match executed {
            Ok(end) if job.cancelled.is_cancelled() => {
                let end = if let JobEnd::Parked = end { JobEnd::Ended(None) } else { end };
                self.mark_cancelled(job.id.clone()).await.map(|()| end).map_err(Error::from)
            }
            executed => executed,
        };
        executed.unwrap_or_else(|error| JobEnd::of_error(&job.id, error))
    }

    /// Records as cancelled a tree that no process is working on, and withdraws its questions, or a batch's.
    async fn mark_cancelled(&self, run: RunId) -> Result<(), LoomError> {
        self.convoke.loom().end_idle(run, Outcome::truncated(Reason::Cancelled, Value::Null)).await
    }

    async fn run(&self, job: &Job) -> Result<JobEnd, Error> {
        let Job { id, order, cancelled, client, .. } = job;
        let begun = if client.is_new { None } else { self.convoke.loom().run(id.clone()).await? };
        if cancelled.is_cancelled() || begun.as_ref().is_some_and(|run| job.is_done_by(run)) {
            return Ok(JobEnd::Ended(None));
        } else if self.draining.is_cancelled() {
            return Ok(JobEnd::Unfinished);
        }
        let cast = self
            .cast(job, begun.is_some())
            .await?
            .budget(order.budget)
            .stream(order.streams && client.events.is_some());
        let allowance = match order.client {
            Some(_) => Account::of_client(&self.convoke.0.runtime, id).await?,
            None => None,
        };
        let cast = cast.under(allowance).of_job(
            id.clone(),
            order.traceparent.clone(),
            client.events.clone(),
            client.residency.clone(),
        );
        let run = client.respondent.iter().cloned().fold(cast, Cast::approver).start().await?;
        let result = self.await_or_cancel(run.canceller(), run, cancelled, Leeway::Half).await?;
        Ok(match result.waiting {
            Some(_) => JobEnd::Parked,
            None => job.verdict(result.reason == Some(Reason::Cancelled), None),
        })
    }

    async fn cast(&self, job: &Job, has_begun: bool) -> Result<Cast, Error> {
        let convoke = &self.convoke;
        Ok(match &job.order.work {
            Work::Run(RunOrder { agent, intent, conversation, history, output_schema, .. }) if !has_begun => {
                let (id, output_schema) = (agent.clone(), output_schema.clone());
                let agent = match job.client.agent.clone() {
                    Some(agent) => agent,
                    None => {
                        convoke.agent(AgentChoice { id, output_schema, ..AgentChoice::default() }).await?
                    }
                };
                match (conversation, history) {
                    (Some(name), _) => convoke.conversation(&agent, name).send(intent),
                    (None, Some(history)) => Cast::seeded(
                        Arc::clone(&convoke.0),
                        agent,
                        Record::Seeded(history.clone()),
                        intent.clone(),
                    ),
                    (None, None) => convoke.cast(&agent, intent),
                }
            }
            Work::Tasks(order) if !has_begun => {
                Cast::seeded(Arc::clone(&convoke.0), order.lead(convoke).await?, order.call(), order.intent())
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
        // Its parked rows cost next to nothing, so the batch stays until they are answered.
        job.client.residency.stay_for(WaitSet::PERSON);
        let batch = builder
            .take_up(standing.batch, job.client.residency.clone(), job.order.traceparent.clone())
            .await?;
        let report =
            self.await_or_cancel(batch.canceller(), batch.finish(), &job.cancelled, Leeway::None).await?;
        Ok(job
            .verdict(report.stopped == Some(BatchStop::Cancelled), report.stopped.map(|why| why.to_string())))
    }

    async fn pipeline(&self, job: &Job, order: &PipelineOrder) -> Result<JobEnd, Error> {
        if job.cancelled.is_cancelled() || self.draining.is_cancelled() {
            return Ok(job.verdict(true, Some(BatchStop::Cancelled.to_string())));
        }
        let table = self.convoke.loom().table(job.id.clone()).await?;
        let (start, table) = self.pipelines.zip(table).ok_or_else(|| Error::UnknownRun(job.id.clone()))?;
        let (canceller, ended) = start(self.convoke.clone(), order.clone(), table, job.order.budget).await?;
        let report = self.await_or_cancel(canceller, ended, &job.cancelled, Leeway::None).await?;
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
            self.convoke.0.cancel_for_client(&canceller, self.grace);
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
