//! A batch that is in the loom: the rows that are due, and the results so far.

use std::{ops::Range, sync::Arc, time::SystemTime};

use convoke_domain::{BatchId, Budget, Outcome, RunId, RunResult, Saving, Spend, Status, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Loom, Pending, cancel,
    connection::{Connection, Params, Row, params},
    error::Fault,
    failures,
    owner::Work,
    planning::group,
    provider_jobs, spending, sql, tickets,
};

const PAGE_ROWS: usize = 1024;

/// A row that has no answer yet.
#[derive(Clone, Debug, PartialEq)]
pub struct DueRow {
    /// Its place in the input, from 0.
    pub position: u64,
    /// Its run.
    pub run: RunId,
    /// Its intent.
    pub intent: Arc<str>,
    /// Whether the loom may have records of it.
    pub has_begun: bool,
    /// Whether it has ended before, with no answer and not by a cancellation.
    pub was_tried: bool,
    /// The trace that it began in.
    pub trace_id: Option<String>,
}

/// How many of a batch's rows stand where.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// All of them.
    pub rows: u64,
    /// Finished, with an answer.
    pub terminated: u64,
    /// Stopped by a ward, a budget or a cancellation.
    pub truncated: u64,
    /// Ended by an error.
    pub failed: u64,
    /// Had nothing to ask.
    #[serde(default)]
    pub skipped: u64,
    /// Of the terminated, those that took their answer from another batch, or share an earlier row's.
    #[serde(default)]
    pub reused: u64,
    /// Of every row that the batch has ever had.
    pub usage: Usage,
    /// The part of that since the batch was last started.
    #[serde(default)]
    pub latest: Usage,
    /// What its budget holds for calls that were sent and have not reported their usage.
    #[serde(default)]
    pub unsettled: Spend,
}

impl Tally {
    /// Rows that have not ended.
    pub fn pending(&self) -> u64 {
        self.rows.saturating_sub(self.terminated + self.truncated + self.failed + self.skipped)
    }

    /// Whether every row that has something to ask has an answer, and not all rows were skipped.
    pub fn is_done(&self) -> bool {
        self.terminated + self.skipped == self.rows && (self.terminated > 0 || self.rows == 0)
    }
}

/// A batch, as a listing shows it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchSummary {
    /// Its id.
    pub id: BatchId,
    /// Its name, or its input's.
    pub label: String,
    /// The agent's id.
    pub agent: String,
    /// What its caller gave to start it again by.
    pub origin: Option<Value>,
    /// What it may spend in all.
    pub budget: Budget,
    /// Where its rows stand.
    pub tally: Tally,
    /// What was wrong with its answers when it last ended, such as a tool that never worked.
    pub warnings: Vec<String>,
    /// When it was last started.
    pub started_at: SystemTime,
    /// When that ended.
    pub ended_at: Option<SystemTime>,
    /// Whether a live process is working on it.
    pub is_running: bool,
    /// Whether it has been cancelled, and not started again since.
    pub is_cancelled: bool,
    /// Whether it has a job at a provider's batch API.
    pub is_in_jobs: bool,
}

impl Loom {
    /// The next page of rows without an answer, from `from` on. It is empty when there are no more. Failed rows are
    /// among them only if it `retries`.
    pub fn due_rows(&self, batch: BatchId, from: u64, retries: bool) -> Pending<Vec<DueRow>> {
        self.read(move |connection| {
            if verdict_if_done(connection, &batch)?.is_some() {
                return Ok(Vec::new());
            }
            let due = "SELECT o.position, o.run, runs.intent, states.run IS NOT NULL, trace_id,
                        coalesce(states.status IN ('failed', 'truncated'), FALSE) AND states.reason IS DISTINCT FROM 'cancelled'
                 FROM batch_order o LEFT JOIN states ON states.run = o.run CROSS JOIN runs
                 WHERE runs.id = o.run AND o.batch = $1 AND o.position >= $2 AND states.status IS DISTINCT FROM 'terminated'
                 AND NOT o.is_copy AND NOT o.is_held AND ($3 OR states.status IS DISTINCT FROM 'failed')
                 ORDER BY o.position";
            page(connection, due, params![batch.as_str(), sql::signed(from), retries], 2, |row| {
                Ok(DueRow {
                    position: sql::unsigned(row, 0)?,
                    run: sql::run_id(row, 1)?,
                    intent: sql::text(row, 2)?.unwrap_or_default().into(),
                    has_begun: row.get(3)?,
                    trace_id: row.get(4)?,
                    was_tried: row.get(5)?,
                })
            })
        })
    }

