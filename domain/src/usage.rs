//! Tokens and money.

use std::{fmt, ops};

use serde::{Deserialize, Deserializer, Serialize};

const NANOS_PER_DOLLAR: f64 = 1e9;

/// An amount of money, held in whole billionths of a dollar so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "f64")]
pub struct Cost(u64);

impl Cost {
    /// The nearest cost to `dollars`. What is negative or not a number becomes zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR).round() as u64)
    }

    /// A cost in billionths of a dollar.
    pub fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// In dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    /// In billionths of a dollar.
    pub fn nanos(self) -> u64 {
        self.0
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::json::float(input).map(Self::from_dollars)
    }
}

impl From<f64> for Cost {
    fn from(dollars: f64) -> Self {
        Self::from_dollars(dollars)
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.dollars()
    }
}

impl ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = match self.0 {
            0 | 1_000_000_000.. => 2,
            1_000_000.. => 4,
            1_000.. => 6,
            _ => 9,
        };
        f.pad(&format!("${:.decimals$}", self.dollars()))
    }
}

/// Tokens used and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens sent, cached ones included.
    pub input_tokens: u64,
    /// All tokens written, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that was read from the provider's cache.
    pub cached_tokens: u64,
    /// The part of the input that was written to the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    /// The part of the output that was reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning_tokens: u64,
    /// The cost of the calls to models that have a price; `None` when none has.
    pub cost_usd: Option<Cost>,
    /// Whether any of it is an estimate, because a provider reported nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: bool,
    /// Attempts that may have been billed and reported no usage, such as those that timed out. They are in no other figure.
    #[serde(skip_serializing_if = "is_default")]
    pub unreported_calls: u32,
    /// What was not paid, and why.
    #[serde(skip_serializing_if = "is_default")]
    pub saved: Savings,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Usage {
    /// Usage as a provider reported it, not yet priced.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// One attempt that may have been billed, and did not say for how much.
    pub fn unreported() -> Self {
        Self { unreported_calls: 1, ..Self::default() }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Its cost, with reused answers at what they first cost.
    pub fn cost_without_reuse(&self) -> Option<Cost> {
        Some(self.cost_usd? + Cost::from_nanos(self.saved.reuse_usd.nanos().unsigned_abs()))
    }

    /// What this counts for against a budget.
    pub fn spend(&self) -> Spend {
        Spend { tokens: self.total_tokens(), cost: self.cost_usd.unwrap_or_default() }
    }
}

impl ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        self.cost_usd = self.cost_usd.into_iter().chain(other.cost_usd).reduce(ops::Add::add);
        self.estimated = self.estimated || other.estimated;
        self.unreported_calls = self.unreported_calls.saturating_add(other.unreported_calls);
        self.saved.tier_usd += other.saved.tier_usd;
        self.saved.cache_usd += other.saved.cache_usd;
        self.saved.reuse_usd += other.saved.reuse_usd;
    }
}

/// Money that was not spent, in billionths of a dollar. It is negative where more was spent, as on cache writes
/// that nothing read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "f64")]
pub struct Saving(i64);

impl Saving {
    /// What paying `paid` in place of `full` saves.
    pub fn between(full: Cost, paid: Cost) -> Self {
        Self(0_i64.saturating_add_unsigned(full.0).saturating_sub_unsigned(paid.0))
    }

    /// A saving in billionths of a dollar.
    pub fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// In dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    /// In billionths of a dollar.
    pub fn nanos(self) -> i64 {
        self.0
    }
}

impl<'de> Deserialize<'de> for Saving {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::json::float(input).map(|dollars| Self((dollars * NANOS_PER_DOLLAR).round() as i64))
    }
}

impl From<Saving> for f64 {
    fn from(saving: Saving) -> Self {
        saving.dollars()
    }
}

impl ops::AddAssign for Saving {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}

/// How much less was paid than the standard price of every token, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Savings {
    /// By the flex or the batch tier.
    #[serde(skip_serializing_if = "is_default")]
    pub tier_usd: Saving,
    /// By the provider's prompt cache, less what writing to it cost.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_usd: Saving,
    /// By taking an answer that another row had paid for.
    #[serde(skip_serializing_if = "is_default")]
    pub reuse_usd: Saving,
}

/// An amount counted against a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    /// Input and output tokens.
    pub tokens: u64,
    /// Zero for a model with no price.
    pub cost: Cost,
}

impl ops::Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), cost: self.cost + other.cost }
    }
}

impl ops::Sub for Spend {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(other.tokens),
            cost: Cost(self.cost.0.saturating_sub(other.cost.0)),
        }
    }
}

/// The most that a tree or a batch may spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Input and output tokens together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_total_tokens: Option<u64>,
    /// Needs a price on every model that can be reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<Cost>,
}

impl Budget {
    /// Sets the limit in tokens.
    #[must_use]
    pub fn tokens(self, tokens: u64) -> Self {
        Self { max_total_tokens: Some(tokens), ..self }
    }

    /// Sets the limit in dollars.
    #[must_use]
    pub fn dollars(self, dollars: f64) -> Self {
        Self { max_cost_usd: Some(Cost::from_dollars(dollars)), ..self }
    }

    /// Whether it sets no limit.
    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// This budget, with each limit that it leaves unset taken from `earlier`.
    #[must_use]
    pub fn or(self, earlier: Self) -> Self {
        Self {
            max_total_tokens: self.max_total_tokens.or(earlier.max_total_tokens),
            max_cost_usd: self.max_cost_usd.or(earlier.max_cost_usd),
        }
    }

    /// The smaller of each limit.
    #[must_use]
    pub fn tighten(self, other: Self) -> Self {
        Self {
            max_total_tokens: smaller(self.max_total_tokens, other.max_total_tokens),
            max_cost_usd: smaller(self.max_cost_usd, other.max_cost_usd),
        }
    }
}

/// The smaller limit, where `None` is no limit.
pub(crate) fn smaller<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}
