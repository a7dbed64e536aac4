//! Matching a batch's staged rows with those that it has had, in temporary tables.
//!
//! `staged_N` is the input, and `changed_N` the sources that differ from what rows saw. From those come `matched_N`,
//! which gives each row the run that it already has, `unanswered_N`, and `earlier_N`, the runs that would be done over.
//! A table that is joined gets an index, since PostgreSQL has no statistics on them and would otherwise loop over it.

use convoke_domain::{BatchId, Fingerprint, Source};
use serde_json::Value;

use crate::{
    BatchSpec,
    connection::{Connection, params},
    error::Fault,
    journal,
    sources::had_side_effects,
    sql::{self, CUT_SHORT},
};

pub(crate) const TEMPORARY_TABLES: [&str; 5] = ["staged", "changed", "matched", "unanswered", "earlier"];
const SOURCES_NAMED: usize = 3;

/// What running a batch would come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// Rows in the input.
    pub rows: u64,
    /// Of those, the ones that have an answer already.
    pub terminated: u64,
    /// The ones that reached a limit on turns or length, or were filtered.
    pub cut_short: u64,
    /// The ones whose answer is from before a change to the agent, the template or a file.
    pub outdated: u64,
    /// The ones that would start over although their tools have had side effects.
    pub repeated: u64,
    /// Of those, the ones that are known only by their place in the input, which is too little to keep an answer by.
    pub repeated_by_place: u64,
    /// What the agent was, if that is a cause.
    pub earlier_definition: Option<Value>,
    /// Whether the same cells now make another intent.
    pub has_new_template: bool,
    /// The first few sources that have changed.
    pub changed_sources: Vec<Source>,
}

/// One draft's tables, and the batch that they are matched with.
pub(crate) struct Matching<'a> {
    pub connection: &'a Connection,
    pub serial: u64,
    pub batch: &'a BatchId,
    pub spec: &'a BatchSpec,
}

