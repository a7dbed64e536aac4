//! The fold of a run's records.

use std::sync::Arc;

use serde_json::Value;

use super::{INTERRUPTED, calls, team::Member};
use crate::{
    Attachment, Content, Finish, InboxMessage, Memory, Message, ModelSettings, Moment, Move, Record, Reply,
    RunId, Sender, ToolCall, ToolResult, ToolUse, Usage, Utterance, controls, text,
};

pub(crate) const DELIVERED: &str = "Your answer was delivered.";
const SKIPPED: &str = "This call was not run, because the task ended first.";
const UNANSWERED: &str = "(I was stopped before I could answer.)";
const SO_FAR_WIDTH: usize = 400;

/// How far a run has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    memory: Memory,
    /// Where this run's intent is in `memory`.
    intent_at: usize,
    turns: u32,
    /// Those that a fork with an intent of its own took over.
    inherited_turns: u32,
    usage: Usage,
    open_turn: Option<OpenTurn>,
    /// The latest turn, once it has all its results and until the model replies to them.
    unseen_turn: Option<OpenTurn>,
    answer: Option<Value>,
    has_delegated: bool,
    /// The children that it has spawned, oldest first.
    pub(super) team: Vec<Member>,
    has_folded: bool,
    /// The model of the latest reply.
    model: Option<String>,
    logprob: Option<f64>,
    tool_use: ToolUse,
    /// How many of its answers were refused.
    refusals: u32,
    /// The length at which a reply was last cut and asked for again.
    cut_at: u32,
}

/// A reply that has not yet had its whole observation.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenTurn {
    pub reply: Arc<Reply>,
    pub max_tokens: Option<u32>,
    /// That cap, or without one the reply's own length.
    pub length: u32,
    /// Whether it is known to have been cut by something else than a cap of convoke's choosing.
    pub met_another_limit: bool,
    /// How many of its calls have results.
    pub observed: usize,
    /// Whether the next call is known to have started.
    pub call_began: bool,
    /// Whether a person has allowed it.
    pub call_approved: bool,
    pub inner: Inner,
    /// How many calls, and how many children, the medium has asked for in this turn.
    pub inner_calls: usize,
    pub children: usize,
}

/// Where a medium stands within the next call.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Inner {
    /// It has not begun, or there is no medium.
    None,
    Calling(ToolCall),
    /// It has yet to be given this.
    Answered(Arc<Result<Value, String>>),
}

impl OpenTurn {
    /// The call that wants a result next: the medium's, or else the reply's.
    pub fn current_call(&self) -> Option<&ToolCall> {
        match &self.inner {
            Inner::Calling(call) => Some(call),
            Inner::None | Inner::Answered(_) => self.reply.calls.get(self.observed),
        }
    }

    pub fn has_inner_call(&self) -> bool {
        matches!(self.inner, Inner::Calling(_))
    }

    fn move_on(&mut self, inner: Inner) -> Inner {
        (self.call_began, self.call_approved) = (false, false);
        std::mem::replace(&mut self.inner, inner)
    }
}

impl Progress {
    /// The start of a run on `intent`, by an entity that remembers `memory`.
    pub fn begin(mut memory: Memory, intent: Arc<str>) -> Self {
        let intent_at = memory.messages().len();
        memory.push(Message::User(Content::parse(intent)));
        Self {
            memory,
            intent_at,
            turns: 0,
            inherited_turns: 0,
            usage: Usage::default(),
            open_turn: None,
            unseen_turn: None,
            answer: None,
            has_delegated: false,
            team: Vec::new(),
            has_folded: false,
            model: None,
            logprob: None,
            tool_use: ToolUse::default(),
            refusals: 0,
            cut_at: 0,
        }
    }

