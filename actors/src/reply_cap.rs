//! The cap on a reply where a budget or a provider needs one, and the user has set none.

use std::{collections::HashMap, sync::Arc};

use convoke_domain::ModelSettings;
use parking_lot::Mutex;

const GROWTH: u32 = 4;

/// For each agent of a run or a batch, the highest cap that a whole reply has needed. Later calls start there, so
/// that each row does not pay for a cut reply first.
#[derive(Debug, Default)]
pub(crate) struct ReplyCaps(Mutex<HashMap<Arc<str>, u32>>);

impl ReplyCaps {
    /// The cap for an entity of `agent` whose reply was cut at `cut_at`, or 0. `None` leaves the default.
    pub(crate) fn choose(&self, agent: &str, cut_at: u32) -> Option<u32> {
        let learned = self.0.lock().get(agent).copied().filter(|cap| *cap > cut_at);
        learned.or((cut_at > 0).then(|| cut_at.saturating_mul(GROWTH).max(ModelSettings::DEFAULT_MAX_TOKENS)))
    }

    /// Notes that `cap` gave a whole reply, where a lower one did not.
    pub(crate) fn learn(&self, agent: &Arc<str>, cap: u32) {
        let mut caps = self.0.lock();
        let known = caps.entry(Arc::clone(agent)).or_default();
        *known = cap.max(*known);
    }
}
