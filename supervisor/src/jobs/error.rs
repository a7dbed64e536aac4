//! Why a service does not do what it was asked.

use convoke_domain::RunId;
use convoke_loom::{LoomError, Outage};

use crate::Error;

/// A request that was not carried out. Nothing was started.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ServiceError {
    #[error("{problem}")]
    Invalid { field: String, problem: String },
    #[error("there is no agent `{agent}`; {hint}")]
    UnknownAgent { agent: String, hint: String },
    #[error("there is no {kind} {id}")]
    NotFound { kind: &'static str, id: String },
    #[error("{0}")]
    Conflict(String),
    #[error("this Idempotency-Key came before with another request; use a new key for new work")]
    KeyTaken,
    #[error(
        "a batch may have {limit} intents, and this one has {found}; split it, or raise --max-batch-rows"
    )]
    TooManyRows { limit: usize, found: usize },
    #[error("the service has as many unfinished {0} as it takes; try again shortly")]
    Full(&'static str),
    #[error("this client's allowance is spent: {0}")]
    AllowanceSpent(String),
    #[error("only the administrator may {0}")]
    Forbidden(&'static str),
    #[error("the service is stopping; try again once it is back")]
    Draining,
    #[error(transparent)]
    Outage(Outage),
    #[error(transparent)]
    Runtime(#[from] Error),
}

impl ServiceError {
    /// The value of `field` is wrong.
    pub fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), problem: problem.into() }
    }

    pub(super) fn no(kind: &'static str, id: &RunId) -> Self {
        Self::NotFound { kind, id: id.to_string() }
    }
}

impl From<LoomError> for ServiceError {
    fn from(error: LoomError) -> Self {
        Self::Runtime(error.into())
    }
}
