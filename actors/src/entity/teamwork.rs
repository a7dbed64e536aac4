//! An entity's dealings with other entities: calling and spawning children, messages, and waiting for either.

use std::time::Duration;

use convoke_domain::{
    EventKind, InboxMessage, Outcome, Record, RunId, Status, ToolCall, WaitSet, Waiting, WaitingOn, controls,
    machine::{Delegation, Input, TeamCall, Wait},
    text,
};
use convoke_loom::{Signal, SignalKind};
use tokio_util::task::AbortOnDropHandle;
use tracing::Span;

use super::{Done, Entity, Message, Phase};
use crate::{
    Launch, spans,
    team::{
        Calls, Start,
        assign::{self, Assignment, Child},
    },
};

/// A longer wait for a child that waits for a person is not worth a slot.
const SHORT_WAIT: Duration = Duration::from_secs(5);
const NO_ONE: &str =
    "there is nothing to wait for: you have spawned no child, and no one is going to send you a message";
const DEADLOCK: &str = "this wait would never end: those children are all waiting for a message from you. Send them one, \
    or interrupt them.";

/// What an entity knows of its inbox, which is in the loom.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// Whether it has had a message at all.
    pub was_expected: bool,
    /// How many signals of messages it has heard, and how many it had when it last read the inbox.
    pub signals: u32,
    pub seen: u32,
    /// Whether a message may have come since it last counted them.
    is_stale: bool,
    /// How many unread messages have already ended a wait.
    noticed: usize,
    waits: u64,
}

/// A `wait_agent` that is under way.
#[derive(Debug)]
pub(super) struct Awaiting {
    wait: Wait,
    is_counting: bool,
    is_over: bool,
    /// Whether the inbox was found empty after its targets had all parked.
    is_checked: bool,
    _timer: Option<AbortOnDropHandle<()>>,
}

/// Where an entity that waits for others stands.
pub(super) enum Standing {
    /// It has taken a step.
    Moved,
    /// Something is under way that will move it.
    Busy,
    /// Only its children can move it, or else this.
    Blocked(Option<Waiting>),
}

impl Entity {
    pub(super) fn on_assigned(&mut self, group: Vec<Delegation>, mut assignments: Vec<Assignment>) {
        let spawns = group.iter().any(|call| call.tool == controls::SPAWN_AGENT);
        let Some(Assignment { run, child, .. }) = assignments.pop_if(|_| spawns) else {
            let (has_begun, is_waking) = (self.just_recalled, self.just_recalled && self.was_parked);
            let start = Start { span: None, has_begun, is_waking, is_called: true };
            let calls = Calls::begin(&self.context.launch, &mut self.team, group, assignments, &start);
            self.phase = Phase::Delegating(Box::new(calls));
            return;
        };
        self.open_call();
        // The parent's record goes first, so that no child is in the loom that its parent does not know of.
        let (id, launch) = (run.clone(), std::sync::Arc::clone(&self.context.launch));
        let spawned = child.inspect(|child| {
            self.team.add(id.clone(), Some(child.clone()), background(&launch, false), None)
        });
        self.step(Input::Spawned(spawned.as_ref().map(|_| run).map_err(String::clone)));
        spawned.iter().for_each(|child| assign::enter(&launch, &id, child));
    }

    pub(super) fn on_restored(&mut self, members: Vec<(RunId, Option<Child>, Option<Outcome>)>) {
        for (run, child, ended) in members {
            self.team.add(run, child, background(&self.context.launch, self.was_parked), ended);
        }
        self.begin();
    }

    /// Gives the call that waits for `child` its outcome, if it has one.
    pub(super) fn settle(&mut self, child: &RunId, outcome: Option<Outcome>) {
        if let (Phase::Delegating(calls), Some(outcome)) = (&mut self.phase, outcome) {
            calls.settle(&self.context.launch, child, outcome);
        }
    }

    pub(super) fn expect_message(&mut self) {
        self.machine.expect_message();
        (self.inbox.is_stale, self.inbox.was_expected) = (true, true);
    }

    pub(super) fn read_inbox(&mut self) -> Phase {
        (self.inbox.seen, self.inbox.noticed) = (self.inbox.signals, 0);
        let run = self.context.launch.run.clone();
        self.effects.read_inbox(&self.context, run, |messages| Done::Fetched(Input::Received(messages)));
        Phase::Preparing
    }

