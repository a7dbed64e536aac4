//! What Python is told of a batch.

use convoke::{
    BatchReport, Convoke, Status,
    pipeline::{Plan, Row, Scorer, StepPlan, StepProgress},
};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::{error::Failure, outbox::Outbox};

const INTENTS_SHOWN: usize = 3;

/// A list and not an object, which Python reads several times faster. `_batch.Cells` names its items.
pub fn row(row: &Row, correct: Option<bool>, with_input: bool) -> serde_json::Result<Box<RawValue>> {
    let Row { input, run, step, .. } = row;
    let columns: Option<&RawValue> = with_input.then(|| serde_json::from_str(input.as_json())).transpose()?;
    let truncated = run.reason.map(|reason| match &run.detail {
        Some(detail) => format!("truncated ({reason}): {detail}"),
        None => format!("truncated ({reason})"),
    });
    let has_run = !matches!(run.status, Status::Pending | Status::Skipped);
    to_raw_value(&(
        input.line(),
        columns,
        run.status,
        &run.result,
        run.error.as_ref().or(truncated.as_ref()),
        correct,
        step,
        run.usage.input_tokens,
        run.usage.output_tokens,
        run.usage.cost_usd,
        &run.model,
        has_run.then_some(&run.run_id),
        &run.warning,
    ))
}

/// Warns of finished rows that a change has outdated, unless they are `kept`, and of a cascade that will not be tried.
pub fn plan(plan: &Plan, kept: bool, outbox: &Outbox) {
    if let Some(cascade) = plan.steps().first().and_then(StepPlan::cascade).filter(|it| it.declined.is_some())
    {
        let warning =
            format!("the cascade would cost more than it saves, so {} answers every row", cascade.dear);
        outbox.send("warning", warning);
    }
    for batch in plan.steps().iter().map(StepPlan::batch).filter(|batch| batch.outdated() > 0 && !kept) {
        let (rows, changes) = (batch.outdated(), batch.changes().join(" and "));
        let noun = if rows == 1 { "row" } else { "rows" };
        let warning =
            format!("{rows} finished {noun} will be paid for again, because of a change to {changes}");
        outbox.send("warning", warning);
    }
}

pub async fn estimate(plan: &Plan) -> Result<Value, Failure> {
    let mut steps = Vec::new();
    for step in plan.steps() {
        let intents = step.intents().filter_map(Result::transpose).take(INTENTS_SHOWN);
        let intents = intents.collect::<Result<Vec<_>, _>>()?;
        let estimate = step.estimate().await?;
        steps.push(json!({
            "intents": intents,
            "rows": estimate.rows,
            "usage": estimate.usage,
            "costs": estimate.costs,
        }));
    }
    Ok(json!({ "steps": steps, "later_steps": plan.later_steps() }))
}

pub fn progress(steps: &[StepProgress], convoke: &Convoke) -> Value {
    let step = |StepProgress { id, batch, skipped, .. }: &StepProgress| {
        json!({
            "id": id,
            "rows": batch.rows.saturating_sub(*skipped),
            "terminated": batch.terminated,
            "truncated": batch.truncated,
            "failed": batch.failed,
            "waiting": batch.waiting,
            "usage": batch.usage,
        })
    };
    json!({ "steps": Vec::from_iter(steps.iter().map(step)), "waits": waits(convoke) })
}

/// Why model calls are being held back.
pub fn waits(convoke: &Convoke) -> Vec<String> {
    convoke.waits().iter().map(|wait| convoke.redact(&wait.to_string()).into_owned()).collect()
}

pub fn ending(report: &BatchReport, steps: &[StepProgress], scorer: Option<&Scorer>) -> Value {
    let accuracy = scorer.map(|scorer| scorer.score().accuracy).filter(|accuracy| accuracy.scored > 0);
    let cascades = steps.iter().filter_map(|step| step.cascade.as_ref()).map(|cascade| {
        json!({
            "cheap": cascade.cheap,
            "dear": cascade.dear,
            "cheap_rows": cascade.cheap_rows,
            "dear_rows": cascade.dear_rows,
            "is_declined": cascade.declined.is_some(),
        })
    });
    json!({
        "tally": report.tally,
        "waiting": report.waiting,
        "stopped": report.stopped.as_ref().filter(|_| !report.tally.is_done()).map(ToString::to_string),
        "warnings": report.warnings,
        "accuracy": accuracy.map(|accuracy| json!([accuracy.share(), accuracy.interval()])),
        "cascades": Vec::from_iter(cascades),
    })
}
