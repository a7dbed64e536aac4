//! Events on their way to Python.

use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsRawFd, RawFd},
        unix::net::UnixStream,
    },
};

use parking_lot::Mutex;
use serde::Serialize;

/// It holds no more than the work's results, which Python keeps in any case.
#[derive(Debug)]
pub struct Outbox {
    /// Each is `[kind, body]`.
    events: Mutex<Vec<String>>,
    /// Holds one byte while there are events.
    reader: UnixStream,
    writer: UnixStream,
}

impl Outbox {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self { events: Mutex::default(), reader, writer })
    }

    pub fn send(&self, kind: &str, body: impl Serialize) {
        let event = serde_json::to_string(&(kind, body))
            .unwrap_or_else(|error| serde_json::json!(["error", error.to_string()]).to_string());
        let mut events = self.events.lock();
        if events.is_empty() {
            // It can't fail: both ends are open, and the socket is empty.
            let _ = (&self.writer).write(&[0]);
        }
        events.push(event);
    }

    /// A descriptor that is readable while there are events.
    pub fn descriptor(&self) -> RawFd {
        self.reader.as_raw_fd()
    }

    pub fn take(&self) -> Vec<String> {
        let mut events = self.events.lock();
        let _ = (&self.reader).read(&mut [0]);
        std::mem::take(&mut events)
    }
}
