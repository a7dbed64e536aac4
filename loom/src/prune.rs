//! Removing finished work.
//!
//! A run or a batch disappears in one transaction, which leaves its id in `pruned`. What was below it
//! is then deleted a slice at a time, so other writers never wait long, and the next prune completes
//! one that was interrupted.

use std::time::Duration;

use crate::{
    Loom, LoomError,
    connection::{Connection, Engine, params},
    error::Fault,
    sql, sqlite,
};

const RUNS_AT_ONCE: usize = 256;
const ROWS_AT_ONCE: usize = 5_000;

/// Each table that holds part of a run or a batch, its key, and the column with the id of that run or batch.
const OWNED_TABLES: &[(&str, &str, &str)] = &[
    ("batches", "id", "id"),
    ("notes", "key", "key"),
    ("sources", "run, key", "run"),
    ("submissions", "id", "id"),
    ("questions", "run", "run"),
    ("cancellations", "run", "run"),
    ("inbox", "run, number", "run"),
    ("checkpoints", "run", "run"),
    ("client_work", "id", "id"),
    ("metadata", "id, key", "id"),
    ("batch_aliases", "name", "batch"),
    ("batch_tables", "batch, part", "batch"),
    ("earlier_identities", "run, last", "run"),
    ("assignments", "id", "id"),
    ("slices", "batch, ticket, holder", "batch"),
    ("runs", "id", "id"),
    ("states", "run", "run"),
    ("records", "seq", "run"),
    ("batch_order", "batch, position", "batch"),
    ("batch_rows", "batch, intent, repeat, definition", "batch"),
];
const UNUSED_IDENTITIES: &str =
    "FROM identities WHERE id NOT IN (SELECT identity FROM runs UNION SELECT definition FROM batch_rows
                                      UNION SELECT identity FROM earlier_identities)";

/// What pruning removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// Runs, not counting children and rows.
    pub runs: u64,
    /// Batches.
    pub batches: u64,
    /// How much smaller the loom's file is. PostgreSQL keeps the space for new rows.
    pub bytes: u64,
}

impl Loom {
    /// Removes the runs and batches that finished at least `older_than` ago, with everything below
    /// them. One that is running, has work left, or is continued by a run that stays, is kept.
    pub async fn prune(&self, older_than: Duration) -> Result<Pruned, LoomError> {
        let cutoff =
            self.shared.clock.stamp().saturating_sub(older_than.as_micros().try_into().unwrap_or(i64::MAX));
        let (mut pruned, files) = (Pruned::default(), self.files_in_use().await?);
        // Removing a run can free the one that it follows, so this goes on until a pass removes nothing.
        loop {
            let runs = self.mark_all(Kind::Run, cutoff).await?;
            pruned.runs += runs;
            if runs == 0 {
                break;
            }
        }
        pruned.batches = self.mark_all(Kind::Batch, cutoff).await?;
        let never_begun = "DELETE FROM submissions WHERE NOT is_open AND NOT is_batch AND at_us <= $1
                           AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = submissions.id)";
        self.write(move |connection| connection.send(never_begun, params![cutoff])).await?;
        while self.write(delete_a_slice).await? {}
        // Looked for first, so that the write lock is not held for a scan that finds nothing.
        let any_unused = format!("SELECT 1 {UNUSED_IDENTITIES} LIMIT 1");
        if self.read(move |connection| connection.exists(&any_unused, params![])).await? {
            self.write(|connection| {
                connection.exclude_others()?;
                connection.identities.borrow_mut().clear();
                connection.send(&format!("DELETE {UNUSED_IDENTITIES}"), params![])
            })
            .await?;
        }
        self.delete_unused_files(files, cutoff).await?;
        pruned.bytes = self.shrink().await?;
        Ok(pruned)
    }

    /// Gives free space back to the disk, and returns how much.
    async fn shrink(&self) -> Result<u64, LoomError> {
        let shrink = |connection: &Connection| match &connection.engine {
            Engine::Sqlite(connection) => sqlite::shrink(connection),
            // Its own vacuuming makes the space fit for new rows.
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => Ok(0),
        };
        let mut total = 0;
        while let bytes @ 1.. = self.write(shrink).await? {
            total += bytes;
        }
        self.read(|connection| match &connection.engine {
            Engine::Sqlite(connection) => sqlite::checkpoint(connection),
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => Ok(()),
        })
        .await?;
        Ok(total)
    }

    /// One pass over the runs or the batches, newest first. Returns how many it removed.
    async fn mark_all(&self, kind: Kind, cutoff: i64) -> Result<u64, LoomError> {
        let (mut before, mut total) = (Some("~".to_owned()), 0);
        while let Some(from) = before {
            let (removed, last) =
                self.write(move |connection| mark_for_deletion(connection, kind, cutoff, &from)).await?;
            (before, total) = (last, total + removed);
        }
        Ok(total)
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Run,
    Batch,
}

