//! The calls that wait for one model: flows take turns, and each flow's calls go in order.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tokio::sync::Notify;

use super::{Demand, lane::Grant};
use crate::judge::Call;

/// Calls that share a turn at the limiter, such as those of one run's tree or of one batch.
///
/// The default is the flow of all calls that name none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    id: u64,
    pub(super) is_background: bool,
}

impl Flow {
    /// A flow that is like no other.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT.fetch_add(1, Relaxed), is_background: false }
    }

    /// The same for calls that leave some of the provider's concurrency free, so that other flows need not wait for a slot.
    #[must_use]
    pub fn in_background(self) -> Self {
        Self { is_background: true, ..self }
    }
}

/// Where an attempt stands in line. A retry goes to the back, so a request that keeps failing holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) flow: Flow,
    /// When it came. Turns are numbered by the same counter.
    pub(super) arrival: u64,
}

/// A call in line.
pub(super) struct Waiter {
    pub(super) place: Place,
    pub(super) demand: Demand,
    pub(super) call: Call,
    pub(super) grant: OnceLock<Grant>,
    pub(super) wake: Notify,
}

/// It knows a flow only while that has a call waiting.
#[derive(Default)]
pub(super) struct Line {
    waiters: BTreeMap<Place, Arc<Waiter>>,
    turn_of: BTreeMap<Flow, u64>,
    turns: BTreeMap<u64, Flow>,
}

impl Line {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// A flow that is not in line yet gets the last turn.
    pub(super) fn join(&mut self, waiter: Arc<Waiter>) {
        let Place { flow, arrival } = waiter.place;
        let turn = *self.turn_of.entry(flow).or_insert(arrival);
        self.turns.insert(turn, flow);
        self.waiters.insert(waiter.place, waiter);
    }

    pub(super) fn remove(&mut self, place: Place) -> Option<Arc<Waiter>> {
        let waiter = self.waiters.remove(&place)?;
        if self.first_of(place.flow).is_none()
            && let Some(turn) = self.turn_of.remove(&place.flow)
        {
            self.turns.remove(&turn);
        }
        Some(waiter)
    }

    /// The earliest turn, and the call that it is for.
    pub(super) fn first(&self) -> Option<(u64, &Waiter)> {
        self.first_that_fits(true)
    }

    /// The same, passing over background flows unless they `have_room`.
    pub(super) fn first_that_fits(&self, have_room: bool) -> Option<(u64, &Waiter)> {
        let (turn, flow) = self.turns.iter().find(|(_, flow)| have_room || !flow.is_background)?;
        Some((*turn, self.first_of(*flow)?))
    }

    pub(super) fn first_of(&self, flow: Flow) -> Option<&Waiter> {
        let (place, waiter) = self.waiters.range(Place { flow, arrival: 0 }..).next()?;
        (place.flow == flow).then_some(waiter)
    }

    /// Gives `flow`, if it is still in line, the turn `last` in place of the one that it has used.
    pub(super) fn send_back(&mut self, flow: Flow, last: u64) {
        if let Some(turn) = self.turn_of.get_mut(&flow) {
            self.turns.remove(&std::mem::replace(turn, last));
            self.turns.insert(last, flow);
        }
    }
}
