//! The turn loop, as a pure state machine.
//!
//! [`Machine::step`] takes what just happened, and returns the records to write and the one effect
//! to start once they are written. All state comes from records, by way of [`Progress`], so a
//! machine rebuilt from the loom goes on exactly where the last one stopped.

mod answer;
mod calls;
mod folding;
mod medium;
mod progress;
mod protocol;
mod team;

use std::sync::Arc;

use serde_json::Value;

use self::{calls::Action, progress::OpenTurn};
pub(crate) use self::{calls::answer as answer_of, progress::DELIVERED};
pub use self::{
    folding::Fold,
    progress::Progress,
    protocol::{Act, Delegation, Effect, Input, Rules, ToolRule, Transition},
    team::{TeamCall, Wait},
};
use crate::{
    Attachment, Control, Decision, Finish, Outcome, Reason, Record, RunId, Schema, ToolCall, ToolNote,
    WaitingOn, controls, fan_in,
};

const INTERRUPTED: &str = "This call was interrupted, and its outcome is unknown: it may or may not have had its \
                           effect. Check before you repeat it.";
const CALL_DONE: &str =
    "Plain text does not finish this task. Go on, and call `done` with your answer when you have it.";
/// An entity fails when its schema has refused this many answers. Taken up again, it gets as many more.
const TRIES_AT_A_SCHEMA: u32 = 3;
/// How the error of such an entity begins.
pub const MISSED_SCHEMA: &str = "the answer missed its schema";
/// A reply that a cap of convoke's own choosing cuts at this length is taken to be endless.
const LONGEST_REPLY: u32 = 65_536;

/// One entity's loop, for one intent.
#[derive(Clone, Debug)]
pub struct Machine {
    rules: Rules,
    progress: Progress,
    /// The position and size of each delegation under way.
    awaited: Vec<(usize, &'static str, usize)>,
    winding_down: Option<Reason>,
    /// The call that a person was asked about before it was rebuilt.
    asked: Option<ToolCall>,
    expects_message: bool,
    /// Whether it would have ended had it not read its inbox.
    is_at_end: bool,
    records: Vec<Record>,
}

impl Machine {
    /// A loop that goes on from `progress`.
    pub fn new(rules: Rules, progress: Progress) -> Self {
        Self {
            rules,
            progress,
            awaited: Vec::new(),
            winding_down: None,
            asked: None,
            expects_message: false,
            is_at_end: false,
            records: Vec::new(),
        }
    }

    /// The state so far.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The call that wants a result next.
    pub fn current_call(&self) -> Option<&ToolCall> {
        self.progress.open_turn()?.current_call()
    }

    /// The state that it ended in.
    pub fn into_progress(self) -> Progress {
        self.progress
    }

    /// How many bytes one more tool result may add without crowding the model's window.
    pub fn allowance(&self) -> usize {
        fan_in::allowance(self.rules.context_window, self.progress.memory().size())
    }

    /// From now on, what would have been a new effect is a truncation. A reply or result that is
    /// still to come is recorded, and may yet finish the run.
    pub fn wind_down(&mut self, reason: Reason) {
        self.winding_down.get_or_insert(reason);
    }

    /// For a run that failed and is taken up again. What failed it, such as an outage, may have failed
    /// its latest children too, so they go on as well, unless the model has already heard of them.
    pub fn retry_failed_children(&mut self) {
        if let Some(call) = self.progress.unseen_failure() {
            self.record(Record::Reopened { call });
        }
    }

    /// A call that a person was `asked` about waits for the decision, even if the rules would no longer ask.
    pub fn await_decision(&mut self, asked: Option<ToolCall>) {
        self.asked = asked;
    }

    /// Keeps what the tool that has just returned noted. It is written with the next step.
    pub fn note(&mut self, note: ToolNote) {
        self.record(Record::Noted(note));
    }

    /// Takes in what happened, and decides what follows.
    pub fn step(&mut self, input: Input) -> Transition {
        let is_stopped = matches!(input, Input::Stopped(_));
        let effect = match input {
            Input::Start => {
                if self.may_be_whole_now() {
                    self.record(Record::Retracted);
                }
                self.advance()
            }
            Input::Replied(utterance) => {
                self.record(Record::Replied(utterance));
                self.advance()
            }
            Input::Returned(result) => {
                self.observe(result);
                self.advance()
            }
            Input::Showed(output, files) => {
                self.observe_with(Ok(output), files);
                self.advance()
            }
            Input::Stepped(moment, step) => {
                self.take_step(moment, step);
                self.advance()
            }
            Input::Summarised(fold, summary) => {
                self.record(fold.record(summary));
                self.advance()
            }
            Input::Overflowed(error) => {
                match (self.winding_down, folding::forced(&self.rules, &self.progress)) {
                    (None, Some(fold)) => Effect::Summarise(fold),
                    _ => Effect::Finish(Outcome::failed(error)),
                }
            }
            Input::Decided(decision, by) => {
                self.asked = None;
                self.record(Record::Decided { by });
                self.take_decision(decision);
                self.advance()
            }
            Input::ChildrenEnded(outcomes) => {
                self.observe_children(&outcomes);
                self.advance()
            }
            Input::Spawned(spawned) => {
                self.take_spawn(spawned);
                self.advance()
            }
            Input::MaySend { to, text } => {
                self.record(Record::Sent { to, text });
                self.observe(Ok("Sent.".into()));
                self.advance()
            }
            Input::Found(found) => {
                self.take_found(&found);
                self.advance()
            }
            Input::Received(messages) => {
                self.receive(messages);
                self.advance()
            }
            Input::Failed(error) => Effect::Finish(Outcome::failed(error)),
            Input::Stopped(reason) => self.truncate(reason),
        };
        let effect = if is_stopped { effect } else { self.or_read_inbox(effect) };
        Transition { records: std::mem::take(&mut self.records), effect }
    }

