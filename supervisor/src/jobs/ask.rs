//! A job whose client stays for the answer, and has no use for it once gone.

use std::time::Duration;

use convoke_domain::{Fingerprint, RunId, WaitSet, WaitingOn};
use convoke_loom::{ApprovalRequest, Queue, SignalKind};
use tokio::sync::broadcast;

use super::{Client, RunOrder, RunView, STREAM_CAPACITY, Service, ServiceError, TaskOrder, Terms};
use crate::{Error, Events};

/// How long a job outlives a client that will try again. OpenAI's clients wait 8 seconds at most.
const RETRY_PATIENCE: Duration = Duration::from_secs(10);
/// How old a request can be and still be taken for a retry's first attempt.
const RETRY_WINDOW: Duration = Duration::from_hours(1);

/// How often a job that stands in line looks at the one ahead, whose client may leave without a trace in the loom.
const HELD_UP_POLL: Duration = Duration::from_secs(1);

/// A job that someone is waiting for. Dropping it before the end cancels the job, unless its client means to ask again.
#[derive(Debug)]
#[must_use = "dropping it cancels the run"]
pub struct AwaitedRun {
    service: Service,
    run: RunId,
    /// How long after a drop it is cancelled. `None` for never.
    cancels_after: Option<Duration>,
    is_retryable: bool,
    events: Option<Events>,
}

impl Service {
    /// Like [`submit`](Self::submit), for a client who waits.
    pub async fn ask(&self, order: RunOrder, terms: Terms) -> Result<AwaitedRun, ServiceError> {
        self.ask_as(order, terms, Client::default()).await
    }

    /// The same for tasks.
    pub async fn ask_tasks(&self, order: TaskOrder, terms: Terms) -> Result<AwaitedRun, ServiceError> {
        let service = self.clone();
        self.awaited(terms, Client::default(), move |terms, client| async move {
            service.submit_tasks(order, terms, client).await
        })
        .await
    }

    /// Waits for `run` again, for a client that left it to go on.
    pub fn await_again(&self, run: RunId) -> AwaitedRun {
        *self.shared.waiters.entry(run.clone()).or_default() += 1;
        AwaitedRun {
            service: self.clone(),
            run,
            cancels_after: Some(Duration::ZERO),
            is_retryable: false,
            events: None,
        }
    }

    pub(crate) async fn ask_as(
        &self,
        order: RunOrder,
        terms: Terms,
        client: Client,
    ) -> Result<AwaitedRun, ServiceError> {
        let service = self.clone();
        self.awaited(terms, client, move |terms, client| async move {
            service.submit_as(order, terms, client).await
        })
        .await
    }

    /// Goes on with `run`, which a session that has ended left waiting.
    pub(crate) async fn resume_for(
        &self,
        run: RunId,
        terms: Terms,
        client: Client,
    ) -> Result<AwaitedRun, ServiceError> {
        let service = self.clone();
        self.awaited(terms, client, move |terms, client| async move {
            // Otherwise it would be taken for abandoned, and cancelled.
            service.shared.loom.close_submission(run.clone(), None).await?;
            service.resume_as(run.clone(), terms, client).await.map(|()| run)
        })
        .await
    }

