//! One process's part of limits that several processes keep to together.

use tokio::time::Instant;

/// Less than this is no share at all.
const LEAST: f64 = 0.001;

/// How a process has used a provider since it was last asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateDemand {
    /// Whether it made or wanted any call.
    pub is_active: bool,
    /// Whether a call had to wait.
    pub is_hungry: bool,
    /// The part of the provider's concurrency that its calls take up now.
    pub occupancy: f64,
}

/// It lapses unless it is renewed, so that a process which is cut off stops calling.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub(super) fraction: f64,
    pub(super) until: Instant,
}

impl Share {
    pub(super) fn is_usable(&self, now: Instant) -> bool {
        self.fraction >= LEAST && now < self.until
    }

    /// What to pace by. With no share nothing goes, whatever the pace.
    pub(super) fn pace(&self) -> Option<f64> {
        (self.fraction >= LEAST).then_some(self.fraction.min(1.0))
    }

    pub(super) fn of_calls(&self, most: u32) -> u32 {
        ((f64::from(most) * self.fraction + 1e-6) as u32).clamp(1, most)
    }
}
