//! The state that the runs and batches of one runtime share.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use convoke_actors::{Agent, Residency, Runtime};
use convoke_domain::{Budget, Journal, RunId};
use convoke_loom::{Loom, LoomError, SignalKind};
use futures::future::BoxFuture;
use ractor::{Actor, ActorRef};
use tokio::sync::Semaphore;

use super::{
    Canceller,
    conversations::Conversations,
    root::{self, Root},
};
use crate::{
    Error,
    agents::{AgentSelection, Catalog},
    cluster::Cluster,
    collector::{Collector, CollectorOptions, cancel_jobs},
    waits::{Feed, Subscription},
};

/// Runs that may be alive at once, not counting children and rows. More wait to be admitted, since
/// an actor's mailbox has no bound of its own.
const MAX_LIVE_RUNS: usize = 20_000;

#[derive(Debug)]
pub(crate) struct Core {
    pub runtime: Arc<Runtime>,
    pub catalog: Arc<Catalog>,
    pub root: ActorRef<root::Message>,
    pub admission: Arc<Semaphore>,
    pub conversations: Conversations,
    pub feed: Arc<Feed>,
    pub cluster: OnceLock<Arc<Cluster>>,
    /// See [`Convoke::set_shutdown_grace`](crate::Convoke::set_shutdown_grace).
    pub shutdown_grace: Arc<OnceLock<Duration>>,
}

