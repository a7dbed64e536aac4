//! A thread in the chat format that fine-tuning takes.

use serde_json::{Value, json};

use crate::{Thread, Turn, controls, machine::DELIVERED};

const NO_RESULT: &str = "This call has no result, because the run ended first.";

/// The `messages` and `tools` of one entity's thread, ending with its last good reply. `None` if its run has none.
pub fn example(Thread { run, identity, turns, .. }: &Thread) -> Option<Value> {
    let turns = &turns[..=turns.iter().rposition(|turn| turn.run == *run && is_good(turn))?];
    let instructions = turns.first().and_then(|turn| turn.history.as_ref()?.instructions.as_ref());
    let opening = identity.system_message.iter().chain(&identity.context).chain(instructions);
    let opening: Vec<&str> = opening.map(|text| &**text).collect();
    let mut messages = Vec::new();
    if !opening.is_empty() {
        messages.push(said("system", &opening.join("\n\n")));
    }
    turns.iter().for_each(|turn| add(&mut messages, turn));
    while messages.pop_if(|last| last["role"] != "assistant").is_some() {}
    let tools = identity.tools.iter().map(|tool| json!({ "type": "function", "function": tool }));
    Some(json!({ "messages": messages, "tools": Value::from_iter(tools) }))
}

/// Whether a model should learn from the reply: it was not cut short, and not sent back.
fn is_good(turn: &Turn) -> bool {
    let is_refused = turn.observation.iter().any(|seen| seen.is_error && seen.call.name == controls::DONE);
    turn.reply.finish.is_complete() && turn.reminder.is_none() && !is_refused
}

fn add(messages: &mut Vec<Value>, turn: &Turn) {
    let earlier = turn.history.iter().flat_map(|history| &history.messages);
    messages.extend(earlier.map(|remark| said(remark.role(), remark.text())));
    messages.extend(turn.intent.iter().map(|intent| said("user", intent)));
    messages.extend(turn.messages.iter().map(|message| said("user", &message.shown(None))));
    // Those of a reply that was cut short may be half written, and were never run.
    let calls = if turn.reply.finish.is_complete() { turn.reply.calls.as_slice() } else { &[] };
    let mut reply = said("assistant", &turn.reply.text);
    if !calls.is_empty() {
        if turn.reply.text.is_empty() {
            reply["content"] = Value::Null;
        }
        reply["tool_calls"] = (calls.iter())
            .map(|call| {
                json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } })
            })
            .collect();
    }
    if !is_good(turn) {
        // It stays as context for the replies after it, and is not trained on.
        reply["weight"] = 0.into();
    }
    messages.push(reply);
    for (position, call) in calls.iter().enumerate() {
        let content = match turn.observation.get(position).map(|observed| &observed.result) {
            Some(_) if turn.terminated && position + 1 == turn.observation.len() => DELIVERED,
            result => result.and_then(Value::as_str).unwrap_or(NO_RESULT),
        };
        messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": content }));
    }
    messages.extend(turn.reminder.iter().map(|reminder| said("user", reminder)));
}

fn said(role: &str, content: &str) -> Value {
    json!({ "role": role, "content": content })
}
