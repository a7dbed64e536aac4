//! A message, whether it came whole or was put together from a stream.

use convoke_domain::{Finish, Usage};
use serde_json::{Map, Value};

use crate::{
    Billing, Completion, ErrorKind, ModelError,
    http::{Endpoint, Fault},
    lenient::{count, says_something},
    openai::billed,
    turns::Draft,
};

/// Reads `message` into `draft`. Its thinking is bound to `prefix`.
pub(super) fn read(
    message: &Value,
    mut draft: Draft,
    endpoint: &Endpoint,
    origin: &str,
    prefix: String,
) -> Result<Completion, ModelError> {
    if let Some(error) = message.get("error").filter(|error| says_something(error)) {
        return Err(endpoint.refused(&Fault::of_json(200, error)));
    }
    let finish = match message["stop_reason"].as_str() {
        // A paused turn is unfinished, so it is no answer.
        Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => Finish::Length,
        Some("refusal") => Finish::ContentFilter,
        // Anthropic says to discard such a reply, and not to run its calls.
        Some(reason @ "schema_enforcement_failed") => {
            let did = format_args!("broke off its reply, with the reason `{reason}`");
            return Err(billed(endpoint.error(ErrorKind::Interrupted, did), usage(&message["usage"])));
        }
        _ => Finish::Complete,
    };
    let blocks = message["content"].as_array();
    if blocks.is_none() && finish.is_complete() {
        let did = format_args!("sent a reply with no content: {message}");
        return Err(endpoint.error(ErrorKind::Server, did).with_billing(Billing::Unknown));
    }
    for block in blocks.into_iter().flatten() {
        match (block["type"].as_str(), block["text"].as_str(), block["name"].as_str()) {
            (Some("text"), Some(text), _) => draft.text(text, Map::new()),
            (Some("tool_use"), _, Some(name)) => draft.call(&block["id"], name, &block["input"], Map::new()),
            (Some("text" | "tool_use") | None, ..) => {
                let did = format_args!("sent a block that can't be read: {block}");
                return Err(endpoint.error(ErrorKind::InvalidReply, did));
            }
            _ => draft.own(block.clone()),
        }
    }
    let mut completion =
        Completion::new(draft.finish(finish, origin, Some(prefix)), usage(&message["usage"]));
    completion.response_id = message["id"].as_str().map(str::to_owned);
    completion.response_model = message["model"].as_str().map(str::to_owned);
    Ok(completion)
}

fn usage(counts: &Value) -> Usage {
    let (read, written) =
        (count(&counts["cache_read_input_tokens"]), count(&counts["cache_creation_input_tokens"]));
    let input = count(&counts["input_tokens"]).saturating_add(read).saturating_add(written);
    let mut usage = Usage::new(input, count(&counts["output_tokens"]));
    (usage.cached_tokens, usage.cache_write_tokens) = (read, written);
    usage.reasoning_tokens = count(&counts["output_tokens_details"]["thinking_tokens"]);
    usage
}
