//! What a step's unanswered rows would cost.

use convoke_domain::{Cost, Usage};

use crate::{Error, StepPlan};

/// Near enough for English. Other scripts take more tokens.
const BYTES_PER_TOKEN: u64 = 4;
const REPLY_TOKENS: u64 = 200;

/// A guess at a step's bill, which supposes one reply for each row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The rows that would be asked.
    pub rows: u64,
    /// Their tokens.
    pub usage: Usage,
    /// `None` if the model has no price.
    pub cost: Option<Cost>,
    /// How long it supposes a reply to be.
    pub reply_tokens: u64,
}

impl Estimate {
    pub(crate) fn of(plan: &StepPlan) -> Result<Self, Error> {
        let (mut asked, mut bytes) = (0u64, 0);
        for intent in plan.intents().filter_map(Result::transpose) {
            (asked, bytes) = (asked + 1, bytes + intent?.len() as u64);
        }
        let (agent, rows) = (plan.agent(), asked.saturating_sub(plan.batch().reused()));
        let shared = agent.identity().1.system_message.as_deref().map_or(0, str::len)
            + serde_json::json!(agent.tools()).to_string().len();
        let settings = agent.model().settings();
        let reply_tokens = settings.max_tokens.map_or(REPLY_TOKENS, |most| REPLY_TOKENS.min(most.into()));
        let prompt_tokens = (bytes / asked.max(1) + shared as u64).div_ceil(BYTES_PER_TOKEN);
        let usage = Usage::new(rows * prompt_tokens, rows * reply_tokens);
        Ok(Self { rows, usage, cost: settings.price.map(|price| price.of(&usage)), reply_tokens })
    }
}
