//! One open session with a server, of either protocol generation.

use std::{collections::HashMap, sync::atomic::AtomicU32};

use convoke_domain::{
    mcp::{McpServer, McpTransport},
    net,
};
use http::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::{
    RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation, ListToolsRequest,
        PaginatedRequestParams, ProtocolVersion,
    },
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{program::Program, transport::AnyContent};
use crate::{Launcher, ToolError};

const MAX_PAGES: usize = 1000;
const MAX_REDIRECTS: usize = 3;
const MAX_TOOLS: usize = 2000;

pub(super) struct Connection {
    pub service: RunningService<RoleClient, ClientConfig>,
    /// Calls that have timed out since one was last answered.
    pub timeouts: AtomicU32,
    program: Option<Program>,
}

impl Connection {
    /// An error is the rest of a sentence about the server.
    pub async fn open(server: &McpServer, launcher: &Launcher) -> Result<Self, String> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        match Self::open_by(either, server, launcher).await {
            // Some older servers crash on a `server/discover`, or answer it with something that is not JSON-RPC.
            Err(_) => Self::open_by(ClientLifecycleMode::Initialize, server, launcher).await,
            opened => opened,
        }
    }

    async fn open_by(
        mode: ClientLifecycleMode,
        server: &McpServer,
        launcher: &Launcher,
    ) -> Result<Self, String> {
        let convoke = Implementation::new("convoke", env!("CARGO_PKG_VERSION"));
        let mut client = ClientConfig::new(ClientCapabilities::default(), convoke);
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let (opened, program) = match &server.transport {
            McpTransport::Stdio { command: name, args, env, directory } => {
                let is_path = name.components().count() > 1;
                let mut command = launcher.command(if is_path { directory.join(name) } else { name.clone() });
                command.args(args).current_dir(directory);
                command.envs(env.iter().map(|(name, value)| (name, value.expose_secret())));
                let (program, pipes) = Program::start(launcher, command).await.map_err(|why| {
                    let is_system = why.kind() == std::io::ErrorKind::Unsupported;
                    let fix = if is_system { "" } else { "; install it, or correct `command`" };
                    format!("can't be started: {}: {why}{fix}", name.display())
                })?;
                (
                    client
                        .serve_with_lifecycle(
                            AnyContent(IntoTransport::<RoleClient, _, _>::into_transport(pipes)),
                            mode,
                        )
                        .await,
                    Some(program),
                )
            }
            McpTransport::Http { url, headers } => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.expose_secret())
                    .custom_headers(header_map(headers)?);
                let http = reqwest::Client::builder().redirect(within_origin());
                let is_loopback = reqwest::Url::parse(url.expose_secret())
                    .is_ok_and(|url| url.host_str().is_some_and(net::is_loopback));
                let http = if is_loopback { http.no_proxy() } else { http }.build();
                let http = http.map_err(|why| format!("can't be reached: {}", ToolError::from(why)))?;
                let transport = StreamableHttpClientTransport::with_client(http, config);
                (client.serve_with_lifecycle(AnyContent(transport), mode).await, None)
            }
            _ => return Err("has a transport that is not supported".to_owned()),
        };
        match (opened, program) {
            (Ok(service), program) => Ok(Self { service, timeouts: AtomicU32::new(0), program }),
            (Err(why), Some(program)) => {
                Err(format!("did not start: {}{}", cause(&why), program.end().await))
            }
            (Err(why), None) => {
                Err(format!("can't be reached: {}; check its `url` and its headers", cause(&why)))
            }
        }
    }

    /// Every page of tools. They are read as plain JSON, so that one odd tool does not lose the others.
    pub async fn list(&self) -> Result<Vec<Value>, String> {
        let (mut tools, mut cursor) = (Vec::<Value>::new(), None);
        for _ in 0..MAX_PAGES {
            // An empty cursor is valid. A server that sends it to mean the end then refuses it, or repeats the first page.
            let may_be_over = cursor.as_deref() == Some("");
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = match self.service.send_request(ClientRequest::ListToolsRequest(request)).await {
                Ok(page) => json!(page),
                Err(ServiceError::McpError(error))
                    if may_be_over || error.code == ErrorCode::METHOD_NOT_FOUND =>
                {
                    return Ok(tools);
                }
                Err(why) => return Err(cause(&why)),
            };
            let listed = page["tools"].as_array().ok_or("its answer has no `tools`")?;
            if may_be_over
                && listed.iter().all(|tool| tools.iter().any(|known| known["name"] == tool["name"]))
            {
                return Ok(tools);
            }
            tools.extend_from_slice(listed);
            if tools.len() > MAX_TOOLS {
                break;
            }
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(format!("the list goes on past {MAX_TOOLS} tools or {MAX_PAGES} pages"))
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_closed() || self.service.is_transport_closed()
    }

    /// Ends the session and any process, and says how that ended, as the end of a sentence.
    pub async fn close(&self) -> String {
        self.service.cancellation_token().cancel();
        match &self.program {
            Some(program) => program.end().await,
            None => String::new(),
        }
    }
}

/// Servers often redirect `/mcp` to `/mcp/`. A redirect elsewhere would carry the headers to another server.
fn within_origin() -> Policy {
    Policy::custom(|attempt| {
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if stays && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    })
}

fn header_map(headers: &[(String, SecretString)]) -> Result<HashMap<HeaderName, HeaderValue>, String> {
    let header = |name: &str, value: &str| {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        Some((name.parse().ok()?, value))
    };
    let refuse = |name| format!("can't be sent the header `{name}`, which must be one line of ASCII");
    headers
        .iter()
        .map(|(name, value)| header(name, value.expose_secret()).ok_or_else(|| refuse(name)))
        .collect()
}

/// The root cause of `error`. Its outer layers only name rmcp's types.
pub(super) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
