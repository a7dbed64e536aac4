//! The rows of delimited text.

use super::{
    Text,
    header::{Header, Stored},
    is_fence,
    layout::Layout,
    quotes::QuoteUse,
    record::{Record, Splitter},
    shape::is_number,
};
use crate::{
    InputError, ReadOptions,
    collect::Collector,
    error::{Place, Problem},
    guard,
    row::{Notation, is_blank},
    write::is_own_header,
};

pub(super) struct TableRows {
    splitter: Splitter,
    header: Header,
    /// Whether the header is the file's, so that no row may be wider.
    has_header: bool,
    /// Whether a quote can only be meant: `--quote` says so, or the header is quoted, as only a program does.
    trusts_quotes: bool,
    /// Whether convoke wrote it, and so guarded its formulas.
    is_own: bool,
    has_short_row: bool,
    /// The first row with a value under no name, and how many have one.
    unnamed: Option<(u64, usize)>,
}

impl TableRows {
    /// Skips to the header and reads it. A file that `opens_as_own` begins as convoke's tables do.
    pub(super) fn open(
        text: &mut Text<'_>,
        layout: Layout,
        opens_as_own: bool,
        options: &ReadOptions,
    ) -> Result<Self, InputError> {
        let Layout { mut splitter, header_line, width, .. } = layout;
        let mut skipped = String::new();
        splitter.is_fenced = false;
        while text.line() < header_line && text.read_line(&mut skipped)?.is_some() {
            splitter.is_fenced |= is_fence(&skipped);
        }
        let notation = if splitter.delimiter == Some(';') { Notation::Either } else { Notation::LikelyPoint };
        let mut is_own = false;
        let header = if options.no_header {
            Header::numbered(header_line, width.max(1), notation)
        } else {
            let mut record = splitter.next(text)?.ok_or(Problem::NoRows)?;
            if !layout.has_header && options.header_line.is_none() {
                return Err(Problem::no_header(&record.cells, record.line));
            }
            is_own = is_own_header(&record.cells) || (opens_as_own && splitter.ended_in_cr_lf());
            record.cells.iter_mut().filter(|_| is_own).for_each(guard::remove);
            Header::new(record, notation)?
        };
        let trusts_quotes = options.quote.is_some() || splitter.was_quoted || is_own;
        let has_header = !options.no_header;
        Ok(Self { splitter, header, has_header, trusts_quotes, is_own, has_short_row: false, unnamed: None })
    }

    pub(super) fn read(mut self, text: &mut Text<'_>, rows: &mut Collector<'_>) -> Result<(), InputError> {
        let mut quotes = (!self.trusts_quotes && self.header.width() < 2).then(QuoteUse::default);
        while rows.wants_more()
            && let Some(mut record) = self.splitter.next(text)?
        {
            if let Some(quotes) = &mut quotes {
                quotes.add(&record, &self.splitter);
            }
            if let Some(delimiter) = self.splitter.delimiter {
                self.check(&record, delimiter).map_err(|problem| problem.at(record.line))?;
            }
            record.cells.iter_mut().filter(|_| self.is_own).for_each(guard::remove);
            rows.add(Place::Line(record.line), self.header.row(record, Stored::new())?)?;
        }
        if let Some(line) = quotes.and_then(|quotes| quotes.stray()) {
            return Err(Problem::SwallowedRows.at(line));
        }
        rows.note(self.unnamed.map(|(line, count)| {
            let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            format!("text after the last named column is read as a column of its own: line {line}{more}")
        }));
        rows.expect_rows(|| {
            if self.has_header { Problem::OnlyHeader.at(self.header.line()) } else { Problem::NoRows.into() }
        })
    }

    fn check(&mut self, record: &Record, delimiter: char) -> Result<(), Problem> {
        let (found, named) = (record.width(), self.header.width());
        if found > named {
            // A spreadsheet gives every row as many cells as the header. Otherwise, a cell has been split.
            let is_margin = record.cells.len() == self.header.len() && !self.has_short_row;
            let goes_on = delimiter != '\t' && record.cells[named].starts_with(' ');
            if (self.has_header && !is_margin) || goes_on || self.splitter.is_markdown {
                return Err(Problem::TooManyCells { found, expected: named, delimiter });
            }
            self.unnamed.get_or_insert((record.line, 0)).1 += 1;
        }
        self.has_short_row |= record.cells.len() < self.header.len();
        if !self.trusts_quotes && self.swallows_rows(record, delimiter) {
            return Err(Problem::SwallowedRows);
        }
        Ok(())
    }

    /// Whether `record` is what two stray quotes would make of several rows.
    fn swallows_rows(&self, record: &Record, delimiter: char) -> bool {
        if self.header.width() < 2 || !record.cells.iter().any(|cell| cell.contains(['\r', '\n'])) {
            return false;
        }
        let is_punctuation =
            |cell: &&str| delimiter != '\t' && !self.splitter.skips_space && cell.starts_with(' ');
        let begins_with_number = |line: &str| line.split(delimiter).next().is_some_and(is_number);
        let unquoted = record.cells.join(&delimiter.to_string());
        let is_row = |line: &&str| {
            let cells = 1 + line.split(delimiter).skip(1).filter(|cell| !is_punctuation(cell)).count();
            (self.header.width()..=self.header.len()).contains(&cells)
                && (begins_with_number(line) || !begins_with_number(&unquoted))
        };
        let lines = || unquoted.split(['\r', '\n']).filter(|line| !is_blank(line));
        let rows = lines().filter(is_row).count();
        rows > 1 && 2 * rows > lines().count()
    }
}
