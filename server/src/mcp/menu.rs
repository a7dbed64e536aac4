//! What is served.

use std::{collections::HashSet, sync::Arc, time::Duration};

use convoke_config::{AgentConfig, Config};
use convoke_domain::{MemorySize, ToolSpec, controls, mcp, text};
use convoke_tools::{PreparedTool, ToolTraits};
use futures::future::join_all;
use tokio::time::timeout;

use convoke_supervisor::{Convoke, Error, jobs::Service};

use super::{agents, tasks};

const READ_TOOLS_VARIABLE: &str = "MCP_READ_TOOLS";
/// These run any code that they are given, so they are served only if the config asks.
const OPT_IN_TOOLS: [&str; 3] = ["bash", "eval", controls::CLOJURE_EVAL];
/// How long an MCP server may hold a list up. Less than clients wait, so that they get the other tools.
const IMPORT_PATIENCE: Duration = Duration::from_secs(15);

/// The tools that a client is offered, each name once. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Menu {
    convoke: Convoke,
    offers: Arc<[Offer]>,
    /// The MCP servers whose tools are passed on. They start only when those are asked for.
    servers: Arc<[String]>,
    /// Whether it has more than agents, so that its clients are trusted with the project's files.
    pub(super) has_tools: bool,
}

/// One tool on a [`Menu`].
#[derive(Clone, Debug)]
pub struct Offer {
    /// Its name, description and arguments.
    pub spec: ToolSpec,
    /// What a client may assume about it.
    pub traits: ToolTraits,
    pub(super) target: Target,
}

#[derive(Clone, Debug)]
pub(super) enum Target {
    /// By its id. It is prepared only when called, so one that can't be keeps no other from being served.
    Agent(String),
    FanOut,
    Tool(PreparedTool),
}

impl Offer {
    /// The same, for a client whose every call is a connection of its own.
    #[must_use]
    pub fn without_memory(mut self) -> Self {
        if matches!(self.target, Target::Agent(_)) {
            self.spec.parameters = agents::schema(false);
        }
        self
    }
}

impl Menu {
    /// What is served over HTTP: the caller's agents, or to the administrator all if the config asks for that.
    pub fn of_caller(jobs: &Service) -> Self {
        let convoke = jobs.convoke().clone();
        if jobs.client().is_none() && convoke.config().mcp().tools_over_http {
            return Self::whole(convoke);
        }
        let configured = jobs.agents().into_iter().filter(|_| convoke.config().agents().next().is_some());
        let offers = configured.map(|agent| offer_agent(&convoke, agent)).collect();
        Self { convoke, offers, servers: Arc::default(), has_tools: false }
    }

    /// The configured agents alone.
    pub fn of_agents(convoke: Convoke) -> Self {
        let offers = convoke.config().agents().map(|agent| offer_agent(&convoke, agent)).collect();
        Self { convoke, offers, servers: Arc::default(), has_tools: false }
    }

    /// The configured agents, `call_agent_batch`, the specialists, and every tool that is not gated.
    pub fn whole(convoke: Convoke) -> Self {
        let Self { convoke, offers, .. } = Self::of_agents(convoke);
        let config = convoke.config();
        let fan_out = Offer {
            spec: tasks::spec(config),
            traits: traits_of(&convoke, config.agents()),
            target: Target::FanOut,
        };
        let specialists = controls::SPECIALISTS.into_iter().filter_map(|id| config.agent(id).ok());
        let tools = convoke.all_tools().filter_map(|tool| offer_tool(tool, config));
        let all = (offers.iter().cloned().chain([fan_out]))
            .chain(specialists.map(|specialist| offer_agent(&convoke, specialist)))
            .chain(tools);
        // The user's agents come first, so they keep their names.
        let mut taken = HashSet::new();
        let offers = all.filter(|offer| taken.insert(offer.spec.name.clone())).collect();
        // Otherwise a config that names itself as a server would start convoke without end.
        let is_nested = convoke.is_nested();
        let servers = config.mcp_servers().filter(|_| !is_nested).map(str::to_owned).collect();
        Self { convoke, offers, servers, has_tools: true }
    }

