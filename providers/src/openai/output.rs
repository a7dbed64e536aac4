//! Native structured output, under OpenAI's rules for schemas.

use std::borrow::Cow;

use convoke_domain::{Reply, controls};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Request, TextListener, reasoning};

/// Keywords that strict mode takes, and that hold no schema.
const PLAIN_KEYWORDS: [&str; 16] = [
    "$schema",
    "additionalProperties",
    "const",
    "description",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maximum",
    "minItems",
    "minimum",
    "multipleOf",
    "pattern",
    "required",
    "title",
    "type",
];
const STRICT_FORMATS: [&str; 9] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];
const NOT_AT_THE_ROOT: [&str; 7] = ["$ref", "allOf", "anyOf", "const", "enum", "not", "oneOf"];

/// What one request asks its reply's text to be.
pub(crate) struct Output<'a> {
    request: &'a Request,
    /// Owned when it wraps the user's schema, since the root must be a plain object.
    schema: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
pub(crate) struct Format<'a> {
    name: &'static str,
    schema: &'a Value,
    strict: bool,
}

impl<'a> Output<'a> {
    pub(crate) fn of(request: &'a Request) -> Self {
        let schema = request.native_schema().map(|schema| {
            let root = schema.as_json();
            if root["type"] == "object" && NOT_AT_THE_ROOT.iter().all(|keyword| root.get(keyword).is_none()) {
                return Cow::Borrowed(root);
            }
            let mut wrapper = controls::done(Some(schema)).parameters;
            wrapper["additionalProperties"] = false.into();
            Cow::Owned(wrapper)
        });
        Self { request, schema }
    }

    pub(crate) fn format(&self) -> Option<Format<'_>> {
        self.schema.as_deref().map(|schema| Format { name: "answer", schema, strict: is_strict(schema) })
    }

    /// The system message. OpenAI shows its models the schema; other servers may only enforce it, or ignore it.
    pub(crate) fn system(&self, is_openai: bool) -> Option<Cow<'a, str>> {
        let system = self.request.prompt.system.as_deref();
        let Some(schema) = self.schema.as_ref().filter(|_| !is_openai) else { return system.map(Cow::from) };
        let opening = system.map(|system| format!("{system}\n\n")).unwrap_or_default();
        Some(format!("{opening}Answer with only JSON that matches this schema: {schema}").into())
    }

    /// Who hears the text as it arrives. A wrapped answer is heard once it is unwrapped.
    pub(crate) fn listener(&self) -> Option<&'a TextListener> {
        self.request.listener.as_ref().filter(|_| !self.is_wrapped())
    }

    /// Takes the answer out of its wrapper. Text of any other form is left for the loop to judge.
    pub(crate) fn take_answer(&self, reply: &mut Reply) {
        if !self.is_wrapped() {
            return;
        }
        reasoning::separate(reply, &self.request.prompt);
        // A server that ignores the format may put the wrapper in a code fence.
        let bare = reply.text.trim().trim_matches('`').trim_start_matches("json");
        let wrapper = serde_json::from_str::<Map<String, Value>>(bare).unwrap_or_default();
        if let Some(answer) = wrapper.get("answer").filter(|_| wrapper.len() == 1) {
            reply.text = answer.to_string();
        }
        if let Some(listener) = &self.request.listener {
            listener.hear(&reply.text);
        }
    }

    fn is_wrapped(&self) -> bool {
        matches!(self.schema, Some(Cow::Owned(_)))
    }
}

/// Whether strict mode would take `schema` as it is.
fn is_strict(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return false };
    if keywords.contains_key("$ref") {
        return keywords.len() == 1;
    }
    let is_of = |kind: &str| schema["type"] == kind || lists(&schema["type"], kind);
    let is_closed = || {
        let all_required = |fields: &Map<_, _>| fields.keys().all(|name| lists(&schema["required"], name));
        schema["additionalProperties"] == false && schema["properties"].as_object().is_some_and(all_required)
    };
    (keywords.contains_key("type") || keywords.contains_key("anyOf"))
        && (!is_of("object") || is_closed())
        && (!is_of("array") || keywords.contains_key("items"))
        && keywords.iter().all(|(keyword, value)| match keyword.as_str() {
            "properties" | "$defs" | "definitions" => {
                value.as_object().is_some_and(|named| named.values().all(is_strict))
            }
            "anyOf" => value.as_array().is_some_and(|options| options.iter().all(is_strict)),
            "items" => is_strict(value),
            "format" => STRICT_FORMATS.iter().any(|format| value == format),
            other => PLAIN_KEYWORDS.contains(&other),
        })
}

fn lists(list: &Value, name: &str) -> bool {
    list.as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}
