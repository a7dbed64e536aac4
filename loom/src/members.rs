//! What each process of a cluster tells the others of itself, several times a second.

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
};

const CLAIM: &str = "presence";
/// The writer of a line this recent is taken to be alive without asking.
const FRESH_MICROS: i64 = 1_000_000;

impl Loom {
    /// Replaces this process's line, or with `None` removes it. A first line also clears those of the dead.
    pub fn put_member(&self, line: Option<String>) -> Pending<()> {
        self.write(move |connection| {
            let (me, remove) = (connection.take(CLAIM)?, "DELETE FROM presences WHERE owner = $1");
            let Some(line) = &line else { return connection.send(remove, params![me]) };
            let replace = "UPDATE presences SET at_us = $2, body = $3 WHERE owner = $1";
            if connection.execute(replace, params![me, connection.stamp(), line])? > 0 {
                return Ok(());
            }
            for (dead, _) in others(connection)?.iter().filter(|(_, line)| line.is_none()) {
                connection.send(remove, params![dead])?;
            }
            connection
                .send("INSERT INTO presences VALUES ($1, $2, $3)", params![me, connection.stamp(), line])
        })
    }

    /// The lines of the other live processes.
    pub fn members(&self) -> Pending<Vec<String>> {
        self.read(|connection| Ok(others(connection)?.into_iter().filter_map(|(_, line)| line).collect()))
    }
}

/// Each other owner, with its line if it lives.
fn others(connection: &Connection) -> Result<Vec<(String, Option<String>)>, Fault> {
    let all = "SELECT owner, at_us, body FROM presences WHERE owner != $1";
    let all: Vec<(String, i64, String)> =
        connection.all(all, params![connection.shared.owners.me], |row| {
            Ok((row.get(0)?, row.get(1)?, row.get(2)?))
        })?;
    let fresh_since = connection.stamp() - FRESH_MICROS;
    let judged = all.into_iter().map(|(owner, at, line)| {
        let lives = at > fresh_since || connection.is_working(Some(&owner), CLAIM)?;
        Ok((owner, lives.then_some(line)))
    });
    judged.collect()
}
