//! Who works on a batch's rows: this process's entities, or a cluster's workers.

use std::sync::Arc;

use convoke_actors::{Account, Halt, Report, Residency, Scope};
use convoke_domain::{Reason, RunResult, Spend, Status, Usage, WaitSet, machine::MISSED_SCHEMA, text};
use convoke_loom::LoomError;
use serde::{Deserialize, Serialize};
use tracing::Span;

use super::{driver::BatchRun, early_stop::Cause, remote::RemoteBatch};
use crate::{
    Error,
    cluster::recall_strays,
    runs::{Core, JobManifest},
    telemetry,
};

pub(super) enum RowExecutor {
    Here { scope: Arc<Scope>, account: Option<Arc<Account>> },
    Workers(RemoteBatch),
}

/// What a batch needs to know of a row that has ended. Workers report it through the loom.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowEnd {
    /// `None` if it was withdrawn.
    pub(super) status: Option<Status>,
    pub(super) usage: Usage,
    #[serde(default)]
    pub(super) cause: Option<Cause>,
    pub(super) obstacle: Option<Obstacle>,
    /// Set if it has parked and not ended.
    #[serde(default)]
    pub(super) parked_on: Option<WaitSet>,
}

/// A [`Halt`] that has reached the batch.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Obstacle {
    /// Why, and what the call needed.
    Budget(String, Spend),
    Provider(String),
    Outage(String),
    /// The one fault of a loom that another try would not get past.
    Damage {
        loom: String,
        cause: String,
    },
    #[serde(skip)]
    Loom(LoomError),
}

impl RowExecutor {
    /// For a batch that this process has claimed.
    pub(super) async fn gather(
        core: &Core,
        span: &Span,
        job: &BatchRun,
        residency: &Residency,
    ) -> Result<Self, Error> {
        let (loom, BatchRun { id: batch, agent, budget, .. }) = (core.loom(), job);
        recall_strays(loom, batch).await?;
        if let Some(cluster) = core.cluster.get() {
            let manifest = JobManifest::write(core, agent, *budget, telemetry::traceparent(span)).await?;
            return Ok(Self::Workers(RemoteBatch::open(Arc::clone(cluster), batch.clone(), manifest).await?));
        }

        let scope = Scope::of_batch(Arc::clone(&core.runtime), residency.clone(), job.concurrency.is_none());
        let account = match &job.group {
            Some(group) => group.running()?.1,
            None => Account::of_batch(&core.runtime, batch.clone(), *budget).await?,
        };
        Ok(Self::Here { scope, account })
    }

    /// How many rows workers are given at once, unless the batch says.
    pub(super) fn window(&self) -> Option<usize> {
        match self {
            Self::Here { .. } => None,
            Self::Workers(remote) => Some(remote.window()),
        }
    }

    pub(super) fn scope(&self) -> Option<&Arc<Scope>> {
        match self {
            Self::Here { scope, .. } => Some(scope),
            Self::Workers(_) => None,
        }
    }
}

impl From<Halt> for Obstacle {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Budget { shortfall, .. } => Self::Budget(shortfall.to_string(), shortfall.needed),
            Halt::Provider(error) => Self::Provider(error),
            Halt::Outage(error) => Self::Outage(error),
            Halt::Loom(LoomError::Damaged { path, cause }) => Self::Damage { loom: path.to_string(), cause },
            Halt::Loom(error) => Self::Loom(error),
        }
    }
}

impl RowEnd {
    pub(crate) fn reported(report: Report) -> Self {
        Self { parked_on: report.parked_on, ..Self::of(&report.result, report.halt) }
    }

    pub(crate) fn of(result: &RunResult, halt: Option<Halt>) -> Self {
        let obstacle = halt.map(Obstacle::from);
        let cause = match (&result.error, result.reason) {
            // Each row may give another wrong answer, for the one cause.
            (Some(error), _) if error.starts_with(MISSED_SCHEMA) => {
                Some(Cause { key: MISSED_SCHEMA.to_owned(), text: error.clone() })
            }
            (Some(error), _) => Some(Cause { key: text::gist(error), text: error.clone() }),
            (None, None | Some(Reason::Cancelled)) => None,
            (None, Some(reason)) => {
                let detail = result.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
                Some(Cause { key: reason.to_string(), text: format!("truncated ({reason}){detail}") })
            }
        };
        Self { status: Some(result.status), usage: result.usage, cause, obstacle, parked_on: None }
    }

    pub(crate) fn broken(error: LoomError) -> Self {
        Self { obstacle: Some(Obstacle::Loom(error)), ..Self::default() }
    }
}
