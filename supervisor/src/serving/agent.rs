//! An agent as a tool.

use std::collections::HashMap;

use convoke_actors::Agent;
use convoke_domain::{Event, EventKind, MemorySize, RunResult};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Answer, call::CallContext};
use crate::{Cast, Convoke, Entity};

/// A connection's persistent agents, by id.
pub(super) type Entities = Mutex<HashMap<String, Entity>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    prompt: String,
    conversation: Option<String>,
}

pub(super) fn schema(is_persistent: bool) -> Value {
    let without =
        if is_persistent { "it remembers your earlier calls on this connection" } else { "it starts afresh" };
    let conversation =
        format!("A name under which to begin or continue a conversation. Without one, {without}.");
    json!({
        "type": "object",
        "properties": {
            "prompt": { "type": "string", "description": "The whole task, with all that it needs to know." },
            "conversation": { "type": "string", "description": conversation },
        },
        "required": ["prompt"],
    })
}

pub(super) async fn ask(
    convoke: &Convoke,
    entities: &Entities,
    id: &str,
    arguments: Value,
    context: &CallContext,
) -> Answer {
    let arguments = match Arguments::deserialize(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            return Answer::error(format!(
                "bad arguments: {error}. An agent takes `prompt` and, optionally, `conversation`, both strings"
            ));
        }
    };
    let mut cast = match convoke.agent(id).await {
        Ok(agent) => cast(convoke, entities, &agent, arguments).await,
        Err(error) => return Answer::error(error),
    };
    let mut events = cast.subscribe();
    let mut run = std::pin::pin!(context.run_to_end(cast));
    loop {
        tokio::select! {
            ended = &mut run => return ended.map_or_else(Answer::error, |result| answer(id, &result)),
            Some(event) = events.next() => doing(event).into_iter().for_each(|doing| context.report(doing)),
        }
    }
}

async fn cast(convoke: &Convoke, entities: &Entities, agent: &Agent, arguments: Arguments) -> Cast {
    let Arguments { prompt, conversation } = arguments;
    match (conversation.filter(|name| !name.trim().is_empty()), agent.memory_size()) {
        (Some(name), _) => convoke.conversation(agent, &name).send(prompt),
        (None, MemorySize::Persistent(_)) => {
            let mut entities = entities.lock().await;
            entities.entry(agent.id().to_owned()).or_insert_with(|| convoke.summon(agent)).send(prompt)
        }
        (None, _) => convoke.cast(agent, prompt),
    }
}

/// Names only: a client may log its progress, so prompts and arguments stay out of it.
fn doing(event: Event) -> Option<String> {
    match event.kind {
        EventKind::Started { agent, .. } => Some(format!("{agent} is working")),
        EventKind::ToolStarted { name, .. } => Some(format!("running {name}")),
        EventKind::ToolEnded { name, .. } => Some(format!("waiting for the model, after {name}")),
        EventKind::AttemptFailed { .. } => Some("a model call failed, and may be tried again".to_owned()),
        _ => None,
    }
}

fn answer(id: &str, result: &RunResult) -> Answer {
    let text = result.text_with_diff();
    if result.is_terminated() {
        let trouble = result.warning.clone().or_else(|| result.failures_below());
        let note = trouble.map(|trouble| format!("\n\n[In run {}, {trouble}]", result.run_id));
        return Answer {
            text: text.into_owned() + &note.unwrap_or_default(),
            is_error: !result.is_success(),
        };
    }
    let reason = result.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let why =
        result.error.as_ref().or(result.detail.as_ref()).map(|why| format!(": {why}")).unwrap_or_default();
    let so_far = if text.is_empty() { String::new() } else { format!("\n\nSo far:\n{text}") };
    Answer::error(format!(
        "`{id}` did not finish. Run {} {}{reason}{why}{so_far}",
        result.run_id, result.status
    ))
}
