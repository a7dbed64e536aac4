//! A batch's rows, in the hands of workers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use convoke_actors::{ApprovalRequest, Approver};
use convoke_domain::{BatchId, RunId};
use convoke_loom::{Loom, LoomError};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::RowEnd;
use crate::cluster::{Cluster, POLL, QueueMessage};

/// Rows handed out beyond twice what the workers can take, so that none stands idle while reports travel.
const SPARE_ROWS: usize = 128;
const MOST_ROWS: usize = 20_000;
const MOST_QUESTIONS: u32 = 500;

/// One start of one batch.
#[derive(Debug)]
pub(crate) struct RemoteBatch {
    cluster: Arc<Cluster>,
    batch: BatchId,
    ticket: String,
    recalling: Option<AbortOnDropHandle<()>>,
    _answering: Option<AbortOnDropHandle<()>>,
}

/// Who decides on the calls that wait for approval.
#[derive(Clone, Debug)]
pub(crate) enum Asking {
    /// This approver; with none, they are refused.
    Here(Option<Arc<dyn Approver>>),
    /// A service's clients, who find them in the loom.
    Service(Arc<dyn Approver>),
}

impl RemoteBatch {
    pub(crate) async fn open(
        cluster: Arc<Cluster>,
        batch: BatchId,
        manifest: String,
        asking: Asking,
    ) -> Result<Self, LoomError> {
        let ticket = RunId::generate().to_string();
        cluster.loom.commission(batch.clone(), ticket.clone(), manifest).await?;
        let answering = match asking {
            Asking::Here(approver) => {
                Some(tokio::spawn(answer(cluster.loom.clone(), batch.clone(), approver)))
            }
            Asking::Service(_) => None,
        };
        Ok(Self {
            cluster,
            batch,
            ticket,
            recalling: None,
            _answering: answering.map(AbortOnDropHandle::new),
        })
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

/// Puts the questions of the batch's rows to `approver`. One that is no longer asked is dropped.
async fn answer(loom: Loom, batch: BatchId, approver: Option<Arc<dyn Approver>>) {
    let mut asked = HashMap::new();
    loop {
        if let Ok(questions) = loom.questions(Some((&batch).into()), MOST_QUESTIONS).await {
            asked.retain(|id, _| questions.iter().any(|question| question.id == *id));
            for question in questions {
                let (loom, approver) = (loom.clone(), approver.clone());
                asked.entry(question.id.clone()).or_insert_with(|| {
                    AbortOnDropHandle::new(tokio::spawn(async move {
                        let request = ApprovalRequest::new(question.run, question.agent, question.call);
                        let is_approved = match approver {
                            Some(approver) => approver.approve(&request).await,
                            None => false,
                        };
                        while loom
                            .answer_question(request.run_id.clone(), question.id.clone(), is_approved)
                            .await
                            .is_err()
                        {
                            tokio::time::sleep(POLL).await;
                        }
                    }))
                });
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
