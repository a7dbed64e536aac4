//! A row's JSON as flat columns: those of a table, or those that `--columns` chose.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use convoke_domain::text::suggest;
use serde_json::Value;

use super::steps;
use crate::{
    OutputError,
    error::shown,
    row::{Cell, Row, alike},
};

/// The fields of a row's JSON, or of its `usage`, that a table has before and after the answer's fields.
const BEFORE_ANSWER: [&str; 2] = ["status", "result"];
const AFTER_ANSWER: [&str; 12] = [
    "line",
    "reason",
    "error",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "run_id",
    "model",
    "descendants",
    "tool_errors",
    "warning",
    "waiting",
];
/// Follows `result` where rows are scored.
pub(super) const CORRECT: &str = "correct";
/// Those that it has only if they are chosen.
const OPTIONAL: [&str; 8] =
    ["index", "input", "detail", "turns", "usage", "cached_tokens", "trace_id", "diff"];
/// A model may invent new fields without end. Those past these limits are only in `result`.
const MAX_ANSWER_FIELDS: usize = 256;
const MAX_FIELD_NAME_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Input,
    /// Of an object in one of a pipeline's columns.
    Field,
    Answer,
    Own,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) name: String,
    part: Part,
    /// Its name within that part.
    key: Arc<str>,
}

#[derive(Debug)]
pub(super) struct Columns(pub(super) Vec<Column>);

impl Columns {
    /// convoke's own columns keep their names, so that scripts can rely on them; others give way.
    pub(super) fn all(inputs: &[Arc<str>], answer_fields: &[Arc<str>], is_scored: bool) -> Self {
        let before = BEFORE_ANSWER.into_iter().chain(is_scored.then_some(CORRECT));
        let mut taken: HashSet<String> = before.clone().chain(AFTER_ANSWER).map(String::from).collect();
        let inputs = claim(inputs, Part::Input, "input_", &mut taken);
        let fields = claim(answer_fields, Part::Answer, "result_", &mut taken);
        Self(inputs.into_iter().chain(before.map(own)).chain(fields).chain(AFTER_ANSWER.map(own)).collect())
    }

    /// The input's columns, and then these `fields` of a row's JSON.
    pub(super) fn beside(inputs: &[Arc<str>], fields: &[&str]) -> Self {
        let inputs =
            claim(inputs, Part::Input, "input_", &mut fields.iter().map(ToString::to_string).collect());
        Self(inputs.into_iter().chain(fields.iter().copied().map(own)).collect())
    }

    /// Unless the `answer_fields` are known, any other name is taken to be one.
    pub(super) fn chosen(
        names: &[String],
        inputs: &[Arc<str>],
        answer_fields: Option<&[String]>,
        is_scored: bool,
    ) -> Result<Self, OutputError> {
        let fields: Vec<Arc<str>> =
            answer_fields.unwrap_or(names).iter().map(|name| name.trim().into()).collect();
        let Self(mut known) =
            Self::all(inputs, if answer_fields.is_some() { &fields } else { &[] }, is_scored);
        known.extend(OPTIONAL.map(own));
        let find = |name: &String| {
            let name = name.trim();
            let found = known
                .iter()
                .find(|column| column.name == name)
                .or_else(|| known.iter().find(|column| alike(&column.name, name)));
            match found {
                Some(column) => Ok(column.clone()),
                None if answer_fields.is_none() => {
                    Ok(Column { name: name.to_owned(), part: Part::Answer, key: name.into() })
                }
                None => Err(OutputError::UnknownColumn {
                    name: shown(name),
                    advice: suggest(name, known.iter().map(|column| &*column.name)),
                }),
            }
        };
        let (mut columns, mut seen) =
            (names.iter().map(find).collect::<Result<Vec<_>, _>>()?, HashSet::new());
        columns.retain(|column| seen.insert(column.name.clone()));
        Ok(Self(columns))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|column| &*column.name)
    }

    /// For each column that is one of the input's, its name there.
    pub(super) fn input_keys(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(|column| (column.part == Part::Input).then_some(&*column.key))
    }

    /// A cell for each column, from a row's JSON.
    pub(super) fn of(&self, json: &str) -> serde_json::Result<Row> {
        let mut cells = HashMap::new();
        for (name, cell) in serde_json::from_str::<Row>(json)?.cells {
            let part = [
                ("input", Part::Input),
                ("row", Part::Input),
                ("result", Part::Answer),
                ("usage", Part::Own),
            ]
            .into_iter()
            .find(|(field, _)| *field == &*name);
            if let Some((_, part)) = part.filter(|_| cell.is_nested() && cell.text().starts_with('{')) {
                let inner = serde_json::from_str::<Row>(cell.text())?.cells;
                for (column, cell) in inner.iter().filter(|(_, cell)| &*name == "row" && cell.is_nested()) {
                    let fields =
                        serde_json::from_str::<Row>(cell.text()).unwrap_or_default().cells.into_iter();
                    cells.extend(
                        fields.map(|(field, cell)| ((Part::Field, steps::field_key(column, &field)), cell)),
                    );
                }
                cells.extend(inner.into_iter().map(|(key, cell)| ((part, key), cell)));
            }
            cells.insert((Part::Own, name), cell);
        }
        let cell = |column: &Column| {
            let cell = cells.remove(&(column.part, Arc::clone(&column.key))).unwrap_or_else(Cell::null);
            (column.name.as_str().into(), cell)
        };
        Ok(Row::new(self.0.iter().map(cell).collect()))
    }
}

/// Adds those of `answer`'s fields that are new.
pub(super) fn add_fields(fields: &mut Vec<Arc<str>>, answer: &Value) {
    for name in answer.as_object().into_iter().flat_map(|answer| answer.keys()) {
        let fits = fields.len() < MAX_ANSWER_FIELDS && name.len() <= MAX_FIELD_NAME_BYTES;
        if fits && !fields.iter().any(|field| **field == *name) {
            fields.push(name.as_str().into());
        }
    }
}

/// Whether a header was written here, even if a spreadsheet has saved it again since.
pub(crate) fn is_own_header(names: &[String]) -> bool {
    ["status", "result", "output_tokens", "run_id"].iter().all(|own| names.iter().any(|name| name == own))
}

pub(crate) fn is_own_column(name: &str) -> bool {
    name == CORRECT
        || [&BEFORE_ANSWER[..], &AFTER_ANSWER, &OPTIONAL].iter().any(|names| names.contains(&name))
}

/// What the input called a table's `column`, which may have given way to one of convoke's own.
pub(crate) fn input_name(column: &str) -> &str {
    let name = column.strip_prefix("input_");
    name.filter(|name| is_own_column(name.trim_start_matches("input_"))).unwrap_or(column)
}

pub(super) fn own(name: &str) -> Column {
    Column { name: name.to_owned(), part: Part::Own, key: name.into() }
}

/// `keys`, with `prefix` before each that is taken. Those that are free are served first.
pub(super) fn claim(keys: &[Arc<str>], part: Part, prefix: &str, taken: &mut HashSet<String>) -> Vec<Column> {
    let keys: Vec<(&Arc<str>, bool)> = keys.iter().map(|key| (key, taken.insert(key.to_string()))).collect();
    let rename = |(key, mut is_free): (&Arc<str>, bool)| {
        let mut name = key.to_string();
        while !is_free {
            name.insert_str(0, prefix);
            is_free = taken.insert(name.clone());
        }
        Column { name, part, key: Arc::clone(key) }
    };
    keys.into_iter().map(rename).collect()
}
