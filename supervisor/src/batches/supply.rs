//! The rows that a batch has yet to start: first those that were never tried, and then those that had no answer.
//! A row that parks comes round again when it is woken, ahead of the others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use convoke_domain::{BatchId, RunId};
use convoke_loom::DueRow;

use super::parked::ParkedRows;

const WOKEN_AT_ONCE: usize = 512;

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
    /// Whether a row was cancelled after the page that is on its way was asked for.
    is_page_stale: bool,
    /// There are no more pages, or no more are wanted.
    is_exhausted: bool,
    is_closed: bool,
    /// While more rows may be added: how many there are so far.
    growing: Option<u64>,
    /// The same when the page that is on its way was asked for. Rows beyond it may be half entered.
    growing_at_fetch: Option<u64>,
    pub parked: ParkedRows,
    /// The positions and numbers of woken rows, until they are fetched.
    woken: BTreeMap<u64, u64>,
    is_fetching_woken: bool,
}

impl Supply {
    /// Takes in that the batch has `rows` and may get more, or with `None` that it has them all.
    pub(super) fn grow(&mut self, rows: Option<u64>) {
        self.growing = rows;
    }

    pub(super) fn pop(&mut self) -> Option<DueRow> {
        self.queue.pop_front()
    }

    /// Where to fetch a page from, if fewer than `low_water` rows are queued and one is not on its way.
    pub(super) fn start_fetch(&mut self, low_water: usize) -> Option<u64> {
        let is_due = !self.is_fetching
            && !self.is_exhausted
            && self.queue.len() < low_water
            && self.growing.is_none_or(|rows| self.next < rows);
        if is_due {
            (self.is_fetching, self.growing_at_fetch) = (true, self.growing);
        }
        is_due.then_some(self.next)
    }

    pub(super) fn add(&mut self, mut page: Vec<DueRow>) {
        if !std::mem::take(&mut self.is_fetching) {
            return;
        }
        page.retain(|row| self.growing_at_fetch.is_none_or(|rows| row.position < rows));
        match (page.last(), self.put_off.first()) {
            (Some(last), _) => self.next = last.position + 1,
            (None, _) if let Some(rows) = self.growing_at_fetch => self.next = rows,
            (None, Some(first)) if !self.is_second_pass => (self.next, self.is_second_pass) = (*first, true),
            (None, _) => self.is_exhausted = true,
        }
        let is_stale = std::mem::take(&mut self.is_page_stale);
        for mut row in page {
            row.has_begun |= is_stale;
            if !self.is_second_pass && row.was_tried {
                self.put_off.insert(row.position);
            } else if !self.is_second_pass || self.put_off.remove(&row.position) {
                self.unsettled.insert(row.position);
                self.queue.push_back(row);
            }
        }
        self.is_exhausted |= self.is_second_pass && self.put_off.is_empty();
    }

    /// Takes in that the loom has news for `row`, which is not at work.
    pub(super) fn wake(&mut self, row: &RunId, is_cancelled: bool) {
        if let Some(position) = self.parked.remove(row) {
            match row.row_number().filter(|_| !self.is_closed) {
                Some(number) => drop(self.woken.insert(position, number)),
                None => drop(self.unsettled.insert(position)),
            }
        } else if is_cancelled {
            // It then reads its cancellation from the loom.
            self.is_page_stale |= self.is_fetching;
            self.queue
                .iter_mut()
                .filter(|queued| queued.run == *row)
                .for_each(|queued| queued.has_begun = true);
        }
    }

    /// The woken rows to fetch, if there are any and the queue has room.
    pub(super) fn start_fetch_of_woken(&mut self, batch: &BatchId) -> Option<Vec<(u64, RunId)>> {
        let is_due =
            !self.is_fetching_woken && !self.woken.is_empty() && self.queue.len() < 4 * WOKEN_AT_ONCE;
        self.is_fetching_woken |= is_due;
        is_due.then(|| {
            self.woken
                .iter()
                .take(WOKEN_AT_ONCE)
                .map(|(position, number)| (*position, batch.row(*number)))
                .collect()
        })
    }

    pub(super) fn add_woken(&mut self, page: Vec<DueRow>) {
        self.is_fetching_woken = false;
        for row in page.into_iter().rev().filter(|row| self.woken.remove(&row.position).is_some()) {
            self.unsettled.insert(row.position);
            self.queue.push_front(row);
        }
    }

    pub(super) fn settle(&mut self, position: u64) {
        self.unsettled.remove(&position);
    }

    /// No row before this position will change again.
    pub(super) fn settled(&mut self) -> u64 {
        let parked = self.parked.first();
        let firsts =
            [self.unsettled.first(), self.put_off.first(), self.woken.keys().next(), parked.as_ref()];
        firsts.into_iter().flatten().fold(self.next, |least, first| least.min(*first))
    }

    pub(super) fn is_growing(&self) -> bool {
        self.growing.is_some()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_exhausted && self.queue.is_empty() && self.woken.is_empty() && self.growing.is_none()
    }

    /// Gives no more rows.
    pub(super) fn close(&mut self) {
        (self.is_exhausted, self.is_fetching) = (true, false);
        self.is_closed = true;
        self.queue.clear();
        self.unsettled.extend(std::mem::take(&mut self.woken).into_keys());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_is_cancelled_while_its_page_is_fetched_reads_the_loom() {
        let (run, mut supply) = (BatchId::generate().row(0), Supply::default());
        assert_eq!(supply.start_fetch(1), Some(0));
        supply.wake(&run, true);
        let row = DueRow {
            position: 0,
            run,
            intent: "go".into(),
            has_begun: false,
            was_tried: false,
            trace_id: None,
        };
        supply.add(vec![row]);
        assert!(supply.pop().unwrap().has_begun);
    }
}