    async fn awaited<Submitting>(
        &self,
        terms: Terms,
        mut client: Client,
        submit: impl FnOnce(Terms, Client) -> Submitting,
    ) -> Result<AwaitedRun, ServiceError>
    where
        Submitting: Future<Output = Result<RunId, ServiceError>> + Send + 'static,
    {
        let mut events = None;
        if client.events.is_none() && (terms.streams || terms.is_observed) {
            (client.events, events) = Some(broadcast::channel(STREAM_CAPACITY)).unzip();
        }
        let cancels_after = match (&terms.idempotency_key, terms.attempt) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(RETRY_PATIENCE),
            (None, None) => Some(Duration::ZERO),
        };
        let _turn = match terms.attempt {
            Some(1..) => Some(self.shared.rejoining.lock().await),
            _ => None,
        };
        let (service, submitting) = (self.clone(), submit(terms, client));
        // A task of its own, so that there is something to drop even if the client leaves this very moment.
        let asked = self.shared.trackers.spawn(async move {
            let mut run = service.await_again(submitting.await?);
            (run.cancels_after, run.events) = (cancels_after, events.map(Events::new));
            run.is_retryable = cancels_after == Some(RETRY_PATIENCE);
            Ok(run)
        });
        asked.await.map_err(|_| Error::ShutDown)?
    }

    /// The job that an earlier attempt at `request` made, if no client has had its answer.
    pub(super) async fn rejoin(
        &self,
        request: Fingerprint,
        client_timeout: Option<Duration>,
    ) -> Result<Option<RunId>, ServiceError> {
        let (loom, now) = (&self.shared.loom, self.shared.loom.now());
        let mut earlier = loom.undelivered(request, now - RETRY_WINDOW).await?;
        let waiters = |run: &RunId| self.shared.waiters.get(run).map_or(0, |waiters| *waiters);
        // A request that is still connected is another caller's, unless it is so old that only a proxy keeps it open.
        let given_up_by = client_timeout.and_then(|timeout| now.checked_sub(timeout));
        earlier.retain(|(run, at)| waiters(run) == 0 || Some(*at) <= given_up_by);
        earlier.sort_by_cached_key(|(run, _)| waiters(run));
        for (run, _) in earlier {
            let Some(was_abandoned) = loom.rejoin(run.clone()).await? else { continue };
            if was_abandoned {
                self.resume(run.clone(), Terms { accepts_changes: true, ..Terms::default() }).await?;
            }
            return Ok(Some(run));
        }
        Ok(None)
    }

    /// Cancels `run` after `delay`, unless a client has come back for it by then.
    async fn abandon(self, run: RunId, delay: Duration) {
        let (joined, _subscription) =
            self.convoke().0.feed.notify(Some(run.clone()), |signal| signal.kind == SignalKind::Joined);
        if !delay.is_zero() {
            let is_wanted = self
                .shared
                .draining
                .run_until_cancelled(tokio::time::timeout(delay, joined.notified()))
                .await;
            if is_wanted.is_none_or(|joined| joined.is_ok()) {
                return;
            }
        }
        if self.shared.waiters.contains_key(&run) {
            return;
        }
        drop(self.shared.loom.abandon(run.clone()));
        if let Err(error) = self.cancel(run.clone()).await {
            tracing::warn!(run_id = run.as_str(), "a run goes on though its client has left: {error}");
        }
    }
}

impl AwaitedRun {
    /// Its id in the loom.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Its events from the start, for the first to ask, if it was submitted to stream or to be observed.
    pub fn events(&mut self) -> Option<Events> {
        self.events.take()
    }

    /// Says that the client has had the start of an answer, and so will not try again.
    pub fn answer_has_begun(&mut self) {
        self.cancels_after = self.cancels_after.map(|_| Duration::ZERO);
        if std::mem::take(&mut self.is_retryable) {
            drop(self.service.shared.loom.mark_delivered(self.run.clone()));
        }
    }

    /// The run once it has ended. It is still running only if the service has stopped, and then goes on at the next start.
    /// Safe to cancel.
    pub async fn end(&mut self) -> Result<RunView, ServiceError> {
        self.end_unless(|_| false).await
    }

    /// The same, or once all that is left of it waits for a person.
    pub async fn end_or_wait(&mut self) -> Result<RunView, ServiceError> {
        self.end_unless(WaitingOn::is_person).await
    }

    /// The call that keeps it from beginning, once an earlier job of its conversation waits for a person and has no client.
    pub fn held_up(&self) -> impl Future<Output = Result<ApprovalRequest, ServiceError>> + use<> {
        let (service, run) = (self.service.clone(), self.run.clone());
        async move {
            while let Some(ahead) = service.shared.loom.submission_ahead(run.clone()).await? {
                if !service.shared.waiters.contains_key(&ahead)
                    && let Some(request) = service.requests(WaitSet::PERSON, Some(ahead)).await?.pop()
                {
                    return Ok(request);
                }
                tokio::time::sleep(HELD_UP_POLL).await;
            }
            std::future::pending().await
        }
    }

    /// Lets it go on, or wait, with no client.
    pub fn detach(mut self) {
        self.cancels_after = None;
    }

    /// Cancels it, and waits until it has ended.
    pub async fn cancel(mut self) -> Result<RunView, ServiceError> {
        match self.service.tracked(&self.run).filter(|_| self.service.shared.limits.queue == Queue::Session) {
            // No other process would go on with it, so the loom need not be told first.
            Some(tracked) => tracked.cancelled.cancel(),
            None => self.service.cancel(self.run.clone()).await?,
        }
        self.end().await
    }

    async fn end_unless(&mut self, gives_up: impl Fn(WaitingOn) -> bool) -> Result<RunView, ServiceError> {
        let view = self.service.wait_unless(&self.run, gives_up).await?;
        if !view.is_open {
            self.answer_has_begun();
            self.cancels_after = None;
        }
        Ok(view)
    }
}

impl Drop for AwaitedRun {
    fn drop(&mut self) {
        let service = &self.service.shared;
        service.waiters.remove_if_mut(&self.run, |_, waiters| {
            *waiters -= 1;
            *waiters == 0
        });
        // Connections that a drain closes are no sign that their clients have given up.
        if let Some(delay) = self.cancels_after.filter(|_| !service.drained.is_cancelled()) {
            service.trackers.spawn(self.service.clone().abandon(self.run.clone(), delay));
        }
    }
}
