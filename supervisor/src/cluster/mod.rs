//! Beyond one machine: runs and rows are assigned in the loom, and workers hear of them through a queue.
//!
//! `dispatch` hands one piece of work out; `members` says who is there, and `shares` how they
//! divide a provider's limits. The other end is [`Worker`](crate::Worker).

mod dispatch;
pub(crate) mod live;
mod members;
mod queue;
mod shares;
mod strays;

use std::{sync::Arc, time::Duration};

use convoke_loom::{Loom, LoomError};
use convoke_providers::Providers;

pub use self::queue::{Delivery, Lane, QueueError, QueueMessage, REDELIVERY, Survey, WorkQueue};
pub(crate) use self::strays::recall_strays;
use self::{dispatch::Outstanding, members::Membership};
use crate::notices::Notices;

/// How often the loom is asked about a recall or a question.
pub(crate) const POLL: Duration = Duration::from_millis(200);
/// After the queue or the loom has failed.
pub(crate) const RETRY: Duration = Duration::from_secs(1);

/// This process's place in a cluster.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub loom: Loom,
    pub queue: Arc<dyn WorkQueue>,
    pub membership: Membership,
    outstanding: Outstanding,
    notices: Notices,
}

impl Cluster {
    pub(crate) fn new(loom: Loom, queue: Arc<dyn WorkQueue>) -> Arc<Self> {
        let (membership, outstanding, notices) = Default::default();
        Arc::new(Self { loom, queue, membership, outstanding, notices })
    }

    /// Registers this process as a member, and begins to collect workers' reports.
    pub(crate) async fn start(self: &Arc<Self>, providers: Providers) -> Result<(), LoomError> {
        members::start(self, providers).await?;
        dispatch::start(self);
        Ok(())
    }

    /// What holds up work that has been handed out.
    pub(crate) fn notices(&self) -> Vec<String> {
        [self.notices.all(), self.membership.waits()].concat()
    }

    /// Keeps the notice about the queue true to `outcome`.
    pub(crate) fn note_queue_status<T>(&self, outcome: Result<T, QueueError>) -> Option<T> {
        let trouble =
            outcome.as_ref().err().map(|error| format!("{error}; work waits, and goes on when it is back"));
        self.notices.set("queue", trouble);
        outcome.ok()
    }
}
