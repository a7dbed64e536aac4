//! Named conversations: the runs of one agent that share a name, in the order that they were entered.

use std::sync::Arc;

use convoke_domain::{Budget, Memory, RunId, WaitSet};

use crate::{
    Loom, Pending, RunStart,
    connection::{Connection, Row, params},
    error::Fault,
    journal, questions, sql,
};

/// Where a conversation stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConversationHead {
    /// Its latest run, if it has had any.
    pub latest: Option<RunId>,
    /// Whether a live process is working on that run.
    pub is_busy: bool,
    /// Whether a call in that run waits for a person.
    pub is_waiting: bool,
}

impl Loom {
    /// Where the conversation `name` of `agent` stands.
    pub fn conversation(&self, agent: Arc<str>, name: Arc<str>) -> Pending<ConversationHead> {
        self.read(move |connection| {
            let Some((run, owner)) = head(connection, &agent, &name)? else {
                return Ok(ConversationHead::default());
            };
            Ok(ConversationHead {
                is_busy: connection.is_working(owner.as_deref(), run.as_str())?,
                is_waiting: !questions::requests(connection, Some(&run), WaitSet::PERSON, 1)?.is_empty(),
                latest: Some(run),
            })
        })
    }

    /// Keeps what the entity of `run` remembers now that the run has finished.
    pub fn put_checkpoint(&self, run: RunId, memory: Memory) -> Pending<()> {
        self.write(move |connection| {
            let put = "INSERT INTO checkpoints VALUES ($1, $2) ON CONFLICT DO NOTHING";
            connection.send(put, params![run.as_str(), serde_json::to_string(&memory)?])
        })
    }

    /// The latest checkpoint at or before `latest`, if there is one, and the runs since, newest first.
    pub fn since_checkpoint(&self, latest: RunId) -> Pending<(Option<Memory>, Vec<RunId>)> {
        self.read(move |connection| {
let link = "SELECT follows, (SELECT memory FROM checkpoints WHERE run = runs.id) FROM runs WHERE id = $1";
let (mut since, mut next) = (Vec::new(), Some(latest.clone()));
while let Some(run) = next {
let read = |row: &Row<'_>| Ok((sql::text(row, 0)?.map(|_| sql::run_id(row, 0)).transpose()?, sql::json(row, 1).ok().flatten()));
let (follows, memory) = connection.one(link, params![run.as_str()], read)?.unwrap_or_default();
if memory.is_some() { return Ok((memory, since)); }
since.push(run);
next = follows;
}
Ok((None, since))
})
    }

    /// The conversation's latest `limit` runs, oldest first.
    pub fn conversation_runs(&self, agent: Arc<str>, name: Arc<str>, limit: u32) -> Pending<Vec<RunId>> {
        self.read(move |connection| {
            let latest =
                "SELECT id FROM runs WHERE conversation = $1 AND agent = $2 ORDER BY rowid DESC LIMIT $3";
            let mut runs =
                connection.all(latest, params![&*name, &*agent, limit], |row| sql::run_id(row, 0))?;
            runs.reverse();
            Ok(runs)
        })
    }

    /// Like [`Loom::claim_run`], for the run that comes after `latest` in the conversation `name`.
    /// It does nothing, and returns false, if another process has got there first.
    pub fn claim_in_conversation(
        &self,
        name: Arc<str>,
        latest: Option<RunId>,
        start: RunStart,
        budget: Budget,
    ) -> Pending<bool> {
        self.write(move |connection| {
            connection.lock(format_args!("conversation {name} of {}", start.agent))?;
            latest.iter().try_for_each(|latest| connection.lock(latest))?;
            let (last, owner) = head(connection, &start.agent, &name)?.unzip();
            let is_next = last == latest
                && connection.oust(owner.flatten().as_deref(), last.as_ref().map_or("", RunId::as_str))?;
            if is_next {
                journal::claim(connection, &start, budget)?;
                let join = "UPDATE runs SET conversation = $2 WHERE id = $1";
                connection.send(join, params![start.id.as_str(), &*name])?;
            }
            Ok(is_next)
        })
    }
}

/// The conversation's latest run, and its owner.
fn head(connection: &Connection, agent: &str, name: &str) -> Result<Option<(RunId, Option<String>)>, Fault> {
    let latest = "SELECT id, (SELECT owner FROM states WHERE run = id) FROM runs
                  WHERE conversation = $1 AND agent = $2 ORDER BY rowid DESC LIMIT 1";
    connection.one(latest, params![name, agent], |row| Ok((sql::run_id(row, 0)?, row.get(1)?)))
}
