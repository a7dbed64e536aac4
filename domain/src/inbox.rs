//! Messages to an entity that is at work.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::RunId;

/// A message, from when it is sent until its entity has recorded it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InboxMessage {
    /// Its place among the unread ones.
    pub number: u32,
    /// Who sent it.
    pub from: Sender,
    /// What it says.
    pub text: String,
}

/// Who sent a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sender {
    /// The entity that spawned this one.
    Parent,
    /// One of its children.
    Child(RunId),
    /// A person, by name.
    Person(String),
}

impl InboxMessage {
    /// The most that one message may hold.
    pub const MAX_BYTES: usize = 64 << 10;
    /// How many may be unread by one entity.
    pub const MAX_UNREAD: u32 = 64;

    /// A message as the loom has it.
    pub fn new(number: u32, from: Sender, text: String) -> Self {
        Self { number, from, text }
    }

    /// What is wrong with `text` as a message, if anything is.
    pub fn check(text: &str) -> Result<(), &'static str> {
        match text.len() {
            _ if text.trim().is_empty() => Err("the message is empty"),
            ..=Self::MAX_BYTES => Ok(()),
            _ => Err("the message is longer than 64 KiB"),
        }
    }

    /// Whether it starts an entity that has ended. A child's does not, or two entities could keep each other going for ever.
    pub fn restarts(&self) -> bool {
        !matches!(self.from, Sender::Child(_))
    }

    /// As a model is shown it. `name` is the sender's, if that is a child with one.
    pub(crate) fn shown(&self, name: Option<&str>) -> String {
        let from = match &self.from {
            Sender::Parent => "the agent that gave you this task".to_owned(),
            Sender::Child(id) => format!("your child `{}`", name.unwrap_or(id.as_str())),
            Sender::Person(_) => "the person that you work for".to_owned(),
        };
        format!("[Message from {from}]\n{}", self.text)
    }
}

impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parent => f.write_str("its parent"),
            Self::Child(id) => write!(f, "its child {id}"),
            Self::Person(name) => f.write_str(name),
        }
    }
}
