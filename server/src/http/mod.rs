//! The HTTP service: the API, and the web page.

mod about;
mod app;
mod batches;
mod error;
mod events;
mod extract;
mod filter;
mod guard;
mod listener;
mod mcp;
mod openai;
mod page;
mod peer;
mod runs;
mod shapes;
mod usage;
mod values;
mod waits;
mod webhooks;

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use convoke_loom::LoomError;
use convoke_supervisor::{
    Convoke,
    jobs::{Limits, Service},
};
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::task::AbortOnDropHandle;

use self::{app::App, guard::Guard, peer::Peers};

/// How long a service whose loom is gone stays to tell its clients so.
const REMOVAL_NOTICE: Duration = Duration::from_secs(10);

/// How to serve.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Where to listen. With no token, it must be loopback.
    pub listen: SocketAddr,
    /// What clients must send as `Authorization: Bearer`. With none, only this process's user is answered;
    /// but see [`Server::generated_token`].
    pub token: Option<String>,
    /// Runs that may be accepted and unfinished at once, not counting those that are parked.
    pub max_queue: u32,
    /// Intents in one batch.
    pub max_batch_rows: usize,
    /// How long work under way is given once the service is told to stop.
    pub drain: Duration,
    /// Where a browser opens a trace, with `{trace_id}` for its id.
    pub trace_url: Option<String>,
}

/// A service that has its address, and does not answer yet.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    settings: Settings,
    /// Present unless there is a token.
    peers: Option<Peers>,
    is_token_generated: bool,
    reload: Arc<Notify>,
}

/// The service could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The address is not loopback, and there is no token.
    #[error(
        "anyone who reaches {0} could run your agents; set CONVOKE_TOKEN to a long random text, or listen on 127.0.0.1"
    )]
    Unguarded(SocketAddr),
    /// No client could send the token.
    #[error("the token must be ASCII letters, digits and punctuation, with no spaces, to fit in a header")]
    BadToken,
    /// A client's token or a webhook's key is missing, or is of no use.
    #[error("{0}")]
    BadSecret(String),
    /// The address is taken, or is not this machine's.
    #[error("can't listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, #[source] io::Error),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7420).into(),
            token: None,
            max_queue: 10_000,
            max_batch_rows: 100_000,
            drain: Duration::from_secs(20),
            trace_url: None,
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("listen", &self.listen).finish_non_exhaustive()
    }
}

impl Server {
    /// Takes the address.
    pub async fn bind(mut settings: Settings) -> Result<Self, ServeError> {
        let wanted = settings.listen;
        match &settings.token {
            None if !wanted.ip().to_canonical().is_loopback() => return Err(ServeError::Unguarded(wanted)),
            Some(token) if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(ServeError::BadToken);
            }
            _ => {}
        }
        let refused = |error| ServeError::Listen(wanted, error);
        let listener = listener::bind(wanted).map_err(refused)?;
        settings.listen = listener.local_addr().map_err(refused)?;
        let peers = settings.token.is_none().then(|| Peers::of_listener(settings.listen).ok()).flatten();
        let is_token_generated = settings.token.is_none() && peers.is_none();
        if is_token_generated {
            let mut bytes = [0; 32];
            getrandom::fill(&mut bytes).map_err(|_| ServeError::Unguarded(wanted))?;
            settings.token = Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect());
        }
        Ok(Self { listener, settings, peers, is_token_generated, reload: Arc::default() })
    }

    /// The token that clients must send, if the server made one: it was given none, and the system can't say
    /// which user connects. Only Linux can.
    pub fn generated_token(&self) -> Option<&str> {
        self.settings.token.as_deref().filter(|_| self.is_token_generated)
    }

    /// Where it listens, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.settings.listen
    }

    /// Checks the tokens of the clients of `convoke`, and the keys of its webhooks. A client that has no token of its own is never served.
    pub fn check(&self, convoke: &Convoke) -> Result<(), ServeError> {
        check_secrets(convoke, self.settings.token.as_deref())
    }

    /// A function that has it read its config again. A bad one is logged, and changes nothing.
    pub fn reloader(&self) -> impl Fn() + Send + Sync + use<> {
        let reload = Arc::clone(&self.reload);
        move || reload.notify_one()
    }

    /// Serves `convoke`'s declared agents, and goes on with any work that an earlier service left in its loom.
    /// Once `stop` resolves, or `convoke` is [fenced](Convoke::fenced), it takes no more work, drains, and returns.
    /// If the loom was removed, it first refuses every request for ten seconds, saying why.
    pub async fn serve(self, convoke: Convoke, stop: impl Future<Output = ()>) {
        let Settings { token, max_queue, max_batch_rows, drain, trace_url, .. } = self.settings;
        let limits = Limits {
            open_runs: max_queue,
            batch_rows: max_batch_rows,
            drain,
            pipelines: Some(convoke_pipeline::served::start),
            ..Limits::default()
        };
        let service = Service::start(convoke, limits);
        let app = App::new(service.clone(), trace_url, max_batch_rows);
        let router = app::router(app.clone(), Guard::new(token.as_deref()));
        let _helpers = [
            tokio::spawn(webhooks::send_all(service.clone())),
            tokio::spawn(reload_when(self.reload, service.clone(), token)),
        ]
        .map(AbortOnDropHandle::new);
        // Requests are answered all through the drain, so that clients can collect results and give approvals.
        let drained = async {
            let (convoke, mut stop) = (service.convoke(), pin!(stop));
            let fence = tokio::select! {
                () = &mut stop => None,
                () = convoke.fenced() => convoke.fenced_by(),
            };
            service.drain().await;
            app.close_mcp().await;
            if let Some(LoomError::Removed { path }) = fence {
                tracing::error!(
                    "the loom {path} is gone, so all work has stopped; the service exits in ten seconds"
                );
                let _ = tokio::time::timeout(REMOVAL_NOTICE, stop).await;
            }
        };
        listener::serve(self.listener, self.peers, router, drained).await;
    }
}

fn check_secrets(convoke: &Convoke, token: Option<&str>) -> Result<(), ServeError> {
    guard::check_tokens(convoke.config(), token)
        .and_then(|()| webhooks::check_keys(convoke.config()))
        .map_err(ServeError::BadSecret)
}

async fn reload_when(asked: Arc<Notify>, service: Service, token: Option<String>) {
    loop {
        asked.notified().await;
        let reloaded = async {
            let convoke = service.latest().convoke().reloaded().await.map_err(|error| error.to_string())?;
            check_secrets(&convoke, token.as_deref()).map_err(|error| error.to_string())?;
            service.replace(convoke).await.map_err(|error| error.to_string())
        };
        match reloaded.await {
            Ok(()) => tracing::info!("the config has been read again"),
            Err(why) => tracing::error!("the config stays as it was: {}", service.convoke().redact(&why)),
        }
    }
}
