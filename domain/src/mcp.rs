//! MCP servers whose tools agents use, and how those tools are named.

use std::{path::PathBuf, time::Duration};

use secrecy::SecretString;

use crate::Permissions;

const SEPARATOR: &str = "__";
/// Leaves half of a tool's name to the tool.
const MAX_SERVER_NAME: usize = 30;

/// How to reach an MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct McpServer {
    name: String,
    /// Where it is.
    pub transport: McpTransport,
    /// How long one call may take.
    pub timeout: Duration,
    /// How long it may take to start, and to list its tools.
    pub startup_timeout: Duration,
    /// What its program may reach, if it is one.
    pub permissions: Permissions,
}

/// Where an MCP server is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum McpTransport {
    /// A program, spoken to on its stdin and stdout.
    Stdio {
        /// Its name on `PATH`, or its path from `directory`.
        command: PathBuf,
        /// Its arguments, which no shell reads.
        args: Vec<String>,
        /// Variables to add to its environment.
        env: Vec<(String, SecretString)>,
        /// Its working directory.
        directory: PathBuf,
    },
    /// An endpoint of streamable HTTP.
    Http {
        /// Its URL, whose query may hold a token.
        url: SecretString,
        /// Sent with every request.
        headers: Vec<(String, SecretString)>,
    },
}

impl McpServer {
    /// A server with timeouts of a minute. A name that can't begin a tool's is changed to one that can.
    pub fn new(name: &str, transport: McpTransport) -> Self {
        let minute = Duration::from_secs(60);
        Self {
            name: server_name_for(name),
            transport,
            timeout: minute,
            startup_timeout: minute,
            permissions: Permissions::unconfined(),
        }
    }

    /// What the names of its tools begin with.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// `name` as providers accept it, and with no `_` that could be taken for part of the separator.
pub fn server_name_for(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "mcp_");
    }
    name.truncate(MAX_SERVER_NAME);
    name.trim_end_matches('_').to_owned()
}

/// What a model calls `server`'s `tool`.
pub fn qualified(server: &str, tool: &str) -> String {
    format!("{server}{SEPARATOR}{tool}")
}

/// The pattern that stands for all of `server`'s tools.
pub fn every_tool_of(server: &str) -> String {
    qualified(server, "*")
}

/// The server that a tool's name, or a pattern, would belong to.
pub fn server_of(name: &str) -> Option<&str> {
    name.split_once(SEPARATOR).map(|(server, _)| server)
}

/// Whether `name` stands for all of a server's tools.
pub fn is_pattern(name: &str) -> bool {
    matches!(name.split_once(SEPARATOR), Some((_, "*")))
}

/// Whether one of `names` is `tool`, or a pattern that stands for it.
pub fn covers(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| name == tool || (is_pattern(name) && server_of(name) == server_of(tool)))
}
