//! An entity's one effect under way: a task that waits for the loom, acts, and answers by message.

use std::{
    any::Any,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
};

use convoke_domain::{
    InboxMessage, Outcome, Prompt, Reason, Record, RunId, RunResult, Task, ToolCall, ToolUse, Waiting,
    WaitingOn, controls,
    machine::{Act, Delegation, Fold, Input, Machine, Progress},
};
use convoke_loom::{Below, LoomError, Pending};
use futures::FutureExt;
use ractor::ActorRef;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Done, EntityContext, Message};
use crate::{
    Launch, LogSubject,
    account::Reservation,
    act, ask,
    launch::Rank,
    milestones::SUBJECT,
    recall, sources,
    team::assign,
    use_tool::{self, Call},
};

#[derive(Debug)]
pub(super) struct Effects {
    entity: ActorRef<Message>,
    /// Tells the current effect's answer from that of one which was given up on.
    serial: u64,
    task: Option<AbortOnDropHandle<()>>,
    /// Writes that must be committed before the next effect acts.
    unconfirmed: Vec<Pending<()>>,
    settled: Option<Reservation>,
    subject: Option<Arc<LogSubject>>,
}

impl Effects {
    pub(super) fn new(entity: ActorRef<Message>) -> Self {
        Self { entity, serial: 0, task: None, unconfirmed: Vec::new(), settled: None, subject: None }
    }

    /// Marks whatever later effects log.
    pub(super) fn log_as(&mut self, subject: LogSubject) {
        self.subject = Some(Arc::new(subject));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.task.is_none()
    }

    pub(super) fn after(&mut self, write: Pending<()>) {
        self.unconfirmed.push(write);
    }

    /// Keeps a reply's reservation until the next step's records, which have its cost, are queued.
    pub(super) fn release_once_queued(&mut self, settled: Option<Reservation>) {
        self.settled = settled;
    }

    /// Whether `serial` is the current effect, which is then over.
    pub(super) fn take(&mut self, serial: u64) -> bool {
        self.task.take_if(|_| serial == self.serial).map(AbortOnDropHandle::detach).is_some()
    }

    pub(super) fn recall(
        &mut self,
        context: &Arc<EntityContext>,
        predecessor: Option<oneshot::Receiver<()>>,
    ) {
        let context = Arc::clone(context);
        self.start(async move {
            if let Some(gone) = predecessor {
                let _ = gone.await;
            }
            Ok(Done::Recalled(Box::new(recall::recall(&context.launch).await?)))
        });
    }

    pub(super) fn ask(&mut self, context: &Arc<EntityContext>, machine: &Machine) {
        let Launch { agent, run, wards, .. } = &*context.launch;
        let mut prompt =
            Prompt::of(run.clone(), machine.progress().memory(), agent.toolset(wards).specs.clone());
        prompt.system = agent.opening(machine.progress().memory().context());
        // Native output arrives as text, which this ward would send back.
        prompt.output_schema = agent.definition().output_schema.clone().filter(|_| !wards.require_done_tool);
        let (context, cut_at) = (Arc::clone(context), machine.progress().cut_at());
        self.start(async move { Ok(Done::Asked(ask::ask(&context, prompt, None, cut_at).await)) });
    }

    pub(super) fn summarise(&mut self, context: &Arc<EntityContext>, mut fold: Fold) {
        let transcript = convoke_domain::Message::User(std::mem::take(&mut fold.transcript).into());
        let mut prompt = Prompt::new(context.launch.run.clone(), vec![transcript]);
        prompt.system = Some(Fold::INSTRUCTIONS.into());
        let context = Arc::clone(context);
        self.start(async move { Ok(Done::Asked(ask::ask(&context, prompt, Some(fold), 0).await)) });
    }

    pub(super) fn act(&mut self, context: &Arc<EntityContext>, machine: &Machine, next: Act) {
        let (context, made) = (Arc::clone(context), Arc::clone(machine.progress().memory().moves()));
        self.start(async move {
            let Some(medium) = &context.launch.agent.definition().options.medium else {
                return Ok(Done::Returned(
                    Input::Returned(Err("this agent has no medium".to_owned())),
                    Vec::new(),
                ));
            };
            let (moment, step) = act::act(&context, &**medium, &made, next).await;
            Ok(Done::Stepped(moment, step))
        });
    }

