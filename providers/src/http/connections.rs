//! Enough connections to one server for the calls in flight.
//!
//! A `reqwest::Client` opens an HTTP/1.1 connection for each call, but only one HTTP/2 connection for all, where
//! calls past the server's limit on streams wait unseen. So each [`Connection`] has a client of its own. reqwest
//! does not tell that limit, but it reads past the first chunk of a request's body only once the request has a stream.

use std::{
    error::Error,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use convoke_domain::net;
use futures::{StreamExt, future::maybe_done, stream};
use http::{Version, header};
use parking_lot::Mutex;
use reqwest::{Body, Client, Request, Response, Url, redirect};
use rustls::ClientConfig;
use tokio::{
    sync::{Notify, OnceCell},
    time::{Instant, sleep, timeout},
};

use super::root_cause;
use crate::SetupError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// For one client. The rest are closed as a crowd of calls thins out, and not all at once at the end.
const MOST_IDLE_CONNECTIONS: usize = 1024;
/// The least that RFC 9113 advises a server to allow.
const USUAL_STREAMS: usize = 100;
/// A call that has no stream after this long, while others on its connection have, has met the server's limit.
const STREAM_PATIENCE: Duration = Duration::from_millis(500);
/// A lower limit is forgotten after this long, since a slow connection can pass for a full one.
const LIMIT_LIFE: Duration = Duration::from_secs(60);
const MOST_REFUSALS: u32 = 16;
const REFUSAL_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Connections {
    tls: ClientConfig,
    is_loopback: bool,
    /// The first connection's. It carries every call to a server that has only HTTP/1.1.
    first: Client,
    is_http1: AtomicBool,
    state: Mutex<State>,
}

struct State {
    open: Vec<Arc<Connection>>,
    /// A limit on streams that the server seemed to have, and when.
    limit: Option<(usize, Instant)>,
}

struct Connection {
    client: Client,
    /// Set by its first call. The others wait for that, or each would make a connection only to drop it.
    ready: OnceCell<()>,
    calls: AtomicUsize,
    /// The calls that have a stream.
    streams: AtomicUsize,
}

/// A call's place on a connection, held until its reply has been read.
struct Call {
    connection: Arc<Connection>,
    /// The request's body after its first byte, until the connection takes it or the call is withdrawn.
    body: Mutex<Option<Bytes>>,
    is_sent: AtomicBool,
    sent: Notify,
}

enum Attempt {
    Ended(reqwest::Result<Response>),
    /// The server did nothing with the request.
    Refused(reqwest::Error),
    /// The request was withdrawn unsent from a connection that has room for only so many.
    Full(usize),
}

/// The system's roots, which take milliseconds to load, and so are shared by all clients.
pub(super) fn tls() -> Result<ClientConfig, SetupError> {
    let configure = || {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = rustls_platform_verifier::Verifier::new(Arc::clone(&provider))?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
    };
    let mut tls = configure().map_err(|error: rustls::Error| SetupError::Http(root_cause(&error)))?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(tls)
}

fn client(tls: &ClientConfig, is_loopback: bool) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.clone())
        .user_agent(concat!("convoke/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(MOST_IDLE_CONNECTIONS)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .redirect(redirect::Policy::none());
    if is_loopback { builder.no_proxy() } else { builder }.build()
}

impl Connections {
    /// For the server of `url`. Nothing is opened yet.
    pub(super) fn new(url: &Url, tls: ClientConfig) -> Result<Self, SetupError> {
        let is_loopback = url.host_str().is_some_and(net::is_loopback);
        let first = client(&tls, is_loopback).map_err(|error| SetupError::Http(root_cause(&error)))?;
        let state = Mutex::new(State { open: vec![Connection::new(first.clone())], limit: None });
        Ok(Self { tls, is_loopback, first, is_http1: AtomicBool::new(url.scheme() == "http"), state })
    }

    /// A client to build requests with, and to send those that ask no model.
    pub(super) fn client(&self) -> &Client {
        &self.first
    }

    /// Sends `request` with `body` by the first connection's client.
    pub(super) async fn send_once(&self, request: &Request, body: Body) -> reqwest::Result<Response> {
        self.first.execute(with_body(request, body)).await
    }

    /// Sends `request` with `body`, and again if the server is known to have done nothing with it.
    pub(super) async fn send(&self, request: &Request, body: Option<&Bytes>) -> reqwest::Result<Response> {
        let Some(body) = body else { return self.first.execute(head_of(request)).await };
        let response = match self.is_http1.load(SeqCst) {
            true => self.send_once(request, body.clone().into()).await?,
            // Boxed, so that a call over HTTP/1.1 does not carry its state.
            false => Box::pin(self.send_on_a_stream(request, body)).await?,
        };
        self.is_http1.store(response.version() < Version::HTTP_2, SeqCst);
        Ok(response)
    }

    async fn send_on_a_stream(&self, request: &Request, body: &Bytes) -> reqwest::Result<Response> {
        let mut refusals = 0;
        loop {
            let call = self.admit(body.slice(body.len().min(1)..))?;
            match call.attempt(request, body).await {
                Attempt::Ended(outcome) => return outcome,
                Attempt::Full(streams) => self.state.lock().lower_limit(streams),
                Attempt::Refused(error) if refusals == MOST_REFUSALS => return Err(error),
                Attempt::Refused(_) => {
                    // One refusal is a connection at the end of its life. More mean that it is given too much.
                    if refusals > 0 {
                        self.state.lock().lower_limit(USUAL_STREAMS >> refusals);
                        sleep(REFUSAL_PAUSE * refusals).await;
                    }
                    refusals += 1;
                }
            }
        }
    }

    /// A place on the first connection that has room, so that the others fall idle and close as calls thin out.
    fn admit(&self, rest: Bytes) -> reqwest::Result<Arc<Call>> {
        let mut state = self.state.lock();
        let limit = state.limit();
        let connection = match state.open.iter().find(|open| open.calls.load(SeqCst) < limit) {
            Some(open) => Arc::clone(open),
            None => {
                let new = Connection::new(client(&self.tls, self.is_loopback)?);
                state.open.push(Arc::clone(&new));
                new
            }
        };
        connection.calls.fetch_add(1, SeqCst);
        let body = Mutex::new(Some(rest));
        Ok(Arc::new(Call { connection, body, is_sent: AtomicBool::new(false), sent: Notify::new() }))
    }
}

impl State {
    fn limit(&self) -> usize {
        self.limit.filter(|(_, at)| at.elapsed() < LIMIT_LIFE).map_or(USUAL_STREAMS, |(streams, _)| streams)
    }

    fn lower_limit(&mut self, streams: usize) {
        if streams < self.limit() {
            self.limit = Some((streams.max(1), Instant::now()));
        }
    }
}

impl Connection {
    fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, ready: OnceCell::new(), calls: 0.into(), streams: 0.into() })
    }
}

