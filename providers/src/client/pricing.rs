//! What a call may cost, and what it did.

use convoke_domain::{ModelSettings, Prompt, Spend, Tier, Usage};

use super::ModelClient;
use crate::{Billing, Completion, ModelError, size};

impl ModelClient {
    /// What a budget must have room for if `prompt` is to be sent.
    pub fn bound_of(&self, prompt: &Prompt) -> Spend {
        let ModelSettings { max_tokens, tier, .. } = self.0.settings;
        self.bound(size::of_prompt(prompt), max_tokens.unwrap_or(ModelSettings::DEFAULT_MAX_TOKENS), tier)
    }

    /// The most that a call of `bytes`, with a reply of up to `cap` tokens, can cost in `tier`.
    pub(super) fn bound(&self, bytes: u64, cap: u32, tier: Tier) -> Spend {
        let cost = self.0.settings.pricing().map(|pricing| pricing.at_most(bytes, cap.into(), tier));
        Spend { tokens: bytes.saturating_add(cap.into()), cost: cost.unwrap_or_default() }
    }

    pub(super) fn billing(&self, error: &ModelError, tier: Tier) -> Billing {
        match error.billing() {
            Billing::Reported(usage) => Billing::Reported(self.priced(usage, tier)),
            other => other,
        }
    }

    /// `usage` with its cost, for a call that was billed in `tier`.
    pub(super) fn priced(&self, usage: Usage, tier: Tier) -> Usage {
        self.0.settings.pricing().map_or(usage, |pricing| pricing.charge(usage, tier))
    }
}

pub(super) fn estimate_missing_usage(completion: &mut Completion, prompt_bytes: u64, cap: Option<u32>) {
    let Completion { usage, reply, .. } = completion;
    if usage.input_tokens == 0 {
        usage.input_tokens = size::likely_tokens(prompt_bytes);
        usage.estimated = true;
    }
    if usage.output_tokens == 0 && reply.size() > 0 {
        let likely = size::likely_tokens(size::of_reply(reply) as u64);
        usage.output_tokens = cap.map_or(likely, |cap| likely.min(cap.into()));
        usage.estimated = true;
    }
}
