//! Holding answers to the right ones, which the input has in a column.

use std::{cmp::Reverse, collections::HashMap, convert::Infallible, str::FromStr};

use convoke_domain::{
    Cost, RunResult, Status,
    text::{nearest, of_value, one_line, suggest},
};
use convoke_rows::RowInput;
use serde::Serialize;
use serde_json::Value;

use super::sameness::{Codes, is_expected};
use crate::{Error, statistics};

/// Free-form answers could each make a confusion of their own. Later kinds are not counted.
const MAX_CONFUSIONS: usize = 10_000;
const MAX_LABEL_WIDTH: usize = 80;
const UNANSWERED_NAMED: usize = 10;

/// Where the right answer is. Parses from `COLUMN` or `FIELD=COLUMN`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expectation {
    /// The field of the answer that is scored, with dots to go deeper; in a pipeline, a step's column. Without it: the whole answer, or an object's
    /// only field, or the one that is named like the column.
    pub field: Option<String>,
    /// The input's column.
    pub column: String,
}

impl FromStr for Expectation {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (field, column) =
            text.split_once('=').map_or((None, text), |(field, column)| (Some(field), column));
        Ok(Self { field: field.map(|field| field.trim().to_owned()), column: column.trim().to_owned() })
    }
}

impl Expectation {
    /// Fails unless `row` has the column.
    pub(crate) fn check_column(&self, row: &RowInput, columns: &[&str]) -> Result<(), Error> {
        if row.text(&self.column).is_some() || columns.contains(&&*self.column) {
            return Ok(());
        }
        let advice = suggest(&self.column, columns.iter().copied());
        Err(Error::Expectation(format!("the input has no column `{}`; {advice}", self.column)))
    }

    /// Fails unless answers that match `schema` have the part that is scored.
    pub(crate) fn check_field(&self, schema: Option<&Value>) -> Result<(), Error> {
        let fields = schema.and_then(|schema| schema["properties"].as_object());
        let names = || fields.into_iter().flat_map(|fields| fields.keys().map(String::as_str));
        let first = self.field.as_deref().and_then(|field| field.split('.').next());
        let why = match first {
            Some(field) if schema.is_none_or(|schema| schema.get("enum").is_some()) && field != "result" => {
                format!(
                    "answers have no fields, so none is `{field}`; name just the column, `{}`",
                    self.column
                )
            }
            Some(field) if fields.is_some() && field != "result" && names().all(|name| name != field) => {
                format!("answers have no field `{field}`; {}", suggest(field, names()))
            }
            None if names().count() > 1 && names().all(|name| name != self.column) => {
                let field = nearest(&self.column, names()).or(names().next()).unwrap_or_default();
                format!("answers have several fields; name the one to score, as in `{field}={}`", self.column)
            }
            _ => return Ok(()),
        };
        Err(Error::Expectation(why))
    }

    fn part_of<'a>(&self, answer: &'a Value) -> &'a Value {
        match (&self.field, answer.as_object()) {
            (Some(field), _) => {
                let whole = Some(answer).filter(|_| field == "result");
                let nested = || field.split('.').try_fold(answer, |value, name| value.get(name));
                answer.get(field).or(whole).or_else(nested).unwrap_or(&Value::Null)
            }
            (None, Some(fields)) if fields.len() == 1 => fields.values().next().unwrap_or(answer),
            (None, _) => answer.get(&self.column).unwrap_or(answer),
        }
    }
}

/// How many of the scored rows are right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The rows that have a right answer to be held to.
    pub scored: u64,
    /// Those that gave it.
    pub correct: u64,
}

impl Accuracy {
    /// From 0 to 1.
    pub fn share(&self) -> f64 {
        self.correct as f64 / self.scored.max(1) as f64
    }

    /// Wilson's 95% interval for the share among all rows like these.
    pub fn interval(&self) -> (f64, f64) {
        statistics::interval(self.correct, self.scored)
    }

    pub(super) fn count(&mut self, is_correct: bool) {
        self.scored += 1;
        self.correct += u64::from(is_correct);
    }
}

/// One answer that was given in place of another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Confusion {
    /// The column of the right answer.
    pub column: String,
    /// What that has.
    pub expected: String,
    /// What the model gave.
    pub answered: String,
}

/// How good the answers were.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// A row is right if it meets every expectation.
    pub accuracy: Accuracy,
    /// The rows that are not scored, because they were not asked or their right answer is blank.
    pub unscored: u64,
    /// The scored rows that have no answer. They count as wrong.
    pub unanswered: u64,
    /// The indices of the first few of those.
    pub first_unanswered: Vec<u64>,
    /// Each with how often it was made, the commonest first.
    pub confusions: Vec<(Confusion, u64)>,
    /// What the scored rows cost, a reused answer at what it first cost. `None` if no model has a price.
    pub cost: Option<Cost>,
}