    pub(super) fn begin_team_call(&mut self, call: TeamCall) -> Phase {
        self.open_call();
        let launch = &self.context.launch;
        match call {
            TeamCall::Send { to, text } => match to.clone().or(launch.run.parent()) {
                Some(target) => self.effects.read_inbox(&self.context, target, |unread| {
                    Done::Fetched(match unread.len() < InboxMessage::MAX_UNREAD as usize {
                        true => Input::MaySend { to, text },
                        false => refusal(format!(
                            "it has {} messages that it has not read; wait for it",
                            unread.len()
                        )),
                    })
                }),
                None => self.effects.answer(refusal("you have no parent; give your answer with `done`")),
            },
            TeamCall::Wait(wait) => {
                self.inbox.waits += 1;
                let timer = wait.timeout.map(|timeout| {
                    self.send_after(Message::WaitOver(self.inbox.waits), tokio::time::sleep(timeout))
                });
                self.effects.abort();
                return Phase::Awaiting(Box::new(Awaiting {
                    wait,
                    is_counting: false,
                    is_over: false,
                    is_checked: false,
                    _timer: timer,
                }));
            }
            TeamCall::Interrupt(child) if self.team.outcome(&child).is_none() => {
                self.effects.cancel_child(&self.context, child)
            }
            TeamCall::Interrupt(child) => self.effects.answer(self.found(&[child])),
            TeamCall::List(children) => self.effects.answer(self.found(&children)),
        }
        Phase::Preparing
    }

    pub(super) fn on_fetched(&mut self, input: Input) {
        // The child is told after the step, so that it reads its inbox behind the step's records.
        if let Input::MaySend { to: Some(child), .. } = &input {
            let child = child.clone();
            self.step(input);
            return self.team.deliver(&child);
        }
        self.step(input);
    }

    pub(super) fn on_child_cancelled(&mut self, child: RunId) {
        self.team.signal(&child, &Signal { run: child.clone(), kind: SignalKind::Cancel });
        self.phase = Phase::Interrupting(child);
    }

    pub(super) fn on_wait_over(&mut self, number: u64) {
        if let Phase::Awaiting(awaiting) = &mut self.phase {
            awaiting.is_over |= number == self.inbox.waits;
        }
    }

    pub(super) fn on_counted(&mut self, unread: usize) {
        if let Phase::Awaiting(awaiting) = &mut self.phase {
            awaiting.is_counting = false;
            if std::mem::replace(&mut self.inbox.noticed, unread) < unread {
                awaiting.is_over = true;
                self.machine.expect_message();
            }
        }
    }

    /// Goes on if what it waits for has come.
    pub(super) fn proceed(&mut self) -> Standing {
        let (is_idle, goes_on) = (self.team.is_idle(), self.halt.is_none() && self.stop.is_none());
        let input = match &mut self.phase {
            Phase::Delegating(calls) if goes_on && calls.is_over() => {
                Input::ChildrenEnded(calls.finish(&self.context.launch))
            }
            Phase::Delegating(calls) if !goes_on && is_idle => {
                calls.finish(&self.context.launch);
                self.give_up();
                return Standing::Moved;
            }
            Phase::Interrupting(child) if self.team.outcome(child).is_some() => {
                let child = child.clone();
                self.found(&[child])
            }
            Phase::Awaiting(_) | Phase::Interrupting(_) if !goes_on && is_idle => {
                self.give_up();
                return Standing::Moved;
            }
            Phase::Awaiting(_) => match self.end_of_wait() {
                Ok(input) => input,
                Err(standing) => return standing,
            },
            Phase::Finishing(outcome) if is_idle => {
                let outcome = Outcome::clone(outcome);
                self.record_end(Vec::new(), outcome);
                return Standing::Busy;
            }
            Phase::Delegating(_) => return Standing::Blocked(None),
            Phase::Waiting(waiting) => return Standing::Blocked(Some(waiting.clone())),
            _ => return Standing::Busy,
        };
        self.step(input);
        Standing::Moved
    }

