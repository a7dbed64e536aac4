//! The `content` of a message, which is a string, a part or a list of parts.

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct Content {
    pub(crate) text: String,
    pub(crate) refusal: String,
    pub(crate) reasoning: String,
}

impl From<Value> for Content {
    fn from(content: Value) -> Self {
        let mut read = Self::default();
        match content {
            Value::Null => {}
            Value::String(text) => read.text = text,
            Value::Array(parts) => parts.iter().for_each(|part| read.add_part(part)),
            part if part["type"].is_string() && part["text"].is_string() => read.add_part(&part),
            // Some servers parse an answer that is JSON.
            answer => read.text = answer.to_string(),
        }
        read
    }
}

impl Content {
    pub(crate) fn append(&mut self, more: &Self) {
        self.text.push_str(&more.text);
        self.refusal.push_str(&more.refusal);
        self.reasoning.push_str(&more.reasoning);
    }

    fn add_part(&mut self, part: &Value) {
        match part["type"].as_str() {
            Some("text" | "output_text") | None => add_text(&mut self.text, part),
            Some("refusal") => self.refusal.extend(part["refusal"].as_str()),
            Some("thinking" | "reasoning" | "reasoning_text") => add_text(&mut self.reasoning, part),
            Some(_) => {}
        }
    }
}

/// Adds the text that `value` is or holds, under any of the names that servers give it.
pub(crate) fn add_text(text: &mut String, value: &Value) {
    match value {
        Value::String(more) => text.push_str(more),
        Value::Array(parts) => parts.iter().for_each(|part| add_text(text, part)),
        Value::Object(fields) => {
            let inner = ["text", "value", "thinking", "summary"].iter().find_map(|name| fields.get(*name));
            inner.into_iter().for_each(|inner| add_text(text, inner));
        }
        _ => {}
    }
}
