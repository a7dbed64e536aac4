//! One client, from its first message to its last.

use std::{future::pending, sync::Arc, time::Duration};

use agent_client_protocol::{UntypedMessage, on_receive_notification, on_receive_request};
use convoke_actors::Agent;
use convoke_supervisor::Convoke;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{handler::Handler, transport};
use crate::stdin::{LINGER, read_stdin};

/// How long the last answers may take to be written.
const FAREWELL: Duration = Duration::from_secs(1);

/// Serving ended badly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The client could not be read from or written to.
    #[error("the ACP connection failed: {0}")]
    Connection(String),
    /// The last runs could not be recorded.
    #[error(transparent)]
    Runtime(#[from] convoke_supervisor::Error),
}

/// Serves `agent` to the client that writes to `input` and reads `output`, until `input` ends or
/// `convoke` is [fenced](Convoke::fenced).
///
/// It then cancels the prompts that are under way, and waits until they are recorded. A declared agent
/// works in each session's directory; one that was built in code keeps the tools that it was given.
pub async fn serve(
    convoke: Convoke,
    agent: Agent,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), ServeError> {
    serve_until(convoke, agent, input, output, pending::<()>()).await
}

/// Like [`serve`], on stdin and stdout, which nothing else may use meanwhile. It also ends when `stop` resolves.
pub async fn serve_stdio(convoke: Convoke, agent: Agent, stop: impl Future) -> Result<(), ServeError> {
    let (input, _) = read_stdin().map_err(|error| ServeError::Connection(error.to_string()))?;
    serve_until(convoke, agent, input, tokio::io::stdout(), stop).await
}

async fn serve_until(
    convoke: Convoke,
    agent: Agent,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: impl Future,
) -> Result<(), ServeError> {
    let (lines, backlog) = transport::lines(input, output);
    let fenced = convoke.fenced();
    let handler = Arc::new(Handler::new(convoke, agent, backlog));
    let (requests, notifications) = (Arc::clone(&handler), Arc::clone(&handler));
    let (winding_down, closed) = (CancellationToken::new(), CancellationToken::new());
    // Untyped, so that looser shapes than the schema's can be read.
    let connection = (agent_client_protocol::Agent.v1().name("convoke"))
        .on_receive_request(
            async move |request: UntypedMessage, responder, client| {
                requests.answer(request, responder, client)
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notification: UntypedMessage, _| {
                notifications.hear(notification);
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_with(lines, async |client| {
            if closed.run_until_cancelled(client.incoming_closed()).await.is_some() {
                winding_down.cancel();
            }
            closed.cancelled().await;
            Ok(())
        });
    let talking = async {
        let given_up = async {
            closed.cancelled().await;
            sleep(FAREWELL).await;
        };
        let ended = tokio::select! {
            ended = connection => ended,
            () = given_up => Ok(()),
        };
        winding_down.cancel();
        ended.map_err(|error| ServeError::Connection(error.to_string()))
    };
    let closing = async {
        let hung_up = async {
            winding_down.cancelled().await;
            let _ = timeout(LINGER, handler.idle()).await;
        };
        tokio::select! {
            () = hung_up => {}
            _ = stop => {}
            () = fenced => {}
        }
        let recorded = handler.close().await;
        closed.cancel();
        recorded
    };
    let (ended, recorded) = tokio::join!(talking, closing);
    recorded?;
    ended
}
