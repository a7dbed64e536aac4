//! Tells two stray quotes from a cell of several lines, in a table of one column.
//!
//! Any line could be a row there, so the evidence is in how the file uses its quotes.

use super::record::{Record, Splitter};

#[derive(Default)]
pub(super) struct QuoteUse {
    /// The line of the first cell of several lines that nothing shows to be one cell.
    unproven: Option<u64>,
    /// The line of the first of those whose closing quote could mean inches.
    inches: Option<u64>,
    /// Whether a cell outside quotes holds one, which no CSV writer allows.
    has_bare_quote: bool,
    has_sound_cell: bool,
}

impl QuoteUse {
    /// `record` is the last that `splitter` gave.
    pub(super) fn add(&mut self, record: &Record, splitter: &Splitter) {
        let Some(cell) = record.cells.first() else { return };
        if !splitter.was_quoted {
            self.has_bare_quote |= cell.contains('"');
            return;
        }
        let lines: Vec<&str> = cell.lines().map(str::trim).collect();
        // Excel ends a row with CR LF, and a line within a cell with LF.
        let has_own_line_ends = splitter.ended_in_cr_lf() && !cell.contains('\r');
        let is_unproven = lines.len() > 1
            && !has_own_line_ends
            && !cell.contains('"')
            && !lines.iter().any(|line| line.is_empty() || line.ends_with([',', ':']));
        let is_inches = is_unproven
            && lines.split_last().is_some_and(|(last, rest)| {
                ends_in_size(last) && !rest.iter().any(|line| ends_in_size(line))
            });
        self.unproven = self.unproven.or(is_unproven.then_some(record.line));
        self.inches = self.inches.or(is_inches.then_some(record.line));
        self.has_sound_cell |= !is_inches;
    }

    /// The line on which a stray quote seems to open.
    pub(super) fn stray(&self) -> Option<u64> {
        self.unproven.filter(|_| self.has_bare_quote).or(self.inches.filter(|_| !self.has_sound_cell))
    }
}

/// As `the screen is 15.6` does, and `order 1234` does not.
fn ends_in_size(line: &str) -> bool {
    let number = line.rsplit([' ', '\'', 'x', '/']).next().unwrap_or_default();
    number.ends_with(|c: char| c.is_ascii_digit()) && number.parse().is_ok_and(|size: f64| size < 100.0)
}
