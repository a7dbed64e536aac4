//! Subscriptions.

use std::sync::Arc;

use convoke_domain::Event;
use tokio::sync::broadcast::{self, error::RecvError};

/// A subscription to what happens. A subscriber that falls behind misses events; it never slows a run.
#[derive(Debug)]
pub struct Events {
    /// A channel allocates all its slots at once, so each holds only a pointer.
    receiver: broadcast::Receiver<Arc<Event>>,
    missed: u64,
}

impl Events {
    /// How far a subscriber may fall behind.
    pub(crate) const CAPACITY: usize = 4096;

    pub(crate) fn new(receiver: broadcast::Receiver<Arc<Event>>) -> Self {
        Self { receiver, missed: 0 }
    }

    /// The next event, or `None` once there can be no more. Safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            match self.receiver.recv().await {
                Ok(event) => return Some(Arc::unwrap_or_clone(event)),
                Err(RecvError::Lagged(missed)) => self.missed += missed,
                Err(RecvError::Closed) => return None,
            }
        }
    }

    /// How many events were skipped because this subscriber was behind.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}
