//! What the loom holds, for programs.

use std::{iter::Peekable, slice, time::SystemTime};

use convoke::{BatchSummary, Entry, History, RunResult, RunSummary};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Serialize)]
pub struct Run<'a> {
    kind: &'static str,
    #[serde(flatten)]
    result: &'a RunResult,
    agent: &'a str,
    intent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<&'a History>,
    interrupted: bool,
    started_at: Option<String>,
    ended_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forked_from: Option<Value>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    fallbacks: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    messages: &'a [convoke::InboxMessage],
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<Vec<Run<'a>>>,
}

pub fn entry(entry: &Entry) -> Option<Value> {
    match entry {
        Entry::Run(summary) => Some(json!(run(summary))),
        Entry::Batch(summary) => Some(batch(summary)),
        _ => None,
    }
}

/// The first of `runs`, with the rest nested below it.
pub fn tree<'a>(runs: &'a [RunSummary], history: Option<&'a History>) -> Option<Run<'a>> {
    let (top, below) = runs.split_first()?;
    Some(Run { history, ..nested(top, &mut below.iter().peekable()) })
}

pub fn batch(batch: &BatchSummary) -> Value {
    let tally = &batch.tally;
    json!({
        "kind": "batch",
        "batch_id": batch.id,
        "status": super::history::batch_status(batch),
        "label": batch.label,
        "agent": batch.agent,
        "rows": tally.rows,
        "terminated": tally.terminated,
        "truncated": tally.truncated,
        "failed": tally.failed,
        "skipped": tally.skipped,
        "pending": tally.pending(),
        "warnings": batch.warnings,
        "usage": tally.usage,
        "latest_usage": tally.latest,
        "budget": batch.budget,
        "started_at": timestamp(batch.started_at),
        "ended_at": batch.ended_at.and_then(timestamp),
    })
}

fn nested<'a>(parent: &'a RunSummary, rest: &mut Peekable<slice::Iter<'a, RunSummary>>) -> Run<'a> {
    let is_child = |next: &&RunSummary| next.result.run_id.parent().as_ref() == Some(&parent.result.run_id);
    let children = std::iter::from_fn(|| rest.next_if(is_child).map(|child| nested(child, rest)));
    Run { children: Some(children.collect()), ..run(parent) }
}

fn run(summary: &RunSummary) -> Run<'_> {
    Run {
        kind: "run",
        result: &summary.result,
        agent: &summary.agent,
        intent: &summary.intent,
        history: None,
        interrupted: summary.is_interrupted,
        started_at: summary.started_at.and_then(timestamp),
        ended_at: summary.ended_at.and_then(timestamp),
        forked_from: summary.forked_from.as_ref().map(|(run, turn)| json!({ "run_id": run, "turn": turn })),
        fallbacks: &summary.fallbacks,
        messages: &summary.messages,
        children: None,
    }
}

pub(super) fn timestamp(at: SystemTime) -> Option<String> {
    Timestamp::try_from(at).ok().map(|at| at.to_string())
}
