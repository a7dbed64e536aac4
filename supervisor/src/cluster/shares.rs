//! How a cluster's processes divide a provider's limits.
//!
//! Each publishes a claim, then reads the others', and uses no more than they leave. Whoever raises a claim last
//! sees the earlier ones, so the parts in use never add up to more than the whole, and no one needs a lock.

use convoke_providers::RateDemand;
use serde::{Deserialize, Serialize};

/// What is left, each round, of the share of a process whose calls have not had to wait.
const FADE: f64 = 0.8;
const LEAST_WANT: f64 = 0.02;

/// One process's word on one provider. Both are fractions of its limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RateShare {
    want: f64,
    /// It uses no more than this.
    claim: f64,
}

impl RateShare {
    /// The next stake of a process that has been using `used`.
    pub(super) fn next(demand: RateDemand, used: f64, others: &[Self]) -> Self {
        let want = match demand {
            RateDemand { is_hungry: true, .. } => 1.0,
            RateDemand { is_active: true, .. } => (used * FADE).max(LEAST_WANT),
            _ => 0.0,
        };
        Self { want, claim: fair_part(want, others).max(used).max(demand.occupancy) }
    }

    /// What it may use, given the others' stakes as they were read after it was published.
    pub(super) fn usable(self, others: &[Self]) -> f64 {
        let unclaimed = 1.0 - others.iter().map(|other| other.claim).sum::<f64>();
        fair_part(self.want, others).min(self.claim).min(unclaimed).max(0.0)
    }
}

/// Small wants are met in full, large ones alike, and what no one wants is spread evenly.
fn fair_part(want: f64, others: &[RateShare]) -> f64 {
    let mut wants: Vec<f64> = others.iter().map(|other| other.want).chain([want]).collect();
    wants.sort_by(f64::total_cmp);
    let mut left = 1.0;
    for (met, smallest) in wants.iter().enumerate() {
        let level = left / (wants.len() - met) as f64;
        if *smallest >= level {
            return want.min(level);
        }
        left -= smallest;
    }
    want + left / wants.len() as f64
}
