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
            _ => 6,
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
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Usage {
    /// Usage as a provider reported it, not yet priced.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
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
    }
}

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
}

impl Price {
    /// A price with no discount for cached input.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None }
    }

    /// What `usage` costs.
    pub fn of(&self, usage: &Usage) -> Cost {
        let cached = usage.cached_tokens.min(usage.input_tokens);
        let written = usage.cache_write_tokens.min(usage.input_tokens - cached);
        let millionths = (usage.input_tokens - cached - written) as f64 * self.input
            + written as f64 * self.of_cache_write()
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + usage.output_tokens as f64 * self.output;
        Cost::from_dollars(millionths / 1e6)
    }

    /// The most that a call of this size can cost, however much of it is cached.
    pub fn at_most(&self, input_tokens: u64, output_tokens: u64) -> Cost {
        let dearest = self.input.max(self.of_cache_write()).max(self.cached_input.unwrap_or_default());
        Self::new(dearest, self.output).of(&Usage::new(input_tokens, output_tokens))
    }

    fn of_cache_write(&self) -> f64 {
        self.cache_write.unwrap_or(self.input * 1.25)
    }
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
