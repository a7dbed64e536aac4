//! Giving each of the rows that share an intent a repeat number of its own, which it keeps from one start to the next.
//!
//! A row first takes the number that its cells had. One whose cells are new takes a number that no row has come back
//! for, so an edit to a column that the template does not use costs nothing. Any other row gets a new number. The
//! numbers of other batches count after this one's, so that a copy of an input is lent each row's own answer.
//!
//! `numbers_N` has the earlier numbers that no row has taken yet, `numbered_N` the rows that may take one, and
//! `reserved_N` the cells whose numbers no other row may take. `seen_N` has the highest number of each intent so far,
//! and `places_N` the order of the batch's last input.

use std::{fmt, io, mem, sync::Arc};

use convoke_domain::Fingerprint;
use parking_lot::Mutex;
use rusqlite::types::ValueRef;

use super::{Draft, Tables};
use crate::{LoomError, connection::params, error::Fault};

const CELLS_AT_ONCE: usize = 4096;
/// How much of a row's cells tells which row of the input it came from.
const SOURCE_BYTES: usize = 8;
/// An intent may be in any number of other batches, and only the latest are looked at.
const OTHER_BATCHES: usize = 4;

/// Rows that an input has, and that a draft is given later or never. Their answers go to no other row with the same
/// intent. The list is gone through only if that could happen.
pub struct ReservedCells(Arc<Mutex<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>>);

impl ReservedCells {
    /// From each row's [cells](super::StagedRow::cells).
    pub fn of_rows(cells: impl Iterator<Item = io::Result<Fingerprint>> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(cells.map(|cells| Ok(cells?.as_bytes().to_vec())))))
    }

    /// For all the rows whose cells begin with one of `sources`.
    pub fn of_sources(
        sources: impl Iterator<Item = io::Result<[u8; SOURCE_BYTES]>> + Send + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new(sources.map(|source| Ok(source?.to_vec())))))
    }
}

impl fmt::Debug for ReservedCells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReservedCells").finish_non_exhaustive()
    }
}

/// Which batch gave a number.
#[derive(Clone, Copy, PartialEq)]
enum Giver {
    This,
    Other,
}

/// What a row must have in common with the one that had a number, in order to take it.
#[derive(Clone, Copy)]
enum Likeness {
    Cells,
    /// The row of the input that steps made it from.
    Source,
    Intent,
}

impl Draft {
    /// Leaves the earlier runs of these rows to them. It comes before any matching.
    pub fn reserve(&mut self, cells: ReservedCells) {
        self.reserved.push(cells);
    }

    /// Gives earlier numbers to the staged rows that have a claim to one.
    pub(super) async fn take_earlier_numbers(&mut self) -> Result<(), LoomError> {
        // Rows that share an answer all have the first number.
        if self.spec.dedupe {
            return Ok(());
        }
        let (is_growing, will_reserve) = (self.is_growing, !self.reserved.is_empty());
        let is_undecided = self.query(move |tables| {
            tables.find_numbers(is_growing, is_growing || will_reserve || tables.has_rows("reserved")?)?;
            Ok(tables.has_undecided_rows()? && tables.give(Giver::This, Likeness::Cells)?)
        });
        if !is_undecided.await? {
            return Ok(());
        }
        self.read_reserved_cells().await?;
        self.query(move |tables| {
            if !is_growing {
                tables.note_places()?;
            }
            Ok(tables.give(Giver::This, Likeness::Source)?
                && tables.give(Giver::This, Likeness::Intent)?
                && tables.give(Giver::Other, Likeness::Cells)?
                && tables.give(Giver::Other, Likeness::Intent)?)
        })
        .await
        .map(drop)
    }

    async fn read_reserved_cells(&mut self) -> Result<(), LoomError> {
        for ReservedCells(cells) in mem::take(&mut self.reserved) {
            let read_page = move |Tables { connection, serial, .. }: Tables<'_>| {
                let page: Vec<Vec<u8>> =
                    (&mut *cells.lock()).take(CELLS_AT_ONCE).collect::<io::Result<_>>()?;
                let rows = page.iter().map(|cells| [ValueRef::Blob(cells)]);
                connection.insert_all(&format!("reserved_{serial}"), rows, "")?;
                Ok(page.len())
            };
            while self.query(read_page.clone()).await? == CELLS_AT_ONCE {}
        }
        self.query(|tables| tables.index("reserved", "cells")).await
    }
}

