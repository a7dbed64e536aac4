//! The held rows as typed cells, for the formats that have types.

use std::io;

use super::columns::Columns;
use crate::{
    spool::Spool,
    typed::{NATIVES_MARK, Native, Typed, natives_of},
};

pub(super) struct TypedRows<'a> {
    pub(super) columns: &'a Columns,
    pub(super) rows: &'a Spool,
}

pub(super) struct TypedRow {
    /// One for each column.
    pub(super) cells: Vec<Native>,
    /// The columns whose value is spelled otherwise than a workbook showed it.
    pub(super) reformatted: Vec<usize>,
    /// The length of its JSON.
    pub(super) bytes: usize,
}

impl TypedRows<'_> {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.names()
    }

    /// Every call starts again from the first.
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = io::Result<TypedRow>> {
        self.rows.iter().map(|held| {
            let held = held?;
            let (json, natives) = held.split_once(NATIVES_MARK).unwrap_or((&held, "{}"));
            let mut natives = natives_of(natives);
            let cells = self.columns.of(json)?.cells.into_iter().zip(self.columns.input_keys());
            let mut row = TypedRow { cells: Vec::new(), reformatted: Vec::new(), bytes: held.len() };
            for ((_, cell), key) in cells {
                let native = match key.and_then(|key| natives.remove(key)) {
                    Some(native) if native.formatted.is_some() && native.value.text()? != cell.text() => {
                        row.reformatted.push(row.cells.len());
                        native
                    }
                    Some(native) => native,
                    None => Typed::of_cell(cell)?.into(),
                };
                row.cells.push(native);
            }
            Ok(row)
        })
    }
}
