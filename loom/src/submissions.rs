//! Work that a service has taken on, and must see to its end whatever becomes of the process.

use std::{sync::Arc, time::SystemTime};

use convoke_domain::{Fingerprint, RunId};

use crate::{
    Labels, Loom, LoomError, Pending, SignalKind, clients,
    connection::{Connection, Row, params},
    error::Fault,
    outbox,
    owner::Work,
    signals, sql, tables,
};

/// A run or a batch that was asked of a service.
#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    /// The run's id, or the batch's.
    pub id: RunId,
    /// Which of the two it is.
    pub is_batch: bool,
    /// What tells a repeat of its request. It is not read back.
    pub replay: Option<Replay>,
    /// Those in one line go one at a time, oldest first.
    pub line: Option<Fingerprint>,
    /// Which kind of process adopts it.
    pub queue: Queue,
    /// A fingerprint of its request, if its client may send that again without a key. It is not read back.
    pub retryable: Option<Fingerprint>,
    /// Its client and its metadata. They are not read back.
    pub labels: Labels,
    /// The file that a batch is made from. It is not read back.
    pub table: Option<Arc<[u8]>>,
    /// When it was accepted.
    pub at: SystemTime,
    /// Whether its work has yet to end.
    pub is_open: bool,
    /// Whether it waits for a signal, with no process on it.
    pub is_parked: bool,
    /// Whether someone has asked for it to stop.
    pub is_cancelled: bool,
    /// What kept it from starting or finishing.
    pub note: Option<String>,
    /// What is to be done, as JSON.
    pub body: String,
}

/// Which kind of process goes on with a submission when its own has died.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Queue {
    /// An HTTP service.
    #[default]
    Service,
    /// An MCP server on stdio.
    Mcp,
    /// None can, since its agent belongs to a session. Any adopts it, to close it.
    Session,
}

impl Queue {
    /// The name that the loom stores.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Mcp => "mcp",
            Self::Session => "session",
        }
    }
}

/// An idempotency key, and the request that it came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replay {
    /// Of the key.
    pub key: Fingerprint,
    /// Of the request.
    pub request: Fingerprint,
}

/// What became of a submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Submitted {
    /// It is open, and this process's to attend to.
    Accepted,
    /// Its key came before with the same request, which made this work. Or that work is open already.
    Repeated(RunId),
    /// Its key came before with another request.
    KeyTaken,
}

impl Submission {
    /// One that is open.
    pub fn new(id: RunId, is_batch: bool, body: String) -> Self {
        let at = SystemTime::now();
        Self {
            id,
            is_batch,
            replay: None,
            line: None,
            queue: Queue::default(),
            retryable: None,
            labels: Labels::default(),
            table: None,
            is_parked: false,
            at,
            is_open: true,
            is_cancelled: false,
            note: None,
            body,
        }
    }
}

impl Loom {
    /// Enters `submission`, in place of a closed one with its id.
    pub fn submit(&self, submission: Submission) -> Pending<Submitted> {
        self.write(move |connection| enter(connection, &submission))
    }

    /// What a submission with `replay` would repeat, if anything.
    pub fn repeated(&self, replay: Replay) -> Pending<Option<Submitted>> {
        self.read(move |connection| repeated(connection, replay))
    }

    /// The submission of this run or batch. A run's may be gone once it has ended.
    pub fn submission(&self, id: RunId) -> Pending<Option<Submission>> {
        self.read(move |connection| find(connection, &id))
    }

    /// The open submission just ahead of `id` in its line.
    pub fn submission_ahead(&self, id: RunId) -> Pending<Option<RunId>> {
        self.read(move |connection| {
            let ahead =
                "SELECT ahead.id FROM submissions me JOIN submissions ahead ON ahead.line = me.line
                 WHERE me.id = $1 AND ahead.is_open AND ahead.at_us < me.at_us ORDER BY ahead.at_us DESC LIMIT 1";
            connection.one(ahead, params![id.as_str()], |row| sql::run_id(row, 0))
        })
    }

