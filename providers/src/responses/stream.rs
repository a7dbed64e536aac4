//! A streamed response. The reply is read from whole items where there are any, and otherwise from deltas, whose
//! index fields llama-server leaves out.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::reply::{Reader, Response};
use crate::{
    Billing, Completion, ModelError, TextListener,
    http::Fault,
    lenient::{lenient, says_something},
    openai::{Content, Replies},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "type", deserialize_with = "lenient")]
    kind: Option<String>,
    #[serde(deserialize_with = "lenient")]
    delta: String,
    #[serde(deserialize_with = "lenient")]
    output_index: u64,
    item: Option<Value>,
    response: Option<Response>,
    error: Value,
    /// Set where a gateway sends a whole reply as its one event.
    output: Option<IgnoredAny>,
}

/// A call that has been announced, and not yet sent whole.
struct OpenCall {
    index: u64,
    item: Value,
    arguments: String,
}

pub(super) async fn read(
    reader: &Reader<'_>,
    events: &mut Replies,
    listener: Option<&TextListener>,
) -> Result<Completion, ModelError> {
    let endpoint = reader.endpoint;
    let (mut items, mut text, mut has_begun) = (Vec::new(), String::new(), false);
    let mut open_calls = Vec::<OpenCall>::new();
    let completion = loop {
        let raw = events.next().await?.ok_or_else(|| endpoint.stopped_short())?;
        if raw.is_whole() {
            break reader.read(&raw.data)?;
        }
        let unpaid = |error: ModelError| if has_begun { error.with_billing(Billing::Unknown) } else { error };
        if !endpoint.is_content(&raw).map_err(unpaid)? {
            continue;
        }
        let event: Event = serde_json::from_str(&raw.data).map_err(|error| endpoint.garbled(&error))?;
        let kind = event.kind.as_deref().unwrap_or(&raw.name);
        if kind == "error" || says_something(&event.error) {
            return Err(unpaid(endpoint.refused(&Fault::of_body(200, raw.data.as_bytes()))));
        }
        if event.output.is_some() && event.kind.is_none() && !has_begun {
            break reader.read(&raw.data)?;
        }
        has_begun |= !event.delta.is_empty() || event.item.is_some();
        match kind.strip_prefix("response.") {
            Some("output_text.delta") => {
                listener.inspect(|listener| listener.hear(&event.delta));
                text.push_str(&event.delta);
            }
            Some("output_item.added") => {
                let call = event.item.filter(|item| item["type"] == "function_call");
                open_calls.extend(call.map(|item| OpenCall {
                    index: event.output_index,
                    item,
                    arguments: String::new(),
                }));
            }
            Some("function_call_arguments.delta") => {
                if let Some(call) = open_calls.iter_mut().rfind(|call| call.index == event.output_index) {
                    call.arguments.push_str(&event.delta);
                }
            }
            Some("output_item.done") => items.extend(event.item.map(|item| (event.output_index, item))),
            Some(status @ ("completed" | "done" | "incomplete" | "failed" | "cancelled")) => {
                let mut response = event.response.unwrap_or_default();
                if !matches!(status, "completed" | "done") {
                    status.clone_into(&mut response.status);
                }
                response.output = Some(output(response.output.unwrap_or_default(), items, open_calls, &text));
                break reader.completion(response)?;
            }
            _ => {}
        }
    };
    listener.filter(|_| text.is_empty()).inspect(|listener| listener.hear(&completion.reply.text));
    Ok(completion)
}

/// The fullest account of the output: some servers list it only at the end, and some only as it is written.
fn output(
    at_end: Vec<Value>,
    mut done: Vec<(u64, Value)>,
    open_calls: Vec<OpenCall>,
    text: &str,
) -> Vec<Value> {
    done.sort_by_key(|(index, _)| *index);
    let mut output: Vec<_> =
        if at_end.len() > done.len() { at_end } else { done.into_iter().map(|(_, item)| item).collect() };
    let has_text =
        |item: &Value| item["type"] == "message" && !Content::from(item["content"].clone()).text.is_empty();
    if !text.is_empty() && !output.iter().any(has_text) {
        let content = json!([{ "type": "output_text", "text": text }]);
        output.push(json!({ "type": "message", "role": "assistant", "content": content }));
    }
    if !output.iter().any(|item| item["type"] == "function_call") {
        output.extend(open_calls.into_iter().map(|OpenCall { mut item, arguments, .. }| {
            if !arguments.is_empty() {
                item["arguments"] = arguments.into();
            }
            item
        }));
    }
    output
}