    pub(super) fn use_tool(
        &mut self,
        context: &Arc<EntityContext>,
        machine: &Machine,
        id: String,
        name: String,
        arguments: Value,
    ) {
        let allowance = if name == controls::READ_RESULT { machine.allowance() } else { 0 };
        let call = Call { id, name, arguments, memory: machine.progress().memory().clone(), allowance };
        let context = Arc::clone(context);
        self.start(async move {
            let Ok(_slot) = context.launch.scope.tool_slot().await else { return Ok(Done::NotStarted) };
            let notes = Arc::default();
            let result = use_tool::use_tool(&context, call, Arc::clone(&notes)).await?;
            Ok(Done::Returned(result, std::mem::take(&mut notes.lock())))
        });
    }

    pub(super) fn ask_person(&mut self, context: &Arc<EntityContext>, on: WaitingOn, call: ToolCall) {
        let launch = Arc::clone(&context.launch);
        self.start(async move {
            let waiting = Waiting::for_person(on, &call.name);
            let asked = launch.scope.runtime.loom.ask_person(
                launch.run.clone(),
                launch.agent.id().to_owned(),
                on,
                call,
            );
            Ok(asked.await?.map_or(Done::MustWait(waiting), |(decision, by)| Done::Decided(decision, by)))
        });
    }

    pub(super) fn assign(&mut self, context: &Arc<EntityContext>, machine: &Machine, group: Vec<Delegation>) {
        let (turn, dispatched) =
            (machine.progress().turns(), machine.progress().memory().dispatched().cloned());
        let context = Arc::clone(context);
        self.start(async move {
            let assignments = assign::assign(&context.launch, turn, &group, dispatched).await?;
            Ok(Done::Assigned(group, assignments))
        });
    }

    pub(super) fn restore_team(
        &mut self,
        context: &Arc<EntityContext>,
        spawned: Vec<(RunId, Result<Task, String>, bool)>,
    ) {
        let launch = Arc::clone(&context.launch);
        self.start(async move {
            let mut members = Vec::new();
            for (run, task, is_reported) in spawned {
                let (child, ended) = assign::restore(&launch, &run, task, is_reported).await?;
                members.push((run, child, ended));
            }
            Ok(Done::Restored(members))
        });
    }

    /// Reads the inbox of `run`, and makes that the effect's result by `then`.
    pub(super) fn read_inbox(
        &mut self,
        context: &EntityContext,
        run: RunId,
        then: impl FnOnce(Vec<InboxMessage>) -> Done + Send + 'static,
    ) {
        let loom = context.launch.scope.runtime.loom.clone();
        let is_own = run == context.launch.run;
        self.start(async move {
            if is_own { loom.inbox_unless_deferred(run) } else { loom.inbox(run) }.await.map(then)
        });
    }

    pub(super) fn cancel_child(&mut self, context: &EntityContext, child: RunId) {
        let loom = context.launch.scope.runtime.loom.clone();
        self.start(async move { loom.cancel(child.clone()).await.map(|()| Done::Cancelled(child)) });
    }

    /// An effect that has its result already.
    pub(super) fn answer(&mut self, input: Input) {
        self.start(async { Ok(Done::Fetched(input)) });
    }

    /// Gives up the effect that is under way.
    pub(super) fn abort(&mut self) {
        (self.task, self.settled) = (None, None);
    }

