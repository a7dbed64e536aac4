//! Finds the header among a table's first records.

use std::cmp::Reverse;

use super::{
    evidence::is_known_name,
    record::Record,
    shape::{
        agreement, has_names, heads_numbers, is_above_gap, is_caption, is_name, is_number, is_punctuated,
        is_set_apart, is_word, may_be_title, most_rows, percentage,
    },
};
use crate::{
    collect::Guess,
    error::Place,
    row::{alike, is_blank},
};

pub(super) const SAMPLE_RECORDS: usize = 60;
const MAX_TITLE_RECORDS: usize = 20;

pub(super) struct Sample {
    records: Vec<Record>,
    /// How many records are above the header.
    title: usize,
    /// How many of the wanted columns the header has.
    pub(super) matches: usize,
}

impl Sample {
    /// Unless it `may_skip`, the first record is the header.
    pub(super) fn new(records: Vec<Record>, may_skip: bool, wanted: &[String]) -> Self {
        let matches = |at: usize| {
            let cells = records.get(at).map_or(&[][..], |record| &record.cells);
            wanted.iter().filter(|name| cells.iter().any(|cell| alike(cell, name))).count()
        };
        let places = || 0..records.len().min(if may_skip { MAX_TITLE_RECORDS } else { 1 });
        // A comma in a title, as in `Sales, March 2024`, makes it as wide as a header.
        let outdoes_all_above = |at: usize| {
            let is_named = has_names(&records[at]);
            let yields = |above: &Record| matches(at) > 1 || !has_names(above) || is_caption(above);
            (0..at).all(|above| matches(above) == 0)
                && ((is_named && records[..at].iter().all(yields)) || heads_numbers(&records[at..]))
        };
        let by_name = places()
            .filter(|&at| {
                matches(at) > 0 && (may_be_title(&records[..at], &records[at]) || outdoes_all_above(at))
            })
            .max_by_key(|&at| {
                (matches(at), records[at].filled() > 1 && has_names(&records[at]), Reverse(at))
            });
        // Lines such as `Owner,Ann` are told from a header by the gap and the wider or unlike table below.
        let by_gap = || {
            places().skip(1).find(|&at| {
                let (above, table) = records.split_at(at);
                let widest = above.iter().map(Record::width).max().unwrap_or(0);
                let is_wider = table[0].width() > widest && most_rows(table, |row| row.width() > widest);
                let is_unlike = table[0].width() >= widest && heads_numbers(table);
                widest > 1
                    && is_set_apart(above, &table[0])
                    && has_names(&table[0])
                    && (is_wider || is_unlike)
            })
        };
        let by_shape = || {
            let is_title = |at: usize| records[at].only().is_some() && is_above_gap(&records[at..]);
            let at = places().find(|&at| records[at].width() > 1 && !is_title(at))?;
            let (header, table) = (&records[at], &records[at..]);
            // A survey's columns are questions, and a report's are years.
            let has_a_name = !is_punctuated(header) && header.cells.iter().any(|cell| is_name(cell));
            let is_header = (has_names(header) && most_rows(table, |row| row.cells.len() > 1))
                || (has_a_name && most_rows(table, |row| row.width() > 1));
            is_header.then_some(at)
        };
        // One column has no shape to go by, but its name is usually one word and a title is not.
        let by_word = || {
            let at = places().find(|&at| records[at].only().is_some_and(is_word))?;
            let is_narrow = records.iter().all(|record| record.only().is_some());
            (is_narrow && is_set_apart(&records[..at], &records[at])).then_some(at)
        };
        let title = by_name.or_else(by_gap).or_else(by_shape).or_else(by_word).unwrap_or(0);
        Self { title, matches: matches(title), records }
    }

    /// The header and the records below it.
    pub(super) fn table(&self) -> &[Record] {
        &self.records[self.title..]
    }

    pub(super) fn header(&self) -> Option<&Record> {
        self.table().first()
    }

    /// What is worth saying of the header. `place` names a record by its number.
    pub(super) fn guess(&self, place: fn(u64) -> Place) -> Option<Guess> {
        let header = self.header()?;
        let is_unconfirmed = self.title == 0 && self.matches == 0;
        let rows = &self.table()[1..];
        let is_outgrown = rows.iter().any(|row| row.width() > header.width());
        let has_rival = || (0..rows.len().min(MAX_TITLE_RECORDS)).any(|at| heads_numbers(&rows[at..]));
        let may_be_row = header.only().is_some_and(|name| !is_known_name(name.trim()));
        let is_doubtful = self.title > 0 || (is_unconfirmed && (is_outgrown || may_be_row || has_rival()));
        is_doubtful.then(|| Guess::new(format!("with the header on {}", place(header.line)), "--header-line"))
    }

    fn width(&self) -> usize {
        self.header().map_or(0, |header| header.cells.len())
    }

    /// Greater for the reading that is more likely meant.
    pub(super) fn merit(&self) -> impl Ord + use<> {
        let splits = self.width() > 1;
        let agreement = if splits { agreement(self.table()) } else { 0 };
        (self.matches, splits, agreement, self.title == 0, self.width())
    }

    /// Whether its rows split into no more cells than the header has, which prose may do by chance.
    fn is_regular(&self) -> bool {
        let fits = |row: &Record| row.cells.len() > 1 && row.width() <= self.width();
        self.width() > 1 && most_rows(self.table(), fits)
    }

    /// Whether, with no header, its delimiters are only the punctuation of one column of sentences.
    pub(super) fn is_prose(&self) -> bool {
        let has_words = |record: &Record| record.cells.iter().all(|cell| !is_number(cell));
        self.header().is_some_and(|first| is_punctuated(first) && has_words(first))
    }

    /// Whether anything suggests a table, so that reading it as lines is worth a word.
    pub(super) fn may_be_table(&self) -> bool {
        let is_header = |record: &Record| record.filled() > 1 && has_names(record);
        self.matches > 0 || self.is_regular() || self.records.iter().any(is_header)
    }

    /// Whether it would be taken for a table even if nothing said that it is one.
    pub(super) fn is_convincing(&self) -> bool {
        let Some(header) = self.header() else { return false };
        let (table, is_first) = (self.table(), self.title == 0);
        if self.matches == 0 {
            return self.is_regular() && has_names(header) && (is_first || table.len() > 2);
        }
        if header.only().is_some() {
            return is_first || is_set_apart(&self.records[..self.title], header) || self.is_regular();
        }
        // A fault in the first row leaves none in the sample, and has to be reported.
        let rows_split = table.len() == 1 || percentage(table, |row| row.cells.len() > 1) >= 50;
        if !is_punctuated(header) {
            return is_first || rows_split;
        }
        // A sentence may list a column's name, as in `Compare audio, text, video`.
        let fits = |cell: &str| if is_first { !cell.contains(": ") } else { is_blank(cell) || is_word(cell) };
        rows_split && header.cells.iter().all(|cell| fits(cell.trim()))
    }
}
