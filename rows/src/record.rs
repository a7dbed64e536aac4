//! Making and changing rows that have been read.

use std::sync::Arc;

use serde_json::value::RawValue;

use crate::{
    Expression, JinjaError, RowInput,
    jinja::likely_number,
    row::{Cell, Row, is_empty_cell},
    typed::{Native, Typed, natives_of},
};

impl RowInput {
    /// A row with these columns, which came from no file.
    pub fn of_columns<'a>(
        columns: impl IntoIterator<Item = (&'a str, &'a RawValue)>,
    ) -> Result<Self, JinjaError> {
        Self::of(None, &Row::default()).map_err(unusable)?.with(columns)
    }

    /// The same row with `columns`, each in place of any that has its name.
    pub fn with<'a>(
        &self,
        columns: impl IntoIterator<Item = (&'a str, &'a RawValue)>,
    ) -> Result<Self, JinjaError> {
        let mut row = self.to_row()?;
        for (name, value) in columns {
            let cell = Cell::from_json(value).map_err(unusable)?;
            row.natives.remove(name);
            match row.cells.iter_mut().find(|(known, _)| **known == *name) {
                Some((_, old)) => *old = cell,
                None => row.cells.push((name.into(), cell)),
            }
        }
        self.with_cells(&row).map_err(unusable)
    }

    /// The text of the column that a template finds under `name`. It is empty if the cell is blank or an error.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = |cell: &Cell| if is_empty_cell(cell.text()) { "" } else { cell.text() }.to_owned();
        self.to_row().ok()?.get(name).map(text)
    }

    /// The plain spellings of a formatted number or date in the column `name`: `1200.5` for `$1,200.50`, `0.15` for
    /// `15%`, and ISO 8601 for a workbook's date.
    pub fn unformatted(&self, name: &str) -> Vec<String> {
        let Ok(row) = self.to_row() else { return Vec::new() };
        let Some(cell) = row.get(name) else { return Vec::new() };
        let (text, number) = (cell.text().trim(), likely_number(cell, row.notation));
        // A sheet has 15 digits. Further ones are a formula's rounding error.
        let tidy = |number: f64| format!("{number:.14e}").parse::<f64>().unwrap_or(number).to_string();
        match (cell, number) {
            (Cell::Formatted { stored, .. }, Some(number)) => vec![stored.clone(), tidy(number)],
            (Cell::Formatted { stored, .. }, None) => vec![stored.clone(), stored.replace(' ', "T")],
            (_, Some(number)) if text.ends_with('%') => vec![tidy(number / 100.0)],
            // Bare digits, such as `007`, may be a code.
            (_, Some(number)) if text.parse::<f64>().is_err() => vec![number.to_string()],
            _ => Vec::new(),
        }
    }

    /// A row of just the values of `columns` for this one. A cell that is only named keeps its stored value.
    pub fn select(&self, columns: &[(&str, Expression<'_>)]) -> Result<Self, JinjaError> {
        let (row, mut selected) = (Arc::new(self.to_row()?), self.blank());
        for (name, expression) in columns {
            let cell = Cell::from_json(&expression.value_for(&row)?).map_err(unusable)?;
            selected.cells.push(((*name).into(), cell));
            let source = expression.as_column().and_then(|column| row.get(column));
            let source = source.and_then(|cell| row.cells.iter().find(|(_, it)| std::ptr::eq(it, cell)));
            let native = source.and_then(|(column, _)| row.natives.get(column));
            selected.natives.extend(native.map(|native| ((*name).into(), native.clone())));
        }
        Self::of(None, &selected).map_err(unusable)
    }

    /// The same row, with only those of its stored values that `other` has too.
    pub fn agreeing_with(&self, other: &Self) -> Result<Self, JinjaError> {
        let (mut row, others) = (self.to_row()?, natives_of(other.natives()));
        row.natives.retain(|name, native| others.get(name).is_some_and(|other| other.value == native.value));
        self.with_cells(&row).map_err(unusable)
    }

    /// The text of the column that a template finds under `name`, and the row without that column.
    pub fn take(&self, name: &str) -> Result<(String, Self), JinjaError> {
        let mut row = self.to_row()?;
        let place =
            row.get(name).and_then(|cell| row.cells.iter().position(|(_, it)| std::ptr::eq(it, cell)));
        let text = place.map(|place| row.cells.remove(place).1.text().to_owned());
        Ok((text.unwrap_or_default(), self.with_cells(&row).map_err(unusable)?))
    }

    pub(crate) fn to_row(&self) -> Result<Row, JinjaError> {
        let Row { cells, .. } = serde_json::from_str(self.as_json()).map_err(unusable)?;
        let mut row =
            Row { cells, natives: natives_of(self.natives()), is_total: self.is_total(), ..self.blank() };
        // So that a workbook's cell computes as its value, as it did when it was read.
        for (name, cell) in &mut row.cells {
            if let Some(Native { value, formatted: Some(_) }) = row.natives.get(name)
                && let Typed::Number(stored) | Typed::Date(stored) | Typed::DateTime(stored) = value
            {
                *cell = Cell::Formatted { shown: cell.text().into(), stored: stored.replace('T', " ") };
            }
        }
        Ok(row)
    }
}

pub(crate) fn unusable(error: serde_json::Error) -> JinjaError {
    JinjaError(format!("the row is not valid JSON: {error}"))
}
