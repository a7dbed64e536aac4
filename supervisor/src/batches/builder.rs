//! A batch's settings.

use std::sync::Arc;

use convoke_actors::Agent;
use convoke_domain::{BatchId, Budget, Fingerprint};
use convoke_loom::ReservedCells;
use serde_json::Value;

use super::BatchGroup;
use crate::{runs::Core, waits::Respondent};

/// Describes a batch.
#[derive(Debug)]
#[must_use = "nothing runs until this is given its intents"]
pub struct BatchBuilder {
    pub(super) core: Arc<Core>,
    pub(super) agent: Agent,
    pub(super) name: Option<String>,
    pub(super) label: Option<String>,
    pub(super) origin: Option<Value>,
    pub(super) fresh: bool,
    pub(super) template: Option<Fingerprint>,
    pub(super) reserved: Vec<ReservedCells>,
    pub(super) keep: bool,
    pub(super) has_moved: fn(&str, &str) -> bool,
    pub(super) dedupe: bool,
    pub(super) reuse_scope: Option<String>,
    pub(super) accepts_changes: bool,
    pub(super) concurrency: Option<usize>,
    pub(super) detaches: bool,
    pub(super) budget: Budget,
    pub(super) approver: Option<Arc<dyn Respondent>>,
    /// The group that it is a member of, and its id there.
    pub(super) member: Option<(BatchGroup, BatchId)>,
}

impl BatchBuilder {
    pub(crate) fn new(core: Arc<Core>, agent: Agent) -> Self {
        let (concurrency, budget) = (None, Budget::default());
        Self {
            core,
            agent,
            name: None,
            label: None,
            origin: None,
            fresh: false,
            template: None,
            reserved: Vec::new(),
            has_moved: |_, _| false,
            keep: false,
            dedupe: false,
            reuse_scope: None,
            accepts_changes: false,
            concurrency,
            detaches: false,
            budget,
            approver: None,
            member: None,
        }
    }

    pub(super) fn member_of(self, group: BatchGroup, id: BatchId) -> Self {
        Self { name: Some(id.to_string()), budget: group.budget(), member: Some((group, id)), ..self }
    }

    /// Continues the batch of this name, if the loom has one: rows that it has answered cost nothing.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Starts over, whatever an earlier batch of this name has done, and takes no answer from any other batch.
    pub fn fresh(self, fresh: bool) -> Self {
        Self { fresh, ..self }
    }

    /// Keeps finished rows' answers although the agent or a file that they read has changed. A row that has had side
    /// effects and has not finished goes on under the new agent.
    pub fn keep(self, keep: bool) -> Self {
        Self { keep, ..self }
    }

    /// Lets rows with the same intent share one run. Otherwise each is asked.
    pub fn dedupe(self, dedupe: bool) -> Self {
        Self { dedupe, ..self }
    }

    /// An agent without tools takes the answers that it gave to the same intents in other batches. This limits that
    /// to batches with the same `scope`, such as one customer's. Batches without a scope share only with each other.
    pub fn reuse_scope(self, scope: impl Into<String>) -> Self {
        Self { reuse_scope: Some(scope.into()), ..self }
    }

    /// Lets rows run again whose tools have had side effects, in this batch or another, and lets an input be paid for
    /// again while another batch has it in a provider's job. Otherwise these are refused.
    pub fn accept_changes(self, accepts_changes: bool) -> Self {
        Self { accepts_changes, ..self }
    }

    /// How many rows are worked on at once, and at least 1. Unless this is set: 64, and more while the provider has
    /// room; or all that a cluster's workers can take.
    pub fn concurrency(self, rows: usize) -> Self {
        Self { concurrency: Some(rows.max(1)), ..self }
    }

    /// In the batch tier, waits for no provider's job: it collects those that have ended, submits the calls that are
    /// ready, and ends with the other rows waiting. Running the batch again takes the next step. Failed rows stay failed,
    /// and a cancelled batch stays cancelled.
    pub fn detach(self, detaches: bool) -> Self {
        Self { detaches, ..self }
    }

    /// Limits what the whole batch may spend, what it has already spent included. A batch that is
    /// continued keeps any limit that this leaves unset.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Who decides on calls that need approval. With no one, those rows park, and wait in the loom.
    pub fn approver(self, approver: impl Respondent) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// The template that makes its intents, so that a change to it can be told from new rows.
    #[doc(hidden)]
    pub fn template(self, template: &str) -> Self {
        Self { template: Some(Fingerprint::of_text(template)), ..self }
    }

    /// Rows of its input that it is given later or never, so that no other row is taken for one of them.
    #[doc(hidden)]
    pub fn reserve(mut self, cells: ReservedCells) -> Self {
        self.reserved.push(cells);
        self
    }

    /// Tells from an earlier name and its own whether the input has been moved, so that it can keep that one's answers.
    #[doc(hidden)]
    pub fn moves(self, has_moved: fn(&str, &str) -> bool) -> Self {
        Self { has_moved, ..self }
    }

    /// What listings call it, and what its caller needs in order to start it again.
    #[doc(hidden)]
    pub fn origin(self, label: String, origin: Option<Value>) -> Self {
        Self { label: Some(label), origin, ..self }
    }
}
