//! What the loom keeps of a run. An entity's state is the fold of these, in order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Attachment, FileChange, History, InboxMessage, Moment, Reply, RunId, Spend, Tier, ToolCall, ToolNote,
    Usage, usage::is_default,
};

/// One fact about a run, written before anything is done about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The run goes on from a conversation that its client has kept. No record comes before this one.
    Seeded(Arc<History>),
    /// A request under a budget is about to be sent. It counts at this amount until it is settled.
    Reserved { amount: Spend },
    /// A request brought no usable reply, and is known to have cost `usage`.
    Settled { reserved: Spend, usage: Usage },
    /// The model replied, which begins a turn.
    Replied(Utterance),
    /// The latest reply, or the prompt that it answered, was cut short, and it is asked for again.
    Retracted,
    /// The results from this position on, which no reply has seen, are set aside to try failed children again.
    Reopened { call: usize },
    /// The current call has started this child, which works in the background.
    Spawned { child: RunId },
    /// The current call sends this to a child, or with none to the parent. The loom delivers it in the same transaction.
    Sent { to: Option<RunId>, text: String },
    /// The model is shown this message next. One that `restarts` an entity which had ended begins a new intent.
    Received { message: InboxMessage, restarts: bool },
    /// The current call tells the model that these children have ended.
    Reported { children: Vec<RunId> },
    /// Someone has answered for the current call. The next record says how.
    Decided { by: String },
    /// The current call's tool noted this.
    Noted(ToolNote),
    /// The entity parked with this much of its `timeout` used.
    Worked { ms: u64 },
    /// A person has allowed the call at this position.
    Approved { call: usize },
    /// The call that is under way changed a file.
    Changed(FileChange),
    /// This child is now the latest run of the entity's `dispatch_agent`.
    Dispatched { child: RunId },
    /// The call at this position has side effects, and is about to run.
    CallBegan { call: usize },
    /// The call at this position came to this.
    Observed {
        call: usize,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
        #[serde(default, skip_serializing_if = "is_default")]
        is_error: bool,
        /// Whether the model is shown it only once.
        #[serde(default, skip_serializing_if = "is_default")]
        is_ephemeral: bool,
    },
    /// The call at this position is a well-formed `done`.
    Done {
        call: usize,
        /// The answer, where it is not what the reply's call gave: a schema read it otherwise, or a medium gave it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        read_as: Option<Value>,
    },
    /// The medium took a step in the current call, and now waits on `call` or has finished.
    Stepped {
        moment: Moment,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<ToolCall>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cut_at: Option<u64>,
    },
    /// The call that the medium was waiting on came to this, by way of so many children.
    Answered {
        result: Arc<Result<Value, String>>,
        #[serde(default, skip_serializing_if = "is_default")]
        children: usize,
    },
    /// The messages before `cut`, apart from the intent, give way to `summary`.
    Folded {
        cut: usize,
        summary: String,
        usage: Usage,
        #[serde(default, skip_serializing_if = "is_default")]
        reserved: Spend,
    },
    /// The records before this were copied from `from`, up to its turn `turn`. A new intent may follow them.
    Forked {
        from: RunId,
        turn: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        intent: Option<Arc<str>>,
    },
    /// A reply of plain text did not end the entity, and the model was told why.
    Reminded {
        text: String,
        /// Whether it was an answer that its schema refused.
        #[serde(default, skip_serializing_if = "is_default")]
        is_refusal: bool,
    },
    /// Someone scored this turn, at any time after it. A later score replaces it.
    Rewarded {
        turn: u32,
        #[serde(deserialize_with = "crate::json::float")]
        value: f64,
    },
}

/// A model's reply, and what it took to get it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Utterance {
    /// What was said.
    pub reply: Arc<Reply>,
    /// The model that answered.
    pub model: String,
    /// Whether that was a fallback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_fallback: bool,
    /// The tier that it was billed in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tier: Tier,
    /// Of the attempt that succeeded.
    pub usage: Usage,
    /// The reservation that `usage` replaces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved: Spend,
    /// The cap that the request carried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    /// From first asking to the reply, waits and retries included. Rounded up.
    pub duration_ms: u64,
}
