//! Why a model gave no answer, and what follows from that.

use std::{fmt, time::Duration};

use convoke_domain::Tier;
use serde::{Deserialize, Serialize};

use crate::{Billing, RateReport, http::Fault};

/// The kind of a [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong, or not allowed to do this.
    Authentication,
    /// The account has no credit or quota left.
    QuotaExhausted,
    /// There is no such model, or no such API at that URL.
    NotFound,
    /// The provider wants fewer calls.
    RateLimited,
    /// The request does not fit the model's context window.
    ContextOverflow,
    /// The request is larger than the provider, or its limit on tokens, would ever allow.
    RequestTooLarge,
    /// The provider's filter refused the request.
    ContentFilter,
    /// The provider refused the request for another reason.
    InvalidRequest,
    /// No connection could be made.
    Unreachable,
    /// The connection broke, or the reply was cut short.
    Interrupted,
    /// No reply came in time.
    Timeout,
    /// The provider failed or is overloaded.
    Server,
    /// A whole reply came, and can't be used.
    InvalidReply,
    /// Any other failure that a retry would not mend.
    Other,
}

/// What an error's status and wording suggest, until other calls show better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Guess {
    /// The server failed, which may pass.
    Fault,
    RateLimit,
    /// A quota is used up, which may be the account's or only the minute's.
    Quota,
    /// The key, the account or the model's name is wrong.
    Account,
    /// Either the key or this one request is not allowed.
    Forbidden,
    Request,
    /// The provider has stopped this conversation, and forbids sending it to any model again.
    Stopped,
}

/// What a call's failure was judged to be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// That request alone.
    Request,
    /// That request, and probably the length of its history.
    Length,
    /// The model has never answered, and has failed many calls. Those may yet all be bad requests.
    Doubt,
    /// An outage that was not waited out, since there is a fallback.
    Outage,
    /// An outage or a rate limit that outlasted the patience.
    Outlasted,
    /// The account or the settings.
    Provider,
}

impl ErrorKind {
    /// A stable name, as in a span's `error.type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::QuotaExhausted => "quota_exhausted",
            Self::NotFound => "not_found",
            Self::RateLimited => "rate_limited",
            Self::ContextOverflow => "context_overflow",
            Self::RequestTooLarge => "request_too_large",
            Self::ContentFilter => "content_filter",
            Self::InvalidRequest => "invalid_request",
            Self::Unreachable => "unreachable",
            Self::Interrupted => "interrupted",
            Self::Timeout => "timeout",
            Self::Server => "server_error",
            Self::InvalidReply => "invalid_reply",
            Self::Other => "other",
        }
    }

    pub(crate) fn guess(self) -> Guess {
        match self {
            Self::Unreachable | Self::Interrupted | Self::Timeout | Self::Server => Guess::Fault,
            Self::RateLimited => Guess::RateLimit,
            Self::Authentication | Self::QuotaExhausted | Self::NotFound => Guess::Account,
            Self::ContextOverflow
            | Self::RequestTooLarge
            | Self::ContentFilter
            | Self::InvalidRequest
            | Self::InvalidReply
            | Self::Other => Guess::Request,
        }
    }
}

/// A failed attempt, or a call that has failed for good. It never holds a key.
#[derive(Clone, Debug)]
pub struct ModelError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    billing: Billing,
    retry_after: Option<Duration>,
    rates: RateReport,
    guess: Guess,
    /// What the server said in `x-should-retry`.
    should_retry: Option<bool>,
    blame: Blame,
}

