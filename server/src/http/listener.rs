//! Connections. `axum::serve` bounds neither their number nor how long a peer may stall one.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::peer::{OwnUser, Peers};

const MAX_CONNECTIONS: usize = 20_000;
const BACKLOG: u32 = 4096;
/// For a request's head, and so for an idle connection too. Longer than common proxies keep one.
const HEAD_PATIENCE: Duration = Duration::from_secs(120);
const LAST_REPLIES_PATIENCE: Duration = Duration::from_secs(2);
/// After a failure to accept, such as having no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// With `peers`, the requests of the service's own user are marked as that.
pub(super) async fn serve(
    listener: TcpListener,
    mut peers: Option<Peers>,
    router: Router,
    stop: impl Future<Output = ()>,
) {
    let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accepting = async {
        while let Ok(place) = Arc::clone(&room).acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let user = peers.as_mut().and_then(|peers| peers.identify(&stream));
                    connections.spawn(converse(stream, user, router.clone(), closing.child_token(), place));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    };
    tokio::select! {
        () = stop => {}
        () = accepting => {}
    }
    drop(listener);
    closing.cancel();
    connections.close();
    let _ = tokio::time::timeout(LAST_REPLIES_PATIENCE, connections.wait()).await;
}

async fn converse(
    stream: TcpStream,
    user: Option<OwnUser>,
    router: Router,
    closing: CancellationToken,
    _place: OwnedSemaphorePermit,
) {
    let _ = stream.set_nodelay(true);
    // A peer that takes nothing for this long is dropped.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(HEAD_PATIENCE));
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        if let Some(user) = user {
            request.extensions_mut().insert(user);
        }
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_PATIENCE)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
