//! Timestamps for the loom, which follow the database's clock and never repeat.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use crate::sql;

/// A reading of the database's clock that took longer than this is too imprecise to replace an earlier one.
const MAX_ROUND_TRIP: Duration = Duration::from_millis(100);

/// In microseconds since 1970.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    /// How far the database's clock is ahead of this machine's.
    offset: AtomicI64,
}

impl Clock {
    /// Updates the offset from the database's time `theirs`, which was requested at `asked`.
    pub(crate) fn compare(&self, theirs: i64, asked: SystemTime) {
        let waited = asked.elapsed().unwrap_or_default();
        if waited < MAX_ROUND_TRIP || self.offset.load(Relaxed) == 0 {
            self.offset.store(theirs - sql::micros(asked + waited / 2), Relaxed);
        }
    }

    /// The time now, and later than any that this process has been given before.
    pub(crate) fn stamp(&self) -> i64 {
        static LATEST: AtomicI64 = AtomicI64::new(0);
        let now = sql::micros(SystemTime::now()) + self.offset.load(Relaxed);
        let next = |latest: i64| now.max(latest + 1);
        LATEST.fetch_update(Relaxed, Relaxed, |latest| Some(next(latest))).map_or(now, next)
    }
}