    /// In the order that they are listed. The tools of an MCP server that does not work are left out.
    pub async fn offers(&self) -> Vec<Offer> {
        let imported = join_all(self.servers.iter().map(|server| self.imported(server))).await;
        self.offers.iter().cloned().chain(imported.into_iter().flatten()).collect()
    }

    pub(super) async fn target(&self, name: &str) -> Result<Target, Error> {
        let server = self.servers.iter().find(|server| mcp::server_of(name) == Some(server));
        let imported = match server {
            Some(server) => self.imported(server).await,
            None => Vec::new(),
        };
        let offers = || self.offers.iter().chain(&imported);
        let offer = offers().find(|offer| offer.spec.name == name).ok_or_else(|| Error::UnknownTool {
            name: text::one_line(&self.convoke.redact(name), 128),
            hint: text::suggest(name, offers().map(|offer| offer.spec.name.as_str())),
        })?;
        Ok(offer.target.clone())
    }

    async fn imported(&self, server: &str) -> Vec<Offer> {
        let listed = match timeout(IMPORT_PATIENCE, self.convoke.mcp_tools(server)).await {
            Ok(listed) => listed.map_err(|error| error.to_string()),
            Err(_) => Err(format!("it did not list them in {} s", IMPORT_PATIENCE.as_secs())),
        };
        let tools = listed.unwrap_or_else(|why| {
            tracing::warn!("the tools of MCP server `{server}` are not served: {why}");
            Vec::new()
        });
        let is_free = |offer: &Offer| self.offers.iter().all(|own| own.spec.name != offer.spec.name);
        tools.iter().filter_map(|tool| offer_tool(tool, self.convoke.config())).filter(is_free).collect()
    }
}

/// `None` for a tool that is gated.
fn offer_tool(tool: &PreparedTool, config: &Config) -> Option<Offer> {
    let name = &tool.spec().name;
    let is_read_tool = tool.traits().reads_content || mcp::covers(&config.mcp().read_tools, name);
    let is_gated = tool.traits().control.is_some()
        || (is_read_tool && !matches!(config.var(READ_TOOLS_VARIABLE), Some("true" | "1")))
        || (OPT_IN_TOOLS.contains(&name.as_str()) && !config.mcp().enable_tools.contains(name));
    (!is_gated).then(|| Offer {
        spec: tool.spec().clone(),
        traits: tool.traits(),
        target: Target::Tool(tool.clone()),
    })
}

fn offer_agent(convoke: &Convoke, declared: &AgentConfig) -> Offer {
    let is_persistent = matches!(declared.memory_size, MemorySize::Persistent(_));
    Offer {
        spec: ToolSpec::new(&declared.name, &declared.description, agents::schema(is_persistent)),
        traits: traits_of(convoke, [declared]),
        target: Target::Agent(declared.id.clone()),
    }
}

/// Agents are read-only if every tool is that they, or any agent below them, can call.
fn traits_of<'a>(convoke: &'a Convoke, agents: impl IntoIterator<Item = &'a AgentConfig>) -> ToolTraits {
    let mut pending: Vec<_> = agents.into_iter().collect();
    let mut seen = HashSet::new();
    while let Some(agent) = pending.pop() {
        if !seen.insert(&agent.id) {
            continue;
        }
        let is_read_only = |name: &String| {
            controls::spawning(name).is_some()
                || convoke.all_tools().any(|tool| tool.spec().name == *name && tool.traits().read_only)
        };
        if !agent.tools.iter().all(is_read_only) {
            return ToolTraits::new();
        }
        let specialists = agent.tools.iter().filter(|name| controls::SPECIALISTS.contains(&name.as_str()));
        pending.extend(
            agent.delegates.iter().chain(specialists).filter_map(|id| convoke.config().agent(id).ok()),
        );
    }
    ToolTraits::new().read_only()
}
