//! Foreseeing what a batch's unanswered rows will cost.

use convoke_actors::Agent;
use convoke_domain::{Cost, Tier, Usage};
use convoke_loom::{Trial, TrialCall, TrialRow};

/// Near enough for English. Other scripts take more tokens.
const BYTES_PER_TOKEN: f64 = 4.0;
const SUPPOSED_REPLY_TOKENS: u64 = 200;
/// With fewer rows, a line through them says little.
const MIN_ROWS_FOR_A_TREND: usize = 5;
/// The share of the variance in tokens that the intents' lengths must explain.
const MIN_EXPLAINED: f64 = 0.5;

/// What the rows that have no answer yet are likely to cost.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The rows that would be paid for.
    pub rows: u64,
    /// Their tokens, those of their children included.
    pub usage: Usage,
    /// Their cost in each tier that the model has, dearest first. It is empty if a model has no price.
    pub costs: Vec<(Tier, Cost)>,
    /// What it rests on.
    pub basis: Basis,
}

/// What an [`Estimate`] rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Basis {
    /// No row has finished, so each is supposed to be one reply.
    Guess {
        /// The length of that reply.
        reply_tokens: u64,
    },
    /// The calls that finished rows made, at today's prices.
    Trial {
        /// How many rows were looked at.
        rows: u64,
        /// Whether they ran before a change to the agent.
        is_outdated: bool,
        /// Two standard errors of their mean, as a share of it. It is zero for one row.
        margin: f64,
    },
}

impl Estimate {
    /// For `rows` whose intents have `bytes` in all. The first of `agents` answers, and can reach the others.
    pub(super) fn new(agents: (&Agent, &[Agent]), rows: u64, bytes: u64, trial: Trial) -> Self {
        let (agent, mean_bytes) = (agents.0, bytes as f64 / rows.max(1) as f64);
        let (sample, basis) = match trial.rows.len() as u64 {
            0 => guess(agent, mean_bytes),
            rows => {
                let margin = margin(&trial.rows, agents);
                (trial.rows, Basis::Trial { rows, is_outdated: trial.is_outdated, margin })
            }
        };
        // The rest of the rows may be longer or shorter than those that were tried.
        let input = growth(&sample, mean_bytes, |usage| usage.input_tokens, 1.0 / BYTES_PER_TOKEN);
        let output = growth(&sample, mean_bytes, |usage| usage.output_tokens, 0.0);
        let calls = Vec::from_iter(sample.iter().flat_map(|row| &row.calls).map(|call| {
            let mut usage = call.usage;
            usage.input_tokens = (usage.input_tokens as f64 * input).round() as u64;
            usage.output_tokens = (usage.output_tokens as f64 * output).round() as u64;
            TrialCall { usage, child: call.child.clone() }
        }));
        let scale = |sum: f64| sum * rows as f64 / sample.len() as f64;
        let tokens =
            |of: fn(&Usage) -> u64| scale(calls.iter().map(|call| of(&call.usage) as f64).sum()) as u64;
        let cost = |tier| Some((tier, Cost::from_dollars(scale(dollars(&calls, agents, tier)?))));
        let tiers = Tier::ALL.into_iter().filter(|tier| agent.model().offers(*tier));
        Self {
            rows,
            usage: Usage::new(tokens(|usage| usage.input_tokens), tokens(|usage| usage.output_tokens)),
            costs: tiers.map(cost).collect::<Option<_>>().unwrap_or_default(),
            basis,
        }
    }
}

fn guess(agent: &Agent, intent_bytes: f64) -> (Vec<TrialRow>, Basis) {
    let identity = agent.identity().1;
    let shared = [&identity.system_message, &identity.context].into_iter().flatten().map(|text| text.len());
    let shared = shared.sum::<usize>() + serde_json::json!(agent.tools()).to_string().len();
    let cap = agent.model().settings().max_tokens.map_or(u64::MAX, u64::from);
    let reply_tokens = SUPPOSED_REPLY_TOKENS.min(cap);
    let usage = Usage::new(((intent_bytes + shared as f64) / BYTES_PER_TOKEN).ceil() as u64, reply_tokens);
    let row =
        TrialRow { intent_bytes: intent_bytes.round() as u64, calls: vec![TrialCall { child: None, usage }] };
    (vec![row], Basis::Guess { reply_tokens })
}

