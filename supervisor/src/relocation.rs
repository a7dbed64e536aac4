//! The same runtime, at work in another directory or with a new config.

use std::{path::Path, sync::Arc};

use convoke_actors::{Agent, Runtime};
use convoke_domain::{RunId, mcp::McpServer};
use convoke_tools::PreparedTool;
use futures::future::join_all;

use crate::{Convoke, Error, agents::AgentSelection, runs::Core};

impl Convoke {
    /// A runtime whose tools and contexts work in `directory`, and `agent` as it is there, with the tools of
    /// `servers` too. It shares this one's config, loom, limiters, MCP servers and subscribers. An agent that
    /// was built in code keeps its own tools. A server that can't be reached is left out, with a warning.
    #[doc(hidden)]
    pub async fn relocate(
        &self,
        agent: &Agent,
        directory: &Path,
        servers: Vec<McpServer>,
    ) -> Result<(Self, Agent), Error> {
        let here = &self.0.catalog;
        let mut catalog =
            self.1.catalog(here.config.clone(), directory, self.loom(), here.providers.clone())?;
        let tools = join_all(servers.into_iter().map(|server| self.tools_if_any(server))).await.concat();
        catalog.servers = Arc::clone(&here.servers);
        catalog.brought = Some((agent.id().to_owned(), tools.clone()));
        let agent = match AgentSelection::of(agent.identity().1) {
            Some(mut recipe) => {
                let base = &catalog.briefing.base;
                recipe.directory = (base != self.directory()).then(|| base.display().to_string());
                catalog.get_or_prepare(recipe).await?
            }
            None => agent.with_tools(&tools),
        };
        let catalog = Arc::new(catalog);
        let sources = Arc::clone(&catalog.sources);
        let runtime = Runtime { resolver: catalog.clone(), sources, ..Runtime::clone(&self.0.runtime) };
        Ok((Self(Core::start(catalog, runtime, Some(&self.0)).await?, Arc::clone(&self.1)), agent))
    }

    /// This runtime, or for a run that an editor began in another folder, one whose tools work there.
    pub async fn for_run(self, run: &RunId) -> Result<Self, Error> {
        let recipe = self.loom().identity_of(run.clone()).await?.as_ref().and_then(AgentSelection::of);
        let Some((directory, recipe)) = recipe.and_then(|recipe| Some((recipe.directory.clone()?, recipe)))
        else {
            return Ok(self);
        };
        let agent = self.0.catalog.get_or_prepare(recipe).await?;
        Ok(self.relocate(&agent, Path::new(&directory), Vec::new()).await?.0)
    }

    /// A runtime with the config as its files are now. It shares this one's loom, limiters, cluster and subscribers.
    /// Work that is under way in this one is not affected.
    pub async fn reloaded(&self) -> Result<Self, Error> {
        let config = self.1.read_config()?;
        let providers = self.0.catalog.providers.clone();
        let catalog = Arc::new(self.1.catalog(config.clone(), config.directory(), self.loom(), providers)?);
        let (sources, redactor) = (Arc::clone(&catalog.sources), self.1.redactor(&config));
        let runtime =
            Runtime { resolver: catalog.clone(), sources, redactor, ..Runtime::clone(&self.0.runtime) };
        let core = Core::start(catalog, runtime, Some(&self.0)).await?;
        if let Some(cluster) = self.cluster() {
            core.cluster.get_or_init(|| Arc::clone(cluster));
        }
        Ok(Self(core, Arc::clone(&self.1)))
    }

    async fn tools_if_any(&self, server: McpServer) -> Vec<PreparedTool> {
        let tools = self.mcp_client(server).tools().await.map(<[_]>::to_vec);
        tools.inspect_err(|error| tracing::warn!("{error}; going on without its tools")).unwrap_or_default()
    }

    /// Where its tools' relative paths start.
    pub(crate) fn directory(&self) -> &Path {
        &self.0.catalog.briefing.base
    }
}
