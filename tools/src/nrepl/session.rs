//! One nREPL session, on a connection of its own.

use std::{io, time::Duration};

use tokio::time::timeout;

use super::wire::{Connection, Message, not_nrepl};
use crate::process::Capture;

/// For opening a session, and for confirming an interrupt.
const PATIENCE: Duration = Duration::from_secs(10);
/// The server stops printing a value at this size, so an endless sequence ends.
const VALUE_BYTES: i64 = 24 << 10;
const FIRST_NAMESPACE: &str = "user";

/// Dropping it closes the session, which also stops any code that is running in it.
pub(super) struct Session {
    connection: Connection,
    id: String,
    /// The namespace that its last value was in.
    pub(super) namespace: String,
    requests: u64,
    /// The id of the evaluation that has not ended.
    running: Option<String>,
}

pub(super) struct Evaluation {
    /// What was printed, and each value, in order.
    pub(super) transcript: Capture,
    pub(super) ending: Ending,
}

pub(super) enum Ending {
    Done,
    /// A form threw, or could not be read.
    Failed,
    Interrupted,
    /// It timed out, and the server did not confirm the interrupt.
    Unstopped,
    Lost(io::Error),
}

impl Session {
    /// Opens a session, in `namespace` if the server has that.
    pub(super) async fn open(port: u16, namespace: Option<&str>) -> io::Result<Self> {
        let open = async {
            let mut connection = Connection::open(port).await?;
            // Nothing that a model wrote is sent until the server has answered as nREPL does.
            connection.send(Message::of("clone", "0")).await?;
            let id = connection.receive().await?.text("new-session").ok_or_else(not_nrepl)?.to_owned();
            io::Result::Ok(Self {
                connection,
                id,
                namespace: FIRST_NAMESPACE.into(),
                requests: 0,
                running: None,
            })
        };
        let mut session =
            timeout(PATIENCE, open).await.map_err(|_| io::Error::other("it did not reply"))??;
        if let Some(namespace) = namespace.filter(|namespace| *namespace != FIRST_NAMESPACE) {
            let code = format!("(some-> (find-ns (symbol {namespace:?})) ns-name in-ns)");
            if let Ending::Lost(error) = session.evaluate(&code, PATIENCE).await.ending {
                return Err(error);
            }
        }
        Ok(session)
    }

    pub(super) fn if_connected(mut self) -> Option<Self> {
        self.connection.is_open().then_some(self)
    }

    /// Evaluates `code`, and interrupts it after `limit`.
    pub(super) async fn evaluate(&mut self, code: &str, limit: Duration) -> Evaluation {
        let mut transcript = Capture::default();
        let request =
            self.request("eval").with("code", code).with("nrepl.middleware.print/quota", VALUE_BYTES);
        let id = self.requests.to_string();
        self.running = Some(id.clone());
        let evaluate = async {
            self.connection.send(request).await?;
            self.collect(&id, &mut transcript).await
        };
        let ending = match timeout(limit, evaluate).await {
            Ok(ending) => ending,
            Err(_) => {
                let request = self.request("interrupt").with("interrupt-id", id.as_str());
                let interrupt = async {
                    self.connection.send(request).await?;
                    self.collect(&id, &mut transcript).await.map(|_| Ending::Interrupted)
                };
                timeout(PATIENCE, interrupt).await.unwrap_or(Ok(Ending::Unstopped))
            }
        };
        Evaluation { transcript, ending: ending.unwrap_or_else(Ending::Lost) }
    }

    /// Reads the replies to the request `id`, up to its last.
    async fn collect(&mut self, id: &str, transcript: &mut Capture) -> io::Result<Ending> {
        let mut ending = Ending::Done;
        loop {
            let reply = self.connection.receive().await?;
            if reply.text("id") != Some(id) {
                continue;
            }
            if let Some(namespace) = reply.text("ns") {
                namespace.clone_into(&mut self.namespace);
            }
            self.transcribe(&reply, transcript);
            if reply.has_status("unknown-session") {
                return Err(io::Error::other("it no longer has the session"));
            }
            if ["eval-error", "error", "interrupted"].iter().any(|status| reply.has_status(status)) {
                ending = Ending::Failed;
            }
            if reply.has_status("need-input") {
                // Empty input is the end of input.
                let request = self.request("stdin").with("stdin", "");
                self.connection.send(request).await?;
            }
            if reply.has_status("done") {
                self.running = None;
                return Ok(ending);
            }
        }
    }

    fn transcribe(&self, reply: &Message, transcript: &mut Capture) {
        for printed in ["out", "err"].into_iter().filter_map(|key| reply.bytes(key)) {
            transcript.push(printed);
        }
        if let Some(value) = reply.bytes("value") {
            let is_cut = reply.has_status("nrepl.middleware.print/truncated");
            let end = if is_cut { "\n[The value is cut here.]\n" } else { "\n" };
            transcript
                .push_line(&[self.namespace.as_bytes(), b"=> ".as_slice(), value, end.as_bytes()].concat());
        }
        // Some servers print nothing about an exception.
        if let Some(class) = reply.bytes("root-ex").or(reply.bytes("ex")) {
            transcript.push_line(&[b"[Threw ".as_slice(), class, b". It is in *e.]\n".as_slice()].concat());
        }
    }

    fn request(&mut self, op: &str) -> Message {
        self.requests += 1;
        Message::of(op, &self.requests.to_string()).with("session", self.id.as_str())
    }
}

impl Drop for Session {
    /// It starts no task, since the process may be about to exit.
    fn drop(&mut self) {
        if let Some(id) = self.running.take() {
            let interrupt = self.request("interrupt").with("interrupt-id", id);
            self.connection.send_now(interrupt);
        }
        let close = self.request("close");
        self.connection.send_now(close);
    }
}
