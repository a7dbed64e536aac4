//! The `usage` of a reply, under the names of either API and of the gateways in front of them.

use convoke_domain::{Cost, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Billing, ModelError,
    lenient::{count, number},
};

#[derive(Default, Deserialize)]
pub(crate) struct Counts(Value);

/// The largest that was reported of each count, since some servers send several names for one.
#[derive(Default)]
struct Largest {
    input: u64,
    output: u64,
    total: u64,
    read: u64,
    written: u64,
    reasoning: u64,
}

impl Counts {
    pub(crate) fn usage(&self) -> Usage {
        let mut largest = Largest::default();
        for (name, value) in self.0.as_object().into_iter().flatten() {
            match value.as_object() {
                Some(details) if name.ends_with("_details") => {
                    details.iter().for_each(|(name, value)| largest.add_part(name, value));
                }
                _ => largest.add(name, value),
            }
        }
        let Largest { mut input, output, total, read, written, reasoning } = largest;
        // A gateway in front of Anthropic may leave the cache out of the input, as Anthropic does.
        let cache = read.saturating_add(written);
        if cache > input || total == input.saturating_add(cache).saturating_add(output) {
            input = input.saturating_add(cache);
        }
        // Some servers count reasoning in the total alone.
        let beyond_input = if input > 0 { total.saturating_sub(input) } else { 0 };
        let mut usage = Usage::new(input, output.max(beyond_input));
        (usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens) = (read, written, reasoning);
        usage
    }

    /// What OpenRouter charged. With the user's own key upstream, that provider's bill comes on top.
    pub(crate) fn cost(&self) -> Option<Cost> {
        let upstream =
            number(&self.0["cost_details"]["upstream_inference_cost"]).filter(|_| self.0["is_byok"] == true);
        let dollars = number(&self.0["cost"])? + upstream.unwrap_or_default();
        (dollars >= 0.0).then(|| Cost::from_dollars(dollars))
    }
}

impl Largest {
    fn add(&mut self, name: &str, value: &Value) {
        let known = match name {
            "prompt_tokens" | "input_tokens" => &mut self.input,
            "completion_tokens" | "output_tokens" => &mut self.output,
            "total_tokens" => &mut self.total,
            _ => return self.add_part(name, value),
        };
        *known = count(value).max(*known);
    }

    fn add_part(&mut self, name: &str, value: &Value) {
        let known = match name {
            "cached_tokens"
            | "cache_read_tokens"
            | "cache_read_input_tokens"
            | "num_cached_tokens"
            | "prompt_cache_hit_tokens" => &mut self.read,
            "cache_write_tokens"
            | "cache_write_input_tokens"
            | "cache_creation_tokens"
            | "cache_creation_input_tokens"
            | "cached_creation_tokens"
            | "cached_write_tokens" => &mut self.written,
            "reasoning_tokens" => &mut self.reasoning,
            _ => return,
        };
        *known = count(value).max(*known);
    }
}

/// `error`, for an attempt of which the provider reported `usage`, if it reported any.
pub(crate) fn billed(error: ModelError, usage: Usage) -> ModelError {
    match usage.total_tokens() {
        0 => error,
        _ => error.with_billing(Billing::Reported(usage)),
    }
}
