//! Puts a stream of events together into the message that would have come whole.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{TextListener, lenient::says_something};

#[derive(Default)]
pub(super) struct Assembly {
    head: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: Vec<Block>,
    /// Where each of the server's indices was last opened.
    open: BTreeMap<Option<u64>, usize>,
    pub(super) is_over: bool,
}

struct Block {
    fields: Map<String, Value>,
    input: String,
}

impl Assembly {
    /// Takes the next event. One of an unknown type is skipped; `None` if a known one makes no sense.
    pub(super) fn take(&mut self, event: &Value, listener: Option<&TextListener>) -> Option<()> {
        if let Some(error) = event.get("error").filter(|error| says_something(error)) {
            self.head.insert("error".to_owned(), error.clone());
            self.is_over = true;
        }
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.update(&event["message"], &event["message"]["usage"]),
            "message_delta" => self.update(&event["delta"], &event["usage"]),
            "message_stop" => self.is_over = true,
            "content_block_start" => {
                let block = &event["content_block"];
                listener.inspect(|listener| listener.hear(block["text"].as_str().unwrap_or_default()));
                self.open.insert(event["index"].as_u64(), self.blocks.len());
                self.blocks.push(Block { fields: block.as_object()?.clone(), input: String::new() });
            }
            "content_block_delta" => {
                let index = event["index"].as_u64();
                let place =
                    index.map_or(self.blocks.len().checked_sub(1), |_| self.open.get(&index).copied());
                self.blocks.get_mut(place?)?.extend(&event["delta"], listener)?;
            }
            _ => {}
        }
        Some(())
    }

    /// The message, unless the stream stopped short of saying how it ended.
    pub(super) fn message(self) -> Option<Value> {
        let Self { mut head, usage, blocks, .. } = self;
        if !head.contains_key("stop_reason") && !head.contains_key("error") {
            return None;
        }
        head.insert("usage".to_owned(), usage.into());
        // A gateway that only pretends to stream may put all the content in `message_start`.
        if !blocks.is_empty() || !head.contains_key("content") {
            head.insert("content".to_owned(), blocks.into_iter().map(Block::finish).collect());
        }
        Some(head.into())
    }

    /// Counts are cumulative, so the latest of each stands.
    fn update(&mut self, head: &Value, usage: &Value) {
        for (known, news) in [(&mut self.head, head), (&mut self.usage, usage)] {
            let said =
                news.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != 0);
            known.extend(said.map(|(name, value)| (name.clone(), value.clone())));
        }
    }
}

impl Block {
    fn extend(&mut self, delta: &Value, listener: Option<&TextListener>) -> Option<()> {
        let field = match delta["type"].as_str()? {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "input_json_delta" => {
                self.input.push_str(delta["partial_json"].as_str()?);
                return Some(());
            }
            _ => return Some(()),
        };
        let more = delta[field].as_str()?;
        if field == "text" {
            listener.inspect(|listener| listener.hear(more));
        }
        match self.fields.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(more),
            unset => *unset = more.into(),
        }
        Some(())
    }

    /// Input that is no JSON stays as text, for the model to be told so.
    fn finish(mut self) -> Value {
        if !self.input.trim().is_empty() {
            let input = serde_json::from_str::<Map<_, _>>(&self.input).map_or(self.input.into(), Value::from);
            self.fields.insert("input".to_owned(), input);
        }
        self.fields.into()
    }
}
