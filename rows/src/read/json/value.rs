//! One JSON value of a stream.
//!
//! This finds where it ends, within the limits on size and depth; `serde_json` parses it.

use std::borrow::Cow;

use memchr::memchr2;
use serde::de::IgnoredAny;

use crate::{
    InputError, MAX_COLUMNS, MAX_DEPTH, MAX_ROW_BYTES,
    error::Problem,
    read::Text,
    row::{Cell, Row, repeated},
};

/// The text of a value, or as much of it as the limits allow.
pub(super) struct Taken {
    pub(super) line: u64,
    pub(super) json: String,
    scan: Scan,
}

impl Taken {
    pub(super) fn from(text: &mut Text<'_>) -> Result<Self, InputError> {
        let mut taken = Self { line: text.line(), json: String::new(), scan: Scan::default() };
        loop {
            let chunk = text.chunk()?;
            let end = taken.scan.find_end(chunk.as_bytes());
            let length = end.unwrap_or(chunk.len());
            taken.json.push_str(&chunk[..length]);
            text.consume(length);
            if end.is_some() || length == 0 || taken.is_too_long() {
                return Ok(taken);
            }
        }
    }

    pub(super) fn is_too_long(&self) -> bool {
        self.json.len() > MAX_ROW_BYTES
    }

    pub(super) fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, InputError> {
        let Self { line, scan, .. } = self;
        let json = without_nan(&self.json);
        let invalid = |error| describe(&error, &json, *line);
        if scan.depth > MAX_DEPTH || scan.fields > MAX_COLUMNS || self.is_too_long() {
            // A row that was never closed runs into the limits too, and that is the better thing to say.
            let problem = match serde_json::from_str::<IgnoredAny>(&json) {
                Err(error) if !error.is_eof() => invalid(error),
                _ if scan.depth > MAX_DEPTH => Problem::TooDeep,
                _ if scan.fields > MAX_COLUMNS => Problem::TooManyColumns,
                _ => Problem::RowTooLong,
            };
            return Err(problem.at(*line));
        }
        serde_json::from_str(&json).map_err(|error| invalid(error).at(*line))
    }

    pub(super) fn row(&self) -> Result<Row, InputError> {
        if self.json.starts_with('"') {
            return self.parse().map(Row::bare);
        }
        if !self.json.starts_with('{') {
            // pandas writes a missing value of a Series as null, and it keeps its place.
            let is_null = self.parse::<()>().is_ok();
            let is_past_limits = self.scan.depth > MAX_DEPTH || self.is_too_long();
            return match is_null {
                true => Ok(Row::bare(String::new())),
                false if is_past_limits => self.parse(),
                false => Err(Problem::NotARow(self.json.clone()).at(self.line)),
            };
        }
        let mut row: Row = self.parse()?;
        if let Some(name) = repeated(row.names()) {
            return Err(Problem::RepeatedColumn(name.to_owned()).at(self.line));
        }
        for (_, cell) in row.cells.iter_mut().filter(|(_, cell)| cell.is_nested()) {
            let json = serde_json::from_str(&compact(cell.text()));
            *cell = Cell::Json(json.map_err(|error| Problem::Json(error.to_string()).at(self.line))?);
        }
        Ok(row)
    }
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. The first is a missing value, and the other stays as text.
fn without_nan(json: &str) -> Cow<'_, str> {
    const WORDS: [(&str, &str); 3] =
        [("NaN", "null"), ("Infinity", "\"Infinity\""), ("-Infinity", "\"-Infinity\"")];
    if !WORDS.iter().any(|(word, _)| json.contains(word)) {
        return json.into();
    }
    let (mut strings, mut valid, mut copied) = (Strings::default(), String::new(), 0);
    for (at, byte) in json.bytes().enumerate() {
        if !strings.holds(byte)
            && at >= copied
            && let Some((word, instead)) =
                WORDS.iter().find(|(word, _)| json.as_bytes()[at..].starts_with(word.as_bytes()))
        {
            valid.extend([&json[copied..at], instead]);
            copied = at + word.len();
        }
    }
    (valid + &json[copied..]).into()
}

/// `serde_json` counts from the start of the `row`, which is on `line` of the file.
fn describe(error: &serde_json::Error, row: &str, line: u64) -> Problem {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let fault = row.split('\n').nth(error.line().saturating_sub(1));
    let cause = fault
        .and_then(|fault| python_spelling(fault.get(error.column().checked_sub(1)?..)?))
        .unwrap_or(cause);
    Problem::Json(match (error.line() as u64, error.column()) {
        _ if error.is_eof() => "the row is not closed".to_owned(),
        _ if cause.starts_with("control character") => {
            "a line break or other control character is inside a string; close the string, or write it as \\n"
                .to_owned()
        }
        (0 | 1, column) => format!("{cause}, {column} bytes into the row"),
        (within, _) => format!("{cause} on line {}, in the row that begins here", line + within - 1),
    })
}

/// The cause, if `fault` begins with something that Python writes and JSON lacks.
fn python_spelling(fault: &str) -> Option<&'static str> {
    let is_pythons = ["'", "None", "True", "False"].iter().any(|word| fault.starts_with(word));
    is_pythons.then_some("Python's spelling, which json.dumps would mend")
}

/// Valid JSON without the white space between its tokens, so that it fits on a line.
fn compact(json: &str) -> String {
    let mut strings = Strings::default();
    let mut compact = json.to_owned();
    compact.retain(|c| strings.holds(u8::try_from(c).unwrap_or(u8::MAX)) || !c.is_ascii_whitespace());
    compact
}

/// Follows whether a stream of bytes is within a string.
#[derive(Default)]
struct Strings {
    open: bool,
    escaped: bool,
}

impl Strings {
    /// Takes the next byte, and says whether it is part of a string, its quotes included.
    fn holds(&mut self, byte: u8) -> bool {
        let was_open = self.open;
        self.open ^= byte == b'"' && !self.escaped;
        self.escaped = was_open && byte == b'\\' && !self.escaped;
        was_open || self.open
    }
}

/// The search for the end of one value.
#[derive(Default)]
struct Scan {
    strings: Strings,
    has_begun: bool,
    depth: usize,
    fields: usize,
}

impl Scan {
    /// How many of `bytes` finish the value, or show that it is beyond repair.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let (ends_line, is_first) =
                (matches!(byte, b'\r' | b'\n'), !std::mem::replace(&mut self.has_begun, true));
            let is_last = match byte {
                _ if self.strings.holds(byte) => ends_line || (self.depth == 0 && !self.strings.open),
                // What follows a number or a word is not part of it.
                b',' | b'}' | b']' if self.depth == 0 && !is_first => return Some(at),
                b'{' | b'[' => {
                    self.depth += 1;
                    self.depth > MAX_DEPTH
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    self.depth == 0
                }
                b':' if self.depth == 1 => {
                    self.fields += 1;
                    self.fields > MAX_COLUMNS
                }
                _ => ends_line && self.depth == 0,
            };
            if is_last {
                return Some(at + 1);
            }
            at += 1;
            if self.strings.open && !self.strings.escaped {
                let rest = &bytes[at..];
                let text = &rest[..memchr2(b'"', b'\\', rest).unwrap_or(rest.len())];
                at += memchr2(b'\r', b'\n', text).unwrap_or(text.len());
            }
        }
        None
    }
}
