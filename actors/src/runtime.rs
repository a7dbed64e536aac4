//! What entities share: the process's services, and the scope of one run or batch.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use convoke_domain::{Event, EventKind, Redactor, RunId, WaitSet};
use convoke_loom::Loom;
use convoke_providers::Flow;
use convoke_tools::{EntityState, Sources};
use parking_lot::Mutex;
use tokio::sync::{AcquireError, Semaphore, SemaphorePermit, broadcast};

use crate::{
    Metrics, Residency,
    agent::{Agent, Delegate},
    holdups::Holdups,
    reply_cap::ReplyCaps,
};

/// How many tools run at once in a batch whose concurrency follows its provider.
pub const MOST_TOOLS_AT_ONCE: usize = 64;

const MOST_PARKED_STATES: usize = 256;

/// Why a declared agent could not be prepared.
pub type ResolveError = Box<dyn std::error::Error + Send + Sync>;

/// Finds declared agents by id.
#[async_trait]
pub trait AgentResolver: fmt::Debug + Send + Sync {
    /// The agent with this id, as a delegate of `caller`.
    async fn delegate(&self, id: &str, caller: &Agent) -> Result<Agent, ResolveError>;
}

/// The services that every entity in a process uses.
#[derive(Clone, Debug)]
pub struct Runtime {
    /// Where everything is recorded.
    pub loom: Loom,
    /// Where delegates are found.
    pub resolver: Arc<dyn AgentResolver>,
    /// Knows which files tools draw on.
    pub sources: Arc<Sources>,
    /// Hears every run.
    pub events: broadcast::Sender<Arc<Event>>,
    /// Whether spans carry prompts and replies.
    pub traces_content: bool,
    /// Knows the configured secrets.
    pub redactor: Redactor,
    /// Counts what entities do.
    pub metrics: Arc<Metrics>,
    /// The model calls that have to wait.
    pub holdups: Arc<Holdups>,
    /// What its clients may spend.
    pub allowances: Arc<crate::Allowances>,
}

impl Runtime {
    pub(crate) async fn resolve(&self, delegate: &Delegate, caller: &Agent) -> Result<Agent, ResolveError> {
        match &delegate.agent {
            Some(agent) => Ok(agent.clone()),
            None => self.resolver.delegate(&delegate.id, caller).await,
        }
    }

    /// `agent`, and then each agent that it can come to call, once.
    pub async fn reachable(&self, agent: &Agent) -> Result<Vec<Agent>, ResolveError> {
        let mut found = vec![agent.clone()];
        let mut seen = HashSet::from([agent.identity().0]);
        let mut visited = 0;
        while let Some(caller) = found.get(visited).cloned() {
            visited += 1;
            let definition = caller.definition();
            let mut callees = Vec::from_iter(definition.default_child.clone());
            for delegate in &definition.delegates {
                callees.push(self.resolve(delegate, &caller).await?);
            }
            found.extend(callees.into_iter().filter(|callee| seen.insert(callee.identity().0)));
        }
        Ok(found)
    }
}

/// What all the entities of one run, or of one batch, share.
#[derive(Debug)]
pub struct Scope {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) is_batch: bool,
    /// All its model calls share one turn at a provider's limiter.
    pub(crate) flow: Flow,
    /// Whether the first entity's replies are streamed.
    pub(crate) streams: bool,
    pub(crate) residency: Residency,
    /// What tools keep in memory for parked entities whose waits will be short.
    parked_state: Mutex<HashMap<RunId, EntityState>>,
    pub(crate) reply_caps: ReplyCaps,
    /// The latest long intent that was sent, whose start a server may have cached.
    pub(crate) long_intent: Mutex<Option<Arc<str>>>,
    events: Option<broadcast::Sender<Arc<Event>>>,
    tool_slots: Option<Semaphore>,
    closed: AtomicBool,
}

impl Scope {
    /// The scope of a single run, whose events also go to `events`.
    pub fn of_run(
        runtime: Arc<Runtime>,
        events: Option<broadcast::Sender<Arc<Event>>>,
        streams: bool,
        residency: Residency,
    ) -> Arc<Self> {
        Arc::new(Self {
            runtime,
            is_batch: false,
            flow: Flow::unique(),
            streams,
            residency,
            parked_state: Mutex::default(),
            reply_caps: ReplyCaps::default(),
            long_intent: Mutex::default(),
            events,
            tool_slots: None,
            closed: AtomicBool::new(false),
        })
    }

    /// The scope of a batch. If it `limits_tools`, only [`MOST_TOOLS_AT_ONCE`] run at once.
    pub fn of_batch(runtime: Arc<Runtime>, residency: Residency, limits_tools: bool) -> Arc<Self> {
        Arc::new(Self {
            runtime,
            is_batch: true,
            flow: Flow::unique(),
            streams: false,
            residency,
            parked_state: Mutex::default(),
            reply_caps: ReplyCaps::default(),
            long_intent: Mutex::default(),
            events: None,
            tool_slots: limits_tools.then(|| Semaphore::new(MOST_TOOLS_AT_ONCE)),
            closed: AtomicBool::new(false),
        })
    }

    /// Lets no more requests leave, at once. A [`crate::Stop`] must follow, and takes a moment to reach everyone.
    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.tool_slots.iter().for_each(Semaphore::close);
    }

    /// Waits until another tool may run, or fails if the scope is closed first.
    pub(crate) async fn tool_slot(&self) -> Result<Option<SemaphorePermit<'_>>, AcquireError> {
        let Some(slots) = &self.tool_slots else { return Ok(None) };
        slots.acquire().await.map(Some)
    }

    /// Keeps the state of a parked entity's tools while a person is being asked, if there is room.
    pub(crate) fn keep_state(&self, run: &RunId, state: &EntityState) {
        let mut kept = self.parked_state.lock();
        if kept.len() < MOST_PARKED_STATES && self.residency.kinds().meets(WaitSet::PERSON) {
            kept.insert(run.clone(), state.clone());
        }
    }

    pub(crate) fn take_state(&self, run: &RunId) -> Option<EntityState> {
        self.parked_state.lock().remove(run)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// Tells whoever listens. With no one listening, the event is never made.
    pub(crate) fn emit(&self, run: &RunId, kind: impl FnOnce() -> EventKind) {
        let mut heard =
            self.events.iter().chain([&self.runtime.events]).filter(|to| to.receiver_count() > 0).peekable();
        if heard.peek().is_some() {
            let event = Arc::new(Event::new(run.clone(), kind()));
            heard.for_each(|to| drop(to.send(Arc::clone(&event))));
        }
    }
}
