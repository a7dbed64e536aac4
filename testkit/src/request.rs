//! A request as the mock received it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, OnceLock},
    time::Instant,
};

use axum::http::{HeaderMap, request::Parts};
use bytes::Bytes;
use serde_json::Value;

/// A request, with accessors that read it as Chat Completions. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Request(Arc<Received>);

#[derive(Debug)]
struct Received {
    head: Parts,
    raw: Bytes,
    at: Instant,
    body: OnceLock<Value>,
}

impl Request {
    pub(crate) fn new(head: Parts, raw: Bytes) -> Self {
        Self(Arc::new(Received { head, raw, at: Instant::now(), body: OnceLock::new() }))
    }

    /// The same request with another body, as for one line of a job.
    pub(crate) fn with_body(&self, raw: Bytes) -> Self {
        Self::new(self.0.head.clone(), raw)
    }

    /// Its method.
    pub fn method(&self) -> &str {
        self.0.head.method.as_str()
    }

    /// Its path, with its query if it has one.
    pub fn path(&self) -> &str {
        self.0.head.uri.path_and_query().map_or("/", |path| path.as_str())
    }

    /// All its headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.head.headers
    }

    /// One header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    /// Its body, as sent.
    pub fn raw(&self) -> &[u8] {
        &self.0.raw
    }

    /// Whether `text` is anywhere in its body.
    pub fn contains(&self, text: &str) -> bool {
        String::from_utf8_lossy(self.raw()).contains(text)
    }

    /// When it arrived.
    pub fn at(&self) -> Instant {
        self.0.at
    }

    /// Its body as JSON, or null.
    pub fn body(&self) -> &Value {
        self.0.body.get_or_init(|| serde_json::from_slice(self.raw()).unwrap_or_default())
    }

    /// Its messages.
    pub fn messages(&self) -> &[Value] {
        list(&self.body()["messages"])
    }

    /// The text of each message with this role.
    pub fn said(&self, role: &str) -> Vec<&str> {
        let with_role = self.messages().iter().filter(|message| message["role"] == role);
        with_role.map(|message| text(&message["content"])).collect()
    }

    /// Its system message.
    pub fn system(&self) -> String {
        self.said("system").join("\n")
    }

    /// Its first user message.
    pub fn intent(&self) -> &str {
        self.said("user").first().copied().unwrap_or_default()
    }

    /// Its tool results, oldest first.
    pub fn results(&self) -> Vec<&str> {
        self.said("tool")
    }

    /// The names of the tools that it offers.
    pub fn tools(&self) -> BTreeSet<&str> {
        list(&self.body()["tools"]).iter().map(|tool| text(&tool["function"]["name"])).collect()
    }

    /// Its cap on the reply, under either name.
    pub fn max_tokens(&self) -> Option<u64> {
        self.body()["max_completion_tokens"].as_u64().or(self.body()["max_tokens"].as_u64())
    }

    /// Whether each reply's calls are followed by their results, in order, as providers demand.
    pub fn calls_are_paired(&self) -> bool {
        let mut waiting = VecDeque::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                if waiting.pop_front() != Some(&message["tool_call_id"]) {
                    return false;
                }
            } else if waiting.is_empty() {
                waiting.extend(list(&message["tool_calls"]).iter().map(|call| &call["id"]));
            } else {
                return false;
            }
        }
        waiting.is_empty()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
