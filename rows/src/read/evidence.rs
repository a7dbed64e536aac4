//! Whether anything shows a table's first record to be its header. Taking a row for one would lose it.

use convoke_domain::text::nearest;

use super::{
    record::Record,
    shape::{has_names, heads_numbers, is_number, is_value, is_word, is_year, most_rows, percentage},
};
use crate::row::{INTENT, alike, is_blank};

/// Words that often name a column, and are seldom all that a cell holds.
const USUAL_NAMES: &str = "kommentar frage commentaire texte comentario texto pregunta 评论 \
    abstract address amount answer answers article author body caption category city class \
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
    let has_value = names().enumerate().any(|(column, name)| !name.is_empty() && is_value(column, name));
    let names_column = |(column, name): (usize, &str)| {
        let is_above = |test: fn(&str) -> bool| {
            most_rows(table, |row| row.cells.get(column).is_some_and(|cell| is_blank(cell) || test(cell)))
        };
        let is_above_values = below(column).next().is_some();
        match name {
            // pandas gives its index no name.
            "" => column == 0 && is_above_values && is_above(is_number),
            _ if below(column).any(|cell| alike(cell, name)) && first.filled() > 1 => false,
            _ if is_listed(name) => true,
            _ if first.filled() == 1 => heads_one_column(table, column, name),
            _ if has_value => false,
            _ if ends_in_listed(name) => true,
            _ if !is_word(name) || !is_above_values => false,
            _ => (name.contains('_') || names().all(|name| !name.contains(' '))) && is_above(is_sentence),
        }
    };
    let is_usual_id = || names().next().is_some_and(|name| alike(name, "id"));
    wanted.iter().any(is_wanted)
        || heads_numbers(table)
        || (names().enumerate().any(names_column)
            && (is_usual_id() || names().all(|name| name.is_empty() || is_label(name))))
}

/// Whether `name` is a short label, and unlike the cells below it.
fn heads_one_column(table: &[Record], column: usize, name: &str) -> bool {
    let share = |test: &dyn Fn(&str) -> bool| {
        percentage(table, |row| row.cells.get(column).is_some_and(|cell| test(cell.trim())))
    };
    let size = word_count(name);
    if size > 3 || is_sentence(name) || name.contains([',', '，']) || is_value(column, name) {
        return false;
    }
    if is_word(name) && name.contains('_') {
        return share(&|cell| cell.contains(' ') || word_count(cell) > 1) >= 50;
    }
    // In a list, a short first entry such as `Refund` looks just like a label.
    let is_list = table.iter().all(|row| row.width() <= 1);
    if is_list && !["description", "text", "comment"].iter().any(|kind| name.to_lowercase().ends_with(kind)) {
        return false;
    }
    let is_longer = |cell: &str| {
        let words = word_count(cell);
        (words > 3 && (words > 2 * size || ends_in_listed(name)))
            || (words >= 2 * size && ends_sentence(cell))
    };
    let is_alike = |cell: &str| !cell.is_empty() && word_count(cell) <= size + 1 && !is_sentence(cell);
    share(&is_longer) >= 60 && share(&is_alike) <= 10
}

/// In a script that has no spaces, this is an estimate from the usual length of its words.
fn word_count(text: &str) -> usize {
    let twelfths = |c: char| match c {
        '\u{3400}'..='\u{9fff}' => 6, // Han
        '\u{3040}'..='\u{30ff}' => 4, // kana
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => 3, // Thai, Lao, Burmese, Khmer
        _ => 0,
    };
    text.split_whitespace().map(|word| (word.chars().map(twelfths).sum::<usize>() / 12).max(1)).sum()
}

/// Whether it is a column's name by its spelling alone, as `Question` and `tweet_text` are.
pub(super) fn is_known_name(name: &str) -> bool {
    is_listed(name) || (is_word(name) && name.contains('_'))
}

fn is_listed(word: &str) -> bool {
    USUAL_NAMES.split_whitespace().any(|usual| usual.eq_ignore_ascii_case(word))
}

/// As `Customer Name` does.
fn ends_in_listed(name: &str) -> bool {
    name.rsplit([' ', '_']).next().is_some_and(is_listed)
}

/// A name, or a year.
fn is_label(cell: &str) -> bool {
    !is_sentence(cell) && (!is_number(cell) || is_year(cell))
}

fn is_sentence(cell: &str) -> bool {
    cell.split_whitespace().count() > 3 || ends_sentence(cell)
}

fn ends_sentence(cell: &str) -> bool {
    cell.ends_with(['.', '?', '!', '。', '？', '！', '؟', '।'])
}
