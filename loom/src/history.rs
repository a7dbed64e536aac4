//! Queries for listings of runs and for a run's tree.

use std::{collections::BTreeMap, sync::LazyLock, time::SystemTime};

use convoke_domain::{InboxMessage, Record, RunId, RunResult, Status};

use crate::{
    BatchSummary, Filter, Loom, LoomError, Pending, batches,
    connection::{Connection, Row, params},
    error::Fault,
    failures,
    search::{self, Among},
    spending, sql, waits,
};

/// SQL for the records that a run's summary needs.
const NOTABLE: &str = r#"(body LIKE '{"type":"forked"%' OR body LIKE '{"type":"received"%'
    OR body LIKE '{"type":"replied"%"is_fallback":true%')"#;
static SUMMARY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT runs.id, agent, intent, started_us, ended_us, status, trace_id, result,
                (SELECT seq FROM records WHERE records.run = runs.id AND {NOTABLE} LIMIT 1) IS NOT NULL
         FROM runs LEFT JOIN states ON states.run = runs.id"
    )
});

/// A run, as a listing or a tree shows it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunSummary {
    /// Where it stands. For one that has not ended, the turns and usage so far.
    pub result: RunResult,
    /// The agent's id.
    pub agent: String,
    /// Its first user message.
    pub intent: String,
    /// When it first began.
    pub started_at: Option<SystemTime>,
    /// When it last ended.
    pub ended_at: Option<SystemTime>,
    /// Whether its status is running though no live process is working on it, and it waits on nothing.
    pub is_interrupted: bool,
    /// The run that it is a fork of, and the last turn that it took over.
    pub forked_from: Option<(RunId, u32)>,
    /// The fallback models that answered in place of its agent's.
    pub fallbacks: Vec<String>,
    /// The messages that it has read.
    pub messages: Vec<InboxMessage>,
}

/// Work that someone asked for directly.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    /// A run that is neither a child nor a row.
    Run(RunSummary),
    /// A batch.
    Batch(BatchSummary),
}

impl Loom {
    /// The latest `limit` runs and batches, newest first.
    pub fn recent(&self, limit: u32) -> Pending<Vec<Entry>> {
        self.read(move |connection| {
            let latest = &format!(
                "SELECT * FROM (SELECT id, 0 AS is_batch, (SELECT started_us FROM states WHERE run = id) AS at
                                FROM runs WHERE is_top ORDER BY id DESC LIMIT $1) latest
                 UNION ALL SELECT id, 1, started_us FROM batches WHERE {} ORDER BY at DESC, id DESC LIMIT $1", sql::IS_LISTED);
            Ok(connection
                .all(latest, params![limit], |row| entry(connection, row))?
                .into_iter()
                .flatten()
                .collect())
        })
    }

    /// The same for those that `filter` finds.
    pub async fn search(&self, filter: Filter, limit: u32) -> Result<Vec<Entry>, LoomError> {
        self.browse(move |connection| {
            let mut found = BTreeMap::new();
            for id in search::ids(connection, Among::Runs, &filter, "~", limit)? {
                found.extend(one_run(connection, &id)?.map(|run| (id, Entry::Run(run))));
            }
            for id in search::ids(
                connection,
                Among::Batches,
                &filter,
                "~",
                if filter.status.is_none() { limit } else { 0 },
            )? {
                found.extend(
                    batches::summary(connection, &id.as_str().into())?.map(|batch| (id, Entry::Batch(batch))),
                );
            }
            Ok(found.into_values().rev().take(limit as usize).collect())
        })
        .await
    }

    /// The latest run or batch that has work left and was not cancelled. Those whose waiting calls have answers go first.
    pub fn latest_unfinished(&self) -> Pending<Option<Entry>> {
        self.read(move |connection| {
            let unfinished = format!(
                "SELECT * FROM (SELECT id, 0 AS is_batch, started_us AS at, owner FROM runs CROSS JOIN states
                                WHERE states.run = runs.id AND is_top AND {}
                                UNION ALL SELECT id, 1, started_us, owner FROM batches WHERE {} AND {}) unfinished
                 WHERE id NOT IN (SELECT run FROM cancellations)
                 ORDER BY id IN (SELECT substr(run, 1, 26) FROM questions WHERE decision IS NOT NULL) DESC, at DESC, id DESC",
                sql::run_has_work_left(),
                sql::IS_LISTED,
                sql::batch_has_work_left(connection.dialect(), "name IS NOT NULL"),
            );
            let mut found = None;
            connection.scan(&unfinished, params![], |row| {
                let is_running =
                    connection.is_working(sql::text(row, 3)?, sql::text(row, 0)?.unwrap_or_default())?;
                if !is_running || found.is_none() {
                    found = entry(connection, row)?;
                }
                Ok(is_running)
            })?;
            Ok(found)
        })
    }

    /// `run` and everything below it, each parent before its children and those in the order asked for.
    /// It is empty when the loom has no such run.
    pub async fn tree(&self, run: RunId) -> Result<Vec<RunSummary>, LoomError> {
        self.tree_since(run, None).await
    }

    /// The same, without those that ended by `since`.
    pub async fn tree_since(
        &self,
        run: RunId,
        since: Option<SystemTime>,
    ) -> Result<Vec<RunSummary>, LoomError> {
        self.browse(move |connection| tree(connection, &run, since)).await
    }

    /// Whether a live process is working on `run`.
    pub fn is_worked_on(&self, run: RunId) -> Pending<bool> {
        self.read(move |connection| is_owned(connection, &run))
    }

    /// `run` alone.
    pub fn run(&self, run: RunId) -> Pending<Option<RunSummary>> {
        self.read(move |connection| one_run(connection, &run))
    }
}

