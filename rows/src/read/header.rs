//! Names the cells of a table's records.

use std::{collections::BTreeMap, sync::Arc};

use super::record::Record;
use crate::{
    InputError,
    error::Problem,
    row::{Cell, Notation, Row, alike, is_blank, is_padding, repeated},
    typed::{Native, Natives},
};

/// By column, the values of a sheet's cells that are not text.
pub(super) type Stored = BTreeMap<usize, StoredValue>;

#[derive(Clone)]
pub(super) struct StoredValue {
    /// What a template computes with, where the cell is shown in another way.
    pub(super) plain: Option<String>,
    pub(super) native: Native,
}

pub(super) struct Header {
    record: Record,
    names: Vec<Arc<str>>,
    notation: Notation,
}

impl Header {
    pub(super) fn new(record: Record, notation: Notation) -> Result<Self, InputError> {
        let name = |(column, cell): (usize, &String)| match cell.trim_matches(is_padding) {
            "" => stand_in(column),
            name => name.into(),
        };
        let names: Vec<Arc<str>> = record.cells.iter().enumerate().map(name).collect();
        match repeated(names.iter().map(|name| &**name)) {
            Some(name) => Err(Problem::RepeatedColumn(name.to_owned()).at(record.line)),
            None => Ok(Self { record, names, notation }),
        }
    }

    /// For a table that has none, and whose first row is on `line`.
    pub(super) fn numbered(line: u64, columns: usize, notation: Notation) -> Self {
        let names: Vec<Arc<str>> = (0..columns).map(stand_in).collect();
        Self {
            record: Record { line, cells: names.iter().map(ToString::to_string).collect() },
            names,
            notation,
        }
    }

    pub(super) fn line(&self) -> u64 {
        self.record.line
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    /// How many columns there are, up to the last that has a name.
    pub(super) fn width(&self) -> usize {
        self.record.width()
    }

    pub(super) fn name(&self, column: usize) -> Option<&str> {
        self.names.get(column).map(|name| &**name)
    }

    pub(super) fn row(&self, record: Record, mut stored: Stored) -> Result<Row, InputError> {
        let (line, width) = (record.line, record.width());
        // With one column, a row that equals the header may well be meant.
        let is_header = width == self.record.width()
            && record.cells.iter().zip(&self.record.cells).all(|(cell, name)| alike(cell, name));
        if is_header && record.filled() > 1 {
            return Err(Problem::RepeatedHeader.at(line));
        }
        let padded = record.cells.into_iter().chain(std::iter::repeat(String::new()));
        // A column with no name is often mere margin, so rows have it only where it holds something.
        let is_named = |column| self.record.cells.get(column).is_some_and(|name: &String| !is_blank(name));
        let mut natives = Natives::new();
        let cells = (padded.take(width.max(self.len())).enumerate())
            .filter(|(column, cell)| is_named(*column) || !is_blank(cell))
            .map(|(column, cell)| {
                let name = self.names.get(column).cloned().unwrap_or_else(|| stand_in(column));
                let (plain, native) = stored.remove(&column).map(|value| (value.plain, value.native)).unzip();
                natives.extend(native.map(|native| (Arc::clone(&name), native)));
                match plain.flatten().filter(|plain| *plain != cell) {
                    Some(stored) => (name, Cell::Formatted { shown: cell.into(), stored }),
                    None => (name, Cell::Text(cell)),
                }
            });
        let cells = cells.collect();
        let row = Row { natives, ..Row::of_table(cells, self.notation) };
        match (width > self.len()).then(|| repeated(row.names())).flatten() {
            Some(name) => Err(Problem::RepeatedColumn(name.to_owned()).at(line)),
            None => Ok(row),
        }
    }
}

fn stand_in(column: usize) -> Arc<str> {
    format!("column_{}", column + 1).into()
}
