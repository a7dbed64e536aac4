//! What Anthropic and Gemini have in common: turns that alternate, each a list of parts, some of them signed.

mod layout;
mod server;
mod thinking;

use serde_json::{Map, Value, json};

pub(crate) use self::{
    layout::{Draft, Layout, Part},
    server::Server,
    thinking::{Effort, version},
};

/// The parts that one side said in a row.
pub(crate) struct Turn {
    pub(crate) role: &'static str,
    pub(crate) parts: Vec<Value>,
}

/// Adds `part` to the last turn, or to a new one if that is the other side's.
pub(crate) fn push(turns: &mut Vec<Turn>, role: &'static str, part: Value) {
    match turns.last_mut().filter(|turn| turn.role == role) {
        Some(turn) => turn.parts.push(part),
        None => turns.push(Turn { role, parts: vec![part] }),
    }
}

/// The turns as JSON, with their parts under `key`.
pub(crate) fn to_json(turns: Vec<Turn>, key: &str) -> Value {
    let entry = |Turn { role, parts }| {
        let mut turn = json!({ "role": role });
        turn[key] = parts.into();
        turn
    };
    turns.into_iter().map(entry).collect()
}

/// Blank text is refused, and leaving it out could leave a turn empty.
pub(crate) fn never_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

/// A tool's parameters, which must be declared an object.
pub(crate) fn object_schema(parameters: &Value) -> Map<String, Value> {
    let mut schema = parameters.as_object().cloned().unwrap_or_default();
    schema.insert("type".to_owned(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    schema
}
