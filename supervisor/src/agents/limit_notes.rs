//! Providers' learned limits, kept in the loom for the next process.

use std::collections::HashMap;

use convoke_domain::RateLimits;
use convoke_loom::{Loom, LoomError};
use convoke_providers::LimitMemory;

const PREFIX: &str = "limits ";

pub(crate) struct LimitNotes {
    loom: Loom,
    /// As they stood when the loom was opened; the limiters know better from then on.
    earlier: HashMap<String, RateLimits>,
}

impl LimitNotes {
    pub(crate) async fn read(loom: Loom) -> Result<Self, LoomError> {
        let notes = loom.notes().await?;
        let limits = notes.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(PREFIX)?.to_owned(), serde_json::from_str(value).ok()?))
        });
        Ok(Self { earlier: limits.collect(), loom })
    }
}

impl LimitMemory for LimitNotes {
    fn recall(&self, key: &str) -> Option<RateLimits> {
        self.earlier.get(key).copied()
    }

    fn remember(&self, key: &str, limits: RateLimits) {
        // Not waited for: losing it costs only a slow start, and the next record reports a broken loom.
        drop(self.loom.put_note(format!("{PREFIX}{key}"), serde_json::json!(limits).to_string()));
    }
}
