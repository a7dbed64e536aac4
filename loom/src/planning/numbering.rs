//! Giving each of the rows that share an intent a repeat number of its own, which it keeps from one start to the next.
//!
//! A row first takes the number that its cells had. One whose cells are new takes a number that no row has come back
//! for, so an edit to a column that the template does not use costs nothing. Any other row gets a new number. The
//! numbers of other batches count after this one's, so that a copy of an input is lent each row's own answer.
//!
//! `numbers_N` has the earlier numbers that no row has taken yet, `numbered_N` the rows that may take one, and
//! `reserved_N` the cells whose numbers no other row may take. `seen_N` has the highest number of each intent so far.

use std::{fmt, io};

use convoke_domain::Fingerprint;

use super::{Draft, Tables};
use crate::{
    LoomError,
    connection::{params, row},
    error::Fault,
};

const CELLS_AT_ONCE: usize = 4096;

/// The [cells](super::StagedRow::cells) of rows that an input has, and that a draft is given later or never. Their
/// answers go to no other row with the same intent. They are read only if that could happen.
pub struct ReservedCells(Box<dyn Iterator<Item = io::Result<Fingerprint>> + Send + Sync>);

impl ReservedCells {
    /// From the fingerprint of each row's cells.
    pub fn new(cells: impl Iterator<Item = io::Result<Fingerprint>> + Send + Sync + 'static) -> Self {
        Self(Box::new(cells))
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
    Intent,
}

impl Draft {
    /// Leaves the earlier runs of these rows to them. It comes before any matching.
    pub fn reserve(&mut self, cells: ReservedCells) {
        self.reserved = Some(cells);
    }

    /// Gives earlier numbers to the staged rows that have a claim to one.
    pub(super) async fn take_earlier_numbers(&mut self) -> Result<(), LoomError> {
        // Rows that share an answer all have the first number.
        if self.spec.dedupe {
            return Ok(());
        }
        let is_growing = self.is_growing;
        let is_undecided = self.query(move |tables| {
            tables.find_numbers(is_growing)?;
            Ok(tables.has_undecided_rows()? && tables.give(Giver::This, Likeness::Cells)?)
        });
        if !is_undecided.await? {
            return Ok(());
        }
        self.read_reserved_cells().await?;
        self.query(|tables| {
            Ok(tables.give(Giver::This, Likeness::Intent)?
                && tables.give(Giver::Other, Likeness::Cells)?
                && tables.give(Giver::Other, Likeness::Intent)?)
        })
        .await
        .map(drop)
    }

    async fn read_reserved_cells(&mut self) -> Result<(), LoomError> {
        let Some(ReservedCells(mut cells)) = self.reserved.take() else { return Ok(()) };
        loop {
            let page: io::Result<Vec<Fingerprint>> = cells.by_ref().take(CELLS_AT_ONCE).collect();
            let insert = move |Tables { connection, serial, .. }: Tables<'_>| {
                let page = page.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
                let rows = page.iter().map(|cells| row![*cells.as_bytes()]);
                connection.insert_all(&format!("reserved_{serial}"), rows, "")?;
                Ok(page.len())
            };
            if self.query(insert).await? < CELLS_AT_ONCE {
                return self.query(|tables| tables.index("reserved", "cells")).await;
            }
        }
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

    fn raise_highest(&self, table: &str) -> Result<(), Fault> {
        let serial = self.serial;
        let raise = format!(
            "INSERT INTO seen_{serial} SELECT hash, max(repeat) FROM {table}_{serial} GROUP BY hash
             ON CONFLICT (hash) DO UPDATE SET highest = excluded.highest WHERE excluded.highest > seen_{serial}.highest"
        );
        self.connection.send(&raise, params![])
    }

    /// Lists the earlier numbers of each intent that is staged for the first time, and the rows that may take them.
    fn find_numbers(&self, is_growing: bool) -> Result<(), Fault> {
        let Self { connection, serial, batch, spec } = *self;
        let stale: &[&str] = if is_growing { &["numbered"] } else { &["numbered", "numbers", "seen"] };
        for table in stale {
            connection.send(&format!("DELETE FROM {table}_{serial}"), params![])?;
        }
        let definition = self.stored_definition()?;
        let has_had_rows =
            "SELECT 1 FROM batches WHERE id = $1 UNION ALL SELECT 1 FROM identities WHERE id = $2";
        if !connection.exists(has_had_rows, params![batch.as_str(), definition.as_bytes()])? {
            return Ok(());
        }
        // Most intents have had one row, with the same cells, and counting from 1 gives that its number.
        let contested = format!(
            "SELECT DISTINCT hash FROM staged_{serial} s
             WHERE NOT EXISTS (SELECT 1 FROM seen_{serial} WHERE hash = s.hash)
             AND (SELECT 1 FROM batch_rows WHERE intent = s.hash AND (repeat > 1 OR cells IS DISTINCT FROM s.cells)
                  LIMIT 1) = 1"
        );
        let numbers = format!(
            "INSERT INTO numbers_{serial} SELECT intent, repeat, cells, batch = $1
             FROM (SELECT o.*, row_number() OVER (PARTITION BY intent, repeat
                                                  ORDER BY batch = $1 DESC, definition = $3 DESC, run DESC) AS nth
                   FROM ({contested}) contested CROSS JOIN batch_rows o CROSS JOIN batches b
                   WHERE o.intent = contested.hash AND b.id = o.batch
                   AND (b.id = $1 OR (definition = $3 AND b.scope IS NOT DISTINCT FROM $2))) owners
             WHERE nth = 1"
        );
        connection.send(&numbers, params![batch.as_str(), spec.scope, definition.as_bytes()])?;
        if !self.has_rows("numbers")? {
            return Ok(());
        }
        self.raise_highest("numbers")?;
        let rows = format!(
            "INSERT INTO numbered_{serial} SELECT position, hash, cells, NULL FROM staged_{serial} s
             WHERE EXISTS (SELECT 1 FROM numbers_{serial} WHERE hash = s.hash)"
        );
        connection.send(&rows, params![])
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
        let (alike, is_free) = match likeness {
            Likeness::Cells => ("hash, cells", "TRUE".to_owned()),
            Likeness::Intent => {
                ("hash", format!("NOT EXISTS (SELECT 1 FROM reserved_{serial} WHERE cells = earlier.cells)"))
            }
        };
        let give = format!(
            "UPDATE numbered_{serial} SET repeat = pairs.repeat
             FROM (SELECT max(position) AS position, max(repeat) AS repeat
                   FROM (SELECT position, repeat, {alike}, row_number() OVER (PARTITION BY {alike} ORDER BY position) AS nth
                         FROM numbered_{serial} WHERE repeat IS NULL
                         UNION ALL
                         SELECT NULL, repeat, {alike}, row_number() OVER (PARTITION BY {alike} ORDER BY repeat)
                         FROM numbers_{serial} earlier WHERE is_own = $1 AND {is_free}
                         AND hash IN (SELECT hash FROM numbered_{serial} WHERE repeat IS NULL)) candidates
                   GROUP BY {alike}, nth HAVING count(*) = 2) pairs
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
