//! The caller's view of each attempt of a call, for budgets and records.

use async_trait::async_trait;
use convoke_domain::{Spend, Usage};

use crate::{
    Flow, ModelClient, ModelError, TextListener,
    batch::{Deferred, Returned},
};

/// A hook's word that the call must go no further. No hook is called after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

/// What a failed attempt cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    /// It was refused, or never connected.
    Free,
    /// It may have been billed: it timed out, or its connection or body was cut.
    Unknown,
    /// The provider billed it, and said how much.
    Reported(Usage),
}

/// A call that can't be sent yet.
#[derive(Clone, Debug)]
pub struct Holdup {
    pub(crate) model: ModelClient,
    /// What its latest attempt failed with.
    pub(crate) error: Option<ModelError>,
}

impl Holdup {
    /// The provider's trouble that it waits on at this moment. `None` if it only waits for its turn.
    pub fn trouble(&self) -> Option<String> {
        let retrying = || self.error.as_ref().map(|error| format!("it will be tried again: {error}"));
        self.model.lane().pause().or_else(retrying)
    }
}

/// Hooks that each attempt passes, in the order in which they are listed.
#[async_trait]
pub trait Attempts: Send {
    /// Whether a budget applies. If so, a cap on the reply is always sent.
    fn is_budgeted(&self) -> bool;

    /// The cap to send where a budget or the provider needs one and the model has none, if not the default.
    fn cap(&self) -> Option<u32> {
        None
    }

    /// Who wants the reply's text as it is written. With no one, the reply is not streamed.
    fn listener(&self) -> Option<TextListener> {
        None
    }

    /// The calls that this one shares a turn with at the limiter.
    fn flow(&self) -> Flow {
        Flow::default()
    }

    /// Whether it can wait for a batch API. If not, a model in the batch tier is asked in the standard one.
    fn can_defer(&self) -> bool {
        false
    }

    /// The outcome of an attempt that this call deferred when it was last made, until that attempt has `failed`.
    fn returned(&self) -> Option<&Returned> {
        None
    }

    /// The text of the attachment with this id. `None` if the caller does not have it.
    async fn file_text(&mut self, _id: &str) -> Result<Option<String>, Stopped> {
        Ok(None)
    }

    /// Whether that text had secrets taken out of it, so that the file must not go as it is.
    async fn file_holds_secret(&mut self, _id: &str) -> Result<bool, Stopped> {
        Ok(false)
    }

    /// The bytes of the attachment with this id, asked for once the limiter has admitted an attempt.
    async fn file(&mut self, _id: &str) -> Result<Option<Vec<u8>>, Stopped> {
        Ok(None)
    }

    /// The attempt will cost at most `bound`. Called only under a budget, before the limiter.
    async fn reserve(&mut self, bound: Spend) -> Result<(), Stopped>;

    /// The attempt is to go in one of its provider's jobs. The call stops here, and is made again once it has returned.
    async fn defer(&mut self, _: Deferred) -> Stopped {
        Stopped
    }

    /// The attempt has to wait, in line or for a backoff, until it departs or the call ends.
    fn held(&mut self, _: Holdup) {}

    /// The limiter has admitted the attempt, and it is about to be sent.
    async fn depart(&mut self) -> Result<(), Stopped>;

    /// The attempt gave no answer. Called before any backoff, and for the last attempt too.
    async fn failed(&mut self, error: &ModelError, billing: Billing) -> Result<(), Stopped>;
}

/// For a call with no budget, whose attempts nobody follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unobserved;

#[async_trait]
impl Attempts for Unobserved {
    fn is_budgeted(&self) -> bool {
        false
    }

    async fn reserve(&mut self, _: Spend) -> Result<(), Stopped> {
        Ok(())
    }

    async fn depart(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    async fn failed(&mut self, _: &ModelError, _: Billing) -> Result<(), Stopped> {
        Ok(())
    }
}
