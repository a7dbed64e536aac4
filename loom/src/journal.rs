//! Writing a run down, and reading it back to go on with it.

use std::sync::Arc;

use convoke_domain::{
    Budget, Changes, Fingerprint, Identity, InboxMessage, Record, RunId, RunResult, Spend, Status, ToolCall,
    ToolUse, Usage,
};

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    inbox,
    owner::Work,
    questions, sql, tickets, usage,
};

/// What is fixed about a run before its first turn.
#[derive(Clone, Debug, PartialEq)]
pub struct RunStart {
    /// Its id.
    pub id: RunId,
    /// The agent's id.
    pub agent: Arc<str>,
    /// What the agent is, and the key to keep that under.
    pub identity: (Fingerprint, Arc<Identity>),
    /// The run whose history this one continues.
    pub follows: Option<RunId>,
    /// Its first user message.
    pub intent: Arc<str>,
}

/// All that the loom has of one run.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredRun {
    /// The run whose history this one continues.
    pub follows: Option<RunId>,
    /// Its first user message.
    pub intent: Arc<str>,
    /// What it was given to spend, apart from its wards.
    pub budget: Budget,
    /// Where it stands.
    pub result: RunResult,
    /// Whether someone has cancelled it, so that it is not to go on.
    pub is_cancelled: bool,
    /// The call that a person has been asked about, until the decision is in its journal.
    pub asked: Option<ToolCall>,
    /// Its unread messages.
    pub inbox: Vec<InboxMessage>,
    /// Its journal, oldest first.
    pub records: Vec<Record>,
}

impl Loom {
    /// The identity that `run` last worked under.
    pub fn identity_of(&self, run: RunId) -> Pending<Option<Identity>> {
        self.read(move |connection| {
            let sql =
                "SELECT body FROM runs JOIN identities ON identities.id = runs.identity WHERE runs.id = $1";
            let body: Option<String> = connection.value(sql, params![run.as_str()])?;
            Ok(body.as_deref().map(serde_json::from_str).transpose()?)
        })
    }

    /// The identities under which replies were recorded in the tree of `run`, or in the batch with that id. Each comes
    /// with whether it is that of the top of a tree.
    pub fn identities_with_replies(&self, run: RunId) -> Pending<Vec<(Identity, bool)>> {
        self.read(move |connection| {
            let used = r#"SELECT body, is_root FROM
                (SELECT DISTINCT identity, replace(id, '_', '') = id AS is_root FROM runs
                 WHERE id >= $1 AND id < $1 || '~'
                 AND EXISTS (SELECT 1 FROM records WHERE run = runs.id AND body LIKE '{"type":"replied"%')) used
                CROSS JOIN identities WHERE identities.id = used.identity"#;
            connection.all(used, params![run.as_str()], |row| {
                Ok((serde_json::from_str(sql::text(row, 0)?.unwrap_or_default())?, row.get(1)?))
            })
        })
    }

    /// Enters a run that is neither a child nor a row, and takes it for this process. It is refused
    /// while a live process has it.
    pub fn claim_run(&self, start: RunStart, budget: Budget) -> Pending<()> {
        self.write(move |connection| claim(connection, &start, budget))
    }

    /// Gives up a run that [`Loom::claim_run`] took.
    pub fn release_run(&self, run: RunId) -> Pending<()> {
        self.release_after(Work::Run(run), |_| Ok(()))
    }