    /// Folds in the next record. One that does not follow from those before changes nothing.
    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::Spawned { child } => {
                let call = self.open_turn.as_ref().and_then(OpenTurn::current_call);
                self.team.extend(call.map(|call| Member::new(child.clone(), call.clone())));
            }
            Record::Sent { to, .. } => self.mark_reported(to.as_slice(), false),
            Record::Reported { children } => self.mark_reported(children, true),
            Record::Received { message, restarts } => self.receive(message, *restarts),
            Record::Noted(note) => Arc::make_mut(&mut self.memory.notes).push(note.clone()),
            Record::Decided { .. }
            | Record::Worked { .. }
            | Record::Reserved { .. }
            | Record::Changed(_)
            | Record::Rewarded { .. } => {}
            Record::Seeded(history) => {
                if self.turns == 0 {
                    self.intent_at = self.memory.seed(history, self.intent_at);
                }
            }
            Record::Dispatched { child } => self.memory.dispatched = Some(child.clone()),
            Record::Approved { call } => {
                if let Some(turn) = self.open_turn.as_mut().filter(|turn| turn.observed == *call) {
                    turn.call_approved = true;
                }
            }
            Record::Settled { usage, .. } => self.usage += *usage,
            Record::Replied(utterance) => {
                let reply = Arc::clone(&utterance.reply);
                self.turns += 1;
                self.unseen_turn = None;
                self.usage += utterance.usage;
                self.model = Some(utterance.model.clone());
                self.logprob = reply.logprob.filter(|_| reply.calls.is_empty());
                self.has_delegated |= reply.calls.iter().any(|call| controls::spawning(&call.name).is_some());
                self.memory.counted_tokens =
                    Some(utterance.usage.total_tokens()).filter(|tokens| *tokens > 0);
                self.memory.forget_ephemeral();
                self.memory.push(Message::Assistant(Arc::clone(&reply)));
                self.open_turn = Some(OpenTurn {
                    reply,
                    max_tokens: utterance.max_tokens,
                    length: (utterance.max_tokens)
                        .unwrap_or(utterance.usage.output_tokens.try_into().unwrap_or(u32::MAX)),
                    met_another_limit: met_another_limit(utterance),
                    observed: 0,
                    call_began: false,
                    call_approved: false,
                    inner: Inner::None,
                    inner_calls: 0,
                    children: 0,
                });
            }
            Record::Retracted => {
                if let Some(turn) = self.open_turn.take_if(|turn| turn.observed == 0) {
                    if turn.reply.finish == Finish::Length {
                        self.cut_at = turn.length;
                    }
                    self.memory.pop();
                    self.turns -= 1;
                }
            }
            Record::Reopened { call } => {
                if let Some(turn) = self.unseen_turn.take_if(|turn| *call < turn.observed) {
                    for _ in *call..turn.observed {
                        self.memory.pop();
                    }
                    self.open_turn = Some(OpenTurn { observed: *call, ..turn });
                }
            }
            Record::CallBegan { call } => {
                if let Some(turn) = self.open_turn.as_mut().filter(|turn| turn.observed == *call) {
                    turn.call_began = true;
                }
            }
            Record::Observed { call, text, attachments, is_error, is_ephemeral } => {
                self.count_call(*call, is_error.then_some(text));
                self.give_result(*call, text, attachments, *is_error, *is_ephemeral)
            }
            Record::Stepped { moment, call, cut_at } => self.step_medium(*moment, call.as_ref(), *cut_at),
            Record::Answered { result, children } => {
                if let Some(OpenTurn { inner: Inner::Calling(call), .. }) = &self.open_turn {
                    self.count(&call.name.clone(), result.as_ref().as_ref().err().map(String::as_str));
                }
                if let Some(turn) = self.open_turn.as_mut().filter(|turn| turn.has_inner_call()) {
                    turn.children += children;
                    turn.move_on(Inner::Answered(Arc::clone(result)));
                }
            }
            Record::Folded { cut, summary, usage, .. } => {
                self.has_folded = true;
                self.usage += *usage;
                self.unseen_turn.take_if(|_| *cut == self.memory.messages().len());
                self.intent_at = self.memory.fold(*cut, self.intent_at, summary);
            }
            Record::Forked { intent, .. } => {
                (self.unseen_turn, self.usage) = (None, Usage::default());
                (self.tool_use, self.refusals) = (ToolUse::default(), 0);
                if let Some(intent) = intent {
                    self.close();
                    (self.intent_at, self.inherited_turns, self.answer) =
                        (self.memory.messages().len(), self.turns, None);
                    self.memory.push(Message::User(Content::parse(Arc::clone(intent))));
                }
            }
            Record::Done { call, read_as } => {
                let done = self.open_turn.as_ref().and_then(|turn| turn.reply.calls.get(*call));
                self.answer = read_as.clone().or_else(|| calls::answer(done?).ok());
                self.count_call(*call, None);
                self.give_result(*call, DELIVERED, &[], false, false);
            }
            Record::Reminded { text, is_refusal } => {
                self.refusals += u32::from(*is_refusal);
                self.open_turn = None;
                self.memory.push(Message::User(text.as_str().into()));
            }
        }
    }

    /// The history so far.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The history as the next intent should find it: whole enough for any provider to accept,
    /// wherever this run stopped.
    pub fn into_memory(mut self) -> Memory {
        self.close();
        self.memory
    }

    fn close(&mut self) {
        // Sent again, what was refused would have every later intent refused too.
        if self.open_turn.take_if(|turn| turn.reply.finish == Finish::ContentFilter).is_some() {
            self.memory.forget_intent(self.intent_at);
        }
        if let Some(cut) = self.open_turn.take_if(|turn| !turn.reply.finish.is_complete()) {
            // Its calls may be half written, and were never run.
            self.memory.pop();
            if !cut.reply.text.trim().is_empty() {
                self.memory.push_text_reply(&cut.reply.text);
            }
        }
        if let Some(turn) = self.open_turn.take() {
            let unanswered = turn.reply.calls.get(turn.observed..).unwrap_or_default();
            // Neighbouring `call_agent` calls start together.
            let together = unanswered.iter().take_while(|call| call.name == controls::CALL_AGENT).count();
            let spawns = unanswered.first().is_some_and(|call| controls::spawning(&call.name).is_some());
            let has_begun = turn.call_began || turn.inner_calls > 0 || spawns;
            for (position, call) in unanswered.iter().enumerate() {
                let may_have_run = has_begun && position < together.max(1) && self.answer.is_none();
                self.memory.push_result(ToolResult::new(
                    call,
                    if may_have_run { INTERRUPTED } else { SKIPPED },
                    true,
                ));
            }
        }
        if matches!(self.memory.messages().last(), Some(Message::User(_))) {
            self.memory.push_text_reply(UNANSWERED);
        }
    }

    /// Model replies in this run.
    pub fn turns(&self) -> u32 {
        self.turns
    }

    /// Of this run alone, without its children.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether the run may have children.
    pub fn has_delegated(&self) -> bool {
        self.has_delegated
    }

    /// Whether its history was folded in this run.
    pub fn has_folded(&self) -> bool {
        self.has_folded
    }

    /// The log-probability of the latest reply, if that was plain text and its provider said.
    pub fn logprob(&self) -> Option<f64> {
        self.logprob
    }

    /// The name of the model that gave the latest reply.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// How this run's own tool calls went.
    pub fn tool_use(&self) -> &ToolUse {
        &self.tool_use
    }

    /// The length at which a reply was last cut and asked for again, or 0. A cap that convoke chooses must be higher.
    pub fn cut_at(&self) -> u32 {
        self.cut_at
    }

    pub(super) fn refusals(&self) -> u32 {
        self.refusals
    }

    pub(super) fn turns_on_intent(&self) -> u32 {
        self.turns.saturating_sub(self.inherited_turns)
    }

    pub(super) fn intent_at(&self) -> usize {
        self.intent_at
    }

    pub(super) fn open_turn(&self) -> Option<&OpenTurn> {
        self.open_turn.as_ref()
    }

    /// Where the delegations that closed the latest turn begin, if a child of theirs failed and no reply has seen it.
    pub(super) fn unseen_failure(&self) -> Option<usize> {
        let calls = &self.unseen_turn.as_ref()?.reply.calls;
        let (tool, most) = match calls.last()?.name.as_str() {
            controls::CALL_AGENT => (controls::CALL_AGENT, calls.len()),
            _ => (controls::CALL_AGENT_BATCH, 1),
        };
        let latest_first = self.memory.messages().iter().rev().take(most);
        let group: Vec<Value> = latest_first
            .map_while(|message| match message {
                Message::Tool(result) if result.name == tool && !result.is_error => {
                    serde_json::from_str(&result.text).ok()
                }
                _ => None,
            })
            .collect();
        let mut children = group
            .iter()
            .flat_map(|shown| shown.as_array().map_or(std::slice::from_ref(shown), Vec::as_slice));
        children.any(|child| child["status"] == "failed").then(|| calls.len() - group.len())
    }

    pub(super) fn answer(&self) -> Option<&Value> {
        self.answer.as_ref()
    }

    /// What there is to show for a run that did not finish: the model's last words, or else its last result.
    pub(super) fn so_far(&self) -> Value {
        let latest_first = || self.memory.messages().iter().skip(self.intent_at).rev();
        let said = latest_first().find_map(|message| match message {
            Message::Assistant(reply) if !reply.text.trim().is_empty() => Some(reply.text.clone()),
            _ => None,
        });
        let returned = || {
            latest_first().find_map(|message| match message {
                Message::Tool(result) => Some(format!(
                    "No answer yet. In turn {}, `{}` returned: {}",
                    self.turns - u32::from(self.open_turn.as_ref().is_some_and(|turn| turn.observed == 0)),
                    result.name,
                    text::one_line(&result.text, SO_FAR_WIDTH)
                )),
                _ => None,
            })
        };
        said.or_else(returned).into()
    }

    fn mark_reported(&mut self, children: &[RunId], is_reported: bool) {
        let members = self.team.iter_mut().filter(|member| children.contains(&member.id));
        members.for_each(|member| member.is_reported = is_reported);
    }

    fn receive(&mut self, message: &InboxMessage, restarts: bool) {
        if restarts {
            self.close();
            (self.inherited_turns, self.answer, self.refusals) = (self.turns, None, 0);
        }
        let sender = self.team.iter().find(|member| message.from == Sender::Child(member.id.clone()));
        self.memory
            .push(Message::User(message.shown(sender.and_then(|member| member.name.as_deref())).into()));
        self.unseen_turn = None;
    }

    /// Counts the result of the reply's call at `position`.
    fn count_call(&mut self, position: usize, error: Option<&str>) {
        let Some(reply) = self.open_turn.as_ref().map(|turn| Arc::clone(&turn.reply)) else { return };
        reply.calls.get(position).into_iter().for_each(|call| self.count(&call.name, error));
    }

    fn count(&mut self, tool: &str, error: Option<&str>) {
        match tool {
            controls::DONE => self.refusals += u32::from(error.is_some()),
            _ => self.tool_use.count(tool, error),
        }
    }

    fn step_medium(&mut self, moment: Moment, call: Option<&ToolCall>, cut_at: Option<u64>) {
        let Some(turn) = &mut self.open_turn else { return };
        let Some(arguments) =
            turn.reply.calls.get(turn.observed).map(|outer| outer.arguments.as_str().into())
        else {
            return;
        };
        turn.inner_calls += usize::from(call.is_some());
        self.has_delegated |= call.is_some_and(|call| controls::spawning(&call.name).is_some());
        let moves = Arc::make_mut(&mut self.memory.moves);
        moves.push(match turn.move_on(call.cloned().map_or(Inner::None, Inner::Calling)) {
            Inner::Answered(result) => Move::Resume { result, moment },
            Inner::None | Inner::Calling(_) => Move::Begin { arguments, moment, cut_at: None },
        });
        // A replay needs to know this from the beginning.
        if cut_at.is_some()
            && let Some(Move::Begin { cut_at: known, .. }) =
                moves.iter_mut().rfind(|made| matches!(made, Move::Begin { .. }))
        {
            *known = cut_at;
        }
    }

    fn give_result(
        &mut self,
        position: usize,
        text: &str,
        files: &[Attachment],
        is_error: bool,
        is_ephemeral: bool,
    ) {
        let Some(turn) = self.open_turn.as_mut().filter(|turn| turn.observed == position) else { return };
        let Some(call) = turn.reply.calls.get(position) else { return };
        let attachments = files.to_vec();
        self.memory.push_result(ToolResult {
            attachments,
            is_ephemeral,
            ..ToolResult::new(call, text, is_error)
        });
        turn.observed += 1;
        turn.move_on(Inner::None);
        if turn.observed == turn.reply.calls.len() {
            self.unseen_turn = self.open_turn.take();
        }
    }
}

/// The server's own limit or window, or a fallback's own cap. A count of a few tokens tells nothing, since a server may
/// leave reasoning out of it.
fn met_another_limit(Utterance { usage, max_tokens, is_fallback, .. }: &Utterance) -> bool {
    let cap = max_tokens.unwrap_or(ModelSettings::DEFAULT_MAX_TOKENS);
    let is_well_short = !usage.estimated && (100..u64::from(cap) * 9 / 10).contains(&usage.output_tokens);
    is_well_short || (*is_fallback && cap < ModelSettings::DEFAULT_MAX_TOKENS)
}
