//! The rows of one batch on one worker. They share an agent, a slice of the budget, and the batch's recall.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use convoke_actors::{Account, Agent, Halt, Launch, Scope, Stop};
use convoke_domain::{Reason, RunId, Status};
use convoke_loom::{DueRow, Loom, LoomError, Slice};
use tokio::{
    sync::{Mutex, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{WorkerState, task::Ack};
use crate::{
    Canceller, Run,
    batches::RowEnd,
    cluster::{POLL, QueueMessage},
    jobs::execute::Leeway,
    runs::root::{Message, Ticket},
    telemetry,
};

/// How long a worker_batch with no rows is kept. While it is, its agent stays as it was, as a batch's does on one machine.
const LINGER: Duration = Duration::from_secs(60);

/// By ticket.
#[derive(Debug, Default)]
pub(super) struct WorkerBatches(Mutex<HashMap<String, Weak<WorkerBatch>>>);

#[derive(Debug)]
pub(super) struct WorkerBatch {
    agent: Agent,
    scope: Arc<Scope>,
    account: Option<Arc<Account>>,
    batch_span: Option<String>,
    /// The grace, once the batch is recalled.
    recall: watch::Sender<Option<Duration>>,
}

impl WorkerBatches {
    pub(super) async fn of(
        &self,
        worker: &WorkerState,
        QueueMessage { run, ticket }: &QueueMessage,
    ) -> Result<Arc<WorkerBatch>, Ack> {
        let mut batches = self.0.lock().await;
        if let Some(worker_batch) = batches.get(ticket).and_then(Weak::upgrade) {
            return Ok(worker_batch);
        }
        let (batch, loom) = (run.batch().ok_or(Ack::Done)?, &worker.cluster.loom);
        let (manifest, agent) = worker.manifest((&batch).into(), ticket).await?;
        let approver = Arc::new(worker.executor.signals.clone());
        let worker_batch = Arc::new(WorkerBatch {
            agent,
            scope: Scope::of_batch(Arc::clone(&worker.convoke.0.runtime), Some(approver), false),
            account: Account::of_slice(loom, Slice::new(batch.clone(), ticket.clone(), manifest.budget)),
            batch_span: manifest.traceparent,
            recall: watch::Sender::new(None),
        });
        batches.retain(|_, worker_batch| worker_batch.strong_count() > 0);
        batches.insert(ticket.clone(), Arc::downgrade(&worker_batch));
        let listening = Arc::clone(&worker_batch).listen(loom.clone(), (&batch).into(), ticket.clone());
        tokio::spawn(worker.over.clone().run_until_cancelled_owned(listening));
        Ok(worker_batch)
    }
}

impl WorkerBatch {
    /// How the row ended, or `None` if it is to go on elsewhere.
    pub(super) async fn work_on(&self, worker: &WorkerState, row: DueRow) -> Option<RowEnd> {
        let run = self.start(worker, row).await?;
        let (canceller, mut recall) = (run.canceller(), self.recall.subscribe());
        let recalled = async {
            loop {
                match *recall.borrow_and_update() {
                    Some(Stop::PATIENT) => canceller.cancel_within(Stop::PATIENT),
                    Some(grace) => canceller.interrupt(grace),
                    None => {}
                }
                // The sender is the worker_batch's, and outlives this.
                let _ = recall.changed().await;
            }
        };
        let (executor, uncancelled) = (&worker.executor, CancellationToken::new());
        let report = tokio::select! {
            report = executor.await_or_cancel(run.canceller(), run.report(), &uncancelled, Leeway::Half) => report?,
            never = recalled => never,
        };
        let was_stopped =
            report.result.status == Status::Pending || report.result.reason == Some(Reason::Cancelled);
        match &report.halt {
            Some(Halt::Loom(error)) if !matches!(error, LoomError::Damaged { .. }) => None,
            None if was_stopped && self.recall.borrow().is_none() => None,
            _ => Some(RowEnd::of(&report.result, report.halt)),
        }
    }

    async fn start(&self, worker: &WorkerState, row: DueRow) -> Option<Run> {
        let (convoke, run) = (worker.convoke.clone(), row.run.clone());
        let admission = Arc::clone(&convoke.0.admission).acquire_owned().await.ok()?;
        let (scope, agent) = (Arc::clone(&self.scope), self.agent.clone());
        let launch = Launch::of_row(scope, agent, row, self.account.clone(), &Span::none());
        telemetry::link(launch.span(), self.batch_span.as_deref());
        let (ended, report) = oneshot::channel();
        let ticket =
            Ticket { run: run.clone(), is_claimed: false, ended, occupancy: None, _admission: admission };
        convoke.0.tell(Message::Launch(Box::new((ticket, launch)))).ok()?;
        let id = run.clone();
        Some(Run::new(
            run,
            report,
            Canceller::new(move |stop| drop(convoke.0.tell(Message::Stop(id.clone(), stop)))),
        ))
    }

    /// Listens for the batch's recall while there are rows, and keeps the worker_batch for a while after.
    async fn listen(self: Arc<Self>, loom: Loom, batch: RunId, ticket: String) {
        let mut busy_at = Instant::now();
        while busy_at.elapsed() < LINGER {
            tokio::time::sleep(POLL).await;
            if Arc::strong_count(&self) == 1 {
                continue;
            }
            busy_at = Instant::now();
            if let Ok(Some(grace)) = loom.recall_of(batch.clone(), ticket.clone()).await {
                self.recall.send_if_modified(|known| known.replace(grace) != Some(grace));
                self.scope.close();
            }
        }
    }
}
