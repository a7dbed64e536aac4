//! Deciding which agent, under which wards, takes a task.

use std::sync::Arc;

use convoke_domain::{
    Content, Outcome, RunId, RunResult, Status, Task, ToolUse, Wards, controls, machine::Delegation, text,
};
use convoke_loom::{LoomError, RunStart};

use crate::{Agent, Launch, Past, attach};

/// One task, made ready to run.
#[derive(Debug)]
pub(crate) struct Assignment {
    pub run: RunId,
    /// Which of the group's calls it belongs to.
    pub call: usize,
    pub child: Result<Child, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Child {
    pub agent: Agent,
    pub wards: Wards,
    pub intent: Arc<str>,
    pub past: Past,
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

/// A spawned child again, for a parent that has been rebuilt. It has an outcome if that `is_reported`.
pub(crate) async fn restore(
    parent: &Launch,
    run: &RunId,
    task: Result<Task, String>,
    is_reported: bool,
) -> Result<(Option<Child>, Option<Outcome>), LoomError> {
    let stored = parent.scope.runtime.loom.run(run.clone()).await?;
    let child = match task {
        Ok(task) => child_for(parent, controls::SPAWN_AGENT, &task).await,
        Err(why) => Err(why),
    };
    let outcome = stored
        .as_ref()
        .map(|stored| stored.result.outcome())
        .filter(|outcome| outcome.status != Status::Running);
    Ok(match (child, stored) {
        // The intent in the loom also has the files that it began with.
        (Ok(child), Some(stored)) => {
            (Some(Child { intent: stored.intent.into(), ..child }), outcome.filter(|_| is_reported))
        }
        (Ok(child), None) => {
            enter(parent, run, &child);
            (Some(child), None)
        }
        (Err(why), _) => {
            let outcome = outcome.unwrap_or_else(|| Outcome::failed(why));
            parent.scope.runtime.loom.end_idle(run.clone(), outcome.clone()).await?;
            (None, Some(outcome))
        }
    })
}

/// Enters a spawned child in the loom as parked, so that it can be shown, messaged and cancelled while it waits for a slot.
/// The writes are not waited for: the child's own are queued behind them.
pub(crate) fn enter(parent: &Launch, run: &RunId, child: &Child) {
    let (loom, (key, identity)) = (&parent.scope.runtime.loom, child.agent.identity());
    let entry = RunStart {
        id: run.clone(),
        agent: child.agent.id().into(),
        identity: (key, Arc::clone(identity)),
        follows: None,
        intent: Arc::clone(&child.intent),
    };
    drop(loom.begin(run.clone(), Some(entry), None));
    drop(loom.end(
        Vec::new(),
        Arc::new(RunResult::new(run.clone(), Outcome::open(Status::Running))),
        ToolUse::default(),
    ));
}

/// Enters a task that no child could take as a failed child, so that it is counted and shown like any other.
async fn record_refusal(
    parent: &Launch,
    run: &RunId,
    task: Option<&Task>,
    why: &str,
) -> Result<(), LoomError> {
    let (loom, (key, identity)) = (&parent.scope.runtime.loom, parent.agent.identity());
    // It may have begun under an earlier config, and then has spent something, and may wait for a person.
    if parent.has_begun {
        loom.end_idle(run.clone(), Outcome::failed(why)).await?;
        if loom.run(run.clone()).await?.is_some_and(|begun| begun.result.status != Status::Running) {
            return Ok(());
        }
    }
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
