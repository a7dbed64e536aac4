//! Runs each accepted submission until it ends or parks, one task each.

use std::{sync::Arc, time::Duration};

use convoke_domain::{Event, RunId, WaitSet};
use convoke_loom::{LoomError, Queue, Submission};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, broadcast};
use tokio_util::sync::CancellationToken;

use super::{
    Service,
    execute::{Client, Job, JobEnd},
    order::{Order, Work},
};
use crate::{Events, waits::Commits};

/// How often the loom is asked for the work of processes that have died.
const ADOPTION_INTERVAL: Duration = Duration::from_secs(2);
/// How far a reader of a streamed reply may fall behind.
pub(crate) const STREAM_CAPACITY: usize = 1024;

/// What others can see of a job that this process has.
#[derive(Debug)]
pub(super) struct Tracked {
    pub is_batch: bool,
    pub client: Option<String>,
    /// How much of the queue it takes.
    pub places: usize,
    pub cancelled: CancellationToken,
    /// Cancelled once the submission is closed, parked, or left for another process.
    pub over: CancellationToken,
    /// For a run that streams.
    events: Option<broadcast::Sender<Arc<Event>>>,
    /// Subscribed before the run began, for the first listener.
    unheard: Mutex<Option<broadcast::Receiver<Arc<Event>>>>,
}

impl Tracked {
    /// All the run's events, for the first to ask.
    pub(super) fn listen_from_start(&self) -> Option<Events> {
        self.unheard.lock().take().map(Events::new)
    }

    /// Its events from now on, which may be the middle of a reply.
    pub(super) fn listen_from_now(&self) -> Option<Events> {
        Some(Events::new(self.events.as_ref()?.subscribe()))
    }
}

impl Service {
    /// Runs an open submission that this process has taken.
    pub(super) fn track(
        &self,
        submission: Submission,
        room: Option<OwnedSemaphorePermit>,
        mut client: Client,
    ) {
        let (id, loom) = (submission.id.clone(), self.convoke().loom());
        let order = match Order::of(&submission) {
            Ok(order) => order,
            Err(error) => return drop(loom.close_submission(id, Some(error.to_string()))),
        };
        let mut unheard = None;
        if order.streams && client.events.is_none() {
            (client.events, unheard) = Some(broadcast::channel(STREAM_CAPACITY)).unzip();
        }
        if order.streams && submission.queue != Queue::Session {
            // Its readers would miss the text that comes after a wait.
            client.residency.stay_for(WaitSet::PERSON);
        }
        let (is_session, is_in_line) = (submission.queue == Queue::Session, submission.line.is_some());
        let job = self.generation.executor.job(&submission, order, client);
        if is_session && job.client.agent.is_none() {
            // Its session has died, and the agent with it.
            job.cancelled.cancel();
        }
        let tracked = Arc::new(Tracked {
            is_batch: submission.is_batch,
            client: job.order.client.clone(),
            places: room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits),
            cancelled: job.cancelled.clone(),
            over: CancellationToken::new(),
            events: job.client.events.clone(),
            unheard: Mutex::new(unheard),
        });
        self.shared.tracked.insert(id.clone(), Arc::clone(&tracked));
        let service = Self { client: None, ..self.clone() };
        self.shared.trackers.spawn(async move {
            let (end, loom) = (service.run_job(job, is_in_line, is_session).await, service.convoke().loom());
            if matches!(end, JobEnd::Parked) && !is_session {
                service.shared.begun_with.insert(id.clone(), Arc::clone(&service.generation));
            }
            // Not waited for: whoever hears that it is over reads the loom behind this write.
            drop(match end {
                JobEnd::Ended(note) => loom.close_submission(id.clone(), note),
                JobEnd::Parked if is_session => loom.close_submission(id.clone(), None),
                JobEnd::Unfinished if is_session => {
                    loom.close_submission(id.clone(), Some("it could not be run to its end".to_owned()))
                }
                JobEnd::Parked => loom.park_submission(id.clone()),
                JobEnd::Unfinished => loom.release_submission(id.clone()),
            });
            service.shared.tracked.remove_if(&id, |_, listed| Arc::ptr_eq(listed, &tracked));
            drop(room);
            tracked.over.cancel();
        });
    }

    async fn run_job(&self, job: Job, is_in_line: bool, is_session: bool) -> JobEnd {
        if is_in_line {
            tokio::select! {
                biased;
                () = job.cancelled.cancelled() => {}
                () = self.shared.draining.cancelled() => return JobEnd::Unfinished,
                turn = self.turn_of(&job.id) => if let Err(error) = turn {
                    return JobEnd::of_error(&job.id, error.into());
                },
            }
        }
        // A batch is driven from here, and hands its rows out itself.
        let is_for_workers = !matches!(job.order.work, Work::Batch { .. } | Work::Pipeline(_)) && !is_session;
        match self.convoke().cluster().filter(|_| is_for_workers) {
            Some(cluster) => Box::pin(self.hand_out(cluster, job)).await,
            None => self.generation.executor.execute(job).await,
        }
    }

    /// Waits until nothing is ahead of `id` in its line.
    async fn turn_of(&self, id: &RunId) -> Result<(), LoomError> {
        let mut commits = self.commits();
        while let Some(ahead) = self.convoke().loom().submission_ahead(id.clone()).await? {
            self.news_of(&ahead, &mut commits).await;
        }
        Ok(())
    }

    /// Waits until the submission `id` may have closed or parked.
    pub(super) async fn news_of(&self, id: &RunId, commits: &mut Commits) {
        match self.tracked(id) {
            Some(tracked) => tracked.over.cancelled().await,
            None => commits.next().await,
        }
    }

    pub(super) fn commits(&self) -> Commits {
        self.convoke().0.feed.commits()
    }

    pub(super) fn tracked(&self, id: &RunId) -> Option<Arc<Tracked>> {
        self.shared.tracked.get(id).map(|tracked| Arc::clone(&tracked))
    }

    /// Closes what dead sessions have left open, for a session whose own job may stand behind it.
    pub(super) async fn close_dead_sessions(&self) -> Result<(), LoomError> {
        if self.shared.limits.queue == Queue::Session { self.adopt().await } else { Ok(()) }
    }

    /// Takes on the jobs that have been woken, and those that processes which died or stopped have left open.
    pub(super) async fn adopt_for_ever(self) {
        let (woken, _subscription) = self
            .convoke()
            .0
            .feed
            .notify(None, |signal| signal.kind.is_for_entity() && signal.run.batch().is_none());
        let adopting = async {
            loop {
                let trouble = self.adopt().await.err();
                self.shared.notices.set(
                    "loom",
                    trouble.map(|error| format!("unfinished work can't be taken up for now: {error}")),
                );
                let _ = tokio::time::timeout(ADOPTION_INTERVAL, woken.notified()).await;
            }
        };
        self.shared.draining.run_until_cancelled(adopting).await;
    }

    async fn adopt(&self) -> Result<(), LoomError> {
        let loom = self.convoke().loom();
        // Always one, so that a queue full of work that waits on an orphan does not wait for ever.
        let room = self.shared.run_room.available_permits().max(1);
        for submission in loom.adopt_submissions(self.shared.limits.queue, room).await? {
            let room = self.try_room(submission.is_batch, submission.body.len());
            let generation = self
                .shared
                .begun_with
                .remove(&submission.id)
                .map_or_else(|| self.latest().generation, |(_, earlier)| earlier);
            let service = Self { generation, client: None, ..self.clone() };
            service.track(submission, room, Client::default());
        }
        Ok(())
    }
}
