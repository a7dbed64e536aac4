//! The start and the end of an output of any length.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// Both ends of both outputs fit in what a model is shown of one result.
const END_BYTES: usize = 15 * 1024;

#[derive(Default)]
pub(crate) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl Capture {
    /// Reads until the pipe closes. What was read is kept if the future is dropped.
    pub(super) async fn read(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut chunk = Vec::with_capacity(END_BYTES);
        while let Ok(1..) = pipe.read_buf(&mut chunk).await {
            self.push(&chunk);
            chunk.clear();
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(END_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(END_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    /// Adds `bytes` at the start of a line.
    pub(crate) fn push_line(&mut self, bytes: &[u8]) {
        if self.tail.back().or(self.head.last()).is_some_and(|last| *last != b'\n') {
            self.push(b"\n");
        }
        self.push(bytes);
    }

    pub(crate) fn text(&self) -> String {
        let mut bytes = self.head.clone();
        if self.left_out > 0 {
            bytes.extend(format!("\n[{} bytes are left out here.]\n", self.left_out).bytes());
        }
        bytes.extend(&self.tail);
        // `?` and not U+FFFD, which would make binary output three times as long.
        let pieces = bytes.utf8_chunks().map(|c| [c.valid(), if c.invalid().is_empty() { "" } else { "?" }]);
        pieces.flatten().collect::<String>().replace('\0', "?")
    }
}
