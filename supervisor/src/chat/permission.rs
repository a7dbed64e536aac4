//! Calls that wait for a person, put to one who is present.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use convoke_domain::Decision;
use convoke_loom::ApprovalRequest;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::Activity;
use crate::Respondent;

pub(super) type Asking = (ApprovalRequest, oneshot::Sender<Verdict>);

/// What a person who is present says to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// For this call.
    Once(Decision),
    /// Also for every later call of the tool, at any depth.
    Always(Decision),
}

/// The decisions that hold for good, by tool.
#[derive(Debug, Default)]
pub struct StandingDecisions(Mutex<HashMap<String, Decision>>);

impl StandingDecisions {
    /// The standing decision on `request`, or else what `person` says. Requests are put one at a time, so an "always"
    /// also answers those that wait behind it.
    pub async fn or_ask(
        &self,
        request: &ApprovalRequest,
        person: impl Future<Output = Option<Verdict>>,
    ) -> Option<Decision> {
        let mut standing = self.0.lock().await;
        if let Some(decision) = standing.get(&request.call.name) {
            return Some(decision.clone());
        }
        Some(match person.await? {
            Verdict::Once(decision) => decision,
            Verdict::Always(decision) => {
                standing.entry(request.call.name.clone()).or_insert(decision).clone()
            }
        })
    }
}

/// A call that waits for the person in a dialogue. Dropping it leaves the call waiting in the loom, and ends the exchange.
#[derive(Debug)]
pub struct Question {
    /// The call, which has been told of as planned.
    pub activity: Activity,
    /// Who asks, and for what. Its arguments are not redacted.
    pub request: ApprovalRequest,
    pub(super) reply: oneshot::Sender<Verdict>,
}

impl Question {
    /// Answers with what `person` says, unless the call stops waiting first.
    pub async fn put_to(mut self, person: impl Future<Output = Option<Verdict>>) {
        tokio::select! {
            verdict = person => drop(verdict.map(|verdict| self.reply.send(verdict))),
            () = self.reply.closed() => {}
        }
    }

    /// Whether the call still waits.
    pub fn is_open(&self) -> bool {
        !self.reply.is_closed()
    }
}

pub(super) struct Asker {
    pub person: Arc<str>,
    pub standing: Arc<StandingDecisions>,
    pub questions: mpsc::Sender<Asking>,
}

#[async_trait]
impl Respondent for Asker {
    async fn respond(&self, request: &ApprovalRequest) -> Option<Decision> {
        let person = async {
            let (reply, verdict) = oneshot::channel();
            self.questions.send((request.clone(), reply)).await.ok()?;
            verdict.await.ok()
        };
        self.standing.or_ask(request, person).await
    }

    fn name(&self) -> String {
        self.person.to_string()
    }
}
