//! Where runs and batches stand, as a service shows them: each with its submission, a page at a time.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use convoke_domain::{BatchId, RunId, RunResult, Status, Waiting, text};

use crate::{
    BatchSummary, Filter, Labels, Loom, LoomError, Pending, RunSummary, Submission, batches, clients,
    connection::{Connection, params},
    error::Fault,
    history,
    search::{self, Among},
    sql, submissions, waits,
};

const MAX_SETBACKS: usize = 100;

/// A run, its submission, or both.
#[derive(Clone, Debug, PartialEq)]
pub struct RunStanding {
    /// `None` until it has begun.
    pub run: Option<RunSummary>,
    /// `None` unless a service was asked for it.
    pub submission: Option<Submission>,
    /// What it was submitted with.
    pub labels: Labels,
}

/// A batch, and its submission if a service was asked for it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct BatchStanding {
    pub batch: BatchSummary,
    pub waiting: Option<Waiting>,
    pub submission: Option<Submission>,
    pub labels: Labels,
}

/// The rows of a batch that have no answer for one cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    /// How many there are.
    pub rows: u64,
    /// The first of them.
    pub example: RunResult,
}

impl Loom {
    /// Where `run` stands. A batch's id has neither part.
    pub fn run_standing(&self, run: RunId) -> Pending<RunStanding> {
        self.read(move |connection| run_standing(connection, &run))
    }

    /// The latest `limit` runs with ids below `before` that are neither children nor rows, newest first. Of those that a
    /// service has yet to settle, `filter` checks only the labels.
    pub async fn run_standings(
        &self,
        filter: Filter,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<RunStanding>, LoomError> {
        self.browse(move |connection| {
            let find = |among| search::ids(connection, among, &filter, bound(before.as_ref()), limit);
            let ids = BTreeSet::from_iter(find(Among::Runs)?.into_iter().chain(find(Among::Submissions)?));
            ids.iter().rev().take(limit as usize).map(|id| run_standing(connection, id)).collect()
        })
        .await
    }

    /// Where the batch with the id `batch` stands.
    pub async fn batch_standing(&self, batch: RunId) -> Result<Option<BatchStanding>, LoomError> {
        self.browse(move |connection| batch_standing(connection, &batch)).await
    }

    /// The latest `limit` batches with ids below `before`, newest first.
    pub async fn batch_standings(
        &self,
        filter: Filter,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<BatchStanding>, LoomError> {
        self.browse(move |connection| {
            let ids = search::ids(connection, Among::Batches, &filter, bound(before.as_ref()), limit)?;
            ids.iter().map(|id| batch_standing(connection, id)).filter_map(Result::transpose).collect()
        })
        .await
    }

    /// Up to `limit` rows from position `from` on, with their positions: all, or those with `status`.
    pub async fn row_summaries(
        &self,
        batch: BatchId,
        from: u64,
        limit: u32,
        status: Option<Status>,
    ) -> Result<Vec<(u64, RunSummary)>, LoomError> {
        self.browse(move |connection| {
            let chosen = "SELECT position, o.run FROM batch_order o LEFT JOIN states ON states.run = o.run
                 WHERE batch = $1 AND position >= $2 AND ($4 = '' OR coalesce(status, 'pending') = $4)
                 ORDER BY position LIMIT $3";
            let status = status.map_or("", Status::as_str);
            let page =
                connection.all(chosen, params![batch.as_str(), sql::signed(from), limit, status], |row| {
                    let position = sql::unsigned(row, 0)?;
                    Ok(history::one_run(connection, &sql::run_id(row, 1)?)?.map(|run| (position, run)))
                })?;
            Ok(page.into_iter().flatten().collect())
        })
        .await
    }

    /// What failed or truncated a batch's rows, commonest first. Only the first hundred causes are counted.
    pub async fn setbacks(&self, batch: BatchId) -> Result<Vec<Setback>, LoomError> {
        self.browse(move |connection| {
            let unanswered = "SELECT result FROM batch_order o CROSS JOIN states
                 WHERE states.run = o.run AND batch = $1 AND status IN ('failed', 'truncated') ORDER BY position";
            let mut causes = HashMap::<_, Setback>::new();
            connection.scan(unanswered, params![batch.as_str()], |row| {
                let Some(example) = sql::json::<RunResult>(row, 0)? else { return Ok(true) };
                let cause = (example.reason, example.error.as_deref().map(text::gist));
                if causes.len() < MAX_SETBACKS || causes.contains_key(&cause) {
                    causes.entry(cause).or_insert(Setback { rows: 0, example }).rows += 1;
                }
                Ok(true)
            })?;
            let mut setbacks = Vec::from_iter(causes.into_values());
            setbacks.sort_by_key(|setback| (Reverse(setback.rows), setback.example.run_id.clone()));
            Ok(setbacks)
        })
        .await
    }
}

fn bound(before: Option<&RunId>) -> &str {
    before.map_or("~", RunId::as_str)
}

fn run_standing(connection: &Connection, run: &RunId) -> Result<RunStanding, Fault> {
    let submission = submissions::find(connection, run)?.filter(|submission| !submission.is_batch);
    Ok(RunStanding {
        run: history::one_run(connection, run)?,
        submission,
        labels: clients::labels(connection, run)?,
    })
}

fn batch_standing(connection: &Connection, id: &RunId) -> Result<Option<BatchStanding>, Fault> {
    let Some(batch) = batches::summary(connection, &id.as_str().into())? else { return Ok(None) };
    let waiting = waits::of_batch(connection, &batch.id)?;
    Ok(Some(BatchStanding {
        batch,
        waiting,
        submission: submissions::find(connection, id)?,
        labels: clients::labels(connection, id)?,
    }))
}
