//! What a client of a service may spend, over all its work.

use serde::{Deserialize, Serialize};

use crate::Budget;

/// A budget that starts again each period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    /// For one period.
    pub budget: Budget,
    /// `None` for one that never starts again.
    pub period: Option<Period>,
}

/// A period of the calendar, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    /// From midnight.
    Day,
    /// From the first of the month.
    Month,
}