    /// The result of the `wait_agent` that is under way, if it has one yet.
    fn end_of_wait(&mut self) -> Result<Input, Standing> {
        let may_be_messaged = self.may_be_messaged();
        let Phase::Awaiting(awaiting) = &mut self.phase else { return Err(Standing::Busy) };
        let (Wait { targets, is_for_all, timeout }, team) = (&mut awaiting.wait, &self.team);
        let (ended, unended): (Vec<_>, Vec<_>) =
            targets.iter().cloned().partition(|child| team.outcome(child).is_some());
        if awaiting.is_over || (!ended.is_empty() && (unended.is_empty() || !*is_for_all)) {
            return Ok(self.found(&ended));
        }
        let waits =
            unended.iter().filter_map(|child| team.parked_on(child)).fold(WaitSet::NONE, WaitSet::with);
        // A provider's job takes hours, and is not submitted until this entity has parked too.
        if waits.meets(WaitingOn::ProviderBatch.into()) {
            (*timeout, awaiting._timer) = (None, None);
        }
        let stays = timeout.is_some_and(|timeout| timeout <= SHORT_WAIT || !waits.meets(WaitSet::PERSON));
        let only_message = Some(WaitSet::from(WaitingOn::Message));
        let is_stuck = timeout.is_none()
            && team.is_idle()
            && unended.iter().all(|child| team.parked_on(child) == only_message);
        awaiting.is_checked &= is_stuck;
        if awaiting.is_counting {
            return Err(Standing::Busy);
        }
        // A child may have sent a message just before it parked, whose signal is still on its way.
        if std::mem::take(&mut self.inbox.is_stale) || (is_stuck && !awaiting.is_checked) {
            (awaiting.is_counting, awaiting.is_checked) = (true, is_stuck);
            self.effects.read_inbox(&self.context, self.context.launch.run.clone(), |unread| {
                Done::Counted(unread.len())
            });
            return Err(Standing::Busy);
        }
        match (stays, is_stuck, targets.is_empty()) {
            (true, ..) => Err(Standing::Busy),
            (_, false, _) => Err(Standing::Blocked(None)),
            (_, _, false) => Ok(refusal(DEADLOCK)),
            _ if may_be_messaged => Err(Standing::Blocked(Some(Waiting::new(
                WaitingOn::Message,
                "it waits for a message from its parent",
            )))),
            _ => Ok(refusal(NO_ONE)),
        }
    }

    /// Whether it has a parent that can send it a message before it ends.
    fn may_be_messaged(&self) -> bool {
        let launch = &self.context.launch;
        launch.run.parent().is_some() && !launch.above.is_called
    }

    fn found(&self, children: &[RunId]) -> Input {
        let outcome = |child| self.team.outcome(child).cloned().unwrap_or(Outcome::open(Status::Running));
        Input::Found(children.iter().map(|child| (child.clone(), outcome(child))).collect())
    }

    fn open_call(&mut self) {
        let (launch, Some(call)) = (&self.context.launch, self.machine.current_call()) else { return };
        launch.scope.emit(&launch.run, || EventKind::ToolStarted {
            call_id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
        });
        self.team_call = Some((spans::tool(&launch.span, &call.name, &call.id), call.clone()));
    }
}

/// Tells of the result that `records` give `call`, if they give it one.
pub(super) fn end_call(
    launch: &Launch,
    span: &Span,
    ToolCall { id, name, .. }: ToolCall,
    records: &[Record],
) {
    let result = records.iter().find_map(|record| match record {
        Record::Observed { text, is_error, .. } => Some((text.clone(), *is_error)),
        Record::Answered { result, .. } => Some(match &**result {
            Ok(value) => (text::of_value(value).into_owned(), false),
            Err(error) => (error.clone(), true),
        }),
        _ => None,
    });
    let Some((text, is_error)) = result else { return };
    if is_error {
        spans::failed(span, "tool_error");
    }
    launch.scope.runtime.metrics.tool_returned(&name, is_error);
    launch.scope.emit(&launch.run, || EventKind::ToolEnded { call_id: id, name, text, is_error });
}

/// A spawned child is in the loom before it has a slot.
fn background(parent: &Launch, is_waking: bool) -> Start {
    Start { span: parent.span.id(), has_begun: true, is_waking, is_called: false }
}

fn refusal(why: impl Into<String>) -> Input {
    Input::Returned(Err(why.into()))
}
