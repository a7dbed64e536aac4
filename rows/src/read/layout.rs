//! Works out the delimiter and the header of delimited text from its first rows.

use super::{
    Text,
    evidence::is_header,
    record::{Record, Splitter},
    sample::{SAMPLE_RECORDS, Sample},
    text::Head,
};
use crate::{
    Delimiter, Format, ReadOptions,
    collect::Guess,
    error::Place,
    row::{INTENT, alike},
};

const DELIMITERS: [char; 4] = [',', '\t', ';', '|'];

pub(super) struct Layout {
    pub(super) splitter: Splitter,
    /// With no header, the line of the first row.
    pub(super) header_line: u64,
    /// Whether anything shows that line to be a header.
    pub(super) has_header: bool,
    /// The most cells in any of the first rows.
    pub(super) width: usize,
    pub(super) is_convincing: bool,
    pub(super) may_be_table: bool,
    pub(super) guesses: Vec<Guess>,
}

impl Layout {
    pub(super) fn of(
        head: &Head<'_>,
        format: Option<Format>,
        options: &ReadOptions,
        wanted: &[String],
    ) -> Self {
        let declared = declared_delimiter(head.text);
        let named_tsv = (options.format == Some(Format::Tsv)).then_some('\t');
        let given = options.delimiter.map(|delimiter| delimiter.0).or(named_tsv).or(declared);
        let usual = if format == Some(Format::Tsv) { '\t' } else { ',' };
        let first_line = options.header_line.unwrap_or(if declared.is_some() { 2 } else { 1 });
        let may_skip = options.header_line.is_none() && !options.no_header;

        let split_by = |delimiter| {
            (
                delimiter,
                Sample::new(
                    records(head, &mut Splitter::new(Some(delimiter), options.quote), first_line),
                    may_skip,
                    wanted,
                ),
            )
        };
        let (best, sample) = match given {
            Some(delimiter) => split_by(delimiter),
            None => (DELIMITERS.into_iter().filter(|&other| other != usual).map(split_by)).fold(
                split_by(usual),
                |best, other| if other.1.merit() > best.1.merit() { other } else { best },
            ),
        };
        // Under a header of one cell, a comma is just a comma.
        let is_prose = options.no_header
            && !wanted.iter().any(|name| !alike(name, "column_1") && name != INTENT)
            && sample.is_prose();
        let splits =
            given.is_some() || (!is_prose && sample.header().is_none_or(|header| header.cells.len() > 1));
        let header_line = sample.header().map_or(first_line, |header| header.line);
        let mut splitter = Splitter::new(splits.then_some(best), options.quote);
        let mut guess = None;
        if splits && given.is_none() {
            splitter.skips_space =
                best != '\t' && is_spaced(head, Splitter::new(Some(best), options.quote), header_line);
            let between = format!("{best}{}", if splitter.skips_space { " " } else { "" });
            let how = format!("with {between:?} between cells");
            guess = (best != usual || splitter.skips_space).then(|| Guess::new(how, "--delimiter"));
        }
        // As it will be read, which for one column is not as it was sampled.
        let mut trial = Splitter::new(splitter.delimiter, options.quote);
        trial.skips_space = splitter.skips_space;
        let table = records(head, &mut trial, header_line);
        let doubt = sample.guess(Place::Line).filter(|_| !options.no_header && options.header_line.is_none());
        Self {
            splitter,
            header_line,
            // With no row below it, there is a fault or an empty table to report.
            has_header: trial.is_markdown || table.len() < 2 || is_header(&table, wanted),
            width: table.iter().map(Record::width).max().unwrap_or(0),
            is_convincing: declared.is_some() || sample.is_convincing(),
            may_be_table: sample.may_be_table(),
            guesses: guess.into_iter().chain(doubt).collect(),
        }
    }
}

/// Excel's `sep=;` on the first line.
fn declared_delimiter(head: &str) -> Option<char> {
    let line = head.split(['\r', '\n']).next()?;
    let (key, rest) = line.trim_start_matches('"').split_at_checked(4)?;
    let (delimiter, padding) = rest.split_at_checked(1)?;
    let Delimiter(delimiter) = delimiter.parse().ok()?;
    let is_alone = padding.chars().all(|c| c == delimiter || matches!(c, '"' | ' '));
    (key.eq_ignore_ascii_case("sep=") && is_alone).then_some(delimiter)
}

/// Whether a header and its rows are all written as `a, b, c`.
fn is_spaced(head: &Head<'_>, mut splitter: Splitter, header_line: u64) -> bool {
    let table = records(head, &mut splitter, header_line);
    splitter.is_spaced == Some(true) && table.iter().filter(|record| record.filled() > 1).count() > 1
}

fn records(head: &Head<'_>, splitter: &mut Splitter, first_line: u64) -> Vec<Record> {
    let mut text = Text::of(head.text);
    let mut skipped = String::new();
    while text.line() < first_line && matches!(text.read_line(&mut skipped), Ok(Some(_))) {}
    // A fault ends the sample. If this reading is chosen, it is met again and reported.
    let mut records: Vec<Record> = std::iter::from_fn(|| splitter.next(&mut text).ok().flatten())
        .filter(|record| record.width() > 0)
        .take(SAMPLE_RECORDS)
        .collect();
    if !head.is_whole && records.len() > 2 {
        records.pop();
    }
    records
}
