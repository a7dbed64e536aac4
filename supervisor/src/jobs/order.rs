//! What a service can be asked for. The loom keeps an [`Order`] as JSON, so these names are part of its format.

use std::sync::Arc;

use convoke_domain::{Budget, Fingerprint, History, RunId};
use convoke_loom::{Queue, Replay, Submission};
use serde::{Deserialize, Serialize};

use super::{ServiceError, TaskOrder, Upload};

/// What any request may come with.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// On top of the agent's wards.
    pub budget: Budget,
    /// A request that repeats this key gets the work that the first one made.
    pub idempotency_key: Option<String>,
    /// The caller's span, in the W3C form.
    pub traceparent: Option<String>,
    /// Whether the first entity's replies are passed on as they are written.
    pub streams: bool,
    /// Whether it may name a built-in specialist, and not only a configured agent.
    pub allows_specialists: bool,
    /// Whether it may attach any file that file tools could read, whatever tools its agent has.
    pub reads_project: bool,
    /// Whether its client follows its events, which it does in any case if it streams.
    pub is_observed: bool,
    /// For a client that tries again by itself, with no key: how often it has sent this request before.
    pub attempt: Option<u32>,
    /// Whether work that is resumed may go on although its agent has changed.
    pub accepts_changes: bool,
}

/// One intent for one agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunOrder {
    /// It may be left out when only one is configured.
    pub agent: Option<String>,
    /// What the agent is to do.
    pub intent: String,
    /// The agent's conversation to go on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// In place of a conversation, what the client remembers of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<Arc<History>>,
    /// A JSON Schema that the answer must match, in place of the agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<serde_json::Value>,
    /// The files that go with it. Once it is accepted, its messages refer to them.
    #[serde(skip)]
    pub uploads: Vec<Upload>,
}

/// Many intents for one agent.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BatchOrder {
    /// It may be left out when only one is configured.
    pub agent: Option<String>,
    /// One for each row.
    pub intents: Vec<String>,
    /// How many rows are worked on at once.
    pub concurrency: Option<usize>,
    /// Takes no answer from another batch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    /// Rows with the same intent share one answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dedupe: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub work: Work,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default)]
    pub streams: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Run(RunOrder),
    Tasks(TaskOrder),
    Fork {
        from: RunId,
        turn: u32,
        intent: Option<String>,
    },
    Resume,
    /// Its rows are in the loom.
    Batch {
        concurrency: Option<usize>,
    },
}

impl Terms {
    /// What tells a repeat of `request` on these terms.
    pub(super) fn replay(&self, request: &impl Serialize) -> Option<Replay> {
        let key = Fingerprint::of_text(self.idempotency_key.as_ref()?);
        Some(Replay { key, request: Fingerprint::of(&(request, self.budget)) })
    }

    pub(super) fn order(self, work: Work) -> Order {
        Order { work, budget: self.budget, traceparent: self.traceparent, streams: self.streams }
    }
}

impl Order {
    pub(crate) fn of(submission: &Submission) -> Result<Self, ServiceError> {
        serde_json::from_str(&submission.body).map_err(|error| {
            ServiceError::Conflict(format!("the loom's record of what was asked can't be read: {error}"))
        })
    }

    pub(super) fn submission(&self, id: RunId, replay: Option<Replay>, queue: Queue) -> Submission {
        let body = serde_json::to_string(self).unwrap_or_default();
        let line = match &self.work {
            Work::Run(RunOrder { agent, conversation: Some(name), .. }) => Some(match queue {
                Queue::Service => Fingerprint::of(&(agent, name)),
                // A line must not wait for a job that no live process would adopt.
                _ => Fingerprint::of(&(agent, name, queue.as_str())),
            }),
            _ => None,
        };
        Submission {
            replay,
            line,
            queue,
            ..Submission::new(id, matches!(self.work, Work::Batch { .. }), body)
        }
    }
}
