//! How large a prompt is, without a tokenizer.

use std::io;

use convoke_domain::{Message, Prompt, Reply, controls};
use serde_json::Value;

const BYTES_PER_TOKEN: u64 = 4;
/// Room for the markup that a wire format or a chat template puts around a message.
const MESSAGE_FRAME: usize = 32;
/// Likewise around a tool, a tool call, and the request as a whole.
const FRAME: usize = 64;

/// The bytes that a model is sent, with a file as so much text. No tokenizer makes more than one token of a byte.
pub(crate) fn of_prompt(prompt: &Prompt) -> u64 {
    let system = prompt.system.as_ref().map_or(0, |system| MESSAGE_FRAME + system.len());
    let messages = prompt.messages.iter().map(of_message);
    let tools = FRAME * prompt.tools.len() + prompt.tools.size();
    (FRAME + system + messages.sum::<usize>() + tools) as u64
}

/// Whether another request is likely to follow with this history and more, which makes it worth caching.
pub(crate) fn is_conversation(prompt: &Prompt) -> bool {
    let mut replies = prompt.messages.iter().filter(|message| matches!(message, Message::Assistant(_)));
    prompt.tools.iter().any(|tool| tool.name != controls::DONE) || replies.nth(1).is_some()
}

/// The bytes that a conversation has gained since its last request, all of which a cache would hold.
pub(crate) fn since_last_request(prompt: &Prompt) -> Option<u64> {
    let latest = prompt.messages.iter().rposition(|message| matches!(message, Message::Assistant(_)))?;
    is_conversation(prompt).then(|| prompt.messages.iter().skip(latest).map(of_message).sum::<usize>() as u64)
}

fn of_message(message: &Message) -> usize {
    match message {
        Message::Assistant(reply) => MESSAGE_FRAME + as_sent_back(reply) + FRAME * reply.calls.len(),
        other => {
            let files = other.attachments().iter().map(|file| FRAME + file.size_of_pages());
            MESSAGE_FRAME + other.size() + files.sum::<usize>()
        }
    }
}

/// The bytes of a reply, its reasoning included.
pub(crate) fn of_reply(reply: &Reply) -> usize {
    as_sent_back(reply) + reply.reasoning.len()
}

fn as_sent_back(reply: &Reply) -> usize {
    reply.size() + reply.opaque.as_ref().map_or(0, |opaque| of_json(&opaque.data))
}

/// About how many tokens `bytes` of ordinary text make.
pub(crate) fn likely_tokens(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN)
}

fn of_json(value: &Value) -> usize {
    let mut counter = Counter(0);
    // Neither a `Value` nor the counter can fail.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

struct Counter(usize);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
