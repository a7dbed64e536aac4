//! The entity actor: one entity at work on one intent.

mod context;
mod effects;
mod ending;
mod parking;
mod teamwork;

use std::{sync::Arc, time::Duration};

use convoke_domain::{
    Decision, EventKind, Memory, Moment, Outcome, Reason, Record, RunId, RunResult, Spend, Step, ToolCall,
    ToolNote, Usage, WaitSet, Waiting,
    machine::{Delegation, Effect, Input, Machine, Progress, Transition},
};
use convoke_loom::{LoomError, RunStart, Signal};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Span;

pub(crate) use self::context::EntityContext;
use self::effects::Effects;
use crate::{
    Halt, Launch, LogSubject, Report, Stop,
    ask::{Asked, NoReply},
    launch::Lifeline,
    metrics::Alive,
    milestones,
    recall::Recalled,
    spans,
    team::{
        Calls, Team,
        assign::{Assignment, Child},
    },
};

/// How an entity differs when it is a restart.
#[derive(Debug, Default)]
pub(crate) struct Restart {
    /// Resolves once the entity that this replaces, and all below it, can write no more.
    pub predecessor: Option<oneshot::Receiver<()>>,
    /// It is to do nothing but fail with this.
    pub final_error: Option<String>,
    pub stop: Option<Stop>,
}

#[derive(Debug)]
pub(crate) enum Message {
    /// The effect with this serial number has ended.
    Effect(u64, Box<Done>),
    Stop(Stop),
    GraceOver,
    /// For this entity, or for one below it.
    Signal(Signal),
    /// Its run no longer stays in memory for what it waits on.
    Left,
    /// The `wait_agent` with this number has run out of time.
    WaitOver(u64),
}

/// What an effect came to.
#[derive(Debug)]
pub(crate) enum Done {
    Recalled(Box<Recalled>),
    Asked(Asked),
    Returned(Input, Vec<ToolNote>),
    /// Its scope was closed while a tool waited for its turn.
    NotStarted,
    Stepped(Moment, Step),
    Decided(Decision, String),
    MustWait(Waiting),
    Assigned(Vec<Delegation>, Vec<Assignment>),
    Restored(Vec<(RunId, Option<Child>, Option<Outcome>)>),
    /// The result of a call that concerns other entities, or the inbox.
    Fetched(Input),
    /// The inbox holds so many messages.
    Counted(usize),
    /// The loom has this child's cancellation.
    Cancelled(RunId),
    Recorded(Arc<RunResult>),
    Unrecorded(LoomError),
    Panicked(String),
}

/// What an entity is waiting for.
#[derive(Debug)]
enum Phase {
    Recalling,
    Asking,
    AskingPerson,
    /// It stays in memory until a signal comes.
    Waiting(Waiting),
    UsingTool,
    /// It waits for the loom, on behalf of a call.
    Preparing,
    Delegating(Box<Calls>),
    Awaiting(Box<teamwork::Awaiting>),
    /// It has interrupted this child, which has yet to end.
    Interrupting(RunId),
    /// It has this outcome, and its children have yet to stop.
    Finishing(Box<Outcome>),
    /// Its scope is closed, and the order to stop is on its way.
    Held,
    Ending,
}

#[derive(Debug)]
pub(crate) struct Entity {
    myself: ActorRef<Message>,
    context: Arc<EntityContext>,
    machine: Machine,
    effects: Effects,
    team: Team,
    inbox: teamwork::Inbox,
    /// The span and the id of a call that concerns other entities, until it has its result.
    team_call: Option<(Span, ToolCall)>,
    phase: Phase,
    /// Whether the machine has taken only its first step since it was rebuilt.
    just_recalled: bool,
    was_parked: bool,
    /// Whether a signal has come for it since it last looked at the loom.
    is_woken: bool,
    /// Whether it was cancelled by its own id.
    is_cancelled: bool,
    /// Whether it stopped while it, or an entity below it, may have been waiting.
    leaves_waits: bool,
    parked_on: Option<WaitSet>,
    /// Sends [`Message::Left`].
    residence: Option<AbortOnDropHandle<()>>,
    final_error: Option<String>,
    /// An error that was guessed to be about the length of the history, from then until the next reply.
    suspected_overflow: Option<String>,
    stop: Option<Stop>,
    halt: Option<Halt>,
    wasted: Usage,
    trace_id: Option<String>,
    timers: Vec<AbortOnDropHandle<()>>,
    /// Its result, and whether the loom has all that it remembers.
    ended: Option<(Arc<RunResult>, bool)>,
    _alive: Alive,
}

