//! The rows that a batch has yet to start: first those that were never tried, and then those that had no answer.

use std::collections::{BTreeSet, VecDeque};

use convoke_loom::DueRow;

#[derive(Debug, Default)]
pub(super) struct Supply {
    queue: VecDeque<DueRow>,
    /// The positions that are queued or at work.
    unsettled: BTreeSet<u64>,
    /// The positions of the tried rows that the first pass has put off, and the second has yet to reach.
    put_off: BTreeSet<u64>,
    /// The position that the next page starts from.
    next: u64,
    is_second_pass: bool,
    is_fetching: bool,
    /// There are no more pages, or no more are wanted.
    is_exhausted: bool,
}

impl Supply {
    pub(super) fn pop(&mut self) -> Option<DueRow> {
        self.queue.pop_front()
    }

    /// Where to fetch a page from, if fewer than `low_water` rows are queued and one is not on its way.
    pub(super) fn start_fetch(&mut self, low_water: usize) -> Option<u64> {
        let is_due = !self.is_fetching && !self.is_exhausted && self.queue.len() < low_water;
        self.is_fetching |= is_due;
        is_due.then_some(self.next)
    }

    pub(super) fn add(&mut self, page: Vec<DueRow>) {
        if !std::mem::take(&mut self.is_fetching) {
            return;
        }
        match (page.last(), self.put_off.first()) {
            (Some(last), _) => self.next = last.position + 1,
            (None, Some(first)) if !self.is_second_pass => (self.next, self.is_second_pass) = (*first, true),
            (None, _) => self.is_exhausted = true,
        }
        for row in page {
            if !self.is_second_pass && row.was_tried {
                self.put_off.insert(row.position);
            } else if !self.is_second_pass || self.put_off.remove(&row.position) {
                self.unsettled.insert(row.position);
                self.queue.push_back(row);
            }
        }
        self.is_exhausted |= self.is_second_pass && self.put_off.is_empty();
    }

    pub(super) fn settle(&mut self, position: u64) {
        self.unsettled.remove(&position);
    }

    /// No row before this position will change again.
    pub(super) fn settled(&self) -> u64 {
        let firsts = [self.unsettled.first(), self.put_off.first()];
        firsts.into_iter().flatten().fold(self.next, |least, first| least.min(*first))
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_exhausted && self.queue.is_empty()
    }

    /// Gives no more rows.
    pub(super) fn close(&mut self) {
        (self.is_exhausted, self.is_fetching) = (true, false);
        self.queue.clear();
    }
}
