//! The one handle that the library, the command line and the servers all work through.

use std::{
    borrow::Cow,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use convoke_actors::{Agent, Runtime, Stop};
use convoke_config::Config;
use convoke_domain::{BatchId, Budget, Redactor, RunId, mcp::McpServer, text};
use convoke_loom::{BatchSummary, Entry, Loom, LoomError, Pruned, RunSummary};
use convoke_providers::{ModelClient, Wait};
use convoke_tools::{McpClient, PreparedTool};
use ractor::{Actor, ActorRef};
use tokio::sync::{Semaphore, broadcast};

use crate::{
    AgentChoice, BatchBuilder, Canceller, Cast, ConvokeBuilder, Entity, Error, Events,
    catalog::{Catalog, Recipe},
    cluster::Cluster,
    entity::Conversations,
    root::{self, Root},
};

/// Runs that may be alive at once, not counting children and rows. More wait to be admitted, since
/// an actor's mailbox has no bound of its own.
const MAX_LIVE_RUNS: usize = 20_000;

/// The runtime: a loom, providers' limiters, declared agents, and the supervisor of every run. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Convoke(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub runtime: Arc<Runtime>,
    pub catalog: Arc<Catalog>,
    pub root: ActorRef<root::Message>,
    pub admission: Arc<Semaphore>,
    pub conversations: Conversations,
    pub cluster: OnceLock<Arc<Cluster>>,
    /// See [`Convoke::set_shutdown_grace`].
    pub shutdown_grace: Arc<OnceLock<Duration>>,
}

impl Convoke {
    /// Begins to set a runtime up.
    pub fn builder() -> ConvokeBuilder {
        ConvokeBuilder::default()
    }

    /// A runtime with the config, `.env` and loom that the command line would use here.
    pub async fn open() -> Result<Self, Error> {
        Self::builder().build().await
    }

    /// A runtime that reads no config and writes no file.
    pub async fn in_memory() -> Result<Self, Error> {
        Self::builder().without_config().loom_in_memory().build().await
    }

    pub(crate) async fn start(
        catalog: Catalog,
        loom: Loom,
        traces_content: bool,
        redactor: Redactor,
    ) -> Result<Self, Error> {
        let (catalog, events) = (Arc::new(catalog), broadcast::Sender::new(Events::CAPACITY));
        let runtime = Runtime {
            loom,
            roster: catalog.clone(),
            sources: Arc::clone(&catalog.sources),
            events,
            traces_content,
            redactor,
            metrics: Arc::default(),
            holdups: Arc::default(),
        };
        Self::assemble(catalog, runtime, Arc::new(Semaphore::new(MAX_LIVE_RUNS)), Arc::default()).await
    }

    /// A runtime with other agents and tools, and all else shared.
    pub(crate) async fn with_catalog(&self, catalog: Catalog) -> Result<Self, Error> {
        let catalog = Arc::new(catalog);
        let sources = Arc::clone(&catalog.sources);
        let runtime = Runtime { roster: catalog.clone(), sources, ..Runtime::clone(&self.0.runtime) };
        Self::assemble(catalog, runtime, Arc::clone(&self.0.admission), Arc::clone(&self.0.shutdown_grace))
            .await
    }

    async fn assemble(
        catalog: Arc<Catalog>,
        runtime: Runtime,
        admission: Arc<Semaphore>,
        shutdown_grace: Arc<OnceLock<Duration>>,
    ) -> Result<Self, Error> {
        let conversations = Conversations::new(catalog.capacity());
        let (root, _) = Actor::spawn(None, Root, runtime.loom.clone()).await.map_err(|_| Error::ShutDown)?;
        let (runtime, cluster) = (Arc::new(runtime), OnceLock::new());
        Ok(Self(Arc::new(Shared {
            runtime,
            catalog,
            conversations,
            root,
            admission,
            cluster,
            shutdown_grace,
        })))
    }

    /// A declared agent, by id or by an [`AgentChoice`].
    pub async fn agent(&self, choice: impl Into<AgentChoice>) -> Result<Agent, Error> {
        self.0.catalog.choose(choice.into()).await
    }

    /// A declared model by its id, or `PROVIDER/NAME`.
    pub fn model(&self, reference: &str) -> Result<ModelClient, Error> {
        self.0.catalog.model(Some(reference), &Recipe::default())
    }