impl Core {
    /// Starts the root actor. The core shares its limit on live runs, and its shutdown, with `sibling`.
    pub(crate) fn start(
        catalog: Arc<Catalog>,
        runtime: Runtime,
        sibling: Option<&Self>,
    ) -> BoxFuture<'_, Result<Arc<Self>, Error>> {
        Box::pin(async move {
            let feed = match sibling {
                Some(core) => Arc::clone(&core.feed),
                None => Feed::start(&runtime.loom).await?,
            };
            let (root, _) =
                Actor::spawn(None, Root, runtime.loom.clone()).await.map_err(|_| Error::ShutDown)?;
            Ok(Arc::new(Self {
                conversations: Conversations::new(catalog.capacity()),
                runtime: Arc::new(runtime),
                catalog,
                feed,
                root,
                admission: sibling.map_or_else(
                    || Arc::new(Semaphore::new(MAX_LIVE_RUNS)),
                    |core| Arc::clone(&core.admission),
                ),
                cluster: OnceLock::new(),
                shutdown_grace: sibling.map(|core| Arc::clone(&core.shutdown_grace)).unwrap_or_default(),
            }))
        })
    }

    /// The journal of `run`, if that has a turn `turn`.
    pub(crate) async fn journal_with(&self, run: &RunId, turn: u32) -> Result<Journal, Error> {
        let journal =
            self.loom().journal(run.clone()).await?.ok_or_else(|| Error::UnknownRun(run.clone()))?;
        match journal.turn_count() {
            turns if (1..=turns).contains(&turn) => Ok(journal),
            turns => Err(Error::UnknownTurn { run: run.clone(), turn, turns }),
        }
    }

    /// Cancels a run whose client is waiting for it to stop: within `moment`, unless the process is shutting down.
    pub(crate) fn cancel_for_client(&self, canceller: &Canceller, moment: Duration) {
        match self.shutdown_grace.get().copied() {
            Some(grace) => canceller.interrupt(grace),
            None => canceller.cancel_within(moment),
        }
    }

    pub(crate) fn loom(&self) -> &Loom {
        &self.runtime.loom
    }

    /// Checks that every agent which `agent` can come to call can be prepared, can run its tools, and can keep
    /// to its budgets and to `budget`. Casts and batches do this before they start. Returns those agents, `agent` first.
    pub(crate) fn check<'a>(
        &'a self,
        agent: &'a Agent,
        budget: Budget,
    ) -> BoxFuture<'a, Result<Vec<Agent>, Error>> {
        Box::pin(async move {
            let runtime = &self.runtime;
            let reachable = runtime.reachable(agent).await?;
            for agent in &reachable {
                for tool in agent.prepared_tools() {
                    tool.check().await.map_err(|why| Error::UnusableTool {
                        agent: agent.id().to_owned(),
                        name: tool.spec().name.clone(),
                        why: why.to_string(),
                    })?;
                }
            }
            for (place, capped) in reachable.iter().enumerate() {
                if capped.wards().max_cost_usd.is_some() || (place == 0 && budget.max_cost_usd.is_some()) {
                    let below = runtime.reachable(capped).await?;
                    if let Some(unpriced) = below
                        .iter()
                        .find(|agent| !agent.model().is_priced() || !agent.summariser().is_priced())
                    {
                        let model = unpriced
                            .model()
                            .chain()
                            .chain(unpriced.summariser().chain())
                            .find(|model| !model.is_priced());
                        let model = model.as_ref().unwrap_or(unpriced.model()).settings().name.clone();
                        return Err(Error::Unpriced { agent: unpriced.id().to_owned(), model });
                    }
                }
            }
            Ok(reachable)
        })
    }

    /// Checks `agent`, and reads again the contexts of all that it can call. Returns those agents, `agent` first.
    pub(crate) async fn prepare(&self, agent: &Agent, budget: Budget) -> Result<Vec<Agent>, Error> {
        let mut reachable = self.check(agent, budget).await?;
        for agent in &mut reachable {
            *agent = self.catalog.refreshed(agent).await?;
        }
        Ok(reachable)
    }

    /// Starts the collector of the run or batch `work`, which `agent` is the top of, if that needs one.
    pub(crate) fn start_collector<'a>(
        &'a self,
        work: &'a RunId,
        agent: &'a Agent,
        residency: &'a Residency,
        options: CollectorOptions,
    ) -> BoxFuture<'a, Result<Option<Collector>, Error>> {
        Box::pin(async move {
            let agents = self.runtime.reachable(agent).await?;
            Ok(Box::pin(Collector::start(self.loom(), work, &agents, residency, options)).await?)
        })
    }

    /// Cancels at their providers the jobs that the cancellation of `id` has left unwanted.
    pub(crate) fn cancel_provider_jobs<'a>(&'a self, id: &'a RunId) -> BoxFuture<'a, Result<(), LoomError>> {
        Box::pin(async move {
            let find = |name: &str| {
                let model = self
                    .catalog
                    .model(Some(name), &AgentSelection::default())
                    .map_err(|error| error.to_string())?;
                model
                    .batch_queue()
                    .cloned()
                    .ok_or_else(|| "its provider no longer has a batch API".to_owned())
            };
            cancel_jobs(self.loom(), id, find).await
        })
    }

    /// Passes the loom's signals for the top run or row `run` to its first entity. A job cancels that one by itself.
    pub(crate) fn relay_signals(&self, run: &RunId, is_job: bool) -> Subscription {
        let root = self.root.clone();
        self.feed.listen(Some(run.clone()), move |signal| {
            let is_for_entity = match signal.kind {
                SignalKind::Cancel => !is_job || signal.run.parent().is_some(),
                kind => kind.is_for_entity(),
            };
            if is_for_entity {
                let _ = root.cast(root::Message::Signal(signal.clone()));
            }
        })
    }

    pub(crate) fn tell(&self, message: root::Message) -> Result<(), Error> {
        self.root.cast(message).map_err(|_| Error::ShutDown)
    }

    /// The agent that `run` began with, as it is declared now.
    pub(crate) async fn declared_agent(&self, run: &RunId) -> Result<Agent, Error> {
        self.catalog.get_or_prepare(self.recipe(run).await?).await
    }

    pub(crate) async fn recipe(&self, run: &RunId) -> Result<AgentSelection, Error> {
        let identity = self.loom().identity_of(run.clone()).await?;
        let recipe = identity.as_ref().and_then(AgentSelection::of);
        let recipe = recipe.ok_or_else(|| Error::AgentNotDeclared(run.clone()))?;
        match recipe.directory.clone().filter(|directory| self.catalog.briefing.base != Path::new(directory))
        {
            Some(directory) => Err(Error::InAnotherFolder { run: run.clone(), directory }),
            None => Ok(recipe),
        }
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        let _ = self.root.cast(root::Message::Retire);
    }
}
