//! The globs and regular expressions that models write.

use std::{
    io::{self, Read},
    ops::ControlFlow,
    path::Path,
};

use globset::{GlobBuilder, GlobSet};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use crate::{
    ToolError,
    workspace::{Entry, spelling},
};

const MAX_GLOB_BYTES: usize = 1024;
const MAX_REGEX_BYTES: usize = 16 * 1024;
const MAX_COMPILED_BYTES: usize = 8 << 20;
const MAX_BUFFER_BYTES: usize = 8 << 20;
const SHOWN_LINE_BYTES: usize = 500;

/// Picks files by name or, if it has a `/`, by path.
pub(super) struct Glob {
    set: GlobSet,
    by_path: bool,
    is_absolute: bool,
}

impl Glob {
    pub(super) fn new(pattern: &str) -> Result<Self, ToolError> {
        if pattern.len() > MAX_GLOB_BYTES {
            return Err(ToolError::new(format!("bad glob: it is longer than {MAX_GLOB_BYTES} bytes")));
        }
        if pattern.split('/').any(|part| part == "..") {
            return Err(ToolError::new("bad glob: it can't hold `..`; give the directory as `path`"));
        }
        let set = GlobBuilder::new(&spelling::as_typed(pattern.trim_start_matches("./")))
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            // Unlike a lone matcher, a set reports a glob that is too complex instead of panicking.
            .and_then(|glob| GlobSet::builder().add(glob).build())
            .map_err(|error| format!("bad glob: {}. A good one is `src/**/*.{{rs,md}}`", error.kind()))?;
        Ok(Self { set, by_path: pattern.contains('/'), is_absolute: Path::new(pattern).is_absolute() })
    }

    pub(super) fn matches(&self, entry: &Entry<'_>) -> bool {
        let is_match = |path: &Path| self.set.is_match(&*spelling::as_typed(&path.to_string_lossy()));
        if !self.by_path {
            return entry.path.file_name().is_some_and(|name| is_match(name.as_ref()));
        }
        entry.path.strip_prefix(entry.start).is_ok_and(is_match)
            || is_match(entry.shown.as_ref())
            || (self.is_absolute && is_match(&entry.path))
    }
}

/// Finds the lines that match a regular expression.
pub(super) struct LineSearch {
    matcher: RegexMatcher,
    searcher: Searcher,
}

/// A line that matched, or one near it.
pub(super) struct Line {
    /// From 1.
    pub(super) number: u64,
    /// As grep has it: `:` for a match, `-` for context.
    pub(super) mark: char,
    pub(super) text: String,
}

impl LineSearch {
    pub(super) fn new(pattern: &str, ignore_case: bool, context: usize) -> Result<Self, ToolError> {
        if pattern.len() > MAX_REGEX_BYTES {
            return Err(ToolError::new(format!("bad pattern: it is longer than {MAX_REGEX_BYTES} bytes")));
        }
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_COMPILED_BYTES)
            .build(pattern)
            .map_err(|error| {
                format!(
                    "bad pattern: {error}\nIt is a regular expression for one line, with no look-around. \
                     To match any of ()[]{{}}.*+?|^$ itself, put \\ before it."
                )
            })?;
        let searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BUFFER_BYTES))
            .before_context(context)
            .after_context(context)
            .build();
        Ok(Self { matcher, searcher })
    }

    /// Calls `found` until it breaks, or the text ends or turns out to be binary.
    pub(super) fn run(
        &mut self,
        text: impl Read,
        found: impl FnMut(Line) -> ControlFlow<()>,
    ) -> io::Result<()> {
        self.searcher.search_reader(&self.matcher, text, Lines { matcher: &self.matcher, found }).map_err(
            |error| {
                // The searcher has no type for this error.
                if error.to_string().contains("allocation limit") {
                    return io::Error::other(
                        "its lines are too long to search; `read_file` shows it in parts",
                    );
                }
                error
            },
        )
    }
}

struct Lines<'a, F> {
    matcher: &'a RegexMatcher,
    found: F,
}

impl<F: FnMut(Line) -> ControlFlow<()>> Lines<'_, F> {
    /// Of a long line, only the part around its match is kept.
    fn report(&mut self, number: Option<u64>, mark: char, line: &[u8]) -> bool {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let text = if line.len() <= SHOWN_LINE_BYTES {
            String::from_utf8_lossy(line).into_owned()
        } else {
            let found = self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
            let start = found.saturating_sub(SHOWN_LINE_BYTES / 4);
            let end = line.len().min(start + SHOWN_LINE_BYTES);
            let part = String::from_utf8_lossy(&line[start..end]);
            let part = part.trim_matches(char::REPLACEMENT_CHARACTER);
            format!("{part} [bytes {start}-{end} of {}]", line.len())
        };
        (self.found)(Line { number: number.unwrap_or(0), mark, text }).is_continue()
    }
}

impl<F: FnMut(Line) -> ControlFlow<()>> Sink for Lines<'_, F> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.report(line.line_number(), ':', line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.report(line.line_number(), '-', line.bytes()))
    }
}