/// Marks those that are due among the next page of ids before `from`. Returns how many it removed, and the last id that it saw.
fn mark_for_deletion(
    connection: &Connection,
    kind: Kind,
    cutoff: i64,
    from: &str,
) -> Result<(u64, Option<String>), Fault> {
    connection.exclude_others()?;
    let (source, has_work_left, table) = match kind {
        Kind::Run => (
            "runs CROSS JOIN states WHERE states.run = runs.id AND is_top AND".to_owned(),
            sql::run_has_work_left(),
            "runs",
        ),
        Kind::Batch => (
            format!("batches WHERE {} AND", sql::IS_LISTED),
            // A service's batch has no name, and is resumed by its id.
            sql::batch_has_work_left(
                connection.dialect(),
                "(name IS NOT NULL OR id IN (SELECT id FROM submissions WHERE NOT is_cancelled))",
            ),
            "batches",
        ),
    };
    let next = format!(
        "SELECT id, owner, CASE WHEN coalesce(ended_us, started_us) <= $2 THEN NOT {has_work_left} ELSE FALSE END
                           AND id NOT IN (SELECT id FROM submissions WHERE is_open) AND id NOT IN (SELECT work FROM outbox)
         FROM {source} id < $1 ORDER BY id DESC LIMIT {RUNS_AT_ONCE}"
    );
    let candidates: Vec<(String, Option<String>, bool)> =
        connection.all(&next, params![from, cutoff], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    let follower = "SELECT 1 FROM runs WHERE follows >= $1 AND follows < $1 || '~' LIMIT 1";
    let mut removed = 0;
    for (id, owner, is_due) in &candidates {
        if *is_due && !connection.exists(follower, params![id])? && connection.oust(owner.as_deref(), id)? {
            connection.send(&format!("DELETE FROM {table} WHERE id = $1"), params![id])?;
            connection.send("INSERT INTO pruned VALUES ($1) ON CONFLICT DO NOTHING", params![id])?;
            removed += 1;
        }
    }
    Ok((removed, candidates.into_iter().next_back().map(|(id, ..)| id)))
}

/// Returns whether there may be more to delete.
fn delete_a_slice(connection: &Connection) -> Result<bool, Fault> {
    let next = format!("SELECT id FROM pruned LIMIT {RUNS_AT_ONCE}");
    let ids: Vec<String> = connection.all(&next, params![], |row| row.get(0))?;
    let mut room = ROWS_AT_ONCE;
    for id in &ids {
        for (table, key, whose) in OWNED_TABLES {
            let delete = format!(
                "DELETE FROM {table} WHERE ({key}) IN
                   (SELECT {key} FROM {table} WHERE {whose} >= $1 AND {whose} < $1 || '~' LIMIT $2)"
            );
            room = room.saturating_sub(connection.execute(&delete, params![id, sql::signed(room as u64)])?);
            if room == 0 {
                return Ok(true);
            }
        }
        connection.send("DELETE FROM pruned WHERE id = $1", params![id])?;
    }
    Ok(!ids.is_empty())
}
