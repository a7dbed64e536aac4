//! `read_file`: a file's text, a range of its lines, or the lines around a pattern. An image or a scan is shown.

use std::{
    io::{self, BufRead, Read},
    num::NonZeroU64,
    ops::ControlFlow,
};

use convoke_documents::{Document, read_bytes};
use convoke_domain::saved;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    page::{PAGE_BYTES, Page},
    patterns::{Line, LineSearch},
};
use crate::{
    ToolContext, ToolError,
    editing::Seen,
    workspace::{Access, FileError, MAX_EDITED_BYTES, binary_format},
};

pub(super) const NAME: &str = "read_file";
pub(super) const DESCRIPTION: &str =
    "Reads a text file, a range of its lines, or the lines around a pattern.";

/// Paging through more than this from the top is never what a model wants.
const HUGE_BYTES: u64 = 16 << 20;
const DEFAULT_CONTEXT: usize = 3;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Arguments {
    path: String,
    start_line: Option<NonZeroU64>,
    /// Inclusive
    end_line: Option<NonZeroU64>,
    /// Regular expression
    pattern: Option<String>,
    /// Lines around each match
    #[schemars(range(max = 50))]
    context: Option<usize>,
    /// To read on within a very long line
    skip_bytes: Option<u64>,
}

/// The part of a file that was asked for.
#[derive(Clone, Copy, PartialEq)]
struct Range {
    first: u64,
    last: u64,
    skip_bytes: u64,
}

const WHOLE: Range = Range { first: 1, last: u64::MAX, skip_bytes: 0 };

pub(crate) fn run(
    access: &Access<'_>,
    caller: &ToolContext,
    arguments: Arguments,
) -> Result<String, ToolError> {
    let Arguments { path, start_line, end_line, pattern, context, skip_bytes } = arguments;
    let range = Range {
        first: start_line.map_or(WHOLE.first, NonZeroU64::get),
        last: end_line.map_or(WHOLE.last, NonZeroU64::get),
        skip_bytes: skip_bytes.unwrap_or(0),
    };
    if range.last < range.first {
        return Err(format!("end_line={} is before start_line={}", range.last, range.first).into());
    }
    let search = (pattern.filter(|pattern| !pattern.is_empty()))
        .map(|pattern| LineSearch::new(&pattern, false, context.unwrap_or(DEFAULT_CONTEXT)))
        .transpose()?;

    let place = access.resolve(&path)?;
    let mut file = access.open_readable(&place)?;
    let size = file.get_ref().size;
    let is_utf_16 = saved::is_utf_16(file.buffer());
    if is_utf_16 || binary_format(&place, file.buffer()).is_some() {
        let bytes = read_bytes(&path, file, size)?;
        let text = match is_utf_16 {
            true => saved::decoded(&bytes)?,
            false => match Document::read(&path, bytes)? {
                document if document.text.is_empty() => return caller.show_document(document),
                document => document.text,
            },
        };
        let part = part(text.as_bytes(), range, search, text.len() as u64, caller);
        return Ok(part.map_err(|error| FileError::Io(path, error))?.0);
    }
    if size > HUGE_BYTES && range == WHOLE && start_line.is_none() && search.is_none() {
        let advice = "give `start_line` and `end_line`, or a `pattern`";
        return Err(format!("`{path}` is too large to read whole ({} MiB); {advice}", size >> 20).into());
    }
    // A file that can be edited is read once, so that the version noted is the version shown.
    let mut whole = Vec::new();
    let is_editable = size <= MAX_EDITED_BYTES;
    if is_editable {
        let read = file.by_ref().take(MAX_EDITED_BYTES).read_to_end(&mut whole);
        read.map_err(|error| FileError::Io(path.clone(), error))?;
    }
    let read = part(whole.as_slice().chain(file), range, search, size, caller);
    let (text, shown) = read.map_err(|error| FileError::Io(path, error))?;
    if is_editable {
        Seen::note(caller, place.path(), &whole, shown);
    }
    Ok(text)
}

/// What was asked for of `file`, and which of its bytes that shows whole.
fn part(
    mut file: impl BufRead,
    range: Range,
    search: Option<LineSearch>,
    size: u64,
    caller: &ToolContext,
) -> io::Result<(String, std::ops::Range<usize>)> {
    // Code can take a whole file, since the model never sees it.
    let page = if caller.is_through_medium() { HUGE_BYTES as usize } else { PAGE_BYTES };
    let start = advance(&mut file, range)?;
    match search {
        Some(search) => Ok((matches(file, range, search)?, 0..0)),
        None => lines(file, range, size, page).map(|(text, taken)| (text, start..start + taken)),
    }
}

/// Moves to the start of `range`, and returns its offset.
fn advance(file: &mut impl BufRead, range: Range) -> io::Result<usize> {
    let mut offset = 0;
    for line in 1..range.first {
        let length = file.skip_until(b'\n')?;
        offset += length;
        if file.fill_buf()?.is_empty() {
            let count = if length == 0 { 0 } else { line };
            return Err(io::Error::other(format!(
                "start_line={} is past its last line, {count}",
                range.first
            )));
        }
    }
    let skipped = file.take(range.skip_bytes).skip_until(b'\n')?;
    if (skipped as u64) < range.skip_bytes {
        return Err(io::Error::other(format!("line {} has only {skipped} bytes to skip", range.first)));
    }
    Ok(offset + skipped)
}

/// The text exactly as it is, up to a page of it, and how many of the file's bytes that is.
fn lines(file: impl Read, range: Range, size: u64, page: usize) -> io::Result<(String, usize)> {
    let mut bytes = Vec::new();
    file.take(page as u64 + 1).read_to_end(&mut bytes)?;
    let mut taken = 0;
    let mut note = None;
    for (line, number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(range.first..=range.last) {
        if taken + line.len() > page {
            note = Some(if taken > 0 {
                format!("[Cut: the file has {size} bytes. Read on with start_line={number}.]")
            } else {
                taken = character_start(line, page);
                let skip = range.skip_bytes + taken as u64;
                format!("\n[Cut within a line. Read on with start_line={number}, skip_bytes={skip}.]")
            });
            break;
        }
        taken += line.len();
    }
    let is_utf8 = str::from_utf8(&bytes[..taken]).is_ok();
    let warning = if is_utf8 { "" } else { "\n[Bytes that are not UTF-8 are shown as ?.]" };
    // Each invalid byte becomes one byte, so that the page's size is unchanged.
    let text: String = (bytes[..taken].utf8_chunks())
        .flat_map(|chunk| [chunk.valid(), &"???"[..chunk.invalid().len()]])
        .collect();
    Ok((text + note.as_deref().unwrap_or("") + warning, taken))
}

/// Backs up from `index` to where a UTF-8 character begins.
fn character_start(bytes: &[u8], index: usize) -> usize {
    let is_start = |&at: &usize| bytes.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
    (index.saturating_sub(3)..=index).rev().find(is_start).unwrap_or(index)
}

/// Numbered lines around each match.
fn matches(file: impl Read, range: Range, mut search: LineSearch) -> io::Result<String> {
    let mut page = Page::new(None, false);
    let mut next = None;
    search.run(file, |Line { number, mark, text }| {
        let number = number + (range.first - 1);
        if number > range.last {
            return ControlFlow::Break(());
        }
        let flow = page.push(&format!("{number}{mark}{text}"));
        next = flow.is_break().then_some(number);
        flow
    })?;
    let text = page.into_lines();
    Ok(match next {
        Some(number) => format!("{text}[There is more. Read on with start_line={number}.]"),
        None if text.is_empty() => "[No line matches.]".to_owned(),
        None => text,
    })
}
