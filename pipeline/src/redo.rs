//! Choosing the rows of a batch to run afresh.

use std::collections::VecDeque;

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
        agent: &Agent,
    ) -> Result<BatchPlan, Error> {
        let (request, mut indices) = match self {
            Self::Rows(indices) => (None, indices.clone()),
            Self::Where(source) => (Some(source.clone()), matching(source, &mut plan, input, agent).await?),
        };
        indices.sort_unstable();
        indices.dedup();
        Ok(plan.redo(&request.unwrap_or_else(|| format!("{indices:?}")), &indices).await?)
    }
}

async fn matching(
    source: &str,
    plan: &mut BatchPlan,
    input: &Input,
    agent: &Agent,
) -> Result<Vec<u64>, Error> {
    let mut condition = Expression::new(source).map_err(|error| Error::Redo { index: None, error })?;
    let (mut chosen, mut results) = (Vec::new(), VecDeque::new());
    for (index, row) in (0..).zip(input.inputs()) {
        if results.is_empty() {
            results = plan.results_from(index).await?.into();
        }
        let (row, Some(result)) = (row?, results.pop_front()) else { break };
        if matches!(result.status, Status::Pending | Status::Skipped) {
            continue;
        }
        match beside(&row, index, &result, agent, condition.columns()).and_then(|row| condition.is_true(&row))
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
    agent: &Agent,
    names: &[String],
) -> Result<RowInput, JinjaError> {
    let columns: Map<String, Value> = serde_json::from_str(row.as_json()).unwrap_or_default();
    let fields = json!(result);
    let field = |name: &str| match name {
        "index" if !columns.contains_key(name) => Some(json!(index)),
        "line" if !columns.contains_key(name) => Some(json!(row.line())),
        "input" if !columns.contains_key(name) => Some(json!(columns)),
        "warning" | "detail" => Some(fields[name].clone()),
        _ if let Some(field) = fields.get(name) => Some(field.clone()),
        _ if columns.contains_key(name) => None,
        // As a table has them.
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
