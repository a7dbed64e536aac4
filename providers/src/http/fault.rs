//! A first guess at what a provider's error means, from its status and wording.

use std::{fmt, time::Duration};

use convoke_domain::text;
use jiff::Timestamp;
use serde_json::Value;

use super::headers;
use crate::{Billing, ErrorKind, error::Guess};

// Each list is matched against an error's codes and message, in lower case.
const EMPTY_ACCOUNT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "billing_hard_limit_reached",
    "spend_limit_reached",
    "spending cap",
    "reached your specified api usage limits",
    "reached your specified workspace api usage limits",
    "billing_error",
    "openrouter_key_limit",
];
/// Quotas that no wait mends: one for a day, and one that the account does not have.
const SPENT_QUOTA: &[&str] =
    &["perday", "per day (rpd)", "per day (tpd)", "free-models-per-day", "limit: 0,"];
/// Some providers use `insufficient_quota` for a minute's limit too. With these words it is about the account.
const BILLING: &[&str] = &["billing", "credit", "current quota"];
const RATE_LIMIT: &[&str] = &["rate_limit", "rate limit", "too many requests"];
const STOPPED: &[&str] = &["misalignment_policy_violation"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "exceeds the available context size",
    "exceeds the context window",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens",
];
const BAD_KEY: &[&str] = &[
    "invalid_api_key",
    "authentication_error",
    "api key not valid",
    "api key expired",
    "permission_error",
    "incorrect api key",
];
const NO_MODEL: &[&str] =
    &["model_not_found", "not_found_error", "model_decommissioned", "not a valid model", "model not exist"];
/// Groq withholds a call that its model garbled, so there is nothing to show the model. Another try may go well.
const GARBLED_CALL: &[&str] = &["tool_use_failed", "output_parse_failed"];
const FILTERED: &[&str] = &["content_filter", "content_policy", "moderation", "flagged"];

/// An error as a provider put it.
#[derive(Debug)]
pub(crate) struct Fault {
    status: u16,
    /// A status that the body gives, which stands in for a status of success.
    inner_status: Option<u16>,
    codes: String,
    message: String,
    /// A wait that the body asks for.
    pub(super) retry_after: Option<Duration>,
}

impl Fault {
    pub(crate) fn new(status: u16, message: String) -> Self {
        Self { status, inner_status: None, codes: String::new(), message, retry_after: None }
    }

    pub(crate) fn redirect(status: u16, location: &str) -> Self {
        let place = location.split(['?', '#']).next().unwrap_or_default();
        Self::new(status, format!("a redirect to {place}, which is not followed"))
    }

    /// Reads a body of any form: JSON, a web page or plain text.
    pub(crate) fn of_body(status: u16, body: &[u8]) -> Self {
        if let Ok(json) = serde_json::from_slice::<Value>(body) {
            let json = json.get(0).unwrap_or(&json);
            let inner = json.get("error").filter(|error| error.is_object());
            return Self::of_json(status, inner.unwrap_or(json));
        }
        let body = String::from_utf8_lossy(body);
        if !body.trim_start().starts_with('<') {
            return Self::new(status, body.trim().to_owned());
        }
        let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
        let titled = title.map(|(title, _)| format!(" titled \"{}\"", title.trim())).unwrap_or_default();
        Self::new(status, format!("an HTML page{titled}"))
    }

