//! What a batch will cost, what it has cost, and what was saved.

use convoke::{Basis, Cost, Estimate, Saving, Tally, Tier};

use super::text;

pub fn estimate(Estimate { rows, usage, costs, basis, .. }: &Estimate) -> String {
    if *rows == 0 {
        return "No row is left to pay for.".to_owned();
    }
    let tokens = format!(
        "{} input and {} output tokens",
        text::count(usage.input_tokens),
        text::count(usage.output_tokens)
    );
    let mut lines = vec![format!("Estimate for {}: {tokens}", text::counted(*rows, "row"))];
    match costs.as_slice() {
        [] => lines[0] += "; pass --price INPUT,OUTPUT for the cost.",
        [(Tier::Standard, cost)] => lines[0] += &format!(", about {cost}."),
        costs => lines.extend(costs.iter().map(|(tier, cost)| format!("  --tier {tier:8}  about {cost}"))),
    }
    lines.push(match *basis {
        Basis::Trial { rows, is_outdated, margin } => {
            let when = if is_outdated { " before the agent changed" } else { "" };
            let margin = match (margin * 100.0).round() {
                _ if rows < 5 => ", which is too few to be sure".to_owned(),
                percent @ 1.0.. => format!(", give or take {percent}%"),
                _ => String::new(),
            };
            format!("That goes by {} that finished{when}{margin}.", text::counted(rows, "row"))
        }
        Basis::Guess { reply_tokens } => format!(
            "That supposes one reply of {reply_tokens} tokens for each row. Tools, children and reasoning add to it: \
             run with --limit 20, and the next estimate goes by those rows."
        ),
        _ => String::new(),
    });
    lines.join("\n")
}

/// The summary's lines about money.
pub fn summary(tally: &Tally) -> Vec<String> {
    let Tally { usage, latest, .. } = tally;
    let spent = match latest.total_tokens() {
        now if now == usage.total_tokens() => text::usage(usage),
        0 => format!("nothing by this command; {} by the batch in all", text::usage(usage)),
        _ => format!("{} by this command; {} by the batch in all", text::usage(latest), text::usage(usage)),
    };
    let lines = [("Spent", spent), ("May also have been billed", unreported(tally)), ("Saved", saved(tally))];
    let lines = lines.into_iter().filter(|(_, figures)| !figures.is_empty());
    lines.map(|(heading, figures)| format!("  {heading}: {figures}")).collect()
}

fn unreported(Tally { usage, unsettled, .. }: &Tally) -> String {
    let calls = match usage.unreported_calls {
        0 if unsettled.tokens == 0 => return String::new(),
        0 => "calls".to_owned(),
        calls => format!("up to {}", text::counted(calls.into(), "call")),
    };
    let held = match (unsettled.tokens, unsettled.cost.nanos()) {
        (0, _) => String::new(),
        (tokens, 0) => format!("; the budget holds {} for that", text::counted(tokens, "token")),
        _ => format!("; the budget holds {} for that", unsettled.cost),
    };
    format!("{calls} whose usage is not known{held}")
}

fn saved(Tally { usage, reused, .. }: &Tally) -> String {
    let dollars = |saving: Saving| Cost::from_nanos(saving.nanos().unsigned_abs());
    let saved = usage.saved;
    let tier = match saved.tier_usd.nanos() {
        1.. => format!("{} by the tier", dollars(saved.tier_usd)),
        _ => String::new(),
    };
    let cache = match (saved.cache_usd.nanos(), usage.cached_tokens) {
        (1.., _) => format!("{} by the prompt cache", dollars(saved.cache_usd)),
        (..0, _) => {
            format!("nothing by the prompt cache, whose writes cost {} more", dollars(saved.cache_usd))
        }
        (0, tokens) => text::if_any(tokens, "tokens read from the prompt cache"),
    };
    let reuse = match (saved.reuse_usd.nanos(), *reused) {
        (_, 0) => String::new(),
        (0, rows) => format!("the calls of {} by reuse", text::counted(rows, "row")),
        (_, rows) => {
            format!("{} by reusing answers for {}", dollars(saved.reuse_usd), text::counted(rows, "row"))
        }
    };
    text::list([tier, cache, reuse])
}
