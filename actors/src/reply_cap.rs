//! The cap on a reply where a budget or a provider needs one, and the user has set none.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use convoke_domain::ModelSettings;
use parking_lot::Mutex;

const GROWTH: u32 = 4;
const LEAST_TIGHT_CAP: u32 = 64;
/// After so many replies, the longest says more about the next.
const ENOUGH_REPLIES: u32 = 20;

/// For each agent of a run or a batch, the highest cap that a whole reply has needed. Later calls start there, so
/// that each row does not pay for a cut reply first.
#[derive(Debug, Default)]
pub(crate) struct ReplyCaps {
    raised: Mutex<HashMap<Arc<str>, u32>>,
    /// For each agent, how many replies it has had in the batch tier, and the longest.
    seen: Mutex<HashMap<Arc<str>, (u32, u32)>>,
    is_budget_short: AtomicBool,
}

impl ReplyCaps {
    /// The cap for an entity of `agent` whose reply was cut at `cut_at`, or 0. `None` leaves the default.
    pub(crate) fn choose(&self, agent: &str, cut_at: u32) -> Option<u32> {
        let learned = self.raised.lock().get(agent).copied().filter(|cap| *cap > cut_at);
        learned.or((cut_at > 0).then(|| cut_at.saturating_mul(GROWTH).max(ModelSettings::DEFAULT_MAX_TOKENS)))
    }

    /// A cap below the default for an agent in the batch tier, once its replies are known and a call has found no room
    /// in a budget. A reservation is held for a whole round, and most of it is the cap.
    pub(crate) fn tight(&self, agent: &str) -> Option<u32> {
        let (replies, longest) =
            *self.seen.lock().get(agent).filter(|_| self.is_budget_short.load(Relaxed))?;
        let cap =
            longest.saturating_mul(if replies < ENOUGH_REPLIES { GROWTH } else { 2 }).max(LEAST_TIGHT_CAP);
        Some(cap).filter(|cap| *cap < ModelSettings::DEFAULT_MAX_TOKENS)
    }

    pub(crate) fn note_budget_is_short(&self) {
        self.is_budget_short.store(true, Relaxed);
    }

    /// Notes the length of a reply in the batch tier.
    pub(crate) fn note_reply(&self, agent: &Arc<str>, tokens: u64) {
        let mut seen = self.seen.lock();
        let (replies, longest) = seen.entry(Arc::clone(agent)).or_default();
        (*replies, *longest) =
            (replies.saturating_add(1), tokens.try_into().unwrap_or(u32::MAX).max(*longest));
    }

    /// Notes that `cap` gave a whole reply, where a lower one did not.
    pub(crate) fn learn(&self, agent: &Arc<str>, cap: u32) {
        let mut caps = self.raised.lock();
        let known = caps.entry(Arc::clone(agent)).or_default();
        *known = cap.max(*known);
    }
}
