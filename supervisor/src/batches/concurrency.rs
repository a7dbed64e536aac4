//! How many rows a batch has at work when it is given no number.
//!
//! The number is doubled, and kept if rows take about as long as before. Whatever they would only queue for (a rate
//! limit, a busy server, tools, this machine's processors) makes them take longer, and so takes the step back.

use std::time::Duration;

use convoke_actors::MOST_TOOLS_AT_ONCE;
use tokio::time::Instant;

const FIRST: usize = MOST_TOOLS_AT_ONCE;
/// Bounds the memory that rows take, whatever the provider allows.
const MOST: usize = 1024;
/// Rows that are quicker than this keep the process busy enough already.
const QUICK: Duration = Duration::from_millis(250);
/// How many times as long rows may take after a step up. They take twice as long if it gained nothing.
const SLOWER: f64 = 1.4;
/// How many rounds pass before a step that was taken back is tried again.
const REST: u32 = 20;

#[derive(Debug)]
pub(super) struct Concurrency {
    rows: usize,
    /// The number before each step up, and how long a row took then.
    steps: Vec<(usize, Duration)>,
    /// Rows that have ended in this round. Its first half lets the latest change take effect, and its second is timed.
    ended: usize,
    timed_from: Option<Instant>,
    rounds_to_rest: u32,
}

impl Concurrency {
    pub(super) fn new() -> Self {
        Self { rows: FIRST, steps: Vec::new(), ended: 0, timed_from: None, rounds_to_rest: 0 }
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// Counts an answered row. `room` gives the calls that the provider allows, unless it holds some back.
    pub(super) fn answered(&mut self, now: Instant, room: impl FnOnce() -> Option<u32>) {
        self.ended += 1;
        if self.ended == self.rows {
            self.timed_from = Some(now);
        }
        // In the time that one row takes, as many end as are at work.
        let Some(from) = self.timed_from.take_if(|_| self.ended >= 2 * self.rows) else { return };
        let row_time = now - from;
        self.ended = 0;
        self.rounds_to_rest = self.rounds_to_rest.saturating_sub(1);
        let gained_little = |(rows, time): &mut (usize, Duration)| {
            row_time > time.mul_f64(1.0 + (SLOWER - 1.0) * (self.rows as f64 / *rows as f64 - 1.0))
        };
        if let Some((fewer, _)) = self.steps.pop_if(gained_little) {
            (self.rows, self.rounds_to_rest) = (fewer, REST);
        } else if self.rounds_to_rest == 0 && row_time > QUICK {
            let more = room().map_or(0, |calls| (calls as usize).min(MOST).min(2 * self.rows));
            if more > self.rows {
                self.steps.push((std::mem::replace(&mut self.rows, more), row_time));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number after each of 20,000 rows, from a server that takes `latency` over at most `slots` at once.
    fn numbers(latency: Duration, slots: usize, room: Option<u32>) -> Vec<usize> {
        let (mut concurrency, mut now) = (Concurrency::new(), Instant::now());
        let answer = |_| {
            now += latency / concurrency.rows().min(slots) as u32;
            concurrency.answered(now, || room);
            concurrency.rows()
        };
        (0..20_000).map(answer).collect()
    }

    #[test]
    fn it_grows_only_as_far_as_that_helps_and_is_allowed() {
        let slow = Duration::from_secs(2);
        for (latency, slots, room, most) in [
            (slow, usize::MAX, Some(256), 256),
            (slow, usize::MAX, Some(100), 100),
            (slow, usize::MAX, Some(50_000), MOST),
            (slow, usize::MAX, Some(4), FIRST),
            (slow, usize::MAX, None, FIRST),
            (Duration::from_millis(5), usize::MAX, Some(256), FIRST),
        ] {
            let numbers = numbers(latency, slots, room);
            assert!(numbers.is_sorted() && numbers.last() == Some(&most), "{latency:?}, {room:?}");
        }
    }

    #[test]
    fn a_step_that_only_lengthens_a_queue_is_taken_back() {
        for (slots, right) in [(8, FIRST), (128, 128)] {
            let numbers = numbers(Duration::from_secs(2), slots, Some(1_000));
            assert_eq!(numbers.iter().max(), Some(&(2 * right)));
            assert!(numbers.iter().filter(|rows| **rows == right).count() > numbers.len() * 8 / 10);
        }
    }
}
