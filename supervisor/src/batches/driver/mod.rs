//! The batch actor: it keeps a number of rows at work, as its linked children or on workers.

mod stopping;

use std::{collections::HashMap, sync::Arc};

use convoke_actors::{Agent, Children, Launch, Residency, Stop, spans};
use convoke_domain::{BatchId, Budget, Outcome, Reason, RunId, Spend, Status};
use convoke_loom::{DueRow, Loom, LoomError, Signal, SignalKind, Tally};
use futures::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::{
    sync::{OwnedSemaphorePermit, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Span;

use super::{
    Batch, BatchGroup, BatchProgress, BatchReport, BatchStop, Standing,
    concurrency::Concurrency,
    early_stop::EarlyStop,
    executor::{Obstacle, RowEnd, RowExecutor},
    feed::Inflow,
    slots::SharedSlots,
    supply::Supply,
};
use crate::{
    collector::{Collector, CollectorOptions},
    runs::{Canceller, Core},
    telemetry,
    waits::{Feed, Respondent, Subscription, ask_respondent},
};

/// The next page is fetched while this many rows are still queued, so that no slot stands empty.
const LOW_WATER: usize = 256;

#[derive(Debug)]
pub(super) struct BatchRun {
    pub id: BatchId,
    pub agent: Agent,
    pub budget: Budget,
    pub concurrency: Option<usize>,
    pub rows: u64,
    pub reused: u64,
    pub traceparent: Option<String>,
    pub respondent: Option<Arc<dyn Respondent>>,
    pub residency: Residency,
    pub detaches: bool,
    pub group: Option<BatchGroup>,
    /// Open for as long as more rows may be added.
    pub inflow: Option<watch::Receiver<Inflow>>,
}

impl BatchRun {
    /// The span that its own is within. It fails if its group is not under way.
    pub(super) fn parent_span(&self) -> Result<Span, crate::Error> {
        self.group.as_ref().map_or_else(|| Ok(Span::current()), |group| Ok(group.running()?.0))
    }
}

/// Drives a batch that this process has claimed.
pub(super) fn spawn(core: Arc<Core>, job: BatchRun) -> BoxFuture<'static, Result<Batch, crate::Error>> {
    Box::pin(async move {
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
        let gathered = async {
            let options = CollectorOptions { is_resumed: true, detaches: job.detaches };
            let collector = core.start_collector(&(&id).into(), &job.agent, &job.residency, options).await?;
            Ok::<_, crate::Error>((collector, RowExecutor::gather(&core, &span, &job, &job.residency).await?))
        };
        let (collector, executor) = gathered.await.inspect_err(|_| drop(loom.release_batch(id.clone())))?;
        let (scope, group) = (executor.scope().cloned(), job.group.clone());
        let arguments = (job, loom.clone(), Arc::clone(&core.feed), executor, collector, standing, span);
        let spawned = Actor::spawn_linked(None, Driver, arguments, core.root.get_cell()).await;
        let (driver, _) = spawned.map_err(|_| crate::Error::ShutDown)?;
        let canceller = Canceller::new(move |stop| {
            scope.iter().for_each(|scope| scope.close());
            let _ = driver.cast(Message::Stop(stop));
        });
        group.iter().for_each(|group| group.enlist(canceller.clone()));
        Ok(Batch::new(id, loom, watcher, canceller))
    })
}

struct Driver;

enum Message {
    Page(Result<Vec<DueRow>, LoomError>),
    Stop(Stop),
    Reported(Slot, RowEnd),
    Woken(Result<Vec<DueRow>, LoomError>),
    Signal(Signal),
    /// It has been given more rows, or with `None` all that it will get.
    Grown(Option<Inflow>),
    /// Its turn has come for one of its group's slots.
    Permitted(Option<OwnedSemaphorePermit>),
    /// Workers have come or gone, or the batch no longer stays for its parked rows.
    Tend,
    Released(Result<(Tally, Vec<String>), LoomError>),
}

/// A row at work.
struct Slot {
    position: u64,
    run: RunId,
    was_tried: bool,
    _permit: Option<OwnedSemaphorePermit>,
}

struct State {
    myself: ActorRef<Message>,
    job: BatchRun,
    loom: Loom,
    executor: RowExecutor,
    collector: Option<Collector>,
    span: Span,
    standing: watch::Sender<Standing>,
    progress: BatchProgress,
    rows: Children<Slot>,
    /// The rows that workers have, and whether a signal has come for each since it was handed out.
    handed_out: HashMap<RunId, bool>,
    _signals: Vec<Subscription>,
    _growing: Option<AbortOnDropHandle<()>>,
    slots: SharedSlots,
    _asking: Option<AbortOnDropHandle<()>>,
    /// Sends [`Message::Tend`] once the batch stays for none of its parked rows.
    residence: Option<AbortOnDropHandle<()>>,
    /// Whether it was cancelled by its id, and not only interrupted.
    is_cancelled: bool,
    _resizing: Option<AbortOnDropHandle<()>>,
    supply: Supply,
    concurrency: Concurrency,
    early_stop: EarlyStop,
    is_releasing: bool,
    refusals: u32,
    stopped: Option<BatchStop>,
    /// What the last call that the budget refused would have reserved.
    refused: Spend,
    broken: Option<LoomError>,
}

impl Actor for Driver {
    type Msg = Message;
    type State = State;
    type Arguments =
        (BatchRun, Loom, Arc<Feed>, RowExecutor, Option<Collector>, watch::Sender<Standing>, Span);

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        arguments: Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let (job, loom, feed, executor, collector, standing, span) = arguments;
        let progress = standing.borrow().progress;
        let id = RunId::from(&job.id);
        let listen = |key: RunId, is_heard: fn(&Signal) -> bool| {
            let driver = myself.clone();
            feed.listen(Some(key), move |signal| {
                if is_heard(signal) {
                    let _ = driver.cast(Message::Signal(signal.clone()));
                }
            })
        };
        let mut signals = vec![listen(id.clone(), |signal| signal.kind.is_for_entity())];
        let is_for_all =
            |signal: &Signal| signal.kind == SignalKind::Cancel && signal.run == signal.run.work();
        signals.extend(job.group.as_ref().map(|group| listen(group.id().into(), is_for_all)));
        // A cancellation may have come between the claim and the listening.
        let is_cancelled = loom.is_cancelled(id.work()).await?;
        let mut supply = Supply::default();
        supply.grow(job.inflow.as_ref().map(|_| 0));
        let mut state = State {
            rows: Children::new(myself.get_cell()),
            handed_out: HashMap::new(),
            _signals: signals,
            _growing: job.inflow.clone().map(|inflow| follow_inflow(inflow, myself.clone())),
            slots: SharedSlots::new(job.group.as_ref().and_then(BatchGroup::slots).cloned()),
            _asking: job.respondent.clone().map(|one| ask_respondent(&loom, &feed, id, one, &job.residency)),
            residence: None,
            is_cancelled: false,
            _resizing: follow_workers(&executor, myself.clone()),
            myself,
            job,
            loom,
            executor,
            collector,
            span,
            standing,
            progress,
            supply,
            concurrency: Concurrency::new(),
            early_stop: EarlyStop::default(),
            is_releasing: false,
            refusals: 0,
            stopped: None,
            refused: Spend::default(),
            broken: None,
        };
        if is_cancelled {
            state.cancel();
        }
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
            Message::Woken(Ok(page)) => state.supply.add_woken(page),
            Message::Page(_) | Message::Woken(_) | Message::Stop(_) | Message::Signal(_)
                if state.is_releasing => {}
            Message::Signal(signal) => state.on_signal(&signal),
            Message::Page(Err(error)) | Message::Woken(Err(error)) => {
                state.on_obstacle(Obstacle::Loom(error))
            }
            Message::Stop(stop) => state.stop_as(BatchStop::Cancelled, stop),
            Message::Reported(slot, end) => {
                let was_signalled = state.handed_out.remove(&slot.run) == Some(true);
                state.on_row(&slot, end);
                if was_signalled {
                    state.supply.wake(&slot.run, false);
                }
            }
            Message::Grown(inflow) => state.on_growth(inflow),
            Message::Permitted(permit) => state.slots.receive(permit),
            Message::Tend => {}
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
            state.on_row(&slot, RowEnd::reported(report));
            drop(slot);
            state.tend().await?;
        }
        Ok(())
    }
}

