//! The one handle that the library, the command line and the servers all work through.

use std::{borrow::Cow, path::Path, sync::Arc, time::Duration};

use convoke_actors::{Agent, Stop};
use convoke_config::Config;
use convoke_domain::{
    BatchId, Budget, Decision, InboxMessage, Redactor, RunId, WaitingOn, mcp::McpServer, text,
};
use convoke_loom::{
    ApprovalRequest, BatchSummary, Entry, Filter, GroupSpec, Loom, LoomError, ProviderJobs, Pruned,
    RunSummary, Undelivered, UsageGroup, UsageLine,
};
use convoke_providers::{ModelClient, Wait};
use convoke_tools::{McpClient, PreparedTool};

use crate::{
    AgentChoice, BatchBuilder, BatchGroup, Cast, ConvokeBuilder, Entity, Error, Events, Fork,
    agents::{AgentSelection, Catalog, Confidence, NESTED_VARIABLE},
    cluster::{Cluster, WorkQueue},
    runs::Core,
};

/// By now a process has heard of a message. An entity that has not ended then will read it.
const DELIVERY_TIME: Duration = Duration::from_millis(300);

/// The runtime: a loom, providers' limiters, declared agents, and the supervisor of every run. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Convoke(
    pub(crate) Arc<Core>,
    /// What set it up, and can set up the same for another directory.
    pub(crate) Arc<ConvokeBuilder>,
);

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

    /// A declared agent, by id or by an [`AgentChoice`].
    pub async fn agent(&self, choice: impl Into<AgentChoice>) -> Result<Agent, Error> {
        self.0.catalog.choose(choice.into()).await
    }

    /// `agent` on another model, which is asked in a way that shows its `confidence`.
    pub async fn agent_with_confidence(
        &self,
        agent: &Agent,
        model: &str,
        confidence: Confidence,
    ) -> Result<Agent, Error> {
        self.0.catalog.with_confidence(agent, model, confidence).await
    }

    /// A declared model by its id, or `PROVIDER/NAME`.
    pub fn model(&self, reference: &str) -> Result<ModelClient, Error> {
        self.0.catalog.model(Some(reference), &AgentSelection::default())
    }

    /// `CONVOKE_MODEL`, else the config's `default_model`, else its only model, else `OPENAI_MODEL`.
    /// `None` if no model is set up at all;
    /// one that is set up badly, say with no key, is an error.
    pub fn default_model(&self) -> Result<Option<ModelClient>, Error> {
        self.config().has_models().then(|| self.0.catalog.model(None, &AgentSelection::default())).transpose()
    }

    /// For an agent that is built in code: the model that `choice` names, or else the default one, with the price, the
    /// cap and the tier that `choice` gives it.
    pub fn chosen_model(&self, choice: &AgentChoice) -> Result<ModelClient, Error> {
        self.0.catalog.chosen_model(choice)
    }

    /// Runs a fresh entity on one intent. Await it for the result.
    pub fn cast(&self, agent: &Agent, intent: impl Into<String>) -> Cast {
        Cast::fresh(Arc::clone(&self.0), agent.clone(), intent.into())
    }

    /// An entity that keeps its memory from one intent to the next.
    pub fn summon(&self, agent: &Agent) -> Entity {
        Entity::summoned(Arc::clone(&self.0), agent.clone())
    }

    /// The entity of `agent`'s conversation `name`. It outlives this handle and this process, in the loom.
    pub fn conversation(&self, agent: &Agent, name: &str) -> Entity {
        Entity::named(Arc::clone(&self.0), agent.clone(), name.into())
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

    /// Every built-in, declared and added tool.
    pub fn all_tools(&self) -> impl Iterator<Item = &PreparedTool> {
        self.0.catalog.tools.iter()
    }

    /// Whether another convoke started this process, as its MCP server.
    pub fn is_nested(&self) -> bool {
        self.config().var(NESTED_VARIABLE).is_some()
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
        BatchBuilder::new(Arc::clone(&self.0), agent.clone())
    }

    /// Several batches as one job, with one budget. Nothing is recorded until it is started.
    pub async fn batch_group(&self, spec: GroupSpec) -> Result<BatchGroup, Error> {
        BatchGroup::new(Arc::clone(&self.0), spec).await
    }

    /// Goes on with a declared agent's run from its last record. Nothing recorded is asked for or run again.
    /// It is refused if the agent has changed since, unless [`Cast::accept_changes`] says otherwise.
    pub fn resume(&self, run: &RunId) -> Cast {
        Cast::resume(Arc::clone(&self.0), run.clone(), None)
    }

    /// The same for a run whose agent was built in code.
    pub fn resume_with(&self, agent: &Agent, run: &RunId) -> Cast {
        Cast::resume(Arc::clone(&self.0), run.clone(), Some(agent.clone()))
    }

    /// The oldest `limit` calls that wait for approval or for an answer: in any run, or in the tree or batch `within`.
    pub async fn requests(
        &self,
        on: WaitingOn,
        within: Option<&RunId>,
        limit: u32,
    ) -> Result<Vec<ApprovalRequest>, Error> {
        if let Some(id) = within {
            self.require_known(id).await?;
        }
        Ok(self.loom().requests(within.cloned(), on.into(), limit).await?)
    }

    /// Answers `request` in the name of `by`, and returns the decision that stands: the first that anyone gave. `None` if
    /// the call no longer waits. A process that has the run goes on with it; otherwise resume it.
    pub async fn decide(
        &self,
        request: &ApprovalRequest,
        decision: Decision,
        by: &str,
    ) -> Result<Option<Decision>, Error> {
        let stands =
            self.loom().decide(request.run_id.clone(), request.id.clone(), decision, by.to_owned()).await?;
        self.flush().await.map(|()| stands)
    }

    /// The same for every call that waits `on` this now, in the tree or batch `within`. Returns how many there were.
    pub async fn decide_all(
        &self,
        on: WaitingOn,
        within: &RunId,
        decision: Decision,
        by: &str,
    ) -> Result<u64, Error> {
        self.require_known(within).await?;
        let decided = self.loom().decide_all(within.clone(), on.into(), decision, by.to_owned()).await?;
        self.flush().await.map(|()| decided)
    }

    /// Cancels a batch, or a run at any depth, whichever process has it. The parent of a cancelled child or row goes on.
    /// Work that is under way stops within a few seconds. Its jobs at providers' batch APIs are cancelled, and what they
    /// had finished is kept.
    pub async fn cancel(&self, id: &RunId) -> Result<(), Error> {
        self.require_known(id).await?;
        self.loom().cancel(id.clone()).await?;
        self.0.cancel_provider_jobs(id).await?;
        self.flush().await
    }

    /// The jobs at providers' batch APIs that the run or batch `id` waits for, whichever process has it.
    pub async fn provider_jobs(&self, id: &RunId) -> Result<Vec<ProviderJobs>, Error> {
        Ok(self.loom().sum_of_provider_jobs(id.clone()).await?)
    }

    /// Sends `text` to an entity that is running, at any depth and in any process, in the name of `by`. Its model is shown
    /// it before its next call.
    pub async fn send(&self, run: &RunId, text: &str, by: &str) -> Result<(), Error> {
        let undelivered = |why| Error::Undelivered { run: run.clone(), why };
        InboxMessage::check(text).map_err(|problem| undelivered(Undelivered::Invalid(problem)))?;
        self.require_known(run).await?;
        let send = || self.loom().send_message(run.clone(), by.to_owned(), text.to_owned());
        let mut sent = send().await?;
        if sent == Err(Undelivered::NotBegun) {
            // A run that has just been accepted takes a moment to begin.
            tokio::time::sleep(DELIVERY_TIME).await;
            sent = send().await?;
        }
        let number = sent.map_err(undelivered)?;
        self.flush().await?;
        tokio::time::sleep(DELIVERY_TIME).await;
        match self.loom().withdraw_if_ended(run.clone(), number).await? {
            true => Err(undelivered(Undelivered::Ended)),
            false => Ok(()),
        }
    }

    async fn require_known(&self, id: &RunId) -> Result<(), Error> {
        let standing = self.loom().run_standing(id.clone()).await?;
        match standing.run.is_some()
            || standing.submission.is_some()
            || self.batch_summary(&id.as_str().into()).await?.is_some()
        {
            true => Ok(()),
            false => Err(Error::UnknownRun(id.clone())),
        }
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

    /// The same for those that `filter` finds.
    pub async fn search(&self, filter: Filter, limit: u32) -> Result<Vec<Entry>, Error> {
        Ok(self.loom().search(filter, limit).await?)
    }

    /// All that has been spent, or only by one `client` of the service. Work that was pruned still counts.
    pub async fn usage(&self, group: UsageGroup, client: Option<&str>) -> Result<Vec<UsageLine>, Error> {
        Ok(self.loom().usage(group, client.map(str::to_owned)).await?)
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
        self.0.check(agent, budget).await
    }

    /// A new entity whose past is `run` up to its turn `turn`, counted from 1. No recorded call runs
    /// again, that past costs nothing, and `run` is left as it is.
    pub fn fork(&self, run: &RunId, turn: u32) -> Fork {
        Fork::new(Arc::clone(&self.0), run.clone(), turn)
    }

    /// Whether a row of `batch` has read or written the file at the absolute `path`.
    #[doc(hidden)]
    pub async fn batch_has_used(&self, batch: &BatchId, path: &Path) -> Result<bool, Error> {
        let Some(file) = self.0.runtime.sources.file(&path.to_string_lossy()).await else { return Ok(false) };
        Ok(self.loom().has_source(batch.clone(), file).await?)
    }

    /// What names this runtime's loom among others that use the same queue server.
    #[doc(hidden)]
    pub async fn cluster_id(&self) -> Result<String, Error> {
        Ok(self.loom().cluster_id().await?)
    }

    /// From now on its batches, and a service's runs, go to workers, and it shares providers' limits with them.
    /// Only the first call counts.
    #[doc(hidden)]
    pub async fn join_cluster(&self, queue: Arc<dyn WorkQueue>) -> Result<(), Error> {
        let cluster = Cluster::new(self.loom().clone(), queue);
        if self.0.cluster.set(Arc::clone(&cluster)).is_ok() {
            cluster.start(self.0.catalog.providers.clone()).await?;
        }
        Ok(())
    }

    /// What holds up work that has been handed to a cluster.
    pub fn cluster_notices(&self) -> Vec<String> {
        self.cluster().map(|cluster| cluster.notices()).unwrap_or_default()
    }

    pub(crate) fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.0.cluster.get()
    }

    /// Waits until all that has been recorded so far is on disk. It fails if the runtime is [fenced](Self::fenced).
    pub async fn flush(&self) -> Result<(), Error> {
        Ok(self.loom().sync().await?)
    }

    pub fn config(&self) -> &Config {
        &self.0.catalog.config
    }

    pub(crate) fn loom(&self) -> &Loom {
        &self.0.runtime.loom
    }
}
