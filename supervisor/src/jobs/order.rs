//! What a service can be asked for. The loom keeps an [`Order`] as JSON, so these names are part of its format.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use convoke_domain::{Budget, Fingerprint, History, RunId};
use convoke_loom::{Labels, Queue, Replay, Submission};
use serde::{Deserialize, Serialize};

use super::{PipelineOrder, Service, ServiceError, TaskOrder, Upload};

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
    /// How long that client waits for an answer before it tries again, if it says.
    pub client_timeout: Option<Duration>,
    /// Whether work that is resumed may go on although its agent has changed.
    pub accepts_changes: bool,
    /// The caller's own notes on new work, by which it can find that.
    pub metadata: BTreeMap<String, String>,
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
    /// One for each row. With a `table`, an empty one is a row that is skipped.
    pub intents: Vec<String>,
    /// How many rows are worked on at once.
    pub concurrency: Option<usize>,
    /// Takes no answer from another batch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    /// Rows with the same intent share one answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dedupe: bool,
    /// The file that its intents were made from, which is kept for its results.
    #[serde(skip)]
    pub table: Option<Arc<[u8]>>,
    /// What made them from that.
    #[serde(skip)]
    pub template: Option<String>,
}

impl BatchOrder {
    /// What tells it from another, for an idempotency key.
    pub(super) fn fingerprint(&self) -> impl Serialize {
        (self, self.table.as_ref().map(|table| *Fingerprint::of(table).as_bytes()))
    }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The loom keeps it apart.
    #[serde(skip)]
    pub metadata: BTreeMap<String, String>,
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
        /// Its table must be read as it was, and a template helps to find the header.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        template: Option<String>,
    },
    /// Its table is in the loom.
    Pipeline(PipelineOrder),
}

const MAX_METADATA_PAIRS: usize = 16;
const MAX_METADATA_KEY_BYTES: usize = 64;
const MAX_METADATA_VALUE_BYTES: usize = 512;

impl Service {
    /// What tells the caller's repeat of `request` on `terms`, once those are checked.
    pub(super) fn replay(
        &self,
        terms: &Terms,
        request: &impl Serialize,
    ) -> Result<Option<Replay>, ServiceError> {
        let Terms { metadata, budget, .. } = terms;
        let is_sound = |(key, value): (&String, &String)| {
            (1..=MAX_METADATA_KEY_BYTES).contains(&key.len()) && value.len() <= MAX_METADATA_VALUE_BYTES
        };
        if metadata.len() > MAX_METADATA_PAIRS || !metadata.iter().all(is_sound) {
            let limits = format!(
                "it may have {MAX_METADATA_PAIRS} keys of 1 to {MAX_METADATA_KEY_BYTES} bytes, with values of up to {MAX_METADATA_VALUE_BYTES}"
            );
            return Err(ServiceError::invalid("metadata", limits));
        }
        Ok(terms.idempotency_key.as_ref().map(|key| Replay {
            key: Fingerprint::of_text(&self.own_name(key)),
            request: if metadata.is_empty() {
                Fingerprint::of(&(request, budget))
            } else {
                Fingerprint::of(&(request, budget, metadata))
            },
        }))
    }

    pub(super) fn order(&self, terms: Terms, work: Work) -> Order {
        let Terms { budget, traceparent, streams, metadata, .. } = terms;
        Order { work, budget, traceparent, streams, client: self.client().map(str::to_owned), metadata }
    }

    pub(super) fn submission(&self, order: &Order, id: RunId, replay: Option<Replay>) -> Submission {
        let labels = Labels { client: order.client.clone(), metadata: order.metadata.clone() };
        Submission {
            labels,
            at: self.shared.loom.now(),
            ..order.submission(id, replay, self.shared.limits.queue)
        }
    }

    pub(super) fn reuse_scope(&self) -> Option<String> {
        self.client().map(|client| format!("client {client}"))
    }
}

impl Order {
    pub(crate) fn of(submission: &Submission) -> Result<Self, ServiceError> {
        serde_json::from_str(&submission.body).map_err(|error| {
            ServiceError::Conflict(format!("the loom's record of what was asked can't be read: {error}"))
        })
    }

    fn submission(&self, id: RunId, replay: Option<Replay>, queue: Queue) -> Submission {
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
            ..Submission::new(id, matches!(self.work, Work::Batch { .. } | Work::Pipeline(_)), body)
        }
    }
}
