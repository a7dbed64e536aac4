//! Jobs: work that is written in the loom before it is acknowledged, and run to its end by whichever process lives.
//!
//! `submit` accepts a job, `track` keeps it going, and `execute` does its work. `signal` cancels and answers, and `view`
//! and `follow` say where it stands. `ask` is for a client that waits for the answer. `access` decides what a caller
//! may see and spend, and `reload` which config a job gets.

mod access;
mod ask;
mod error;
pub(crate) mod execute;
mod follow;
pub(crate) mod hand_out;
mod metrics;
mod notifications;
pub(crate) mod order;
mod pipelines;
mod reload;
mod signal;
mod submit;
mod tasks;
mod track;
mod uploads;
mod view;

use std::{pin::pin, sync::Arc, time::Duration};

use convoke_actors::Stop;
use convoke_domain::RunId;
use convoke_loom::{Loom, Outage, Queue};
use convoke_providers::Wait;
use dashmap::DashMap;
use moka::future::Cache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    ask::AwaitedRun,
    error::ServiceError,
    follow::{Follower, JobEvent},
    notifications::Subject,
    order::{BatchOrder, RunOrder, Terms},
    pipelines::{PipelineOrder, PipelineStarter, StartedPipeline, Table},
    tasks::TaskOrder,
    uploads::Upload,
    view::{BatchPhase, BatchView, RunView},
};
pub(crate) use self::{execute::Client, track::STREAM_CAPACITY};
use self::{reload::Generation, track::Tracked};
use crate::{Convoke, notices::Notices};

/// How much a service takes on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Runs that have been accepted, and have neither ended nor parked. One counts again for each 64 KiB of its request.
    pub open_runs: u32,
    /// Batches, likewise.
    pub open_batches: u32,
    /// Intents in one batch.
    pub batch_rows: usize,
    /// How long it may take to stop.
    pub drain: Duration,
    /// How long the calls of a cancelled job may take to finish.
    pub grace: Duration,
    /// Whose jobs it enters and adopts.
    pub queue: Queue,
    /// What runs its pipelines, if it takes any.
    pub pipelines: Option<PipelineStarter>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            open_runs: 10_000,
            open_batches: 100,
            batch_rows: 100_000,
            drain: Duration::from_secs(20),
            grace: Stop::GRACE,
            queue: Queue::Service,
            pipelines: None,
        }
    }
}

/// Takes work from clients who may not stay to see it done. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Service {
    shared: Arc<Shared>,
    /// The config that this handle works with.
    generation: Arc<Generation>,
    /// The client that it acts for; `None` for the administrator.
    client: Option<Arc<str>>,
}

#[derive(Debug)]
struct Shared {
    latest: Mutex<Arc<Generation>>,
    /// The config that each parked run began with.
    begun_with: DashMap<RunId, Arc<Generation>>,
    /// For clients' requests, which do not wait for room on a full disk as the work does.
    loom: Loom,
    limits: Limits,
    run_room: Arc<Semaphore>,
    batch_room: Arc<Semaphore>,
    tracked: DashMap<RunId, Arc<Tracked>>,
    trackers: TaskTracker,
    /// How many clients wait for each run.
    waiters: DashMap<RunId, usize>,
    /// Held by a retry from choosing a run until it waits for that, so that no other chooses the same.
    rejoining: tokio::sync::Mutex<()>,
    /// How many runs are parked, as it was a moment ago.
    parked: Cache<(), u64>,
    /// The latest reads of trees, which readers at the same point share.
    pages: follow::Pages,
    notices: Notices,
    draining: CancellationToken,
    drained: CancellationToken,
}

impl Service {
    /// Starts a service, which goes on with whatever an earlier one left open in the loom.
    pub fn start(convoke: Convoke, limits: Limits) -> Self {
        convoke.loom().set_waits_for_room(limits.queue == Queue::Service);
        let service = Self::new(convoke, limits);
        if limits.queue == Queue::Service {
            service.publish_config();
        }
        service.shared.trackers.spawn(service.clone().adopt_for_ever());
        service
    }

    /// For jobs whose agent belongs to one session, and which end with it.
    pub(crate) fn of_session(convoke: Convoke, grace: Duration) -> Self {
        Self::new(convoke, Limits { grace, queue: Queue::Session, ..Limits::default() })
    }

    fn new(convoke: Convoke, limits: Limits) -> Self {
        let draining = CancellationToken::new();
        let loom = convoke.loom().impatient();
        let generation = Generation::new(convoke, &limits, &draining);
        Self {
            shared: Arc::new(Shared {
                latest: Mutex::new(Arc::clone(&generation)),
                begun_with: DashMap::new(),
                loom,
                limits,
                run_room: Arc::new(Semaphore::new(limits.open_runs as usize)),
                batch_room: Arc::new(Semaphore::new(limits.open_batches as usize)),
                tracked: DashMap::new(),
                trackers: TaskTracker::new(),
                waiters: DashMap::new(),
                rejoining: Default::default(),
                parked: Cache::builder().time_to_live(Duration::from_secs(1)).build(),
                pages: follow::pages(),
                notices: Notices::default(),
                draining,
                drained: CancellationToken::new(),
            }),
            generation,
            client: None,
        }
    }

    /// The runtime that it works through.
    pub fn convoke(&self) -> &Convoke {
        &self.generation.convoke
    }

    /// How many runs, and how many batches, this process has accepted and not yet seen end.
    pub fn open(&self) -> (usize, usize) {
        let own = self
            .shared
            .tracked
            .iter()
            .filter(|tracked| self.client.is_none() || tracked.client.as_deref() == self.client());
        own.fold((0, 0), |(runs, batches), tracked| {
            (runs + usize::from(!tracked.is_batch), batches + usize::from(tracked.is_batch))
        })
    }

    /// What holds work up, apart from the limiter.
    pub fn notices(&self) -> Vec<String> {
        let outage = Vec::from_iter(self.require_loom().err().map(|outage| outage.to_string()));
        if self.client.is_some() {
            return outage;
        }
        [outage, self.shared.notices.all(), self.convoke().cluster_notices()].concat()
    }

    /// The model calls that the limiter holds back. A provider's error may quote a request, so a client is not told it.
    pub fn waits(&self) -> Vec<Wait> {
        let mut waits = self.convoke().waits();
        waits.iter_mut().filter(|_| self.client.is_some()).for_each(|wait| wait.error = None);
        waits
    }

    /// Refuses while the loom can't be written.
    pub fn require_loom(&self) -> Result<(), ServiceError> {
        self.shared.loom.outage().map_or(Ok(()), |why| Err(ServiceError::Outage(why)))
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
        self.generation.executor.drain()
    }

    /// Whether it has stopped taking work.
    pub fn is_draining(&self) -> bool {
        self.shared.draining.is_cancelled()
    }

    /// Takes no more work, and lets what is under way finish or reach a point that it can go on from.
    pub async fn drain(&self) {
        self.shared.draining.cancel();
        self.shared.trackers.close();
        let patience = self.drain_time() + Duration::from_secs(2);
        let (ended, fenced) = (pin!(self.shared.trackers.wait()), pin!(self.convoke().fenced()));
        if tokio::time::timeout(patience, futures::future::select(ended, fenced)).await.is_err() {
            tracing::warn!(
                "some work did not stop in time; it goes on from its last record at the next start"
            );
        }
        self.shared.loom.set_waits_for_room(false);
        self.shared.drained.cancel();
    }
}