    /// Makes every decision that needs no I/O.
    fn advance(&mut self) -> Effect {
        loop {
            if let Some(answer) = self.progress.answer() {
                return Effect::Finish(Outcome::terminated(answer.clone()));
            }
            let Some(turn) = self.progress.open_turn() else {
                let out_of_turns = self.progress.turns_on_intent() >= self.rules.wards.max_turns;
                let stop = out_of_turns.then_some(Reason::MaxTurns).or(self.winding_down);
                return match stop {
                    Some(reason) => self.truncate(reason),
                    None => folding::due(&self.rules, &self.progress).map_or(Effect::Ask, Effect::Summarise),
                };
            };
            let (reply, call) = (Arc::clone(&turn.reply), turn.observed);
            match reply.finish {
                Finish::Length if self.can_raise_cap(turn) => {
                    self.record(Record::Retracted);
                    continue;
                }
                Finish::Length => return self.truncate(Reason::Length),
                Finish::PromptCut => {
                    return Effect::Finish(Outcome::truncated(Reason::PromptCut, Value::Null));
                }
                Finish::ContentFilter => return self.truncate(Reason::ContentFilter),
                Finish::Complete if !reply.calls.is_empty() => {}
                Finish::Complete if self.rules.wards.require_done_tool || self.rules.requires_call => {
                    self.record(Record::Reminded { text: CALL_DONE.to_owned(), is_refusal: false });
                    continue;
                }
                Finish::Complete => {
                    match answer::conform(self.rules.output_schema.as_ref(), reply.text.clone().into()) {
                        Ok(answer) => return Effect::Finish(Outcome::terminated(answer)),
                        Err(problems) => {
                            let schema =
                                self.rules.output_schema.as_ref().map(Schema::as_json).unwrap_or_default();
                            let text = format!(
                                "That answer is not valid: {problems}. Answer again with only JSON that matches this schema: {schema}"
                            );
                            self.record(Record::Reminded { text, is_refusal: true });
                            if self.is_out_of_tries() {
                                return out_of_tries(&problems);
                            }
                            continue;
                        }
                    }
                }
            }
            if turn.call_began {
                self.observe(Err(INTERRUPTED.to_owned()));
                continue;
            }
            let asked = turn.current_call().filter(|call| self.asked.as_ref() == Some(call));
            let unapproved = asked.or(turn.current_call().filter(|call| {
                !turn.call_approved && crate::mcp::covers(&self.rules.needs_approval, &call.name)
            }));
            let action = match &self.rules.medium {
                Some(tool) => medium::decide(&self.rules, tool, turn, self.progress.memory()),
                None => calls::decide(&self.rules, &reply.calls, call),
            };
            match action {
                // Its tool has gone, and the request would be left open for good.
                Action::Refuse(_) if let Some(call) = asked.filter(|_| self.winding_down.is_none()) => {
                    return Effect::AskPerson(WaitingOn::Approval, call.clone());
                }
                Action::Answer(value) => self.observe(Ok(value)),
                Action::Refuse(why) => self.observe(Err(why)),
                Action::RefuseAnswer(problems) => {
                    self.observe(Err(format!(
                        "`answer` does not match its schema: {problems}. Call `done` again with it mended."
                    )));
                    if self.is_out_of_tries() {
                        return out_of_tries(&problems);
                    }
                }
                Action::Done { read_as } => self.record(Record::Done { call, read_as }),
                _ if let Some(reason) = self.winding_down => return self.truncate(reason),
                Action::Act(act) => return Effect::Act(act),
                Action::AskPerson => match turn.current_call() {
                    Some(call) => return Effect::AskPerson(WaitingOn::Question, call.clone()),
                    None => self.observe(Err("there is no such call".to_owned())),
                },
                _ if let Some(call) = unapproved => {
                    return Effect::AskPerson(WaitingOn::Approval, call.clone());
                }
                Action::Run { effect, repeatable } => {
                    if !repeatable {
                        self.record(Record::CallBegan { call });
                    }
                    return effect;
                }
                Action::Team(control, arguments) => match self.team_call(control, arguments) {
                    Ok(Some(call)) => return Effect::Team(call),
                    over => self.observe(over.map(|_| Value::Array(Vec::new()))),
                },
                Action::Delegate(_)
                    if let Some(Err(why)) = turn
                        .current_call()
                        .filter(|call| call.name == controls::SPAWN_AGENT)
                        .map(|call| self.check_spawn(call)) =>
                {
                    self.observe(Err(why))
                }
                Action::Delegate(group) => {
                    self.awaited = group.iter().map(|one| (one.call, one.tool, one.tasks.len())).collect();
                    return Effect::Delegate(group);
                }
            }
        }
    }

