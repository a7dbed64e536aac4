//! A run that is under way.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use convoke_actors::{Halt, Report, Stop};
use convoke_domain::{Reason, RunId, RunResult};
use tokio::sync::oneshot;

use crate::Error;

/// A run that has started. Await it for the result; dropping it cancels the run.
///
/// If it has to wait for a person and has no approver, the result is still running, with `waiting` set.
#[derive(Debug)]
#[must_use = "dropping a run cancels it"]
pub struct Run {
    id: RunId,
    ended: oneshot::Receiver<Report>,
    canceller: Canceller,
    cancels_on_drop: bool,
}

/// Cancels a run or a batch from anywhere. Cheap to clone.
#[derive(Clone)]
pub struct Canceller(Arc<dyn Fn(Stop) + Send + Sync>);

impl Canceller {
    pub(crate) fn new(stop: impl Fn(Stop) + Send + Sync + 'static) -> Self {
        Self(Arc::new(stop))
    }

    pub(crate) fn stop(&self, stop: Stop) {
        (self.0)(stop);
    }

    /// Starts nothing new, and gives what is under way three seconds to finish and be recorded.
    pub fn cancel(&self) {
        self.cancel_within(Stop::GRACE);
    }

    /// The same, with another grace.
    pub fn cancel_within(&self, grace: Duration) {
        (self.0)(Stop::within(Reason::Cancelled, grace.min(Stop::PATIENT)));
    }

    /// The same, but only model calls get `grace`. Tools get their three seconds.
    pub fn interrupt(&self, grace: Duration) {
        (self.0)(Stop {
            reason: Reason::Cancelled,
            grace: grace.min(Stop::PATIENT),
            tool_grace: Stop::GRACE,
        });
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Canceller")
    }
}

impl Run {
    pub(crate) fn new(id: RunId, ended: oneshot::Receiver<Report>, canceller: Canceller) -> Self {
        Self { id, ended, canceller, cancels_on_drop: true }
    }

    /// Waits for it to end or park, and returns all that its supervisor was told.
    pub(crate) async fn report(mut self) -> Option<Report> {
        let report = (&mut self.ended).await.ok();
        self.cancels_on_drop = false;
        report
    }

    /// Its id in the loom.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Cancels it and everything below it. It then ends as truncated, and can be resumed.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Lets it go on with no one waiting for it.
    pub fn detach(mut self) {
        self.cancels_on_drop = false;
    }
}

impl Future for Run {
    type Output = Result<RunResult, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let report = ready!(Pin::new(&mut self.ended).poll(context));
        self.cancels_on_drop = false;
        Poll::Ready(match report {
            Ok(Report { halt: Some(Halt::Loom(error)), .. }) => Err(error.into()),
            Ok(report) => Ok(Arc::unwrap_or_clone(report.result)),
            Err(_) => Err(Error::ShutDown),
        })
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.cancels_on_drop {
            self.canceller.cancel();
        }
    }
}
