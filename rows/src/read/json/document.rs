//! A file that is one JSON object, which may be one row or hold many.

use serde_json::value::RawValue;

use crate::{
    error::{Problem, listed},
    row::{Cell, INTENT, Row},
};

pub(super) enum Document {
    OneRow,
    /// The rows are the list under this key.
    Wrapper(String),
    /// A table in one of pandas' shapes, and how it was read.
    Table(Vec<Row>, &'static str),
}

impl Document {
    /// `wanted` are the columns that intents are made from, and `keys` what the template looks up inside them.
    /// With `prefers_one_row`, only the lack of those columns counts.
    pub(super) fn of(
        object: &Row,
        wanted: &[String],
        keys: &[String],
        prefers_one_row: bool,
    ) -> Result<Self, Problem> {
        let has_wanted = |row: &Row| !wanted.is_empty() && wanted.iter().all(|name| row.get(name).is_some());
        if prefers_one_row && (wanted.is_empty() || has_wanted(object)) {
            return Ok(Self::OneRow);
        }
        let lists: Vec<(&str, Row)> = (object.cells.iter())
            .filter_map(|(name, cell)| Some((&**name, fields(items(cell)?.first()?)?)))
            .collect();
        let is_index = |column: &Row| {
            let has_ids = column.names().all(|name| name.contains(|c: char| c.is_ascii_digit()));
            let is_flat = column.cells.iter().all(|(_, cell)| !cell.is_nested());
            let is_text_index = match object.cells.len() {
                1 => {
                    is_flat
                        && (has_ids || (column.cells.len() > 1 && (has_wanted(object) || wanted == [INTENT])))
                }
                _ => column.cells.len() > 1,
            };
            is_numbered(column) || (is_text_index && !keys.iter().any(|key| column.get(key).is_some()))
        };
        let columns = by_column(object, is_index)
            .filter(|_| lists.is_empty() || has_wanted(object) && object.cells.len() > 1);
        if let Some(rows) = split(object).or_else(|| by_index(object, has_wanted)) {
            return Ok(Self::Table(rows, "as a table that pandas saved"));
        } else if let Some(rows) = columns {
            return Ok(Self::Table(rows, "each key as a column"));
        }
        match &lists[..] {
            [] => Ok(Self::OneRow),
            _ if has_wanted(object) && !lists.iter().any(|(_, first)| has_wanted(first)) => Ok(Self::OneRow),
            [(key, _)] => Ok(Self::Wrapper((*key).to_owned())),
            _ => Err(Problem::SeveralLists(listed(lists.iter().map(|(key, _)| *key)))),
        }
    }
}

fn items(cell: &Cell) -> Option<Vec<Cell>> {
    let items: Vec<&RawValue> = serde_json::from_str(cell.is_nested().then(|| cell.text())?).ok()?;
    items.into_iter().map(|item| Cell::from_json(item).ok()).collect()
}

fn fields(cell: &Cell) -> Option<Row> {
    serde_json::from_str(cell.is_nested().then(|| cell.text())?).ok()
}

fn is_numbered(row: &Row) -> bool {
    row.names().all(|name| name.starts_with(|c: char| c.is_ascii_digit()))
}

/// `{"text": ["a", "b"]}`, or `{"text": {"0": "a", "1": "b"}}` as pandas writes by default.
fn by_column(object: &Row, is_index: impl Fn(&Row) -> bool) -> Option<Vec<Row>> {
    let cells = || object.cells.iter().map(|(_, cell)| cell);
    let columns: Vec<Vec<Cell>> = cells().map(items).collect::<Option<_>>().or_else(|| {
        let columns: Vec<Row> = cells().map(fields).collect::<Option<_>>()?;
        let first = columns.first()?;
        let is_table = is_index(first) && columns.iter().all(|column| column.names().eq(first.names()));
        is_table.then(|| {
            columns
                .into_iter()
                .map(|column| column.cells.into_iter().map(|(_, cell)| cell).collect())
                .collect()
        })
    })?;
    let length = columns.first()?.len();
    if columns.iter().any(|column| column.len() != length) {
        return None;
    }
    let mut rows: Vec<Row> = (0..length).map(|_| Row::default()).collect();
    for ((name, _), column) in object.cells.iter().zip(columns) {
        rows.iter_mut().zip(column).for_each(|(row, cell)| row.cells.push((name.clone(), cell)));
    }
    Some(rows)
}

/// `{"0": {"text": "a"}, "1": {"text": "b"}}`.
fn by_index(object: &Row, has_wanted: impl Fn(&Row) -> bool) -> Option<Vec<Row>> {
    let rows: Vec<Row> = object.cells.iter().map(|(_, cell)| fields(cell)).collect::<Option<_>>()?;
    let first = rows.first()?;
    (!has_wanted(object) && (has_wanted(first) || (is_numbered(object) && !is_numbered(first))))
        .then_some(rows)
}

/// `{"columns": ["text"], "data": [["a"], ["b"]]}`.
fn split(object: &Row) -> Option<Vec<Row>> {
    let names: Vec<_> = items(object.get("columns")?)?.iter().map(|name| name.text().into()).collect();
    let row = |cells: &Cell| {
        let cells = items(cells).filter(|cells| cells.len() == names.len())?;
        Some(Row::new(names.iter().cloned().zip(cells).collect()))
    };
    items(object.get("data")?)?.iter().map(row).collect()
}
