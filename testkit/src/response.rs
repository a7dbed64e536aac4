//! What the mock can answer.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use axum::{body::Body, http};
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

/// One answer of the mock.
#[derive(Clone, Debug)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    content: Content,
    delay: Duration,
    delivery: Delivery,
}

#[derive(Clone, Debug)]
enum Content {
    Json(Value),
    Bytes(&'static str, Bytes),
}

#[derive(Clone, Copy, Debug)]
enum Delivery {
    Whole,
    Cut,
    Stalled,
    Never,
}

/// A reply of plain text. Like every completion here, it reports 20 tokens in and 5 out.
pub fn say(text: impl Into<String>) -> Response {
    completion(json!({ "content": text.into() }), "stop")
}

/// A reply that calls one tool.
pub fn call(tool: &str, arguments: Value) -> Response {
    completion(json!({ "tool_calls": [tool_call(tool, arguments)] }), "tool_calls")
}

/// An entry of `tool_calls`, with an id of its own. Arguments that are a string are sent as they are.
pub fn tool_call(tool: &str, arguments: Value) -> Value {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    let id = format!("call_{}", CALLS.fetch_add(1, Relaxed));
    json!({ "id": id, "type": "function", "function": { "name": tool, "arguments": arguments } })
}

/// A reply with the fields of `message`, and this finish reason.
pub fn completion(mut message: Value, finish: &str) -> Response {
    message["role"] = "assistant".into();
    Response::json(json!({
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{ "index": 0, "message": message, "finish_reason": finish }],
    }))
    .usage(20, 5)
}

/// An error in OpenAI's form.
pub fn refuse(status: u16, message: &str) -> Response {
    Response::json(json!({ "error": { "message": message, "type": "error", "code": null } })).status(status)
}

/// Half a reply, and then a broken connection.
pub fn cut() -> Response {
    say("this reply never arrives whole").cut()
}

/// No answer, for as long as the client waits.
pub fn hang() -> Response {
    Response { delivery: Delivery::Never, ..Response::empty() }
}

impl Response {
    /// HTTP 200 with this body.
    pub fn json(body: Value) -> Self {
        Self::new(Content::Json(body))
    }

    /// HTTP 200 with a body of any type.
    pub fn bytes(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self::new(Content::Bytes(content_type, body.into()))
    }

    /// HTTP 200 with no body, which is how an OTLP collector accepts spans.
    pub fn empty() -> Self {
        Self::bytes("application/x-protobuf", Bytes::new())
    }

    fn new(content: Content) -> Self {
        Self { status: 200, headers: Vec::new(), content, delay: Duration::ZERO, delivery: Delivery::Whole }
    }

    /// Sets the status.
    #[must_use]
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Waits this long before answering.
    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Breaks the connection halfway through the body.
    #[must_use]
    pub fn cut(self) -> Self {
        Self { delivery: Delivery::Cut, ..self }
    }

    /// Falls silent halfway through the body.
    #[must_use]
    pub fn stalled(self) -> Self {
        Self { delivery: Delivery::Stalled, ..self }
    }

    /// Sets a field of a JSON body.
    #[must_use]
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.fields()[field] = value;
        self
    }

    /// Sets the usage of a completion.
    #[must_use]
    pub fn usage(self, input: u64, output: u64) -> Self {
        self.with(
            "usage",
            json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output }),
        )
    }

    /// Sets the finish reason of a completion.
    #[must_use]
    pub fn finish(mut self, reason: &str) -> Self {
        self.fields()["choices"][0]["finish_reason"] = reason.into();
        self
    }

    /// Sets the code of an error, such as `insufficient_quota`.
    #[must_use]
    pub fn code(mut self, code: &str) -> Self {
        self.fields()["error"]["code"] = code.into();
        self
    }

    pub(crate) fn into_json(mut self) -> (u16, Value) {
        (self.status, self.fields().take())
    }

    fn fields(&mut self) -> &mut Value {
        match &mut self.content {
            Content::Json(body) => body,
            Content::Bytes(..) => panic!("only a JSON body has fields"),
        }
    }

    pub(crate) async fn send(self) -> http::Response<Body> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let (content_type, bytes) = match self.content {
            Content::Json(body) => ("application/json", body.to_string().into()),
            Content::Bytes(content_type, bytes) => (content_type, bytes),
        };
        let body = match self.delivery {
            Delivery::Whole => Body::from(bytes),
            Delivery::Never => std::future::pending().await,
            Delivery::Stalled => Body::from_stream(
                stream::iter([io::Result::Ok(bytes.slice(..bytes.len() / 2))]).chain(stream::pending()),
            ),
            Delivery::Cut => {
                let break_off = async {
                    // Lets the first half be flushed.
                    tokio::task::yield_now().await;
                    Err(io::Error::other("cut"))
                };
                Body::from_stream(
                    stream::iter([Ok(bytes.slice(..bytes.len() / 2))]).chain(stream::once(break_off)),
                )
            }
        };
        let head = http::Response::builder().status(self.status).header("content-type", content_type);
        let head = self.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
        head.body(body).expect("a valid status and headers")
    }
}