impl Score {
    /// `None` if there is no price, or no right answer.
    pub fn cost_per_right_answer(&self) -> Option<Cost> {
        Some(Cost::from_nanos(self.cost?.nanos().checked_div(self.accuracy.correct)?))
    }
}

/// Scores rows one by one, in bounded memory.
#[derive(Clone, Debug)]
pub struct Scorer {
    expectations: Vec<Expectation>,
    /// Whether a field is one of the row's own, as a pipeline's answers are.
    has_steps: bool,
    /// For each expectation, the column of the step that it scores, if that has a `when`.
    pub(crate) conditional: Vec<Option<String>>,
    pub(crate) codes: Codes,
    score: Score,
    confusions: HashMap<Confusion, u64>,
}

impl Scorer {
    pub(crate) fn new(expectations: Vec<Expectation>, has_steps: bool) -> Self {
        Self {
            expectations,
            has_steps,
            conditional: Vec::new(),
            codes: Codes::default(),
            score: Score::default(),
            confusions: HashMap::new(),
        }
    }

    /// Counts `row`, and says whether it is right. `None` if it is not scored.
    pub fn add(&mut self, row: &crate::Row) -> Option<bool> {
        let RunResult { status, result, usage, .. } = &row.run;
        let answer = Some(result).filter(|_| *status == Status::Terminated || self.has_fields(&row.input));
        let is_skipped = *status == Status::Skipped && answer.is_none();
        let Some(is_correct) = (!is_skipped).then(|| self.judge(&row.input, answer)).flatten() else {
            self.score.unscored += 1;
            return None;
        };
        let score = &mut self.score;
        score.accuracy.count(is_correct);
        if answer.is_none() {
            score.unanswered += 1;
            score
                .first_unanswered
                .extend((score.first_unanswered.len() < UNANSWERED_NAMED).then_some(row.index));
        }
        score.cost = score.cost.into_iter().chain(usage.cost_without_reuse()).reduce(|sum, cost| sum + cost);
        Some(is_correct)
    }

    /// Whether a pipeline's row has all that is scored, as it does if it stopped only at a later step.
    fn has_fields(&self, input: &RowInput) -> bool {
        let has_all =
            |row: Value| self.expectations.iter().all(|it| it.field.is_some() && !it.part_of(&row).is_null());
        self.has_steps && serde_json::from_str(input.as_json()).is_ok_and(has_all)
    }

    /// `None` if every expected cell of `input` is blank, or is for a step that passed it over.
    pub(super) fn judge(&mut self, input: &RowInput, answer: Option<&Value>) -> Option<bool> {
        let mut verdict = None;
        let columns =
            self.has_steps.then(|| serde_json::from_str::<Value>(input.as_json()).unwrap_or_default());
        for (at, expectation) in self.expectations.iter().enumerate() {
            let step = self.conditional.get(at).and_then(Option::as_ref);
            if step.and_then(|step| columns.as_ref()?.get(step)).is_some_and(Value::is_null) {
                continue;
            }
            let Some(expected) = input.text(&expectation.column).filter(|cell| !cell.is_empty()) else {
                continue;
            };
            let answered = answer.map(|answer| {
                expectation.part_of(expectation.field.as_ref().and(columns.as_ref()).unwrap_or(answer))
            });
            let is =
                |cell: &String| answered.is_some_and(|answered| is_expected(answered, cell, &self.codes));
            let is_right = is(&expected)
                || (!self.codes.contains(expected.trim())
                    && input.unformatted(&expectation.column).iter().any(is));
            verdict = Some(is_right && verdict != Some(false));
            if let Some(answered) = answered.filter(|_| !is_right) {
                let confusion = Confusion {
                    column: expectation.column.clone(),
                    expected: one_line(&expected, MAX_LABEL_WIDTH),
                    answered: one_line(&of_value(answered), MAX_LABEL_WIDTH),
                };
                if self.confusions.len() < MAX_CONFUSIONS || self.confusions.contains_key(&confusion) {
                    *self.confusions.entry(confusion).or_default() += 1;
                }
            }
        }
        verdict
    }

    /// Of the rows so far.
    pub fn score(&self) -> Score {
        let mut confusions = Vec::from_iter(self.confusions.clone());
        confusions.sort_unstable_by(|(a, m), (b, n)| (Reverse(m), a).cmp(&(Reverse(n), b)));
        Score { confusions, ..self.score.clone() }
    }
}