    /// Reads the value of an `error` field.
    pub(crate) fn of_json(status: u16, error: &Value) -> Self {
        let message = ["message", "detail", "error"].iter().find_map(|key| error.get(key)).unwrap_or(error);
        let mut message = text::of_value(message).into_owned();
        // A router's own message says only that the provider behind it failed.
        if let Some(upstream) = error.pointer("/metadata/raw").and_then(Value::as_str) {
            message = format!("{message}: {upstream}");
        }
        let codes = ["/code", "/type", "/status", "/details/error_code", "/metadata/limit_source"]
            .map(|path| error.pointer(path));
        let number =
            |code: &Value| text::of_value(code).parse().ok().filter(|code| (400..600).contains(code));
        let details = || error["details"].as_array().into_iter().flatten();
        let violations = details().filter_map(|detail| detail["violations"].as_array()).flatten();
        let quotas = violations.map(|violation| &violation["quotaId"]);
        Self {
            status,
            retry_after: details()
                .find_map(|detail| headers::duration(detail["retryDelay"].as_str()?))
                .or_else(|| router_reset(error)),
            inner_status: codes.into_iter().flatten().find_map(number),
            codes: codes
                .into_iter()
                .flatten()
                .chain(quotas)
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(" "),
            message,
        }
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        let words = self.words();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        match self.effective_status() {
            _ if says(STOPPED) => ErrorKind::ContentFilter,
            // Credit that other calls hold comes back when they end.
            _ if says(&["openrouter_in_flight_budget"]) => ErrorKind::RateLimited,
            _ if says(EMPTY_ACCOUNT) => ErrorKind::QuotaExhausted,
            Some(402) => ErrorKind::QuotaExhausted,
            Some(413 | 429) if says(&["request too large"]) => ErrorKind::RequestTooLarge,
            Some(429) if says(SPENT_QUOTA) || words.ends_with("limit: 0") => ErrorKind::QuotaExhausted,
            Some(429) => ErrorKind::RateLimited,
            _ if says(OVERFLOW) => ErrorKind::ContextOverflow,
            Some(413) => ErrorKind::RequestTooLarge,
            _ if says(GARBLED_CALL) => ErrorKind::Interrupted,
            Some(408 | 409 | 500..) => ErrorKind::Server,
            Some(400 | 403) | None if says(FILTERED) => ErrorKind::ContentFilter,
            Some(400 | 403) | None if says(RATE_LIMIT) => ErrorKind::RateLimited,
            Some(401 | 403 | 407) => ErrorKind::Authentication,
            Some(300..400 | 404 | 405) => ErrorKind::NotFound,
            _ if says(BAD_KEY) => ErrorKind::Authentication,
            _ if says(NO_MODEL) => ErrorKind::NotFound,
            // The statuses that HTTP defines as faults of the request. Servers use the rest for being busy.
            Some(..=417 | 421 | 422 | 426 | 428 | 431 | 451) => ErrorKind::InvalidRequest,
            None if says(&["invalid_request", "invalid_prompt"]) => ErrorKind::InvalidRequest,
            _ => ErrorKind::Server,
        }
    }

    pub(crate) fn guess(&self) -> Guess {
        let words = self.words();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        match (self.kind(), self.effective_status()) {
            _ if says(STOPPED) => Guess::Stopped,
            (ErrorKind::QuotaExhausted, _) if says(&["insufficient_quota"]) && !says(BILLING) => Guess::Quota,
            (ErrorKind::Authentication, Some(403)) => Guess::Forbidden,
            (kind, _) => kind.guess(),
        }
    }

    fn words(&self) -> String {
        format!("{} {}", self.codes, self.message).to_lowercase()
    }

    fn effective_status(&self) -> Option<u16> {
        if self.status < 300 { self.inner_status } else { Some(self.status) }
    }

    /// A gateway that gave up, or a failure after a status of success, may have left a model at work.
    pub(crate) fn billing(&self) -> Billing {
        match self.status {
            504 | 524 => Billing::Unknown,
            ..300 if self.kind() == ErrorKind::Server => Billing::Unknown,
            _ if self.kind() == ErrorKind::Interrupted => Billing::Unknown,
            _ => Billing::Free,
        }
    }
}

/// How long until OpenRouter's limit resets, which it gives in milliseconds since the epoch.
fn router_reset(error: &Value) -> Option<Duration> {
    let millis = text::of_value(error.pointer("/metadata/headers/X-RateLimit-Reset")?).parse().ok()?;
    Timestamp::now().duration_until(Timestamp::from_millisecond(millis).ok()?).try_into().ok()
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status, self.message.as_str()) {
            (status, "") => write!(f, "HTTP {status}"),
            (status @ ..300, message) => write!(f, "HTTP {status} with an error: {message}"),
            (status, message) => write!(f, "HTTP {status}: {message}"),
        }
    }
}
