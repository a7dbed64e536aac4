//! The batch actor: it keeps a number of rows at work, as its linked children or on workers.

use std::{sync::Arc, time::Duration};

use convoke_actors::{Agent, Children, Launch, Stop, spans};
use convoke_domain::{BatchId, Budget, Reason, Status};
use convoke_loom::{DueRow, Loom, LoomError, Tally};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::{sync::watch, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Span;

use super::{
    Batch, BatchProgress, BatchReport, BatchStop, Standing,
    concurrency::Concurrency,
    early_stop::EarlyStop,
    executor::{Obstacle, RowEnd, RowExecutor},
    remote::Asking,
    supply::Supply,
};
use crate::{
    runs::{Canceller, Core},
    telemetry,
};

/// The next page is fetched while this many rows are still queued, so that no slot stands empty.
const LOW_WATER: usize = 256;
/// A row that the budget refuses may just be a large one. After this many running, the budget is spent.
const MAX_REFUSALS: u32 = 200;

#[derive(Debug)]
pub(super) struct BatchRun {
    pub id: BatchId,
    pub agent: Agent,
    pub budget: Budget,
    pub concurrency: Option<usize>,
    pub rows: u64,
    pub reused: u64,
    pub traceparent: Option<String>,
}

/// Drives a batch that this process has claimed.
pub(super) async fn spawn(core: Arc<Core>, asking: Asking, job: BatchRun) -> Result<Batch, crate::Error> {
    let (id, loom) = (job.id.clone(), core.loom().clone());
    let progress = BatchProgress {
        rows: job.rows,
        reused: job.reused,
        terminated: job.reused,
        ..BatchProgress::default()
    };
    let (standing, watcher) =
        watch::channel(Standing { progress, settled: 0, report: None, ended: CancellationToken::new() });
    let span = spans::batch(&job.agent, id.as_str(), job.rows);
    telemetry::continue_trace(&span, job.traceparent.as_deref());
    let executor = RowExecutor::gather(&core, &span, &job, asking).await;
    let executor = executor.inspect_err(|_| drop(loom.release_batch(id.clone())))?;
    let scope = executor.scope().cloned();
    let arguments = (job, loom.clone(), executor, standing, span);
    let spawned = Actor::spawn_linked(None, Driver, arguments, core.root.get_cell()).await;
    let (driver, _) = spawned.map_err(|_| crate::Error::ShutDown)?;
    let canceller = Canceller::new(move |stop| {
        scope.iter().for_each(|scope| scope.close());
        let _ = driver.cast(Message::Stop(stop));
    });
    Ok(Batch::new(id, loom, watcher, canceller))
}

struct Driver;

enum Message {
    Page(Result<Vec<DueRow>, LoomError>),
    Stop(Stop),
    Reported(Slot, RowEnd),
    /// Workers have come or gone.
    Resized,
    Released(Result<(Tally, Vec<String>), LoomError>),
}

/// A row at work.
struct Slot {
    position: u64,
    was_tried: bool,
}

struct State {
    myself: ActorRef<Message>,
    job: BatchRun,
    loom: Loom,
    executor: RowExecutor,
    span: Span,
    standing: watch::Sender<Standing>,
    progress: BatchProgress,
    rows: Children<Slot>,
    handed_out: usize,
    _resizing: Option<AbortOnDropHandle<()>>,
    supply: Supply,
    concurrency: Concurrency,
    early_stop: EarlyStop,
    is_releasing: bool,
    refusals: u32,
    stopped: Option<BatchStop>,
    broken: Option<LoomError>,
}

impl Actor for Driver {
    type Msg = Message;
    type State = State;
    type Arguments = (BatchRun, Loom, RowExecutor, watch::Sender<Standing>, Span);

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        arguments: Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let (job, loom, executor, standing, span) = arguments;
        let progress = standing.borrow().progress;
        let mut state = State {
            rows: Children::new(myself.get_cell()),
            handed_out: 0,
            _resizing: follow_workers(&executor, myself.clone()),
            myself,
            job,
            loom,
            executor,
            span,
            standing,
            progress,
            supply: Supply::default(),
            concurrency: Concurrency::new(),
            early_stop: EarlyStop::default(),
            is_releasing: false,
            refusals: 0,
            stopped: None,
            broken: None,
        };
        state.tend().await?;
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Page(Ok(page)) => state.supply.add(page),
            Message::Page(_) | Message::Stop(_) if state.is_releasing => {}
            Message::Page(Err(error)) => state.on_obstacle(Obstacle::Loom(error)),
            Message::Stop(stop) => state.stop_as(BatchStop::Cancelled, stop),
            Message::Reported(slot, end) => {
                state.handed_out -= 1;
                state.on_row(&slot, end);
            }
            Message::Resized => {}
            Message::Released(tally) => {
                state.report(tally);
                return Ok(());
            }
        }
        state.tend().await
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some((slot, report)) = state.rows.on_exit(event).await? {
            state.on_row(&slot, RowEnd::of(&report.result, report.halt));
            state.tend().await?;
        }
        Ok(())
    }
}

