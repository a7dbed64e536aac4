//! The parts of an agent that determine its answers, and how two versions of them differ.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Fingerprint, ToolSpec};

/// The parts of an agent that determine its answers. The loom keeps each one once, as the root of its runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// The agent's id.
    pub agent: String,
    /// Opens every request.
    pub system_message: Option<Arc<str>>,
    /// Follows the system message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Arc<str>>,
    /// Provider, name and sampling settings.
    pub model: Value,
    /// As the model sees them.
    pub tools: Arc<[ToolSpec]>,
    /// A fingerprint of what each of its command tools runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
    /// The ids of the agents that it may call.
    pub delegates: Vec<String>,
    /// Where its calls go. A loom in format 1 did not record this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backends: Option<Backends>,
    /// How to prepare the agent again, for one that was declared and not built in code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Value>,
}

/// What answers an agent's calls. Addresses are kept as fingerprints, since one may hold a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Backends {
    /// Its model's server.
    pub model_server: String,
    /// The command or the address of each MCP server that it uses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<String>,
    /// Whether the `read_only` ward refuses some of its tools.
    #[serde(skip_serializing_if = "crate::usage::is_default")]
    pub refuses_changes: bool,
}

impl Identity {
    /// The parts that differ from `earlier`, such as "the system message of `worker`". What `earlier` did not
    /// record counts as unchanged.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        if self.agent != earlier.agent {
            return vec![format!("the agent, now `{}`", self.agent)];
        }
        let backends = self.backends.as_ref().zip(earlier.backends.as_ref());
        let differs =
            |part: fn(&Backends, &Backends) -> bool| backends.is_some_and(|(now, then)| part(now, then));
        let parts = [
            ("system message", self.system_message != earlier.system_message),
            ("context", self.context != earlier.context),
            ("model or sampling settings", Fingerprint::of(&self.model) != Fingerprint::of(&earlier.model)),
            ("model's server", differs(|now, then| now.model_server != then.model_server)),
            ("tools or output schema", Fingerprint::of(&self.tools) != Fingerprint::of(&earlier.tools)),
            ("commands of the tools", self.commands != earlier.commands),
            ("MCP servers", differs(|now, then| now.mcp_servers != then.mcp_servers)),
            ("`read_only` ward", differs(|now, then| now.refuses_changes != then.refuses_changes)),
            ("delegates", self.delegates != earlier.delegates),
        ];
        let changed = parts.into_iter().filter(|(_, is_changed)| *is_changed);
        changed.map(|(part, _)| format!("the {part} of `{}`", self.agent)).collect()
    }
}
