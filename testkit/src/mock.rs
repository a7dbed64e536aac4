//! An HTTP server on loopback that answers as a test tells it to.

use std::{
    collections::VecDeque,
    future::ready,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use axum::{Router, body::to_bytes, extract, serve::ListenerExt};
use parking_lot::Mutex;
use tokio::{net::TcpSocket, sync::oneshot};

use crate::{Request, Response, refuse};

const BACKLOG: u32 = 4096;

/// Answers any method on any path, so it can stand in for a collector as well.
///
/// It runs on a thread of its own until it is dropped, so a test may block while it works.
#[derive(Debug)]
pub struct MockProvider {
    address: SocketAddr,
    app: Router,
    seen: Arc<Seen>,
    _stop: oneshot::Sender<()>,
}

#[derive(Debug, Default)]
struct Seen {
    requests: Mutex<Vec<Request>>,
    forgetful: AtomicBool,
    count: AtomicUsize,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

struct InFlight(Arc<Seen>);

impl InFlight {
    fn new(seen: Arc<Seen>, request: &Request) -> Self {
        if !seen.forgetful.load(SeqCst) {
            seen.requests.lock().push(request.clone());
        }
        seen.peak.fetch_max(seen.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        seen.count.fetch_add(1, SeqCst);
        Self(seen)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, SeqCst);
    }
}

impl MockProvider {
    /// Answers with `answer`, which must not block: use [`Response::after`] to be slow.
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_async(move |request| ready(answer(&request)))
    }

    /// Gives `responses` in turn, and HTTP 400 once they are used up.
    pub fn in_turn(responses: impl IntoIterator<Item = Response>) -> Self {
        let left = Mutex::new(responses.into_iter().collect::<VecDeque<_>>());
        Self::start(move |_| {
            left.lock().pop_front().unwrap_or_else(|| refuse(400, "the mock has no reply left"))
        })
    }

    /// Answers with what `answer` comes to. The future is dropped if the client hangs up.
    pub fn start_async<Answer>(answer: impl Fn(Request) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Response> + Send + 'static,
    {
        let seen = Arc::new(Seen::default());
        let shared = (Arc::clone(&seen), Arc::new(answer));
        let app = Router::new().fallback(move |request: extract::Request| async move {
            let (seen, answer) = shared;
            let (head, body) = request.into_parts();
            let Ok(raw) = to_bytes(body, usize::MAX).await else {
                return refuse(400, "the request was cut short").send().await;
            };
            let request = Request::new(head, raw);
            let _in_flight = InFlight::new(seen, &request);
            answer(request).await.send().await
        });
        let (stop, stopped) = oneshot::channel();
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.bind(([127, 0, 0, 1], 0).into()).expect("a free port");
        let address = socket.local_addr().expect("the socket's address");
        let (listening, is_listening) = std::sync::mpsc::channel();
        let served = app.clone();
        thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.block_on(async {
                let listener = socket.listen(BACKLOG).expect("to listen").tap_io(|stream| {
                    let _ = stream.set_nodelay(true);
                });
                let _ = listening.send(());
                tokio::select! {
                    _ = axum::serve(listener, served) => {}
                    _ = stopped => {}
                }
            });
        });
        is_listening.recv().expect("the mock to start");
        Self { address, app, seen, _stop: stop }
    }

    /// Counts requests without keeping them, for a benchmark.
    #[must_use]
    pub fn forgetful(self) -> Self {
        self.seen.forgetful.store(true, SeqCst);
        self
    }

    /// What answers its requests, to be served in another way too.
    pub fn app(&self) -> Router {
        self.app.clone()
    }

    /// `http://127.0.0.1:PORT`
    pub fn root(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The root and `/v1`.
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.root())
    }

    /// The requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.seen.requests.lock().clone()
    }

    /// How many requests have arrived.
    pub fn count(&self) -> usize {
        self.seen.count.load(SeqCst)
    }

    /// How many are waiting for their answer.
    pub fn in_flight(&self) -> usize {
        self.seen.in_flight.load(SeqCst)
    }

    /// The most that ever were.
    pub fn peak(&self) -> usize {
        self.seen.peak.load(SeqCst)
    }
}
