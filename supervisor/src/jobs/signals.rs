//! Cancellations and approvals. They come through the loom, so it does not matter which process was told.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use convoke_actors::{ApprovalRequest, Approver};
use convoke_domain::RunId;
use convoke_loom::{Loom, Submission};
use dashmap::DashMap;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::track::POLL;

/// Passes what the loom is told on to the work of this process. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Signals(Arc<Listeners>);

#[derive(Debug)]
struct Listeners {
    loom: Loom,
    cancellations: DashMap<RunId, CancellationToken>,
    answers: DashMap<RunId, oneshot::Sender<bool>>,
    draining: CancellationToken,
    wake: Arc<Notify>,
}

/// Listens for a submission's cancellation until it is dropped.
#[derive(Debug)]
pub(crate) struct Watch {
    signals: Signals,
    id: RunId,
    token: CancellationToken,
}

/// Withdraws a question when its wait ends. One that a drain leaves unanswered stands, for the next process.
struct Asking<'a> {
    listeners: &'a Listeners,
    run: &'a RunId,
    is_answered: bool,
}

impl Signals {
    pub(crate) fn start(loom: Loom, draining: CancellationToken) -> Self {
        let wake = Arc::new(Notify::new());
        let listeners = Listeners {
            loom,
            cancellations: DashMap::new(),
            answers: DashMap::new(),
            draining,
            wake: Arc::clone(&wake),
        };
        let listeners = Arc::new(listeners);
        tokio::spawn(relay(Arc::downgrade(&listeners), wake));
        Self(listeners)
    }

    pub(crate) fn watch(&self, submission: &Submission) -> Watch {
        let token = CancellationToken::new();
        if submission.is_cancelled {
            token.cancel();
        }
        self.0.cancellations.insert(submission.id.clone(), token.clone());
        Watch { signals: self.clone(), id: submission.id.clone(), token }
    }

    /// Passes on a cancellation that the loom has.
    pub(crate) fn cancel(&self, id: &RunId) {
        self.0.cancellations.get(id).inspect(|token| token.cancel());
    }

    /// Says that the loom has news, so that it is not waited for.
    pub(crate) fn look_now(&self) {
        self.0.wake.notify_one();
    }
}

/// A read that fails is made again in the next round.
async fn relay(listeners: Weak<Listeners>, wake: Arc<Notify>) {
    while let Some(signals) = listeners.upgrade().map(Signals) {
        let Listeners { loom, cancellations, answers, .. } = &*signals.0;
        if !cancellations.is_empty() {
            loom.cancelled_submissions().await.iter().flatten().for_each(|id| signals.cancel(id));
        }
        if !answers.is_empty() {
            for (run, is_approved) in loom.answers().await.unwrap_or_default() {
                if let Some((_, asker)) = answers.remove(&run) {
                    let _ = asker.send(is_approved);
                }
            }
        }
        drop(signals);
        let _ = tokio::time::timeout(POLL, wake.notified()).await;
    }
}

#[async_trait]
impl Approver for Signals {
    async fn approve(&self, ApprovalRequest { run_id, agent, call, .. }: &ApprovalRequest) -> bool {
        let mut asking = Asking { listeners: &self.0, run: run_id, is_answered: false };
        // Listened for only once it is recorded, so that an answer to an earlier question is never taken for its own.
        while self.0.loom.put_question(run_id.clone(), agent.clone(), call.clone()).await.is_err() {
            tokio::time::sleep(POLL).await;
        }
        let (asker, answer) = oneshot::channel();
        self.0.answers.insert(run_id.clone(), asker);
        asking.answered(answer.await.unwrap_or(false))
    }
}

impl Watch {
    pub(crate) fn cancelled(&self) -> CancellationToken {
        self.token.clone()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.signals.0.cancellations.remove_if(&self.id, |_, token| *token == self.token);
    }
}

impl Asking<'_> {
    fn answered(&mut self, is_approved: bool) -> bool {
        self.is_answered = true;
        is_approved
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let Listeners { loom, answers, draining, .. } = self.listeners;
        answers.remove(self.run);
        if self.is_answered || !draining.is_cancelled() {
            drop(loom.withdraw_question(self.run.clone()));
        }
    }
}
