//! What titles, headers and prose look like. A `table` is a header and the records below it.

use super::record::Record;
use crate::row::{is_blank, is_placeholder};

/// Whether `above` could be a title, rather than a header and rows of which one holds a column's name.
pub(super) fn may_be_title(above: &[Record], header: &Record) -> bool {
    above.iter().all(|record| record.filled() < header.filled())
        || is_set_apart(above, header)
        || (above.len() == 1 && header.filled() == 1)
}

/// Whether `above` are comments, or a few lines with an empty one below them.
pub(super) fn is_set_apart(above: &[Record], header: &Record) -> bool {
    above.iter().all(|record| record.cells.first().is_some_and(|cell| cell.starts_with('#')))
        || (above.len() <= 5 && above.last().is_some_and(|last| last.line + 1 < header.line))
}

/// Whether an empty line follows the first of `records`.
pub(super) fn is_above_gap(records: &[Record]) -> bool {
    matches!(records, [first, next, ..] if first.line + 1 < next.line)
}

/// The percentage of the rows below a header that have as many cells as it has.
pub(super) fn agreement(table: &[Record]) -> usize {
    let Some(header) = table.first() else { return 0 };
    percentage(table, |row| row.cells.len() >= header.width() && row.width() <= header.cells.len())
}

/// Whether there are rows below the header, and nearly all of them pass the `test`.
pub(super) fn most_rows(table: &[Record], test: impl Fn(&Record) -> bool) -> bool {
    percentage(table, test) >= 80
}

pub(super) fn percentage(table: &[Record], test: impl Fn(&Record) -> bool) -> usize {
    let rows = table.get(1..).unwrap_or_default();
    (100 * rows.iter().filter(|row| test(row)).count()).checked_div(rows.len()).unwrap_or(0)
}

/// Whether the first record is all words, and one of them stands above nothing but numbers, as `id` does.
pub(super) fn heads_numbers(table: &[Record]) -> bool {
    let Some((header, rows)) = table.split_first() else { return false };
    let is_numeric = |column: usize| {
        let mut cells =
            rows.iter().filter_map(|row| row.cells.get(column)).filter(|cell| !is_placeholder(cell));
        cells.next().is_some_and(|cell| is_number(cell)) && cells.all(|cell| is_number(cell))
    };
    header.cells.iter().all(|cell| is_blank(cell) || has_letters(cell))
        && header.cells.iter().enumerate().any(|(column, cell)| !is_value(column, cell) && is_numeric(column))
}

/// Whether a cell of a first record is data although it may have letters, as `N/A`, `A100` and `12 kg` are.
/// `Q1` and `FY2024` are names, but in the first column they are likelier to be ids.
pub(super) fn is_value(column: usize, cell: &str) -> bool {
    let cell = cell.trim();
    let numbers = || cell.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let is_id =
        column == 0 && numbers().next().is_some() && cell.chars().filter(|c| c.is_alphabetic()).count() <= 2;
    is_placeholder(cell)
        || is_id
        || numbers().any(|digits| !is_year(digits) && (digits.len() > 2 || cell.starts_with(digits)))
}

pub(super) fn is_year(text: &str) -> bool {
    text.len() == 4 && text.parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
}

/// Whether it has a date or a label, as `Tickets,March 2024` and `Owner:,Ann` do.
pub(super) fn is_caption(record: &Record) -> bool {
    let is_date = |word: &str| word.len() >= 4 && is_number(word);
    record.cells.iter().any(|cell| cell.ends_with(':') || cell.split_whitespace().any(is_date))
}

/// Whether it is split where a sentence has a comma: after a word, and before a space.
pub(super) fn is_punctuated(record: &Record) -> bool {
    let ends_word = |cell: &str| cell.ends_with(|c: char| c != ' ');
    record.cells.windows(2).any(|pair| ends_word(&pair[0]) && pair[1].starts_with(' ') && !is_blank(&pair[1]))
}

pub(super) fn has_names(record: &Record) -> bool {
    record.cells.iter().all(|cell| is_blank(cell) || is_name(cell))
}

/// Whether `cell` looks like a column's name, and not like part of a sentence or a number.
pub(super) fn is_name(cell: &str) -> bool {
    !cell.starts_with(' ')
        && !cell.ends_with(['.', '?', '!', '。', '？'])
        && cell.split_whitespace().count() <= 3
        && has_letters(cell)
}

pub(super) fn is_word(cell: &str) -> bool {
    is_name(cell) && !cell.contains(' ')
}

fn has_letters(cell: &str) -> bool {
    cell.chars().any(char::is_alphabetic)
}

/// A date or an amount counts.
pub(super) fn is_number(cell: &str) -> bool {
    !has_letters(cell) && cell.contains(|c: char| c.is_ascii_digit())
}