    /// `CONVOKE_MODEL`, else the config's `default_model`, else its only model, else `OPENAI_MODEL`.
    /// `None` if no model is set up at all;
    /// one that is set up badly, say with no key, is an error.
    pub fn default_model(&self) -> Result<Option<ModelClient>, Error> {
        self.config().has_models().then(|| self.0.catalog.model(None, &Recipe::default())).transpose()
    }

    /// Runs a fresh entity on one intent. Await it for the result.
    pub fn cast(&self, agent: &Agent, intent: impl Into<String>) -> Cast {
        Cast::fresh(self.clone(), agent.clone(), intent.into())
    }

    /// An entity that keeps its memory from one intent to the next.
    pub fn summon(&self, agent: &Agent) -> Entity {
        Entity::summoned(self.clone(), agent.clone())
    }

    /// The entity of `agent`'s conversation `name`. It outlives this handle and this process, in the loom.
    pub fn conversation(&self, agent: &Agent, name: &str) -> Entity {
        Entity::named(self.clone(), agent.clone(), name.into())
    }

    /// Built-in, declared or added tools by name, for [`AgentBuilder::tools`](convoke_actors::AgentBuilder::tools).
    pub fn tools<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<PreparedTool>, Error> {
        let known = &self.0.catalog.tools;
        let unknown = |name: &str| Error::UnknownTool {
            name: name.to_owned(),
            hint: text::suggest(name, known.iter().map(|tool| tool.spec().name.as_str())),
        };
        names.into_iter().map(|name| known.get(name).cloned().ok_or_else(|| unknown(name))).collect()
    }

    /// All the tools of the config's MCP server `name`, which is started unless it is running.
    pub async fn mcp_tools(&self, name: &str) -> Result<Vec<PreparedTool>, Error> {
        let Catalog { config, servers, .. } = &*self.0.catalog;
        Ok(servers.tools(name, config).await?.to_vec())
    }

    /// A client of an MCP server that the config does not have. Its process gets only the secrets that its permissions name.
    pub fn mcp_client(&self, server: McpServer) -> McpClient {
        self.0.catalog.servers.programs.client_of(server)
    }

    /// Gives the config's MCP servers a moment to end by themselves. Otherwise they are killed when this process ends.
    pub async fn close_mcp_servers(&self) {
        self.0.catalog.servers.close().await;
    }

    /// Gives each of many intents to a fresh entity.
    pub fn batch(&self, agent: &Agent) -> BatchBuilder {
        BatchBuilder::new(self.clone(), agent.clone())
    }

    /// Goes on with a declared agent's run from its last record. Nothing recorded is asked for or run again.
    /// It is refused if the agent has changed since, unless [`Cast::accept_changes`] says otherwise.
    pub fn resume(&self, run: &RunId) -> Cast {
        Cast::resume(self.clone(), run.clone(), None)
    }

    /// The same for a run whose agent was built in code.
    pub fn resume_with(&self, agent: &Agent, run: &RunId) -> Cast {
        Cast::resume(self.clone(), run.clone(), Some(agent.clone()))
    }

    /// Everything that happens to any run from now on.
    pub fn subscribe(&self) -> Events {
        Events::new(self.0.runtime.events.subscribe())
    }

    /// The model calls that are being held back now, and why.
    pub fn waits(&self) -> Vec<Wait> {
        self.0.catalog.providers.waits()
    }

    /// The latest `limit` runs and batches, newest first.
    pub async fn recent(&self, limit: u32) -> Result<Vec<Entry>, Error> {
        Ok(self.loom().recent(limit).await?)
    }

    /// The latest run or batch that was stopped with work left to do.
    pub async fn latest_unfinished(&self) -> Result<Option<Entry>, Error> {
        Ok(self.loom().latest_unfinished().await?)
    }

    /// `run` and everything below it, each parent before its children.
    pub async fn tree(&self, run: &RunId) -> Result<Vec<RunSummary>, Error> {
        let tree = self.loom().tree(run.clone()).await?;
        if tree.is_empty() { Err(Error::UnknownRun(run.clone())) } else { Ok(tree) }
    }

    /// Where a batch stands.
    pub async fn batch_summary(&self, batch: &BatchId) -> Result<Option<BatchSummary>, Error> {
        Ok(self.loom().batch(batch.clone()).await?)
    }

    /// Removes the runs and batches that finished at least `older_than` ago, and gives their space back.
    /// Work that is running or has more to do is kept, and so is the history that a kept run continues.
    pub async fn prune(&self, older_than: Duration) -> Result<Pruned, Error> {
        Ok(self.loom().prune(older_than).await?)
    }

