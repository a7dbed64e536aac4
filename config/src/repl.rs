//! `[tools.clojure_eval]`: where the user's nREPL server is.

use std::time::Duration;

use convoke_domain::controls::CLOJURE_EVAL;

use crate::{
    agents::Scope,
    commands::agent_key,
    error::Result,
    file::{Tables, Text, ToolTable},
};

/// The settings of `clojure_eval`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplConfig {
    /// The server's port on loopback; `None` is the one that `.nrepl-port` names.
    pub port: Option<u16>,
    /// The limit on one call.
    pub timeout: Option<Duration>,
}

/// Whether a table is for the built-in tool. With a `command`, it declares a tool that takes its place.
pub(crate) fn is_settings(name: &Text, table: &ToolTable) -> bool {
    name.get_ref() == CLOJURE_EVAL && table.command.is_empty()
}

pub(crate) fn configured(scope: &Scope<'_>, tables: &Tables<ToolTable>) -> Result<ReplConfig> {
    let mut repl = ReplConfig::default();
    for (name, table) in tables {
        if is_settings(name, table) {
            let of_command = table.description.is_some()
                || table.parameters.is_some()
                || table.read_only.is_some()
                || table.reads_content;
            let other = agent_key(table).or(table.first_program_key.clone());
            if let Some(key) = other.or(of_command.then(|| name.span())) {
                let problem = format!("`{CLOJURE_EVAL}` takes only `port` and `timeout`");
                return Err(scope.source.error(key, problem, "remove the other keys"));
            }
            repl =
                ReplConfig { port: table.port.as_ref().map(|port| *port.get_ref()), timeout: table.timeout };
        } else if let Some(port) = &table.port {
            let problem = format!("only the built-in `{CLOJURE_EVAL}` has a `port`");
            return Err(scope.source.error(port.span(), problem, "remove it"));
        }
    }
    Ok(repl)
}
