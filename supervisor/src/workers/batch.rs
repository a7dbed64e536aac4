//! The rows of one batch on one worker. They share an agent, a slice of the budget, and the batch's recall.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use convoke_actors::{Account, Agent, Halt, Launch, Residency, Scope, Stop};
use convoke_domain::{Reason, RunId, Status};
use convoke_loom::{DueRow, Loom, LoomError, Slice};
use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{WorkerState, task::Ack};
use crate::{
    Canceller, Run,
    batches::RowEnd,
    cluster::QueueMessage,
    jobs::execute::Leeway,
    runs::root::{Message, Ticket},
    telemetry,
    waits::Commits,
};

/// How long a batch with no rows is kept. While it is, its agent stays as it was, as a batch's does on one machine.
const LINGER: Duration = Duration::from_secs(60);

/// By ticket.
#[derive(Debug, Default)]
pub(super) struct WorkerBatches(Mutex<HashMap<String, Weak<Slot>>>);

/// Filled by the first row, while rows of other batches go by.
type Slot = OnceCell<Arc<WorkerBatch>>;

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
        let slot = {
            let mut batches = self.0.lock();
            batches.retain(|_, slot| slot.strong_count() > 0);
            let slot = batches.get(ticket).and_then(Weak::upgrade).unwrap_or_default();
            batches.insert(ticket.clone(), Arc::downgrade(&slot));
            slot
        };
        slot.get_or_try_init(|| WorkerBatch::prepare(worker, run, ticket, Arc::clone(&slot))).await.cloned()
    }
}

impl WorkerBatch {
    /// `slot` is kept for as long as the batch is.
    async fn prepare(
        worker: &WorkerState,
        run: &RunId,
        ticket: &str,
        slot: Arc<Slot>,
    ) -> Result<Arc<Self>, Ack> {
        let (batch, loom) = (run.batch().ok_or(Ack::Done)?, &worker.cluster.loom);
        let (manifest, agent) = worker.manifest((&batch).into(), ticket).await?;

        let allowance = Account::of_client(&worker.convoke.0.runtime, run).await?;
        let worker_batch = Arc::new(WorkerBatch {
            agent,
            scope: Scope::of_batch(Arc::clone(&worker.convoke.0.runtime), Residency::default(), false),
            account: Account::of_slice(
                loom,
                Slice::new(batch.clone(), ticket.to_owned(), manifest.budget),
                allowance,
            ),
            batch_span: manifest.traceparent,
            recall: watch::Sender::new(None),
        });
        let listening = Arc::clone(&worker_batch).listen(
            loom.clone(),
            worker.convoke.0.feed.commits(),
            (&batch).into(),
            ticket.to_owned(),
        );
        tokio::spawn(worker.over.clone().run_until_cancelled_owned(async move {
            listening.await;
            drop(slot);
        }));
        Ok(worker_batch)
    }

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
                // The sender is the batch's, and outlives this.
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
            None if was_stopped && !report.is_cancelled && self.recall.borrow().is_none() => None,
            _ => Some(RowEnd::reported(report)),
        }
    }

    async fn start(&self, worker: &WorkerState, row: DueRow) -> Option<Run> {
        let (convoke, run) = (worker.convoke.clone(), row.run.clone());
        let admission = Arc::clone(&convoke.0.admission).acquire_owned().await.ok()?;
        let (scope, agent) = (Arc::clone(&self.scope), self.agent.clone());
        let launch = Launch::of_row(scope, agent, row, self.account.clone(), &Span::none());
        telemetry::link(launch.span(), self.batch_span.as_deref());
        let (ended, report) = oneshot::channel();
        let ticket = Ticket {
            collector: None,
            run: run.clone(),
            is_claimed: false,
            ended,
            occupancy: None,
            _admission: admission,
            _signals: convoke.0.relay_signals(&run, false),
            _asking: None,
        };
        convoke.0.tell(Message::Launch(Box::new((ticket, launch)))).ok()?;
        let id = run.clone();
        Some(Run::new(
            run,
            report,
            Canceller::new(move |stop| drop(convoke.0.tell(Message::Stop(id.clone(), stop)))),
        ))
    }

    /// Listens for the batch's recall while there are rows, and keeps the batch for a while after.
    async fn listen(self: Arc<Self>, loom: Loom, mut commits: Commits, batch: RunId, ticket: String) {
        let mut busy_at = Instant::now();
        while busy_at.elapsed() < LINGER {
            commits.next().await;
            // This task has one, and the slot another.
            if Arc::strong_count(&self) <= 2 {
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
