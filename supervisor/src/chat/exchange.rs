//! One intent of a dialogue, followed to its end.

use std::{fmt, ops::ControlFlow, pin::pin, sync::Arc, time::Duration};

use convoke_domain::RunResult;
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    ChatUpdate, Dialogue,
    permission::{Asker, Asking},
    projection::Projection,
};
use crate::{Cast, Error, Events};

/// A person who cancels is waiting, so what is under way gets only a moment to be recorded.
const GRACE: Duration = Duration::from_millis(100);

/// `None` if it was cancelled.
type Ending = Result<Option<RunResult>, Error>;

/// An intent under way. Dropping it cancels the run.
#[must_use = "nothing runs until this is listened to"]
pub struct Exchange {
    run: BoxFuture<'static, Ending>,
    ending: Option<Ending>,
    events: Events,
    questions: mpsc::Receiver<Asking>,
    projection: Projection,
}

impl Exchange {
    pub(super) fn new(dialogue: &Dialogue, intent: String, cancelled: CancellationToken) -> Self {
        let (asked, questions) = mpsc::channel(1);
        let asker = Asker { standing: Arc::clone(&dialogue.standing), questions: asked };
        let mut cast = dialogue.entity.send(intent).approver(asker);
        let events = cast.subscribe();
        // A task of its own, so that a cancellation does not wait for a slow listener.
        let run = async {
            let task = AbortOnDropHandle::new(tokio::spawn(run_to_end(cast, cancelled)));
            task.await.unwrap_or(Err(Error::ShutDown))
        };
        Self {
            run: run.boxed(),
            ending: None,
            events,
            questions,
            projection: Projection::new(dialogue.convoke()),
        }
    }

    /// The next update. After the last comes the result, or `None` for an exchange that was cancelled. Safe to cancel.
    pub async fn next(&mut self) -> ControlFlow<Ending, ChatUpdate> {
        loop {
            if let Some(update) = self.projection.next() {
                return ControlFlow::Continue(update);
            } else if let Some(ending) = &self.ending {
                return ControlFlow::Break(ending.clone());
            }
            tokio::select! {
                biased;
                Some(event) = self.events.next() => self.projection.hear(event, self.events.missed()),
                Some(asking) = self.questions.recv() => {
                    self.catch_up();
                    self.projection.ask(asking);
                }
                ending = &mut self.run => {
                    self.catch_up();
                    self.projection.conclude(ending.as_ref().ok().and_then(Option::as_ref));
                    self.ending = Some(ending);
                }
            }
        }
    }

    /// Hears the events that came before a question, or before the end.
    fn catch_up(&mut self) {
        while let Some(event) = tokio::task::unconstrained(self.events.next()).now_or_never().flatten() {
            self.projection.hear(event, self.events.missed());
        }
    }
}

async fn run_to_end(cast: Cast, cancelled: CancellationToken) -> Ending {
    let convoke = cast.core.clone();
    let Some(run) = cancelled.run_until_cancelled(cast.start()).await.transpose()? else { return Ok(None) };
    let (canceller, mut run) = (run.canceller(), pin!(run));
    match cancelled.run_until_cancelled(&mut run).await {
        Some(ended) => ended.map(Some),
        None => {
            convoke.cancel_for_client(&canceller, GRACE);
            run.await.map(|_| None)
        }
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").field("ending", &self.ending).finish_non_exhaustive()
    }
}
