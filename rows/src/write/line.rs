//! A row beside its result, as one JSON object. Every format is made from this.

use convoke_domain::{Descendants, Reason, RunId, RunResult, Status, Usage, Waiting};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::RowInput;

/// How the first row's object begins.
pub(super) const OPENING: &str = r#"{"index":0,"input":{"#;

#[derive(Serialize)]
struct Line<'a> {
    index: usize,
    input: &'a RawValue,
    line: Option<u64>,
    status: Status,
    result: &'a Value,
    reason: Option<Reason>,
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'a str>,
    model: Option<&'a str>,
    descendants: Descendants,
    tool_errors: u64,
    waiting: Option<&'a Waiting>,
    turns: u32,
    usage: &'a Usage,
    run_id: Option<&'a RunId>,
    trace_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reused_from: Option<&'a RunId>,
}

pub(super) fn json(index: usize, input: &RowInput, result: &RunResult) -> serde_json::Result<String> {
    let has_run = !matches!(result.status, Status::Pending | Status::Skipped);
    serde_json::to_string(&Line {
        index,
        input: serde_json::from_str(input.as_json())?,
        line: input.line(),
        status: result.status,
        result: &result.result,
        reason: result.reason,
        error: result.error.as_deref(),
        detail: result.detail.as_deref(),
        warning: result.warning.as_deref(),
        model: result.model.as_deref(),
        descendants: result.descendants,
        tool_errors: result.tool_errors,
        waiting: result.waiting.as_ref(),
        turns: result.turns,
        usage: &result.usage,
        run_id: has_run.then_some(&result.run_id),
        trace_id: result.trace_id.as_deref(),
        diff: result.diff.as_deref(),
        reused_from: result.reused_from.as_ref(),
    })
}
