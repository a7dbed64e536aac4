//! Whether anything shows a table's first record to be its header. Taking a row for one would lose it.

use convoke_domain::text::nearest;

use super::{
    record::Record,
    shape::{has_names, heads_numbers, is_number, is_word, most_rows},
};
use crate::row::{INTENT, alike, is_blank};

/// Words that often name a column, and are seldom all that a cell holds.
const USUAL_NAMES: &str = "abstract address amount answer answers article author body caption category city class \
    claim code column comment comments company complaint content contents context conversation country customer \
    data date description details document domain email example feedback file filename headline id idx index input \
    inputs instruction instructions intent intents issue item items key keyword keywords label language line link \
    message messages name names note notes number output paragraph passage path phone phrase post price problem \
    product prompt prompts q queries query question questions request response result review reviews sentence \
    sentences sku source statement status subject summary tag target task tasks term text texts ticket tickets \
    title titles topic transcript tweet tweets type url urls user username utterance value word words";

/// `table` is the first record and some below it, and `wanted` the columns that intents are made from.
pub(super) fn is_header(table: &[Record], wanted: &[String]) -> bool {
    let Some((first, rows)) = table.split_first() else { return false };
    let names = || first.cells.iter().map(|cell| cell.trim());
    // A name that is nearly the template's is a typing mistake, which is reported as one.
    let is_wanted = |name: &String| {
        names().any(|cell| alike(cell, name))
            || (name != INTENT && has_names(first) && nearest(name, names()).is_some_and(is_word))
    };
    let below = |column: usize| {
        rows.iter().filter_map(move |row| row.cells.get(column)).filter(|cell| !is_blank(cell))
    };
    let names_column = |(column, name): (usize, &str)| {
        let is_above = |test: fn(&str) -> bool| {
            most_rows(table, |row| row.cells.get(column).is_some_and(|cell| is_blank(cell) || test(cell)))
        };
        let is_above_values = below(column).next().is_some();
        match name {
            // pandas gives its index no name.
            "" => column == 0 && is_above_values && is_above(is_number),
            _ if below(column).any(|cell| alike(cell, name)) && first.filled() > 1 => false,
            _ if is_usual(name, first.filled() > 1) => true,
            _ if !is_word(name) || !is_above_values => false,
            // Alone, a word such as `Refund` may be the shortest of the rows.
            _ => {
                (name.contains('_') || first.filled() > 1 && names().all(|name| !name.contains(' ')))
                    && is_above(is_sentence)
            }
        }
    };
    let is_usual_id = || names().next().is_some_and(|name| alike(name, "id"));
    wanted.iter().any(is_wanted)
        || heads_numbers(table)
        || (names().enumerate().any(names_column)
            && (is_usual_id() || names().all(|name| name.is_empty() || is_label(name))))
}

/// Beside other columns, a name such as `Customer Name` counts too.
fn is_usual(name: &str, is_one_of_several: bool) -> bool {
    let is_listed = |word: &str| USUAL_NAMES.split_whitespace().any(|usual| usual.eq_ignore_ascii_case(word));
    is_listed(name) || (is_one_of_several && name.rsplit([' ', '_']).next().is_some_and(is_listed))
}

/// A name, or a year.
fn is_label(cell: &str) -> bool {
    !is_sentence(cell) && (!is_number(cell) || (cell.len() == 4 && cell.starts_with(['1', '2'])))
}

fn is_sentence(cell: &str) -> bool {
    cell.split_whitespace().count() > 3 || cell.ends_with(['.', '?', '!', '。', '？'])
}
