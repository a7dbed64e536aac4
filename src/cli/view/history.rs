//! What the loom holds, for people.

use std::{collections::BTreeMap, time::SystemTime};

use console::Alignment::{Left, Right};
use convoke::{BatchSummary, Entry, History, RunSummary, Usage};
use jiff::ZonedDateTime;

use super::{screen, text, tree::Tree};

/// A narrower table leaves out the start and the agent, to keep room for the work.
const FULL_TABLE_WIDTH: usize = 110;
/// For work that has ended with answers, and with a warning about them.
const DOUBTFUL: &str = "doubtful";

pub fn table(entries: &[Entry]) -> String {
    let row = |id: &str, at: Option<SystemTime>, agent: &str, status: &str, usage: &Usage, work: String| {
        let (at, agent) = (at.map(when).unwrap_or_default(), text::line(agent, 24));
        [id.to_owned(), at, agent, status.to_owned(), text::tokens(usage), text::cost(usage), work]
    };
    let rows = entries.iter().filter_map(|entry| match entry {
        Entry::Run(run @ RunSummary { result, .. }) => {
            let work = text::intent(&run.intent, 200);
            Some(row(
                result.run_id.as_str(),
                run.started_at,
                &run.agent,
                run_status(run),
                &result.usage,
                work,
            ))
        }
        Entry::Batch(batch @ BatchSummary { tally, .. }) => {
            let work = format!("batch {}: {}", text::line(&batch.label, 60), super::batch::tally(tally));
            Some(row(
                batch.id.as_str(),
                Some(batch.started_at),
                &batch.agent,
                batch_word(batch),
                &tally.usage,
                work,
            ))
        }
        _ => None,
    });
    let head = ["ID", "STARTED", "AGENT", "STATUS", "TOKENS", "COST", "WORK"].map(text::strong);
    let mut rows: Vec<_> = [head].into_iter().chain(rows).collect();
    let width = screen::page_width();
    if width < FULL_TABLE_WIDTH {
        for [_, at, agent, ..] in &mut rows {
            at.clear();
            agent.clear();
        }
    }
    let lines = text::columns(&rows, [Left, Left, Left, Left, Right, Right, Left]);
    lines.iter().map(|line| console::truncate_str(line, width, "…")).collect::<Vec<_>>().join("\n")
}

/// A run and everything below it, the top one first.
pub fn run(runs: &[RunSummary], history: Option<&History>) -> String {
    let Some(top @ RunSummary { result, .. }) = runs.first() else { return String::new() };
    let tree = Tree::of(runs);
    let mut lines = vec![text::list([
        format!("run {} {}", text::strong(&result.run_id), run_status(top)),
        top.started_at.map(|at| format!("started {}", when(at))).unwrap_or_default(),
        text::counted(result.turns.into(), "turn"),
        result.model.as_ref().map(|model| format!("by {}", text::line(model, 80))).unwrap_or_default(),
        result.trace_id.as_ref().map(|id| format!("trace {}", text::line(id, 40))).unwrap_or_default(),
    ])];
    lines.extend(top.forked_from.as_ref().map(|(run, turn)| format!("Forked from {run} after turn {turn}")));
    lines.extend(result.reused_from.as_ref().map(|run| format!("Its answer is reused from {run}")));
    lines.extend(history.into_iter().flat_map(earlier_messages));
    lines.extend(tree.lines(usize::MAX, screen::page_width()));
    lines.extend(tree.children());
    lines.extend(super::run::tool_errors(result));
    lines.extend(fallbacks(runs));
    lines.extend(messages(runs));
    lines.extend(
        result.waiting.as_ref().map(|waiting| format!("Waiting: {}", text::line(&waiting.detail, 500))),
    );
    lines.extend(tree.causes.lines("as in", None));
    lines.extend(text::cause(result).map(|cause| format!("{} {cause}", text::bad("The run stopped:"))));
    lines.extend(result.warning.as_deref().map(text::warning));
    lines.extend(
        Some(result.text())
            .filter(|answer| !answer.is_empty())
            .map(|answer| format!("\n{}", text::clean(&answer))),
    );
    lines.join("\n")
}

fn earlier_messages(history: &History) -> impl Iterator<Item = String> {
    let instructions = history.instructions.as_deref().map(|said| ("system", said));
    let messages = history.messages.iter().map(|remark| (remark.role(), remark.text()));
    let width = screen::page_width().saturating_sub("  assistant: ".len());
    let lines = instructions.into_iter().chain(messages);
    let lines = lines.map(move |(role, said)| text::faint(format!("  {role}: {}", text::line(said, width))));
    ["Its client sent before the intent:".to_owned()].into_iter().chain(lines)
}

fn messages(runs: &[RunSummary]) -> impl Iterator<Item = String> {
    runs.iter().flat_map(|run| {
        run.messages.iter().map(|message| {
            let (to, from) = (text::intent(&run.intent, 30), text::line(&message.from.to_string(), 80));
            format!("Message to “{to}” from {from}: {}", text::line(&message.text, 200))
        })
    })
}

fn fallbacks(runs: &[RunSummary]) -> impl Iterator<Item = String> {
    let mut counts = BTreeMap::new();
    for model in runs.iter().flat_map(|run| &run.fallbacks) {
        *counts.entry(model).or_insert(0) += 1;
    }
    counts.into_iter().map(|(model, runs)| {
        format!("The fallback model {} answered in {}", text::line(model, 80), text::counted(runs, "run"))
    })
}

pub fn batch(batch: &BatchSummary) -> String {
    let took = batch.ended_at.and_then(|ended| ended.duration_since(batch.started_at).ok());
    let facts = [
        ("Input", Some(text::line(&batch.label, 200))),
        ("Agent", Some(text::line(&batch.agent, 80))),
        ("Rows", Some(super::batch::tally(&batch.tally))),
        ("Spent", Some(text::usage(&batch.tally.usage))),
        ("Budget", super::plan::budget(batch.budget)),
        ("Last started", Some(when(batch.started_at))),
        ("Took", took.map(text::time)),
    ];
    let facts: Vec<_> =
        facts.into_iter().filter_map(|(name, fact)| Some([format!("  {name}"), fact?])).collect();
    let head = format!("batch {} {}", text::strong(&batch.id), batch_word(batch));
    let warnings = batch.warnings.iter().map(|warning| text::warning(warning));
    Vec::from_iter([head].into_iter().chain(text::columns(&facts, [Left, Left])).chain(warnings)).join("\n")
}

fn run_status(run: &RunSummary) -> &'static str {
    match run {
        RunSummary { is_interrupted: true, .. } => "interrupted",
        RunSummary { result, .. } if result.warning.is_some() => DOUBTFUL,
        RunSummary { result, .. } => text::status(result),
    }
}

fn batch_word(batch: &BatchSummary) -> &'static str {
    match batch_status(batch) {
        "terminated" if batch.warnings.is_empty() => "done",
        "terminated" => DOUBTFUL,
        "unfinished" if batch.is_cancelled => "cancelled",
        "unfinished" if batch.is_in_jobs => "waiting",
        other => other,
    }
}

pub(super) fn batch_status(batch: &BatchSummary) -> &'static str {
    match batch {
        BatchSummary { is_running: true, .. } => "running",
        BatchSummary { tally, .. } if tally.is_done() => "terminated",
        _ => "unfinished",
    }
}

fn when(at: SystemTime) -> String {
    ZonedDateTime::try_from(at).map(|at| at.strftime("%Y-%m-%d %H:%M").to_string()).unwrap_or_default()
}