impl ModelError {
    /// An error whose `kind` is the first guess at whether a retry would help.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let may_be_billed =
            matches!(kind, ErrorKind::Interrupted | ErrorKind::Timeout | ErrorKind::InvalidReply);
        Self(Box::new(Details {
            kind,
            message: message.into(),
            billing: if may_be_billed { Billing::Unknown } else { Billing::Free },
            retry_after: None,
            rates: RateReport::default(),
            guess: kind.guess(),
            should_retry: None,
            blame: if kind.guess() == Guess::Account { Blame::Provider } else { Blame::Request },
        }))
    }

    /// The error that a provider means by this HTTP status and message.
    pub fn from_status(status: u16, message: impl Into<String>) -> Self {
        let fault = Fault::new(status, message.into());
        Self::new(fault.kind(), fault.to_string()).with_billing(fault.billing()).with_guess(fault.guess())
    }

    /// Sets how long the provider asked to be left alone.
    #[must_use]
    pub fn with_retry_after(mut self, wait: impl Into<Option<Duration>>) -> Self {
        self.0.retry_after = wait.into();
        self
    }

    /// Adds what the provider said about its limits.
    #[must_use]
    pub fn with_rates(mut self, rates: RateReport) -> Self {
        self.0.rates = rates;
        self
    }

    /// Sets what the attempt cost.
    #[must_use]
    pub fn with_billing(mut self, billing: Billing) -> Self {
        self.0.billing = billing;
        self
    }

    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether other rows would fail as well: a bad key, an empty account, an unknown model, or a provider
    /// that stays down.
    pub fn stops_batch(&self) -> bool {
        !matches!(self.0.blame, Blame::Request | Blame::Length)
    }

    /// Whether the server or the connection failed, so that the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        self.guess() == Guess::Fault
    }

    #[doc(hidden)]
    pub fn blame(&self) -> Blame {
        self.0.blame
    }

    /// A server that says when or whether to try again expects the error to pass, whatever its status.
    pub(crate) fn guess(&self) -> Guess {
        let is_vague = self.0.guess == Guess::Forbidden || self.0.kind == ErrorKind::InvalidRequest;
        match (self.0.retry_after, self.0.should_retry) {
            (Some(_), _) if is_vague => Guess::RateLimit,
            (_, Some(true)) if is_vague => Guess::Fault,
            _ => self.0.guess,
        }
    }

    pub(crate) fn may_retry(&self) -> bool {
        self.0.should_retry != Some(false)
    }

    pub(crate) fn with_guess(mut self, guess: Guess) -> Self {
        self.0.guess = guess;
        self
    }

    pub(crate) fn with_should_retry(mut self, should_retry: Option<bool>) -> Self {
        self.0.should_retry = should_retry;
        self
    }

    pub(crate) fn billing(&self) -> Billing {
        self.0.billing
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    pub(crate) fn rates(&self) -> &RateReport {
        &self.0.rates
    }

    pub(crate) fn noting(mut self, note: impl fmt::Display) -> Self {
        self.0.message = format!("{} ({note})", self.0.message);
        self
    }

    /// This failure and then that of the fallback `name`, as one. It stops a batch only if both would.
    pub(crate) fn then_fallback(self, name: &str, mut last: Self) -> Self {
        last.0.message = format!("{self}; then, from the fallback `{name}`: {last}");
        if !self.stops_batch() && last.0.blame != Blame::Length {
            last.0.blame = self.0.blame;
        }
        last
    }

    /// Marks an error in the settings, which every request would meet.
    #[must_use]
    pub fn stopping_batch(self) -> Self {
        self.with_guess(Guess::Account).blaming(Blame::Provider)
    }

    pub(crate) fn blaming(mut self, blame: Blame) -> Self {
        self.0.blame = blame;
        self
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for ModelError {}

/// A provider's settings can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// Its `base_url` is no HTTP URL.
    #[error(
        "the base_url of provider `{provider}` can't be used: {problem}; write it as in http://127.0.0.1:8080/v1"
    )]
    BaseUrl {
        /// The provider's id.
        provider: String,
        /// What is wrong with the URL.
        problem: String,
    },
    /// Its key can't be sent in a header.
    #[error("the key of provider `{provider}` holds a character that no key has; copy it again")]
    ApiKey {
        /// The provider's id.
        provider: String,
    },
    /// One of its extra headers can't be sent.
    #[error(
        "the header `{name}` of provider `{provider}` holds a character that a header can't; write it in plain ASCII"
    )]
    Header {
        /// The provider's id.
        provider: String,
        /// The header's name.
        name: String,
    },
    /// No adapter speaks its wire format.
    #[error("provider `{provider}` is of a kind that this build has no adapter for")]
    Kind {
        /// The provider's id.
        provider: String,
    },
    /// A model is to be bought in a tier that its provider does not have.
    #[error("model `{model}` can't use the {tier} tier, which provider `{provider}` does not have; {}", tiers_of(*tier))]
    Tier {
        /// The provider's id.
        provider: String,
        /// The model's name.
        model: String,
        /// The tier that was asked for.
        tier: Tier,
    },
    /// The HTTP client could not be built.
    #[error("could not set up HTTP: {0}; check the system's certificates and proxy variables")]
    Http(String),
}

fn tiers_of(tier: Tier) -> &'static str {
    match tier {
        Tier::Flex => "OpenAI and Gemini have it, and Anthropic has the batch tier",
        _ => "OpenAI, Anthropic and Gemini have it",
    }
}
