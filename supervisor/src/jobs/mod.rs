//! A service: work is promised in the loom before it is acknowledged, and seen to its end by whichever process lives.
//!
//! `submit` makes the promise, `track` keeps it, `execute` does the work, and `look` and `feed` say where it stands.

mod ask;
mod error;
pub(crate) mod execute;
mod follow;
pub(crate) mod hand_out;
mod metrics;
pub(crate) mod order;
mod signals;
mod submit;
mod track;
mod typing;
mod view;

use std::{pin::pin, sync::Arc, time::Duration};

use convoke_domain::RunId;
use convoke_loom::{Loom, Outage};
use dashmap::DashMap;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) use self::track::STREAM_CAPACITY;
pub use self::{
    ask::{AwaitedRun, Commentary},
    error::ServiceError,
    follow::{Follower, JobEvent},
    order::{BatchOrder, RunOrder, Terms},
    typing::Typing,
    view::{BatchPhase, BatchView, RunView},
};
use self::{execute::Executor, track::Tracked};
use crate::{Convoke, notices::Notices};

/// How much a service takes on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Runs that have been accepted and have not ended. One counts again for each 64 KiB of its request.
    pub open_runs: u32,
    /// Batches, likewise.
    pub open_batches: u32,
    /// Intents in one batch.
    pub batch_rows: usize,
    /// How long it may take to stop.
    pub drain: Duration,
}

/// Takes work from clients who may not stay to see it done. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Service(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    convoke: Convoke,
    /// For clients' requests, which do not wait for room on a full disk as the work does.
    loom: Loom,
    limits: Limits,
    executor: Executor,
    run_room: Arc<Semaphore>,
    batch_room: Arc<Semaphore>,
    tracked_jobs: DashMap<RunId, Arc<Tracked>>,
    trackers: TaskTracker,
    notices: Notices,
    draining: CancellationToken,
    drained: CancellationToken,
}

impl Service {
    /// Starts a service, which goes on with whatever an earlier one left open in the loom.
    pub fn start(convoke: Convoke, limits: Limits) -> Self {
        let draining = CancellationToken::new();
        convoke.loom().set_waits_for_room(true);
        let service = Self(Arc::new(Shared {
            executor: Executor::new(convoke.clone(), draining.clone(), limits.drain),
            loom: convoke.loom().impatient(),
            convoke,
            limits,
            run_room: Arc::new(Semaphore::new(limits.open_runs as usize)),
            batch_room: Arc::new(Semaphore::new(limits.open_batches as usize)),
            tracked_jobs: DashMap::new(),
            trackers: TaskTracker::new(),
            notices: Notices::default(),
            draining,
            drained: CancellationToken::new(),
        }));
        service.0.trackers.spawn(service.clone().adopt_orphans());
        service
    }

    /// The runtime that it works through.
    pub fn convoke(&self) -> &Convoke {
        &self.0.convoke
    }

    /// How many runs, and how many batches, this process has accepted and not yet seen end.
    pub fn open(&self) -> (usize, usize) {
        let batches = self.0.tracked_jobs.iter().filter(|tracked| tracked.is_batch).count();
        (self.0.tracked_jobs.len().saturating_sub(batches), batches)
    }

    /// What holds work up, apart from the limiter.
    pub fn notices(&self) -> Vec<String> {
        let outage = Vec::from_iter(self.require_loom().err().map(|outage| outage.to_string()));
        [outage, self.0.notices.all(), self.convoke().cluster_notices()].concat()
    }

    /// Refuses while the loom can't be written.
    pub fn require_loom(&self) -> Result<(), ServiceError> {
        self.0.loom.outage().map_or(Ok(()), |why| Err(ServiceError::Outage(why)))
    }

    /// The same, except on a full disk, which can still be read.
    pub fn require_readable_loom(&self) -> Result<(), ServiceError> {
        match self.require_loom() {
            Err(ServiceError::Outage(Outage::Unwritable(_))) => Ok(()),
            other => other,
        }
    }

    /// How long it may take to stop.
    pub fn drain_time(&self) -> Duration {
        self.0.executor.drain()
    }

    /// Whether it has stopped taking work.
    pub fn is_draining(&self) -> bool {
        self.0.draining.is_cancelled()
    }

    /// Takes no more work, and lets what is under way finish or reach a point that it can go on from.
    pub async fn drain(&self) {
        self.0.draining.cancel();
        self.0.trackers.close();
        let patience = self.drain_time() + Duration::from_secs(2);
        let (ended, fenced) = (pin!(self.0.trackers.wait()), pin!(self.convoke().fenced()));
        if tokio::time::timeout(patience, futures::future::select(ended, fenced)).await.is_err() {
            tracing::warn!(
                "some work did not stop in time; it goes on from its last record at the next start"
            );
        }
        self.0.loom.set_waits_for_room(false);
        self.0.drained.cancel();
    }
}