    /// Records that the run has ended or parked. One that has children takes its usage from the loom, which also
    /// knows of the children that it did not hear from. If it `drops_waits`, what waits in its tree is withdrawn.
    pub(super) fn end(
        &mut self,
        context: &Arc<EntityContext>,
        mut records: Vec<Record>,
        mut result: RunResult,
        progress: &Progress,
        drops_waits: bool,
    ) {
        let (context, settled) = (Arc::clone(context), self.settled.take());
        let may_be_woken = context.launch.rank() == Rank::Run && result.is_terminated();
        let checkpoint =
            (may_be_woken && progress.has_folded()).then(|| Box::new(progress.clone().into_memory()));
        let (has_children, mut tool_use) = (progress.has_delegated(), progress.tool_use().clone());
        self.start(async move {
            let launch = &context.launch;
            let (loom, toolset) = (&launch.scope.runtime.loom, launch.agent.toolset(&launch.wards));
            tool_use.keep_tools(|name| {
                toolset.medium.as_deref() == Some(name) || toolset.rules.iter().any(|tool| tool.name == name)
            });
            if drops_waits {
                let reason = result
                    .reason
                    .filter(|reason| *reason == Reason::Cancelled)
                    .unwrap_or(Reason::ParentTerminated);
                Box::pin(loom.end_idle(launch.run.clone(), Outcome::truncated(reason, Value::Null))).await?;
            }
            if has_children {
                let written = loom.append(result.run_id.clone(), std::mem::take(&mut records));
                let (usage, below) =
                    (loom.usage_of_tree(result.run_id.clone()), loom.below(result.run_id.clone()));
                written.await?;
                result.usage = usage.await?;
                add_below(launch, &mut result, &mut tool_use, below.await?);
            }
            result.tool_errors = tool_use.errors;
            if launch.has_medium() {
                act::rest(launch, &result).await;
            }
            if launch.run.parent().is_none()
                && (has_children || context.may_have_changed_files.load(Ordering::Relaxed))
            {
                result.diff = Box::pin(look_at_files(launch)).await?;
            }
            let result = Arc::new(result);
            let written = loom.end(records, Arc::clone(&result), tool_use);
            drop(settled);
            // Not waited for: without it, waking only takes longer.
            drop(checkpoint.map(|memory| loom.put_checkpoint(launch.run.clone(), *memory)));
            written.await?;
            Ok(Done::Recorded(result))
        });
    }

    /// Starts `effect` in place of any that is under way.
    fn start(&mut self, effect: impl Future<Output = Result<Done, LoomError>> + Send + 'static) {
        self.serial += 1;
        self.settled = None;
        let (entity, serial, writes) =
            (self.entity.clone(), self.serial, std::mem::take(&mut self.unconfirmed));
        // Each async block around it would otherwise hold, and copy, its own kilobytes of a model call.
        let effect = Box::pin(effect);
        let work = SUBJECT.scope(self.subject.clone(), async move {
            for write in writes {
                write.await?;
            }
            effect.await
        });
        self.task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let done = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(done) => done.unwrap_or_else(Done::Unrecorded),
                Err(panic) => Done::Panicked(describe(&*panic)),
            };
            // An entity that was killed is rebuilt from the loom.
            let _ = entity.cast(Message::Effect(serial, Box::new(done)));
        })));
    }
}

fn add_below(launch: &Launch, result: &mut RunResult, tool_use: &mut ToolUse, below: Below) {
    result.descendants = below.descendants;
    tool_use.merge(below.tool_use);
    // A batch judges its tools over all its rows.
    let broken_tool =
        tool_use.broken_tools().next().map(|(_, why)| why).filter(|_| launch.rank() == Rank::Run);
    result.warning = below.warning.or(broken_tool).filter(|_| result.is_terminated());
    result.warning.iter_mut().for_each(|warning| launch.scope.runtime.redactor.redact_string(warning));
}

/// Notes which files the tree of a run or a row has changed, and returns its diff if one is wanted.
async fn look_at_files(launch: &Launch) -> Result<Option<String>, LoomError> {
    let runtime = &launch.scope.runtime;
    if launch.scope.is_batch {
        sources::note_changes_of_row(launch).await?;
    }
    if !launch.tracks_changes() {
        return Ok(None);
    }
    let mut changes = runtime.loom.changes_of_tree(launch.run.clone()).await?;
    runtime.sources.bring_up_to_date(&mut changes).await;
    Ok(changes.diff())
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("a panic with no message").to_owned()
}
