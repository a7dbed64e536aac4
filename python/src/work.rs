//! A run or a batch that is under way.

use std::{
    os::fd::RawFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use convoke::{Budget, Canceller, tool::ToolError};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use crate::{Error, batch, error::Failure, logs, outbox::Outbox, run, runtime, tool::Calls};

/// How often Python is told of progress.
pub const TICK: Duration = Duration::from_millis(100);
/// What the command has, on its main thread.
const STACK_BYTES: usize = 8 << 20;

#[derive(Debug, Deserialize)]
struct Request {
    places: runtime::Places,
    budget: Budget,
    run: Option<run::Request>,
    batch: Option<batch::Request>,
}

/// What a piece of work shares with Python.
#[derive(Debug)]
pub struct Link {
    pub outbox: Outbox,
    pub calls: Calls,
    /// Once it is told to stop: how long model calls in flight may take.
    grace: watch::Sender<Option<Duration>>,
    /// Drops the work, which cancels it.
    abort: Notify,
}

impl Link {
    async fn interrupted(&self) -> Duration {
        let mut grace = self.grace.subscribe();
        grace.wait_for(Option::is_some).await.ok().and_then(|grace| *grace).unwrap_or_default()
    }

    /// For a part that spends nothing, and so can be dropped at any point.
    pub async fn unless_interrupted<T>(
        &self,
        part: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            outcome = part => outcome,
            _ = self.interrupted() => Err(Failure("it was interrupted before it began".to_owned())),
        }
    }

    /// For a part that `canceller` brings to an orderly end.
    pub async fn stopping<T>(&self, canceller: Canceller, part: impl Future<Output = T>) -> T {
        let mut part = std::pin::pin!(part);
        tokio::select! {
            outcome = &mut part => return outcome,
            grace = self.interrupted() => canceller.interrupt(grace),
        }
        part.await
    }
}

/// Its last event is `end` or `error`.
#[pyclass(frozen, module = "convoke._native")]
#[derive(Debug)]
pub struct Work {
    link: Arc<Link>,
    thread: JoinHandle<()>,
}

#[pymethods]
impl Work {
    #[new]
    fn new(request: &str, rows: &[u8]) -> PyResult<Self> {
        let request: Request =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(request))
                .map_err(|error| Error::new_err(bad_argument(&error)))?;
        let threads = runtime::threads().map_err(|Failure(why)| Error::new_err(why))?;
        let link = Arc::new(Link {
            outbox: Outbox::new()?,
            calls: Calls::default(),
            grace: watch::Sender::default(),
            abort: Notify::new(),
        });
        logs::send_to(&link);
        let (shared, rows) = (Arc::clone(&link), Arc::from(rows));
        // A thread of its own, since writing an output file blocks.
        let thread = thread::Builder::new().name("convoke-work".to_owned()).stack_size(STACK_BYTES).spawn(
            move || {
                let outcome = catch_unwind(AssertUnwindSafe(|| {
                    threads.block_on(async {
                        tokio::select! {
                            outcome = carry_out(&shared, request, rows) => outcome,
                            () = shared.abort.notified() => Err(Failure("it was stopped".to_owned())),
                        }
                    })
                }));
                match outcome {
                    Ok(Ok(ending)) => shared.outbox.send("end", ending),
                    Ok(Err(Failure(why))) => shared.outbox.send("error", why),
                    Err(_) => shared.outbox.send("error", "convoke has panicked, which is a bug"),
                }
            },
        )?;
        Ok(Self { link, thread })
    }

    fn fileno(&self) -> RawFd {
        self.link.outbox.descriptor()
    }

    fn take(&self) -> Vec<String> {
        self.link.outbox.take()
    }

    fn reply(&self, call: u64, json: &str) {
        self.link.calls.answer(call, serde_json::from_str(json).map_err(ToolError::new));
    }

    fn fail(&self, call: u64, message: &str) {
        self.link.calls.answer(call, Err(ToolError::new(message)));
    }

    fn interrupt(&self, grace_seconds: f64) {
        self.link.grace.send_replace(Some(Duration::try_from_secs_f64(grace_seconds).unwrap_or_default()));
    }

    fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    fn abort(&self) {
        self.link.abort.notify_one();
    }
}

async fn carry_out(link: &Arc<Link>, request: Request, rows: Arc<[u8]>) -> Result<Value, Failure> {
    let Request { places, budget, run, batch } = request;
    let is_dry_run = batch.as_ref().is_some_and(|batch| batch.dry_run);
    let convoke = link.unless_interrupted(places.open(is_dry_run)).await?;
    let outcome = match (run, batch) {
        (Some(run), _) => run.carry_out(&convoke, link, budget).await,
        (_, Some(batch)) => batch.carry_out(&convoke, link, budget, rows).await,
        _ => Err(Failure("the request has neither a run nor a batch".to_owned())),
    };
    outcome.map_err(|Failure(why)| Failure(convoke.redact(&why).into_owned()))
}

/// Names the keyword, which is the last part of the path, and leaves out the place in the JSON.
fn bad_argument(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let (path, why) = (error.path().to_string(), error.inner().to_string());
    let keyword = path.rsplit('.').next().unwrap_or_default();
    format!("bad `{keyword}`: {}", why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why))
}
