//! Where a provider's job stands, and why one was refused.

use crate::{ErrorKind, ModelError};

/// Low for ordinary text, so that a job which is sized by a limit in tokens fits.
const BYTES_PER_TOKEN: f64 = 3.5;
const FULL: [&str; 2] = ["enqueued token limit", "token_limit_exceeded"];
const TOO_LARGE: [&str; 6] = [
    "too large",
    "too many requests",
    "too many items",
    "should have at most",
    "maximum_requests_exceeded",
    "size limit",
];

/// The most that one job may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobLimits {
    /// Requests.
    pub requests: u32,
    /// Bytes of its [`JobFile`](super::JobFile).
    pub bytes: u64,
}

/// Where a job stands.
#[derive(Clone, Debug)]
pub enum JobState {
    /// It has not ended.
    Running {
        /// The requests that the provider says it has finished. Anthropic says so only at the end.
        finished: u64,
    },
    /// It has ended.
    Ended {
        /// Where its results are.
        sources: Vec<String>,
        /// Whether every request ran. If not, those without a result were not billed.
        is_complete: bool,
        /// Whether someone cancelled it.
        is_cancelled: bool,
    },
    /// None of it ran, and nothing was billed.
    Refused(Refusal),
}

/// Why a provider will not run a job.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// The account's queue has no room for it now.
    QueueFull {
        /// About how many bytes of requests the queue holds, if the provider said.
        capacity: Option<u64>,
    },
    /// It is larger than any job may be.
    TooLarge(ModelError),
    /// The requests with these numbers are at fault.
    Requests(Vec<(u32, ModelError)>),
    /// The provider failed, which may pass.
    Fault(ModelError),
    /// No job like it will be taken.
    Final(ModelError),
}

impl Refusal {
    /// What `error`, about a whole job, means.
    pub fn of(error: ModelError) -> Self {
        let said = error.to_string().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        match error.kind() {
            kind if says(&FULL) || kind == ErrorKind::RateLimited => {
                let tokens = number_after(&said, "limit: ").filter(|_| says(&FULL));
                Self::QueueFull { capacity: tokens.map(|tokens| (tokens as f64 * BYTES_PER_TOKEN) as u64) }
            }
            ErrorKind::RequestTooLarge => Self::TooLarge(error),
            ErrorKind::InvalidRequest if says(&TOO_LARGE) => Self::TooLarge(error),
            // Anthropic names the request at fault by its place, as in `requests.3.params`.
            ErrorKind::InvalidRequest if let Some(number) = number_after(&said, "requests.") => {
                Self::Requests(vec![(number.try_into().unwrap_or(u32::MAX), error)])
            }
            _ if error.may_pass() => Self::Fault(error),
            _ => Self::Final(error.stopping_batch()),
        }
    }
}

fn number_after(text: &str, opening: &str) -> Option<u64> {
    let digits = text.split_once(opening)?.1.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
    digits.filter(char::is_ascii_digit).collect::<String>().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, message: &str) -> Refusal {
        Refusal::of(ModelError::from_status(status, message))
    }

    #[test]
    fn a_refusal_is_told_by_its_status_and_wording() {
        let full = "Enqueued token limit reached for m in organization o. Limit: 2,000,000 enqueued tokens.";
        assert!(matches!(refusal(400, full), Refusal::QueueFull { capacity: Some(7_000_000) }));
        assert!(matches!(
            refusal(429, "Too many requests. Limit: 50"),
            Refusal::QueueFull { capacity: None }
        ));
        assert!(matches!(refusal(413, "no"), Refusal::TooLarge(_)));
        assert!(matches!(refusal(400, "requests: List has too many items"), Refusal::TooLarge(_)));
        assert!(matches!(refusal(400, "requests.12.params: no"), Refusal::Requests(bad) if bad[0].0 == 12));
        assert!(matches!(refusal(503, "later"), Refusal::Fault(_)));
        for (status, message) in
            [(401, "who?"), (429, "insufficient_quota: add credit"), (400, "no such window")]
        {
            assert!(
                matches!(refusal(status, message), Refusal::Final(error) if error.stops_batch()),
                "{message}"
            );
        }
    }
}
