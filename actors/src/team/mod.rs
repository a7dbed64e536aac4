//! An entity's children. They start as slots free up, whether their parent waits for them or goes on.

pub(crate) mod assign;
mod calls;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use convoke_domain::{Outcome, Reason, RunId, WaitSet, Waiting};
use convoke_loom::{Signal, SignalKind};
use ractor::{ActorCell, SpawnErr};
use serde_json::Value;
use tracing::Id;

use self::assign::Child;
pub(crate) use self::calls::Calls;
use crate::{Children, Launch, Report, Stop, entity::EntityContext, launch::Above, spans};

#[derive(Debug)]
pub(crate) struct Team {
    pub actors: Children<RunId>,
    members: HashMap<RunId, Member>,
    queue: VecDeque<RunId>,
    is_stopped: bool,
}

/// How a child starts.
#[derive(Clone, Debug)]
pub(crate) struct Start {
    /// The span that its own goes under.
    pub span: Option<Id>,
    /// Whether the loom may have records of it.
    pub has_begun: bool,
    /// Whether it keeps any outcome that it has, and not only an answer.
    pub is_waking: bool,
    /// Whether its parent can do nothing until it has ended.
    pub is_called: bool,
}

#[derive(Debug)]
struct Member {
    /// `None` if its agent can no longer be prepared.
    child: Option<Child>,
    start: Start,
    state: State,
}

#[derive(Debug)]
enum State {
    Queued,
    Live,
    Parked(WaitSet, Waiting),
    /// It was stopped by a cause that is not its own, and has no outcome that its parent may record.
    Halted,
    Ended(Outcome),
}

impl Team {
    pub(crate) fn new(parent: ActorCell) -> Self {
        Self {
            actors: Children::new(parent),
            members: HashMap::new(),
            queue: VecDeque::new(),
            is_stopped: false,
        }
    }

    /// Queues `child` for a slot, unless it has `ended`.
    pub(crate) fn add(&mut self, run: RunId, child: Option<Child>, start: Start, ended: Option<Outcome>) {
        let is_due = ended.is_none();
        self.members
            .insert(run.clone(), Member { child, start, state: ended.map_or(State::Halted, State::Ended) });
        if is_due {
            self.enqueue(run);
        }
    }

    /// Starts children until the slots are full.
    pub(crate) async fn fill(&mut self, context: &EntityContext) -> Result<(), SpawnErr> {
        let parent = &context.launch;
        while self.actors.len() < parent.wards.max_concurrent_children as usize
            && let Some(run) = self.queue.pop_front()
        {
            let Some(Member { child: Some(child), start, state }) = self.members.get_mut(&run) else {
                continue;
            };
            let Child { agent, wards, intent, past } = child.clone();
            let launch = Launch {
                scope: Arc::clone(&parent.scope),
                span: spans::agent(start.span.clone(), &agent, &run),
                agent,
                run: run.clone(),
                intent,
                wards,
                past,
                has_begun: std::mem::replace(&mut start.has_begun, true),
                above: Above {
                    account: context.account.clone(),
                    budget: parent.wards.budget(),
                    clock: context.clock.clone(),
                    needs_approval: parent.needs_approval(),
                    tracks_changes: Some(parent.tracks_changes()),
                    timeout: parent.wards.timeout,
                    lifeline: Some(Arc::clone(&context.lifeline)),
                    is_waking: std::mem::replace(&mut start.is_waking, true),
                    is_called: start.is_called,
                },
            };
            *state = State::Live;
            // Boxed, so that an entity with no children holds no room for it.
            Box::pin(self.actors.spawn(run, launch)).await?;
        }
        Ok(())
    }

    /// Takes in that the child `run` has ended or parked. Returns its outcome if a call is waiting for that.
    pub(crate) fn on_report(&mut self, run: &RunId, report: &Report) -> Option<Outcome> {
        let state = match report.parked_on.zip(report.result.waiting.clone()) {
            Some((on, waiting)) => State::Parked(on, waiting),
            None if report.halt.is_some() => State::Halted,
            None => return self.end(run, report.result.outcome()),
        };
        self.members.get_mut(run)?.state = state;
        None
    }

    /// Passes `signal` to the child `run`, and wakes that if it has parked. Returns as [`on_report`](Self::on_report) does.
    pub(crate) fn signal(&mut self, run: &RunId, signal: &Signal) -> Option<Outcome> {
        match self.members.get(run)?.state {
            State::Live => drop(self.actors.signal(run, signal)),
            // The loom has ended it, so it needs no slot to say so.
            State::Queued | State::Parked(..) if signal.kind == SignalKind::Cancel && signal.run == *run => {
                self.queue.retain(|queued| queued != run);
                return self.end(run, Outcome::truncated(Reason::Cancelled, Value::Null));
            }
            State::Parked(..) => self.enqueue(run.clone()),
            State::Queued | State::Halted | State::Ended(_) => {}
        }
        None
    }

    /// Tells the child `run` that its parent has sent it a message, and starts it again if it has ended.
    pub(crate) fn deliver(&mut self, run: &RunId) {
        match self.members.get(run) {
            Some(Member { state: State::Ended(_), child: Some(_), .. }) => self.enqueue(run.clone()),
            _ => drop(self.signal(run, &Signal { run: run.clone(), kind: SignalKind::Message })),
        }
    }

    /// Starts no more children, and stops those that live.
    pub(crate) fn stop(&mut self, stop: Stop) {
        self.is_stopped = true;
        self.queue.clear();
        self.actors.stop(stop, |_| true);
    }

    pub(crate) fn outcome(&self, run: &RunId) -> Option<&Outcome> {
        if let State::Ended(outcome) = &self.members.get(run)?.state { Some(outcome) } else { None }
    }

    /// Whether no child is at work, or is about to be.
    pub(crate) fn is_idle(&self) -> bool {
        self.actors.is_empty() && self.queue.is_empty()
    }

    pub(crate) fn has_unfinished(&self) -> bool {
        self.members.values().any(|member| !matches!(member.state, State::Ended(_)))
    }

    /// What the child `run` waits on, if it has parked.
    pub(crate) fn parked_on(&self, run: &RunId) -> Option<WaitSet> {
        if let State::Parked(on, _) = self.members.get(run)?.state { Some(on) } else { None }
    }

    /// What each parked child waits on.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (WaitSet, &Waiting)> {
        self.members.values().filter_map(|member| match &member.state {
            State::Parked(on, waiting) => Some((*on, waiting)),
            _ => None,
        })
    }

    fn enqueue(&mut self, run: RunId) {
        if let Some(member) = self.members.get_mut(&run).filter(|_| !self.is_stopped) {
            member.state = State::Queued;
            self.queue.push_back(run);
        }
    }

    fn end(&mut self, run: &RunId, outcome: Outcome) -> Option<Outcome> {
        let member = self.members.get_mut(run)?;
        if member.start.is_called {
            return self.members.remove(run).map(|_| outcome);
        }
        member.state = State::Ended(outcome);
        None
    }
}
