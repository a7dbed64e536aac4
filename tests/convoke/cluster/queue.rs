//! A queue in memory. A delivery that is dropped unanswered is made again, as a real queue's is after a while.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use convoke::{RunId, async_trait};
use convoke_supervisor::cluster::{Delivery, Lane, QueueError, QueueMessage, Survey, WorkQueue};
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use tokio::sync::broadcast;

const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub struct Queue(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    waiting: Mutex<VecDeque<QueueMessage>>,
    unacknowledged: AtomicUsize,
    told: broadcast::Sender<(RunId, Vec<u8>)>,
}

struct Message {
    queue: Queue,
    message: QueueMessage,
    is_done: AtomicBool,
}

impl Queue {
    pub fn new() -> Self {
        let (waiting, unacknowledged) = Default::default();
        Self(Arc::new(Shared { waiting, unacknowledged, told: broadcast::Sender::new(1024) }))
    }

    pub fn len(&self) -> usize {
        self.0.unacknowledged.load(SeqCst)
    }

    pub fn lose_all(&self) {
        self.0.unacknowledged.fetch_sub(self.0.waiting.lock().drain(..).count(), SeqCst);
    }

    pub fn double_all(&self) {
        let mut waiting = self.0.waiting.lock();
        self.0.unacknowledged.fetch_add(waiting.len(), SeqCst);
        *waiting = waiting.iter().flat_map(|message| [message.clone(), message.clone()]).collect();
    }
}

#[async_trait]
impl WorkQueue for Queue {
    async fn post(&self, message: &QueueMessage) -> Result<(), QueueError> {
        self.0.unacknowledged.fetch_add(1, SeqCst);
        self.0.waiting.lock().push_back(message.clone());
        Ok(())
    }

    async fn pull(
        &self,
        lane: Lane,
        most: usize,
    ) -> Result<BoxStream<'static, Box<dyn Delivery>>, QueueError> {
        tokio::time::sleep(PAUSE).await;
        let mut waiting = self.0.waiting.lock();
        let next = std::iter::from_fn(|| {
            let place = waiting.iter().position(|message| message.lane() == lane)?;
            let (queue, message) = (self.clone(), waiting.remove(place)?);
            Some(Box::new(Message { queue, message, is_done: false.into() }) as Box<dyn Delivery>)
        });
        Ok(futures::stream::iter(Vec::from_iter(next.take(most))).boxed())
    }

    async fn survey(&self) -> Result<Survey, QueueError> {
        Ok(Survey { is_empty: self.len() == 0, connections: 1 })
    }

    async fn tell(&self, run: &RunId, message: Vec<u8>) {
        let _ = self.0.told.send((run.clone(), message));
    }

    async fn listen(&self, run: &RunId) -> Result<BoxStream<'static, Vec<u8>>, QueueError> {
        let told = futures::stream::unfold(self.0.told.subscribe(), async |mut told| {
            Some((told.recv().await.ok()?, told))
        });
        let run = run.clone();
        Ok(told.filter_map(move |(of, message)| std::future::ready((of == run).then_some(message))).boxed())
    }
}

#[async_trait]
impl Delivery for Message {
    fn message(&self) -> &QueueMessage {
        &self.message
    }

    async fn touch(&self) {}

    async fn done(&self) {
        self.is_done.store(true, SeqCst);
        self.queue.0.unacknowledged.fetch_sub(1, SeqCst);
    }

    async fn again(&self, _: Duration) {}
}

impl Drop for Message {
    fn drop(&mut self) {
        if !self.is_done.load(SeqCst) {
            self.queue.0.waiting.lock().push_back(self.message.clone());
        }
    }
}