impl State {
    /// Fills the free slots, keeps the queue stocked, and ends when there is nothing left.
    async fn tend(&mut self) -> Result<(), ActorProcessingErr> {
        if let Some(halt) = self.job.residency.take_halt().filter(|_| !self.is_releasing) {
            self.on_obstacle(halt.into());
        }
        let capacity = self.job.concurrency.or(self.executor.window()).unwrap_or(self.concurrency.rows());
        while self.at_work() < capacity
            && self.early_stop.cause().is_none()
            && self.supply.has_queued()
            && let Some(permit) = self.slots.take()
            && let Some(row) = self.supply.pop()
        {
            self.start(row, permit).await?;
        }
        if let Some(turn) = self.slots.queue_up() {
            self.when(turn, Message::Permitted);
        }
        if self.at_work() == 0
            && self.supply.has_queued()
            && let Some(why) = self.early_stop.explanation()
        {
            self.stop(BatchStop::NoAnswers(why), Stop::PATIENT);
        }
        if let Some(from) = self.supply.start_fetch(LOW_WATER.min(capacity.saturating_mul(4))) {
            // A detached batch is run again and again unattended, and would pay for its failures each time.
            self.when(self.loom.due_rows(self.job.id.clone(), from, !self.job.detaches), Message::Page);
        }
        if let Some(rows) = self.supply.start_fetch_of_woken(&self.job.id) {
            self.when(self.loom.woken_rows(rows), Message::Woken);
        }
        let (is_idle, waits) = (self.supply.is_over() && self.at_work() == 0, self.supply.parked.waits());
        self.job.residency.set_idle(is_idle);
        if is_idle && !self.supply.is_closed() && self.job.residency.kinds().meets(waits) {
            let (left, myself) = (self.job.residency.left(waits), self.myself.clone());
            self.residence = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                left.await;
                let _ = myself.cast(Message::Tend);
            })));
        } else if is_idle && !self.is_releasing {
            self.release();
        }
        self.progress.waiting = self.supply.parked.len();
        self.progress.running = match &self.executor {
            RowExecutor::Here { .. } => self.rows.len(),
            RowExecutor::Workers(remote) => self.handed_out.len().min(*remote.slots().borrow()),
        } as u64;
        let (progress, settled) = (self.progress, self.supply.settled());
        self.standing.send_if_modified(|standing| {
            standing.progress = progress;
            std::mem::replace(&mut standing.settled, settled) != settled
        });
        Ok(())
    }

    async fn start(
        &mut self,
        row: DueRow,
        _permit: Option<OwnedSemaphorePermit>,
    ) -> Result<(), ActorProcessingErr> {
        let slot = Slot { position: row.position, run: row.run.clone(), was_tried: row.was_tried, _permit };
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
                self.handed_out.insert(row.run.clone(), false);
                self.when(remote.hand_out(row.run), |end| Message::Reported(slot, end));
            }
        }
        Ok(())
    }

    fn at_work(&self) -> usize {
        self.rows.len() + self.handed_out.len()
    }

    fn on_growth(&mut self, inflow: Option<Inflow>) {
        self.supply.grow(inflow.map(|inflow| inflow.rows));
        if let Some(Inflow { rows, reused }) = inflow {
            self.progress.terminated += reused - self.progress.reused;
            (self.job.rows, self.progress.rows, self.progress.reused) = (rows, rows, reused);
        }
    }

    fn on_signal(&mut self, signal: &Signal) {
        let row = signal.run.root();
        if row.batch().is_none() {
            self.job.residency.note_heard();
            if signal.kind == SignalKind::Cancel {
                self.cancel();
            }
        } else if let Some(is_signalled) = self.handed_out.get_mut(&row) {
            // Its worker hears the signal too, unless the row has just parked.
            *is_signalled = true;
        } else if !self.rows.signal(&row, signal) {
            self.supply.wake(&row, signal.kind == SignalKind::Cancel);
        }
    }

    fn release(&mut self) {
        self.is_releasing = true;
        if let RowExecutor::Workers(remote) = &mut self.executor {
            remote.close();
        }
        let (loom, id, is_cancelled) = (self.loom.clone(), self.job.id.clone(), self.is_cancelled);
        drop(loom.withdraw_from_dropped_rows(id.clone()));
        if self.supply.parked.len() == 0 && self.stopped.is_none() {
            // Until then, running the batch again is only going on with it.
            drop(loom.lift_cancellations_of_rows(id.clone()));
        }
        let collector = self.collector.take();
        let released = async move {
            let cancelled = Outcome::truncated(Reason::Cancelled, serde_json::Value::Null);
            let ended = if is_cancelled { loom.end_idle((&id).into(), cancelled).await } else { Ok(()) };
            if let Some(collector) = collector {
                collector.finish().await;
            }
            ended.and(loom.release_batch(id).await)
        };
        self.when(released, Message::Released);
    }

    fn on_row(&mut self, slot: &Slot, RowEnd { status, usage, cause, obstacle, parked_on }: RowEnd) {
        self.supply.settle(slot.position);
        if let Some(on) = parked_on {
            return self.supply.parked.add(&slot.run, slot.position, on);
        }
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

    fn report(&mut self, tally: Result<(Tally, Vec<String>), LoomError>) {
        // Ended before anyone hears, so that a process that exits next has exported it.
        self.span = Span::none();
        let tally = self.broken.take().map_or(tally, Err);
        let report = tally
            .map(|(tally, warnings)| BatchReport {
                tally,
                waiting: self.progress.waiting.min(tally.pending()),
                stopped: self.stopped.take(),
                refused: self.refused,
                warnings,
            })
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

impl Drop for State {
    /// A driver that fails gives its batch up, so that it can be run again.
    fn drop(&mut self) {
        if !self.is_releasing {
            drop(self.loom.release_batch(self.job.id.clone()));
        }
        self.standing.borrow().ended.cancel();
    }
}

fn follow_inflow(mut inflow: watch::Receiver<Inflow>, driver: ActorRef<Message>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        while inflow.changed().await.is_ok() {
            let _ = driver.cast(Message::Grown(Some(*inflow.borrow_and_update())));
        }
        let _ = driver.cast(Message::Grown(None));
    }))
}

fn follow_workers(executor: &RowExecutor, driver: ActorRef<Message>) -> Option<AbortOnDropHandle<()>> {
    let RowExecutor::Workers(remote) = executor else { return None };
    let mut slots = remote.slots();
    let following =
        async move { while slots.changed().await.is_ok() && driver.cast(Message::Tend).is_ok() {} };
    Some(AbortOnDropHandle::new(tokio::spawn(following)))
}
