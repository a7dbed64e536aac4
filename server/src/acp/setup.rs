//! What is agreed when a connection or a session begins.

use std::path::Path;

use agent_client_protocol::{
    schema::ProtocolVersion,
    v1::schema::{
        self, AgentCapabilities, Implementation, InitializeResponse, McpCapabilities, PromptCapabilities,
        SessionCapabilities, SessionCloseCapabilities, SessionId,
    },
};
use convoke_domain::{
    RunId,
    mcp::{McpServer, McpTransport},
};
use serde_json::{Value, json};

const SESSION_PREFIX: &str = "session-";

pub(super) fn introduction() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .mcp_capabilities(McpCapabilities::new().http(true))
        .prompt_capabilities(PromptCapabilities::new().embedded_context(true).image(true))
        .session_capabilities(SessionCapabilities::new().close(SessionCloseCapabilities::new()));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("convoke", env!("CARGO_PKG_VERSION")))
}

/// Some clients leave `mcpServers` out when there are none.
pub(super) fn with_servers(mut params: Value) -> Value {
    if let Some(params) = params.as_object_mut() {
        params.entry("mcpServers").or_insert(json!([]));
    }
    params
}

/// Whether `session/new` could have made `id`. A session that was never prompted has left nothing in the loom.
pub(super) fn is_ours(id: &SessionId) -> bool {
    let unique = id.0.strip_prefix(SESSION_PREFIX).unwrap_or_default();
    unique.len() == RunId::generate().as_str().len() && unique.parse::<RunId>().is_ok()
}

pub(super) fn new_id() -> SessionId {
    SessionId::new(format!("{SESSION_PREFIX}{}", RunId::generate()))
}

/// `None` for a transport that was not offered.
pub(super) fn server(named: schema::McpServer, cwd: &Path) -> Option<McpServer> {
    match named {
        schema::McpServer::Stdio(schema::McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value.into())).collect();
            Some(McpServer::new(&name, McpTransport::Stdio { command, args, env, directory: cwd.to_owned() }))
        }
        schema::McpServer::Http(schema::McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value.into())).collect();
            Some(McpServer::new(&name, McpTransport::Http { url: url.into(), headers }))
        }
        _ => None,
    }
}
