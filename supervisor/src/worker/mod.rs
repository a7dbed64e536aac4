//! A worker: it pulls runs and rows as it has room, takes each in the loom, and does its whole tree.

mod gang;
mod task;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::StreamExt;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::gang::Gangs;
use crate::{
    Convoke, Error,
    cluster::{Cluster, Lane, RETRY},
    service::perform::Performer,
};

const MOST_CONCURRENCY: usize = 20_000;

/// Does the work that a cluster's batches and services hand out.
#[derive(Clone, Debug)]
#[must_use = "nothing is done until this is run"]
pub struct Worker {
    convoke: Convoke,
    concurrency: usize,
    drain: Duration,
}

/// A worker that is running.
#[derive(Debug)]
struct Shift {
    convoke: Convoke,
    cluster: Arc<Cluster>,
    performer: Performer,
    gangs: Gangs,
    /// Held by the one piece of work at a time that workers have died on.
    quarantine: Mutex<()>,
    tasks: TaskTracker,
    draining: CancellationToken,
    /// Cancelled when the shift is over, however it ends.
    over: CancellationToken,
}

impl Worker {
    /// A worker with the agents, tools and loom of `convoke`, which has joined a cluster.
    pub fn new(convoke: Convoke) -> Self {
        Self { convoke, concurrency: 64, drain: Duration::from_secs(20) }
    }

    /// How many rows it works on at once, and as many runs beside them: 64 unless this is set.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.clamp(1, MOST_CONCURRENCY), ..self }
    }

    /// How long work under way is given once it is told to stop: 20 seconds unless this is set.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain: drain.min(Duration::from_hours(24)), ..self }
    }

    /// Works until `stop` resolves. What it can't finish within the drain goes on elsewhere.
    /// While the loom's disk is full it calls no model, and keeps the replies that it has until there is room.
    /// It ends with an error if its runtime is [fenced](Convoke::fenced).
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { convoke, concurrency, drain } = self;
        let cluster = Arc::clone(convoke.cluster().ok_or(Error::NoCluster)?);
        let (draining, over) = (CancellationToken::new(), CancellationToken::new());
        let _ending = over.clone().drop_guard();
        let shift = Arc::new(Shift {
            performer: Performer::new(convoke.clone(), draining.clone(), drain),
            convoke,
            cluster,
            gangs: Gangs::default(),
            quarantine: Mutex::default(),
            tasks: TaskTracker::new(),
            draining,
            over,
        });
        shift.cluster.loom.set_waits_for_room(true);
        shift.cluster.roll.offer(concurrency);
        for lane in [Lane::Runs, Lane::Rows] {
            shift.spawn(Arc::clone(&shift).pull(lane, concurrency));
        }
        let drained = async {
            stop.await;
            shift.draining.cancel();
            shift.tasks.close();
            let patience = shift.performer.drain() + Duration::from_secs(2);
            let _ = tokio::time::timeout(patience, shift.tasks.wait()).await;
        };
        tokio::select! {
            () = drained => {}
            () = shift.convoke.fenced() => {}
        }
        shift.over.cancel();
        shift.cluster.loom.set_waits_for_room(false);
        shift.cluster.roll.offer(0);
        Ok(shift.cluster.loom.put_presence(None).await?)
    }
}

impl Shift {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.over.clone().run_until_cancelled_owned(task));
    }

    /// Asks for no more than there are free slots, so nothing waits here while another worker is idle.
    async fn pull(self: Arc<Self>, lane: Lane, concurrency: usize) {
        let (slots, has_refused) = (Arc::new(Semaphore::new(concurrency)), Arc::new(AtomicBool::new(false)));
        while !self.draining.is_cancelled()
            && let Some(Ok(mut free)) =
                self.draining.run_until_cancelled(Arc::clone(&slots).acquire_owned()).await
        {
            if let Ok(more) = Arc::clone(&slots).try_acquire_many_owned(slots.available_permits() as u32) {
                free.merge(more);
            }
            let mut deliveries = match self.cluster.queue.pull(lane, free.num_permits()).await {
                Ok(deliveries) => deliveries,
                // Only failures are heeded, since a pull that gets no answer looks like an empty one.
                Err(error) => {
                    self.cluster.heed(Err::<(), _>(error));
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            };
            // Read to its end even in a drain, so that what was sent is handed back at once.
            while let Some(delivery) = deliveries.next().await {
                let (shift, slot, has_refused) = (Arc::clone(&self), free.split(1), Arc::clone(&has_refused));
                self.spawn(async move {
                    shift.attend(&*delivery, &has_refused).await;
                    drop(slot);
                });
            }
            // With nothing else queued, it stands back while what it refused comes round again. The queue
            // may serve its oldest pull first, and that could be this worker's every time.
            if free.num_permits() > 0 && has_refused.swap(false, Relaxed) {
                self.draining.run_until_cancelled(tokio::time::sleep(task::PAUSE * 2)).await;
            }
        }
    }
}