    /// Takes for this process up to `limit` of the runnable submissions of `queue` that no live process has, oldest first.
    pub async fn adopt_submissions(&self, queue: Queue, limit: usize) -> Result<Vec<Submission>, LoomError> {
        // Looked for first, so that the write lock is not taken for nothing.
        let orphans = self.browse(move |connection| orphans(connection, queue, limit)).await?;
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        self.write(move |connection| {
            let mut adopted = Vec::new();
            for (id, owner) in &orphans {
                let is_runnable = ("is_open AND NOT is_parked", &[][..]);
                if connection.try_claim(&Work::Submission(id.clone()), owner.as_deref(), is_runnable)? {
                    connection.send(
                        "UPDATE submissions SET is_signalled = FALSE WHERE id = $1",
                        params![id.as_str()],
                    )?;
                    adopted.extend(find(connection, id)?);
                }
            }
            Ok(adopted)
        })
        .await
    }

    /// Says that a submission's work has ended.
    pub fn close_submission(&self, id: RunId, note: Option<String>) -> Pending<()> {
        self.release_after(Work::Submission(id.clone()), move |connection| {
            outbox::add(connection, &id, "ended")?;
            if note.is_none() {
                let forget = "DELETE FROM submissions
                              WHERE id = $1 AND key IS NULL AND request IS NULL
                    AND EXISTS (SELECT 1 FROM runs WHERE id = $1)";
                connection.send(forget, params![id.as_str()])?;
            }
            let close = "UPDATE submissions SET is_open = FALSE, note = $2 WHERE id = $1";
            connection.send(close, params![id.as_str(), note])
        })
    }

    /// Leaves a submission open, for any process to adopt once a signal has come for it.
    pub fn park_submission(&self, id: RunId) -> Pending<()> {
        self.release_after(Work::Submission(id.clone()), move |connection| {
            let park =
                "UPDATE submissions SET is_parked = NOT is_signalled WHERE id = $1 RETURNING is_parked";
            match connection.value(park, params![id.as_str()])? {
                Some(false) => signals::wake(connection, &id),
                _ => Ok(()),
            }
        })
    }

    /// How many submissions are parked.
    pub async fn parked_submissions(&self) -> Result<u64, LoomError> {
        let count = "SELECT count(*) FROM submissions WHERE is_open AND is_parked";
        Ok(self
            .browse(|connection| connection.one(count, params![], |row| sql::unsigned(row, 0)))
            .await?
            .unwrap_or(0))
    }

    /// The latest submissions of `request` that were made after `since`, and whose answers no client has had, with their times.
    pub fn undelivered(&self, request: Fingerprint, since: SystemTime) -> Pending<Vec<(RunId, SystemTime)>> {
        self.read(move |connection| {
            let same = "SELECT id, at_us FROM submissions WHERE key IS NULL AND request = $1 AND at_us > $2
                        ORDER BY at_us DESC LIMIT 256";
            connection.all(same, params![request.as_bytes(), sql::micros(since)], |row| {
                Ok((sql::run_id(row, 0)?, sql::time(row.get(1)?)))
            })
        })
    }

    /// Says that the cancellation which follows is only because the client of `id` has left.
    pub fn abandon(&self, id: RunId) -> Pending<()> {
        self.write(move |connection| {
            let mark =
                "UPDATE submissions SET is_abandoned = TRUE WHERE id = $1 AND is_open AND NOT is_cancelled";
            connection.send(mark, params![id.as_str()])
        })
    }

    /// Says that a client has come back for the answer of `id`. Returns whether it had been abandoned, or `None` if
    /// another client has had the answer meanwhile.
    pub fn rejoin(&self, id: RunId) -> Pending<Option<bool>> {
        self.write(move |connection| {
            signals::send(connection, &id, SignalKind::Joined)?;
            connection.value(
                "SELECT is_abandoned AND is_cancelled FROM submissions WHERE id = $1 AND request IS NOT NULL",
                params![id.as_str()],
            )
        })
    }

    /// Says that a client has had the answer of `id`, so that no retry is given it.
    pub fn mark_delivered(&self, id: RunId) -> Pending<()> {
        self.write(move |connection| {
            connection.send(
                "UPDATE submissions SET request = NULL WHERE id = $1 AND key IS NULL",
                params![id.as_str()],
            )
        })
    }

    /// Leaves a submission open, for any process to adopt.
    pub fn release_submission(&self, id: RunId) -> Pending<()> {
        self.release_after(Work::Submission(id), |_| Ok(()))
    }
}

