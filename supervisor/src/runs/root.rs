//! The root actor, which supervises every run's first entity and every batch.

use std::time::Duration;

use convoke_actors::{Children, Launch, Report, Stop};
use convoke_domain::{Reason, RunId};
use convoke_loom::{Loom, Signal};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::conversations::Occupancy;
use crate::{collector::Collector, waits::Subscription};

#[derive(Debug)]
pub(crate) enum Message {
    Launch(Box<(Ticket, Launch)>),
    Stop(RunId, Stop),
    Signal(Signal),
    /// The loom takes no more writes, so nothing that is under way could be recorded.
    Fenced,
    /// The last handle is gone. The root ends once its work has.
    Retire,
}

/// What a run holds for as long as it lives.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub run: RunId,
    /// Whether this process has claimed the run, or the row's batch, and so must release it.
    pub is_claimed: bool,
    pub ended: oneshot::Sender<Report>,
    /// For a summoned entity, which takes one intent at a time.
    pub occupancy: Option<Occupancy>,
    pub collector: Option<Collector>,
    pub _admission: OwnedSemaphorePermit,
    pub _signals: Subscription,
    pub _asking: Option<AbortOnDropHandle<()>>,
}

impl Ticket {
    /// Gives up what the run held, and says how it ended.
    fn close(self, loom: &Loom, mut report: Report) {
        if self.is_claimed {
            release(loom, &self.run);
        }
        if let Some(occupancy) = self.occupancy {
            occupancy.leave(self.run, report.memory.take(), report.result.is_terminated());
        }
        let _ = self.ended.send(report);
    }
}

/// Gives up the claim on `run`, or on the batch that it is a row of.
pub(super) fn release(loom: &Loom, run: &RunId) {
    // Not waited for: whatever this process asks next is queued behind it.
    match run.batch() {
        Some(batch) => drop(loom.release_batch(batch)),
        None => drop(loom.release_run(run.clone())),
    }
}

pub(crate) struct Root;

pub(crate) struct State {
    loom: Loom,
    runs: Children<Ticket>,
    is_retiring: bool,
    _fence_watch: AbortOnDropHandle<()>,
}

impl Actor for Root {
    type Msg = Message;
    type State = State;
    type Arguments = Loom;

    async fn pre_start(&self, myself: ActorRef<Message>, loom: Loom) -> Result<State, ActorProcessingErr> {
        let (runs, fenced) = (Children::new(myself.get_cell()), loom.fenced());
        let watch = tokio::spawn(async move {
            fenced.await;
            let _ = myself.cast(Message::Fenced);
        });
        Ok(State { loom, runs, is_retiring: false, _fence_watch: AbortOnDropHandle::new(watch) })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Launch(order) => state.runs.spawn(order.0, order.1).await?,
            Message::Stop(run, stop) => state.runs.stop(stop, |ticket| ticket.run == run),
            Message::Fenced => state.runs.stop(Stop::within(Reason::Cancelled, Duration::ZERO), |_| true),
            Message::Signal(signal) => drop(state.runs.signal(&signal.run.root(), &signal)),
            Message::Retire => state.is_retiring = true,
        }
        state.retire_if_idle(&myself);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some((mut ticket, report)) = state.runs.on_exit(event).await? {
            match ticket.collector.take() {
                None => ticket.close(&state.loom, report),
                Some(collector) => {
                    let loom = state.loom.clone();
                    tokio::spawn(async move {
                        collector.finish().await;
                        ticket.close(&loom, report);
                    });
                }
            }
        }
        state.retire_if_idle(&myself);
        Ok(())
    }
}

impl State {
    fn retire_if_idle(&self, myself: &ActorRef<Message>) {
        if self.is_retiring && self.runs.is_empty() && myself.get_children().is_empty() {
            myself.stop(None);
        }
    }
}
