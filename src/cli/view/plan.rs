//! What a batch is about to do.

use convoke::{
    Budget,
    pipeline::{Error, Plan, StepPlan},
};

use super::{bill, cascade, text};

const INTENTS_SHOWN: usize = 3;
const INTENT_WIDTH: usize = 600;

pub fn opening(plan: &Plan) -> String {
    let within = budget(plan.budget()).map(|budget| format!("within {budget}"));
    let later =
        Some(plan.later_steps().join(", ")).filter(|ids| !ids.is_empty()).map(|ids| format!("then {ids}"));
    let steps = Vec::from_iter(plan.steps().iter().map(step).chain(later)).join("; ");
    text::list(
        [if steps.is_empty() { "No row needs an agent".to_owned() } else { steps }].into_iter().chain(within),
    )
}

fn step(step: &StepPlan) -> String {
    let (batch, agent) = (step.batch(), step.agent());
    let model = text::line(&agent.model().settings().name, 80);
    text::list([
        format!(
            "{}{} for {} on {model}",
            heading(step),
            text::counted(batch.rows(), "row"),
            text::strong(text::line(agent.id(), 80))
        ),
        text::if_any(step.skipped(), "skipped with nothing to ask"),
        text::if_any(batch.reused() - batch.borrowed(), "already done"),
        text::if_any(batch.borrowed(), "answered in other batches"),
        text::if_any(batch.shared(), "sharing an earlier row's answer"),
        if batch.is_redo() { format!("{} to redo", text::count(batch.due())) } else { String::new() },
        text::if_any(batch.held(), "left as they are, with no answer"),
        text::if_any(batch.cut_short(), "cut short before"),
    ])
}

/// What comes before a line about one step of a pipeline.
fn heading(step: &StepPlan) -> String {
    step.id().map(|id| format!("{id}: ")).unwrap_or_default()
}

/// Such as `40,000 tokens and $2.00`.
pub fn budget(budget: Budget) -> Option<String> {
    let tokens = budget.max_total_tokens.map(|tokens| text::counted(tokens, "token"));
    let dollars = budget.max_cost_usd.map(|cost| cost.to_string());
    tokens.into_iter().chain(dollars).reduce(|tokens, dollars| format!("{tokens} and {dollars}"))
}

/// How many rows `--dedupe` would save, if any.
pub fn duplicates(plan: &Plan) -> Option<String> {
    let rows =
        plan.steps().iter().filter(|step| !step.is_cascaded()).map(|step| step.batch().duplicates()).sum();
    let verb = if rows == 1 { "repeats" } else { "repeat" };
    (rows > 0).then(|| {
        format!(
            "note: {} {verb} an earlier row's intent; with --dedupe, each intent is paid for once",
            text::counted(rows, "row")
        )
    })
}

/// Which rows another batch has already bought and not yet collected, if any.
pub fn bought_elsewhere(plan: &Plan) -> Option<String> {
    let overlap = plan.steps().iter().find_map(|step| step.batch().bought_elsewhere())?;
    Some(format!(
        "{} will be paid for both here and in batch {}, which has yet to collect its provider's job",
        text::counted(overlap.rows, "row"),
        overlap.batch.group_or_self()
    ))
}

/// Which finished rows a change has outdated, if any, and whether they are `kept`.
pub fn outdated(plan: &Plan, kept: bool) -> Option<String> {
    let fate = if kept { "will be kept, in spite of" } else { "will be paid for again, because of" };
    let steps = plan.steps().iter().filter(|step| step.batch().outdated() > 0 && !step.batch().is_redo());
    let notices = steps.map(|step| {
        let (all, in_jobs) = (step.batch().outdated(), step.batch().outdated_in_jobs());
        let rows = match in_jobs {
            0 => text::counted(all, "finished row"),
            _ => format!("{} ({} still at the provider)", text::counted(all, "row"), text::count(in_jobs)),
        };
        let place = step.id().map(|id| format!("in `{id}`, ")).unwrap_or_default();
        format!("{place}{rows} {fate} a change to {}", step.batch().changes().join(" and "))
    });
    notices.reduce(|earlier, notice| format!("{earlier}; {notice}"))
}

pub async fn dry_run(plan: &Plan, keeps: bool) -> Result<String, Error> {
    let mut lines = vec![opening(plan), String::new()];
    for step in plan.steps() {
        lines.extend(first_intents(step)?);
        lines.push(String::new());
    }
    lines.extend(duplicates(plan));
    let notices =
        outdated(plan, keeps).into_iter().chain(bought_elsewhere(plan).filter(|_| plan.check().is_ok()));
    lines.extend(notices.map(|notice| format!("{}.", text::clean(&notice))));
    lines.extend(plan.check().err().map(|refusal| text::clean(&format!("It would be refused: {refusal}."))));
    for step in plan.steps() {
        lines.push(heading(step) + &bill::estimate(&step.estimate().await?));
        lines.extend(step.is_cascaded().then(|| {
            "That is without the cascade. Its saving is known only once its sample has run.".to_owned()
        }));
    }
    let unknown = |id| format!("{id}: No estimate yet for the rows that depend on those answers.");
    lines.extend(plan.later_steps().into_iter().map(unknown));
    lines.extend(cascade::outlook(plan));
    lines.push("No model was called.".to_owned());
    Ok(lines.join("\n"))
}

fn first_intents(step: &StepPlan) -> Result<Vec<String>, Error> {
    let asked = step.intents().enumerate().filter_map(|(index, intent)| Some((index, intent.transpose()?)));
    let line = |(index, intent): (usize, Result<String, Error>)| {
        let intent = intent?;
        let shown = text::clean(&intent[..intent.floor_char_boundary(INTENT_WIDTH)]).replace('\n', "\n   ");
        let cut = if intent.len() > INTENT_WIDTH { "…" } else { "" };
        Ok(format!("{}  {shown}{cut}", text::faint(format!("{}{index}", heading(step)))))
    };
    asked.take(INTENTS_SHOWN).map(line).collect()
}
