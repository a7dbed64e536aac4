//! The effect of delegating: children are spawned as slots free up, and answered for in order.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use convoke_domain::{
    Content, EventKind, Outcome, RunId, RunResult, Status, Task, ToolUse, WaitSet, Waiting, Wards, controls,
    machine::Delegation, text,
};
use convoke_loom::{LoomError, RunStart, Signal};
use ractor::{ActorCell, SpawnErr};
use tracing::Span;

use crate::{
    Agent, Children, Launch, Past, Report, Stop, attach, entity::EntityContext, launch::Above, spans,
};

/// One task, made ready to run.
#[derive(Debug)]
pub(crate) struct Assignment {
    run: RunId,
    /// Which of the group's calls it belongs to.
    call: usize,
    child: Result<Child, String>,
}

#[derive(Clone, Debug)]
struct Child {
    agent: Agent,
    wards: Wards,
    intent: Arc<str>,
    past: Past,
}

impl Child {
    /// Adds the files at `paths` to its intent, or says why they can't go.
    async fn attach(
        &mut self,
        parent: &Launch,
        run: &RunId,
        paths: &[String],
    ) -> Result<Result<(), String>, LoomError> {
        if paths.is_empty() {
            return Ok(Ok(()));
        }
        // A child that has begun keeps the files that it began with, whatever has become of them.
        let earlier = parent.scope.runtime.loom.load(run.clone()).await?;
        if let Some(earlier) = earlier.filter(|earlier| !Content::attachments_of(&earlier.intent).is_empty())
        {
            self.intent = earlier.intent;
            return Ok(Ok(()));
        }
        let files = attach::for_child(parent, paths).await?;
        Ok(files.map(|files| self.intent = Content::new(&*self.intent, files).to_string().into()))
    }
}

/// Decides which agent, under which wards, takes each task of `group`.
pub(crate) async fn assign(
    parent: &Launch,
    turn: u32,
    group: &[Delegation],
    dispatched: Option<RunId>,
) -> Result<Vec<Assignment>, LoomError> {
    let mut assignments = Vec::new();
    for (call, delegation) in group.iter().enumerate() {
        for (position, task) in (delegation.first_position..).zip(&delegation.tasks) {
            let mut child = match task {
                Ok(task) => child_for(parent, delegation.tool, task).await,
                Err(malformed) => Err(malformed.clone()),
            };
            if let (controls::DISPATCH_AGENT, Ok(child)) = (delegation.tool, &mut child) {
                let earlier = Past { follows: dispatched.clone(), ..Past::default() };
                if let Some(kept) = earlier.kept_by(&child.agent, &parent.scope.runtime.loom).await? {
                    child.past = kept;
                }
            }
            let run = parent.run.child(turn, delegation.call, position);
            if let (Ok(Task { attachments: Some(paths), .. }), Ok(taker)) = (task, &mut child)
                && let Err(why) = taker.attach(parent, &run, paths).await?
            {
                child = Err(why);
            }
            if let Err(why) = &child {
                record_refusal(parent, &run, task.as_ref().ok(), why).await?;
            }
            assignments.push(Assignment { run, call, child });
        }
    }
    Ok(assignments)
}

/// Enters a task that no child could take as a failed child, so that it is counted and shown like any other.
async fn record_refusal(
    parent: &Launch,
    run: &RunId,
    task: Option<&Task>,
    why: &str,
) -> Result<(), LoomError> {
    let (loom, (key, identity)) = (&parent.scope.runtime.loom, parent.agent.identity());
    let agent = task.and_then(|task| task.agent.as_deref()).unwrap_or(parent.agent.id());
    let entry = RunStart {
        id: run.clone(),
        agent: text::one_line(agent, 80).into(),
        identity: (key, Arc::clone(identity)),
        follows: None,
        intent: Content::escape(task.map_or("(a malformed task)", |task| &task.intent).to_owned()).into(),
    };
    let result = Arc::new(RunResult::new(run.clone(), Outcome::failed(why)));
    let (begun, ended) =
        (loom.begin(run.clone(), Some(entry), None), loom.end(Vec::new(), result, ToolUse::default()));
    begun.await.and(ended.await)
}

