//! Decoded text that knows its line number. A line ends with LF, CR LF or a lone CR.

use std::io::Read;

use memchr::{memchr2, memchr2_iter};

use super::decode::Decoder;
use crate::{Encoding, InputError, MAX_ROW_BYTES, error::Problem};

const HEAD_BYTES: usize = 128 << 10;

pub(super) struct Text<'a> {
    decoder: Option<Decoder<'a>>,
    buffer: String,
    consumed: usize,
    line: u64,
    after_cr: bool,
    ended: bool,
    /// Held back until the text before it has been read, so that it gets the right line.
    fault: Option<Problem>,
}

/// The start of a text, from which its layout is guessed.
pub(super) struct Head<'a> {
    pub(super) text: &'a str,
    pub(super) is_whole: bool,
}

impl<'a> Text<'a> {
    pub(super) fn decoding(bytes: &'a mut dyn Read, encoding: Option<Encoding>) -> Result<Self, Problem> {
        let decoder = Decoder::new(bytes, encoding.map(|encoding| encoding.0))?;
        Ok(Self { decoder: Some(decoder), ended: false, ..Self::of("") })
    }

    pub(super) fn of(text: &str) -> Self {
        let buffer = text.to_owned();
        Self { decoder: None, buffer, consumed: 0, line: 1, after_cr: false, ended: true, fault: None }
    }

    /// All of it, as one row.
    pub(super) fn whole(&mut self) -> Result<String, InputError> {
        let mut whole = String::new();
        loop {
            let chunk = self.chunk()?;
            let length = chunk.len();
            whole.push_str(chunk);
            self.consume(length);
            if whole.len() > MAX_ROW_BYTES {
                return Err(Problem::RowTooLong.into());
            } else if length == 0 {
                return Ok(whole);
            }
        }
    }

    /// Makes `text`, which began on `line`, the next to be read.
    pub(super) fn put_back(&mut self, text: &str, line: u64) {
        self.buffer.replace_range(..self.consumed, text);
        (self.consumed, self.line, self.after_cr) = (0, line, false);
    }

    /// The line that the next character is on.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Looks ahead, consuming nothing.
    pub(super) fn head(&mut self) -> Head<'_> {
        while self.buffer.len() - self.consumed < HEAD_BYTES && !self.ended {
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            self.decode_more();
        }
        Head { text: &self.buffer[self.consumed..], is_whole: self.ended && self.fault.is_none() }
    }

    /// Some of what comes next, which is empty only at the end.
    pub(super) fn chunk(&mut self) -> Result<&str, InputError> {
        while self.consumed == self.buffer.len() {
            if self.ended {
                return self.fault.take().map_or(Ok(""), |fault| Err(fault.at(self.line)));
            }
            self.buffer.clear();
            self.consumed = 0;
            self.decode_more();
        }
        Ok(&self.buffer[self.consumed..])
    }

    /// Moves past the first `bytes` of the last chunk.
    pub(super) fn consume(&mut self, bytes: usize) {
        let passed = &self.buffer.as_bytes()[self.consumed..][..bytes];
        let follows_cr =
            |at: usize| at.checked_sub(1).map_or(self.after_cr, |before| passed[before] == b'\r');
        let ends = memchr2_iter(b'\r', b'\n', passed).filter(|&at| passed[at] == b'\r' || !follows_cr(at));
        self.line += ends.count() as u64;
        self.after_cr = follows_cr(bytes);
        self.consumed += bytes;
    }

    /// Replaces `line` with the next line, its end included, and returns its number.
    pub(super) fn read_line(&mut self, line: &mut String) -> Result<Option<u64>, InputError> {
        let number = self.line;
        line.clear();
        loop {
            let chunk = self.chunk()?;
            let end = memchr2(b'\r', b'\n', chunk.as_bytes());
            let taken = end.map_or(chunk.len(), |end| end + 1);
            line.push_str(&chunk[..taken]);
            self.consume(taken);
            if line.len() > MAX_ROW_BYTES {
                return Err(Problem::RowTooLong.at(number));
            }
            if end.is_some() || taken == 0 {
                break;
            }
        }
        if line.ends_with('\r') && self.chunk()?.starts_with('\n') {
            line.push('\n');
            self.consume(1);
        }
        // DOS programs end a file with Ctrl-Z.
        if line.ends_with('\u{1a}') {
            line.pop();
        }
        Ok((!line.is_empty()).then_some(number))
    }

    fn decode_more(&mut self) {
        match self.decoder.as_mut().map_or(Ok(false), |decoder| decoder.decode_into(&mut self.buffer)) {
            Ok(more) => self.ended = !more,
            Err(fault) => (self.ended, self.fault) = (true, Some(fault)),
        }
    }
}
