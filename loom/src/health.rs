//! Whether the database can be reached and written, and whether this process may still write to it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::watch;

use crate::{Loom, LoomError, error::Fault};

/// How many jobs may come during one outage. Callers that time out and ask again would fill any queue.
const MAX_BACKLOG: usize = 1 << 18;

/// Why a loom takes no writes. The messages hold no path, so anyone may be shown them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Outage {
    /// Its server can't be reached. Reads wait too.
    #[error("the loom can't be reached ({0}); work waits, and goes on when it is back")]
    Unreachable(String),
    /// Its disk is full or failing. An [impatient](Loom::impatient) handle can still read.
    #[error("the loom can't be written ({0}); work waits, and goes on once its disk has room")]
    Unwritable(String),
    /// Its file was removed or replaced. This is permanent.
    #[error("the loom was removed or replaced, so all work has stopped")]
    Removed,
}

/// What can be down: one of a loom's connections, or its disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Writer,
    Reader,
    Lease,
    Disk,
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    state: watch::Sender<State>,
    /// Zero, or during an outage one more than the jobs that have come since it began.
    backlog: AtomicUsize,
}

#[derive(Debug, Default)]
struct State {
    /// What is down, and why.
    down: Vec<(Role, String)>,
    /// Why this process may write no more.
    fence: Option<LoomError>,
    waits_for_room: bool,
    /// Jobs no longer wait for the end of this outage.
    is_given_up: bool,
    /// The loom is closing, so no job waits for any outage to end.
    is_closing: bool,
}

impl Loom {
    /// Why it takes no writes now, if it doesn't.
    pub fn outage(&self) -> Option<Outage> {
        let state = self.shared.health.state.borrow();
        if state.is_removed() {
            return Some(Outage::Removed);
        }
        Some(match state.down.iter().min_by_key(|(role, _)| *role == Role::Disk)? {
            (Role::Disk, why) => Outage::Unwritable(why.clone()),
            (_, why) => Outage::Unreachable(why.clone()),
        })
    }

    /// Waits out any outage, and fails if the loom is fenced. It comes before anything is paid for.
    pub async fn writable(&self) -> Result<(), LoomError> {
        let health = &self.shared.health;
        if health.state.borrow().is_blocked() {
            Box::pin(health.until(|state| !state.is_blocked())).await;
        }
        health.fenced_by().map_or(Ok(()), Err)
    }

    /// Whether writes wait for room on a full disk, as they do for an unreachable server, or fail, which is
    /// the default. Waiting keeps replies that have been paid for, and suits a process that nobody watches.
    pub fn set_waits_for_room(&self, waits: bool) {
        self.shared.health.state.send_modify(|state| state.waits_for_room = waits);
    }

    /// A handle that does not wait for room. While the disk is full its writes fail, and its reads see only
    /// what has been committed.
    #[must_use]
    pub fn impatient(&self) -> Self {
        Self { is_patient: false, ..self.clone() }
    }

    /// Makes reads and writes fail instead of waiting for room, or for the end of the present outage.
    pub fn stop_waiting(&self) {
        self.set_waits_for_room(false);
        self.shared.health.state.send_modify(|state| state.is_given_up = !state.down.is_empty());
    }

    /// Why this process may write no more, if it may not: its lease on PostgreSQL lapsed and another took its
    /// work, the loom was removed or replaced, or a sync failed. All its writes fail with this error.
    pub fn fenced_by(&self) -> Option<LoomError> {
        self.shared.health.fenced_by()
    }

    /// Resolves once it is [fenced](Self::fenced_by).
    pub fn fenced(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shared.health.until(|state| state.fence.is_some())
    }
}

impl Health {
    /// The cause of the current outage.
    pub(crate) fn cause(&self) -> String {
        self.state.borrow().down.first().map(|(_, why)| why.clone()).unwrap_or_default()
    }

    pub(crate) fn went_down(&self, loom: &str, role: Role, why: String) {
        let mut is_news = false;
        self.state.send_modify(|state| {
            is_news = state.down.is_empty();
            state.down.retain(|(other, _)| *other != role);
            state.down.push((role, why.clone()));
            self.backlog.fetch_max(1, Relaxed);
        });
        if is_news {
            let verb = if role == Role::Disk { "written" } else { "reached" };
            tracing::warn!("the loom {loom} can't be {verb}, and work waits for it: {why}");
        }
    }

    pub(crate) fn came_back(&self, loom: &str, role: Role) {
        if self.forget(role) {
            tracing::warn!("the loom {loom} is back, and work goes on");
        }
    }

    /// Stops counting `role` as down, and says whether that ended an outage.
    pub(crate) fn forget(&self, role: Role) -> bool {
        self.state.send_if_modified(|state| {
            let was_down = state.down.extract_if(.., |(other, _)| *other == role).count() > 0;
            if state.down.is_empty() {
                state.is_given_up = false;
                self.backlog.store(0, Relaxed);
            }
            was_down && state.down.is_empty()
        })
    }

    /// Whether there is room for one more job.
    pub(crate) fn admits(&self) -> bool {
        let one_more = |backlog: usize| (backlog > 0).then_some(backlog + 1);
        !self.backlog.fetch_update(Relaxed, Relaxed, one_more).is_ok_and(|backlog| backlog > MAX_BACKLOG)
    }

    /// Stops all further writes. Only the first cause is kept.
    pub(crate) fn fence(&self, cause: LoomError) {
        self.state.send_if_modified(|state| state.fence.is_none() && state.fence.replace(cause).is_none());
    }

    pub(crate) fn fenced_by(&self) -> Option<LoomError> {
        self.state.borrow().fence.clone()
    }

    pub(crate) fn require_unfenced(&self) -> Result<(), Fault> {
        self.fenced_by().map_or(Ok(()), |cause| Err(Fault::Told(cause)))
    }

    pub(crate) fn waits_for_room(&self) -> bool {
        let state = self.state.borrow();
        state.waits_for_room && !state.is_closing
    }

    pub(crate) fn close(&self) {
        self.state.send_modify(|state| state.is_closing = true);
    }

    pub(crate) fn has_given_up(&self, role: Role) -> bool {
        self.state.borrow().has_given_up(role)
    }

    pub(crate) fn given_up(&self, role: Role) -> impl Future<Output = ()> + use<> {
        self.until(move |state| state.has_given_up(role))
    }

    fn until<F: Fn(&State) -> bool + Send>(&self, holds: F) -> impl Future<Output = ()> + Send + use<F> {
        let mut state = self.state.subscribe();
        async move {
            if state.wait_for(holds).await.is_err() {
                std::future::pending().await
            }
        }
    }
}

impl State {
    fn has_given_up(&self, role: Role) -> bool {
        // The lease goes on trying, and so finds when the outage is over.
        // A connection whose disk is full still answers.
        self.down.iter().any(|(down, _)| *down != Role::Disk)
            && (self.is_closing || self.is_removed() || (self.is_given_up && role != Role::Lease))
    }

    fn is_removed(&self) -> bool {
        matches!(self.fence, Some(LoomError::Removed { .. }))
    }

    /// Whether a write would wait.
    fn is_blocked(&self) -> bool {
        self.fence.is_none() && !self.down.is_empty() && !self.has_given_up(Role::Writer)
    }
}
