//! The loom as its readers see it: a tree of turns.

use std::{sync::Arc, time::SystemTime};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{History, Identity, InboxMessage, Reply, RunId, Status, ToolCall, Usage, usage::is_default};

/// One reply of a model, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// Unique in the loom.
    pub id: String,
    /// The entity's turn before, or else the turn that spawned the entity.
    pub parent_id: Option<String>,
    /// The run that it is part of.
    pub run: RunId,
    /// The entity, named by its first run.
    pub entity: RunId,
    /// Its number in its run, from 1.
    pub sequence: u32,
    /// What a client sent to come before the intent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Arc<History>>,
    /// The intent that it is the first reply to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<Arc<str>>,
    /// The folds of older turns that came just before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folds: Vec<Summary>,
    /// The messages that came just before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<InboxMessage>,
    /// What the model said.
    pub reply: Arc<Reply>,
    /// The reply's calls that have results, in order.
    pub observation: Vec<Observation>,
    /// What the model was told when a reply of plain text did not end the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reminder: Option<String>,
    /// The model that answered.
    pub model: String,
    /// Whether that was a fallback of the agent's model.
    #[serde(skip_serializing_if = "is_default")]
    pub is_fallback: bool,
    /// Of the reply. A copied turn cost nothing.
    pub usage: Usage,
    /// From first asking to the reply, rounded up.
    pub duration_ms: u64,
    /// When the reply was recorded.
    #[serde(serialize_with = "rfc3339")]
    pub timestamp: SystemTime,
    /// Whether it gave the answer.
    pub terminated: bool,
    /// Whether the run was truncated after it.
    pub truncated: bool,
    /// The latest reward that it was given.
    pub reward: Option<f64>,
    /// In a fork, the id of the turn that this is a copy of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied_from: Option<String>,
    /// What its agent was, if that has changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Arc<Identity>>,
    #[serde(skip)]
    pub(crate) position: u64,
}

/// A call with its whole result, however little of that the model still sees.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Observation {
    /// What was asked for.
    pub call: ToolCall,
    /// The text that the model was given, the value that a medium was given, or the answer of `done`.
    /// It is null for a medium's call that was stopped part of the way.
    pub result: Value,
    /// Whether the call failed.
    pub is_error: bool,
    /// Who approved, refused or answered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    /// The calls that a medium made to carry this one out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inner: Vec<Observation>,
}

/// A path from the loom's root to a run's last turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// The run that it ends in.
    pub run: RunId,
    /// Where that run stands.
    pub status: Status,
    /// That run's agent.
    pub identity: Identity,
    /// Oldest first. Each is the parent of the next.
    pub turns: Vec<Turn>,
}

impl Turn {
    /// The id of turn `sequence` of `run`.
    pub(crate) fn id_of(run: &RunId, sequence: u32) -> String {
        format!("{run}:{sequence}")
    }

    #[doc(hidden)]
    pub fn sort_as_recorded(turns: &mut [Self]) {
        turns.sort_by_key(|turn| turn.position);
    }
}

impl Thread {
    #[doc(hidden)]
    pub fn new(run: RunId, status: Status, identity: Identity, turns: Vec<Turn>) -> Self {
        Self { run, status, identity, turns }
    }
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time))
}

/// What old turns gave way to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// What the model was shown in their place.
    pub text: String,
    /// Of the call that wrote it.
    pub usage: Usage,
}
