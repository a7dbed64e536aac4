//! A call that is under way, from both sides: the client that waits for it, and the task that works on it.

use std::{fmt, pin::pin, time::Duration};

use convoke_domain::RunResult;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::Cast;

/// The longest that a call is silent, even during one long model call.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// The shortest time between two reports.
const REST: Duration = Duration::from_millis(200);
/// How long a cancelled run's requests and tools get to finish. A client that has hung up soon kills its server.
const GRACE: Duration = Duration::from_millis(500);

/// A call that is under way. Dropping it cancels the call.
#[derive(Debug)]
#[must_use = "dropping a call cancels it"]
pub struct Call {
    work: JoinHandle<Answer>,
    doing: watch::Receiver<String>,
    began: Instant,
    rests_until: Instant,
    _cancel: DropGuard,
}

/// What a [`Call`] has to say.
#[derive(Debug)]
pub enum Update {
    /// It is still at work. This says on what, for a person to read.
    Working(String),
    /// It is over, and must not be asked again.
    Ended(Answer),
}

/// What a call came to.
#[derive(Debug)]
pub struct Answer {
    /// The result, or what went wrong.
    pub text: String,
    /// Whether it did not do what was asked.
    pub is_error: bool,
}

/// The working side of a call.
#[derive(Debug)]
pub(super) struct CallContext {
    doing: watch::Sender<String>,
    cancellation: CancellationToken,
    traceparent: Option<String>,
}

impl Answer {
    pub(super) fn error(why: impl fmt::Display) -> Self {
        Self { text: why.to_string(), is_error: true }
    }
}

impl Call {
    pub(super) fn spawn<Work: Future<Output = Answer> + Send + 'static>(
        tasks: &TaskTracker,
        cancellation: CancellationToken,
        traceparent: Option<String>,
        work: impl FnOnce(CallContext) -> Work,
    ) -> Self {
        let (reporter, doing) = watch::channel("working".to_owned());
        let work = tasks.spawn(work(CallContext {
            doing: reporter,
            cancellation: cancellation.clone(),
            traceparent,
        }));
        let began = Instant::now();
        Self { work, doing, began, rests_until: began, _cancel: cancellation.drop_guard() }
    }

    /// The next thing to tell the client, within two seconds. Safe to cancel.
    pub async fn next(&mut self) -> Update {
        let news = timeout(HEARTBEAT, async {
            sleep_until(self.rests_until).await;
            if self.doing.changed().await.is_err() {
                std::future::pending().await
            }
        });
        tokio::select! {
            biased;
            ended = &mut self.work => {
                Update::Ended(ended.unwrap_or_else(|_| Answer::error("the tool crashed; the server's log says why")))
            }
            _ = news => {
                self.rests_until = Instant::now() + REST;
                Update::Working(format!("{} ({} s)", *self.doing.borrow(), self.began.elapsed().as_secs()))
            }
        }
    }
}

impl CallContext {
    pub fn report(&self, doing: String) {
        self.doing.send_replace(doing);
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, &'static str> {
        tokio::select! {
            biased;
            () = self.cancellation.cancelled() => Err("the call was cancelled"),
            done = work => Ok(done),
        }
    }

    /// Runs `cast` to its end, which it awaits even when cancelled, so that the loom has it.
    pub async fn run_to_end(&self, cast: Cast) -> Result<RunResult, String> {
        let convoke = cast.core.clone();
        let started =
            self.unless_cancelled(cast.stream(false).continuing(self.traceparent.clone()).start()).await?;
        let run = started.map_err(|error| error.to_string())?;
        let (canceller, mut run) = (run.canceller(), pin!(run));
        let ended = match self.unless_cancelled(&mut run).await {
            Ok(ended) => ended,
            Err(_) => {
                convoke.cancel_for_client(&canceller, GRACE);
                run.await
            }
        };
        ended.map_err(|error| error.to_string())
    }
}
