//! What a model call costs: by a price that the user gave, or by the catalogue's.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde::{Deserialize, Serialize};

use crate::{Cost, Saving, Tier, Usage};

/// The share of the standard price that the cheap tiers cost, unless a price says otherwise.
const CHEAP_TIER_FACTOR: f64 = 0.5;
/// These providers discount every model that they serve in a cheap tier, also where the catalogue lists no such rate.
const ALWAYS_DISCOUNTED: [&str; 4] = ["openai", "azure", "anthropic", "google"];

/// A model's price, in dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Price {
    /// For tokens sent.
    pub input: f64,
    /// For tokens written.
    pub output: f64,
    /// For tokens read from the provider's cache; `input` when unset.
    pub cached_input: Option<f64>,
    /// For tokens written to the provider's cache; a quarter more than `input` when unset.
    #[serde(default)]
    pub cache_write: Option<f64>,
    /// The share of these that the flex and batch tiers cost; a half when unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_factor: Option<f64>,
}

impl Price {
    /// A price with no discount for cached input.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None, batch_factor: None }
    }

    /// What `usage` costs in the standard tier.
    pub fn of(&self, usage: &Usage) -> Cost {
        Cost::from_dollars(self.dollars(usage))
    }

    /// The most that a call of this size can cost in the standard tier, however much of it is cached.
    pub fn at_most(&self, input_tokens: u64, output_tokens: u64) -> Cost {
        Pricing::Own(*self).at_most(input_tokens, output_tokens, Tier::Standard)
    }

    fn dollars(&self, usage: &Usage) -> f64 {
        let (read, written) = cache_use(usage);
        let millionths = (usage.input_tokens - read - written) as f64 * self.input
            + written as f64 * self.cache_write.unwrap_or(self.input * 1.25)
            + read as f64 * self.cached_input.unwrap_or(self.input)
            + usage.output_tokens as f64 * self.output;
        millionths / 1e6
    }
}

/// A model's entry in the price catalogue that is built in, from the genai-prices crate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    provider: &'static str,
    model: Arc<str>,
    context_window: Option<u32>,
}

impl Listing {
    /// The ids of the providers that the catalogue has, such as `openai` and `groq`.
    pub fn providers() -> impl Iterator<Item = &'static str> {
        Calculator::bundled().providers().map(|provider| provider.id())
    }

    /// The catalogue's id for `provider`, which may be another name of it, as `gemini` is of `google`.
    pub fn provider_id(provider: &str) -> Option<&'static str> {
        Some(Calculator::bundled().find_provider(Some(provider), None).ok()??.id())
    }

    /// The entry for `model` at `provider`, if the catalogue has a price for its tokens.
    pub fn find(provider: &str, model: &str) -> Option<Self> {
        let (catalogue, model) = (Calculator::bundled(), model.strip_prefix("models/").unwrap_or(model));
        let provider = catalogue.find_provider(Some(provider), None).ok()??;
        let tokens = tokens(&Usage::new(1, 1));
        let found =
            catalogue.calculate(&PriceRequest::new(model, &tokens).with_provider_id(provider.id())).ok()?;
        // An entry with no rates is that of a free model or of one whose price is not known. Only the name tells.
        if found.input_price + found.output_price == 0.0 && !model.ends_with(":free") {
            return None;
        }
        // A reseller, such as Azure, may list none of its own and go by the maker's.
        let mut entries = provider.models().chain(catalogue.providers().flat_map(|any| any.models()));
        let window =
            entries.find(|entry| entry.id() == found.model_id).and_then(|entry| entry.context_window());
        let context_window = window.and_then(|tokens| tokens.try_into().ok());
        Some(Self { provider: provider.id(), model: model.into(), context_window })
    }

    /// How many tokens a request and its reply may hold together, if the catalogue says.
    pub fn context_window(&self) -> Option<u32> {
        self.context_window
    }

    fn dollars(&self, usage: &Usage, tier: Tier, at: SystemTime) -> Option<f64> {
        let tokens = tokens(usage);
        let request =
            || PriceRequest::new(&self.model, &tokens).with_provider_id(self.provider).with_timestamp(at);
        let total =
            |request: PriceRequest<'_>| Some(Calculator::bundled().calculate(&request).ok()?.total_price);
        let standard = total(request())?;
        let listed = match tier {
            Tier::Standard => return Some(standard),
            Tier::Flex => total(request().with_price_context("service_tier", "flex"))?,
            Tier::Batch => total(request().with_price_context("processing", "batch"))?,
        };
        let is_unlisted = listed == standard && ALWAYS_DISCOUNTED.contains(&self.provider);
        Some(if is_unlisted { standard * CHEAP_TIER_FACTOR } else { listed })
    }
}

