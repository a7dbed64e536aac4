//! A history as Anthropic's messages, with the reasoning that is still valid.
//!
//! A thinking block is refused once anything before it has changed, earlier thinking included. So each is
//! kept with a hash of what was sent before it, and goes back only while that hash comes out the same.

use std::collections::{HashMap, HashSet};

use convoke_domain::{Attachment, Message, Reply, ToolResult};
use serde_json::{Value, json};

use crate::{
    calls,
    pieces::{self, Piece},
    turns::{self, Layout, Part, Turn},
};

pub(super) const USER: &str = "user";
const ASSISTANT: &str = "assistant";

pub(super) struct History<'a> {
    pub(super) turns: Vec<Turn>,
    /// Whether the model is in the middle of a run of tool calls that it began without thinking.
    pub(super) began_unthinking: Option<bool>,
    hash: blake3::Hasher,
    /// Ids must be unique in the whole history, and other providers promise that only within a reply.
    taken_ids: HashSet<String>,
    sent_ids: HashMap<&'a str, String>,
}

impl<'a> History<'a> {
    /// `opening` is what comes before the messages: the system message and the tools.
    pub(super) fn new(opening: [&[Value]; 2], messages: &'a [Message], origin: &str) -> Self {
        let mut history = Self {
            turns: Vec::new(),
            began_unthinking: None,
            hash: blake3::Hasher::new(),
            taken_ids: HashSet::new(),
            sent_ids: HashMap::new(),
        };
        opening.into_iter().flatten().for_each(|block| history.absorb("", block));
        for message in messages {
            match message {
                Message::Assistant(reply) => history.reply(reply, origin),
                Message::Tool(result) => history.result(result),
                said => {
                    history.began_unthinking = None;
                    let (text, files) = (said.text(), said.attachments());
                    blocks(text, files, file_id).for_each(|block| history.absorb(USER, &block));
                    blocks(text, files, data).for_each(|block| turns::push(&mut history.turns, USER, block));
                }
            }
        }
        history
    }

    /// The hash of everything so far.
    pub(super) fn prefix(&self) -> String {
        self.hash.finalize().to_hex().to_string()
    }

    fn reply(&mut self, reply: &'a Reply, origin: &str) {
        // A turn may be neither empty nor thinking alone.
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            return;
        }
        let layout = Layout::of(reply, origin).filter(|layout| layout.prefix == Some(self.prefix()));
        let parts = Layout::parts(layout, reply);
        self.began_unthinking.get_or_insert(!parts.iter().any(|part| matches!(part, Part::Own(_))));
        for part in parts {
            let block = match part {
                Part::Text(text, _) if text.trim().is_empty() => continue,
                Part::Text(text, _) => json!({ "type": "text", "text": text }),
                Part::Call(call, _) => json!({
                    "type": "tool_use",
                    "id": self.accepted_id(&call.id),
                    "name": calls::name(&call.name),
                    "input": calls::arguments_object(call),
                }),
                Part::Own(block) => block,
            };
            self.push(ASSISTANT, block);
        }
    }

    fn result(&mut self, result: &ToolResult) {
        let id = self.sent_ids.get(result.call_id.as_str()).unwrap_or(&result.call_id);
        let mut block =
            json!({ "type": "tool_result", "tool_use_id": id, "content": turns::never_blank(&result.text) });
        if result.is_error {
            block["is_error"] = true.into();
        }
        self.absorb(USER, &block);
        if !result.attachments.is_empty() {
            blocks("", &result.attachments, file_id).for_each(|block| self.absorb(USER, &block));
            block["content"] = blocks(&result.text, &result.attachments, data).collect();
        }
        turns::push(&mut self.turns, USER, block);
    }

    /// Depends only on what came before, so a history that grows keeps its ids.
    fn accepted_id(&mut self, id: &'a str) -> String {
        let is_valid = !id.is_empty() && id.chars().all(calls::is_plain);
        let mut sent = if is_valid && !self.taken_ids.contains(id) {
            id.to_owned()
        } else {
            format!("toolu_{}", self.taken_ids.len())
        };
        while !self.taken_ids.insert(sent.clone()) {
            sent.push('_');
        }
        self.sent_ids.insert(id, sent.clone());
        sent
    }

    fn push(&mut self, role: &'static str, block: Value) {
        self.absorb(role, &block);
        turns::push(&mut self.turns, role, block);
    }

    fn absorb(&mut self, role: &str, block: &Value) {
        // Neither a `Value` nor the hasher can fail.
        let _ = serde_json::to_writer(self.hash.update(role.as_bytes()), block);
    }
}

/// Stands for a file in the hash, which must come out the same while the file is not loaded.
fn file_id(file: &Attachment) -> String {
    file.id.clone()
}

fn data(file: &Attachment) -> String {
    pieces::base64(file).to_string()
}

fn blocks<'a>(
    text: &'a str,
    attachments: &'a [Attachment],
    data: fn(&Attachment) -> String,
) -> impl Iterator<Item = Value> {
    let file = move |kind, file: &Attachment| {
        let mut block =
            json!({ "type": kind, "source": { "type": "base64", "media_type": file.media_type } });
        block["source"]["data"] = data(file).into();
        block
    };
    let text = if attachments.is_empty() { turns::never_blank(text) } else { text };
    pieces::of(text, attachments).map(move |piece| match piece {
        Piece::Text(text) => json!({ "type": "text", "text": text }),
        Piece::Image(image) => file("image", image),
        Piece::Pdf(pdf) => file("document", pdf),
    })
}