async fn child_for(parent: &Launch, tool: &str, task: &Task) -> Result<Child, String> {
    let definition = parent.agent.definition();
    let callees = || {
        definition.delegates.iter().filter(|one| one.is_specialist == controls::SPECIALISTS.contains(&tool))
    };
    let defined = match &task.agent {
        None => definition.default_child.clone(),
        Some(id) => {
            let delegate = callees().find(|delegate| delegate.id == *id).ok_or_else(|| {
                let hint = text::suggest(id, callees().map(|delegate| delegate.id.as_str()));
                format!(
                    "`{}` is not an agent that you may call; {hint} (or leave `agent` out)",
                    text::one_line(id, 80)
                )
            })?;
            Some(
                parent
                    .scope
                    .runtime
                    .resolve(delegate, &parent.agent)
                    .await
                    .map_err(|error| error.to_string())?,
            )
        }
    };
    let wards =
        parent.wards.for_child(defined.as_ref().map(Agent::wards), &task.wards.clone().unwrap_or_default());
    let agent = defined.unwrap_or_else(|| parent.agent.generic_child().clone());
    if wards.max_cost_usd.is_some() && !agent.model().is_priced() {
        return Err(format!(
            "`max_cost_usd` can't be kept to, because the model of `{}` has no price",
            agent.id()
        ));
    }
    let agent = task.tools.as_ref().map_or_else(|| agent.clone(), |names| agent.narrowed(names));
    let (intent, past) = match agent.definition().options.medium {
        Some(_) => {
            (task.opening_beside_context(), Past { given: task.context.clone().into(), ..Past::none(&agent) })
        }
        None => (task.opening(), Past::none(&agent)),
    };
    Ok(Child { past, agent, wards, intent: Content::escape(intent).into() })
}

/// The children of one group of calls.
#[derive(Debug)]
pub(crate) struct FanOut {
    /// Keyed by place in `outcomes`.
    pub children: Children<usize>,
    /// By place: the children that have not ended.
    unended: Vec<Option<Child>>,
    /// Places that wait for a slot, and whether each has parked before.
    queued: VecDeque<(usize, bool)>,
    parked: HashMap<RunId, (usize, WaitSet, Waiting)>,
    outcomes: Vec<(RunId, Outcome)>,
    /// For each child, its place in `calls`.
    call_of: Vec<usize>,
    calls: Vec<OpenCall>,
    /// Whether the loom may already have some of these children.
    is_resumed: bool,
    is_waking: bool,
    is_stopped: bool,
}

#[derive(Debug)]
struct OpenCall {
    id: String,
    tool: &'static str,
    span: Span,
    children: usize,
    unfinished: usize,
    terminated: usize,
}

impl FanOut {
    pub(crate) fn new(
        parent: &Launch,
        actor: ActorCell,
        group: Vec<Delegation>,
        assignments: Vec<Assignment>,
        is_resumed: bool,
        was_parked: bool,
    ) -> Self {
        let calls = group.into_iter().map(|Delegation { call_id, tool, tasks, .. }| {
            parent.scope.emit(&parent.run, || EventKind::ToolStarted {
                call_id: call_id.clone(),
                name: tool.to_owned(),
                arguments: serde_json::json!({ "tasks": tasks.len() }).to_string(),
            });
            let span = spans::tool(&parent.span, tool, &call_id);
            OpenCall {
                id: call_id,
                tool,
                span,
                children: tasks.len(),
                unfinished: tasks.len(),
                terminated: 0,
            }
        });
        let mut fan_out = Self {
            children: Children::new(actor),
            unended: Vec::new(),
            queued: VecDeque::new(),
            parked: HashMap::new(),
            is_waking: is_resumed && was_parked,
            is_stopped: false,
            outcomes: Vec::new(),
            call_of: Vec::new(),
            calls: calls.collect(),
            is_resumed,
        };
        for (place, Assignment { run, call, child }) in assignments.into_iter().enumerate() {
            fan_out.outcomes.push((run, Outcome::open(Status::Pending)));
            fan_out.call_of.push(call);
            fan_out.unended.push(None);
            match child {
                Ok(child) => {
                    fan_out.unended[place] = Some(child);
                    fan_out.queued.push_back((place, false));
                }
                Err(why) => fan_out.settle(parent, place, Outcome::failed(why)),
            }
        }
        fan_out
    }

