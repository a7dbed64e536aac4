//! Two outputs of the same rows, side by side.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use convoke_domain::{Cost, Fingerprint};
use convoke_rows::{Output, Recorded, Results};
use serde_json::{Map, Value, json};

use super::{Accuracy, Expectation, Scorer, key, sameness::cell_key};
use crate::{Error, statistics};

/// The p-value above which a gap could be chance.
const SIGNIFICANCE: f64 = 0.05;

/// How two outputs differ, on the rows that both have.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The rows that both have.
    pub rows: u64,
    /// Those on which they have the same answer, or both have none.
    pub agree: u64,
    /// The first output, and the second.
    pub sides: [Side; 2],
    /// `None` unless some row is scored on both sides.
    pub test: Option<PairedTest>,
}

/// One output of a [`Comparison`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Side {
    /// Its file.
    pub path: PathBuf,
    /// The rows that the other lacks. They are in no other figure.
    pub unmatched: u64,
    /// The rows that have no answer.
    pub unanswered: u64,
    /// `None` if it is not scored.
    pub accuracy: Option<Accuracy>,
    /// `None` if it has no costs.
    pub cost: Option<Cost>,
    /// The answers that add nothing to that, as reused ones do in a table.
    pub free: u64,
}

/// McNemar's exact test of whether one side is more accurate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PairedTest {
    /// For each side, the rows that it alone gets right.
    pub wins: [u64; 2],
}

impl PairedTest {
    /// How likely a gap at least this large would be if the two were equally good.
    pub fn p_value(&self) -> f64 {
        statistics::paired_p_value(self.wins[0], self.wins[1])
    }

    /// Whether that is more than 5%.
    pub fn could_be_chance(&self) -> bool {
        self.p_value() > SIGNIFICANCE
    }
}

/// A row without its input.
struct Answered {
    answer: Option<Value>,
    status: Option<String>,
    correct: Option<bool>,
    cost: Option<f64>,
}

impl Comparison {
    /// Compares two outputs in any formats, and writes the rows that differ to `differences`. Blocks.
    ///
    /// Rows are matched by the input's columns that both files have, and equal rows in order. `expectations` score
    /// them; without any, each file's `correct` does. The second file's answers are held in memory.
    pub fn of(
        paths: [&Path; 2],
        expectations: &[Expectation],
        differences: Option<&Path>,
    ) -> Result<Self, Error> {
        let [first, second] = [Results::read(paths[0])?, Results::read(paths[1])?];
        let (columns, mut shared) = (first.input_columns()?, second.input_columns()?);
        shared.retain(|column| columns.contains(column));
        // `$3.50` can't be matched with the 3.499 that Parquet has, so the row's line stands in for such columns.
        let all = shared.len();
        shared.retain(|column| first.is_reformatted(column) == second.is_reformatted(column));
        let has_lines = |file: &Results| matches!(file.rows().next(), Some(Ok(row)) if row.line.is_some());
        let by_line = shared.len() < all && has_lines(&first) && has_lines(&second);
        if let Some(row) = first.rows().next().transpose()? {
            let columns = Vec::from_iter(columns.iter().map(String::as_str));
            expectations.iter().try_for_each(|expectation| expectation.check_column(&row.input, &columns))?;
        }
        let mut output = differences
            .map(|path| Output::of_fields(path, &[&first, &second], &columns, &FIELDS))
            .transpose()?;

        let mut waiting: HashMap<Fingerprint, Vec<Answered>> = HashMap::new();
        let mut scorer = Scorer::new(expectations.to_vec(), false);
        for row in second.rows() {
            let row = row?;
            // A file of results has no schema, so the expected cells stand in for its labels.
            expectations
                .iter()
                .filter_map(|it| row.input.text(&it.column))
                .for_each(|cell| scorer.codes.add(&cell));
            waiting.entry(identity(&row, &shared, by_line)).or_default().push(Answered::of(&row));
        }
        waiting.values_mut().for_each(|rows| rows.reverse());

        let sides = paths.map(|path| Side { path: path.to_owned(), ..Side::default() });
        let mut found = Self { rows: 0, agree: 0, sides, test: None };
        for row in first.rows() {
            let row = row?;
            let Some(other) = waiting.get_mut(&identity(&row, &shared, by_line)).and_then(Vec::pop) else {
                found.sides[0].unmatched += 1;
                continue;
            };
            let mut pair = [Answered::of(&row), other];
            for side in pair.iter_mut().filter(|side| !expectations.is_empty() && !side.is_skipped()) {
                side.correct = scorer.judge(&row.input, side.answer.as_ref());
            }
            if !found.count(&pair)
                && let Some(output) = &mut output
            {
                output.write_fields(&row.input, &fields(pair))?;
            }
        }
        found.sides[1].unmatched = waiting.values().map(|rows| rows.len() as u64).sum();
        if found.rows == 0 || (shared.is_empty() && !by_line) {
            return Err(Error::NothingToCompare(paths.map(PathBuf::from)));
        }
        output.map(Output::finish).transpose()?;
        Ok(found)
    }

    /// The rows on which the answers are not the same.
    pub fn differ(&self) -> u64 {
        self.rows - self.agree
    }

    /// Says whether the two agree.
    fn count(&mut self, pair: &[Answered; 2]) -> bool {
        for (side, row) in self.sides.iter_mut().zip(pair) {
            side.unanswered += u64::from(row.answer.is_none() && !row.is_skipped());
            side.free += u64::from(row.answer.is_some() && row.cost == Some(0.0));
            side.cost =
                side.cost.into_iter().chain(row.cost.map(Cost::from_dollars)).reduce(|sum, cost| sum + cost);
            row.correct
                .into_iter()
                .for_each(|is_correct| side.accuracy.get_or_insert_default().count(is_correct));
        }
        if let Some((a, b)) = pair[0].correct.zip(pair[1].correct) {
            self.test.get_or_insert_default().wins[usize::from(b)] += u64::from(a != b);
        }
        let agree = pair[0].answer.as_ref().map(key) == pair[1].answer.as_ref().map(key);
        self.rows += 1;
        self.agree += u64::from(agree);
        agree
    }
}

impl Answered {
    fn of(row: &Recorded) -> Self {
        // A table has an object as its JSON.
        let parsed = |answer: &Value| serde_json::from_str(answer.as_str()?).ok().filter(Value::is_object);
        let answer = row.answer.as_ref().map(|answer| parsed(answer).unwrap_or_else(|| answer.clone()));
        Self { answer, status: row.status.clone(), correct: row.correct, cost: row.cost }
    }

    fn is_skipped(&self) -> bool {
        self.status.as_deref() == Some("skipped")
    }
}

fn identity(row: &Recorded, columns: &[String], by_line: bool) -> Fingerprint {
    let cells: Value = serde_json::from_str(row.input.as_json()).unwrap_or_default();
    let line = row.line.filter(|_| by_line).map(|line| line.to_string());
    Fingerprint::of(&Vec::from_iter(columns.iter().map(|column| cell_key(&cells[column])).chain(line)))
}

const FIELDS: [&str; 6] = ["result_a", "result_b", "correct_a", "correct_b", "status_a", "status_b"];

fn fields([a, b]: [Answered; 2]) -> Map<String, Value> {
    let values = [
        json!(a.answer),
        json!(b.answer),
        json!(a.correct),
        json!(b.correct),
        json!(a.status),
        json!(b.status),
    ];
    FIELDS.map(String::from).into_iter().zip(values).collect()
}
