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
            let cells = cells.map(|((_, cell), key)| match key.and_then(|key| natives.remove(key)) {
                Some(native) => Ok(native),
                None => Typed::of_cell(cell).map(Native::from),
            });
            Ok(TypedRow { cells: cells.collect::<serde_json::Result<_>>()?, bytes: held.len() })
        })
    }
}
