//! The loop under a medium. The model calls the medium's one tool, and the medium makes the calls
//! that the model otherwise would, under the same rules and into the same journal.

use serde_json::{Value, json};

use super::{
    Act, Machine, Rules,
    calls::{self, Action},
    progress::{Inner, OpenTurn},
};
use crate::{Memory, Message, Moment, Outcome, Record, RunId, Status, Step, ToolCall, controls, text};

/// Ends a loop that calls tools for ever, which a limit on computing time would be slow to.
const MAX_CALLS_PER_TURN: usize = 10_000;

/// What to do about the current call of `turn`, where the medium's tool is `tool`.
pub(super) fn decide(rules: &Rules, tool: &str, turn: &OpenTurn, memory: &Memory) -> Action {
    let Some(call) = turn.reply.calls.get(turn.observed) else {
        return Action::Refuse("there is no such call".to_owned());
    };
    match &turn.inner {
        Inner::Calling(inner) => decide_inner(rules, turn, inner, memory),
        Inner::Answered(result) => Action::Act(Act { call: call.clone(), result: Some((**result).clone()) }),
        Inner::None if call.name == controls::DONE => calls::decide(rules, &turn.reply.calls, turn.observed),
        Inner::None if call.name != tool => {
            Action::Refuse(format!("your only tool is `{tool}`; use the others through it"))
        }
        Inner::None => calls::arguments(call)
            .map_or_else(Action::Refuse, |_| Action::Act(Act { call: call.clone(), result: None })),
    }
}

fn decide_inner(rules: &Rules, turn: &OpenTurn, inner: &ToolCall, memory: &Memory) -> Action {
    if inner.name == controls::READ_THREAD {
        return Action::Answer(thread(memory));
    }
    match calls::decide(rules, std::slice::from_ref(inner), 0) {
        // The fold can't find this answer in the reply, so it is always written out.
        Action::Done { read_as } => Action::Done { read_as: read_as.or_else(|| calls::answer(inner).ok()) },
        Action::Delegate(mut group) => {
            let children: usize = group.iter().map(|one| one.tasks.len()).sum();
            if turn.children + children > rules.wards.max_child_calls_per_turn as usize {
                return Action::Refuse(calls::too_many_children(rules));
            }
            for delegation in &mut group {
                (delegation.call, delegation.first_position) = (turn.observed, turn.children);
            }
            Action::Delegate(group)
        }
        other => other,
    }
}

/// What a medium gets for children: their answers whole, and an error for each that has none.
pub(super) fn answers(tool: &str, outcomes: &[(RunId, Outcome)]) -> Result<Value, String> {
    let answer = |outcome: &Outcome| match (outcome.status, outcome.reason) {
        (Status::Terminated, _) => Ok(outcome.result.clone()),
        (_, Some(reason)) => Err(format!("the child was truncated: {reason}")),
        _ => Err(format!("the child failed: {}", outcome.error.as_deref().unwrap_or_default())),
    };
    if let (false, [(_, only)]) = (tool == controls::CALL_AGENT_BATCH, outcomes) {
        return answer(only);
    }
    let failure = |outcome: &Outcome, error| json!({ "error": error, "status": outcome.status, "reason": outcome.reason, "result": outcome.result });
    Ok(outcomes
        .iter()
        .map(|(_, outcome)| answer(outcome).unwrap_or_else(|error| failure(outcome, error)))
        .collect())
}

fn thread(memory: &Memory) -> Value {
    let entry = |message: &Message| match message {
        Message::User(said) => json!({ "role": "user", "text": said.text }),
        Message::Assistant(reply) => json!({ "role": "assistant", "text": reply.text, "calls": reply.calls }),
        Message::Tool(result) => json!({ "role": "tool", "text": result.text, "is_error": result.is_error }),
    };
    memory.messages().iter().map(entry).collect()
}

impl Machine {
    pub(super) fn take_step(&mut self, moment: Moment, step: Step) {
        let Some(turn) = self.progress.open_turn() else { return };
        let (call, cut_at, observation) = match step {
            Step::Finished { observation, cut_at } => (None, cut_at, Some(observation)),
            Step::Call { .. } if turn.inner_calls >= MAX_CALLS_PER_TURN => (
                None,
                None,
                Some(Err(format!("stopped after {MAX_CALLS_PER_TURN} calls of tools in one turn"))),
            ),
            Step::Call { name, arguments } => {
                let outer = turn.reply.calls.get(turn.observed).map_or("", |call| &call.id);
                let id = format!("{outer}.{}", turn.inner_calls + 1);
                (Some(ToolCall::new(id, text::prefix(&name, 128), arguments.to_string())), None, None)
            }
        };
        self.record(Record::Stepped { moment, call, cut_at });
        if let Some(observation) = observation {
            self.observe(observation.map(Value::from));
        }
    }

    pub(super) fn answer_medium(&mut self, result: Result<Value, String>, children: usize) {
        self.record(Record::Answered { result: result.into(), children });
    }
}
