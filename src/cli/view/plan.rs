//! What a batch is about to do.

use std::io;

use convoke::{Agent, BatchPlan, Budget, Usage};
use convoke_rows::Input;

use super::text;

const INTENTS_SHOWN: usize = 3;
const INTENT_WIDTH: usize = 600;
/// Near enough for English. Other scripts take more tokens.
const BYTES_PER_TOKEN: u64 = 4;
/// What the estimate supposes a reply to be.
const REPLY_TOKENS: u64 = 200;

pub fn opening(plan: &BatchPlan, agent: &Agent, skipped: u64) -> String {
    let model = text::line(&agent.model().settings().name, 80);
    text::list([
        format!(
            "{} for {} on {model}",
            text::counted(plan.rows(), "row"),
            text::strong(text::line(agent.id(), 80))
        ),
        text::if_any(skipped, "skipped with nothing to ask"),
        text::if_any(plan.reused(), "already done"),
        text::if_any(plan.cut_short(), "cut short before"),
        budget(plan.budget()).map(|budget| format!("within {budget}")).unwrap_or_default(),
    ])
}

/// Such as `40,000 tokens and $2.00`.
pub fn budget(budget: Budget) -> Option<String> {
    let tokens = budget.max_total_tokens.map(|tokens| text::counted(tokens, "token"));
    let dollars = budget.max_cost_usd.map(|cost| cost.to_string());
    tokens.into_iter().chain(dollars).reduce(|tokens, dollars| format!("{tokens} and {dollars}"))
}

/// Which finished rows a change has outdated, if any, and whether they are `kept`.
pub fn outdated(plan: &BatchPlan, kept: bool) -> Option<String> {
    (plan.outdated() > 0).then(|| {
        let fate = if kept { "will be kept, in spite of" } else { "will be paid for again, because of" };
        let rows = text::counted(plan.outdated(), "finished row");
        format!("{rows} {fate} a change to {}", plan.changes().join(" and "))
    })
}

pub fn dry_run(plan: &BatchPlan, agent: &Agent, keeps: bool, input: &Input) -> io::Result<String> {
    let mut lines = vec![opening(plan, agent, input.skipped() as u64), String::new()];
    let (mut asked, mut bytes) = (0, 0);
    for (index, intent) in input.intents().enumerate() {
        let Some(intent) = intent? else { continue };
        (asked, bytes) = (asked + 1, bytes + intent.len() as u64);
        if asked <= INTENTS_SHOWN {
            let shown =
                text::clean(convoke_domain::text::prefix(&intent, INTENT_WIDTH)).replace('\n', "\n   ");
            let cut = if intent.len() > INTENT_WIDTH { "…" } else { "" };
            lines.push(format!("{}  {shown}{cut}", text::faint(index)));
        }
    }
    lines.push(String::new());
    lines.extend(outdated(plan, keeps).map(|notice| format!("{}.", text::clean(&notice))));
    lines.extend(plan.check().err().map(|refusal| text::clean(&format!("It would be refused: {refusal}."))));
    lines.push(estimate((asked as u64).saturating_sub(plan.reused()), agent, bytes / asked.max(1) as u64));
    lines.push("No model was called.".to_owned());
    Ok(lines.join("\n"))
}

fn estimate(due: u64, agent: &Agent, intent_bytes: u64) -> String {
    let identity = agent.identity().1;
    let shared = identity.system_message.as_deref().map_or(0, str::len)
        + serde_json::json!(agent.tools()).to_string().len();
    let settings = agent.model().settings();
    let reply = settings.max_tokens.map_or(REPLY_TOKENS, |most| REPLY_TOKENS.min(most.into()));
    let usage = Usage::new(due * (intent_bytes + shared as u64).div_ceil(BYTES_PER_TOKEN), due * reply);
    let cost = settings.price.map_or_else(
        || "; pass --price INPUT,OUTPUT for the cost".to_owned(),
        |price| format!(", about {}", price.of(&usage)),
    );
    format!(
        "Estimate for {}: {} input and {} output tokens{cost}.\n\
         That supposes one reply of {reply} tokens for each row. Tools, children and reasoning add to it; \
         --limit 20 measures it.",
        text::counted(due, "row"),
        text::count(usage.input_tokens),
        text::count(usage.output_tokens),
    )
}
