//! What ends a piece of work early.

use convoke::{Error, pipeline};

/// The message of a `convoke.Error`. Any error becomes one with `?`.
#[derive(Debug)]
pub struct Failure(pub String);

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: &(dyn std::error::Error + 'static) = &error;
        let cause = match error.downcast_ref() {
            Some(pipeline::Error::Runtime(cause)) => Some(cause),
            _ => error.downcast_ref(),
        };
        let advice = match cause {
            Some(
                Error::WouldRepeat { can_keep: true, .. }
                | Error::AlreadyRun { can_keep: true, .. }
                | Error::AlreadyBought { can_keep: true, .. },
            ) => {
                ". Nothing was run. Pass keep=True to keep what those rows did, or yes=True to run them again"
            }
            Some(Error::WouldRepeat { .. } | Error::AlreadyRun { .. } | Error::AlreadyBought { .. }) => {
                ". Nothing was run. Pass yes=True to run them again"
            }
            Some(Error::CancelledDetached(_)) => ". Run it without detach=True to go on",
            Some(Error::AgentChanged { .. }) => ". Pass yes=True to go on with the agent as it is now",
            _ => "",
        };
        Self(format!("{error}{advice}"))
    }
}
