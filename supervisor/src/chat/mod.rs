//! A conversation that a person follows as it happens, in the terms of no protocol or screen. Each intent is a job.

mod exchange;
mod history;
mod permission;
mod projection;
mod update;

use std::{sync::Arc, time::Duration};

use convoke_actors::Agent;
use convoke_domain::{RunId, WaitSet, WaitingOn};
pub use exchange::Exchange;
use parking_lot::Mutex;
pub use permission::{Question, StandingDecisions, Verdict};
use tokio_util::sync::CancellationToken;
pub use update::{Activity, ChatUpdate, Purpose};

use self::exchange::Opening;
use crate::{
    Convoke, Error,
    jobs::{Service, Upload},
};

/// A person who cancels is waiting, so what is under way gets only a moment to be recorded.
const GRACE: Duration = Duration::from_millis(100);

/// A conversation, and what the person has allowed its agent for good. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Dialogue {
    jobs: Service,
    agent: Agent,
    name: Arc<str>,
    person: Arc<str>,
    standing: Arc<StandingDecisions>,
    /// Shared by the exchanges begun since the last cancellation.
    cancelled: Arc<Mutex<CancellationToken>>,
}

impl Dialogue {
    /// With `agent`'s conversation `name`, or else a new one. The loom has its decisions as made by `person`.
    pub fn new(convoke: &Convoke, agent: &Agent, name: Option<&str>, person: &str) -> Self {
        Self {
            jobs: Service::of_session(convoke.clone(), GRACE),
            agent: agent.clone(),
            name: name.map_or_else(|| format!("chat-{}", RunId::generate()).into(), Arc::from),
            person: person.into(),
            standing: Arc::default(),
            cancelled: Arc::default(),
        }
    }

    /// The runtime that it works in.
    pub fn convoke(&self) -> &Convoke {
        self.jobs.convoke()
    }

    /// Gives the agent an intent, and the files that go with it. Nothing runs until the exchange is listened to.
    pub fn ask(&self, intent: String, uploads: Vec<Upload>) -> Exchange {
        Exchange::new(self, Opening::Intent(intent, uploads), self.cancelled.lock().clone())
    }

    /// The latest exchange again, if an earlier session left it waiting for the answer to a question.
    pub async fn unanswered(&self) -> Result<Option<Exchange>, Error> {
        let (loom, Some(run)) = (self.convoke().loom(), self.past().await?.pop()) else { return Ok(None) };
        let first = loom.requests(Some(run.clone()), WaitSet::PERSON, 1).await?.pop();
        let asks = first.is_some_and(|first| first.on == WaitingOn::Question)
            && !loom.is_worked_on(run.clone()).await?;
        Ok(asks.then(|| Exchange::new(self, Opening::Waiting(run), self.cancelled.lock().clone())))
    }

    /// Cancels every exchange so far, whether it is under way or still waits for its turn.
    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancelled.lock()).cancel();
    }
}
