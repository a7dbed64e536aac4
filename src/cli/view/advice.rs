//! How to go on with work that is left.

use convoke::{BatchReport, BatchStop, Budget, Cost, Reason, RunResult, Status};

use super::{causes::Causes, text};

const NANOS_A_CENT: u64 = 10_000_000;

/// `command` makes a whole command line of its arguments.
pub fn for_run(result: &RunResult, command: impl Fn(String) -> String) -> Option<String> {
    let resume = |flags: &str| text::strong(command(format!("resume {}{flags}", result.run_id)));
    let raised =
        |flag, ward| format!("To go on, raise the budget (or the agent's `{ward}` ward): {}", resume(flag));
    Some(match (result.status, result.reason) {
        (Status::Running, _) if result.waiting.as_ref().is_some_and(|waiting| waiting.on.is_person()) => {
            return None;
        }
        (Status::Terminated, _) | (_, Some(Reason::ContentFilter)) => return None,
        (_, Some(Reason::MaxTotalTokens)) => raised(" --max-total-tokens N", "max_total_tokens"),
        (_, Some(Reason::MaxCostUsd)) => raised(" --max-cost DOLLARS", "max_cost_usd"),
        (_, Some(Reason::Length)) => {
            format!("To go on, raise the cap on a reply: {}", resume(" --max-tokens N"))
        }
        (_, Some(reason)) if let Some(limit) = limit(reason) => {
            format!("To go on, raise {limit}, then: {}", resume(""))
        }
        (Status::Failed, _) => format!("To try again from the last recorded turn: {}", resume("")),
        _ => format!("To go on: {}", resume("")),
    })
}

/// `again` says how to run the batch again with more flags.
pub fn for_batch(
    report: &BatchReport,
    budget: Budget,
    causes: &Causes,
    again: impl Fn(&str) -> String,
) -> Option<String> {
    let again = |flags: &str| text::strong(again(flags));
    Some(match &report.stopped {
        _ if report.is_success() => return None,
        _ if report.tally.is_done() => {
            "Mend the cause, and run the same command. If that reuses the answers, --fresh --yes runs every row again, side effects included.".to_owned()
        }
        Some(BatchStop::Budget(_)) => {
            let is_hit = |reason| causes.reasons().is_empty() || causes.reasons().contains(&reason);
            let tokens = budget.max_total_tokens.filter(|_| is_hit(Reason::MaxTotalTokens));
            let dollars = budget.max_cost_usd.filter(|_| is_hit(Reason::MaxCostUsd));
            // Twice as much, or enough for the call that did not fit.
            let raised = |limit: u64, needed: u64| limit.saturating_add(limit.max(needed));
            let cents = |cost: Cost| raised(cost.nanos(), report.refused.cost.nanos()).div_ceil(NANOS_A_CENT).max(1);
            let flags = [
                tokens.map(|tokens| format!(" --max-total-tokens {}", raised(tokens, report.refused.tokens).max(10_000))),
                dollars.map(|cost| format!(" --max-cost {}", cents(cost) as f64 / 100.0)),
            ];
            format!(
                "To go on with a larger budget: {}",
                again(&flags.into_iter().flatten().collect::<String>())
            )
        }
        Some(BatchStop::Provider(_)) => format!("Once that is mended, go on with: {}", again("")),
        Some(BatchStop::NoAnswers(_)) => match causes.reasons().iter().copied().find_map(limit) {
            Some(limit) => format!("To go on, raise {limit}, then: {}", again("")),
            None => {
                format!("Mend that, or if only those rows are at fault, go on with the rest: {}", again(""))
            }
        },
        Some(BatchStop::MissingRows { rows, .. }) => format!(
            "To go on without those rows, add --allow-failed {rows} to the batch command. To try them again: {}",
            again("")
        ),
        Some(_) => format!("To go on: {}", again("")),
        None => {
            let limits: Vec<_> = causes.reasons().iter().copied().filter_map(limit).collect();
            match (limits.is_empty(), report.tally.failed) {
                (true, 0) if causes.reasons() == [Reason::ContentFilter] || report.waiting > 0 => return None,
                (true, _) => format!("To try only those rows again: {}", again("")),
                (false, _) => {
                    format!("To go on with those rows, raise {}, then: {}", limits.join(" and "), again(""))
                }
            }
        }
    })
}

/// For a batch whose input can't be read again.
pub fn same_command(was_fresh: bool, flags: &str) -> String {
    let without = if was_fresh { ", without --fresh" } else { "" };
    let with = if flags.is_empty() { "" } else { ", with" };
    format!("run the same command again{without}{with}{flags}")
}

/// The setting that must rise before work that `reason` stopped can go on.
fn limit(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::MaxTurns => Some("the agent's `max_turns` ward"),
        Reason::MaxTotalTokens => Some("the agent's `max_total_tokens` ward"),
        Reason::MaxCostUsd => Some("the agent's `max_cost_usd` ward"),
        Reason::Length => Some("the model's `max_tokens` (or add --max-tokens N)"),
        Reason::PromptCut => Some("the context length of the model's server"),
        _ => None,
    }
}
