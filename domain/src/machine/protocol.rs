//! What goes into the machine, and what comes out.

use std::sync::Arc;

use serde_json::Value;

use super::{Fold, TeamCall};
use crate::{
    Attachment, Control, Decision, InboxMessage, Moment, Outcome, Reason, Record, RunId, Schema, Step, Task,
    ToolCall, Utterance, WaitingOn, Wards,
};

/// All that the loop needs to know about an agent.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Already composed with the parent's.
    pub wards: Wards,
    /// The tools that may be called, apart from `done`.
    pub tools: Arc<[ToolRule]>,
    /// The user's cap on a reply.
    pub max_tokens: Option<u32>,
    /// Whether every request carries a cap, even with no budget.
    pub provider_needs_cap: bool,
    /// The model's window.
    pub context_window: Option<u32>,
    /// Whether every reply must call a tool, whatever the wards say.
    pub requires_call: bool,
    /// What the answer must match.
    pub output_schema: Option<Schema>,
    /// The tools that wait for a person's yes.
    pub needs_approval: Arc<[String]>,
    /// The one tool that the model sees, when its medium is not conversation.
    pub medium: Option<Arc<str>>,
    /// The bytes of system message and tools that every request carries.
    pub fixed_bytes: usize,
    /// Past this many turns in the history, the older ones are folded.
    pub max_turns_in_context: Option<u32>,
}

impl Rules {
    pub(super) fn tool(&self, name: &str) -> Option<&ToolRule> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// What the loop needs to know about a tool.
#[derive(Clone, Debug, Default)]
pub struct ToolRule {
    /// What the model calls it.
    pub name: String,
    /// Whether it may run again when it is not known to have run.
    pub repeatable: bool,
    /// Whether it changes nothing.
    pub read_only: bool,
    /// Whether its result is shown only once.
    pub ephemeral: bool,
    /// Set if the loop itself carries its calls out.
    pub control: Option<Control>,
}

/// What just happened.
#[derive(Clone, Debug)]
pub enum Input {
    /// The entity is new, or was just rebuilt.
    Start,
    /// [`Effect::Ask`] brought this.
    Replied(Utterance),
    /// [`Effect::Call`] brought this output, or this error.
    Returned(Result<Value, String>),
    /// [`Effect::Call`] brought this output, and these files for the model to see.
    Showed(Value, Vec<Attachment>),
    /// [`Effect::Act`], at this moment, brought this.
    Stepped(Moment, Step),
    /// [`Effect::Summarise`] brought this, or no summary at all.
    Summarised(Fold, Option<Utterance>),
    /// The provider says that the history is too long, in these words.
    Overflowed(String),
    /// [`Effect::AskPerson`] brought this decision, from this person.
    Decided(Decision, String),
    /// [`Effect::Delegate`] brought these, one for each child, in order.
    ChildrenEnded(Vec<(RunId, Outcome)>),
    /// [`Effect::Delegate`] has started this child for `spawn_agent`, or could not.
    Spawned(Result<RunId, String>),
    /// There is room for the message of [`TeamCall::Send`].
    MaySend { to: Option<RunId>, text: String },
    /// Any other [`Effect::Team`] found these spawned children so.
    Found(Vec<(RunId, Outcome)>),
    /// [`Effect::ReadInbox`] brought these, oldest first.
    Received(Vec<InboxMessage>),
    /// The model can't be asked.
    Failed(String),
    /// The entity must stop where it is. It can be taken up again from there.
    Stopped(Reason),
}

/// What to do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Ask the model.
    Ask,
    /// Ask a person to approve this call, or to answer it.
    AskPerson(WaitingOn, ToolCall),
    /// Run a tool.
    Call { call_id: String, name: String, arguments: Value },
    /// Move the medium on.
    Act(Act),
    /// Ask for a summary of old turns.
    Summarise(Fold),
    /// Run children for these calls, side by side.
    Delegate(Vec<Delegation>),
    /// Do something with the spawned children or the parent.
    Team(TeamCall),
    /// Fetch the unread messages.
    ReadInbox,
    /// End.
    Finish(Outcome),
}

/// What a medium is to do next.
#[derive(Clone, Debug, PartialEq)]
pub struct Act {
    /// The model's call of the medium's tool.
    pub call: ToolCall,
    /// `None` to begin on that call, or else the result that the medium is waiting for.
    pub result: Option<Result<Value, String>>,
}

/// One call of a tool that spawns children.
#[derive(Clone, Debug, PartialEq)]
pub struct Delegation {
    /// Its position in the reply.
    pub call: usize,
    /// The position of its first child. A medium's one call may delegate many times.
    pub first_position: usize,
    /// Its id in the reply.
    pub call_id: String,
    /// Which tool it is.
    pub tool: &'static str,
    /// A malformed task fails alone, as its child would.
    pub tasks: Vec<Result<Task, String>>,
}

/// The answer to an [`Input`].
#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    /// To be written first.
    pub records: Vec<Record>,
    /// To be started then.
    pub effect: Effect,
}
