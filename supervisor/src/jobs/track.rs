//! Keeping a promise: one task for each open submission that this process has.

use std::{sync::Arc, time::Duration};

use convoke_domain::{Event, RunId};
use convoke_loom::{LoomError, Submission};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, broadcast};
use tokio_util::sync::CancellationToken;

use super::{
    Service,
    execute::{Job, JobEnd},
    order::{Order, Work},
};
use crate::Events;

/// How often the loom is asked about what another process is doing.
pub(super) const POLL: Duration = Duration::from_millis(200);
const ADOPTION_INTERVAL: Duration = Duration::from_secs(2);
/// How far a reader of a streamed reply may fall behind.
pub(crate) const STREAM_CAPACITY: usize = 1024;

/// What others can see of an attendant.
#[derive(Debug)]
pub(super) struct Tracked {
    pub is_batch: bool,
    /// Cancelled once the submission is closed, or left for another process.
    pub over: CancellationToken,
    /// For a run that streams.
    events: Option<broadcast::Sender<Event>>,
    /// Subscribed before the run began, for the first listener.
    unheard: Mutex<Option<broadcast::Receiver<Event>>>,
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
    /// Sees an open submission of this process to its end.
    pub(super) fn track(&self, submission: Submission, room: Option<OwnedSemaphorePermit>, is_new: bool) {
        let (id, order) = (submission.id.clone(), Order::of(&submission));
        let streams = order.as_ref().is_ok_and(|order| order.streams);
        let (events, unheard) = streams.then(|| broadcast::channel(STREAM_CAPACITY)).unzip();
        let tracked = Arc::new(Tracked {
            is_batch: submission.is_batch,
            over: CancellationToken::new(),
            events: events.clone(),
            unheard: Mutex::new(unheard),
        });
        self.0.tracked_jobs.insert(id.clone(), Arc::clone(&tracked));
        let (service, watch) = (self.clone(), self.0.executor.signals.watch(&submission));
        self.0.trackers.spawn(async move {
            let verdict = match order {
                Ok(order) => {
                    let job = Job {
                        id: id.clone(),
                        since: submission.at,
                        is_new,
                        order,
                        cancelled: watch.cancelled(),
                        events,
                    };
                    service.run_to_end(job, submission.line.is_some()).await
                }
                Err(error) => JobEnd::Ended(Some(error.to_string())),
            };
            let loom = service.convoke().loom();
            // Not waited for: whoever hears that it is over reads the loom behind this write.
            drop(match verdict {
                JobEnd::Ended(note) => loom.close_submission(id.clone(), note),
                JobEnd::Unfinished => loom.release_submission(id.clone()),
            });
            service.0.tracked_jobs.remove_if(&id, |_, listed| Arc::ptr_eq(listed, &tracked));
            drop(room);
            tracked.over.cancel();
        });
    }

    async fn run_to_end(&self, job: Job, is_in_line: bool) -> JobEnd {
        if is_in_line {
            tokio::select! {
                biased;
                () = job.cancelled.cancelled() => {}
                () = self.0.draining.cancelled() => return JobEnd::Unfinished,
                turn = self.turn_of(&job.id) => if let Err(error) = turn {
                    return JobEnd::of_error(&job.id, error.into());
                },
            }
        }
        match self.convoke().cluster() {
            // A batch is driven from here, and hands its rows out itself.
            Some(cluster) if !matches!(job.order.work, Work::Batch { .. }) => {
                Box::pin(self.hand_out(cluster, job)).await
            }
            _ => self.0.executor.execute(job).await,
        }
    }

    /// Waits until nothing is ahead of `id` in its line.
    async fn turn_of(&self, id: &RunId) -> Result<(), LoomError> {
        while let Some(ahead) = self.convoke().loom().submission_ahead(id.clone()).await? {
            self.news_of(&ahead).await;
        }
        Ok(())
    }

    /// Waits until the submission `id` may have closed.
    pub(super) async fn news_of(&self, id: &RunId) {
        match self.tracked(id) {
            Some(tracked) => tracked.over.cancelled().await,
            None => tokio::time::sleep(POLL).await,
        }
    }

    pub(super) fn tracked(&self, id: &RunId) -> Option<Arc<Tracked>> {
        self.0.tracked_jobs.get(id).map(|tracked| Arc::clone(&tracked))
    }

    /// Takes on what processes that died or stopped have left open, and what this one had to put down.
    pub(super) async fn adopt_orphans(self) {
        let adopting = async {
            loop {
                // Always one, so that a queue full of work that waits on an orphan does not wait for ever.
                let room = self.0.run_room.available_permits().max(1);
                let adopted = self.convoke().loom().adopt_submissions(room).await;
                let trouble = adopted.as_ref().err();
                self.0.notices.set(
                    "loom",
                    trouble.map(|error| format!("unfinished work can't be taken up for now: {error}")),
                );
                for submission in adopted.unwrap_or_default() {
                    let room = self.try_room(submission.is_batch, submission.body.len());
                    self.track(submission, room, false);
                }
                tokio::time::sleep(ADOPTION_INTERVAL).await;
            }
        };
        self.0.draining.run_until_cancelled(adopting).await;
    }
}
