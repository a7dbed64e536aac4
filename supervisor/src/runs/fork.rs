//! A new run that goes on from a turn of another.

use std::sync::Arc;

use convoke_actors::Agent;
use convoke_domain::{RunId, RunResult};
use futures::future::BoxFuture;

use super::{Cast, Core};
use crate::Error;

/// A fork that has not started yet. Await it to run it to its end, or make it a [`cast`](Self::cast).
#[derive(Debug)]
#[must_use = "nothing runs until this is awaited or started"]
pub struct Fork {
    core: Arc<Core>,
    branch: Branch,
}

/// Where a fork leaves its source, and how it differs.
#[derive(Debug)]
pub(crate) struct Branch {
    pub from: RunId,
    pub turn: u32,
    pub intent: Option<String>,
    pub agent: Option<Agent>,
    pub model: Option<String>,
}

impl Fork {
    pub(crate) fn new(core: Arc<Core>, from: RunId, turn: u32) -> Self {
        Self { core, branch: Branch { from, turn, intent: None, agent: None, model: None } }
    }

    /// A new intent to follow that turn, with all of `max_turns` to spend on it.
    pub fn intent(mut self, intent: impl Into<String>) -> Self {
        self.branch.intent = Some(intent.into());
        self
    }

    /// The agent to go on with. It is needed when the source's agent was built in code.
    pub fn agent(mut self, agent: &Agent) -> Self {
        self.branch.agent = Some(agent.clone());
        self
    }

    /// A declared model's id, or `PROVIDER/NAME`, in place of the agent's model.
    pub fn model(mut self, reference: impl Into<String>) -> Self {
        self.branch.model = Some(reference.into());
        self
    }

    /// The fork as a cast, to give it a budget or an approver, subscribe to it, or start it.
    pub fn cast(self) -> Cast {
        Cast::fork(self.core, self.branch)
    }
}

impl IntoFuture for Fork {
    type Output = Result<RunResult, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.cast().into_future()
    }
}