pub(crate) struct EntityActor;

impl Actor for EntityActor {
    type Msg = Message;
    /// Boxed, since the runtime moves it many times.
    type State = Box<Entity>;
    type Arguments = (Arc<Launch>, Arc<Lifeline>, Restart);

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        arguments: Self::Arguments,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(Box::new(Entity::new(myself, arguments)))
    }

    /// The first step is taken here, where a panic is a supervision event and not a failed spawn.
    async fn post_start(
        &self,
        _: ActorRef<Message>,
        entity: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if entity.effects.is_idle() {
            entity.begin();
        }
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        entity: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Effect(serial, done) if entity.effects.take(serial) => entity.on_done(*done)?,
            Message::Effect(..) => {}
            Message::Stop(stop) => entity.on_stop(stop),
            Message::Signal(signal) => entity.on_signal(&signal),
            Message::Left => {}
            Message::WaitOver(number) => entity.on_wait_over(number),
            Message::GraceOver => entity.on_grace_over(),
        }
        entity.tend().await
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        entity: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        // Boxed, so that an entity with no children does not carry its state.
        Box::pin(entity.on_child_event(event)).await
    }
}

impl Entity {
    fn new(
        myself: ActorRef<Message>,
        (launch, lifeline, restart): (Arc<Launch>, Arc<Lifeline>, Restart),
    ) -> Self {
        let needs_recall = launch.has_begun || launch.past.memory.is_none();
        let progress = Progress::begin(launch.past.memory.clone().unwrap_or_default(), launch.intent.clone());
        let context = Arc::new(EntityContext::new(launch, lifeline, Spend::default(), Duration::ZERO));
        let mut entity = Self {
            _alive: context.launch.scope.runtime.metrics.alive(),
            effects: Effects::new(myself.clone()),
            team: Team::new(myself.get_cell()),
            inbox: teamwork::Inbox::default(),
            team_call: None,
            myself,
            machine: Machine::new(context.rules(), progress),
            trace_id: None,
            context,
            phase: Phase::Recalling,
            just_recalled: false,
            was_parked: false,
            is_woken: false,
            is_cancelled: false,
            leaves_waits: false,
            parked_on: None,
            residence: None,
            final_error: restart.final_error,
            suspected_overflow: None,
            stop: restart.stop,
            halt: None,
            wasted: Usage::default(),
            timers: Vec::new(),
            ended: None,
        };
        if needs_recall {
            entity.effects.recall(&entity.context, restart.predecessor);
        }
        entity
    }

    pub(crate) fn into_report(self) -> Option<Report> {
        let (result, is_recorded) = self.ended?;
        let is_root = result.run_id.parent().is_none() && !self.context.launch.scope.is_batch;
        let memory: Option<Memory> = (is_recorded && is_root && self.parked_on.is_none())
            .then(|| self.machine.into_progress().into_memory());
        Some(Report {
            result,
            memory,
            halt: self.halt,
            parked_on: self.parked_on,
            is_cancelled: self.is_cancelled,
            messages_seen: self.inbox.seen,
        })
    }

    async fn on_child_event(&mut self, event: SupervisionEvent) -> Result<(), ActorProcessingErr> {
        let Some((child, report)) = self.team.actors.on_exit(event).await? else { return Ok(()) };
        let outcome = self.team.on_report(&child, &report);
        self.settle(&child, outcome);
        if let Some(halt) = report.halt {
            self.on_child_halted(halt);
        }
        self.tend().await
    }