    /// The results of the first page of `positions`, in order. A row that is not being worked on and
    /// has neither ended nor parked is pending. A skipped row is a gap in `batch_order`, and its id names no run.
    pub fn row_results(&self, batch: BatchId, positions: Range<u64>) -> Pending<Vec<RunResult>> {
        self.read(move |connection| {
            let query = "SELECT o.run, status, trace_id, result, position, is_copy
                 FROM batch_order o LEFT JOIN states ON states.run = o.run
                 WHERE o.batch = $1 AND o.position >= $2 AND o.position < $3 ORDER BY o.position";
            let positions = first_page(positions.start..positions.end.min(size(connection, &batch)?));
            let (from, to) = (sql::signed(positions.start), sql::signed(positions.end));
            results(connection, &batch, (query, params![batch.as_str(), from, to]), positions)
        })
    }

    /// Takes a batch for this process as it stands, with `budget` over the one that it had, and returns the two combined.
    pub fn claim_batch(&self, batch: BatchId, budget: Budget) -> Pending<Budget> {
        self.write(move |connection| {
            let work = Work::Batch(batch.clone());
            connection.lock(work.name())?;
            let sql = "SELECT label, budget FROM batches WHERE id = $1";
            let found: Option<(String, String)> =
                connection.one(sql, params![batch.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let Some((label, earlier)) = found else { return Ok(budget) };
            connection.claim(&work, || format!("the batch {label}"))?;
            cancel::lift(connection, batch.as_str())?;
            let budget = budget.or(serde_json::from_str(&earlier)?);
            connection.send(
                "UPDATE batches SET budget = $2, ended_us = NULL, tally = NULL, warnings = NULL WHERE id = $1",
                params![batch.as_str(), serde_json::to_string(&budget)?],
            )?;
            Ok(budget)
        })
    }

    /// Gives up a batch that this process took, and says where its rows stand and what is wrong with their answers.
    pub fn release_batch(&self, batch: BatchId) -> Pending<(Tally, Vec<String>)> {
        self.release_after(Work::Batch(batch.clone()), move |connection| {
            let (tally, warnings) = match verdict_if_done(connection, &batch)? {
                Some(unchanged) => unchanged,
                None => (tally(connection, &batch)?, failures::judge_batch(connection, &batch)?),
            };
            connection.send(
                "UPDATE batches SET ended_us = $2, tally = $3, warnings = $4 WHERE id = $1",
                params![
                    batch.as_str(),
                    connection.stamp(),
                    serde_json::to_string(&tally)?,
                    serde_json::to_string(&warnings)?,
                ],
            )?;
            Ok((tally, warnings))
        })
    }

    /// The batch with this id.
    pub fn batch(&self, batch: BatchId) -> Pending<Option<BatchSummary>> {
        self.read(move |connection| summary(connection, &batch))
    }
}

pub(crate) fn first_page(positions: Range<u64>) -> Range<u64> {
    positions.start..positions.end.min(positions.start.saturating_add(PAGE_ROWS as u64))
}

/// The results at the first of `positions`, from a `query` of each row's run, status, trace, result and position, and
/// whether it shares an earlier row's run.
pub(crate) fn results(
    connection: &Connection,
    batch: &BatchId,
    (query, params): (&str, Params<'_>),
    positions: Range<u64>,
) -> Result<Vec<RunResult>, Fault> {
    let asked = page(connection, query, params, 3, |row| {
        let position = sql::unsigned(row, 4)?;
        let run = if sql::text(row, 0)?.is_some() { sql::run_id(row, 0)? } else { batch.row(position) };
        let mut result = sql::result(run.clone(), row, 1)?;
        if result.status == Status::Running && result.waiting.is_none() {
            result.status = Status::Pending;
        }
        Ok((position, if row.get(5)? { result.reused_as(run) } else { result }))
    })?;
    // Gaps after the last row that was read come with the next page.
    let end = asked.last().map_or(positions.end, |(last, _)| last + 1);
    let mut asked = asked.into_iter().peekable();
    let result = |position| match asked.next_if(|(at, _)| *at == position) {
        Some((_, result)) => result,
        None => RunResult::new(batch.row(position), Outcome::open(Status::Skipped)),
    };
    Ok((positions.start..end).map(result).collect())
}

/// Reads rows until a page is full, by count or by the size of the text in column `weighed`.
fn page<T>(
    connection: &Connection,
    query: &str,
    params: Params<'_>,
    weighed: usize,
    read: impl Fn(&Row<'_>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    connection.scan(query, params, |row| {
        bytes += row.value(weighed)?.as_bytes().map_or(0, <[u8]>::len);
        page.push(read(row)?);
        Ok(page.len() < PAGE_ROWS && bytes < sql::PAGE_BYTES)
    })?;
    Ok(page)
}

/// How many rows its latest input had, the skipped included.
fn size(connection: &Connection, batch: &BatchId) -> Result<u64, Fault> {
    let size = connection.one("SELECT size FROM batches WHERE id = $1", params![batch.as_str()], |row| {
        sql::unsigned(row, 0)
    })?;
    Ok(size.unwrap_or_default())
}

/// The tally and the warnings that `batch` last ended with, if it was done then and has had no new input since.
pub(crate) fn verdict_if_done(
    connection: &Connection,
    batch: &BatchId,
) -> Result<Option<(Tally, Vec<String>)>, Fault> {
    let stored = "SELECT tally, warnings FROM batches WHERE id = $1 AND input IS NOT NULL";
    let stored = connection.one(stored, params![batch.as_str()], |row| {
        let warnings = sql::json(row, 1)?.unwrap_or_default();
        Ok(sql::json(row, 0)?.filter(Tally::is_done).map(|tally| (tally, warnings)))
    })?;
    Ok(stored.flatten())
}

/// Whether any row of its latest input shares an earlier row's run.
pub(crate) fn has_copies(connection: &Connection, batch: &BatchId) -> Result<bool, Fault> {
    connection
        .exists("SELECT 1 FROM batch_order WHERE batch = $1 AND is_copy LIMIT 1", params![batch.as_str()])
}

pub(crate) fn tally(connection: &Connection, batch: &BatchId) -> Result<Tally, Fault> {
    let (all, latest) =
        (spending::of_batch(connection, batch)?, spending::of_latest_start(connection, batch)?);
    let rows = size(connection, batch)?;
    let counts = format!(
        "SELECT count(*), count(*) FILTER (WHERE status = 'terminated'),
                count(*) FILTER (WHERE status = 'truncated'), count(*) FILTER (WHERE status = 'failed'),
                count(*) FILTER (WHERE status = 'terminated' AND (is_copy OR saved_nanos IS NOT NULL)),
                sum(CASE WHEN is_copy AND status = 'terminated' AND saved_nanos IS NULL
                         THEN (SELECT sum(cost_nanos) FROM records r WHERE {}) ELSE saved_nanos END)
         FROM batch_order o LEFT JOIN states ON states.run = o.run WHERE o.batch = $1",
        sql::is_in_tree("r.run", "o.run")
    );
    let tally = connection.one(&counts, params![batch.as_str()], |row| {
        let count = |column| sql::unsigned(row, column);
        let mut usage = all.usage;
        usage.saved.reuse_usd = Saving::from_nanos(count(5)? as i64);
        Ok(Tally {
            rows,
            terminated: count(1)?,
            truncated: count(2)?,
            failed: count(3)?,
            skipped: rows.saturating_sub(count(0)?),
            reused: count(4)?,
            usage,
            latest: latest.usage,
            unsettled: all.unsettled - tickets::reserved(connection, &batch.into())?,
        })
    })?;
    let mut tally = tally.unwrap_or_default();
    if tally.reused > 0 && has_copies(connection, batch)? {
        // Sharing saves nothing on rows that had been asked one by one before.
        let paid = format!(
            "SELECT coalesce(sum((SELECT sum(cost_nanos) FROM records r WHERE {})), 0) FROM batch_rows o
             WHERE batch = $1 AND repeat > 1",
            sql::is_in_tree("r.run", "o.run")
        );
        let paid = connection.value::<i64>(&paid, params![batch.as_str()])?.unwrap_or(0);
        tally.usage.saved.reuse_usd = Saving::from_nanos((tally.usage.saved.reuse_usd.nanos() - paid).max(0));
    }
    let uncollected = tickets::count_uncollected(connection, &batch.into(), tally.pending() == 0)?;
    tally.usage.unreported_calls = tally.usage.unreported_calls.saturating_add(uncollected);
    Ok(tally)
}

pub(crate) fn summary(connection: &Connection, id: &BatchId) -> Result<Option<BatchSummary>, Fault> {
    let batch = "SELECT label, agent, origin, budget, tally, started_us, ended_us, owner, warnings, is_group,
                        EXISTS (SELECT 1 FROM cancellations WHERE run = $1)
                 FROM batches WHERE id = $1";
    connection.one(batch, params![id.as_str()], |row| {
        let count = if row.get(9)? { group::tally } else { tally };
        Ok(BatchSummary {
            id: id.clone(),
            label: row.get(0)?,
            agent: row.get(1)?,
            origin: sql::json(row, 2)?,
            budget: sql::json(row, 3)?.unwrap_or_default(),
            tally: sql::json(row, 4)?.map_or_else(|| count(connection, id), Ok)?,
            warnings: sql::json(row, 8)?.unwrap_or_default(),
            started_at: sql::time(row.get(5)?),
            ended_at: row.get::<Option<i64>>(6)?.map(sql::time),
            is_running: connection.is_working(sql::text(row, 7)?, id.as_str())?,
            is_cancelled: row.get(10)?,
            is_in_jobs: !provider_jobs::of(connection, &id.into())?.is_empty(),
        })
    })
}
