//! How much a provider's queue takes, as far as its refusals show. No provider says so beforehand.

use serde::{Deserialize, Serialize};

/// What is known of one queue's limits, in bytes of requests. It is kept in the loom, since a refusal may come long
/// after the process that caused it has exited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Room {
    /// For all running jobs together.
    queue: Option<u64>,
    /// For one job.
    job: Option<u64>,
    /// The largest job that has run.
    largest: u64,
    /// Whether the queue has refused more than it has taken, so that its size is roughly known.
    is_measured: bool,
}

impl Room {
    /// The size of the largest job that is worth creating while jobs of `running` bytes run.
    pub(super) fn for_next_job(self, running: u64) -> Option<u64> {
        let job = self.job.unwrap_or(u64::MAX);
        let Some(queue) = self.queue else { return Some(job) };
        let free = queue.saturating_sub(running);
        // The last corner of the queue is not worth a job of its own.
        (running == 0 || free >= job.min(queue / 4).max(1)).then_some(free.min(job))
    }

    /// A job of `bytes` found the queue full while jobs of `running` bytes ran. The provider may have `stated` a limit.
    pub(super) fn was_full(&mut self, running: u64, bytes: u64, stated: Option<u64>) {
        let tried = running + bytes;
        // A limit in tokens understates the bytes of images by far, so it is trusted only so much at a time.
        let guess = stated
            .filter(|stated| *stated < tried)
            .map_or(running.max(tried / 2), |stated| stated.max(tried / 8));
        self.is_measured = (1..tried).contains(&self.largest);
        // A little below what has run, or growing from there would have every other job refused.
        let guess = if self.is_measured { guess.max(self.largest - self.largest / 16) } else { guess };
        self.queue = Some(guess.min(self.queue.unwrap_or(u64::MAX)));
    }

    /// Whether a refusal has taught it anything.
    pub(super) fn is_limited(self) -> bool {
        self.queue.or(self.job).is_some()
    }

    pub(super) fn was_too_large(&mut self, bytes: u64) {
        self.job = Some(bytes.div_ceil(2).min(self.job.unwrap_or(u64::MAX)));
    }

    /// A job has run, so the queue may have more room than was thought, as when others have left it.
    pub(super) fn ran(&mut self, bytes: u64) {
        self.largest = self.largest.max(bytes);
        self.queue =
            self.queue.map(|queue| queue.saturating_add(bytes / if self.is_measured { 32 } else { 4 }));
    }

    /// Even one request found the queue full, so others fill it, and nothing was learned of its size.
    pub(super) fn forget_queue(&mut self) {
        *self = Self { job: self.job, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The jobs that run and that are refused, when `total` bytes go through a queue of `size`, a round at a time.
    fn drain(mut total: u64, size: u64, stated: Option<u64>) -> (u32, u32) {
        let (mut room, mut rounds, mut refusals) = (Room::default(), 0, 0);
        while total > 0 {
            let job = room.for_next_job(0).unwrap_or_default().clamp(1, total);
            if job > size {
                room.was_full(0, job, stated);
                refusals += 1;
            } else {
                room.ran(job);
                (total, rounds) = (total - job, rounds + 1);
            }
        }
        (rounds, refusals)
    }

    #[test]
    fn a_queue_of_unknown_size_is_mostly_filled() {
        for stated in [None, Some(900), Some(10), Some(5_000)] {
            let (rounds, refusals) = drain(50_000, 1_000, stated);
            assert!(rounds <= 65, "{rounds} rounds with {stated:?}");
            assert!(refusals <= rounds / 2, "{refusals} refusals with {stated:?}");
        }
    }

    #[test]
    fn a_full_queue_waits_for_a_job_to_end() {
        let mut room = Room::default();
        room.was_full(1_000, 300, None);
        assert_eq!(
            [1_000, 900, 600, 0].map(|running| room.for_next_job(running)),
            [None, None, Some(400), Some(1_000)]
        );
        room.was_too_large(200);
        assert_eq!(room.for_next_job(900), Some(100));
    }
}
