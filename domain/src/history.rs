//! Earlier messages that a client supplies, for a run to continue.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Content, Message, Reply};

/// What a client that keeps its own conversation sent along with an intent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct History {
    /// Follows the agent's system message and context. Children are not given it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Arc<str>>,
    /// What was said before the intent, oldest first.
    #[serde(default)]
    pub messages: Vec<Remark>,
}

/// One message of a [`History`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remark {
    /// What the person said.
    User(Arc<str>),
    /// What they were answered.
    Assistant(Arc<str>),
}

impl History {
    /// `None` if there is nothing in it.
    #[doc(hidden)]
    pub fn of(instructions: &[String], messages: Vec<Remark>) -> Option<Self> {
        let instructions = (!instructions.is_empty()).then(|| instructions.join("\n\n").into());
        Some(Self { instructions, messages }).filter(|history| *history != Self::default())
    }
}

impl Remark {
    /// Who said it, as JSON names them.
    pub fn role(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Assistant(_) => "assistant",
        }
    }

    /// What was said.
    pub fn text(&self) -> &str {
        let (Self::User(text) | Self::Assistant(text)) = self;
        text
    }

    pub(crate) fn message(&self) -> Message {
        match self {
            Self::User(text) => Message::User(Content::parse(Arc::clone(text))),
            Self::Assistant(text) => Message::Assistant(Arc::new(Reply::say(&**text))),
        }
    }
}