/// Where a model's costs come from.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Pricing<'a> {
    /// The price that its user gave.
    Own(Price),
    /// The catalogue, whose rates can depend on the length of the prompt and on the date.
    Listed(&'a Listing),
}

impl Pricing<'_> {
    /// The usage of one call that is billed now in `tier`, with its cost and with what the tier and the cache saved.
    /// A cost that the provider itself reported wins over the catalogue's.
    pub fn charge(&self, usage: Usage, tier: Tier) -> Usage {
        self.charge_at(usage, tier, SystemTime::now())
    }

    fn charge_at(&self, mut usage: Usage, tier: Tier, at: SystemTime) -> Usage {
        if usage.cost_usd.is_some() && matches!(self, Self::Listed(_)) {
            return usage;
        }
        let Some(cost) = self.cost(&usage, tier, at) else { return usage };
        let standard =
            if tier == Tier::Standard { cost } else { self.cost(&usage, Tier::Standard, at).unwrap_or(cost) };
        let uncached = match cache_use(&usage) {
            (0, 0) => None,
            _ => self.cost(&Usage::new(usage.input_tokens, usage.output_tokens), Tier::Standard, at),
        };
        usage.cost_usd = Some(cost);
        usage.saved.tier_usd = Saving::between(standard, cost);
        usage.saved.cache_usd = Saving::between(uncached.unwrap_or(standard), standard);
        usage
    }

    /// The most that a call of this size can cost if it is sent now, however much of it is cached.
    pub fn at_most(&self, input_tokens: u64, output_tokens: u64, tier: Tier) -> Cost {
        self.at_most_from(Usage::new(input_tokens, output_tokens), tier, SystemTime::now())
    }

    fn at_most_from(&self, plain: Usage, tier: Tier, now: SystemTime) -> Cost {
        let read = Usage { cached_tokens: plain.input_tokens, ..plain };
        let written = Usage { cache_write_tokens: plain.input_tokens, ..plain };
        // A listed price may rise before the reply comes.
        let longest_wait = Duration::from_secs(if tier == Tier::Batch { 48 * 3600 } else { 3600 });
        let times = [now, now + longest_wait];
        let costs =
            times.iter().flat_map(|at| [plain, read, written].map(|usage| self.cost(&usage, tier, *at)));
        costs.flatten().max().unwrap_or_default()
    }

    /// The rates for a short prompt in the standard tier, as they are now.
    pub fn base_rates(&self) -> Price {
        let Self::Own(price) = self else {
            let rate = |input, output| {
                let thousand = self.cost(&Usage::new(input, output), Tier::Standard, SystemTime::now());
                thousand.unwrap_or_default().nanos() as f64 / 1e6
            };
            return Price::new(rate(1000, 0), rate(0, 1000));
        };
        *price
    }

    fn cost(&self, usage: &Usage, tier: Tier, at: SystemTime) -> Option<Cost> {
        let dollars = match self {
            Self::Own(price) if tier == Tier::Standard => price.dollars(usage),
            Self::Own(price) => price.dollars(usage) * price.batch_factor.unwrap_or(CHEAP_TIER_FACTOR),
            Self::Listed(listing) => listing.dollars(usage, tier, at)?,
        };
        Some(Cost::from_dollars(dollars))
    }
}