impl Matching<'_> {
    /// `is_new` says that the batch has had no rows.
    pub(crate) fn forecast(&self, is_new: bool) -> Result<Forecast, Fault> {
        let Self { connection, serial, .. } = *self;
        let definition = self.stored_definition()?;
        self.match_rows(definition)?;
        if is_new {
            return Ok(Forecast::default());
        }
        self.find_earlier_runs(definition)?;
        let mut forecast = Forecast::default();
        if connection.exists(&format!("SELECT 1 FROM earlier_{serial} LIMIT 1"), params![])? {
            self.index("earlier", "run")?;
            self.index("matched", "position")?;
            forecast = self.changes()?;
            if self.spec.keep {
                self.keep_earlier_runs()?;
                forecast.repeated = 0;
            } else {
                self.give_up_outdated_runs()?;
            }
        }
        forecast.repeated_by_place = self.repeated_by_place()?;
        forecast.repeated += forecast.repeated_by_place;
        forecast.has_new_template |= forecast.repeated_by_place > 0;
        let known = format!(
            "SELECT count(*) FILTER (WHERE status = 'terminated'), count(*) FILTER (WHERE {CUT_SHORT})
             FROM matched_{serial} CROSS JOIN states WHERE states.run = known"
        );
        (forecast.terminated, forecast.cut_short) = self.two_counts(&known)?;
        Ok(forecast)
    }

    /// The key that the batch has its rows under for this definition: the one of format 1, until it is next run.
    fn stored_definition(&self) -> Result<Fingerprint, Fault> {
        let old = Fingerprint::of(&self.spec.definition_in_format_1);
        let is_used = "SELECT 1 FROM identities WHERE id = $2
                       AND EXISTS (SELECT 1 FROM batch_rows WHERE batch = $1 AND definition = $2)";
        let is_used = self.connection.exists(is_used, params![self.batch.as_str(), old.as_bytes()])?;
        Ok(if is_used { old } else { Fingerprint::of(&self.spec.definition) })
    }

    /// Gives each staged row its repeat number, and the run that it already has, if any.
    fn match_rows(&self, definition: Fingerprint) -> Result<(), Fault> {
        let Self { connection, serial, batch, .. } = *self;
        connection.send(&format!("DROP TABLE IF EXISTS matched_{serial}"), params![])?;
        connection.send(
            &format!(
                "CREATE TEMP TABLE matched_{serial} AS
                 SELECT position, hash, s.repeat, s.cells, s.run AS fresh, old.run AS known,
                        old.cells IS DISTINCT FROM s.cells AS has_new_cells
                 FROM (SELECT position, hash, cells, run,
                              row_number() OVER (PARTITION BY hash ORDER BY position) AS repeat
                       FROM staged_{serial}) s
                 LEFT JOIN batch_rows old ON old.batch = $1 AND old.intent = s.hash AND old.repeat = s.repeat
                                         AND old.definition = $2"
            ),
            params![batch.as_str(), definition.as_bytes()],
        )
    }

    /// Finds, for each row without a current answer, the earlier runs that finished or had side effects.
    fn find_earlier_runs(&self, definition: Fingerprint) -> Result<(), Fault> {
        let Self { connection, serial, batch, .. } = *self;
        self.forget_own_changes()?;
        self.index("changed", "run")?;
        connection.send(&format!("DROP TABLE IF EXISTS unanswered_{serial}"), params![])?;
        connection.send(
            &format!(
                "CREATE TEMP TABLE unanswered_{serial} AS
                 SELECT position, hash, repeat, cells, known, row_number() OVER (PARTITION BY cells ORDER BY position) AS nth
                 FROM matched_{serial} m WHERE NOT EXISTS (SELECT 1 FROM states WHERE run = m.known AND status = 'terminated')"
            ),
            params![],
        )?;
        self.index("unanswered", "cells, nth")?;
        let (had_side_effects, has_begun_again) = (had_side_effects("states.run"), had_side_effects("known"));
        connection.send(&format!("DROP TABLE IF EXISTS earlier_{serial}"), params![])?;
        // A row that has had side effects and has not finished goes on, whatever became of its sources.
        connection.send(
            &format!(
                "CREATE TEMP TABLE earlier_{serial} AS
                 WITH candidates AS (
                   SELECT position, known, old.run, old.definition, 'agent' AS cause FROM unanswered_{serial} m
                   CROSS JOIN batch_rows old WHERE old.batch = $1 AND old.intent = m.hash AND old.repeat = m.repeat
                                            AND old.definition != $2
                   UNION ALL
                   SELECT position, known, old.run, old.definition, 'template'
                   FROM (SELECT *, row_number() OVER (PARTITION BY cells, intent, definition ORDER BY repeat) AS nth
                         FROM batch_rows
                         WHERE batch = $1 AND EXISTS (SELECT 1 FROM unanswered_{serial} WHERE cells = batch_rows.cells)) old
                   CROSS JOIN unanswered_{serial} m WHERE old.cells = m.cells AND old.nth = m.nth AND old.intent != m.hash
                   UNION ALL
                   SELECT position, NULL, known, $2, 'source' FROM matched_{serial}
                   WHERE known IN (SELECT run FROM changed_{serial})),
                 judged AS (
                   SELECT position, states.run, definition, cause, NOT {has_begun_again} AS is_new,
                          status = 'terminated' AS is_finished, {had_side_effects} AS had_side_effects
                   FROM candidates CROSS JOIN states WHERE states.run = candidates.run)
                 SELECT * FROM judged WHERE is_finished OR had_side_effects != (cause = 'source')"
            ),
            params![batch.as_str(), definition.as_bytes()],
        )?;
        let unchanged = format!("UPDATE earlier_{serial} SET definition = NULL WHERE definition = $1");
        connection.send(&unchanged, params![definition.as_bytes()])
    }

    /// A file that is as the batch's own tools left it outdates nothing. After a crash, how they left it is not known.
    /// Nor does a search, once they have had any side effect, since they may have added or removed what it finds.
    fn forget_own_changes(&self) -> Result<(), Fault> {
        let Self { connection, serial, batch, .. } = *self;
        if !connection.exists(&format!("SELECT 1 FROM changed_{serial} LIMIT 1"), params![])? {
            return Ok(());
        }
        let (after, before) = sql::within(batch);
        connection.send(
            &format!(
                r#"DELETE FROM changed_{serial}
                   WHERE (key, version) IN (SELECT key, version FROM sources WHERE run > $1 AND run < $2 AND is_own)
                   OR (key IN (SELECT key FROM sources WHERE run > $1 AND run < $2 AND is_own)
                       AND EXISTS (SELECT 1 FROM states WHERE run > $1 AND run < $2 AND status = 'running'))
                   OR (body LIKE '{{"search"%' AND EXISTS (
                         SELECT 1 FROM records WHERE run > $1 AND run < $2 AND body LIKE '{{"type":"call_began"%'))"#
            ),
            params![after, before],
        )
    }

    /// How many rows are affected, and by what. The cause for a row is that of its latest earlier run.
    fn changes(&self) -> Result<Forecast, Fault> {
        let Self { connection, serial, .. } = *self;
        let (outdated, repeated) = self.two_counts(&format!(
            "SELECT count(DISTINCT position) FILTER (WHERE is_finished),
                    count(DISTINCT position) FILTER (WHERE had_side_effects AND is_new) FROM earlier_{serial}"
        ))?;
        let latest = format!(
            "(SELECT *, max(run) OVER (PARTITION BY position) = run AS is_latest FROM earlier_{serial}) runs WHERE is_latest"
        );
        let agent = format!(
            "SELECT body FROM identities
             WHERE id = (SELECT definition FROM {latest} AND definition IS NOT NULL ORDER BY run DESC LIMIT 1)"
        );
        let template = format!("SELECT 1 FROM {latest} AND cause = 'template' LIMIT 1");
        let sources = format!(
            "SELECT DISTINCT body FROM changed_{serial}
             WHERE run IN (SELECT run FROM earlier_{serial} WHERE cause = 'source' LIMIT 100)
             ORDER BY body LIMIT {SOURCES_NAMED}"
        );
        let sources = connection.all(&sources, params![], |row| sql::json(row, 0))?;
        Ok(Forecast {
            outdated,
            repeated,
            earlier_definition: connection.one(&agent, params![], |row| sql::json(row, 0))?.flatten(),
            has_new_template: connection.exists(&template, params![])?,
            changed_sources: sources.into_iter().flatten().collect(),
            ..Forecast::default()
        })
    }

    /// Gives each row its latest finished run, or else the latest that had side effects, to go on with.
    fn keep_earlier_runs(&self) -> Result<(), Fault> {
        let serial = self.serial;
        self.connection.send(
            &format!(
                "UPDATE matched_{serial} SET known = best.run, has_new_cells = FALSE
                 FROM (SELECT position, coalesce(max(run) FILTER (WHERE is_finished), max(run)) AS run
                       FROM earlier_{serial} WHERE is_finished OR is_new GROUP BY position) best
                 WHERE best.position = matched_{serial}.position"
            ),
            params![],
        )
    }

    /// Under a new template, a row whose columns have changed too can't be matched by its cells, and nor can one from
    /// format 1. Counts the new rows that take the place of one that has had side effects.
    fn repeated_by_place(&self) -> Result<u64, Fault> {
        let Self { connection, serial, batch, spec } = *self;
        let Some(template) = spec.template else { return Ok(0) };
        let is_new = "SELECT 1 FROM batches WHERE id = $1 AND template IS DISTINCT FROM $2";
        if !connection.exists(is_new, params![batch.as_str(), template.as_bytes()])? {
            return Ok(0);
        }
        self.index("earlier", "position")?;
        self.index("matched", "known")?;
        let displaced = format!(
            "SELECT count(*) FROM unanswered_{serial} m CROSS JOIN batch_order o
             WHERE o.batch = $1 AND o.position = m.position AND m.known IS NULL AND {}
             AND NOT EXISTS (SELECT 1 FROM earlier_{serial} e WHERE e.position = m.position)
             AND NOT EXISTS (SELECT 1 FROM matched_{serial} still WHERE still.known = o.run)",
            had_side_effects("o.run")
        );
        Ok(connection
            .one(&displaced, params![batch.as_str()], |row| sql::unsigned(row, 0))?
            .unwrap_or_default())
    }

    fn give_up_outdated_runs(&self) -> Result<(), Fault> {
        let serial = self.serial;
        let outdated = format!("SELECT position FROM earlier_{serial} WHERE cause = 'source'");
        self.connection.send(
            &format!("UPDATE matched_{serial} SET known = NULL WHERE position IN ({outdated})"),
            params![],
        )
    }

    fn index(&self, table: &str, columns: &str) -> Result<(), Fault> {
        let (table, name) = (format!("{table}_{}", self.serial), columns.replace(", ", "_"));
        self.connection
            .send(&format!("CREATE INDEX IF NOT EXISTS {table}_{name} ON {table} ({columns})"), params![])
    }

    fn two_counts(&self, query: &str) -> Result<(u64, u64), Fault> {
        let counts =
            self.connection.one(query, params![], |row| Ok((sql::unsigned(row, 0)?, sql::unsigned(row, 1)?)));
        Ok(counts?.unwrap_or_default())
    }

    /// Enters the matched rows as the batch's latest input. Returns how many are new.
    pub(crate) fn enter_rows(&self) -> Result<usize, Fault> {
        let Self { connection, serial, spec, .. } = *self;
        let (batch, definition) = (self.batch.as_str(), Fingerprint::of(&spec.definition));
        let (key, identity) = &spec.identity;
        journal::put_identity(connection, *key, identity)?;
        journal::put_identity(connection, definition, &spec.definition)?;
        let stored = self.stored_definition()?;
        if stored != definition {
            let adopt = "UPDATE batch_rows SET definition = $2 WHERE batch = $1 AND definition = $3";
            connection.send(adopt, params![batch, definition.as_bytes(), stored.as_bytes()])?;
        }
        connection.send(
            &format!(
                "INSERT INTO batch_rows SELECT $1, hash, repeat, $2, coalesce(known, fresh), cells FROM matched_{serial}
                 WHERE known IS NULL OR has_new_cells
                 ON CONFLICT (batch, intent, repeat, definition) DO UPDATE SET run = excluded.run, cells = excluded.cells"
            ),
            params![batch, definition.as_bytes()],
        )?;
        connection.send("DELETE FROM batch_order WHERE batch = $1", params![batch])?;
        connection.send(
            &format!(
                "INSERT INTO batch_order SELECT $1, position, coalesce(known, fresh) FROM matched_{serial} ORDER BY position"
            ),
            params![batch],
        )?;
        connection.execute(
            &format!(
                "INSERT INTO runs (id, is_top, agent, identity, intent)
                 SELECT s.run, FALSE, $2, $3, s.intent
                 FROM staged_{serial} s CROSS JOIN batch_order o
                 WHERE o.batch = $1 AND o.position = s.position AND o.run = s.run ON CONFLICT DO NOTHING"
            ),
            params![batch, &*spec.agent, key.as_bytes()],
        )
    }
}
