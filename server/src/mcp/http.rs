//! Many clients, over streamable HTTP.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use convoke_supervisor::jobs::Service;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{FAREWELL, handler::Handler, menu::Menu, session::Session, sessions::Sessions};

/// How long the tools that clients called themselves may go on after the drain.
const TOOL_GRACE: Duration = Duration::from_secs(3);

/// Answers whoever it is given: its caller checks the token, the host, the origin and the size of a body.
#[derive(Clone)]
pub(crate) struct Endpoint {
    transport: StreamableHttpService<Handler, Sessions>,
    /// Every client is a sibling of this one.
    clients: Session,
    closed: CancellationToken,
}

impl Endpoint {
    pub(crate) fn new(jobs: Service) -> Self {
        let menu = Menu::of_caller(&jobs);
        let (clients, closed) = (Session::new(jobs, menu), CancellationToken::new());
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

    /// Ends every call, session and stream, once the service has drained. Unfinished jobs go on at its next start.
    pub(crate) async fn close(&self) {
        let _ = timeout(TOOL_GRACE, self.clients.idle()).await;
        let _ = timeout(FAREWELL, self.clients.close()).await;
        sleep(FAREWELL).await;
        self.closed.cancel();
    }
}
