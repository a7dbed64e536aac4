//! A batch's share of the rows that its group may have at work. Members take turns, in the order that they asked.

use std::{mem, sync::Arc};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct SharedSlots {
    /// `None` if there is no such limit.
    semaphore: Option<Arc<Semaphore>>,
    received: Option<OwnedSemaphorePermit>,
    was_refused: bool,
    is_queued: bool,
}

impl SharedSlots {
    pub(super) fn new(semaphore: Option<Arc<Semaphore>>) -> Self {
        Self { semaphore, received: None, was_refused: false, is_queued: false }
    }

    /// What a row must hold while it is at work, if one may start now.
    pub(super) fn take(&mut self) -> Option<Option<OwnedSemaphorePermit>> {
        let Some(semaphore) = &self.semaphore else { return Some(None) };
        let permit = self.received.take().or_else(|| Arc::clone(semaphore).try_acquire_owned().ok());
        self.was_refused = permit.is_none();
        permit.map(Some)
    }

    /// Call it after starting rows. If one was refused, it gives a slot to wait for, and to [`receive`](Self::receive).
    pub(super) fn queue_up(&mut self) -> Option<impl Future<Output = Option<OwnedSemaphorePermit>> + use<>> {
        self.received = None;
        let must_queue = mem::take(&mut self.was_refused) && !mem::replace(&mut self.is_queued, true);
        let semaphore = self.semaphore.as_ref().filter(|_| must_queue).cloned()?;
        Some(async move { semaphore.acquire_owned().await.ok() })
    }

    pub(super) fn receive(&mut self, permit: Option<OwnedSemaphorePermit>) {
        (self.received, self.is_queued) = (permit, false);
    }
}
