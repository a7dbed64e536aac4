//! Whether the top of a run or a batch stays in memory while all its work is parked.

use std::sync::Arc;

use convoke_domain::{WaitSet, WaitingOn};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Halt;

/// The waits that someone is about to end, such as approvals while a person is being asked. Work that waits on one of
/// them stays, and any other returns to its caller as parked. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Residency(Arc<State>);

#[derive(Debug, Default)]
struct State {
    kinds: watch::Sender<WaitSet>,
    is_idle: watch::Sender<bool>,
    heard: watch::Sender<()>,
    halt: Mutex<Option<Halt>>,
}

impl Residency {
    /// Makes the work stay for `kinds` too.
    pub fn stay_for(&self, kinds: WaitSet) {
        self.0.kinds.send_modify(|kept| *kept = kept.with(kinds));
    }

    /// Makes it no longer stay for `kinds`.
    pub fn leave(&self, kinds: WaitSet) {
        self.0.kinds.send_modify(|kept| *kept = kept.without(kinds));
    }

    /// Stops the work, because the providers' jobs that it waits for can't be followed.
    pub fn halt(&self, halt: Halt) {
        *self.0.halt.lock() = Some(halt);
        self.leave(WaitingOn::ProviderBatch.into());
    }

    /// What [`halt`](Self::halt) was given, once.
    pub fn take_halt(&self) -> Option<Halt> {
        self.0.halt.lock().take()
    }

    /// Says that the top of the work has heard a wake for itself, and so every signal that was sent before it.
    pub fn note_heard(&self) {
        self.0.heard.send_replace(());
    }

    /// Changes at each [`note_heard`](Self::note_heard) from now on.
    pub fn heard(&self) -> watch::Receiver<()> {
        self.0.heard.subscribe()
    }

    /// What it stays for.
    pub fn kinds(&self) -> WaitSet {
        *self.0.kinds.borrow()
    }

    /// Resolves once it stays for none of `kinds`.
    pub fn left(&self, kinds: WaitSet) -> impl Future<Output = ()> + Send + use<> {
        let mut kept = self.0.kinds.subscribe();
        async move { drop(kept.wait_for(|kept| !kept.meets(kinds)).await) }
    }

    /// Says whether all the work that is left is parked.
    pub fn set_idle(&self, is_idle: bool) {
        self.0.is_idle.send_if_modified(|known| std::mem::replace(known, is_idle) != is_idle);
    }

    /// Follows what [`set_idle`](Self::set_idle) says.
    pub fn idle(&self) -> watch::Receiver<bool> {
        self.0.is_idle.subscribe()
    }
}