pub(crate) fn enter(connection: &Connection, new: &Submission) -> Result<Submitted, Fault> {
    if let Some(replay) = new.replay {
        connection.lock(format_args!("key {:?}", replay.key.as_bytes()))?;
        if let Some(earlier) = repeated(connection, replay)? {
            return Ok(earlier);
        }
    }
    let claim = Work::Submission(new.id.clone()).name();
    connection.lock(&claim)?;
    if connection.exists("SELECT 1 FROM submissions WHERE id = $1 AND is_open", params![new.id.as_str()])? {
        return Ok(Submitted::Repeated(new.id.clone()));
    }
    let insert = "INSERT INTO submissions
            (id, is_batch, key, request, line, at_us, is_open, is_cancelled, owner, body, queue)
        VALUES ($1, $2, $3, $4, $5, $6, TRUE, FALSE, $7, $8, $9)
        ON CONFLICT (id) DO UPDATE SET line = $5, at_us = $6, is_open = TRUE, is_cancelled = FALSE, owner = $7,
            note = NULL, body = $8, queue = $9, is_parked = FALSE, is_abandoned = FALSE";
    let request = new.replay.as_ref().map(|replay| &replay.request).or(new.retryable.as_ref());
    connection.send(
        insert,
        params![
            new.id.as_str(),
            new.is_batch,
            new.replay.as_ref().map(|replay| replay.key.as_bytes()),
            request.map(Fingerprint::as_bytes),
            new.line.as_ref().map(Fingerprint::as_bytes),
            place_in_line(connection, new.line)?,
            connection.take(&claim)?,
            new.body,
            new.queue.as_str()
        ],
    )?;
    clients::label(connection, &new.id, &new.labels)?;
    new.table.iter().try_for_each(|table| tables::put_input(connection, &new.id, table))?;
    Ok(Submitted::Accepted)
}

/// The time now, or else just after that of the last in `line`, whose process may have a faster clock.
fn place_in_line(connection: &Connection, line: Option<Fingerprint>) -> Result<i64, Fault> {
    let Some(line) = line else { return Ok(connection.stamp()) };
    connection.lock(format_args!("line {:?}", line.as_bytes()))?;
    let last = "SELECT max(at_us) FROM submissions WHERE is_open AND line = $1";
    let last: Option<i64> = connection.value(last, params![line.as_bytes()])?;
    Ok(connection.stamp().max(last.unwrap_or(0) + 1))
}

fn repeated(connection: &Connection, replay: Replay) -> Result<Option<Submitted>, Fault> {
    let earlier = "SELECT id, request = $2 FROM submissions WHERE key = $1";
    connection.one(earlier, params![replay.key.as_bytes(), replay.request.as_bytes()], |row| {
        Ok(if row.get(1)? { Submitted::Repeated(sql::run_id(row, 0)?) } else { Submitted::KeyTaken })
    })
}

fn orphans(
    connection: &Connection,
    queue: Queue,
    limit: usize,
) -> Result<Vec<(RunId, Option<String>)>, Fault> {
    let open = format!(
        "SELECT id, owner FROM {} WHERE is_open AND NOT is_parked AND queue IN ($1, 'session') ORDER BY at_us",
        connection.dialect().runnable_submissions
    );
    let mut orphans = Vec::new();
    connection.scan(&open, params![queue.as_str()], |row| {
        let (id, owner) = (sql::run_id(row, 0)?, sql::text(row, 1)?);
        if orphans.len() < limit && !connection.is_working(owner, &Work::Submission(id.clone()).name())? {
            orphans.push((id, owner.map(str::to_owned)));
        }
        Ok(orphans.len() < limit)
    })?;
    Ok(orphans)
}

pub(crate) fn find(connection: &Connection, id: &RunId) -> Result<Option<Submission>, Fault> {
    let one = "SELECT id, is_batch, line, at_us, is_open, is_cancelled, note, body, is_parked, queue FROM submissions WHERE id = $1";
    connection.one(one, params![id.as_str()], read)
}

fn read(row: &Row<'_>) -> Result<Submission, Fault> {
    Ok(Submission {
        id: sql::run_id(row, 0)?,
        is_batch: row.get(1)?,
        replay: None,
        line: row.get::<Option<[u8; 16]>>(2)?.map(Fingerprint::from_bytes),
        at: sql::time(row.get(3)?),
        is_open: row.get(4)?,
        is_cancelled: row.get(5)?,
        note: row.get(6)?,
        body: row.get(7)?,
        is_parked: row.get(8)?,
        retryable: None,
        labels: Labels::default(),
        table: None,
        queue: match sql::text(row, 9)? {
            Some("mcp") => Queue::Mcp,
            Some("session") => Queue::Session,
            _ => Queue::Service,
        },
    })
}
