//! What subscribers hear while work goes on.

use std::sync::Arc;

use crate::{InboxMessage, Reply, RunId, RunResult, Usage, Waiting};

/// Something that happened to one run. [`RunId::parent`] places it in its tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The run that it happened to.
    pub run_id: RunId,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// An event of `run_id`.
    pub fn new(run_id: RunId, kind: EventKind) -> Self {
        Self { run_id, kind }
    }
}

/// What can happen to a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// An entity began on an intent, or took it up again.
    Started { agent: Arc<str>, intent: Arc<str> },
    /// Its model wrote this much more of a reply. What came before an `AttemptFailed` is void.
    Text { delta: String },
    /// Its model replied.
    Replied { turn: u32, reply: Arc<Reply>, usage: Usage },
    /// A request to its model failed, and may be tried again.
    AttemptFailed { error: String },
    /// A tool began to run for it.
    ToolStarted { call_id: String, name: String, arguments: String },
    /// That tool returned.
    ToolEnded { call_id: String, name: String, text: String, is_error: bool },
    /// It has read a message.
    Received(InboxMessage),
    /// Its older turns were folded into this summary.
    Folded { summary: String },
    /// It panicked, and is being rebuilt from the loom.
    Restarted { panic: String },
    /// It can't go on for now, and has left memory. It starts again when its wait is over.
    Parked(Waiting),
    /// It ended.
    Ended(Arc<RunResult>),
}
