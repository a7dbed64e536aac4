//! Noticing that a batch's first rows all lack an answer for one cause, before the rest are paid for.

use std::collections::HashMap;

const ROWS: u32 = 20;
const MAX_CAUSES: usize = 100;

/// Why a row has no answer.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Cause {
    /// The same for rows that differ only in a number or an id.
    pub(super) key: String,
    pub(super) text: String,
}

#[derive(Debug, Default)]
pub(super) struct EarlyStop {
    /// How many rows have ended for each cause, by its key. An odd row among them does not hide the rest.
    counts: HashMap<String, u32>,
    cause: Option<String>,
    has_answer: bool,
}

impl EarlyStop {
    pub(super) fn answered(&mut self) {
        self.has_answer = true;
    }

    pub(super) fn unanswered(&mut self, Cause { key, text }: Cause) {
        if self.has_answer || (self.counts.len() == MAX_CAUSES && !self.counts.contains_key(&key)) {
            return;
        }
        let count = self.counts.entry(key).or_default();
        *count += 1;
        if *count == ROWS {
            self.cause.get_or_insert(text);
        }
    }

    /// The cause, once enough rows have shown it. Failures come back sooner than answers, so a row that is still
    /// at work can yet rule it out.
    pub(super) fn cause(&self) -> Option<&str> {
        self.cause.as_deref().filter(|_| !self.has_answer)
    }

    pub(super) fn explanation(&self) -> Option<String> {
        self.cause()
            .map(|cause| format!("no row has an answer yet, and {ROWS} have ended for one cause: {cause}"))
    }
}