impl Tables<'_> {
    /// SQL for the staged rows, each with its `repeat`, and whether it `is_duplicate` of an earlier one's intent.
    pub(super) fn staged_with_numbers(&self) -> String {
        let serial = self.serial;
        format!(
            "(SELECT s.*, row_number() OVER earlier > 1 AS is_duplicate,
                     coalesce(n.repeat, row_number() OVER earlier - count(n.repeat) OVER earlier
                                        + coalesce((SELECT highest FROM seen_{serial} WHERE hash = s.hash), 0)) AS repeat
              FROM staged_{serial} s LEFT JOIN numbered_{serial} n ON n.position = s.position
              WINDOW earlier AS (PARTITION BY s.hash ORDER BY s.position ROWS UNBOUNDED PRECEDING))"
        )
    }

    /// Keeps the numbers of the matched rows from any that are staged later.
    pub(super) fn note_numbers_given(&self) -> Result<(), Fault> {
        self.raise_highest("matched")
    }

    /// Keeps the order that the batch's rows had, which entering the draft replaces.
    pub(super) fn note_places(&self) -> Result<(), Fault> {
        let order = "SELECT run, position FROM batch_order WHERE batch = $1 AND NOT is_copy";
        self.create("places", order, params![self.batch.as_str()])?;
        self.index("places", "run")
    }

    fn raise_highest(&self, table: &str) -> Result<(), Fault> {
        let serial = self.serial;
        let raise = format!(
            "INSERT INTO seen_{serial} SELECT hash, max(repeat) FROM {table}_{serial} GROUP BY hash
             ON CONFLICT (hash) DO UPDATE SET highest = excluded.highest WHERE excluded.highest > seen_{serial}.highest"
        );
        self.connection.send(&raise, params![])
    }

    /// Lists the earlier numbers of each intent that is staged for the first time, and the rows that may take them.
    fn find_numbers(&self, is_growing: bool, lacks_rows: bool) -> Result<(), Fault> {
        let Self { connection, serial, batch, spec } = *self;
        let stale: &[&str] = if is_growing {
            &["contested", "numbered"]
        } else {
            &["contested", "numbered", "numbers", "seen"]
        };
        for table in stale {
            connection.send(&format!("DELETE FROM {table}_{serial}"), params![])?;
        }
        let definition = self.stored_definition()?;
        let has_had_rows =
            "SELECT 1 FROM batches WHERE id = $1 UNION ALL SELECT 1 FROM identities WHERE id = $2";
        if !connection.exists(has_had_rows, params![batch.as_str(), definition.as_bytes()])? {
            return Ok(());
        }
        let others = |hash: &str| {
            format!(
                "SELECT * FROM batch_rows o WHERE intent = {hash} AND repeat = 1 AND definition = $3 AND batch != $1
                 AND (SELECT scope IS NOT DISTINCT FROM $2 FROM batches WHERE id = o.batch)
                 ORDER BY batch DESC LIMIT {OTHER_BATCHES}"
            )
        };
        // Most intents have only ever had one row, and counting from 1 gives that its number. Unless rows are missing,
        // that holds even if its cells are new.
        let contested = format!(
            "INSERT INTO contested_{serial} SELECT hash
             FROM (SELECT hash FROM staged_{serial} s GROUP BY hash
                   HAVING count(*) > 1 OR (SELECT 1 FROM batch_rows WHERE intent = s.hash AND repeat > 1 LIMIT 1) = 1
                   UNION
                   SELECT hash FROM staged_{serial} s WHERE {lacks_rows} AND coalesce(
                     (SELECT 1 FROM batch_rows WHERE batch = $1 AND intent = s.hash AND cells IS DISTINCT FROM s.cells LIMIT 1),
                     (SELECT 1 FROM ({}) others WHERE cells IS DISTINCT FROM s.cells LIMIT 1)) = 1) doubtful
             WHERE NOT EXISTS (SELECT 1 FROM seen_{serial} WHERE hash = doubtful.hash)",
            others("s.hash")
        );
        let numbers = format!(
            "INSERT INTO numbers_{serial} SELECT intent, repeat, cells, run, batch = $1
             FROM (SELECT *, row_number() OVER (PARTITION BY intent, repeat
                                                ORDER BY batch = $1 DESC, definition = $3 DESC, run DESC) AS nth
                   FROM (SELECT r.* FROM contested_{serial} c CROSS JOIN batch_rows r WHERE r.batch = $1 AND r.intent = c.hash
                         UNION ALL
                         SELECT r.* FROM contested_{serial} c CROSS JOIN batch_rows r
                         WHERE r.batch IN (SELECT batch FROM ({}) others) AND r.intent = c.hash AND r.definition = $3) earlier) owners
             WHERE nth = 1",
            others("c.hash")
        );
        for statement in [contested, numbers] {
            connection.send(&statement, params![batch.as_str(), spec.scope, definition.as_bytes()])?;
        }
        if !self.has_rows("numbers")? {
            return Ok(());
        }
        self.raise_highest("numbers")?;
        let rows = format!(
            "INSERT INTO numbered_{serial} SELECT position, hash, cells, NULL FROM staged_{serial} s
             WHERE EXISTS (SELECT 1 FROM numbers_{serial} WHERE hash = s.hash)"
        );
        connection.send(&rows, params![])?;
        self.index("numbered", "hash, repeat")
    }

    /// Whether a row has no number yet, and an earlier one is left for its intent.
    fn has_undecided_rows(&self) -> Result<bool, Fault> {
        let serial = self.serial;
        let undecided = format!(
            "SELECT 1 FROM numbered_{serial} n
             WHERE repeat IS NULL AND EXISTS (SELECT 1 FROM numbers_{serial} WHERE hash = n.hash) LIMIT 1"
        );
        self.connection.exists(&undecided, params![])
    }

    /// Pairs rows that have no number with numbers that are left, both in order. Returns whether any are still undecided.
    fn give(&self, giver: Giver, likeness: Likeness) -> Result<bool, Fault> {
        let Self { connection, serial, .. } = *self;
        let key = match likeness {
            Likeness::Cells => "cells".to_owned(),
            Likeness::Source => format!("substr(cells, 1, {SOURCE_BYTES})"),
            Likeness::Intent => "0".to_owned(),
        };
        let (place, is_free) = match likeness {
            Likeness::Cells => ("0".to_owned(), "TRUE".to_owned()),
            Likeness::Source | Likeness::Intent => (
                format!("(SELECT min(position) FROM places_{serial} WHERE run = n.run)"),
                format!(
                    "(SELECT 1 FROM reserved_{serial} WHERE cells IN (n.cells, substr(n.cells, 1, {SOURCE_BYTES})) LIMIT 1) IS NULL"
                ),
            ),
        };
        let candidates = format!(
            "SELECT position, repeat, hash, {key} AS likeness, position AS place FROM numbered_{serial} WHERE repeat IS NULL
             UNION ALL
             SELECT NULL, repeat, hash, {key}, {place} FROM numbers_{serial} n WHERE is_own = $1 AND {is_free}
             AND (SELECT 1 FROM numbered_{serial} WHERE hash = n.hash AND repeat IS NULL LIMIT 1) = 1"
        );
        // Edited rows are taken to be in the order of the last input. If that had too few of them, having been a sample,
        // the order of their numbers is the better guess.
        let ordered = format!(
            "SELECT *, CASE WHEN position IS NOT NULL OR count(place) OVER alike >= 2 * count(position) OVER alike THEN place END AS turn
             FROM ({candidates}) candidates WINDOW alike AS (PARTITION BY hash, likeness)"
        );
        let give = format!(
            "UPDATE numbered_{serial} SET repeat = pairs.repeat
             FROM (SELECT max(position) AS position, max(repeat) AS repeat
                   FROM (SELECT *, row_number() OVER (PARTITION BY hash, likeness, position IS NULL ORDER BY turn NULLS LAST, repeat) AS nth
                         FROM ({ordered}) ordered) ranked
                   GROUP BY hash, likeness, nth HAVING count(*) = 2) pairs
             WHERE pairs.position = numbered_{serial}.position"
        );
        connection.send(&give, params![giver == Giver::This])?;
        let taken = format!(
            "DELETE FROM numbers_{serial} WHERE (hash, repeat) IN (SELECT hash, repeat FROM numbered_{serial})"
        );
        connection.send(&taken, params![])?;
        self.has_undecided_rows()
    }
}
