//! Saying why calls are waiting, and how often to speak when there is no live view.

use std::time::{Duration, Instant};

use convoke::model::Wait;

use super::text;

const MOST_SHOWN: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub fn lines(waits: &[Wait]) -> impl Iterator<Item = String> {
    waits.iter().take(MOST_SHOWN).map(|wait| text::wary(text::line(&wait.to_string(), 200)))
}

/// Spaces plain lines of progress further and further apart, so that a log stays short.
#[derive(Debug)]
pub struct Cadence {
    last: Instant,
    pause: Duration,
}

impl Cadence {
    pub fn new() -> Self {
        Self { last: Instant::now(), pause: FIRST_PAUSE }
    }

    pub fn is_due(&mut self) -> bool {
        let is_due = self.last.elapsed() >= self.pause;
        if is_due {
            *self = Self { last: Instant::now(), pause: LONGEST_PAUSE.min(self.pause * 2) };
        }
        is_due
    }
}

/// A line for each model that has jobs at its provider's batch API.
pub fn jobs(jobs: &[convoke::ProviderJobs]) -> impl Iterator<Item = String> {
    jobs.iter().map(|jobs| text::line(&jobs.to_string(), 200))
}
