//! Calls that wait for a person. They are kept here so that any process on the loom can show and answer them.

use std::time::SystemTime;

use convoke_domain::{BatchId, Decision, RunId, ToolCall, WaitSet, WaitingOn};
use serde::Deserialize;

use crate::{
    Loom, LoomError, Pending, SignalKind,
    connection::{Connection, Row, params},
    error::Fault,
    outbox, signals, sql,
};

const ANSWERS_AT_ONCE: u32 = 500;
const COLUMNS: &str = "run, id, agent, call, is_question, at_us";
/// Of a question: it is unanswered, and of the kind that `$4` or `$5` asks for.
const IS_OPEN: &str = "decision IS NULL AND (is_question AND $4 OR NOT is_question AND $5)";

/// A call that waits for a person: to approve it, or to answer it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The run that wants to make it, which has one such call at a time.
    pub run_id: RunId,
    /// Unlike a model's id for its call, this is never used twice, so a late answer can't approve another call.
    pub id: String,
    /// That run's agent.
    pub agent: String,
    /// The tool and its arguments.
    pub call: ToolCall,
    /// Whether it needs approval, or is a question.
    pub on: WaitingOn,
    /// When it was first asked.
    pub at: SystemTime,
}

/// What an agent asks with `ask_user`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// In its own words.
    pub question: String,
    /// The answers that it suggests.
    pub options: Option<Vec<String>>,
}

impl ApprovalRequest {
    /// The question, unless this asks for approval.
    pub fn question(&self) -> Option<Question> {
        serde_json::from_str(&self.call.arguments).ok().filter(|_| self.on == WaitingOn::Question)
    }
}

impl Loom {
    /// Asks a person about `call`, unless that has been done. Returns the decision and its author, if there is one yet.
    pub fn ask_person(
        &self,
        run: RunId,
        agent: String,
        on: WaitingOn,
        call: ToolCall,
    ) -> Pending<Option<(Decision, String)>> {
        self.write(move |connection| {
            let call = serde_json::to_string(&call)?;
            let same = "SELECT decision, reply, decided_by FROM questions WHERE run = $1 AND call = $2";
            let decided = |row: &Row<'_>| {
                let by = row.get::<Option<String>>(2)?.unwrap_or_default();
                Ok(decision(row)?.map(|decision| (decision, by)))
            };
            if let Some(decided) = connection.one(same, params![run.as_str(), call], decided)? {
                return Ok(decided);
            }
            withdraw(connection, &run)?;
outbox::add(connection, &run.work(), "waiting")?;
connection.send("INSERT INTO questions (run, id, agent, call, at_us, is_question, root) VALUES ($1, $2, $3, $4, $5, $6, $7)",
                params![run.as_str(), RunId::generate().as_str(), agent, call, connection.stamp(), on == WaitingOn::Question, run.root().as_str()],
            )?;
            signals::send(connection, &run, SignalKind::Asked).map(|()| None)
        })
    }

    /// Answers the call `id` of `run`, and returns the decision that stands: the first. `None` if no such call waits for
    /// a decision of this kind.
    pub fn decide(
        &self,
        run: RunId,
        id: String,
        decision: Decision,
        by: String,
    ) -> Pending<Option<Decision>> {
        self.write(move |connection| {
            decide(connection, &run, &id, &decision, &by)?;
            let stands = "SELECT decision, reply FROM questions WHERE run = $1 AND id = $2";
            Ok(connection.one(stands, params![run.as_str(), id], self::decision)?.flatten())
        })
    }

    /// Answers every call of these `kinds` that waits now in the tree or the batch `within`, and counts them. Calls that the
    /// answers lead to are left for a person to see.
    pub async fn decide_all(
        &self,
        within: RunId,
        kinds: WaitSet,
        decision: Decision,
        by: String,
    ) -> Result<u64, LoomError> {
        let (now, (after, mut before), mut total) = (self.shared.clock.stamp(), sql::descendants(&within), 0);
        loop {
            let (within, after, decision, by) = (within.clone(), after.clone(), decision.clone(), by.clone());
            let page = self.write(move |connection| {
                let next = format!("SELECT run, id FROM questions WHERE {} AND {IS_OPEN} AND at_us <= $6 ORDER BY run DESC LIMIT $7", sql::IN_TREE);
                let (questions, approvals) = flags(kinds);
                let page: Vec<(RunId, String)> = connection.all(&next, params![within.as_str(), after, before, questions, approvals, now, ANSWERS_AT_ONCE], |row| Ok((sql::run_id(row, 0)?, row.get(1)?)))?;
                page.iter().rev().try_for_each(|(run, id)| decide(connection, run, id, &decision, &by))?;
                Ok(page.last().map(|(run, _)| (run.to_string(), page.len() as u64)))
            });
            let Some((least, count)) = page.await? else { return Ok(total) };
            (before, total) = (least, total + count);
        }
    }

    /// The oldest `limit` unanswered calls of these `kinds`: all, or those in the tree or the batch `within`.
    pub async fn requests(
        &self,
        within: Option<RunId>,
        kinds: WaitSet,
        limit: u32,
    ) -> Result<Vec<ApprovalRequest>, LoomError> {
        self.browse(move |connection| requests(connection, within.as_ref(), kinds, limit)).await
    }

    /// The oldest `limit` of those in the work of `client`.
    pub async fn requests_of_client(
        &self,
        client: String,
        kinds: WaitSet,
        limit: u32,
    ) -> Result<Vec<ApprovalRequest>, LoomError> {
        self.browse(move |connection| {
let open = format!("SELECT {COLUMNS} FROM questions WHERE $1 = (SELECT client FROM client_work WHERE id = substr(run, 1, $2))
                 AND {IS_OPEN} ORDER BY at_us LIMIT $3");
let (questions, approvals) = flags(kinds);
connection.all(&open, params![client, 26_u32, limit, questions, approvals], request)
}).await
    }

    /// Withdraws the unanswered calls of rows that are no longer in the input of `batch`.
    pub fn withdraw_from_dropped_rows(&self, batch: BatchId) -> Pending<()> {
        self.write(move |connection| {
            let (after, before) = sql::within(&batch);
            let dropped = "DELETE FROM questions WHERE run > $2 AND run < $3 AND decision IS NULL
                AND root NOT IN (SELECT run FROM batch_order WHERE batch = $1)";
            connection.send(dropped, params![batch.as_str(), after, before])
        })
    }
}

