//! Calls that wait for approval. They are kept here so that any process on the loom can show and answer them.

use std::time::SystemTime;

use convoke_domain::{RunId, ToolCall};

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    sql,
};

/// A call that an entity wants to make.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The entity's run, which has one question at a time.
    pub run: RunId,
    /// Unlike a model's id for its call, this is never used twice, so a late answer can't approve another call.
    pub id: String,
    /// The entity's agent.
    pub agent: String,
    /// The tool and its arguments.
    pub call: ToolCall,
    /// When it was first asked.
    pub at: SystemTime,
}

impl Loom {
    /// Asks about `call`. If a crash left the same question behind, that stands, with any answer that it has had.
    pub fn put_question(&self, run: RunId, agent: String, call: ToolCall) -> Pending<()> {
        self.write(move |connection| {
            let call = serde_json::to_string(&call)?;
            connection.send(
                "INSERT INTO questions (run, id, agent, call, at_us) VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (run) DO UPDATE SET id = $2, call = $4, at_us = $5, decision = NULL WHERE questions.call != $4",
                params![run.as_str(), RunId::generate().as_str(), agent, call, connection.stamp()],
            )?;
            Ok(())
        })
    }

    /// Forgets the question of `run`.
    pub fn withdraw_question(&self, run: RunId) -> Pending<()> {
        self.write(move |connection| withdraw(connection, &run))
    }

    /// Answers a question, and returns the answer that stands: the first. `None` if there is no such question.
    pub fn answer_question(&self, run: RunId, id: String, is_approved: bool) -> Pending<Option<bool>> {
        self.write(move |connection| {
            let answer = "UPDATE questions SET decision = coalesce(decision, $3) WHERE run = $1 AND id = $2
                          RETURNING decision";
            connection.value(answer, params![run.as_str(), id, is_approved])
        })
    }

    /// The runs whose questions have been answered, with the answers.
    pub fn answers(&self) -> Pending<Vec<(RunId, bool)>> {
        self.read(|connection| {
            let answers = "SELECT run, decision FROM questions WHERE decision IS NOT NULL";
            connection.all(answers, params![], |row| Ok((sql::run_id(row, 0)?, row.get(1)?)))
        })
    }

    /// The oldest `limit` unanswered questions: all, or those in the tree or the batch `within`.
    pub fn questions(&self, within: Option<RunId>, limit: u32) -> Pending<Vec<Question>> {
        self.read(move |connection| {
            let (after, before) = within.as_ref().map_or_else(|| (String::new(), "~".to_owned()), sql::below);
            let (first_row, last_row) =
                within.as_ref().map(|id| sql::within(&id.as_str().into())).unwrap_or_default();
            let open = "SELECT run, id, agent, call, at_us FROM questions
                 WHERE decision IS NULL AND (run = $1 OR (run > $2 AND run < $3) OR (run > $5 AND run < $6))
                 ORDER BY at_us LIMIT $4";
            connection.all(
                open,
                params![within.as_ref().map(RunId::as_str), after, before, limit, first_row, last_row],
                |row| {
                    Ok(Question {
                        run: sql::run_id(row, 0)?,
                        id: row.get(1)?,
                        agent: row.get(2)?,
                        call: serde_json::from_str(sql::text(row, 3)?.unwrap_or_default())?,
                        at: sql::time(row.get(4)?),
                    })
                },
            )
        })
    }
}

fn withdraw(connection: &Connection, run: &RunId) -> Result<(), Fault> {
    connection.send("DELETE FROM questions WHERE run = $1", params![run.as_str()])?;
    Ok(())
}

/// Those of a whole tree or batch.
pub(crate) fn withdraw_all(connection: &Connection, id: &RunId) -> Result<(), Fault> {
    let ((after, before), (first_row, last_row)) = (sql::below(id), sql::within(&id.as_str().into()));
    let all = "DELETE FROM questions WHERE run = $1 OR (run > $2 AND run < $3) OR (run > $4 AND run < $5)";
    connection.send(all, params![id.as_str(), after, before, first_row, last_row])
}