    fn begin(&mut self) {
        let Launch { scope, agent, run, intent, span, .. } = &*self.context.launch;
        let loom = &scope.runtime.loom;
        self.trace_id = spans::trace_id(span);
        self.effects.log_as(LogSubject { run: run.clone(), trace_id: self.trace_id.clone() });
        milestones::started(&self.context.launch, self.trace_id.as_deref());
        let entry = run.parent().map(|_| {
            let (identity, body) = agent.identity();
            RunStart {
                id: run.clone(),
                agent: agent.definition().id.clone(),
                identity: (identity, Arc::clone(body)),
                follows: self.context.launch.past.follows.clone(),
                intent: intent.clone(),
            }
        });
        self.effects.after(loom.begin(run.clone(), entry, self.trace_id.clone()));
        scope.emit(run, || EventKind::Started {
            agent: agent.definition().id.clone(),
            intent: intent.clone(),
        });
        if let (Some(limit), Some(clock)) = (self.context.launch.own_timeout(), self.context.clock.clone()) {
            let stop = Stop::within(Reason::Timeout, Duration::ZERO);
            self.remind(Message::Stop(stop), async move { clock.run_out(limit).await });
        }
        if let Some(stop) = self.stop {
            self.machine.wind_down(stop.reason);
        }
        let first = self.final_error.take().map_or(Input::Start, Input::Failed);
        self.step(first);
    }

    /// Lets the machine decide, queues its records, and starts its effect behind them.
    fn step(&mut self, input: Input) {
        self.just_recalled = matches!(input, Input::Start) && self.context.launch.has_begun;
        self.is_woken = false;
        let turn = self.machine.progress().turns() + 1;
        let Transition { records, effect } = self.machine.step(input);
        let Launch { scope, run, .. } = &*self.context.launch;
        match &records[..] {
            [Record::Replied(_), Record::Retracted, ..] => scope.emit(run, || EventKind::AttemptFailed {
                error: "the reply was cut short, and is asked for again with a higher cap".to_owned(),
            }),
            [Record::Replied(said), ..] => {
                scope.emit(run, || EventKind::Replied {
                    turn,
                    reply: Arc::clone(&said.reply),
                    usage: said.usage,
                });
            }
            _ => {}
        }
        for record in &records {
            match record {
                Record::Folded { summary, .. } => {
                    scope.emit(run, || EventKind::Folded { summary: summary.clone() })
                }
                Record::Received { message, .. } => {
                    spans::received(&self.context.launch.span, &message.from);
                    scope.emit(run, || EventKind::Received(message.clone()));
                }
                _ => {}
            }
        }
        if let Some((span, call)) = self.team_call.take() {
            teamwork::end_call(&self.context.launch, &span, call, &records);
        }
        if let Effect::Finish(outcome) = effect {
            return self.finish(records, outcome);
        }
        let has_side_effect = records.iter().any(|record| matches!(record, Record::CallBegan { .. }));
        if !records.is_empty() {
            self.effects.after(scope.runtime.loom.append(run.clone(), records));
        }
        if has_side_effect {
            // If a power cut lost the record, the call would run again.
            self.effects.after(scope.runtime.loom.sync());
        }
        self.phase = match effect {
            Effect::Ask => {
                self.effects.ask(&self.context, &self.machine);
                Phase::Asking
            }
            Effect::AskPerson(on, call) => {
                self.effects.ask_person(&self.context, on, call);
                Phase::AskingPerson
            }
            Effect::Call { call_id, name, arguments } => {
                self.effects.use_tool(&self.context, &self.machine, call_id, name, arguments);
                Phase::UsingTool
            }
            Effect::Act(act) => {
                self.effects.act(&self.context, &self.machine, act);
                Phase::UsingTool
            }
            Effect::Summarise(fold) => {
                self.effects.summarise(&self.context, fold);
                Phase::Asking
            }
            Effect::Delegate(group) => {
                self.effects.assign(&self.context, &self.machine, group);
                Phase::Preparing
            }
            Effect::Team(call) => self.begin_team_call(call),
            Effect::ReadInbox => self.read_inbox(),
            Effect::Finish(_) => Phase::Ending,
        };
    }

    fn on_done(&mut self, done: Done) -> Result<(), ActorProcessingErr> {
        match done {
            Done::Recalled(recalled) => self.on_recalled(*recalled),
            Done::Asked(asked) => self.on_asked(asked),
            Done::Returned(input, notes) => {
                notes.into_iter().for_each(|note| self.machine.note(note));
                self.step(input);
            }
            Done::NotStarted => self.await_stop(),
            Done::Stepped(moment, step) => self.step(Input::Stepped(moment, step)),
            Done::Decided(decision, by) => self.step(Input::Decided(decision, by)),
            Done::MustWait(waiting) => self.wait(waiting),
            Done::Assigned(group, assignments) => self.on_assigned(group, assignments),
            Done::Restored(members) => self.on_restored(members),
            Done::Fetched(input) => self.on_fetched(input),
            Done::Counted(unread) => self.on_counted(unread),
            Done::Cancelled(child) => self.on_child_cancelled(child),
            Done::Recorded(result) => {
                if self.parked_on.is_none() {
                    milestones::ended(&self.context.launch, &result);
                }
                self.exit(result, true);
            }
            Done::Unrecorded(error) => self.abandon(error),
            // Failing the actor has its supervisor rebuild it, as for a panic of its own.
            Done::Panicked(panic) => return Err(panic.into()),
        }
        Ok(())
    }

