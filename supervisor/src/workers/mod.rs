//! A worker: it pulls runs and rows as it has room, takes each in the loom, and does its whole tree.

mod batch;
mod task;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use convoke_actors::Stop;
use futures::StreamExt;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::batch::WorkerBatches;
use crate::{
    Convoke, Error,
    cluster::{Cluster, Lane, RETRY},
    jobs::execute::Executor,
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
struct WorkerState {
    convoke: Convoke,
    cluster: Arc<Cluster>,
    executor: Executor,
    batches: WorkerBatches,
    /// Held by the one piece of work at a time that workers have died on.
    quarantine: Mutex<()>,
    tasks: TaskTracker,
    draining: CancellationToken,
    /// Cancelled when the worker is over, however it ends.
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
        let worker = Arc::new(WorkerState {
            executor: Executor::new(convoke.clone(), draining.clone(), drain, Stop::GRACE),
            convoke,
            cluster,
            batches: WorkerBatches::default(),
            quarantine: Mutex::default(),
            tasks: TaskTracker::new(),
            draining,
            over,
        });
        worker.cluster.loom.set_waits_for_room(true);
        worker.cluster.membership.offer(concurrency);
        for lane in [Lane::Runs, Lane::Rows] {
            worker.spawn(Arc::clone(&worker).pull(lane, concurrency));
        }
        let drained = async {
            stop.await;
            worker.draining.cancel();
            worker.tasks.close();
            let patience = worker.executor.drain() + Duration::from_secs(2);
            let _ = tokio::time::timeout(patience, worker.tasks.wait()).await;
        };
        tokio::select! {
            () = drained => {}
            () = worker.convoke.fenced() => {}
        }
        worker.over.cancel();
        worker.cluster.loom.set_waits_for_room(false);
        worker.cluster.membership.offer(0);
        Ok(worker.cluster.loom.put_member(None).await?)
    }
}

impl WorkerState {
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
                    self.cluster.note_queue_status(Err::<(), _>(error));
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            };
            // Read to its end even in a drain, so that what was sent is handed back at once.
            while let Some(delivery) = deliveries.next().await {
                let (worker, slot, has_refused) =
                    (Arc::clone(&self), free.split(1), Arc::clone(&has_refused));
                self.spawn(async move {
                    worker.track(&*delivery, &has_refused).await;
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
