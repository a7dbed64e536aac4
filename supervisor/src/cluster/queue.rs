//! What a cluster needs of its queue. It only delivers: a message may be lost or doubled, since the loom has the truth.

use std::{fmt, time::Duration};

use async_trait::async_trait;
use convoke_domain::RunId;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

/// A delivery that is not [touched](Delivery::touch) for this long is made again. It is a little over a loom's lease,
/// so that by then a dead worker's work can be taken.
pub const REDELIVERY: Duration = Duration::from_secs(12);

/// A queue message that tells workers a run or row is ready.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueMessage {
    /// Which.
    pub run: RunId,
    /// Tells this handing out from an earlier one.
    pub ticket: String,
}

/// Runs and rows queue apart, so that no batch stands in front of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Lane {
    Runs,
    Rows,
}

/// Why the queue can't be used for now, in words for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct QueueError(pub String);

/// What tells whether messages may have been lost.
#[derive(Clone, Copy, Debug)]
pub struct Survey {
    /// Whether every message has been acknowledged.
    pub is_empty: bool,
    /// How many times this process has connected.
    pub connections: u64,
}

/// A durable queue that gives each message to one worker at a time.
#[async_trait]
pub trait WorkQueue: fmt::Debug + Send + Sync {
    /// Resolves once the queue has it. An message that it was given a moment ago is not doubled.
    async fn post(&self, message: &QueueMessage) -> Result<(), QueueError>;

    /// Up to `most` deliveries, as they come. The stream ends after a short while.
    async fn pull(
        &self,
        lane: Lane,
        most: usize,
    ) -> Result<BoxStream<'static, Box<dyn Delivery>>, QueueError>;

    /// Looks the queue over, and sets it up again if it is gone.
    async fn survey(&self) -> Result<Survey, QueueError>;

    /// Says something to whoever listens to `run` at this moment.
    async fn tell(&self, run: &RunId, message: Vec<u8>);

    /// What is told of `run` from now on.
    async fn listen(&self, run: &RunId) -> Result<BoxStream<'static, Vec<u8>>, QueueError>;
}

/// A message in a worker's hands. If an answer to it is lost, it is only delivered again.
#[async_trait]
pub trait Delivery: Send + Sync {
    /// What it says.
    fn message(&self) -> &QueueMessage;

    /// It is still being worked on.
    async fn touch(&self);

    /// It is not to be delivered again.
    async fn done(&self);

    /// It is to be delivered again after `delay`.
    async fn again(&self, delay: Duration);
}

impl QueueMessage {
    /// Where it queues.
    pub fn lane(&self) -> Lane {
        if self.run.batch().is_some() { Lane::Rows } else { Lane::Runs }
    }
}
