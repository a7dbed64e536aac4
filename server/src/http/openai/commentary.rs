//! What an agent with tools writes and does before its answer.

use std::{future::pending, mem};

use convoke_domain::{EventKind, RunId, StreamRedactor};
use convoke_supervisor::Events;

/// What the first entity of a streamed run writes and does on its way to the answer, as text for a person.
///
/// None of it is sure to be the answer: a reply may yet end in a tool call, or break off and be asked for again.
#[derive(Debug)]
pub(super) struct Commentary {
    run: RunId,
    events: Option<Events>,
    words: StreamRedactor,
    is_mid_line: bool,
}

impl Commentary {
    pub(super) fn new(run: RunId, events: Option<Events>, words: StreamRedactor) -> Self {
        Self { run, events, words, is_mid_line: false }
    }

    /// The next piece, redacted. After the last one this waits for ever. Safe to cancel.
    pub(super) async fn next(&mut self) -> String {
        while let Some(events) = &mut self.events {
            let piece = match events.next().await {
                Some(event) if event.run_id == self.run => self.tell(event.kind),
                Some(_) => continue,
                None => break,
            };
            if !piece.is_empty() {
                return piece;
            }
        }
        self.events = None;
        pending().await
    }

    fn tell(&mut self, event: EventKind) -> String {
        match event {
            EventKind::Text { delta } => {
                self.is_mid_line = true;
                self.words.push(&delta)
            }
            EventKind::Replied { reply, .. } => {
                let mut text = self.end_line();
                for call in reply.calls.iter().take_while(|call| call.name != convoke_domain::controls::DONE)
                {
                    text += &self.words.push(&format!("[calling {}]\n", call.name));
                }
                text + &self.words.finish()
            }
            EventKind::AttemptFailed { .. } => self.end_line() + "[a model call failed]\n",
            _ => String::new(),
        }
    }

    fn end_line(&mut self) -> String {
        self.words.finish() + if mem::take(&mut self.is_mid_line) { "\n" } else { "" }
    }
}
