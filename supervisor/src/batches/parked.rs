//! The rows of a batch that have parked. Each takes nine bytes.

use std::collections::BTreeMap;

use convoke_domain::{RunId, WaitSet};

#[derive(Debug, Default)]
pub(super) struct ParkedRows {
    /// By position: what the row waits on, which is nothing unless it is parked.
    waits: Vec<WaitSet>,
    /// By a row's number, which is all that a signal gives.
    positions: Vec<usize>,
    counts: BTreeMap<WaitSet, u64>,
    /// No row before this position is parked.
    first: usize,
}

impl ParkedRows {
    pub(super) fn add(&mut self, row: &RunId, position: u64, on: WaitSet) {
        let (number, position) = (row.row_number().unwrap_or_default() as usize, position as usize);
        self.waits.resize(self.waits.len().max(position + 1), WaitSet::NONE);
        self.positions.resize(self.positions.len().max(number + 1), usize::MAX);
        (self.waits[position], self.positions[number]) = (on, position);
        self.first = if self.counts.is_empty() { position } else { self.first.min(position) };
        *self.counts.entry(on).or_default() += 1;
    }

    /// The position of `row`, if it was parked.
    pub(super) fn remove(&mut self, row: &RunId) -> Option<u64> {
        let position = *self.positions.get(row.row_number()? as usize)?;
        let on = std::mem::take(self.waits.get_mut(position)?);
        *self.counts.get_mut(&on)? -= 1;
        self.counts.retain(|_, count| *count > 0);
        Some(position as u64)
    }

    pub(super) fn first(&mut self) -> Option<u64> {
        self.counts.first_key_value()?;
        self.first += self.waits[self.first..].iter().position(|on| *on != WaitSet::NONE)?;
        Some(self.first as u64)
    }

    pub(super) fn len(&self) -> u64 {
        self.counts.values().sum()
    }

    /// All that any of them waits on.
    pub(super) fn waits(&self) -> WaitSet {
        self.counts.keys().fold(WaitSet::NONE, |all, on| all.with(*on))
    }
}

#[cfg(test)]
mod tests {
    use convoke_domain::{BatchId, WaitingOn};

    use super::*;

    #[test]
    fn a_row_is_found_by_its_number_and_wakes_once() {
        let (batch, mut parked) = (BatchId::generate(), ParkedRows::default());
        parked.add(&batch.row(7), 5, WaitingOn::Approval.into());
        parked.add(&batch.row(2), 3, WaitingOn::Question.into());
        assert_eq!((parked.first(), parked.len(), parked.waits()), (Some(3), 2, WaitSet::PERSON));
        assert_eq!([0, 2, 2, 9].map(|row| parked.remove(&batch.row(row))), [None, Some(3), None, None]);
        assert_eq!((parked.first(), parked.waits()), (Some(5), WaitingOn::Approval.into()));
        parked.remove(&batch.row(7));
        assert_eq!((parked.first(), parked.len()), (None, 0));
    }
}
