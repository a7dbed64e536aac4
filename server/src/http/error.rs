//! Refusals, in the shape that OpenAI's clients also read.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use convoke_domain::Redactor;
use convoke_loom::Undelivered;
use convoke_supervisor::{Error, jobs::ServiceError};
use serde::Serialize;
use utoipa::ToSchema;

const RETRY_AFTER_SECONDS: &str = "2";

/// Why a request was not carried out.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[schema(inline)]
    error: Problem,
}

#[derive(Debug, Serialize, ToSchema)]
struct Problem {
    /// What happened, and what to do.
    message: String,
    /// Its kind, for programs.
    code: &'static str,
    /// `server_error` or `invalid_request_error`, which some of OpenAI's clients insist on.
    r#type: &'static str,
    /// The field at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    param: Option<String>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let r#type = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
        Self { status, error: Problem { message: message.into(), code, r#type, param: None } }
    }

    pub(super) fn invalid(field: &str, problem: impl std::fmt::Display) -> Self {
        Self::malformed(format!("`{field}`: {problem}")).about(field)
    }

    pub(super) fn malformed(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub(super) fn about(mut self, field: &str) -> Self {
        self.error.param = Some(field.to_owned());
        self
    }
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        let refusal = |status, code| Self::new(status, code, error.to_string());
        match &error {
            ServiceError::Invalid { field, problem } => Self::invalid(field, problem),
            ServiceError::UnknownAgent { .. } => {
                refusal(StatusCode::NOT_FOUND, "unknown_agent").about("agent")
            }
            ServiceError::NotFound { .. } => refusal(StatusCode::NOT_FOUND, "not_found"),
            ServiceError::Conflict(_) => refusal(StatusCode::CONFLICT, "conflict"),
            ServiceError::KeyTaken => refusal(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused"),
            ServiceError::TooManyRows { .. } => {
                refusal(StatusCode::PAYLOAD_TOO_LARGE, "too_large").about("intents")
            }
            ServiceError::AllowanceSpent(_) => refusal(StatusCode::PAYMENT_REQUIRED, "budget_exhausted"),
            ServiceError::Forbidden(_) => refusal(StatusCode::FORBIDDEN, "forbidden"),
            ServiceError::Full(_) => refusal(StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            ServiceError::Draining | ServiceError::Outage(_) => {
                refusal(StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
            ServiceError::Runtime(error) => match error {
                Error::UnknownRun(_) => refusal(StatusCode::NOT_FOUND, "not_found"),
                Error::Undelivered { why: Undelivered::Invalid(problem), .. } => {
                    Self::invalid("text", problem)
                }
                Error::Undelivered { why: Undelivered::Full, .. } => {
                    refusal(StatusCode::TOO_MANY_REQUESTS, "inbox_full")
                }
                Error::Undelivered { .. } => refusal(StatusCode::CONFLICT, "conflict"),
                Error::UnknownTurn { .. } => Self::invalid("turn", error),
                Error::Unpriced { .. } => Self::invalid("max_cost_usd", error),
                Error::EmptyIntent { .. } => Self::invalid("intent", error),
                Error::ForkOfChild(_)
                | Error::NotARoot(_)
                | Error::AgentNotDeclared(_)
                | Error::InAnotherFolder { .. }
                | Error::ConversationBusy(_) => refusal(StatusCode::CONFLICT, "conflict"),
                Error::Loom(_) | Error::ShutDown => refusal(StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
                _ => refusal(StatusCode::INTERNAL_SERVER_ERROR, "misconfigured"),
            },
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(mut self) -> Response {
        if self.status.is_server_error() {
            Redactor::new([""; 0]).redact_string(&mut self.error.message);
        }
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, RETRY_AFTER_SECONDS))
            }
            _ => None,
        };
        let advice = advice.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        (self.status, advice, Json(self)).into_response()
    }
}