/// What `calls` would cost now, each by the model that its agent now has.
fn dollars(calls: &[TrialCall], (top, others): (&Agent, &[Agent]), tier: Tier) -> Option<f64> {
    let cost = |TrialCall { child, usage }: &TrialCall| {
        let model = others.iter().find(|other| Some(other.id()) == child.as_deref()).unwrap_or(top).model();
        let tier = if model.offers(tier) { tier } else { Tier::Standard };
        Some(model.settings().pricing()?.charge(*usage, tier).cost_usd?.dollars())
    };
    calls.iter().map(cost).sum()
}

fn margin(rows: &[TrialRow], agents: (&Agent, &[Agent])) -> f64 {
    let costs: Option<Vec<_>> = rows.iter().map(|row| dollars(&row.calls, agents, Tier::Standard)).collect();
    let sizes = costs.unwrap_or_else(|| totals(rows, Usage::total_tokens));
    let error = (covariance(&sizes, &sizes) / (sizes.len() as f64 - 1.0).max(1.0)).sqrt();
    if error > 0.0 { 2.0 * error / mean(&sizes) } else { 0.0 }
}

/// The factor by which a row's `tokens` are likely to differ from the sample's, if its intent has `bytes`. That goes by
/// the sample's own trend where it has a clear one, and otherwise by `tokens_per_byte`.
fn growth(sample: &[TrialRow], bytes: f64, tokens: fn(&Usage) -> u64, tokens_per_byte: f64) -> f64 {
    let (x, y) = (Vec::from_iter(sample.iter().map(|row| row.intent_bytes as f64)), totals(sample, tokens));
    let (xy, xx, yy) = (covariance(&x, &y), covariance(&x, &x), covariance(&y, &y));
    let has_trend = sample.len() >= MIN_ROWS_FOR_A_TREND && xy > 0.0 && xy * xy >= MIN_EXPLAINED * xx * yy;
    let slope = if has_trend { xy / xx } else { tokens_per_byte };
    if mean(&y) == 0.0 {
        return 1.0;
    }
    // Tokens change at most in proportion to the length, which keeps a chance trend from being carried far.
    let proportion = bytes / mean(&x).max(1.0);
    (1.0 + slope * (bytes - mean(&x)) / mean(&y)).clamp(proportion.min(1.0), proportion.max(1.0))
}

fn totals(rows: &[TrialRow], tokens: fn(&Usage) -> u64) -> Vec<f64> {
    rows.iter().map(|row| row.calls.iter().map(|call| tokens(&call.usage) as f64).sum()).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn covariance(x: &[f64], y: &[f64]) -> f64 {
    let (mean_x, mean_y) = (mean(x), mean(y));
    mean(&Vec::from_iter(x.iter().zip(y).map(|(x, y)| (x - mean_x) * (y - mean_y))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growth_to(bytes: f64, rows: &[(u64, u64)]) -> f64 {
        let row = |&(intent_bytes, tokens)| TrialRow {
            intent_bytes,
            calls: vec![TrialCall { child: None, usage: Usage::new(0, tokens) }],
        };
        growth(&Vec::from_iter(rows.iter().map(row)), bytes, |usage| usage.output_tokens, 0.0)
    }

    #[test]
    fn replies_grow_with_intents_only_where_the_trial_shows_that() {
        assert_eq!(growth_to(300.0, &[(10, 20), (20, 40), (30, 60), (40, 80), (50, 100)]), 10.0);
        assert_eq!(growth_to(300.0, &[(10, 50), (20, 90), (30, 40), (40, 80), (50, 55)]), 1.0);
        assert_eq!(growth_to(300.0, &[(10, 20), (20, 40)]), 1.0);
    }

    #[test]
    fn a_steep_trend_is_not_carried_beyond_proportion() {
        assert_eq!(growth_to(204.0, &[(100, 10), (101, 200), (102, 400), (103, 600), (104, 800)]), 2.0);
    }
}