    /// Spawns children until the slots are full.
    pub(crate) async fn fill(&mut self, context: &EntityContext) -> Result<(), SpawnErr> {
        let parent = &context.launch;
        while self.children.len() < parent.wards.max_concurrent_children as usize
            && let Some((place, has_parked)) = self.queued.pop_front()
        {
            let Some(Child { agent, wards, intent, past }) = self.unended[place].clone() else { continue };
            let run = self.outcomes[place].0.clone();
            let launch = Launch {
                scope: Arc::clone(&parent.scope),
                span: spans::agent(self.calls[self.call_of[place]].span.id(), &agent, &run),
                agent,
                run,
                intent,
                wards,
                past,
                has_begun: self.is_resumed || has_parked,
                above: Above {
                    account: context.account.clone(),
                    budget: parent.wards.budget(),
                    clock: context.clock.clone(),
                    needs_approval: parent.needs_approval(),
                    tracks_changes: Some(parent.tracks_changes()),
                    timeout: parent.wards.timeout,
                    is_waking: self.is_waking,
                    lifeline: Some(Arc::clone(&context.lifeline)),
                },
            };
            self.children.spawn(place, launch).await?;
        }
        Ok(())
    }

    /// Takes in that the child at `place` has ended or parked.
    pub(crate) fn on_report(&mut self, parent: &Launch, place: usize, report: &Report) {
        match report.parked_on.zip(report.result.waiting.clone()) {
            Some(_) if self.is_stopped => {}
            Some((on, waiting)) => {
                drop(self.parked.insert(report.result.run_id.clone(), (place, on, waiting)))
            }
            None => self.settle(parent, place, report.result.outcome()),
        }
    }

    /// Passes `signal` to the child `run`, which is queued for a slot if it had parked.
    pub(crate) fn signal(&mut self, run: &RunId, signal: &Signal) {
        match self.parked.remove(run) {
            Some((place, ..)) => self.queued.push_back((place, true)),
            None => drop(self.children.signal(run, signal)),
        }
    }

    /// All that the parked children wait on, and the wait to show. `None` if none is parked.
    pub(crate) fn waits(&self) -> Option<(WaitSet, Waiting)> {
        let (.., shown) = self.parked.values().min_by_key(|(place, _, waiting)| (waiting.on, *place))?;
        Some((self.parked.values().fold(WaitSet::NONE, |all, (_, on, _)| all.with(*on)), shown.clone()))
    }

    fn settle(&mut self, parent: &Launch, place: usize, outcome: Outcome) {
        self.unended[place] = None;
        let call = &mut self.calls[self.call_of[place]];
        call.unfinished -= 1;
        call.terminated += usize::from(outcome.status == Status::Terminated);
        if call.unfinished == 0 {
            call.end(parent);
        }
        self.outcomes[place].1 = outcome;
    }

    /// Spawns no more children, and stops those that live.
    pub(crate) fn stop(&mut self, stop: Stop) {
        self.is_stopped = true;
        self.queued.clear();
        self.parked.clear();
        self.children.stop(stop, |_| true);
    }

    /// Whether every child has ended or parked.
    pub(crate) fn is_idle(&self) -> bool {
        self.children.is_empty() && self.queued.is_empty()
    }

    pub(crate) fn into_outcomes(mut self, parent: &Launch) -> Vec<(RunId, Outcome)> {
        self.calls
            .iter_mut()
            .filter(|call| call.unfinished > 0 || call.children == 0)
            .for_each(|call| call.end(parent));
        self.outcomes
    }
}

impl OpenCall {
    fn end(&mut self, parent: &Launch) {
        self.span = Span::none();
        parent.scope.emit(&parent.run, || EventKind::ToolEnded {
            call_id: self.id.clone(),
            name: self.tool.to_owned(),
            text: format!("{} of {} finished", self.terminated, self.children),
            is_error: self.terminated == 0 && self.children > 0,
        });
    }
}
