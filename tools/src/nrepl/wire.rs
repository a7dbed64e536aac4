//! nREPL's messages, which are bencoded dictionaries, over a connection to loopback.

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, Ipv6Addr},
};

use serde_bencode::value::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The decoder recurses, so the depth is checked before it runs.
const MAX_DEPTH: usize = 32;
const MAX_DIGITS: usize = 21;
const READ_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Message(HashMap<Vec<u8>, Value>);

pub(super) struct Connection {
    stream: TcpStream,
    /// What has arrived and is not yet a message that was returned.
    received: Vec<u8>,
}

impl Message {
    pub(super) fn of(op: &str, id: &str) -> Self {
        Self::default().with("op", op).with("id", id)
    }

    pub(super) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    pub(super) fn bytes(&self, key: &str) -> Option<&[u8]> {
        match self.0.get(key.as_bytes())? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.bytes(key)?).ok()
    }

    pub(super) fn has_status(&self, status: &str) -> bool {
        matches!(self.0.get(b"status".as_slice()), Some(Value::List(all)) if all.contains(&status.into()))
    }

    fn encoded(self) -> io::Result<Vec<u8>> {
        serde_bencode::to_bytes(&Value::Dict(self.0)).map_err(io::Error::other)
    }
}

impl Connection {
    pub(super) async fn open(port: u16) -> io::Result<Self> {
        // A server that was bound to `localhost` may have taken either address.
        let stream = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
            Ok(stream) => stream,
            Err(error) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.map_err(|_| error)?,
        };
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: Vec::new() })
    }

    pub(super) async fn send(&mut self, message: Message) -> io::Result<()> {
        self.stream.write_all(&message.encoded()?).await
    }

    /// Sends a short message without waiting, if the connection takes it.
    pub(super) fn send_now(&self, message: Message) {
        let _ = message.encoded().and_then(|bytes| self.stream.try_write(&bytes));
    }

    /// The next message. Nothing is lost if the future is dropped.
    pub(super) async fn receive(&mut self) -> io::Result<Message> {
        loop {
            if let Some(length) = message_length(&self.received)? {
                let decoded = serde_bencode::from_bytes(&self.received[..length]);
                self.received.drain(..length);
                let Ok(Value::Dict(fields)) = decoded else { return Err(not_nrepl()) };
                return Ok(Message(fields));
            }
            if self.received.len() > MAX_MESSAGE_BYTES {
                return Err(io::Error::other(format!(
                    "it sent over {} MiB at once",
                    MAX_MESSAGE_BYTES >> 20
                )));
            }
            self.received.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.received).await? == 0 {
                return Err(io::Error::other("it closed the connection"));
            }
        }
    }

    /// Whether the server has not closed it, as far as is known without waiting.
    pub(super) fn is_open(&mut self) -> bool {
        while self.received.len() <= MAX_MESSAGE_BYTES {
            self.received.reserve(READ_BYTES);
            match self.stream.try_read_buf(&mut self.received) {
                Ok(0) => return false,
                Ok(_) => {}
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            }
        }
        true
    }
}

/// The length of the message that `bytes` begin with, or `None` if it has not all arrived.
fn message_length(bytes: &[u8]) -> io::Result<Option<usize>> {
    let (mut at, mut depth) = (0_usize, 0);
    while let Some(&marker) = bytes.get(at) {
        match marker {
            b'd' if depth < MAX_DEPTH => (at, depth) = (at + 1, depth + 1),
            b'l' if (1..MAX_DEPTH).contains(&depth) => (at, depth) = (at + 1, depth + 1),
            b'e' if depth == 1 => return Ok(Some(at + 1)),
            b'e' if depth > 1 => (at, depth) = (at + 1, depth - 1),
            b'i' | b'0'..=b'9' if depth > 0 => {
                let (rest, stop) = (&bytes[at..], if marker == b'i' { b'e' } else { b':' });
                let Some(digits) = rest.iter().take(MAX_DIGITS + 1).position(|byte| *byte == stop) else {
                    return if rest.len() > MAX_DIGITS { Err(not_nrepl()) } else { Ok(None) };
                };
                at += digits + 1;
                if marker != b'i' {
                    let length = str::from_utf8(&rest[..digits]).ok().and_then(|text| text.parse().ok());
                    at = at.saturating_add(length.ok_or_else(not_nrepl)?);
                }
            }
            _ => return Err(not_nrepl()),
        }
    }
    Ok(None)
}

pub(super) fn not_nrepl() -> io::Error {
    io::Error::other("what it sent is not nREPL")
}
