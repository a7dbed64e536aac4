//! Bytes to text, a block at a time. What is not valid is refused, and never replaced or dropped.

use std::io::{Cursor, Read};

use convoke_domain::saved;
use encoding_rs::{Encoding, UTF_8};

use crate::error::Problem;

const BLOCK_BYTES: u64 = 64 << 10;

/// How files that are not text begin.
const SIGNATURES: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a zip archive"),
    (b"\x89PNG", "a picture"),
    (b"\xff\xd8\xff", "a picture"),
    (b"\x1f\x8b", "a gzip archive"),
    (b"PAR1\x15", "a Parquet file"),
    (b"%PDF-", "a PDF"),
    (b"{\\rtf", "rich text"),
    (b"\xff\xfe\0\0", "UTF-32"),
    (b"\0\0\xfe\xff", "UTF-32"),
];

pub(super) struct Decoder<'a> {
    utf_8: Box<dyn Read + 'a>,
    /// What `--encoding` gave, unless that is UTF-8.
    named: Option<&'static Encoding>,
    /// The start of a character that the last block cut short.
    bytes: Vec<u8>,
    is_first: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(source: &'a mut dyn Read, named: Option<&'static Encoding>) -> Result<Self, Problem> {
        let (start, source) = peek(source)?;
        if start.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(Problem::OtherSpreadsheet("an old Office file such as .xls, or one with a password"));
        }
        if let Some((_, kind)) = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)) {
            return Err(Problem::NotText(kind));
        }
        let named = named.filter(|&encoding| encoding != UTF_8);
        Ok(Self { utf_8: Box::new(saved::reader(source, named)), named, bytes: Vec::new(), is_first: true })
    }

    /// Appends the next block to `text`, and says whether there was one. On an error, `text` has all
    /// that came before the fault.
    pub(super) fn decode_into(&mut self, text: &mut String) -> Result<bool, Problem> {
        let read =
            (&mut self.utf_8).take(BLOCK_BYTES).read_to_end(&mut self.bytes).map_err(Problem::Unreadable)?;
        if std::mem::take(&mut self.is_first) && is_binary(&self.bytes) {
            return Err(Problem::Binary);
        }
        let mut valid =
            str::from_utf8(&self.bytes[..Encoding::utf8_valid_up_to(&self.bytes)]).unwrap_or_default();
        // The reader puts U+FFFD for what a named encoding lacks.
        if self.named.is_some() {
            valid = valid.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        }
        text.push_str(valid);
        let taken = valid.len();
        self.bytes.drain(..taken);
        let may_go_on =
            read > 0 && str::from_utf8(&self.bytes).is_err_and(|error| error.error_len().is_none());
        match self.bytes.is_empty() || may_go_on {
            true => Ok(read > 0),
            false => Err(Problem::Malformed(self.named.unwrap_or(UTF_8).name())),
        }
    }
}

/// The first few bytes, and all of them.
pub(super) fn peek<R: Read>(mut source: R) -> Result<(Vec<u8>, impl Read + use<R>), Problem> {
    let mut start = Vec::new();
    (&mut source).take(8).read_to_end(&mut start).map_err(Problem::Unreadable)?;
    Ok((start.clone(), Cursor::new(start).chain(source)))
}

/// Text may hold a stray control character, but not many.
fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().filter(|&&byte| byte < b'\t').count() > 3 + bytes.len() / 64
}
