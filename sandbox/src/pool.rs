//! The memory that all the sandboxes of a process share.
//!
//! A heap that would grow past the bound waits, and is never refused, so no result depends on what else was running.

use std::{
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

/// Each heap has this much without asking, so ordinary code never waits.
const ALLOWANCE: usize = 4 << 20;
/// What heaps may hold between them beyond that.
const BOUND: usize = 256 << 20;
const STEP: usize = 1 << 20;
/// A heap whose code has not run for this long no longer counts. Counting it could deadlock: it may be waiting for the blocked ones.
const IDLE_AFTER: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

static POOL: Mutex<Pool> = Mutex::new(Pool(Vec::new()));
static RETURNED: Condvar = Condvar::new();

/// The heaps that are over their allowance, in the order that they went over it.
struct Pool(Vec<Holding>);

struct Holding {
    id: u64,
    bytes: usize,
    /// `None` while its code runs, or waits here.
    idle_since: Option<Instant>,
}

/// One heap's part of the pool, which is returned when this is dropped.
pub(crate) struct Share {
    id: u64,
    /// A copy of its holding's size, so that small heaps need not take the lock.
    bytes: AtomicUsize,
}

impl Pool {
    /// Whether the heap `id` may hold `bytes`. The first in line always may, so that at least one makes progress.
    fn has_room(&self, id: u64, bytes: usize, now: Instant) -> bool {
        let counts = |holding: &&Holding| holding.idle_since.is_none_or(|since| now - since < IDLE_AFTER);
        let others = self.0.iter().filter(counts).filter(|holding| holding.id != id);
        self.0.iter().find(counts).is_none_or(|first| first.id == id)
            || others.map(|holding| holding.bytes).sum::<usize>().saturating_add(bytes) <= BOUND
    }

    fn set(&mut self, id: u64, bytes: usize, idle_since: Option<Instant>) {
        let holding = Holding { id, bytes, idle_since };
        match self.0.iter_mut().find(|earlier| earlier.id == id) {
            Some(earlier) => *earlier = holding,
            None => self.0.push(holding),
        }
    }
}

impl Default for Share {
    fn default() -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self { id: IDS.fetch_add(1, Relaxed), bytes: AtomicUsize::new(0) }
    }
}

impl Share {
    /// Blocks until the heap may be `heap_bytes` large. False if it `gives_up` first.
    pub fn grow_to(&self, heap_bytes: usize, gives_up: impl Fn() -> bool) -> bool {
        let (held, wanted) = (self.bytes.load(Relaxed), needed_for(heap_bytes));
        if wanted <= held {
            return true;
        }
        let mut pool = POOL.lock();
        pool.set(self.id, held, None);
        while !pool.has_room(self.id, wanted, Instant::now()) {
            if gives_up() {
                pool.0.retain(|holding| holding.id != self.id || held > 0);
                return false;
            }
            RETURNED.wait_for(&mut pool, POLL);
        }
        pool.set(self.id, wanted, None);
        self.bytes.store(wanted, Relaxed);
        true
    }

    /// Marks the heap as active.
    pub fn wake(&self) {
        if let held @ 1.. = self.bytes.load(Relaxed) {
            POOL.lock().set(self.id, held, None);
        }
    }

    /// Marks the heap as idle, and gives back what a heap of `heap_bytes` does not need.
    pub fn rest(&self, heap_bytes: usize) {
        let kept = needed_for(heap_bytes);
        let held = self.bytes.fetch_min(kept, Relaxed);
        if held > 0 {
            let mut pool = POOL.lock();
            pool.set(self.id, held.min(kept), Some(Instant::now()));
            pool.0.retain(|holding| holding.id != self.id || kept > 0);
            RETURNED.notify_all();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.rest(0);
    }
}

fn needed_for(heap_bytes: usize) -> usize {
    heap_bytes.saturating_sub(ALLOWANCE).div_ceil(STEP).saturating_mul(STEP)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 128 << 20;

    #[test]
    fn runaway_heaps_all_reach_their_limit_within_the_bound() {
        let now = Instant::now();
        for seed in 0..20 {
            let (mut pool, mut random) = (Pool(Vec::new()), fastrand::Rng::with_seed(seed));
            (0..12).for_each(|id| pool.set(id, 0, None));
            while !pool.0.is_empty() {
                let can_go_on = |holding: &&Holding| pool.has_room(holding.id, holding.bytes + STEP, now);
                let ready = Vec::from_iter(pool.0.iter().filter(can_go_on));
                let &Holding { id, bytes, .. } = random.choice(ready).expect("all of them wait");
                pool.set(id, bytes + STEP, None);
                assert!(pool.0.iter().map(|holding| holding.bytes).sum::<usize>() <= BOUND + LIMIT);
                pool.0.retain(|holding| holding.bytes < LIMIT);
            }
        }
    }

    #[test]
    fn heaps_that_stay_idle_hold_nobody_up_for_ever() {
        let (mut pool, now) = (Pool(Vec::new()), Instant::now());
        (0..2).for_each(|parent| pool.set(parent, LIMIT, Some(now)));
        pool.set(2, 0, None);
        assert!(!pool.has_room(2, STEP, now + IDLE_AFTER / 2));
        assert!(pool.has_room(2, STEP, now + IDLE_AFTER));
    }
}
