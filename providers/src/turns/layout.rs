//! How a reply was laid out in parts, so that it can be sent back as it came.
//!
//! The text and the calls are kept once, in the reply. Its opaque data says where they stood.

use convoke_domain::{Finish, Opaque, Reply, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::calls;

/// A part's fields that only its provider understands.
type Extra = Map<String, Value>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// A hash of all that came before the reply, where the provider checks that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prefix: Option<String>,
    slots: Vec<Slot>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Slot {
    /// This many bytes of the reply's text.
    Text(usize, Extra),
    /// The reply's next call.
    Call(Extra),
    Own(Value),
}

/// One part of a reply that is being sent back.
pub(crate) enum Part<'a> {
    Text(&'a str, Extra),
    Call(&'a ToolCall, Extra),
    /// A whole part in the provider's own form, such as signed reasoning.
    Own(Value),
}

impl Layout {
    /// The layout that `reply` came with, if it came from `origin`.
    pub(crate) fn of(reply: &Reply, origin: &str) -> Option<Self> {
        Self::deserialize(&reply.opaque.as_ref().filter(|opaque| opaque.origin == origin)?.data).ok()
    }

    /// The parts of `reply`: as they came if `layout` still fits it, or else its text and then its calls.
    pub(crate) fn parts(layout: Option<Self>, reply: &Reply) -> Vec<Part<'_>> {
        layout.and_then(|layout| layout.fill(reply)).unwrap_or_else(|| {
            let calls = reply.calls.iter().map(|call| Part::Call(call, Extra::new()));
            std::iter::once(Part::Text(&reply.text, Extra::new())).chain(calls).collect()
        })
    }

    fn fill(self, reply: &Reply) -> Option<Vec<Part<'_>>> {
        let (mut text, mut calls) = (reply.text.as_str(), reply.calls.iter());
        let fill = |slot| match slot {
            Slot::Text(length, extra) => {
                let piece;
                (piece, text) = text.split_at_checked(length)?;
                Some(Part::Text(piece, extra))
            }
            Slot::Call(extra) => Some(Part::Call(calls.next()?, extra)),
            Slot::Own(part) => Some(Part::Own(part)),
        };
        let parts = self.slots.into_iter().map(fill).collect::<Option<_>>()?;
        (text.is_empty() && calls.next().is_none()).then_some(parts)
    }
}

/// A reply that is being read, part by part.
pub(crate) struct Draft {
    reply: Reply,
    slots: Vec<Slot>,
    position: usize,
}

impl Draft {
    /// Begins the reply to a history of `position` messages.
    pub(crate) fn new(position: usize) -> Self {
        Self { reply: Reply::default(), slots: Vec::new(), position }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(crate) fn text(&mut self, text: &str, extra: Extra) {
        self.reply.text.push_str(text);
        self.slots.push(Slot::Text(text.len(), extra));
    }

    /// Adds to the part before, if that is plain text.
    pub(crate) fn more_text(&mut self, text: &str) {
        match self.slots.last_mut() {
            Some(Slot::Text(length, extra)) if extra.is_empty() => {
                *length += text.len();
                self.reply.text.push_str(text);
            }
            _ => self.text(text, Extra::new()),
        }
    }

    pub(crate) fn call(&mut self, id: &Value, name: &str, arguments: &Value, extra: Extra) {
        self.reply.calls.push(ToolCall::new(
            id.as_str().unwrap_or_default(),
            name,
            calls::as_text(arguments.clone()),
        ));
        self.slots.push(Slot::Call(extra));
    }

    /// Reasoning that is not sent back.
    pub(crate) fn reasoning(&mut self, text: &str) {
        self.reply.reasoning.push_str(text);
    }

    pub(crate) fn own(&mut self, part: Value) {
        self.slots.push(Slot::Own(part));
    }

    /// The reply, with opaque data only if there is something that the provider will want back.
    pub(crate) fn finish(self, finish: Finish, origin: &str, prefix: Option<String>) -> Reply {
        let Self { mut reply, slots, position } = self;
        calls::mend(&mut reply.calls, position);
        let is_plain =
            |slot: &Slot| matches!(slot, Slot::Text(_, extra) | Slot::Call(extra) if extra.is_empty());
        if !slots.iter().all(is_plain) {
            reply.opaque = Some(Opaque::new(origin, json!(Layout { prefix, slots })));
        }
        reply.finish = finish;
        reply
    }
}
