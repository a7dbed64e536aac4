//! One intent of a dialogue, followed to its end.

use std::{fmt, ops::ControlFlow, sync::Arc};

use convoke_domain::{RunId, RunResult};
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::{broadcast, mpsc};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    ChatUpdate, Dialogue,
    permission::{Asker, Asking},
    projection::Projection,
};
use crate::{
    Error, Events,
    jobs::{Client, RunOrder, Service, ServiceError, Terms, Upload},
};

/// `None` if it was cancelled.
type Ending = Result<Option<RunResult>, ServiceError>;

/// What an exchange begins with.
pub(super) enum Opening {
    Intent(String, Vec<Upload>),
    Waiting(RunId),
}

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
    pub(super) fn new(dialogue: &Dialogue, opening: Opening, cancelled: CancellationToken) -> Self {
        let (asked, questions) = mpsc::channel(1);
        let Dialogue { jobs, agent, name, person, standing, .. } = dialogue.clone();
        let (events, heard) = broadcast::channel(Events::CAPACITY);
        let respondent = Arc::new(Asker { person, standing, questions: asked });
        let client = Client {
            events: Some(events),
            respondent: Some(respondent),
            agent: Some(agent),
            ..Client::default()
        };
        // A task of its own, so that a cancellation does not wait for a slow listener.
        let run = async {
            let task =
                AbortOnDropHandle::new(tokio::spawn(run_to_end(jobs, (opening, name), client, cancelled)));
            task.await.unwrap_or(Err(Error::ShutDown.into()))
        };
        Self {
            run: run.boxed(),
            ending: None,
            events: Events::new(heard),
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

async fn run_to_end(
    jobs: Service,
    (opening, name): (Opening, Arc<str>),
    client: Client,
    cancelled: CancellationToken,
) -> Ending {
    if cancelled.is_cancelled() {
        return Ok(None);
    }
    let terms = Terms { streams: true, ..Terms::default() };
    let mut job = match opening {
        Opening::Intent(intent, uploads) => {
            let order =
                RunOrder { intent, uploads, conversation: Some(name.to_string()), ..RunOrder::default() };
            jobs.ask_as(order, terms, client).await?
        }
        Opening::Waiting(run) => jobs.resume_for(run, terms, client).await?,
    };
    match cancelled.run_until_cancelled(job.end()).await {
        Some(ended) => Ok(Some(ended?.result)),
        None => job.cancel().await.map(|_| None),
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").field("ending", &self.ending).finish_non_exhaustive()
    }
}
