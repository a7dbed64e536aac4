//! The MCP servers that agents may use.

use std::{path::Path, time::Duration};

use convoke_domain::{
    Permissions,
    mcp::{self, McpServer, McpTransport},
};
use url::Url;

use crate::{
    ConfigError, commands,
    environment::{Environment, Variable},
    error::Result,
    file::Text,
    source::{Source, Span},
};

/// `[mcp_servers.NAME]` as it is written.
#[derive(Debug, Default)]
pub(crate) struct ServerTable {
    pub command: Option<Text>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub pass_env: Vec<Text>,
    pub confine: Permissions,
    pub url: Option<Text>,
    pub api_key_env: Option<Text>,
    pub headers: Vec<(String, Text)>,
    /// Each header, and the variable that holds its value.
    pub headers_env: Vec<(String, Text)>,
    pub timeout: Option<Duration>,
    pub startup_timeout: Option<Duration>,
    /// The span of a key that only a server with a `command` takes.
    pub for_command: Option<Span>,
    /// The span of a key that only a server with a `url` takes.
    pub for_url: Option<Span>,
}

impl ServerTable {
    /// Its program and that program's arguments.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.command.iter().map(Text::get_ref).chain(&self.args).map(String::as_str)
    }

    /// Checks all but its variables, which are needed only once it is used. `tools` are the names that are taken.
    pub fn check(&self, name: &Text, tools: &[&str], source: &Source) -> Result<()> {
        let id = name.get_ref();
        let refuse = |problem: String, fix: &str| Err(source.error(name.span(), problem, fix));
        let usable = mcp::server_name_for(id);
        if *id != usable {
            let fix = format!("use up to 30 letters, digits, - and single _, such as `{usable}`");
            return refuse(format!("{id:?} can't begin the names of tools"), &fix);
        }
        if let Some(tool) = tools.iter().find(|tool| mcp::server_of(tool) == Some(id)) {
            return refuse(format!("the tool `{tool}` would seem to be this server's"), "rename one of them");
        }
        let (stray, needed) = match (&self.command, &self.url) {
            (Some(_), None) => (&self.for_url, "url"),
            (None, Some(url)) => {
                check_url(url.get_ref()).map_err(|error| source.locate(url.span(), error))?;
                (&self.for_command, "command")
            }
            _ => {
                let fix =
                    "write `command = \"a-program\"` to start one, or `url = \"https://…/mcp\"` to reach one";
                return refuse(
                    format!("MCP server `{id}` needs one of `command` and `url`, and not both"),
                    fix,
                );
            }
        };
        stray.clone().map_or(Ok(()), |key| {
            Err(source.error(key, format!("this has an effect only beside `{needed}`"), "remove it"))
        })
    }

    /// The variables that hold its credentials for HTTP, which no process should inherit.
    pub fn key_variables(&self) -> impl Iterator<Item = String> {
        let in_headers = self.headers_env.iter().map(|(_, variable)| variable);
        self.api_key_env.iter().chain(in_headers).map(|variable| variable.get_ref().clone())
    }

    pub fn permissions(&self) -> Permissions {
        commands::passing(self.confine.clone(), &self.pass_env)
    }

    /// The server, with the values of its variables.
    pub fn resolve(
        &self,
        name: &str,
        directory: &Path,
        env: &Environment,
        source: &Source,
    ) -> Result<McpServer> {
        let variable = |variable: &Text| -> Result<Variable<'_>> {
            env.get(variable.get_ref()).ok_or_else(|| {
                let problem = format!("MCP server `{name}` needs {}, which is not set", variable.get_ref());
                source.error(variable.span(), problem, "set it in the environment, or in a .env file")
            })
        };
        let transport = if let Some(url) = &self.url {
            let mut headers: Vec<_> = self
                .headers
                .iter()
                .map(|(header, text)| (header.clone(), text.get_ref().as_str().into()))
                .collect();
            for (header, name) in &self.headers_env {
                headers.push((header.clone(), variable(name)?.bare().into()));
            }
            if let Some(key) = &self.api_key_env {
                headers
                    .push(("authorization".to_owned(), format!("Bearer {}", variable(key)?.bare()).into()));
            }
            McpTransport::Http { url: url.get_ref().as_str().into(), headers }
        } else {
            let env = self.env.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect();
            self.pass_env.iter().try_for_each(|name| variable(name).map(drop))?;
            let command = self.command.as_ref().map(|command| command.get_ref().into()).unwrap_or_default();
            McpTransport::Stdio { command, args: self.args.clone(), env, directory: directory.to_owned() }
        };
        let mut server = McpServer::new(name, transport);
        server.permissions = self.permissions();
        server.timeout = self.timeout.unwrap_or(server.timeout);
        server.startup_timeout = self.startup_timeout.unwrap_or(server.startup_timeout);
        Ok(server)
    }
}

fn check_url(text: &str) -> Result<()> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => Err(ConfigError::new(
            "`url` can't hold a user or a password",
            "remove that part; a token goes in the variable that `api_key_env` names",
        )),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(()),
        _ => Err(ConfigError::new("`url` is not an HTTP URL", "write it like http://127.0.0.1:8000/mcp")),
    }
}
