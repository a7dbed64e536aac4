//! The arithmetic of a budget.

use std::fmt;

use crate::{Budget, Cost, Reason, Spend};

const CALLS_PER_SLICE: u64 = 64;

/// What a tree or a batch has spent, and what its calls in flight may yet spend.
#[derive(Clone, Debug)]
pub struct Ledger {
    budget: Budget,
    spent: Spend,
    held: Spend,
}

/// Whether a call may be made.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Yes.
    Fits,
    /// Not now, but calls in flight may turn out cheaper than their reservations.
    Wait,
    /// No.
    Refused(Shortfall),
}

/// A call that a budget has no room for.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    /// Which limit it is.
    pub reason: Reason,
    budget: Budget,
    spent: Spend,
    /// The most that the call may cost.
    pub needed: Spend,
}

impl Ledger {
    /// A budget of which `spent` is already gone.
    pub fn new(budget: Budget, spent: Spend) -> Self {
        Self { budget, spent, held: Spend::default() }
    }

    /// Judges a call that costs at most `bound`.
    pub fn judge(&self, bound: Spend) -> Verdict {
        match (self.passed_by(self.spent + self.held + bound), self.passed_by(self.spent + bound)) {
            (None, _) => Verdict::Fits,
            (_, Some(reason)) if self.held == Spend::default() => {
                Verdict::Refused(Shortfall { reason, budget: self.budget, spent: self.spent, needed: bound })
            }
            _ => Verdict::Wait,
        }
    }

    /// Sets `bound` aside for a call that fits.
    pub fn hold(&mut self, bound: Spend) {
        self.held = self.held + bound;
    }

    /// Replaces what was set aside with what the call cost.
    pub fn settle(&mut self, bound: Spend, cost: Spend) {
        self.held = self.held - bound;
        self.spent = self.spent + cost;
    }

    /// Counts `cost` in place of a reservation that was counted as spent.
    pub fn correct(&mut self, reserved: Spend, cost: Spend) {
        self.spent = self.spent + cost - reserved;
    }

    /// An empty slice of `budget`: it has the same kinds of limit, and room for nothing until it is [raised](Self::raise).
    pub fn slice_of(budget: Budget) -> Self {
        let max_total_tokens = budget.max_total_tokens.map(|_| 0);
        let max_cost_usd = budget.max_cost_usd.map(|_| Cost::default());
        Self::new(Budget { max_total_tokens, max_cost_usd }, Spend::default())
    }

    /// Adds to its limits.
    pub fn raise(&mut self, by: Spend) {
        let Budget { max_total_tokens, max_cost_usd } = &mut self.budget;
        *max_total_tokens = max_total_tokens.map(|limit| limit.saturating_add(by.tokens));
        *max_cost_usd = max_cost_usd.map(|limit| limit + by.cost);
    }

    /// What has been spent, unless calls in flight may add to it.
    pub fn spent_in_all(&self) -> Option<Spend> {
        (self.held == Spend::default()).then_some(self.spent)
    }

    /// A slice for a call that fits: room for some more like it, while that leaves most of what is left to others.
    pub fn slice_for(&self, bound: Spend) -> Spend {
        let part = |bound: u64, limit: Option<u64>, taken: u64| {
            bound
                .saturating_mul(CALLS_PER_SLICE)
                .min(limit.unwrap_or(u64::MAX).saturating_sub(taken) / 16)
                .max(bound)
        };
        let (taken, budget) = (self.spent + self.held, self.budget);
        let nanos = part(bound.cost.nanos(), budget.max_cost_usd.map(Cost::nanos), taken.cost.nanos());
        Spend {
            tokens: part(bound.tokens, budget.max_total_tokens, taken.tokens),
            cost: Cost::from_nanos(nanos),
        }
    }

    fn passed_by(&self, total: Spend) -> Option<Reason> {
        if self.budget.max_total_tokens.is_some_and(|limit| total.tokens > limit) {
            Some(Reason::MaxTotalTokens)
        } else {
            self.budget.max_cost_usd.is_some_and(|limit| total.cost > limit).then_some(Reason::MaxCostUsd)
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget, spent, needed, .. } = self;
        match (self.reason, budget.max_total_tokens, budget.max_cost_usd) {
            (Reason::MaxTotalTokens, Some(limit), _) => write!(
                f,
                "{} of a budget of {limit} tokens are spent, and the next call may need {}",
                spent.tokens, needed.tokens
            ),
            (_, _, limit) => write!(
                f,
                "{} of a budget of {} is spent, and the next call may need {}",
                spent.cost,
                limit.unwrap_or_default(),
                needed.cost
            ),
        }
    }
}
