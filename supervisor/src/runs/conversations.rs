//! Where entities' memories are kept between intents.

use std::sync::{Arc, Weak};

use convoke_actors::Past;
use convoke_domain::{Memory, RunId};
use dashmap::DashMap;
use moka::{future::Cache, policy::EvictionPolicy};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::agents::Lookups;

/// An agent's id, and the name of one of its conversations.
type Key = (Arc<str>, Arc<str>);

type Listing = DashMap<Key, Weak<ConversationSlot>>;

/// Where an entity's past waits between intents.
#[derive(Debug, Default)]
pub(super) struct ConversationSlot {
    past: Arc<Mutex<Past>>,
    /// For a conversation, where it is listed.
    listing: Option<(Key, Weak<Listing>)>,
}

/// The conversations that are in memory. One that is not comes back from the loom.
#[derive(Debug)]
pub(crate) struct Conversations {
    /// All of them. One that is busy is kept alive by its run, and so is never evicted.
    live: Arc<Listing>,
    /// Keeps the most recently used alive while they are idle.
    recent: Cache<Key, Arc<ConversationSlot>>,
    pub lookups: Lookups,
}

/// The right to give an entity its next intent.
#[derive(Debug)]
pub(crate) struct Occupancy {
    /// Its `follows` is the entity's latest run.
    pub past: OwnedMutexGuard<Past>,
    slot: Arc<ConversationSlot>,
}

impl Conversations {
    pub(crate) fn new(capacity: u64) -> Self {
        let recent = Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru()).build();
        Self { live: Arc::default(), recent, lookups: Lookups::default() }
    }

    /// Waits until the entity in `slot` has no intent.
    pub(super) async fn occupy(&self, slot: Arc<ConversationSlot>) -> Occupancy {
        let past = Arc::clone(&slot.past).lock_owned().await;
        if let Some((key, _)) = &slot.listing {
            self.recent.insert(key.clone(), Arc::clone(&slot)).await;
        }
        Occupancy { past, slot }
    }

    pub(super) fn slot(&self, key: Key) -> Arc<ConversationSlot> {
        let mut listed = self.live.entry(key.clone()).or_default();
        let kept = listed.upgrade();
        self.lookups.count(kept.is_some());
        kept.unwrap_or_else(|| {
            let slot = Arc::new(ConversationSlot {
                past: Arc::default(),
                listing: Some((key, Arc::downgrade(&self.live))),
            });
            *listed = Arc::downgrade(&slot);
            slot
        })
    }
}

impl Drop for ConversationSlot {
    fn drop(&mut self) {
        if let Some((key, live)) = &self.listing
            && let Some(live) = live.upgrade()
        {
            live.remove_if(key, |_, slot| slot.strong_count() == 0);
        }
    }
}

impl Occupancy {
    /// The name of its conversation.
    pub(crate) fn conversation(&self) -> Option<&Arc<str>> {
        self.slot.listing.as_ref().map(|((_, name), _)| name)
    }

    pub(crate) fn leave(mut self, latest: RunId, memory: Option<Memory>, is_terminated: bool) {
        // A run that did not finish may yet be resumed, and then only the loom knows how it went on.
        (self.past.follows, self.past.memory) = (Some(latest), memory.filter(|_| is_terminated));
    }
}
