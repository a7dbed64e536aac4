//! A batch's rows, in the hands of workers.

use std::{sync::Arc, time::Duration};

use convoke_domain::{BatchId, RunId};
use convoke_loom::LoomError;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::RowEnd;
use crate::cluster::{Cluster, POLL, QueueMessage};

/// Rows handed out beyond twice what the workers can take, so that none stands idle while reports travel.
const SPARE_ROWS: usize = 128;
const MOST_ROWS: usize = 20_000;

/// One start of one batch.
#[derive(Debug)]
pub(crate) struct RemoteBatch {
    cluster: Arc<Cluster>,
    batch: BatchId,
    ticket: String,
    recalling: Option<AbortOnDropHandle<()>>,
}

impl RemoteBatch {
    pub(crate) async fn open(
        cluster: Arc<Cluster>,
        batch: BatchId,
        manifest: String,
    ) -> Result<Self, LoomError> {
        let ticket = RunId::generate().to_string();
        cluster.loom.commission(batch.clone(), ticket.clone(), manifest).await?;

        Ok(Self { cluster, batch, ticket, recalling: None })
    }

    /// How many rows the workers can work on at once.
    pub(crate) fn slots(&self) -> watch::Receiver<usize> {
        self.cluster.membership.slots.subscribe()
    }

    /// How many rows to have handed out.
    pub(crate) fn window(&self) -> usize {
        self.slots().borrow().saturating_mul(2).saturating_add(SPARE_ROWS).min(MOST_ROWS)
    }

    pub(crate) fn hand_out(&self, run: RunId) -> impl Future<Output = RowEnd> + use<> {
        let (cluster, message) =
            (Arc::clone(&self.cluster), QueueMessage { run, ticket: self.ticket.clone() });
        async move {
            cluster.hand_out(&message, None).await.map_or_else(RowEnd::broken, Option::unwrap_or_default)
        }
    }

    /// Withdraws the rows that no worker has, and stops the rest. It keeps at it, since a worker may die with some.
    pub(crate) fn recall(&mut self, grace: Duration) {
        let (loom, batch) = (self.cluster.loom.clone(), self.batch.clone());
        self.recalling = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let _ = loom.recall_rows(batch.clone(), grace).await;
                tokio::time::sleep(POLL).await;
            }
        })));
    }

    /// For when no row is handed out. Whatever this fails to clear, the next start does.
    pub(crate) fn close(&mut self) {
        self.recalling = None;
        drop(self.cluster.loom.dismiss(self.batch.clone()));
    }
}
