//! Entities' inboxes. A message enters one with its sender's record, and leaves with its reader's, so it arrives once.

use convoke_domain::{InboxMessage, Record, RunId, Sender};

use crate::{
    Loom, Pending, SignalKind,
    connection::{Connection, params},
    error::Fault,
    signals, sql,
};

/// Why a person's message was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Undelivered {
    /// The run has not begun.
    #[error("it has not begun")]
    NotBegun,
    /// The run has ended.
    #[error("it has ended")]
    Ended,
    /// Its inbox is full.
    #[error("it has {} messages that it has not read", InboxMessage::MAX_UNREAD)]
    Full,
    /// The message is empty, or too long.
    #[error("{0}")]
    Invalid(&'static str),
}

impl Loom {
    /// The unread messages of `run`, oldest first.
    pub fn inbox(&self, run: RunId) -> Pending<Vec<InboxMessage>> {
        self.read(move |connection| unread(connection, &run))
    }

    /// The same for `run` itself to read: none while its call is in the batch tier, since that reply can't have seen them.
    pub fn inbox_unless_deferred(&self, run: RunId) -> Pending<Vec<InboxMessage>> {
        self.read(move |connection| {
            let deferred = "SELECT 1 FROM tickets WHERE run = $1 AND state NOT IN ('held', 'released')";
            if connection.exists(deferred, params![run.as_str()])? {
                Ok(Vec::new())
            } else {
                unread(connection, &run)
            }
        })
    }

    /// Sends a person's message to a running entity, and returns its number.
    pub fn send_message(&self, run: RunId, by: String, text: String) -> Pending<Result<u32, Undelivered>> {
        self.write(move |connection| {
            connection.lock(format_args!("inbox {run}"))?;
            let status: Option<String> =
                connection.value("SELECT status FROM states WHERE run = $1", params![run.as_str()])?;
            Ok(match status.as_deref() {
                None | Some("pending") => Err(Undelivered::NotBegun),
                Some("running") if unread(connection, &run)?.len() >= InboxMessage::MAX_UNREAD as usize => {
                    Err(Undelivered::Full)
                }
                Some("running") => Ok(put(connection, &run, &Sender::Person(by.clone()), &text)?),
                Some(_) => Err(Undelivered::Ended),
            })
        })
    }

    /// Takes the message `number` back if `run` has ended without reading it, and says whether it has.
    pub fn withdraw_if_ended(&self, run: RunId, number: u32) -> Pending<bool> {
        self.write(move |connection| {
            let unread = "DELETE FROM inbox WHERE run = $1 AND number = $2
                AND NOT EXISTS (SELECT 1 FROM states WHERE run = $1 AND status = 'running')";
            Ok(connection.execute(unread, params![run.as_str(), number])? > 0)
        })
    }
}

/// Does to the inboxes what `record` of `run` says.
pub(crate) fn apply(connection: &Connection, run: &RunId, record: &Record) -> Result<(), Fault> {
    match (record, run.parent()) {
        (Record::Sent { to: Some(child), text }, _) => {
            connection.send("DELETE FROM cancellations WHERE run = $1", params![child.as_str()])?;
            put(connection, child, &Sender::Parent, text).map(drop)
        }
        (Record::Sent { to: None, text }, Some(parent)) => {
            put(connection, &parent, &Sender::Child(run.clone()), text).map(drop)
        }
        (Record::Received { message, .. }, _) => connection
            .send("DELETE FROM inbox WHERE run = $1 AND number = $2", params![run.as_str(), message.number]),
        _ => Ok(()),
    }
}

pub(crate) fn unread(connection: &Connection, run: &RunId) -> Result<Vec<InboxMessage>, Fault> {
    connection.all(
        "SELECT number, sender, text FROM inbox WHERE run = $1 ORDER BY number",
        params![run.as_str()],
        |row| {
            Ok(InboxMessage::new(
                row.get(0)?,
                serde_json::from_str(sql::text(row, 1)?.unwrap_or_default())?,
                row.get(2)?,
            ))
        },
    )
}

fn put(connection: &Connection, run: &RunId, from: &Sender, text: &str) -> Result<u32, Fault> {
    connection.lock(format_args!("inbox {run}"))?;
    let last: Option<u32> =
        connection.value("SELECT max(number) FROM inbox WHERE run = $1", params![run.as_str()])?;
    let number = last.map_or(0, |last| last.saturating_add(1));
    connection.send(
        "INSERT INTO inbox VALUES ($1, $2, $3, $4)",
        params![run.as_str(), number, serde_json::to_string(from)?, text],
    )?;
    signals::send(connection, run, SignalKind::Message).map(|()| number)
}