/// The tokens read from the cache and written to it, capped so that together they fit the input.
fn cache_use(usage: &Usage) -> (u64, u64) {
    let read = usage.cached_tokens.min(usage.input_tokens);
    (read, usage.cache_write_tokens.min(usage.input_tokens - read))
}

fn tokens(usage: &Usage) -> genai_prices::Usage {
    let (read, written) = cache_use(usage);
    genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
        (UsageKey::CACHE_READ_TOKENS, read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, written as f64),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
    ])
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    /// Noon, so many days after 1 December 2026.
    fn day(days: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1_796_126_400 + days * 86_400)
    }

    fn dollars(listing: &Listing, usage: Usage, tier: Tier, days: u64) -> f64 {
        Pricing::Listed(listing).charge_at(usage, tier, day(days)).cost_usd.unwrap().dollars()
    }

    #[test]
    fn a_long_prompt_costs_more_and_is_reserved_for() {
        let haiku = Listing::find("anthropic", "claude-haiku-5-5").unwrap();
        assert_eq!(dollars(&haiku, Usage::new(100_000, 1000), Tier::Standard, 0), 0.0105);
        assert_eq!(dollars(&haiku, Usage::new(200_000, 1000), Tier::Standard, 0), 0.1025);
        assert_eq!(dollars(&haiku, Usage::new(200_000, 1000), Tier::Batch, 0), 0.05125);
        let bound = Pricing::Listed(&haiku).at_most_from(Usage::new(200_000, 1000), Tier::Standard, day(0));
        assert_eq!((bound.dollars(), haiku.context_window()), (0.1275, Some(1_000_000)));
    }

    #[test]
    fn a_price_follows_the_date_and_a_reservation_allows_for_that() {
        let (flash, usage) =
            (Listing::find("gemini", "models/gemini-3.7-flash").unwrap(), Usage::new(1_000_000, 0));
        assert_eq!([30, 31].map(|days| dollars(&flash, usage, Tier::Batch, days)), [0.375, 0.75]);
        let bound = |tier| Pricing::Listed(&flash).at_most_from(usage, tier, day(30)).dollars();
        assert_eq!((bound(Tier::Flex), bound(Tier::Batch)), (0.375, 0.75));
    }

    #[test]
    fn what_the_catalogue_lacks_has_no_price() {
        for (provider, model) in
            [("openai", "house-model"), ("nobody", "gpt-6-luna"), ("anthropic", "gpt-6-luna")]
        {
            assert_eq!(Listing::find(provider, model), None);
        }
    }

    #[test]
    fn savings_and_cost_add_up_to_the_list_price() {
        let price = Price { cached_input: Some(1.0), batch_factor: Some(0.25), ..Price::new(10.0, 20.0) };
        let charge = |usage| {
            let Usage { cost_usd, saved, .. } = Pricing::Own(price).charge(usage, Tier::Flex);
            (cost_usd.unwrap().dollars(), saved.tier_usd.dollars(), saved.cache_usd.dollars())
        };
        let plain = Usage::new(2_000_000, 1_000_000);
        assert_eq!(charge(Usage { cached_tokens: 1_000_000, ..plain }), (7.75, 23.25, 9.0));
        assert_eq!(charge(Usage { cache_write_tokens: 1_000_000, ..plain }), (10.625, 31.875, -2.5));
    }

    #[test]
    fn cache_counts_beyond_the_input_are_still_priced() {
        let luna = Listing::find("openai", "gpt-6-luna").unwrap();
        let usage = Usage { cached_tokens: u64::MAX, cache_write_tokens: 7, ..Usage::new(100_000, 0) };
        assert_eq!(dollars(&luna, usage, Tier::Standard, 0), 0.001);
    }
}
