//! The config's MCP servers: each is started when an agent first needs it, and then shared.

use std::collections::{BTreeSet, HashMap};

use convoke_config::{AgentConfig, Config};
use convoke_domain::{Fingerprint, mcp, text::suggest};
use convoke_tools::{McpClient, PreparedTool, Sources};
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use super::Programs;
use crate::Error;

/// Set for every server that convoke starts, so that one which is convoke can tell.
pub(crate) const NESTED_VARIABLE: &str = "CONVOKE_NESTED";

#[derive(Debug)]
pub(crate) struct McpClients {
    pub programs: Programs,
    clients: HashMap<String, OnceCell<McpClient>>,
}

impl McpClients {
    /// Agents are prepared without the tools of any server that `names` leaves out.
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a str>, programs: Programs) -> Self {
        Self { programs, clients: names.map(|name| (name.to_owned(), OnceCell::new())).collect() }
    }

    pub(crate) async fn tools(&self, name: &str, config: &Config) -> Result<&[PreparedTool], Error> {
        let mut server = config.mcp_server(name)?;
        if let mcp::McpTransport::Stdio { env, .. } = &mut server.transport {
            env.push((NESTED_VARIABLE.to_owned(), "1".into()));
        }
        let Some(client) = self.clients.get(name) else { return Ok(&[]) };
        Ok(client.get_or_init(|| async { self.programs.client_of(server) }).await.tools().await?)
    }

    /// A fingerprint of the command or the address of each server that one of `tools` comes from.
    pub(crate) fn fingerprints(tools: &[PreparedTool], config: &Config) -> Vec<String> {
        let used = BTreeSet::from_iter(tools.iter().filter_map(|tool| mcp::server_of(&tool.spec().name)));
        let fingerprints =
            used.into_iter().filter_map(|name| match config.mcp_server(name).ok()?.transport {
                mcp::McpTransport::Stdio { command, args, .. } => Some(Fingerprint::of(&(command, args))),
                mcp::McpTransport::Http { url, .. } => Some(Fingerprint::of_address(url.expose_secret())),
                _ => None,
            });
        fingerprints.map(|fingerprint| fingerprint.to_string()).collect()
    }

    /// Tells `sources` of the command behind each server that is a program.
    pub(crate) fn add_commands(sources: &mut Sources, config: &Config) {
        for server in config.mcp_servers().filter_map(|name| config.mcp_server(name).ok()) {
            if let mcp::McpTransport::Stdio { command, args, directory, .. } = &server.transport {
                let words = command.to_str().into_iter().chain(args.iter().map(String::as_str));
                sources.add_command(mcp::every_tool_of(server.name()), directory, words);
            }
        }
    }

    pub(crate) async fn close(&self) {
        futures::future::join_all(self.clients.values().filter_map(OnceCell::get).map(McpClient::close))
            .await;
    }

    /// The servers' tools that `agent` is given, once each that it names is known to be there.
    pub(crate) async fn tools_of(
        &self,
        agent: &AgentConfig,
        config: &Config,
    ) -> Result<Vec<PreparedTool>, Error> {
        // A slip in `disable_tools` or `require_approval` would leave a tool unguarded, so those are checked too.
        let guarded = agent.except_tools.iter().chain(&agent.require_approval);
        let names: Vec<_> = agent.tools.iter().chain(guarded.filter(|name| !mcp::is_pattern(name))).collect();
        let names = &names;
        let used = config.mcp_servers().filter(|server| self.clients.contains_key(*server));
        let given = futures::future::try_join_all(used.map(|server| async move {
            let named: Vec<_> = names.iter().filter(|name| mcp::server_of(name) == Some(server)).collect();
            let tools = if named.is_empty() { &[] } else { self.tools(server, config).await? };
            let offered = || tools.iter().map(|tool| tool.spec().name.as_str());
            match named
                .iter()
                .find(|name| !mcp::is_pattern(name) && offered().all(|tool| tool != name.as_str()))
            {
                Some(name) => Err(Error::UnknownTool {
                    name: name.to_string(),
                    hint: format!(
                        "agent `{}` names it, and MCP server `{server}` lacks it; {}",
                        agent.id,
                        suggest(name, offered())
                    ),
                }),
                None => Ok(tools),
            }
        }));
        let is_given = |name: &String| mcp::covers(&agent.tools, name) && !agent.except_tools.contains(name);
        Ok(given.await?.into_iter().flatten().filter(|tool| is_given(&tool.spec().name)).cloned().collect())
    }
}
