//! A deferred call and its outcome, in the forms that are stored while the caller waits.

use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use crate::{Billing, ErrorKind, ModelError, error::Guess};

/// An attempt that is to go in one of its provider's jobs.
#[derive(Clone, Debug)]
pub struct Deferred {
    /// The [name](super::BatchQueue::name) of its queue.
    pub queue: String,
    /// Its request, encoded.
    pub body: String,
    /// To be given back with its outcome.
    pub terms: Terms,
}

/// What a client must know of a deferred attempt to go on from its outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub(crate) max_tokens: Option<u32>,
    pub(crate) native_output: bool,
    pub(crate) native_was_refused: bool,
    /// Attempts of this call that have failed before.
    pub(crate) failures: u32,
}

impl Terms {
    /// The cap on the reply that was sent.
    pub fn max_tokens(&self) -> Option<u32> {
        self.max_tokens
    }
}

/// A deferred attempt that has come back.
#[derive(Clone, Debug)]
pub struct Returned {
    /// The queue that it went through.
    pub queue: String,
    /// As it was deferred with.
    pub terms: Terms,
    /// From [`LineOutcome::to_stored`].
    pub outcome: String,
}

/// What came of one request of a job.
#[derive(Clone, Debug)]
pub enum LineOutcome {
    /// The body of its reply.
    Reply(Box<RawValue>),
    /// It was refused, or failed.
    Failed(ModelError),
    /// The job expired or was cancelled first, and it was not billed.
    NotRun,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Reply(Box<RawValue>),
    Error { kind: ErrorKind, guess: Guess, message: String, may_be_billed: bool },
}

impl LineOutcome {
    /// As text, for [`Returned::outcome`]. `None` if it is yet to be run.
    pub fn to_stored(&self) -> Option<String> {
        match self {
            Self::Reply(body) => Some(format!(r#"{{"reply":{body}}}"#)),
            Self::Failed(error) => {
                let error = json!({
                    "kind": error.kind(),
                    "guess": error.guess(),
                    "message": error.to_string(),
                    "may_be_billed": error.billing() != Billing::Free,
                });
                Some(json!({ "error": error }).to_string())
            }
            Self::NotRun => None,
        }
    }
}

impl Returned {
    /// The body of its reply, or its error.
    pub(crate) fn reply(&self) -> Result<Box<RawValue>, ModelError> {
        match serde_json::from_str(&self.outcome) {
            Ok(Stored::Reply(body)) => Ok(body),
            Ok(Stored::Error { kind, guess, message, may_be_billed }) => {
                let billing = if may_be_billed { Billing::Unknown } else { Billing::Free };
                let error = ModelError::new(kind, message).with_guess(guess).with_billing(billing);
                Err(if guess == Guess::Account { error.stopping_batch() } else { error })
            }
            Err(error) => Err(ModelError::new(
                ErrorKind::InvalidReply,
                format!("a stored reply can't be read: {error}"),
            )),
        }
    }
}
