//! One adapter in one mode, against a mock.

use std::sync::Arc;

use convoke_domain::{Message, ModelSettings, Prompt, ProviderSettings, Reply, ToolResult, ToolSpec};
use convoke_providers::{Completion, ErrorKind, ModelError, Providers};
use convoke_testkit::{MockProvider, Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::wire::{Asked, Failure, Said, Wire};
use crate::support::{complete, prompt};

pub const KEY: &str = "the-secret-key";

pub struct Rig {
    pub wire: &'static dyn Wire,
    pub streamed: bool,
    pub provider: ProviderSettings,
    pub model: ModelSettings,
    mock: MockProvider,
    replies: Arc<Mutex<Vec<Response>>>,
}

/// How one call went.
pub struct Exchange {
    pub outcome: Result<Completion, ModelError>,
    pub requests: Vec<Request>,
    /// The pieces of text that were passed on as they came.
    pub heard: Vec<String>,
}

impl Rig {
    pub fn new(wire: &'static dyn Wire, streamed: bool) -> Self {
        let replies = Arc::new(Mutex::new(Vec::new()));
        let left = Arc::clone(&replies);
        let mock = MockProvider::start(move |_| left.lock().remove(0));
        let mut provider = wire.provider(&mock.root()).with_api_key(KEY);
        provider.max_retries = 0;
        Self { wire, streamed, provider, model: ModelSettings::new("m"), mock, replies }
    }

    pub fn reply(&self, said: &Said) -> Response {
        if self.streamed { stream(&self.wire.events(said)) } else { Response::json(self.wire.whole(said)) }
    }

    pub fn refusal(&self, failure: Failure, message: &str) -> Response {
        let (status, body) = self.wire.error(failure, message);
        Response::json(body).status(status)
    }

    /// Makes one call, which must use up `replies`.
    pub async fn call(&self, prompt: &Prompt, replies: impl IntoIterator<Item = Response>) -> Exchange {
        *self.replies.lock() = replies.into_iter().collect();
        let (earlier, expected) = (self.mock.count(), self.replies.lock().len());
        let client = Providers::new().client(&self.provider, &self.model).unwrap();
        let (outcome, heard) = complete(&client, prompt, self.streamed).await;
        let requests = self.mock.requests().split_off(earlier);
        // On a busy machine a short timeout can end before the request arrives.
        let timed_out = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout);
        assert!(requests.len() == expected || timed_out, "{} requests: {outcome:?}", requests.len());
        Exchange { outcome, requests, heard }
    }

    /// Makes one attempt, which no error has repeated.
    pub async fn probe(&self, pool: &Providers, response: Response) -> Result<Completion, ModelError> {
        *self.replies.lock() = vec![response];
        pool.client(&self.provider, &self.model).unwrap().probe().await
    }

    /// What the adapter makes of `said`.
    pub async fn answer(&self, prompt: &Prompt, said: &Said) -> Completion {
        self.call(prompt, [self.reply(said)]).await.outcome.unwrap()
    }

    /// What the adapter makes of a response that is no answer.
    pub async fn error(&self, response: Response) -> ModelError {
        self.call(&prompt("go"), [response]).await.outcome.unwrap_err()
    }

    /// What the adapter sends for `prompt`, once the wire has accepted it.
    pub async fn sent(&self, prompt: &Prompt) -> Request {
        let mut exchange = self.call(prompt, [self.reply(&Said::text("fine"))]).await;
        exchange.outcome.unwrap();
        self.wire.read(&exchange.requests[0]);
        exchange.requests.remove(0)
    }

    pub async fn asked(&self, prompt: &Prompt) -> Asked {
        self.wire.read(&self.sent(prompt).await)
    }
}

/// Server-sent events, each named by its `type` if it has one.
pub fn stream(events: &[Value]) -> Response {
    let frame = |event: &Value| {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        format!("{name}data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), str::to_owned))
    };
    Response::bytes("text/event-stream", events.iter().map(frame).collect::<String>())
}

/// A prompt with a system message and the tool `read`.
pub fn task() -> Prompt {
    let parameters = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let mut task = prompt("go");
    task.system = Some("Be brief.".into());
    task.tools = [ToolSpec::new("read", "Reads a file.", parameters)].into();
    task
}

/// `prompt`, then `reply`, then a result for each of its calls.
pub fn after(mut prompt: Prompt, reply: Reply) -> Prompt {
    let messages = Arc::make_mut(&mut prompt.messages);
    messages.push(Message::Assistant(Arc::new(reply.clone())));
    let result =
        |(index, call)| Message::Tool(Arc::new(ToolResult::new(call, format!("result {index}"), false)));
    messages.extend(reply.calls.iter().enumerate().map(result));
    prompt
}
