//! An agent as a tool.

use convoke_config::Config;
use convoke_domain::{MemorySize, RunResult};
use convoke_supervisor::jobs::{RunOrder, Upload};
use serde::Deserialize;
use serde_json::{Value, json};

use super::session::Answer;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    prompt: String,
    conversation: Option<String>,
    attachments: Option<Vec<String>>,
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
            "attachments": {
                "type": "array",
                "items": { "type": "string" },
                "description": "Images and documents for it to see: paths in the project, or data: URLs.",
            },
        },
        "required": ["prompt"],
    })
}

/// `connection` names the conversation that a persistent agent has with this client.
pub(super) fn order(
    config: &Config,
    id: &str,
    arguments: Value,
    connection: &str,
) -> Result<RunOrder, Answer> {
    let Arguments { prompt, conversation, attachments } = Arguments::deserialize(arguments).map_err(|error| {
        Answer::error(format!(
            "bad arguments: {error}. An agent takes `prompt` and, optionally, `conversation`, both strings, and a list of `attachments`"
        ))
    })?;
    let is_persistent =
        config.agent(id).is_ok_and(|agent| matches!(agent.memory_size, MemorySize::Persistent(_)));
    let conversation =
        conversation.filter(|name| !name.trim().is_empty()).or(is_persistent.then(|| connection.to_owned()));
    let uploads = Upload::listed(attachments.unwrap_or_default());
    Ok(RunOrder { agent: Some(id.to_owned()), intent: prompt, conversation, uploads, ..RunOrder::default() })
}

pub(super) fn answer(id: &str, result: &RunResult) -> Answer {
    let text = result.text_with_diff();
    if result.is_terminated() {
        let trouble = result.warning.clone().or_else(|| result.failures_below());
        let note = trouble.map(|trouble| format!("\n\n[In run {}, {trouble}]", result.run_id));
        return Answer {
            text: text.into_owned() + &note.unwrap_or_default(),
            is_error: !result.is_success(),
            shown: Vec::new(),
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