    fn on_recalled(&mut self, recalled: Recalled) {
        let Recalled {
            progress,
            ended,
            has_failed,
            was_parked,
            has_messages,
            asked,
            is_cancelled,
            worked,
            charged,
        } = recalled;
        self.was_parked = was_parked;
        if is_cancelled {
            self.is_cancelled = true;
            self.on_stop(Stop::within(Reason::Cancelled, Stop::GRACE));
        }
        self.context = Arc::new(EntityContext::new(
            Arc::clone(&self.context.launch),
            Arc::clone(&self.context.lifeline),
            charged,
            worked,
        ));
        self.machine = Machine::new(self.context.rules(), progress);
        self.machine.await_decision(asked);
        if has_failed {
            self.machine.retry_failed_children();
        }
        if has_messages || self.inbox.signals > 0 {
            self.expect_message();
        }
        let Some(result) = ended else {
            let spawned = self.machine.spawned();
            return if spawned.is_empty() {
                self.begin()
            } else {
                self.effects.restore_team(&self.context, spawned)
            };
        };
        let Launch { scope, agent, run, intent, .. } = &*self.context.launch;
        scope.emit(run, || EventKind::Started {
            agent: agent.definition().id.clone(),
            intent: intent.clone(),
        });
        self.exit(Arc::new(result), true);
    }

    fn on_asked(&mut self, Asked { reply, fold, wasted, settled }: Asked) {
        // Messages are held back while a call is in the batch tier.
        if self.inbox.was_expected
            && reply.as_ref().is_ok_and(|said| said.tier == convoke_domain::Tier::Batch)
        {
            self.expect_message();
        }
        self.effects.release_once_queued(settled);
        self.context.gate.set_in_flight(false);
        self.wasted += wasted;
        self.suspected_overflow.take_if(|_| reply.is_ok() && fold.is_none());
        match (reply, fold) {
            (Ok(summary), Some(fold)) => self.step(Input::Summarised(fold, Some(summary))),
            // Turns are not given up for a guess that the refusal of a shorter request has disproved.
            (Err(NoReply::Refused(_) | NoReply::MayHaveOverflowed(_)), _)
                if let Some(error) = self.suspected_overflow.clone() =>
            {
                self.step(Input::Failed(error));
            }
            (Err(NoReply::Refused(_)), Some(fold)) => self.step(Input::Summarised(fold, None)),
            (Err(NoReply::MayHaveOverflowed(error)), _) => {
                self.suspected_overflow = Some(error.clone());
                self.step(Input::Overflowed(error));
            }
            (Err(NoReply::Overflowed(error)), _) => self.step(Input::Overflowed(error)),
            (Ok(utterance), None) => self.step(Input::Replied(utterance)),
            (Err(NoReply::Failed(error) | NoReply::Refused(error)), _) => self.step(Input::Failed(error)),
            (Err(NoReply::Halted(halt)), _) => {
                self.halt = Some(halt);
                self.give_up();
            }
            (Err(NoReply::Parked(waiting)), _) => self.wait(waiting),
            (Err(NoReply::Stopped), _) => self.await_stop(),
        }
    }

    /// For an effect that a closed scope kept from starting.
    fn await_stop(&mut self) {
        if self.stop.is_some() { self.give_up() } else { self.phase = Phase::Held }
    }

    /// Sends this entity `message` once `wait` is over, unless it has ended by then.
    fn remind(&mut self, message: Message, wait: impl Future<Output = ()> + Send + 'static) {
        self.timers.push(self.send_after(message, wait));
    }

    fn send_after(
        &self,
        message: Message,
        wait: impl Future<Output = ()> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let myself = self.myself.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            wait.await;
            let _ = myself.cast(message);
        }))
    }
}
