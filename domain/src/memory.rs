//! An entity's memory buffer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{History, Message, Move, Remark, Reply, RunId, ToolResult};

/// The history that an entity's model is shown. A snapshot of it costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    messages: Arc<Vec<Message>>,
    context: Option<Arc<str>>,
    pub(crate) dispatched: Option<RunId>,
    /// All that its medium has been made to do.
    pub(crate) moves: Arc<Vec<Move>>,
    pub(crate) notes: Arc<Vec<ToolNote>>,
    folded_turns: usize,
    /// What the provider counted for the history up to the latest reply, if that still holds.
    pub(crate) counted_tokens: Option<u64>,
}

/// Something that a tool keeps for one entity, from which it can rebuild its state. No model is shown it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolNote {
    /// Tells one tool's notes from another's.
    pub topic: String,
    /// JSON.
    pub body: String,
}

/// How much an entity keeps from one intent to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemorySize {
    /// A summoned entity or a named conversation keeps everything.
    #[default]
    Unset,
    /// Nothing is kept, even in a conversation.
    Stateless,
    /// History is kept until it nears this many messages, and is then dropped whole.
    Persistent(u32),
}

impl From<u32> for MemorySize {
    /// Under 10 is stateless.
    fn from(messages: u32) -> Self {
        if messages < 10 { Self::Stateless } else { Self::Persistent(messages) }
    }
}

impl MemorySize {
    /// Whether an entity that holds `memory` keeps it when its next intent arrives.
    pub fn keeps(self, memory: &Memory) -> bool {
        // Leaves room for the intent that is about to be worked on.
        const HEADROOM: u32 = 15;
        match self {
            Self::Unset => true,
            Self::Stateless => false,
            Self::Persistent(size) => memory.messages.len() <= size.saturating_sub(HEADROOM).max(4) as usize,
        }
    }
}

impl Memory {
    /// The memory of an entity that has had no intent yet, and starts from `context`.
    pub fn new(context: Option<Arc<str>>) -> Self {
        Self { context, ..Self::default() }
    }

    /// What it was given to read before its first intent.
    pub fn context(&self) -> Option<&Arc<str>> {
        self.context.as_ref()
    }

    /// The latest run of the `dispatch_agent` whose memory belongs to this entity.
    pub fn dispatched(&self) -> Option<&RunId> {
        self.dispatched.as_ref()
    }

    /// Oldest first.
    pub fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    /// Replaying these gives the state of the entity's medium.
    pub fn moves(&self) -> &Arc<Vec<Move>> {
        &self.moves
    }

    /// What its tools have noted, oldest first.
    pub fn notes(&self) -> &Arc<Vec<ToolNote>> {
        &self.notes
    }

    /// Puts `history` before the intent at `intent_at`. Returns where that is then.
    pub(crate) fn seed(&mut self, history: &History, intent_at: usize) -> usize {
        self.context = match (self.context.take(), &history.instructions) {
            (Some(context), Some(instructions)) => Some(format!("{context}\n\n{instructions}").into()),
            (context, instructions) => context.or_else(|| instructions.clone()),
        };
        let earlier = history.messages.iter().map(Remark::message);
        Arc::make_mut(&mut self.messages).splice(intent_at..intent_at, earlier);
        intent_at + history.messages.len()
    }

    /// Puts `summary` in place of the messages before `cut`, but for the intent at `intent_at`. Returns where that is then.
    pub(crate) fn fold(&mut self, cut: usize, intent_at: usize, summary: &str) -> usize {
        let Some(folded) = self.messages.get(..cut).filter(|folded| !folded.is_empty()) else {
            return intent_at;
        };
        self.folded_turns += folded.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        let note = Message::User(format!("[Folded: turns 1-{}]\n{summary}", self.folded_turns).into());
        let intent = folded.get(intent_at).cloned();
        let intent_at = if intent.is_some() { 0 } else { intent_at - cut + 1 };
        Arc::make_mut(&mut self.messages).splice(..cut, intent.into_iter().chain([note]));
        self.counted_tokens = None;
        intent_at
    }

    /// Drops the intent at `intent_at` and all that came of it.
    pub(crate) fn forget_intent(&mut self, intent_at: usize) {
        let messages = Arc::make_mut(&mut self.messages);
        let dropped = messages.split_off(intent_at.min(messages.len()));
        // A summary that follows the intent holds the earlier intents too.
        messages.extend(dropped.into_iter().nth(1).filter(|next| matches!(next, Message::User(_))));
        self.counted_tokens = None;
    }

    /// Replaces the ephemeral results that the model has just been shown.
    pub(crate) fn forget_ephemeral(&mut self) {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        for at in self.messages.iter().rposition(is_reply).unwrap_or(0)..self.messages.len() {
            if let Message::Tool(shown) = &self.messages[at]
                && shown.is_ephemeral
            {
                let text = format!(
                    "[The result of `{}`, {} bytes, was shown once. Call it again if you need it.]",
                    shown.name,
                    shown.text.len()
                );
                let reference = ToolResult {
                    text,
                    attachments: Vec::new(),
                    is_ephemeral: false,
                    ..ToolResult::clone(shown)
                };
                Arc::make_mut(&mut self.messages)[at] = Message::Tool(Arc::new(reference));
                self.counted_tokens = None;
            }
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.context.as_deref().map_or(0, str::len) + self.messages.iter().map(Message::size).sum::<usize>()
    }

    pub(crate) fn push(&mut self, message: Message) {
        Arc::make_mut(&mut self.messages).push(message);
    }

    pub(crate) fn push_result(&mut self, result: ToolResult) {
        self.push(Message::Tool(Arc::new(result)));
    }

    pub(crate) fn push_text_reply(&mut self, text: &str) {
        self.push(Message::Assistant(Arc::new(Reply::say(text))));
    }

    pub(crate) fn pop(&mut self) {
        Arc::make_mut(&mut self.messages).pop();
    }
}
