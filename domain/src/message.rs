//! What is said to a model and by it, in no provider's wire format.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attachment, Content, Memory, RunId, Schema, ToolSpecs};

/// One entry of an entity's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Message {
    /// An intent, or a word from the runtime.
    User(Content),
    /// What the model said.
    Assistant(Arc<Reply>),
    /// The result of one call. A reply's results follow it directly, in the order of its calls.
    Tool(Arc<ToolResult>),
}

impl Message {
    /// The message's text, without any tool calls.
    pub fn text(&self) -> &str {
        match self {
            Self::User(content) => &content.text,
            Self::Assistant(reply) => &reply.text,
            Self::Tool(result) => &result.text,
        }
    }

    /// The files that go with it.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::User(content) => &content.attachments,
            Self::Assistant(_) => &[],
            Self::Tool(result) => &result.attachments,
        }
    }

    /// The same, to change. A reply can have none.
    pub fn attachments_mut(&mut self) -> Option<&mut Vec<Attachment>> {
        match self {
            Self::User(content) => Some(&mut content.attachments),
            Self::Assistant(_) => None,
            Self::Tool(result) => Some(&mut Arc::make_mut(result).attachments),
        }
    }

    /// Replaces its text.
    pub fn set_text(&mut self, text: String) {
        match self {
            Self::User(content) => content.text = text.into(),
            Self::Assistant(reply) => Arc::make_mut(reply).text = text,
            Self::Tool(result) => Arc::make_mut(result).text = text,
        }
    }

    /// How many bytes of text the message holds, with tool calls, and each attachment as
    /// [so much text](Attachment::size).
    pub fn size(&self) -> usize {
        match self {
            Self::User(content) => content.size(),
            Self::Assistant(reply) => reply.size(),
            Self::Tool(result) => {
                result.call_id.len()
                    + result.text.len()
                    + result.attachments.iter().map(Attachment::size).sum::<usize>()
            }
        }
    }
}

/// One reply from a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Empty when the model only called tools.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The tools to run, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Why the model stopped.
    #[serde(default, skip_serializing_if = "Finish::is_complete")]
    pub finish: Finish,
    /// What the model reasoned, unless that is in `opaque`. It is no part of the answer, and is not sent back.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// What the provider wants back with this reply in later requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
    /// The log-probability of the answer in `text`, if the provider gave those of its tokens.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::json::optional_float"
    )]
    pub logprob: Option<f64>,
}

impl Reply {
    /// A reply of plain text.
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that calls one tool.
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// A reply that calls `done`.
    pub fn done(answer: impl Into<Value>) -> Self {
        Self::call("done", serde_json::json!({ "answer": answer.into() }))
    }

    /// Adds a call after those already there.
    #[must_use]
    pub fn and_call(mut self, tool: impl Into<String>, arguments: Value) -> Self {
        let id = format!("call_{}", self.calls.len() + 1);
        self.calls.push(ToolCall::new(id, tool, arguments.to_string()));
        self
    }

    /// Checks what every reply must hold to, whichever model it came from.
    pub fn validate(&self) -> Result<(), ReplyError> {
        if self.finish.is_complete() && self.calls.is_empty() && self.text.trim().is_empty() {
            return Err(ReplyError::Empty);
        }
        let mut ids = HashSet::new();
        match self.calls.iter().find(|call| self.calls.len() > 1 && !ids.insert(call.id.as_str())) {
            Some(repeat) => Err(ReplyError::RepeatedCallId(repeat.id.clone())),
            None => Ok(()),
        }
    }

    /// How many bytes of text and calls the reply holds.
    pub fn size(&self) -> usize {
        let calls = self.calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        self.text.len() + calls.sum::<usize>()
    }
}

/// A reply that no entity can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// There is nothing in it.
    #[error("the model replied with neither text nor tool calls")]
    Empty,
    /// Its results could not be told apart.
    #[error("the model gave two tool calls the same id, {0:?}")]
    RepeatedCallId(String),
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said all that it meant to.
    #[default]
    Complete,
    /// It reached the cap on a reply's length.
    Length,
    /// It refused, or the provider withheld the reply.
    ContentFilter,
    /// Its server read only part of the prompt, so the reply is not about all of it.
    PromptCut,
}

impl Finish {
    /// Whether the reply is whole.
    pub fn is_complete(&self) -> bool {
        *self == Self::Complete
    }
}

/// A provider's own data about a reply, such as signed reasoning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Opaque {
    /// Who may be sent it. An adapter leaves out data whose origin is not its own.
    pub origin: String,
    /// Kept and returned unchanged.
    pub data: Value,
}

impl Opaque {
    /// Tags `data` with its origin.
    pub fn new(origin: impl Into<String>, data: Value) -> Self {
        Self { origin: origin.into(), data }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique within its reply.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// As the model wrote them, so not always JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call whose arguments are still text.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// What the model is told that a call came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call that this answers.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// The output, or what went wrong.
    pub text: String,
    /// The files that the tool shows the model.
    pub attachments: Vec<Attachment>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Whether it gives way to a short reference once the model has replied to it.
    pub(crate) is_ephemeral: bool,
}

impl ToolResult {
    /// The result of `call`.
    pub fn new(call: &ToolCall, text: impl Into<String>, is_error: bool) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            text: text.into(),
            attachments: Vec::new(),
            is_error,
            is_ephemeral: false,
        }
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Matches `^[A-Za-z_][A-Za-z0-9_-]{0,63}$`, which every provider accepts.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// All that a model is shown for one turn. Cheap to clone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The run that is asking.
    pub run: RunId,
    /// Opens every request, unchanged.
    pub system: Option<Arc<str>>,
    /// The history, oldest first. It begins with an intent.
    pub messages: Arc<Vec<Message>>,
    /// The tools on offer.
    pub tools: ToolSpecs,
    /// What the answer must match. `done` among the tools already asks for it.
    pub output_schema: Option<Schema>,
}

impl Prompt {
    /// A prompt with no system message and no tools.
    pub fn new(run: RunId, messages: Vec<Message>) -> Self {
        Self {
            run,
            system: None,
            messages: Arc::new(messages),
            tools: ToolSpecs::default(),
            output_schema: None,
        }
    }

    /// A prompt of what an entity remembers, with no system message.
    pub fn of(run: RunId, memory: &Memory, tools: ToolSpecs) -> Self {
        Self { run, system: None, messages: Arc::clone(memory.messages()), tools, output_schema: None }
    }

    /// The first user message.
    pub fn intent(&self) -> &str {
        self.messages.iter().find(|message| matches!(message, Message::User(_))).map_or("", Message::text)
    }

    /// The results of every call so far, oldest first.
    pub fn results(&self) -> impl DoubleEndedIterator<Item = &ToolResult> {
        self.messages.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(&**result),
            Message::User(_) | Message::Assistant(_) => None,
        })
    }

    /// The files of every message, oldest first.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.messages.iter().flat_map(Message::attachments)
    }

    /// Whether the tool `name` is on offer.
    pub fn offers(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}
