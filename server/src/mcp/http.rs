//! Many clients, over streamable HTTP.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use convoke_loom::LoomError;
use convoke_supervisor::{
    Convoke, Error,
    serving::{Menu, Session},
};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{FAREWELL, handler::Handler, sessions::Sessions};

/// Time for a cancelled call to end and be recorded, however short the drain.
const RECORDING: Duration = Duration::from_secs(5);

/// Answers whoever it is given: its caller checks the token, the host, the origin and the size of a body.
#[derive(Clone)]
pub(crate) struct Endpoint {
    transport: StreamableHttpService<Handler, Sessions>,
    /// Every client is a sibling of this one.
    clients: Session,
    closed: CancellationToken,
}

impl Endpoint {
    pub(crate) fn new(convoke: Convoke) -> Self {
        let (clients, closed) = (Session::new(Menu::of_service(convoke)), CancellationToken::new());
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(closed.clone());
        let first = clients.clone();
        let handler = move || Ok(Handler(first.sibling()));
        Self {
            transport: StreamableHttpService::new(handler, Arc::new(Sessions::new()), config),
            clients,
            closed,
        }
    }

    pub(crate) async fn answer(&self, request: Request) -> Response {
        self.transport.handle(request).await.map(Body::new)
    }

    /// Gives calls half of `patience` to finish in, cancels the rest, and ends every session and stream.
    pub(crate) async fn drain(&self, patience: Duration) {
        let _ = timeout(patience / 2, self.clients.idle()).await;
        if let Ok(Err(error)) = timeout(patience / 2 + RECORDING, self.clients.close()).await
            // The service reports these itself.
            && !matches!(error, Error::Loom(LoomError::Removed { .. } | LoomError::Fenced { .. }))
        {
            tracing::warn!("the last calls over MCP may not be recorded: {error}");
        }
        sleep(FAREWELL).await;
        self.closed.cancel();
    }
}
