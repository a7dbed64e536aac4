//! One client, on stdin and stdout.

use std::{pin::pin, time::Duration};

use convoke_loom::Queue;

use convoke_supervisor::{
    Convoke,
    jobs::{Limits, Service},
};
use rmcp::{ServiceExt, service::ServerInitializeError};
use tokio::{
    io::DuplexStream,
    time::{sleep, timeout},
};

use super::{FAREWELL, handler::Handler, menu::Menu, session::Session};
use crate::stdin::{LINGER, read_stdin};

/// How long a cancelled run's requests and tools get to finish. A client that has hung up soon kills its server.
const GRACE: Duration = Duration::from_millis(500);

/// Serving ended badly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// No connection came about.
    #[error("no MCP connection could be made on stdin and stdout: {0}")]
    Connection(String),
    /// The last runs could not be recorded.
    #[error(transparent)]
    Runtime(#[from] convoke_supervisor::Error),
}

/// Serves `convoke`'s agents and tools to the client on stdin and stdout, until stdin ends, `stop` resolves
/// or `convoke` is [fenced](Convoke::fenced).
///
/// It then cancels the calls that are under way, waits until they are recorded, and closes the config's MCP servers.
/// Nothing else may read stdin or write to stdout meanwhile.
pub async fn serve_stdio(convoke: Convoke, stop: impl Future) -> Result<(), ServeError> {
    let (input, input_ended) = read_stdin().map_err(|error| ServeError::Connection(error.to_string()))?;
    let jobs = Service::start(
        convoke.clone(),
        Limits { queue: Queue::Mcp, grace: GRACE, drain: GRACE, ..Limits::default() },
    );
    let session = Session::new(jobs.clone(), Menu::whole(convoke.clone()));
    let mut serving = pin!(converse(Handler(session.clone()), input));
    let hung_up = async {
        let _ = input_ended.await;
        sleep(LINGER).await;
    };
    let ended = tokio::select! {
        ended = &mut serving => Some(ended),
        () = hung_up => None,
        _ = stop => None,
        () = convoke.fenced() => None,
    };
    session.close().await;
    jobs.drain().await;
    let recorded = convoke.flush().await;
    convoke.close_mcp_servers().await;
    recorded?;
    match ended {
        Some(ended) => ended,
        None => timeout(FAREWELL, serving).await.unwrap_or(Ok(())),
    }
}

async fn converse(handler: Handler, input: DuplexStream) -> Result<(), ServeError> {
    let ended = match handler.serve((input, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
        // A client may leave after `server/discover`, or without a word.
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error.to_string()),
    };
    ended.map_err(ServeError::Connection)
}
