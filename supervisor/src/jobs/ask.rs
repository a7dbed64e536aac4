//! A run for a client who stays for the answer, and has no use for it once gone.

use std::{future::pending, mem};

use convoke_domain::{EventKind, RunId, StreamRedactor};

use super::{RunOrder, RunView, Service, ServiceError, Terms, Typing};
use crate::{Error, Events};

/// A promised run that someone is waiting for. Dropping it before the end cancels the run, unless it came with an
/// idempotency key: such a client means to ask again.
#[derive(Debug)]
#[must_use = "dropping it cancels the run"]
pub struct AwaitedRun {
    service: Service,
    run: RunId,
    cancels_on_drop: bool,
    only_talks: bool,
}

/// What the first entity of a streamed run writes and does on its way to the answer, as text for a person.
///
/// None of it is sure to be the answer: a reply may yet end in a tool call, or break off and be asked for again.
#[derive(Debug)]
pub struct Commentary {
    run: RunId,
    events: Option<Events>,
    words: StreamRedactor,
    is_mid_line: bool,
}

impl Service {
    /// Like [`submit`](Self::submit), for a client who waits.
    pub async fn ask(&self, order: RunOrder, terms: Terms) -> Result<AwaitedRun, ServiceError> {
        let (service, cancels_on_drop) = (self.clone(), terms.idempotency_key.is_none());
        let agent = self.convoke().config().choose_agent(order.agent.as_deref());
        let only_talks = agent.is_ok_and(|agent| {
            agent.tools.is_empty()
                && agent.output_schema.is_none()
                && order.output_schema.is_none()
                && !agent.writes_code
                && !agent.wards.require_done_tool
        });
        // A task of its own, so that there is something to drop even if the client leaves this very moment.
        let asked = tokio::spawn(async move {
            let run = service.submit(order, terms).await?;
            Ok(AwaitedRun { service, run, cancels_on_drop, only_talks })
        });
        asked.await.map_err(|_| Error::ShutDown)?
    }
}

impl AwaitedRun {
    /// Its id in the loom.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Its answer as it is written, if its agent does nothing but talk. Silent unless the run was submitted to stream.
    pub fn typing(&self) -> Option<Typing> {
        let redactor = self.service.convoke().redactor();
        self.only_talks.then(|| Typing::new(self.service.listen(&self.run), redactor.without_shapes()))
    }

    /// Silent unless the run was submitted to stream.
    pub fn commentary(&self) -> Commentary {
        let (events, words) = (self.service.listen(&self.run), self.service.convoke().redactor().stream());
        Commentary { run: self.run.clone(), events, words, is_mid_line: false }
    }

    /// The run once it has ended. It is still running only if the service has stopped, and then goes on at the next start.
    pub async fn end(mut self) -> Result<RunView, ServiceError> {
        let view = self.service.wait(&self.run).await?;
        self.cancels_on_drop = false;
        Ok(view)
    }
}

impl Drop for AwaitedRun {
    fn drop(&mut self) {
        // Connections that a drain closes are no sign that their clients have given up.
        if self.cancels_on_drop && !self.service.0.drained.is_cancelled() {
            let (service, run) = (self.service.clone(), self.run.clone());
            self.service.0.trackers.spawn(async move {
                if let Err(error) = service.cancel(run.clone()).await {
                    tracing::warn!(
                        run_id = run.as_str(),
                        "a run goes on though its client has left: {error}"
                    );
                }
            });
        }
    }
}

impl Commentary {
    /// The next piece, redacted. After the last one this waits for ever. Safe to cancel.
    pub async fn next(&mut self) -> String {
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
