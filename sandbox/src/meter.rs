//! Counts what code uses, and decides when it stops.
//!
//! Progress is counted in ticks: the interpreter's periodic poll, a call to the host, a mebibyte allocated, or
//! a stretch of a built-in's scanning. The same code always makes the same ticks, so a replay can stop at the same one.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use cpu_time::ThreadTime;
use parking_lot::Mutex;

use crate::{
    pool::Share,
    raw::{Blocks, Brake},
};

const BYTES_PER_TICK: usize = 1 << 20;
const UNWINDING_BYTES: usize = 4 << 10;

/// Set when no one waits for a run any more.
#[derive(Clone, Default)]
pub(crate) struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Why code was stopped.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    OutOfTime { tick: u64 },
    Halted,
}

#[derive(Clone, Copy)]
pub(crate) enum Deadline {
    Tick(u64),
    /// A reading of the running thread's processor time.
    Time(Duration),
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self::Time(thread_time().saturating_add(time))
    }
}

struct Progress {
    ticks: u64,
    deadline: Deadline,
    cancel: Cancel,
    stop: Option<Stop>,
}

#[derive(Default)]
pub(crate) struct Meter {
    pub brake: Brake,
    pub blocks: Blocks,
    pub share: Share,
    /// Whether the thread is in the interpreter, as against a callback, which may hold locks.
    is_interpreting: AtomicBool,
    progress: Mutex<Option<Progress>>,
    used: AtomicUsize,
    allowed: AtomicUsize,
    since_tick: AtomicUsize,
    has_refused: AtomicBool,
}

impl Meter {
    pub fn start(&self, deadline: Deadline, cancel: Cancel) {
        *self.progress.lock() = Some(Progress { ticks: 0, deadline, cancel, stop: None });
        self.share.wake();
        self.since_tick.store(0, Relaxed);
        self.has_refused.store(false, Relaxed);
    }

    pub fn finish(&self) -> Option<Stop> {
        self.share.rest(self.used());
        self.progress.lock().take()?.stop
    }

    /// Does `work`, during which the watchdog may stop the thread.
    pub fn interpreting<T>(&self, work: impl FnOnce() -> T) -> T {
        self.with_interpreting(true, work)
    }

    /// Does `work`, during which it may not.
    pub fn in_callback<T>(&self, work: impl FnOnce() -> T) -> T {
        self.with_interpreting(false, work)
    }

    fn with_interpreting<T>(&self, is_interpreting: bool, work: impl FnOnce() -> T) -> T {
        let before = self.is_interpreting.swap(is_interpreting, SeqCst);
        let outcome = work();
        self.is_interpreting.store(before, SeqCst);
        outcome
    }

    pub fn is_interpreting(&self) -> bool {
        self.is_interpreting.load(SeqCst)
    }

    /// Counts a tick, and says whether the code is stopped.
    pub fn tick(&self) -> bool {
        let mut progress = self.progress.lock();
        let Some(progress) = progress.as_mut() else { return false };
        if progress.stop.is_none() {
            progress.ticks += 1;
            let is_late = match progress.deadline {
                Deadline::Tick(tick) => progress.ticks >= tick,
                Deadline::Time(time) => thread_time() >= time,
            };
            if is_late {
                self.stop(progress, Stop::OutOfTime { tick: progress.ticks });
            } else if progress.cancel.is_set() {
                self.stop(progress, Stop::Halted);
            }
        }
        progress.stop.is_some()
    }

    pub fn halt(&self) {
        if let Some(progress) = self.progress.lock().as_mut() {
            self.stop(progress, Stop::Halted);
        }
    }

    fn stop(&self, progress: &mut Progress, why: Stop) {
        progress.stop.get_or_insert(why);
        self.brake.apply();
        // The error that unwinds the code is only uncatchable if there is room to make it.
        self.allow_more(BYTES_PER_TICK);
    }

    pub fn is_stopped(&self) -> bool {
        self.progress.lock().as_ref().is_some_and(|progress| progress.stop.is_some())
    }

    pub fn allow(&self, bytes: usize) {
        self.allowed.store(bytes, Relaxed);
    }

    pub fn allow_more(&self, bytes: usize) {
        self.allow(self.allowed.load(Relaxed).saturating_add(bytes));
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn has_refused(&self) -> bool {
        self.has_refused.load(Relaxed)
    }

    fn is_cancelled(&self) -> bool {
        self.progress.lock().as_ref().is_some_and(|progress| progress.cancel.is_set())
    }

    /// Whether the heap may grow by `bytes`. It blocks while other sandboxes have the memory that they share.
    pub fn admits(&self, bytes: usize) -> bool {
        if self.used().saturating_add(bytes) > self.allowed.load(Relaxed) {
            self.has_refused.store(true, Relaxed);
            return false;
        }
        if !self.share.grow_to(self.used().saturating_add(bytes), || self.is_cancelled()) {
            self.tick();
            // Unwinding needs a little.
            return bytes <= UNWINDING_BYTES;
        }
        // A loop of large native operations would otherwise go minutes between polls.
        if self.since_tick.fetch_add(bytes, Relaxed).saturating_add(bytes) >= BYTES_PER_TICK {
            self.since_tick.store(0, Relaxed);
            self.tick();
        }
        true
    }

    pub fn allocated(&self, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub fn freed(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

pub(crate) fn thread_time() -> Duration {
    ThreadTime::now().as_duration()
}