    /// Marks a run as running. `entry` is for one that the loom may not have yet.
    pub fn begin(&self, run: RunId, entry: Option<RunStart>, trace_id: Option<String>) -> Pending<()> {
        self.write(move |connection| {
            if let Some(start) = &entry {
                insert_run(connection, start, false)?;
            }
            connection.send("INSERT INTO states (run, status, started_us, trace_id) VALUES ($1, 'running', $2, $3)
                 ON CONFLICT (run) DO UPDATE SET status = 'running', reason = NULL, ended_us = NULL, result = NULL,
                                                 trace_id = coalesce(excluded.trace_id, states.trace_id)", params![run.as_str(), connection.stamp(), trace_id])?;
            Ok(())
        })
    }

    /// Adds records to a run's journal, all or none.
    pub fn append(&self, run: RunId, records: Vec<Record>) -> Pending<()> {
        self.write(move |connection| append(connection, &run, &records))
    }

    /// Adds a run's last records, and says how it ended and how its tree's tool calls went. A `result` that is
    /// still running says that the run has parked.
    pub fn end(&self, records: Vec<Record>, result: Arc<RunResult>, tool_use: ToolUse) -> Pending<()> {
        self.write(move |connection| {
            append(connection, &result.run_id, &records)?;
            conclude(connection, &result, &tool_use)
        })
    }

    /// What `run` and everything below it did to files.
    pub fn changes_of_tree(&self, run: RunId) -> Pending<Changes> {
        self.read(move |connection| {
            let (after, before) = sql::below(&run);
            let changed = r#"SELECT body FROM records
                WHERE seq IN (SELECT seq FROM records WHERE run = $1
                              UNION ALL SELECT seq FROM records WHERE run > $2 AND run < $3)
                AND body LIKE '{"type":"changed"%' ORDER BY seq"#;
            let mut changes = Changes::default();
            connection.scan(changed, params![run.as_str(), after, before], |row| {
                if let Some(Record::Changed(change)) = sql::json(row, 0)? {
                    changes.add(change);
                }
                Ok(true)
            })?;
            Ok(changes)
        })
    }

    /// Everything about `run` itself, without its children.
    pub fn load(&self, run: RunId) -> Pending<Option<StoredRun>> {
        self.read(move |connection| {
            let Some(head) = head(connection, &run)? else { return Ok(None) };
            let bodies = "SELECT body FROM records WHERE run = $1 ORDER BY seq";
            let records = connection.all(bodies, params![run.as_str()], |row| {
                Ok(serde_json::from_str(sql::text(row, 0)?.unwrap_or_default())?)
            })?;
            Ok(Some(StoredRun { records, inbox: inbox::unread(connection, &run)?, ..head }))
        })
    }
}

pub(crate) fn conclude(connection: &Connection, result: &RunResult, tool_use: &ToolUse) -> Result<(), Fault> {
    connection.send(
        "UPDATE states SET status = $2, reason = $3, ended_us = $4, result = $5, tool_use = $6, warning = $7
         WHERE run = $1",
        params![
            result.run_id.as_str(),
            result.status.as_str(),
            result.reason.map(|reason| reason.as_str()),
            (result.status != Status::Running).then(|| connection.stamp()),
            serde_json::to_string(result)?,
            (!tool_use.is_empty()).then(|| serde_json::to_string(tool_use)).transpose()?,
            result.warning,
        ],
    )?;
    Ok(())
}

/// `run` without its records.
pub(crate) fn head(connection: &Connection, run: &RunId) -> Result<Option<StoredRun>, Fault> {
    let head = "SELECT follows, intent, budget, status, trace_id, result,
            EXISTS (SELECT 1 FROM cancellations WHERE cancellations.run = runs.id),
            (SELECT call FROM questions WHERE questions.run = runs.id)
        FROM runs LEFT JOIN states ON states.run = runs.id WHERE runs.id = $1";
    connection.one(head, params![run.as_str()], |row| {
        Ok(StoredRun {
            follows: sql::text(row, 0)?.map(|_| sql::run_id(row, 0)).transpose()?,
            intent: sql::text(row, 1)?.unwrap_or_default().into(),
            budget: sql::json(row, 2)?.unwrap_or_default(),
            result: sql::result(run.clone(), row, 3)?,
            is_cancelled: row.get(6)?,
            asked: sql::json(row, 7)?,
            inbox: Vec::new(),
            records: Vec::new(),
        })
    })
}

/// Called in the transaction that first refers to it, so that pruning never finds it unused.
pub(crate) fn put_identity(
    connection: &Connection,
    key: Fingerprint,
    body: &impl serde::Serialize,
) -> Result<(), Fault> {
    let is_known = !connection.identities.borrow_mut().insert(key);
    if !is_known && !connection.exists("SELECT 1 FROM identities WHERE id = $1", params![key.as_bytes()])? {
        let insert = "INSERT INTO identities VALUES ($1, $2) ON CONFLICT DO NOTHING";
        connection.send(insert, params![key.as_bytes(), serde_json::to_string(body)?])?;
    }
    Ok(())
}

fn insert_run(connection: &Connection, start: &RunStart, is_top: bool) -> Result<(), Fault> {
    let (key, identity) = &start.identity;
    put_identity(connection, *key, identity)?;
    connection.send(
        "INSERT INTO earlier_identities SELECT id, seq, identity FROM runs JOIN records ON run = id
         WHERE id = $1 AND identity != $2 ORDER BY seq DESC LIMIT 1 ON CONFLICT DO NOTHING",
        params![start.id.as_str(), key.as_bytes()],
    )?;
    connection.send(
        "INSERT INTO runs (id, is_top, agent, identity, follows, intent) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (id) DO UPDATE SET identity = excluded.identity",
        params![
            start.id.as_str(),
            is_top,
            &*start.agent,
            key.as_bytes(),
            start.follows.as_ref().map(RunId::as_str),
            &*start.intent,
        ],
    )?;
    Ok(())
}

pub(crate) fn append(connection: &Connection, run: &RunId, records: &[Record]) -> Result<(), Fault> {
    let mut insert = connection.prepare(
        "INSERT INTO records (run, at_us, input_tokens, output_tokens, cached_tokens, written_tokens, reasoning_tokens,
                              cost_nanos, estimated, held_tokens, held_nanos, body, tier_saved_nanos, cache_saved_nanos,
                              unreported_calls)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
    )?;
    for record in records {
        if matches!(record, Record::Sent { .. } | Record::Received { .. }) {
            inbox::apply(connection, run, record)?;
        }
        if let Record::Decided { .. } = record {
            // In one transaction, so that a decision is neither lost nor used twice.
            questions::withdraw(connection, run)?;
        } else if tickets::is_ended_by(record) {
            tickets::delete(connection, run)?;
        }
        let (usage, held, sign) = match record {
            Record::Reserved { amount } => (Usage::default(), *amount, 1),
            Record::Settled { reserved, usage } | Record::Folded { reserved, usage, .. } => {
                (*usage, *reserved, -1)
            }
            Record::Replied(utterance) => (utterance.usage, utterance.reserved, -1),
            _ => (Usage::default(), Spend::default(), 0),
        };
        let model = if let Record::Replied(utterance) = record { utterance.model.as_str() } else { "" };
        usage::add(
            connection,
            run,
            model,
            &usage,
            (sign * sql::signed(held.tokens), sign * sql::signed(held.cost.nanos())),
        )?;
        insert.send(params![
            run.as_str(),
            connection.stamp(),
            sql::signed(usage.input_tokens),
            sql::signed(usage.output_tokens),
            sql::signed(usage.cached_tokens),
            sql::signed(usage.cache_write_tokens),
            sql::signed(usage.reasoning_tokens),
            usage.cost_usd.map(|cost| sql::signed(cost.nanos())),
            usage.estimated,
            sign * sql::signed(held.tokens),
            sign * sql::signed(held.cost.nanos()),
            serde_json::to_string(record)?,
            sql::saving(usage.saved.tier_usd),
            sql::saving(usage.saved.cache_usd),
            usage.unreported_calls,
        ])?;
    }
    Ok(())
}

pub(crate) fn claim(connection: &Connection, start: &RunStart, budget: Budget) -> Result<(), Fault> {
    let id = start.id.as_str();
    let owner = connection.claim(&Work::Run(start.id.clone()), || format!("run {id}"))?;
    insert_run(connection, start, true)?;
    connection.send(
        "INSERT INTO states (run, status, started_us, owner, budget) VALUES ($1, 'running', $2, $3, $4)
         ON CONFLICT (run) DO UPDATE SET budget = excluded.budget",
        params![id, connection.stamp(), owner, serde_json::to_string(&budget)?],
    )?;
    Ok(())
}
