//! One capped page of a list of results.

use std::ops::ControlFlow;

use crate::prepared::MAX_TEXT_BYTES;

/// The most that a built-in tool returns at once, which leaves room for its notes.
pub(super) const PAGE_BYTES: usize = MAX_TEXT_BYTES / 4 * 3;
const PAGE_LINES: usize = 500;
/// A page for code, which would count or filter a partial list as if it were whole.
const MEDIUM_PAGE_BYTES: usize = 16 << 20;

pub(super) struct Page {
    text: String,
    offset: usize,
    /// How many lines were skipped or taken.
    seen: usize,
    is_full: bool,
    is_for_medium: bool,
}

impl Page {
    /// A page that skips the first `offset` lines.
    pub(super) fn new(offset: Option<usize>, is_for_medium: bool) -> Self {
        Self { text: String::new(), offset: offset.unwrap_or(0), seen: 0, is_full: false, is_for_medium }
    }

    /// Adds a line, or breaks if it does not fit.
    pub(super) fn push(&mut self, line: &str) -> ControlFlow<()> {
        if let Some(taken) = self.seen.checked_sub(self.offset) {
            let (lines, bytes) =
                if self.is_for_medium { (usize::MAX, MEDIUM_PAGE_BYTES) } else { (PAGE_LINES, PAGE_BYTES) };
            if taken == lines || (taken > 0 && self.text.len() + line.len() >= bytes) {
                self.is_full = true;
                return ControlFlow::Break(());
            }
            self.text.push_str(line);
            self.text.push('\n');
        }
        self.seen += 1;
        ControlFlow::Continue(())
    }

    /// The lines as they are.
    pub(super) fn into_lines(self) -> String {
        self.text
    }

    /// The results of a walk, with notes on how to see more and on what `skipped` paths it could not read.
    pub(super) fn finish(self, include_ignored: bool, skipped: usize) -> String {
        let Self { mut text, offset, seen, is_full, .. } = self;
        if is_full {
            text += &format!("[There is more. Call again with offset={seen}, or narrow the search.]\n");
        } else if seen == 0 && include_ignored {
            text += "[Nothing found.]\n";
        } else if seen == 0 {
            text += "[Nothing found. include_ignored=true also looks at what .gitignore names.]\n";
        } else if seen <= offset {
            text += &format!("[Nothing at offset={offset}: the results end at {seen}.]\n");
        }
        if skipped > 0 {
            text += &format!("[Paths left out because they could not be read: {skipped}.]\n");
        }
        text
    }
}
