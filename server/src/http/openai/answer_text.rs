//! The answer of an agent that has no tools, as it is written. Its first reply is nearly always its answer.

use std::{future::pending, mem};

use convoke_domain::{EventKind, Redactor, StreamRedactor};
use futures::FutureExt;

use convoke_supervisor::Events;

/// Gives out text that can't be taken back, and in the end says what completes it.
#[derive(Debug)]
pub(super) struct AnswerText {
    /// `None` once nothing more is to be given out.
    events: Option<Events>,
    redactor: Redactor,
    words: StreamRedactor,
    ready: String,
    given: String,
    /// Whether the reply that has been given out in part came to its end.
    is_whole: bool,
}

impl AnswerText {
    pub(super) fn new(events: Option<Events>, redactor: Redactor) -> Self {
        let (ready, given, is_whole) = Default::default();
        Self { events, words: redactor.stream(), redactor, ready, given, is_whole }
    }

    /// All that has been written since the last call. After the last piece this waits for ever. Safe to cancel.
    pub(super) async fn next(&mut self) -> String {
        loop {
            self.catch_up();
            if !self.ready.trim().is_empty() {
                self.given += &self.ready;
                return mem::take(&mut self.ready);
            } else if !self.read_event().await {
                return pending().await;
            }
        }
    }

    /// What must follow the text given out for the reader to have `answer`. `None` if that text broke off, and
    /// another attempt has said something else.
    pub(super) fn rest(mut self, answer: &str) -> Option<String> {
        self.catch_up();
        let answer = self.redactor.redact(answer);
        match answer.strip_prefix(&self.given).or_else(|| answer.strip_prefix(self.given.trim())) {
            Some(rest) => Some(rest.to_owned()),
            // The model said something first, and then gave its answer through `done`.
            None => self.is_whole.then(|| format!("{}\n\n{answer}", self.ready.trim_end())),
        }
    }

    fn catch_up(&mut self) {
        while self.read_event().now_or_never() == Some(true) {}
    }

    /// Takes in one event, or returns false if there will be none.
    async fn read_event(&mut self) -> bool {
        let Some(events) = &mut self.events else { return false };
        match events.next().await.filter(|_| events.missed() == 0).map(|event| event.kind) {
            Some(EventKind::Text { delta }) => self.ready += &self.words.push(&delta),
            Some(EventKind::AttemptFailed { .. }) if self.given.is_empty() => {
                (self.ready, self.words) = (String::new(), self.redactor.stream());
            }
            Some(EventKind::Replied { reply, .. }) => {
                self.ready += &self.words.finish();
                if self.given.is_empty() && !reply.calls.is_empty() {
                    self.ready.clear();
                }
                (self.is_whole, self.events) = (true, None);
            }
            Some(EventKind::AttemptFailed { .. }) | None => (self.ready, self.events) = (String::new(), None),
            Some(_) => {}
        }
        true
    }
}
