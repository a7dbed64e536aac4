//! Reads a batch's output back, in any of its formats.

use std::{collections::HashSet, fs::File, io, path::Path};

use convoke_domain::{Cost, Usage};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Input, InputError, MAX_COLUMNS, ReadOptions, RowInput, Source,
    error::Problem,
    row::{Cell, Row},
    write::{input_name, is_own_column, reformatted_columns},
};

/// A file that a batch wrote.
#[derive(Debug)]
pub struct Results {
    rows: Input,
    reformatted: Vec<String>,
}

/// One row of [`Results`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recorded {
    /// Its input's columns.
    pub input: RowInput,
    /// Where it began in the input, if the file says.
    pub line: Option<u64>,
    /// `None` if the file has no such column.
    pub status: Option<String>,
    /// Text, if it came from a format that has nothing else. `None` if the row has no answer.
    pub answer: Option<Value>,
    /// Whether that was the expected one, if the batch was scored.
    pub correct: Option<bool>,
    /// In dollars. A table has 0 for a reused answer, and JSON has what it first cost.
    pub cost: Option<f64>,
}

impl Results {
    /// Reads and checks the whole file, in bounded memory.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        // No intent is wanted, and a constant one fits every row.
        let options = ReadOptions { template: Some("-".to_owned()), ..ReadOptions::default() };
        let rows = Input::read(Source::from_argument(path), &options)?;
        // Opening a named pipe again would wait for ever.
        let reformatted = path.is_file().then(|| reformatted_columns(&File::open(path).ok()?)).flatten();
        match rows.columns().is_some_and(|columns| columns.iter().any(|column| &**column == "result")) {
            true => Ok(Self { rows, reformatted: reformatted.unwrap_or_default() }),
            false => Err(InputError::from(Problem::NotResults).within(path.display().to_string())),
        }
    }

    /// Every call starts again from the first.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = io::Result<Recorded>> + use<> {
        self.rows.inputs().map(|row| recorded(&row?))
    }

    /// The columns of the rows' inputs, in order, up to as many as a table may have.
    pub fn input_columns(&self) -> io::Result<Vec<String>> {
        let (mut columns, mut seen) = (Vec::new(), HashSet::new());
        for row in self.rows() {
            let Row { cells, .. } = serde_json::from_str(row?.input.as_json())?;
            let names = cells.into_iter().map(|(name, _)| name.to_string());
            columns.extend(names.filter(|name| seen.len() < MAX_COLUMNS && seen.insert(name.clone())));
        }
        Ok(columns)
    }

    /// Whether the input's `column` has a workbook's stored values, as in Parquet, and not the text that it showed.
    pub fn is_reformatted(&self, column: &str) -> bool {
        self.reformatted.iter().any(|name| input_name(name) == column)
    }

    pub(crate) fn as_input(&self) -> &Input {
        &self.rows
    }
}

fn recorded(line: &RowInput) -> io::Result<Recorded> {
    let mut row = line.to_row().map_err(io::Error::other)?;
    let fields: Map<String, Value> = serde_json::from_str(line.as_json())?;
    let text = |name: &str| row.cells.iter().find(|(key, _)| &**key == name).map(|(_, cell)| cell.text());
    let status = text("status").map(str::to_owned);
    let began = text("line").and_then(|line| line.parse().ok());
    let is_answered = status.as_ref().map_or(text("result") != Some(""), |status| status == "terminated");
    let answer = fields.get("result").filter(|_| is_answered).cloned();
    let correct = text("correct").and_then(|correct| correct.to_lowercase().parse().ok());
    let cost = text("cost_usd").and_then(|cost| cost.parse().ok());
    let cost = cost
        .or_else(|| Usage::deserialize(fields.get("usage")?).ok()?.cost_without_reuse().map(Cost::dollars));

    let is_nested = fields.contains_key("usage") && !fields.contains_key("input_tokens");
    match row.cells.iter().find(|(name, cell)| is_nested && &**name == "input" && cell.is_nested()) {
        Some((_, input)) => row = serde_json::from_str(input.text())?,
        None => keep_inputs(&mut row, fields.contains_key("waiting")),
    }
    Ok(Recorded { input: line.with_cells(&row)?, line: began, status, answer, correct, cost })
}

/// Leaves a table's row with only its input's cells, under the names that those had.
fn keep_inputs(row: &mut Row, has_every_column: bool) {
    let answer = row.get("result").and_then(|result| serde_json::from_str::<Map<_, _>>(result.text()).ok());
    let is_field = |name: &str| {
        answer.as_ref().is_some_and(|fields| fields.contains_key(name.trim_start_matches("result_")))
    };
    match row.cells.iter().position(|(name, _)| &**name == "status").filter(|_| has_every_column) {
        Some(first_own) => row.cells.truncate(first_own),
        None => row.cells.retain(|(name, _): &(_, Cell)| !is_own_column(name) && !is_field(name)),
    }
    row.cells.iter_mut().for_each(|(name, _)| *name = input_name(name).into());
}