fn tree(connection: &Connection, run: &RunId, since: Option<SystemTime>) -> Result<Vec<RunSummary>, Fault> {
    let is_owned = is_owned(connection, run)?;
    let (after, before) = sql::below(run);
    let is_news = "(ended_us IS NULL OR ended_us > $4)";
    let select = &*SUMMARY;
    let tree = format!(
        "{select} WHERE runs.id = $1 AND {is_news}
         UNION ALL {select} WHERE runs.id > $2 AND runs.id < $3 AND {is_news}"
    );
    let mut runs = Vec::new();
    connection.scan(&tree, params![run.as_str(), after, before, since.map_or(0, sql::micros)], |row| {
        runs.push(summary(connection, row, is_owned)?);
        Ok(true)
    })?;
    runs.sort_by_cached_key(|summary| path(&summary.result.run_id));
    Ok(runs)
}

fn path(run: &RunId) -> Vec<Option<(u32, usize, usize)>> {
    let mut places: Vec<_> =
        std::iter::successors(Some(run.clone()), RunId::parent).map(|run| run.place()).collect();
    places.reverse();
    places
}

/// From a row of id and is_batch.
fn entry(connection: &Connection, row: &Row<'_>) -> Result<Option<Entry>, Fault> {
    Ok(if row.get(1)? {
        batches::summary(connection, &sql::text(row, 0)?.unwrap_or_default().into())?.map(Entry::Batch)
    } else {
        one_run(connection, &sql::run_id(row, 0)?)?.map(Entry::Run)
    })
}

pub(crate) fn one_run(connection: &Connection, run: &RunId) -> Result<Option<RunSummary>, Fault> {
    let is_owned = is_owned(connection, run)?;
    let one = format!("{} WHERE runs.id = $1", *SUMMARY);
    connection.one(&one, params![run.as_str()], |row| summary(connection, row, is_owned))
}

fn is_owned(connection: &Connection, run: &RunId) -> Result<bool, Fault> {
    let (work, owner) = owner_of(connection, run)?;
    connection.is_working(owner.as_deref(), &work)
}

/// The id of the top run or the batch that `run` is part of, and the owner of that.
fn owner_of(connection: &Connection, run: &RunId) -> Result<(String, Option<String>), Fault> {
    let (sql, key) = match run.batch() {
        Some(batch) => ("SELECT owner FROM batches WHERE id = $1", batch.to_string()),
        None => ("SELECT owner FROM states WHERE run = $1", run.root().to_string()),
    };
    let owner = connection.value(sql, params![key])?;
    Ok((key, owner))
}

fn summary(connection: &Connection, row: &Row<'_>, is_owned: bool) -> Result<RunSummary, Fault> {
    let mut result = sql::result(sql::run_id(row, 0)?, row, 5)?;
    if result.status == Status::Running {
        result.usage = spending::of_tree(connection, &result.run_id)?.usage;
        let below = failures::below(connection, &result.run_id)?;
        (result.descendants, result.tool_errors) = (below.descendants, below.tool_use.errors);
        let turns = r#"SELECT count(*) FILTER (WHERE body LIKE '{"type":"replied"%')
                            - count(*) FILTER (WHERE body LIKE '{"type":"retracted"%')
                       FROM records WHERE run = $1"#;
        result.turns = connection.value(turns, params![result.run_id.as_str()])?.unwrap_or_default();
        result.waiting = waits::of_run(connection, &result.run_id)?;
    }
    let mut notable = Vec::new();
    if row.get(8)? {
        let bodies = format!("SELECT body FROM records WHERE run = $1 AND {NOTABLE} ORDER BY seq");
        notable = connection.all(&bodies, params![result.run_id.as_str()], |row| sql::json(row, 0))?;
    }
    let (mut forked_from, mut fallbacks, mut messages) = (None, Vec::new(), Vec::new());
    for record in notable {
        match record {
            Some(Record::Forked { from, turn, .. }) => {
                (forked_from, fallbacks) = (Some((from, turn)), Vec::new())
            }
            Some(Record::Received { message, .. }) => messages.push(message),
            Some(Record::Replied(said)) if said.is_fallback && !fallbacks.contains(&said.model) => {
                fallbacks.push(said.model)
            }
            _ => {}
        }
    }
    Ok(RunSummary {
        forked_from,
        fallbacks,
        messages,
        agent: row.get(1)?,
        intent: row.get(2)?,
        started_at: row.get::<Option<i64>>(3)?.map(sql::time),
        ended_at: row.get::<Option<i64>>(4)?.map(sql::time),
        is_interrupted: result.status == Status::Running && !is_owned && result.waiting.is_none(),
        result,
    })
}
