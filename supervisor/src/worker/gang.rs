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

use super::{Shift, task::Answer};
use crate::{
    Canceller, Run,
    batch::RowEnd,
    cluster::{Errand, POLL},
    root::{Message, Ticket},
    service::perform::Leeway,
    telemetry,
};

/// How long a gang with no rows is kept. While it is, its agent stays as it was, as a batch's does on one machine.
const LINGER: Duration = Duration::from_secs(60);

/// By ticket.
#[derive(Debug, Default)]
pub(super) struct Gangs(Mutex<HashMap<String, Weak<Gang>>>);

#[derive(Debug)]
pub(super) struct Gang {
    agent: Agent,
    scope: Arc<Scope>,
    account: Option<Arc<Account>>,
    batch_span: Option<String>,
    /// The grace, once the batch is recalled.
    recall: watch::Sender<Option<Duration>>,
}

impl Gangs {
    pub(super) async fn of(
        &self,
        shift: &Shift,
        Errand { run, ticket }: &Errand,
    ) -> Result<Arc<Gang>, Answer> {
        let mut gangs = self.0.lock().await;
        if let Some(gang) = gangs.get(ticket).and_then(Weak::upgrade) {
            return Ok(gang);
        }
        let (batch, loom) = (run.batch().ok_or(Answer::Done)?, &shift.cluster.loom);
        let (brief, agent) = shift.brief((&batch).into(), ticket).await?;
        let approver = Arc::new(shift.performer.signals.clone());
        let gang = Arc::new(Gang {
            agent,
            scope: Scope::of_batch(Arc::clone(&shift.convoke.0.runtime), Some(approver), false),
            account: Account::of_slice(loom, Slice::new(batch.clone(), ticket.clone(), brief.budget)),
            batch_span: brief.traceparent,
            recall: watch::Sender::new(None),
        });
        gangs.retain(|_, gang| gang.strong_count() > 0);
        gangs.insert(ticket.clone(), Arc::downgrade(&gang));
        let listening = Arc::clone(&gang).listen(loom.clone(), (&batch).into(), ticket.clone());
        tokio::spawn(shift.over.clone().run_until_cancelled_owned(listening));
        Ok(gang)
    }
}

impl Gang {
    /// How the row ended, or `None` if it is to go on elsewhere.
    pub(super) async fn work_on(&self, shift: &Shift, row: DueRow) -> Option<RowEnd> {
        let run = self.start(shift, row).await?;
        let (canceller, mut recall) = (run.canceller(), self.recall.subscribe());
        let recalled = async {
            loop {
                match *recall.borrow_and_update() {
                    Some(Stop::PATIENT) => canceller.cancel_within(Stop::PATIENT),
                    Some(grace) => canceller.interrupt(grace),
                    None => {}
                }
                // The sender is the gang's, and outlives this.
                let _ = recall.changed().await;
            }
        };
        let (performer, uncancelled) = (&shift.performer, CancellationToken::new());
        let report = tokio::select! {
            report = performer.oversee(run.canceller(), run.report(), &uncancelled, Leeway::Half) => report?,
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

    async fn start(&self, shift: &Shift, row: DueRow) -> Option<Run> {
        let (convoke, run) = (shift.convoke.clone(), row.run.clone());
        let admission = Arc::clone(&convoke.0.admission).acquire_owned().await.ok()?;
        let (scope, agent) = (Arc::clone(&self.scope), self.agent.clone());
        let launch = Launch::of_row(scope, agent, row, self.account.clone(), &Span::none());
        telemetry::link(launch.span(), self.batch_span.as_deref());
        let (ended, report) = oneshot::channel();
        let ticket =
            Ticket { run: run.clone(), is_claimed: false, ended, occupancy: None, _admission: admission };
        convoke.tell(Message::Launch(Box::new((ticket, launch)))).ok()?;
        let id = run.clone();
        Some(Run::new(
            run,
            report,
            Canceller::new(move |stop| drop(convoke.tell(Message::Stop(id.clone(), stop)))),
        ))
    }

    /// Listens for the batch's recall while there are rows, and keeps the gang for a while after.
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
