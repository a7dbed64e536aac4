//! The cheap model's answers to a row, and how sure of one they show it to be.

use convoke_domain::{Reason, RunResult, Status, Usage};

use super::members::Cursor;
use crate::{Error, evaluation::key};

/// A higher one is surer. The first part is the confidence, and the second breaks ties.
pub(super) type Rank = (i64, u64);

/// Each row's [`Ballot`], in order.
pub(super) struct Ballots(pub(super) Vec<Cursor>);

/// One result where the model gives log-probabilities, and otherwise several.
pub(super) struct Ballot(Vec<RunResult>);

impl Ballots {
    pub(super) async fn next(&mut self) -> Result<Ballot, Error> {
        let mut results = Vec::new();
        for answers in &mut self.0 {
            results.push(answers.next().await?);
        }
        Ok(Ballot(results))
    }
}

impl Ballot {
    /// One of its results that is still to come.
    pub(super) fn open(&self) -> Option<&RunResult> {
        self.0.iter().find(|result| is_open(result))
    }

    /// The commonest answer, and the earliest among equals.
    pub(super) fn winner(&self, tie: u64) -> Option<(&RunResult, Rank)> {
        let answers = Vec::from_iter(self.0.iter().filter(|result| result.is_terminated()));
        if let [only] = &self.0[..] {
            let confidence = only.logprob.map_or(i64::MIN, |logprob| (logprob * 1e12) as i64);
            return answers.first().map(|answer| (*answer, (confidence, tie)));
        }
        let keys = Vec::from_iter(answers.iter().map(|answer| key(&answer.result)));
        let ranks = keys.iter().map(|key| (keys.iter().filter(|other| *other == key).count() as i64, tie));
        answers.into_iter().zip(ranks).rev().max_by_key(|(_, rank)| *rank)
    }

    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.0.iter().for_each(|result| usage += result.usage);
        usage
    }
}

/// Whether a row has been kept from its end by something other than itself.
pub(super) fn is_open(result: &RunResult) -> bool {
    matches!(result.status, Status::Pending | Status::Running) || result.reason == Some(Reason::Cancelled)
}
