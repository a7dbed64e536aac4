//! The `messages` of a request.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

use convoke_domain::{Message, Reply, ToolCall};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::dialect::Dialect;
use crate::{
    Request, calls,
    openai::Explicit,
    pieces::{self, DataUrl, Piece},
};

/// Said for the model where a server wants it to speak between a tool and the user.
const BRIDGE: &str = "Noted.";
static NO_REASONING: Value = Value::String(String::new());

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Entry<'a> {
    System {
        content: Content<'a>,
    },
    User {
        content: Content<'a>,
    },
    #[serde(rename = "user")]
    UserWithFiles {
        content: Vec<Part<'a>>,
    },
    Assistant(Said<'a>),
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Content<'a>,
    },
}

pub(super) struct Content<'a> {
    text: Cow<'a, str>,
    /// Where a cached prefix ends, in Anthropic's way and in OpenAI's.
    ends_cached_prefix: bool,
    breakpoint: Option<Explicit>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
}

#[derive(Serialize)]
pub(super) struct Image<'a> {
    url: DataUrl<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'static str>,
}

#[derive(Serialize)]
pub(super) struct File<'a> {
    filename: String,
    file_data: DataUrl<'a>,
}

#[derive(Default, Serialize)]
pub(super) struct Said<'a> {
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: Cow<'a, str>,
}

/// Opaque data is sent only if it is from `origin`.
pub(super) fn entries<'a>(
    request: &'a Request,
    system: Option<Cow<'a, str>>,
    dialect: Dialect,
    origin: &str,
    breakpoint: Option<Explicit>,
) -> Vec<Entry<'a>> {
    let (messages, model) = (&request.prompt.messages, &request.settings.name);
    let is_mistral = messages.len() > 1 && dialect.has_mistral_rules(model);
    let marks_cache = dialect.needs_cache_markers(model);
    let mut entries = Vec::with_capacity(messages.len() + 1);
    entries.extend(system.map(|text| Entry::System {
        content: Content { text, ends_cached_prefix: marks_cache, breakpoint },
    }));
    for (index, message) in messages.iter().enumerate() {
        // Writing to the cache costs extra, and most intents of a batch are never sent a second time.
        let ends_cached_prefix = marks_cache && index > 0 && index + 1 == messages.len();
        let content = Content { text: message.text().into(), ends_cached_prefix, breakpoint: None };
        let entry = match message {
            Message::Assistant(reply) => Entry::Assistant(Said::new(reply, dialect, origin, is_mistral)),
            Message::Tool(result) => Entry::Tool { tool_call_id: id(&result.call_id, is_mistral), content },
            said if said.attachments().is_empty() => Entry::User { content },
            said => {
                Entry::UserWithFiles { content: parts(pieces::of(said.text(), said.attachments()), dialect) }
            }
        };
        let shown = parts(pieces::shown_by_tools(messages, index), dialect);
        for entry in
            [entry].into_iter().chain((!shown.is_empty()).then_some(Entry::UserWithFiles { content: shown }))
        {
            let is_user = matches!(entry, Entry::User { .. } | Entry::UserWithFiles { .. });
            if is_mistral && is_user && matches!(entries.last(), Some(Entry::Tool { .. })) {
                entries.push(Entry::Assistant(Said { content: Some(BRIDGE), ..Said::default() }));
            }
            entries.push(entry);
        }
    }
    entries
}

fn parts<'a>(pieces: impl Iterator<Item = Piece<'a>>, dialect: Dialect) -> Vec<Part<'a>> {
    let detail = dialect.is_openai().then_some(pieces::DETAIL);
    let part = |piece| match piece {
        Piece::Text(text) => Part::Text { text },
        Piece::Image(image) => Part::ImageUrl { image_url: Image { url: DataUrl(image), detail } },
        Piece::Pdf(pdf) => {
            Part::File { file: File { filename: pieces::pdf_name(pdf), file_data: DataUrl(pdf) } }
        }
    };
    pieces.map(part).collect()
}

impl<'a> Said<'a> {
    fn new(reply: &'a Reply, dialect: Dialect, origin: &str, is_mistral: bool) -> Self {
        let own = reply.opaque.as_ref().filter(|opaque| opaque.origin == origin);
        let kept = |name: &str| own.and_then(|opaque| opaque.data.get(name));
        let call = |call: &'a ToolCall| Call {
            id: id(&call.id, is_mistral),
            function: Function { name: calls::name(&call.name), arguments: calls::arguments_text(call) },
            extra_content: kept("extra_content").and_then(|by_id| by_id.get(&call.id)),
        };
        // DeepSeek wants the field with every call, even one that another model made.
        let needs_reasoning = dialect == Dialect::DeepSeek && !reply.calls.is_empty();
        Self {
            content: (!reply.text.is_empty() || reply.calls.is_empty()).then_some(&reply.text),
            tool_calls: reply.calls.iter().map(call).collect(),
            reasoning_content: kept("reasoning_content").or(needs_reasoning.then_some(&NO_REASONING)),
            reasoning_details: kept("reasoning_details"),
            reasoning: kept("reasoning"),
        }
    }
}

/// A call's id, or one that stands for it where the server would refuse it.
fn id(id: &str, is_mistral: bool) -> Cow<'_, str> {
    let is_short_and_plain = || id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !is_mistral || is_short_and_plain() {
        return id.into();
    }
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    format!("{:09x}", hasher.finish() >> 28).into()
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, marker) = match self.breakpoint {
            // A marker on empty text is refused.
            _ if self.text.is_empty() => return serializer.serialize_str(""),
            Some(breakpoint) => ("prompt_cache_breakpoint", json!(breakpoint)),
            None if self.ends_cached_prefix => ("cache_control", json!({ "type": "ephemeral" })),
            None => return serializer.serialize_str(&self.text),
        };
        json!([{ "type": "text", "text": self.text, name: marker }]).serialize(serializer)
    }
}
