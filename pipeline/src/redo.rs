//! Choosing the rows of a batch to run afresh.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

use convoke_actors::Agent;
use convoke_domain::{RunResult, Status};
use convoke_rows::{Expression, Input, JinjaError, RowInput};
use convoke_supervisor::BatchPlan;
use serde_json::{Map, Value, json, value::to_raw_value};

use crate::Error;

/// The rows to run afresh. All the others keep what they have, also under another prompt or model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Redo {
    /// Those with these indices, from 0.
    Rows(Vec<u64>),
    /// Those that have ended and of which this Jinja expression is true. It sees the row's columns, its result's fields
    /// such as `status` and `result`, and the fields of its answer. `input` has the columns that those hide.
    Where(String),
}

impl Redo {
    pub(crate) async fn apply(
        &self,
        mut plan: BatchPlan,
        input: &Input,
        step: (Option<&str>, &Agent),
    ) -> Result<BatchPlan, Error> {
        let (request, mut indices) = match self {
            Self::Rows(indices) => (None, indices.clone()),
            Self::Where(source) => (Some(source.clone()), matching(source, &mut plan, input, step).await?),
        };
        indices.sort_unstable();
        indices.dedup();
        Ok(plan.redo(&request.unwrap_or_else(|| format!("{indices:?}")), &indices).await?)
    }
}

/// Turns a [`Redo`] about the rows that come out of a step into one about those that its batch asks about.
pub(crate) struct Renumbering {
    wanted: BTreeSet<u64>,
    redo: Option<Redo>,
    rows: u64,
}

impl Renumbering {
    pub(crate) fn new(redo: Option<&Redo>) -> Self {
        match redo {
            Some(Redo::Rows(indices)) => Self {
                wanted: indices.iter().copied().collect(),
                redo: Some(Redo::Rows(Vec::new())),
                rows: 0,
            },
            redo => Self { wanted: BTreeSet::new(), redo: redo.cloned(), rows: 0 },
        }
    }

    /// Takes in the next row, for which the batch has the rows at `asked`.
    pub(crate) fn add(&mut self, asked: Range<u64>) {
        if let (true, Some(Redo::Rows(indices))) = (self.wanted.remove(&self.rows), &mut self.redo) {
            indices.extend(asked);
        }
        self.rows += 1;
    }

    /// If it `has_all_rows`, an index beyond them is an error.
    pub(crate) fn finish(self, has_all_rows: bool) -> Result<Option<Redo>, convoke_supervisor::Error> {
        match self.wanted.first().filter(|_| has_all_rows) {
            Some(&index) => Err(convoke_supervisor::Error::NoSuchRow { index, rows: self.rows }),
            None => Ok(self.redo),
        }
    }
}

async fn matching(
    source: &str,
    plan: &mut BatchPlan,
    input: &Input,
    step: (Option<&str>, &Agent),
) -> Result<Vec<u64>, Error> {
    let mut condition = Expression::new(source).map_err(|error| Error::Redo { index: None, error })?;
    // `status != "done"` would be true of every row, and buy them all again.
    if condition.columns().iter().any(|name| name == "status")
        && ["\"done\"", "'done'"].iter().any(|done| source.contains(done))
        && !source.contains("input")
    {
        return Err(Error::StatusIsNeverDone);
    }
    let (mut chosen, mut results) = (Vec::new(), VecDeque::new());
    for (index, row) in (0..).zip(input.inputs()) {
        if results.is_empty() {
            results = plan.results_from(index).await?.into();
        }
        let (row, Some(result)) = (row?, results.pop_front()) else { break };
        if matches!(result.status, Status::Pending | Status::Skipped) {
            continue;
        }
        match beside(&row, index, &result, step, condition.columns()).and_then(|row| condition.is_true(&row))
        {
            Ok(is_true) => chosen.extend(is_true.then_some(index)),
            // An expression about the answer is not true of a row that has none.
            Err(_) if !result.is_terminated() => {}
            Err(error) => return Err(Error::Redo { index: Some(index), error }),
        }
    }
    Ok(chosen)
}

/// `row` with those fields of its result that are among `names`.
fn beside(
    row: &RowInput,
    index: u64,
    result: &RunResult,
    (id, agent): (Option<&str>, &Agent),
    names: &[String],
) -> Result<RowInput, JinjaError> {
    let columns: Map<String, Value> = serde_json::from_str(row.as_json()).unwrap_or_default();
    let fields = json!(result);
    let field = |name: &str| match name {
        _ if id == Some(name) => Some(result.result.clone()),
        "index" if !columns.contains_key(name) => Some(json!(index)),
        "line" if !columns.contains_key(name) => Some(json!(row.line())),
        "input" if !columns.contains_key(name) => Some(json!(columns)),
        "warning" | "detail" => Some(fields[name].clone()),
        _ if let Some(field) = fields.get(name) => Some(field.clone()),
        _ if columns.contains_key(name) => None,
        // As a table has them.
        _ if let Some(column) = name.strip_prefix("input_").and_then(|name| columns.get(name)) => {
            Some(column.clone())
        }
        "input_tokens" | "output_tokens" | "cost_usd" => Some(fields["usage"][name].clone()),
        _ => {
            let is_in_schema =
                agent.output_schema().is_some_and(|schema| schema["properties"].get(name).is_some());
            result.result.get(name).cloned().or(is_in_schema.then_some(Value::Null))
        }
    };
    let added =
        Vec::from_iter(names.iter().filter_map(|name| Some((name, to_raw_value(&field(name)?).ok()?))));
    row.with(added.iter().map(|(name, value)| (name.as_str(), &**value)))
}
