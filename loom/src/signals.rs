//! The change feed: news for whichever process is working on a run.
//!
//! A signal only says where to look. What it is about is in the other tables, so one that is heard late, or
//! twice, does no harm.

use std::sync::Arc;

use convoke_domain::RunId;
use tokio::sync::Notify;

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    sql,
};

const PAGE: u32 = 2048;
const LIFE_MICROS: i64 = 3_600_000_000;

/// News for one run, at any depth, or for a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    /// Whom it is for.
    pub run: RunId,
    /// What has happened.
    pub kind: SignalKind,
}

/// What a [`Signal`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalKind {
    /// What the run waited on has come.
    Wake,
    /// It has been sent a message.
    Message,
    /// Someone has cancelled it.
    Cancel,
    /// It has put a question to a person, or withdrawn some.
    Asked,
    /// A client that had left has come back for its answer.
    Joined,
}

impl SignalKind {
    /// Whether the entity itself must hear it, and is woken if it has parked.
    pub fn is_for_entity(self) -> bool {
        matches!(self, Self::Wake | Self::Message | Self::Cancel)
    }
}

/// One page of the feed.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// It differs whenever any process has committed anything.
    pub version: i64,
    /// Oldest first.
    pub signals: Vec<Signal>,
    /// Where to read on from.
    pub cursor: i64,
}

impl Loom {
    /// The signals after `cursor`. With none, only the cursor of the latest.
    pub fn changes(&self, cursor: Option<i64>) -> Pending<Changes> {
        self.read(move |connection| {
            let version = connection.value(connection.dialect().version, params![])?.unwrap_or_default();
            let Some(after) = cursor else {
                let cursor = connection.value("SELECT max(seq) FROM signals", params![])?.unwrap_or_default();
                return Ok(Changes { version, signals: Vec::new(), cursor });
            };
            // A cancellation that has been lifted since must not stop the resumed run.
            let next =
                "SELECT seq, run, kind, EXISTS (SELECT 1 FROM cancellations c WHERE c.run = signals.run)
                    OR EXISTS (SELECT 1 FROM submissions WHERE id = signals.run AND is_open AND is_cancelled)
                FROM signals WHERE seq > $1 ORDER BY seq LIMIT $2";
            let mut cursor = after;
            let signals = connection.all(next, params![after, PAGE], |row| {
                cursor = row.get(0)?;
                let kind = match sql::text(row, 2)? {
                    Some("cancel") if row.get(3)? => SignalKind::Cancel,
                    Some("message") => SignalKind::Message,
                    Some("asked") => SignalKind::Asked,
                    Some("joined") => SignalKind::Joined,
                    _ => SignalKind::Wake,
                };
                Ok(Signal { run: sql::run_id(row, 1)?, kind })
            })?;
            Ok(Changes { version, signals, cursor })
        })
    }

    /// Is notified when this process sends a signal, so that the feed's reader need not wait for its next round.
    pub fn signalled(&self) -> Arc<Notify> {
        Arc::clone(&self.shared.signalled)
    }
}

/// Makes `run` and whatever is parked above it runnable.
pub(crate) fn wake(connection: &Connection, run: &RunId) -> Result<(), Fault> {
    send(connection, run, SignalKind::Wake)
}

pub(crate) fn send(connection: &Connection, run: &RunId, kind: SignalKind) -> Result<(), Fault> {
    if kind.is_for_entity() && run.batch().is_none() {
        let unpark = "UPDATE submissions SET is_parked = FALSE, is_signalled = TRUE WHERE id = $1";
        connection.send(unpark, params![run.work().as_str()])?;
    }
    let kind = match kind {
        SignalKind::Wake => "wake",
        SignalKind::Cancel => "cancel",
        SignalKind::Message => "message",
        SignalKind::Asked => "asked",
        SignalKind::Joined => "joined",
    };
    // Numbered under a lock, so that no signal is committed behind a reader's cursor.
    connection.lock("signals")?;
    let (now, insert) = (
        connection.stamp(),
        "INSERT INTO signals VALUES (coalesce((SELECT max(seq) FROM signals), 0) + 1, $1, $2, $3)",
    );
    connection.send(insert, params![run.as_str(), kind, now])?;
    let expire = "DELETE FROM signals WHERE seq < (SELECT min(seq) FROM signals) + 8 AND at_us < $1";
    connection.send(expire, params![now - LIFE_MICROS])?;
    connection.shared.signalled.notify_one();
    Ok(())
}
