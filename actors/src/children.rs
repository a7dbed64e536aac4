//! Supervision: linked entities, rebuilt from the loom when they panic.

use std::{collections::HashMap, sync::Arc};

use convoke_domain::{EventKind, Outcome, RunId, RunResult};
use convoke_loom::{Signal, SignalKind};
use ractor::{ActorCell, ActorId, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::sync::oneshot;

use crate::{
    Launch, Report, Stop,
    entity::{self, Entity, EntityActor, Restart},
    launch::Lifeline,
    milestones,
};

/// How many times an entity is rebuilt before its panic becomes its outcome.
const MAX_RESTARTS: u32 = 3;

/// The live children of one actor, each known to it by a key.
#[derive(Debug)]
pub struct Children<K> {
    supervisor: ActorCell,
    live: HashMap<ActorId, Child<K>>,
    by_run: HashMap<RunId, ActorId>,
}

#[derive(Debug)]
struct Child<K> {
    key: K,
    launch: Arc<Launch>,
    actor: ActorRef<entity::Message>,
    gone: oneshot::Receiver<()>,
    restarts: u32,
    stop: Option<Stop>,
    /// Whether it has been sent a signal, which it may have parked without reading.
    is_signalled: bool,
    /// How many signals of messages for itself it has been sent.
    messages: u32,
}

impl<K> Children<K> {
    /// None yet. `supervisor` must pass its supervision events to [`Children::on_exit`].
    pub fn new(supervisor: ActorCell) -> Self {
        Self { supervisor, live: HashMap::new(), by_run: HashMap::new() }
    }

    /// How many children are alive.
    pub fn len(&self) -> usize {
        self.live.len()
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    /// Their keys.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.live.values().map(|child| &child.key)
    }

    /// Starts an entity, linked to the supervisor. It fails only when the supervisor is itself ending.
    pub async fn spawn(&mut self, key: K, mut launch: Launch) -> Result<(), ractor::SpawnErr> {
        if launch.has_begun
            && let Some(state) = launch.scope.take_state(&launch.run)
        {
            launch.past.tool_state = state;
        }
        self.spawn_actor(key, Arc::new(launch), 0, Restart::default()).await
    }

    /// Stops the children whose keys `chosen` accepts.
    pub fn stop(&mut self, stop: Stop, chosen: impl Fn(&K) -> bool) {
        for child in self.live.values_mut().filter(|child| chosen(&child.key)) {
            child.stop = Some(stop);
            // One that has just ended needs no telling.
            let _ = child.actor.cast(entity::Message::Stop(stop));
        }
    }

    /// Passes `signal` to the child `run`, and says whether that is alive.
    pub fn signal(&mut self, run: &RunId, signal: &Signal) -> bool {
        let Some(child) = self.by_run.get(run).and_then(|actor| self.live.get_mut(actor)) else {
            return false;
        };
        child.is_signalled = true;
        child.messages += u32::from(signal.kind == SignalKind::Message && signal.run == *run);
        let _ = child.actor.cast(entity::Message::Signal(signal.clone()));
        true
    }

    /// Acts on a supervision event, and returns the child's report if it has ended for good or parked.
    // Spawning is boxed, since every entity holds room for its handlers' futures all its life.
    pub async fn on_exit(
        &mut self,
        event: SupervisionEvent,
    ) -> Result<Option<(K, Report)>, ractor::SpawnErr> {
        let (actor, ending) = match event {
            SupervisionEvent::ActorTerminated(actor, state, _) => {
                let report = state
                    .and_then(|mut state| state.take::<Box<Entity>>().ok())
                    .and_then(|entity| entity.into_report());
                (actor, report.ok_or_else(|| "it was killed".to_owned()))
            }
            SupervisionEvent::ActorFailed(actor, panic) => (actor, Err(panic.to_string())),
            _ => return Ok(None),
        };
        let Some(Child { key, launch, gone, restarts, stop, is_signalled, messages, .. }) =
            self.live.remove(&actor.get_id())
        else {
            return Ok(None);
        };
        self.by_run.remove(&launch.run);
        let panic = match ending {
            Ok(report) if stop.is_none() && has_missed_news(&report, is_signalled, messages) => {
                let mut launch = Arc::unwrap_or_clone(launch);
                (launch.has_begun, launch.above.is_waking) = (true, true);
                return Box::pin(self.spawn(key, launch)).await.map(|()| None);
            }
            Ok(report) => return Ok(Some((key, report))),
            Err(panic) => panic,
        };
        let error = format!("it panicked {} times, the last with: {panic}", restarts + 1);
        if restarts > MAX_RESTARTS {
            // It can't even be rebuilt to record its own failure.
            let result = Arc::new(RunResult::new(launch.run.clone(), Outcome::failed(error)));
            milestones::ended(&launch, &result);
            launch.scope.emit(&launch.run, || EventKind::Ended(Arc::clone(&result)));
            return Ok(Some((
                key,
                Report {
                    result,
                    memory: None,
                    halt: None,
                    parked_on: None,
                    is_cancelled: false,
                    messages_seen: 0,
                },
            )));
        }
        let final_error = (restarts == MAX_RESTARTS).then_some(error);
        if final_error.is_none() {
            milestones::restarted(&launch);
            launch.scope.emit(&launch.run, || EventKind::Restarted { panic });
        }
        let restart = Restart { predecessor: Some(gone), final_error, stop };
        let launch = Launch { has_begun: true, ..Arc::unwrap_or_clone(launch) };
        Box::pin(self.spawn_actor(key, Arc::new(launch), restarts + 1, restart)).await?;
        Ok(None)
    }

    async fn spawn_actor(
        &mut self,
        key: K,
        launch: Arc<Launch>,
        restarts: u32,
        restart: Restart,
    ) -> Result<(), ractor::SpawnErr> {
        let (cut, gone) = oneshot::channel();
        let lifeline = Arc::new(Lifeline { _cut: cut, _above: launch.above.lifeline.clone() });
        let stop = restart.stop;
        let arguments = (Arc::clone(&launch), lifeline, restart);
        let (actor, _) =
            ActorRuntime::spawn_linked(None, EntityActor, arguments, self.supervisor.clone()).await?;
        self.by_run.insert(launch.run.clone(), actor.get_id());
        self.live.insert(
            actor.get_id(),
            Child { key, launch, actor, gone, restarts, stop, is_signalled: false, messages: 0 },
        );
        Ok(())
    }
}

/// Whether a child parked or ended just as something came for it.
fn has_missed_news(report: &Report, is_signalled: bool, messages: u32) -> bool {
    match report.parked_on {
        Some(_) => is_signalled,
        None => messages > report.messages_seen && report.halt.is_none(),
    }
}
