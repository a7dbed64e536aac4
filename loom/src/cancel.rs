//! Cancelling work from any process, and ending the entities that no actor is there to end.

use convoke_domain::{BatchId, Outcome, Reason, RunId, RunResult, Status};
use serde_json::Value;

use crate::{
    Loom, LoomError, Pending, SignalKind,
    connection::{Connection, params},
    error::Fault,
    failures, history, journal, provider_jobs, questions, signals, sql,
};

const ENDS_AT_ONCE: u32 = 500;

impl Loom {
    /// Cancels a batch, or a run at any depth with all below it. What is parked or interrupted ends here, and the
    /// process that has the rest is signalled.
    pub async fn cancel(&self, id: RunId) -> Result<(), LoomError> {
        let target = id.clone();
        self.write(move |connection| mark(connection, &target)).await?;
        self.end_idle(id, Outcome::truncated(Reason::Cancelled, Value::Null)).await
    }

    /// Lets `run` go on although it was cancelled. Claiming a batch does the same for the batch.
    pub fn lift_cancellation(&self, run: RunId) -> Pending<()> {
        self.write(move |connection| lift(connection, run.as_str()))
    }

    /// Whether the run or batch `id` has been cancelled, and not started again since.
    pub fn is_cancelled(&self, id: RunId) -> Pending<bool> {
        self.read(move |connection| {
            connection.exists("SELECT 1 FROM cancellations WHERE run = $1", params![id.as_str()])
        })
    }

    /// Lets every row of `batch`, and all below them, go on although they were cancelled.
    pub fn lift_cancellations_of_rows(&self, batch: BatchId) -> Pending<()> {
        self.write(move |connection| {
            let (after, before) = sql::within(&batch);
            connection.send("DELETE FROM cancellations WHERE run > $1 AND run < $2", params![after, before])
        })
    }

    /// Ends with `outcome` the entities in the tree or the batch `id` that have no actor, because they are parked or their
    /// process has died. All its calls that wait for a person are withdrawn, and so are
    /// those that wait for a provider's job.
    pub async fn end_idle(&self, id: RunId, outcome: Outcome) -> Result<(), LoomError> {
        while self.withdraw_tickets(id.clone()).await? {}
        let target = id.clone();
        self.write(move |connection| provider_jobs::cancel(connection, &target)).await?;
        let mut before = Some(sql::descendants(&id).1);
        while let Some(bound) = before {
            let (id, outcome) = (id.clone(), outcome.clone());
            before = self.write(move |connection| end_page(connection, &id, &bound, &outcome)).await?;
        }
        Ok(())
    }
}

/// For a batch this is done in the transaction that claims it, so that any later cancellation stands.
pub(crate) fn lift(connection: &Connection, id: &str) -> Result<(), Fault> {
    connection.send("DELETE FROM cancellations WHERE run = $1", params![id])
}

fn mark(connection: &Connection, id: &RunId) -> Result<(), Fault> {
    connection.lock(id.work())?;
    connection
        .send("UPDATE submissions SET is_cancelled = TRUE WHERE id = $1 AND is_open", params![id.as_str()])?;
    match journal::head(connection, id)?.map(|run| run.result.status) {
        Some(Status::Terminated | Status::Failed) => {
            return signals::send(connection, id, SignalKind::Cancel);
        }
        Some(Status::Pending) => {
            let begin = "INSERT INTO states (run, status, started_us) VALUES ($1, 'running', $2) ON CONFLICT DO NOTHING";
            connection.send(begin, params![id.as_str(), connection.stamp()])?;
            let cancelled = RunResult::new(id.clone(), Outcome::truncated(Reason::Cancelled, Value::Null));
            journal::conclude(connection, &cancelled, &Default::default())?;
        }
        _ => {}
    }
    connection.send("INSERT INTO cancellations VALUES ($1) ON CONFLICT DO NOTHING", params![id.as_str()])?;
    signals::send(connection, id, SignalKind::Cancel)
}

/// Ends the next few below `before`, children before their parents. Returns the bound for the rest, if there may be more.
fn end_page(
    connection: &Connection,
    id: &RunId,
    before: &str,
    outcome: &Outcome,
) -> Result<Option<String>, Fault> {
    connection.lock(id.work())?;
    questions::withdraw_all(connection, id)?;
    let owner = "SELECT owner FROM batches WHERE id = $1 UNION ALL SELECT owner FROM states WHERE run = $1";
    let work = id.work();
    let owner: Option<String> = connection.value(owner, params![work.as_str()])?;
    let is_unowned = connection.oust(owner.as_deref(), work.as_str())?;
    let idle = format!(
        "SELECT run FROM states WHERE {} AND status = 'running' AND (result IS NOT NULL OR $4) ORDER BY run DESC LIMIT $5",
        sql::IN_TREE
    );
    let page = connection.all(
        &idle,
        params![id.as_str(), sql::descendants(id).0, before, is_unowned, ENDS_AT_ONCE],
        |row| sql::run_id(row, 0),
    )?;
    for run in &page {
        let Some(so_far) = history::one_run(connection, run)?.map(|summary| summary.result) else { continue };
        let (mut ended, below) =
            (RunResult::new(run.clone(), outcome.clone()), failures::below(connection, run)?);
        (ended.turns, ended.usage, ended.trace_id) = (so_far.turns, so_far.usage, so_far.trace_id);
        (ended.descendants, ended.tool_errors) = (below.descendants, below.tool_use.errors);
        journal::conclude(connection, &ended, &below.tool_use)?;
    }
    Ok(page.get(ENDS_AT_ONCE as usize - 1).map(RunId::to_string))
}
