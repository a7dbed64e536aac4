//! Approvals as questions in a dialogue.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use convoke_actors::{ApprovalRequest, Approver};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::Activity;

/// The answers that hold for good, by tool. Whoever is asking holds the lock, so that questions come one at a
/// time, and an "always" also answers those that wait behind it.
pub(super) type Standing = Mutex<HashMap<String, bool>>;
pub(super) type Asking = (ApprovalRequest, oneshot::Sender<Verdict>);

/// A person's answer to a [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    AllowOnce,
    /// Also every later call of the tool in this dialogue, at any depth.
    AllowAlways,
    RejectOnce,
    /// Likewise.
    RejectAlways,
}

/// A call that waits for a person. Dropping it refuses the call.
#[derive(Debug)]
pub struct Question {
    /// The call, which has been told of as planned.
    pub activity: Activity,
    /// The agent that wants to make it.
    pub agent: String,
    /// The tool's name.
    pub tool: String,
    pub(super) reply: oneshot::Sender<Verdict>,
}

impl Question {
    /// Answers with what `person` says, unless the run that asked ends first.
    pub async fn put_to(mut self, person: impl Future<Output = Verdict>) {
        tokio::select! {
            verdict = person => drop(self.reply.send(verdict)),
            () = self.reply.closed() => {}
        }
    }
}

pub(super) struct Asker {
    pub standing: Arc<Standing>,
    pub questions: mpsc::Sender<Asking>,
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: &ApprovalRequest) -> bool {
        let mut standing = self.standing.lock().await;
        if let Some(is_allowed) = standing.get(&request.call.name) {
            return *is_allowed;
        }
        let (reply, verdict) = oneshot::channel();
        // With no one listening, `reply` is dropped, which refuses.
        drop(self.questions.send((request.clone(), reply)).await);
        let verdict = verdict.await.unwrap_or(Verdict::RejectOnce);
        let is_allowed = matches!(verdict, Verdict::AllowOnce | Verdict::AllowAlways);
        if matches!(verdict, Verdict::AllowAlways | Verdict::RejectAlways) {
            standing.insert(request.call.name.clone(), is_allowed);
        }
        is_allowed
    }
}
