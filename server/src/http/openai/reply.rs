//! From a run's end to a completion, whole or in chunks.

use std::time::SystemTime;

use axum::{
    http::StatusCode,
    response::{Response, sse::Event},
};
use convoke_domain::{Reason, RunId, Status, Usage};
use convoke_supervisor::jobs::{RunView, ServiceError};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::http::{app::Caller, error::ApiError};

/// The answer to one request.
pub(super) struct Reply {
    app: Caller,
    id: String,
    created: u64,
    model: String,
}

/// What a run that has something to show came to.
pub(super) struct Ending {
    pub content: String,
    pub finish_reason: &'static str,
    pub usage: ChatUsage,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ChatCompletion<'a> {
    /// `chatcmpl-` and the run's id.
    id: &'a str,
    object: &'static str,
    created: u64,
    model: &'a str,
    choices: Vec<ChatChoice>,
    usage: ChatUsage,
}

#[derive(Serialize, ToSchema)]
struct ChatChoice {
    index: u32,
    #[schema(inline)]
    message: ChatAnswer,
    /// `stop`; or for a truncated run `length` or `content_filter`.
    finish_reason: &'static str,
}

#[derive(Serialize, ToSchema)]
struct ChatAnswer {
    role: &'static str,
    content: String,
}

/// Of the whole tree.
#[derive(Serialize, ToSchema)]
pub(super) struct ChatUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    #[schema(inline)]
    prompt_tokens_details: PromptDetails,
    #[schema(inline)]
    completion_tokens_details: CompletionDetails,
}

#[derive(Serialize, ToSchema)]
struct PromptDetails {
    cached_tokens: u64,
}

#[derive(Serialize, ToSchema)]
struct CompletionDetails {
    reasoning_tokens: u64,
}

impl Reply {
    pub(super) fn new(app: Caller, run: &RunId, model: String) -> Self {
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { app, id: format!("chatcmpl-{run}"), created, model }
    }

    pub(super) fn whole(&self, Ending { content, finish_reason, usage }: Ending) -> Response {
        let message = ChatAnswer { role: "assistant", content };
        self.app.json(&ChatCompletion {
            id: &self.id,
            object: "chat.completion",
            created: self.created,
            model: &self.model,
            choices: vec![ChatChoice { index: 0, message, finish_reason }],
            usage,
        })
    }

    pub(super) fn delta(&self, delta: Value) -> Event {
        self.chunk(json!([{ "index": 0, "delta": delta, "finish_reason": null }]), None)
    }

    /// All that a stream has to say once its run has ended.
    pub(super) fn last_events(&self, ending: Result<Ending, ApiError>, includes_usage: bool) -> Vec<Event> {
        let Ending { content, finish_reason, usage } = match ending {
            Ok(ending) => ending,
            Err(error) => return vec![Event::default().data(self.app.record_text(&error))],
        };
        let mut events = vec![
            self.delta(json!({ "content": content })),
            self.chunk(json!([{ "index": 0, "delta": {}, "finish_reason": finish_reason }]), None),
        ];
        events.extend(includes_usage.then(|| self.chunk(json!([]), Some(usage))));
        events.push(Event::default().data("[DONE]"));
        events
    }

    fn chunk(&self, choices: Value, usage: Option<ChatUsage>) -> Event {
        let Self { app, id, created, model } = self;
        Event::default().data(app.text(&json!({
            "id": id, "object": "chat.completion.chunk", "created": created, "model": model,
            "choices": choices, "usage": usage,
        })))
    }
}

impl Ending {
    pub(super) fn of(ended: Result<RunView, ServiceError>) -> Result<Self, ApiError> {
        let result = ended?.result;
        let error =
            |status, code, what: &str| ApiError::new(status, code, format!("run {} {what}", result.run_id));
        let finish_reason = match (result.status, result.reason) {
            // The protocol has no place for a warning, and a client would take the answer as sound.
            (Status::Terminated, _) if let Some(warning) = &result.warning => {
                let what = format!("has an answer, at /v1/runs, that rests on work which failed: {warning}");
                return Err(error(StatusCode::BAD_GATEWAY, "run_failed", &what));
            }
            (Status::Terminated, _) => "stop",
            (Status::Truncated, Some(Reason::ContentFilter)) => "content_filter",
            (Status::Truncated, Some(Reason::Cancelled)) => {
                return Err(error(StatusCode::CONFLICT, "run_cancelled", "was cancelled"));
            }
            (Status::Truncated, _) => "length",
            (Status::Failed, _) => {
                let what = format!("failed: {}", result.error.as_deref().unwrap_or_default());
                return Err(error(StatusCode::BAD_GATEWAY, "run_failed", &what));
            }
            _ => {
                let what = "goes on once the service is back; /v1/runs will have its answer";
                return Err(error(StatusCode::SERVICE_UNAVAILABLE, "run_interrupted", what));
            }
        };
        Ok(Self { content: result.text().into_owned(), finish_reason, usage: result.usage.into() })
    }
}

impl From<Usage> for ChatUsage {
    fn from(usage: Usage) -> Self {
        Self {
            prompt_tokens: usage.input_tokens,
            completion_tokens: usage.output_tokens,
            total_tokens: usage.total_tokens(),
            prompt_tokens_details: PromptDetails { cached_tokens: usage.cached_tokens },
            completion_tokens_details: CompletionDetails { reasoning_tokens: usage.reasoning_tokens },
        }
    }
}
