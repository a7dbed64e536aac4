//! Handing one run or row out, and hearing what came of it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use convoke_domain::RunId;
use convoke_loom::LoomError;
use dashmap::DashMap;
use serde::de::DeserializeOwned;
use tokio::sync::{oneshot, watch};

use super::{Cluster, QueueMessage, RETRY};

const COLLECTION_INTERVAL: Duration = Duration::from_millis(25);
const SURVEY_INTERVAL: Duration = Duration::from_secs(2);

/// The work that this process has handed out and waits for.
#[derive(Debug, Default)]
pub(super) struct Outstanding {
    awaited: DashMap<RunId, oneshot::Sender<String>>,
    /// Changes when the queue may have lost messages.
    losses: watch::Sender<()>,
}

struct Awaiting<'a>(&'a Outstanding, &'a RunId);

impl Cluster {
    /// Resolves to the worker's report, or to `None` if the work was withdrawn first. Dropping it leaves the work assigned.
    pub(crate) async fn hand_out<Report: DeserializeOwned>(
        &self,
        message: &QueueMessage,
        manifest: Option<String>,
    ) -> Result<Option<Report>, LoomError> {
        let (reporter, report) = oneshot::channel();
        self.outstanding.awaited.insert(message.run.clone(), reporter);
        let _awaiting = Awaiting(&self.outstanding, &message.run);
        self.loom.assign(message.run.clone(), message.ticket.clone(), manifest).await?;
        let mut losses = self.outstanding.losses.subscribe();
        let posting = async {
            loop {
                match self.note_queue_status(self.queue.post(message).await) {
                    Some(()) => drop(losses.changed().await),
                    None => tokio::time::sleep(RETRY).await,
                }
            }
        };
        tokio::select! {
            report = report => serde_json::from_str(report.as_deref().unwrap_or("null")).map_err(|error| {
                let cause = format!("a worker's report on {} can't be read ({error}); run the same version everywhere", message.run);
                LoomError::Damaged { path: self.loom.name(), cause }
            }),
            never = posting => never,
        }
    }
}

impl Outstanding {
    pub(super) fn is_empty(&self) -> bool {
        self.awaited.is_empty()
    }
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        self.0.awaited.remove(self.1);
    }
}

pub(super) fn start(cluster: &Arc<Cluster>) {
    tokio::spawn(collect(Arc::downgrade(cluster)));
    tokio::spawn(watch_for_losses(Arc::downgrade(cluster)));
}

/// A collection that fails leaves the reports for the next.
async fn collect(cluster: Weak<Cluster>) {
    while let Some(cluster) = cluster.upgrade() {
        if !cluster.outstanding.is_empty() {
            for (run, report) in cluster.loom.collect_reports().await.unwrap_or_default() {
                if let Some((_, reporter)) = cluster.outstanding.awaited.remove(&run) {
                    let _ = reporter.send(report);
                }
            }
        }
        drop(cluster);
        tokio::time::sleep(COLLECTION_INTERVAL).await;
    }
}

/// A message stays in the queue until its work is reported, so with work outstanding an empty queue has lost some.
/// A server that crashed may have, too.
async fn watch_for_losses(cluster: Weak<Cluster>) {
    let mut connections = None;
    while let Some(cluster) = cluster.upgrade() {
        if let Some(survey) = cluster.note_queue_status(cluster.queue.survey().await) {
            let has_reconnected =
                connections.replace(survey.connections).is_some_and(|then| then != survey.connections);
            if has_reconnected || survey.is_empty {
                cluster.outstanding.losses.send_replace(());
            }
        }
        drop(cluster);
        tokio::time::sleep(SURVEY_INTERVAL).await;
    }
}