impl Call {
    /// `request` with a body that tells this call when it has a stream.
    fn watched(self: &Arc<Self>, request: &Request, body: &Bytes) -> Request {
        let call = Arc::downgrade(self);
        let first = stream::iter([Ok(body.slice(..body.len().min(1)))]);
        let rest = stream::once(async move {
            call.upgrade().and_then(|call| call.take_body()).ok_or_else(|| io::Error::other("withdrawn"))
        });
        let mut request = with_body(request, Body::wrap_stream(first.chain(rest)));
        request.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
        request
    }

    async fn attempt(self: Arc<Self>, request: &Request, body: &Bytes) -> Attempt {
        let Connection { client, ready, streams, .. } = &*self.connection;
        let mut response = pin!(maybe_done(client.execute(self.watched(request, body))));
        let connect = async {
            let began = Instant::now();
            tokio::select! {
                () = &mut response => {}
                // The server's settings arrive within a round trip, and the handshake took at least two.
                () = self.sent.notified() => sleep(began.elapsed().min(STREAM_PATIENCE)).await,
            }
        };
        ready.get_or_init(|| connect).await;
        let outcome = loop {
            if self.is_sent.load(SeqCst) {
                response.as_mut().await;
            } else if timeout(STREAM_PATIENCE, response.as_mut()).await.is_err()
                && let streams @ 1.. = streams.load(SeqCst)
                && self.withdraw()
            {
                return Attempt::Full(streams);
            }
            if let Some(outcome) = response.as_mut().take_output() {
                break outcome;
            }
        };
        match outcome {
            Err(error) if is_refusal(&error) || (!error.is_connect() && self.withdraw()) => {
                Attempt::Refused(error)
            }
            Err(error) => Attempt::Ended(Err(error)),
            Ok(mut response) => {
                response.extensions_mut().insert(Arc::clone(&self));
                Attempt::Ended(Ok(response))
            }
        }
    }

    fn take_body(&self) -> Option<Bytes> {
        let body = self.body.lock().take()?;
        self.connection.streams.fetch_add(1, SeqCst);
        self.is_sent.store(true, SeqCst);
        self.sent.notify_one();
        Some(body)
    }

    /// Whether the rest of the body is still unsent. If so, it never will be.
    fn withdraw(&self) -> bool {
        self.body.lock().take().is_some()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.connection.calls.fetch_sub(1, SeqCst);
        self.connection.streams.fetch_sub(self.is_sent.load(SeqCst).into(), SeqCst);
    }
}

fn head_of(request: &Request) -> Request {
    let mut head = Request::new(request.method().clone(), request.url().clone());
    head.headers_mut().clone_from(request.headers());
    head
}

fn with_body(request: &Request, body: Body) -> Request {
    let mut request = head_of(request);
    *request.body_mut() = Some(body);
    request
}

/// Whether the server said that it did not process the request, in one of the two ways of RFC 9113, section 8.7.
fn is_refusal(error: &reqwest::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|error| {
        error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}