    /// `text` without the configured secrets, or anything in the shape of a key.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.redactor().redact(text)
    }

    /// What [`redact`](Self::redact) uses, which also takes JSON, and text that comes in pieces.
    pub fn redactor(&self) -> &Redactor {
        &self.0.runtime.redactor
    }

    /// Copies the loom in the file `source` into this runtime's, which is an empty one on PostgreSQL.
    #[doc(hidden)]
    #[cfg(feature = "postgres")]
    pub async fn copy_loom_from(&self, source: &Path) -> Result<convoke_loom::Copied, Error> {
        Ok(self.loom().copy_from(source).await?)
    }

    /// Resolves if this runtime can record nothing more: its loom was removed or replaced, a sync failed, or it lost its
    /// lease on PostgreSQL while others took over its work. Its runs and batches then stop, and a new one must be built.
    pub fn fenced(&self) -> impl Future<Output = ()> + Send + use<> {
        self.loom().fenced()
    }

    /// Why it is [fenced](Self::fenced), if it is.
    pub fn fenced_by(&self) -> Option<LoomError> {
        self.loom().fenced_by()
    }

    /// How many model calls this process has sent that have no reply yet.
    pub fn calls_in_flight(&self) -> u64 {
        self.0.runtime.metrics.calls_in_flight()
    }

    /// Says how long model calls in flight may take once this runtime's servers and workers are told to stop, in place
    /// of their own settings. Call it just before they are told. Only the first call counts.
    pub fn set_shutdown_grace(&self, grace: Duration) {
        self.0.shutdown_grace.get_or_init(|| grace.min(Stop::PATIENT));
    }

    /// What [`set_shutdown_grace`](Self::set_shutdown_grace) was given.
    pub fn shutdown_grace(&self) -> Option<Duration> {
        self.0.shutdown_grace.get().copied()
    }

    /// Makes work that is waiting for the loom's server, or for room on its disk, fail instead.
    #[doc(hidden)]
    pub fn stop_waiting_for_loom(&self) {
        self.loom().stop_waiting();
    }

    /// The loom's file, if it is in one.
    pub fn loom_path(&self) -> Option<&Path> {
        self.loom().path()
    }

    /// The ids of the declared agents that are prepared and in the cache, in no order.
    pub async fn cached_agents(&self) -> Vec<String> {
        self.0.catalog.cached().await
    }

    /// Checks that every agent which `agent` can come to call can be prepared, can run its tools, and can keep
    /// to its budgets and to `budget`. Casts and batches do this before they start. Returns those agents, `agent` first.
    pub async fn check(&self, agent: &Agent, budget: Budget) -> Result<Vec<Agent>, Error> {
        let runtime = &self.0.runtime;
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
                if let Some(unpriced) =
                    below.iter().find(|agent| !agent.model().is_priced() || !agent.summariser().is_priced())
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
    }

    /// Waits until all that has been recorded so far is on disk. It fails if the runtime is [fenced](Self::fenced).
    pub async fn flush(&self) -> Result<(), Error> {
        Ok(self.loom().sync().await?)
    }

    #[doc(hidden)]
    pub fn config(&self) -> &Config {
        &self.0.catalog.config
    }

    /// Checks `agent`, and reads again the contexts of all that it can call. Returns those agents, `agent` first.
    pub(crate) async fn brief(&self, agent: &Agent, budget: Budget) -> Result<Vec<Agent>, Error> {
        let mut reachable = self.check(agent, budget).await?;
        for agent in &mut reachable {
            *agent = self.0.catalog.refreshed(agent).await?;
        }
        Ok(reachable)
    }

    /// Cancels a run whose client is waiting for it to stop: within `moment`, unless the process is shutting down.
    pub(crate) fn cancel_for_client(&self, canceller: &Canceller, moment: Duration) {
        match self.shutdown_grace() {
            Some(grace) => canceller.interrupt(grace),
            None => canceller.cancel_within(moment),
        }
    }

    pub(crate) fn loom(&self) -> &Loom {
        &self.0.runtime.loom
    }

    pub(crate) fn tell(&self, message: root::Message) -> Result<(), Error> {
        self.0.root.cast(message).map_err(|_| Error::ShutDown)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let _ = self.root.cast(root::Message::Retire);
    }
}