impl State {
    /// Fills the free slots, keeps the queue stocked, and ends when there is nothing left.
    async fn tend(&mut self) -> Result<(), ActorProcessingErr> {
        let capacity = self.job.concurrency.or(self.executor.window()).unwrap_or(self.concurrency.rows());
        while self.at_work() < capacity
            && self.early_stop.cause().is_none()
            && let Some(row) = self.supply.pop()
        {
            self.start(row).await?;
        }
        if self.at_work() == 0
            && self.supply.has_queued()
            && let Some(why) = self.early_stop.explanation()
        {
            self.stop(BatchStop::NoAnswers(why), Stop::PATIENT);
        }
        if let Some(from) = self.supply.start_fetch(LOW_WATER.min(capacity.saturating_mul(4))) {
            self.when(self.loom.due_rows(self.job.id.clone(), from), Message::Page);
        }
        if self.supply.is_over() && self.at_work() == 0 && !self.is_releasing {
            self.is_releasing = true;
            if let RowExecutor::Workers(remote) = &mut self.executor {
                remote.close();
            }
            self.when(self.loom.release_batch(self.job.id.clone()), Message::Released);
        }
        self.progress.running = match &self.executor {
            RowExecutor::Here { .. } => self.rows.len(),
            RowExecutor::Workers(remote) => self.handed_out.min(*remote.slots().borrow()),
        } as u64;
        let (progress, settled) = (self.progress, self.supply.settled());
        self.standing.send_if_modified(|standing| {
            standing.progress = progress;
            std::mem::replace(&mut standing.settled, settled) != settled
        });
        Ok(())
    }

    async fn start(&mut self, row: DueRow) -> Result<(), ActorProcessingErr> {
        let slot = Slot { position: row.position, was_tried: row.was_tried };
        match &self.executor {
            RowExecutor::Here { scope, account } => {
                let launch = Launch::of_row(
                    Arc::clone(scope),
                    self.job.agent.clone(),
                    row,
                    account.clone(),
                    &self.span,
                );
                self.rows.spawn(slot, launch).await?;
            }
            RowExecutor::Workers(remote) => {
                self.handed_out += 1;
                self.when(remote.hand_out(row.run), |end| Message::Reported(slot, end));
            }
        }
        Ok(())
    }

    fn at_work(&self) -> usize {
        self.rows.len() + self.handed_out
    }

    fn on_row(&mut self, slot: &Slot, RowEnd { status, usage, cause, obstacle }: RowEnd) {
        self.supply.settle(slot.position);
        self.progress.usage += usage;
        match status {
            Some(Status::Terminated) => {
                self.progress.terminated += 1;
                self.early_stop.answered();
                self.concurrency.answered(Instant::now(), || self.job.agent.model().room());
            }
            Some(Status::Truncated) => self.progress.truncated += 1,
            Some(Status::Failed) => self.progress.failed += 1,
            _ => {}
        }
        // Rows that had no answer before say little by having none again, and would keep those behind them from
        // ever being tried again.
        match obstacle {
            Some(Obstacle::Outage(_)) if slot.was_tried => {}
            Some(obstacle) => self.on_obstacle(obstacle),
            None => {
                self.refusals = 0;
                if let Some(cause) = cause.filter(|_| !slot.was_tried) {
                    self.early_stop.unanswered(cause);
                }
            }
        }
    }

    fn on_obstacle(&mut self, obstacle: Obstacle) {
        match obstacle {
            Obstacle::Budget(shortfall) => {
                if matches!(self.stopped, None | Some(BatchStop::Budget(_))) {
                    self.stopped = Some(BatchStop::Budget(shortfall));
                }
                self.refusals += 1;
                if self.refusals >= MAX_REFUSALS {
                    self.supply.close();
                }
            }
            Obstacle::Provider(error) | Obstacle::Outage(error) => {
                self.stop(BatchStop::Provider(error), Stop::PATIENT);
            }
            Obstacle::Damage { loom, cause } => {
                self.on_obstacle(Obstacle::Loom(LoomError::Damaged { path: loom.into(), cause }));
            }
            Obstacle::Loom(error) => {
                self.broken.get_or_insert(error);
                self.stop(BatchStop::Cancelled, Duration::ZERO);
            }
        }
    }

    fn stop(&mut self, why: BatchStop, grace: Duration) {
        self.stop_as(why, Stop::within(Reason::Cancelled, grace));
    }

    fn stop_as(&mut self, why: BatchStop, stop @ Stop { grace, .. }: Stop) {
        let is_first = matches!(self.stopped, None | Some(BatchStop::Budget(_)));
        if is_first {
            self.stopped = Some(why);
        }
        if is_first || grace < Stop::PATIENT {
            match &mut self.executor {
                RowExecutor::Here { scope, .. } => scope.close(),
                RowExecutor::Workers(remote) => remote.recall(grace),
            }
            self.supply.close();
            self.rows.stop(stop, |_| true);
        }
    }

    fn report(&mut self, tally: Result<(Tally, Vec<String>), LoomError>) {
        // Ended before anyone hears, so that a process that exits next has exported it.
        self.span = Span::none();
        let tally = self.broken.take().map_or(tally, Err);
        let report = tally
            .map(|(tally, warnings)| BatchReport { tally, stopped: self.stopped.take(), warnings })
            .map_err(Into::into);
        self.standing.send_modify(|standing| {
            (standing.progress, standing.settled) = (self.progress, self.job.rows);
            standing.report = Some(report);
            standing.ended.cancel();
        });
        self.myself.stop(None);
    }

    fn when<T>(
        &self,
        job: impl Future<Output = T> + Send + 'static,
        message: impl FnOnce(T) -> Message + Send + 'static,
    ) {
        let myself = self.myself.clone();
        tokio::spawn(async move { drop(myself.cast(message(job.await))) });
    }
}

fn follow_workers(executor: &RowExecutor, driver: ActorRef<Message>) -> Option<AbortOnDropHandle<()>> {
    let RowExecutor::Workers(remote) = executor else { return None };
    let mut slots = remote.slots();
    let following =
        async move { while slots.changed().await.is_ok() && driver.cast(Message::Resized).is_ok() {} };
    Some(AbortOnDropHandle::new(tokio::spawn(following)))
}
