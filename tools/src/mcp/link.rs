//! A connection that is made when needed and made again when lost, with a bound on every wait.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use convoke_domain::{
    mcp::{McpServer, McpTransport},
    text::one_line,
};
use futures::future::BoxFuture;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult},
};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{
    McpError,
    connection::{Connection, cause},
};
use crate::Launcher;

const MAX_STARTS: usize = 5;
const START_WINDOW: Duration = Duration::from_secs(60);
/// A server that lets this many calls in a row time out is taken to be stuck.
const MAX_TIMEOUTS: u32 = 3;
const MAX_FAULT_LENGTH: usize = 3000;
/// A value that is shorter is a setting, and masking it would garble the message.
const MIN_SECRET_LENGTH: usize = 8;

pub(super) struct Link {
    server: McpServer,
    pub launcher: Launcher,
    /// Locked while connecting, so that many callers make one connection.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    starts: VecDeque<Instant>,
    has_listed: bool,
}

impl Link {
    pub fn new(server: McpServer, launcher: Launcher) -> Self {
        Self { server, launcher, state: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        self.server.name()
    }

    /// Every tool, as the server describes it.
    pub fn list(&self) -> BoxFuture<'_, Result<Vec<Value>, McpError>> {
        Box::pin(async move {
            let connection = self.connection().await?;
            let fault = match timeout(self.server.startup_timeout, connection.list()).await {
                Ok(Ok(tools)) => {
                    self.state.lock().await.has_listed = true;
                    return Ok(tools);
                }
                Ok(Err(why)) => format!("did not list its tools: {why}{}", connection.close().await),
                Err(_) => self.slow_start(),
            };
            self.state.lock().await.connection = None;
            Err(self.error(fault))
        })
    }

    /// Dropping the future tells the server to cancel. A call is never sent twice.
    pub async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, McpError> {
        let connection = self.connection().await?;
        let limit = self.server.timeout;
        let Ok(answer) = timeout(limit, connection.service.call_tool(call)).await else {
            connection.timeouts.fetch_add(1, Relaxed);
            return Err(self.error(format!("did not answer within {limit:?}, so the call was cancelled")));
        };
        connection.timeouts.store(0, Relaxed);
        Err(self.error(match answer {
            Ok(result) => return Ok(result),
            Err(ServiceError::McpError(error)) => format!("refused the call: {}", error.message),
            // Over HTTP this is one request's fault, and the others go on.
            Err(why @ ServiceError::TransportSend(_)) if matches!(self.server.transport, McpTransport::Http { .. }) => {
                format!("failed during the call, which may or may not have had its effect: {}", cause(&why))
            }
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => format!(
                "was lost during the call, which may or may not have had its effect; the next call reconnects{}",
                connection.close().await
            ),
            Err(why) => format!("gave no usable answer: {why}"),
        }))
    }

    /// A connection that is still being made is left to be dropped.
    pub async fn close(&self) {
        if let Some(connection) = self.state.try_lock().ok().and_then(|mut state| state.connection.take()) {
            connection.close().await;
        }
    }

    fn connection(&self) -> BoxFuture<'_, Result<Arc<Connection>, McpError>> {
        Box::pin(async move {
            let reuse_or_open = async {
                let mut state = self.state.lock().await;
                state.connection.take_if(|old| old.is_closed() || old.timeouts.load(Relaxed) >= MAX_TIMEOUTS);
                if let Some(connection) = &state.connection {
                    return Ok(Arc::clone(connection));
                }
                state.starts.retain(|start| start.elapsed() < START_WINDOW);
                if state.starts.len() >= MAX_STARTS {
                    return Err(format!(
                        "has failed {MAX_STARTS} times in a minute, and is left alone until that is over"
                    ));
                }
                state.starts.push_back(Instant::now());
                // Boxed, since rmcp's futures nest deeply enough to reach the compiler's limit in a caller.
                let connection = Arc::new(Box::pin(Connection::open(&self.server, &self.launcher)).await?);
                // rmcp learns from the list which arguments must also be sent as headers.
                if state.has_listed && matches!(self.server.transport, McpTransport::Http { .. }) {
                    connection.list().await.map_err(|why| format!("did not list its tools: {why}"))?;
                }
                Ok(Arc::clone(state.connection.insert(connection)))
            };
            let opened = timeout(self.server.startup_timeout, reuse_or_open).await;
            match opened.unwrap_or_else(|_| Err(self.slow_start())) {
                Ok(connection) => Ok(connection),
                Err(fault) => Err(self.error(self.launcher.explained(fault).await)),
            }
        })
    }

    fn slow_start(&self) -> String {
        format!(
            "was not ready within {:?}; check that it speaks MCP, or raise its `startup_timeout`",
            self.server.startup_timeout
        )
    }

    /// A server may quote what it was given, so that is masked.
    fn error(&self, mut fault: String) -> McpError {
        let (values, query) = match &self.server.transport {
            McpTransport::Stdio { env, .. } => (env.as_slice(), None),
            McpTransport::Http { url, headers } => (headers.as_slice(), url.expose_secret().split_once('?')),
            _ => (&[][..], None),
        };
        let passed = self.server.permissions.pass_env.iter().filter_map(|name| self.launcher.variable(name));
        let words = values
            .iter()
            .map(|(_, value)| value.expose_secret())
            .chain(passed)
            .flat_map(str::split_whitespace);
        for secret in
            words.chain(query.map(|(_, query)| query)).filter(|word| word.len() >= MIN_SECRET_LENGTH)
        {
            fault = fault.replace(secret, "***");
        }
        McpError { server: self.name().to_owned(), fault: one_line(&fault, MAX_FAULT_LENGTH) }
    }
}
