//! Keeps a key that a server repeats in a reply out of answers and the loom.

use std::borrow::Cow;

use convoke_domain::{ProviderSettings, REDACTED, Reply};
use secrecy::ExposeSecret;
use serde_json::Value;

/// A shorter key is a placeholder such as `ollama`, which an answer may well contain.
const SHORTEST_KEY: usize = 16;

pub(crate) fn hide_key(reply: &mut Reply, provider: &ProviderSettings) {
    let Some(key) = key_of(provider) else { return };
    let arguments = reply.calls.iter_mut().map(|call| &mut call.arguments);
    for text in arguments.chain([&mut reply.text, &mut reply.reasoning]).filter(|text| text.contains(key)) {
        *text = text.replace(key, REDACTED);
    }
    // It may be signed, so it can be dropped but not edited.
    reply.opaque.take_if(|opaque| holds(&opaque.data, key));
}

/// For a reply that is stored before it is read.
pub(crate) fn without_key<'a>(json: &'a str, provider: &ProviderSettings) -> Cow<'a, str> {
    key_of(provider)
        .filter(|key| json.contains(key))
        .map_or(json.into(), |key| json.replace(key, REDACTED).into())
}

fn key_of(provider: &ProviderSettings) -> Option<&str> {
    provider.api_key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| key.len() >= SHORTEST_KEY)
}

fn holds(data: &Value, key: &str) -> bool {
    match data {
        Value::String(text) => text.contains(key),
        Value::Array(items) => items.iter().any(|item| holds(item, key)),
        Value::Object(fields) => fields.values().any(|field| holds(field, key)),
        _ => false,
    }
}
