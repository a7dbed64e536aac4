//! Keeps a key that a server repeats in a reply out of answers and the loom.

use convoke_domain::{ProviderSettings, REDACTED, Reply};
use secrecy::ExposeSecret;
use serde_json::Value;

/// A shorter key is a placeholder such as `ollama`, which an answer may well contain.
const SHORTEST_KEY: usize = 16;

pub(crate) fn hide_key(reply: &mut Reply, provider: &ProviderSettings) {
    let key = provider.api_key.as_ref().map(|key| key.expose_secret().trim());
    let Some(key) = key.filter(|key| key.len() >= SHORTEST_KEY) else { return };
    let arguments = reply.calls.iter_mut().map(|call| &mut call.arguments);
    for text in arguments.chain([&mut reply.text, &mut reply.reasoning]).filter(|text| text.contains(key)) {
        *text = text.replace(key, REDACTED);
    }
    // It may be signed, so it can be dropped but not edited.
    reply.opaque.take_if(|opaque| holds(&opaque.data, key));
}

fn holds(data: &Value, key: &str) -> bool {
    match data {
        Value::String(text) => text.contains(key),
        Value::Array(items) => items.iter().any(|item| holds(item, key)),
        Value::Object(fields) => fields.values().any(|field| holds(field, key)),
        _ => false,
    }
}