pub(crate) fn requests(
    connection: &Connection,
    within: Option<&RunId>,
    kinds: WaitSet,
    limit: u32,
) -> Result<Vec<ApprovalRequest>, Fault> {
    let (id, (after, before)) =
        within.map_or(("", (String::new(), "~".to_owned())), |id| (id.as_str(), sql::descendants(id)));
    let by_work = match within {
        // The index gives a large batch's oldest without a sort.
        Some(id) if *id == id.work() => "substr(run, 1, 26) = $1 AND",
        _ => "",
    };
    let open = format!(
        "SELECT {COLUMNS} FROM questions WHERE {by_work} {} AND {IS_OPEN} ORDER BY at_us LIMIT $6",
        sql::IN_TREE
    );
    let (questions, approvals) = flags(kinds);
    connection.all(&open, params![id, after, before, questions, approvals, limit], request)
}

fn request(row: &Row<'_>) -> Result<ApprovalRequest, Fault> {
    Ok(ApprovalRequest {
        run_id: sql::run_id(row, 0)?,
        id: row.get(1)?,
        agent: row.get(2)?,
        call: serde_json::from_str(sql::text(row, 3)?.unwrap_or_default())?,
        on: if row.get(4)? { WaitingOn::Question } else { WaitingOn::Approval },
        at: sql::time(row.get(5)?),
    })
}

fn flags(kinds: WaitSet) -> (bool, bool) {
    (kinds.meets(WaitingOn::Question.into()), kinds.meets(WaitingOn::Approval.into()))
}

fn decide(
    connection: &Connection,
    run: &RunId,
    id: &str,
    decision: &Decision,
    by: &str,
) -> Result<(), Fault> {
    let (is_yes, reply) = match decision {
        Decision::Approve => (true, None),
        Decision::Answer(text) => (true, Some(text.as_str())),
        Decision::Deny(reason) => (false, reason.as_deref()),
        _ => (false, None),
    };
    let (questions, approvals) = flags(decision.settles());
    let answer = format!(
        "UPDATE questions SET decision = $3, reply = $6, decided_by = $7 WHERE run = $1 AND id = $2 AND {IS_OPEN}"
    );
    match connection.execute(&answer, params![run.as_str(), id, is_yes, questions, approvals, reply, by])? {
        0 => Ok(()),
        _ => signals::wake(connection, run),
    }
}

/// From a row of `decision` and `reply`.
fn decision(row: &Row<'_>) -> Result<Option<Decision>, Fault> {
    Ok(match (row.get(0)?, row.get(1)?) {
        (None, _) => None,
        (Some(true), reply) => Some(Option::map_or(reply, Decision::Approve, Decision::Answer)),
        (Some(false), reason) => Some(Decision::Deny(reason)),
    })
}

pub(crate) fn withdraw(connection: &Connection, run: &RunId) -> Result<(), Fault> {
    connection.send("DELETE FROM questions WHERE run = $1", params![run.as_str()])
}

/// Those of a whole tree or batch.
pub(crate) fn withdraw_all(connection: &Connection, id: &RunId) -> Result<(), Fault> {
    let (after, before) = sql::descendants(id);
    match connection.execute(
        &format!("DELETE FROM questions WHERE {}", sql::IN_TREE),
        params![id.as_str(), after, before],
    )? {
        0 => Ok(()),
        _ => signals::send(connection, id, SignalKind::Asked),
    }
}
