//! Splits delimited text into cells.
//!
//! Written by hand because the `csv` crate accepts any input, so one stray quote would silently join rows
//! into a cell. This splitter refuses that, and names the line where the quote opened.

use super::{Text, is_fence};
use crate::{
    InputError, MAX_COLUMNS, MAX_ROW_BYTES, Quote,
    error::Problem,
    row::{is_blank, is_invisible},
};

pub(super) struct Record {
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
}

impl Record {
    /// How many cells have something in them.
    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }

    /// The cell that has something in it, if just one has.
    pub(super) fn only(&self) -> Option<&str> {
        let mut filled = self.cells.iter().filter(|cell| !is_blank(cell));
        filled.next().filter(|_| filled.next().is_none()).map(String::as_str)
    }

    /// How many cells there are, up to the last that has something in it.
    pub(super) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
    }
}

pub(super) struct Splitter {
    /// With none, the table has one column.
    pub(super) delimiter: Option<char>,
    /// Whether a space after a delimiter belongs to it, as in `a, b, c`.
    pub(super) skips_space: bool,
    /// Whether a space has followed every delimiter so far. Empty and quoted cells need none.
    pub(super) is_spaced: Option<bool>,
    /// Whether the rule of a Markdown table has been passed. There, a quote is text and `\|` is a bar.
    pub(super) is_markdown: bool,
    /// Whether the table may be inside a Markdown code fence, whose lines are then no rows.
    pub(super) is_fenced: bool,
    /// Whether the last record began with a quoted cell.
    pub(super) was_quoted: bool,
    has_quotes: bool,
    line: String,
    /// How much of `line` has been split.
    at: usize,
    /// The bytes of the record so far.
    size: usize,
}

impl Splitter {
    pub(super) fn new(delimiter: Option<char>, quote: Option<Quote>) -> Self {
        Self {
            delimiter,
            skips_space: false,
            is_spaced: None,
            is_markdown: false,
            is_fenced: true,
            was_quoted: false,
            has_quotes: quote != Some(Quote::None),
            line: String::new(),
            at: 0,
            size: 0,
        }
    }

    /// The next record. A line with nothing but delimiters is none, but `""` is one.
    pub(super) fn next(&mut self, text: &mut Text<'_>) -> Result<Option<Record>, InputError> {
        while let Some(line) = text.read_line(&mut self.line)? {
            if self.is_fenced && is_fence(&self.line) {
                continue;
            }
            if self.delimiter == Some('|') && !self.is_markdown && is_rule(&self.line) {
                self.is_markdown = true;
                continue;
            }
            self.size = self.line.len();
            self.at = self.line.len() - self.line.trim_start_matches(is_invisible).len();
            self.was_quoted = self.has_quotes && self.line[self.at..].starts_with('"');
            let mut record = Record { line, cells: Vec::new() };
            let mut current = line;
            loop {
                let cell = self.cell(text, &mut current)?;
                // Spreadsheets may pad a row with empty cells out to their own, higher limit.
                if record.cells.len() < MAX_COLUMNS {
                    record.cells.push(cell);
                } else if !cell.is_empty() {
                    return Err(Problem::TooManyColumns.at(line));
                }
                match self.delimiter.filter(|&delimiter| self.line[self.at..].starts_with(delimiter)) {
                    Some(delimiter) => self.pass(delimiter),
                    None => break,
                }
            }
            if record.width() > 0 || self.was_quoted {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Whether the last record ended in CR LF.
    pub(super) fn ended_in_cr_lf(&self) -> bool {
        self.line.ends_with("\r\n")
    }

    fn cell(&mut self, text: &mut Text<'_>, current: &mut u64) -> Result<String, InputError> {
        if self.is_markdown {
            return Ok(self.up_to_bar().trim().to_owned());
        }
        Ok(match self.quoted(text, current)? {
            Some(cell) => cell,
            // A Markdown table's header comes before its rule.
            None if self.delimiter == Some('|') && self.line.starts_with("| ") => self.up_to_bar(),
            None => self.up_to_delimiter().to_owned(),
        })
    }

    fn up_to_bar(&mut self) -> String {
        let rest = self.line[self.at..].trim_end_matches(['\r', '\n']);
        let mut bars = rest.match_indices('|').map(|(at, _)| at);
        let end = bars.find(|&at| !rest[..at].ends_with('\\')).unwrap_or(rest.len());
        self.at += end;
        rest[..end].replace("\\|", "|")
    }

    fn pass(&mut self, delimiter: char) {
        self.at += delimiter.len_utf8();
        let rest = &self.line[self.at..];
        if rest.starts_with(' ') {
            self.is_spaced.get_or_insert(true);
            self.at += usize::from(self.skips_space);
        } else if !rest.is_empty() && !rest.starts_with(['"', '\r', '\n', delimiter]) {
            self.is_spaced = Some(false);
        }
    }

    fn up_to_delimiter(&mut self) -> &str {
        let rest = self.line[self.at..].trim_end_matches(['\r', '\n']);
        let cell = self.delimiter.and_then(|delimiter| rest.split(delimiter).next()).unwrap_or(rest);
        self.at += cell.len();
        cell
    }

    /// The next cell, if it is in quotes. `current` follows the line that is being split.
    fn quoted(&mut self, text: &mut Text<'_>, current: &mut u64) -> Result<Option<String>, InputError> {
        let (start, opened) = (self.at, *current);
        let padding = |c| c == ' ' && self.delimiter != Some(' ');
        let Some(inside) =
            self.line[start..].trim_start_matches(padding).strip_prefix('"').filter(|_| self.has_quotes)
        else {
            return Ok(None);
        };
        self.at = self.line.len() - inside.len();
        let mut cell = String::new();
        loop {
            let rest = &self.line[self.at..];
            let Some((before, after)) = rest.split_once('"') else {
                cell.push_str(rest);
                *current = text.read_line(&mut self.line)?.ok_or(Problem::UnclosedQuote.at(opened))?;
                (self.at, self.size) = (0, self.size + self.line.len());
                if self.size > MAX_ROW_BYTES {
                    return Err(Problem::QuoteTooLong.at(opened));
                }
                continue;
            };
            cell.push_str(before);
            self.at += before.len() + 1;
            if !after.starts_with('"') {
                break;
            }
            cell.push('"');
            self.at += 1;
        }
        if is_blank(self.up_to_delimiter()) {
            return Ok(Some(cell));
        }
        // In `"Hello" she said`, the quotes are part of the text. Anything less plain is a mistake.
        let holds_delimiter = self.delimiter.is_some_and(|delimiter| cell.contains(delimiter));
        if *current != opened || holds_delimiter || cell.ends_with('\\') {
            return Err(Problem::UnclosedQuote.at(opened));
        }
        self.at = start;
        Ok(None)
    }
}

/// The line below the header of a Markdown table.
fn is_rule(line: &str) -> bool {
    line.contains("---")
        && line.contains('|')
        && line.trim_end().chars().all(|c| matches!(c, '|' | '-' | ':' | ' '))
}