    fn record(&mut self, record: Record) {
        self.progress.apply(&record);
        self.records.push(record);
    }

    fn take_decision(&mut self, decision: Decision) {
        let Some(turn) = self.progress.open_turn() else { return };
        let Some(ToolCall { name, .. }) = turn.current_call() else { return };
        match decision {
            Decision::Approve => self.record(Record::Approved { call: turn.observed }),
            Decision::Answer(text) => self.observe(Ok(text.into())),
            Decision::Deny(reason) => {
                let refusal =
                    match self.rules.tool(name).is_some_and(|tool| tool.control == Some(Control::AskUser)) {
                        true => "The person would not answer.".to_owned(),
                        false => format!("`{name}` needs approval, and it was refused. It was not run."),
                    };
                let reason =
                    reason.map(|reason| format!(" The reason given: {reason}\n")).unwrap_or_default();
                self.observe(Err(format!("{refusal}{reason} Go on without it, or say what you need.")));
            }
        }
    }

    /// Gives the current call its result: to the medium that made it, or else to the model.
    fn observe(&mut self, result: Result<Value, String>) {
        self.observe_with(result, Vec::new());
    }

    fn observe_with(&mut self, result: Result<Value, String>, attachments: Vec<Attachment>) {
        let Some(turn) = self.progress.open_turn() else { return };
        if turn.has_inner_call() {
            return self.answer_medium(result, 0);
        }
        let rule = turn.current_call().and_then(|call| self.rules.tool(&call.name));
        let (is_error, is_ephemeral) =
            (result.is_err(), result.is_ok() && rule.is_some_and(|tool| tool.ephemeral));
        let text = match result {
            Ok(Value::String(text)) | Err(text) => text,
            Ok(other) => other.to_string(),
        };
        self.record(Record::Observed { call: turn.observed, text, attachments, is_error, is_ephemeral });
    }

    fn observe_children(&mut self, outcomes: &[(RunId, Outcome)]) {
        let awaited = std::mem::take(&mut self.awaited);
        // It is never run beside another call, so its child is the only one.
        if let ([(_, controls::DISPATCH_AGENT, _)], [(child, _)]) = (&awaited[..], outcomes) {
            self.record(Record::Dispatched { child: child.clone() });
        }
        if let ([(_, tool, _)], Some(_)) = (&awaited[..], &self.rules.medium) {
            return self.answer_medium(medium::answers(tool, outcomes), outcomes.len());
        }
        let share = fan_in::share(outcomes.iter().map(|(_, outcome)| outcome), self.allowance());
        let mut shown = outcomes.iter().map(|(child, outcome)| fan_in::present(child, outcome, share));
        for (call, tool, children) in awaited {
            let value = match tool {
                controls::CALL_AGENT_BATCH => shown.by_ref().take(children).collect(),
                _ => shown.next().unwrap_or_default(),
            };
            self.record(Record::Observed {
                call,
                text: value.to_string(),
                attachments: Vec::new(),
                is_error: false,
                is_ephemeral: false,
            });
        }
    }

    fn truncate(&self, reason: Reason) -> Effect {
        // Its last words may be an answer that the schema refused.
        let has_refused = self.rules.output_schema.is_some() && self.progress.refusals() > 0;
        Effect::Finish(Outcome::truncated(
            reason,
            if has_refused { Value::Null } else { self.progress.so_far() },
        ))
    }

    fn is_out_of_tries(&self) -> bool {
        self.progress.refusals().is_multiple_of(TRIES_AT_A_SCHEMA)
    }

    /// Whether the reply or the prompt that was last cut short may not be if it is asked for again.
    fn may_be_whole_now(&self) -> bool {
        self.progress.open_turn().is_some_and(|turn| match (turn.reply.finish, self.rules.max_tokens) {
            (Finish::Length, Some(now)) => turn.max_tokens.is_none_or(|then| now > then),
            // The server's window can't be seen from here.
            (finish, _) => finish == Finish::PromptCut,
        })
    }

    /// Whether the cap that cut `turn` was not the user's choice, and a higher one is worth trying.
    fn can_raise_cap(&self, turn: &OpenTurn) -> bool {
        let was_capped = turn.max_tokens.is_some() || self.rules.provider_needs_cap;
        was_capped
            && !turn.met_another_limit
            && self.rules.max_tokens.is_none()
            && turn.length > self.progress.cut_at()
            && turn.length < LONGEST_REPLY
    }
}

fn out_of_tries(problems: &str) -> Effect {
    Effect::Finish(Outcome::failed(format!("{MISSED_SCHEMA} {TRIES_AT_A_SCHEMA} times: {problems}")))
}
