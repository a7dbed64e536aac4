//! Matching a batch's staged rows with those that it has had.
//!
//! `matched_N` gives each row the run that it already has as `known`, or another batch's as `lender`. `copies_N` has the
//! rows that share an earlier row's run. `unanswered_N` has those without a current answer, `judged_N` their runs under
//! other definitions or templates, and `earlier_N` those of the runs that would be done over.

use convoke_domain::Fingerprint;

use super::{Forecast, Tables, redo::FRESH_START};
use crate::{connection::params, error::Fault, sources::had_side_effects, sql, tickets::is_bought};

const SOURCES_NAMED: usize = 3;

impl Tables<'_> {
    /// Decides which run each row has, and returns what changes have outdated. `is_new` says that the batch has had no rows.
    pub(super) fn match_rows(&self, is_new: bool) -> Result<Forecast, Fault> {
        let Self { connection, serial, spec, .. } = *self;
        let definition = self.stored_definition()?;
        self.find_current_runs(definition)?;
        self.find_lenders()?;
        if is_new {
            return Ok(Forecast::default());
        }
        self.find_earlier_runs(definition)?;
        let mut forecast = Forecast::default();
        if self.has_rows("earlier")? {
            self.index("earlier", "run")?;
            forecast = self.changes()?;
            if spec.keep {
                self.keep_earlier_runs()?;
                forecast.repeated = 0;
            } else {
                self.give_up_outdated_runs()?;
            }
        }
        if spec.keep {
            self.note_failed_tries()?;
        }
        forecast.repeated_by_place = self.repeated_by_place()?;
        forecast.repeated += forecast.repeated_by_place;
        forecast.has_new_template |= forecast.repeated_by_place > 0;
        connection
            .send(&format!("UPDATE matched_{serial} SET known = NULL WHERE lender IS NOT NULL"), params![])?;
        Ok(forecast)
    }

    /// The key that the batch has its rows under for this definition: the one of format 1, until it is next run.
    pub(super) fn stored_definition(&self) -> Result<Fingerprint, Fault> {
        let old = Fingerprint::of(&self.spec.definition_in_format_1);
        let is_used = "SELECT 1 FROM identities WHERE id = $2
                       AND EXISTS (SELECT 1 FROM batch_rows WHERE batch = $1 AND definition = $2)";
        let is_used = self.connection.exists(is_used, params![self.batch.as_str(), old.as_bytes()])?;
        Ok(if is_used { old } else { Fingerprint::of(&self.spec.definition) })
    }

    /// Gives each staged row its repeat number, and the run that it already has, if any.
    fn find_current_runs(&self, definition: Fingerprint) -> Result<(), Fault> {
        let Self { serial, batch, spec, .. } = *self;
        let matched = format!(
            "SELECT position, hash, s.repeat, is_duplicate, s.cells, bytes, old.run AS known, coalesce(old.afresh, $3) AS afresh,
                    old.cells IS DISTINCT FROM s.cells AS has_new_cells,
                    CAST(NULL AS TEXT) AS lender, CAST(NULL AS TEXT) AS replaced, CAST(NULL AS TEXT) AS tried,
                    FALSE AS is_held
             FROM {} s
             LEFT JOIN batch_rows old ON old.batch = $1 AND old.intent = s.hash AND old.repeat = s.repeat
                                     AND old.definition = $2
             WHERE NOT (is_duplicate AND $4)",
            self.staged_with_numbers()
        );
        let afresh = spec.fresh.then_some(FRESH_START);
        self.create(
            "matched",
            &matched,
            params![batch.as_str(), definition.as_bytes(), afresh, spec.dedupe],
        )?;
        self.index("matched", "position")?;
        if spec.dedupe {
            self.index("matched", "hash")?;
        }
        let copies = format!(
            "SELECT s.position, m.position AS first FROM staged_{serial} s CROSS JOIN matched_{serial} m
             WHERE m.hash = s.hash AND m.position != s.position {}",
            if spec.dedupe { "" } else { "LIMIT 0" }
        );
        self.create("copies", &copies, params![])?;
        self.index("copies", "position")
    }

    /// Finds, for each row without a current answer, the earlier runs that finished, had side effects or are in a
    /// provider's job.
    fn find_earlier_runs(&self, definition: Fingerprint) -> Result<(), Fault> {
        let Self { connection, serial, batch, .. } = *self;
        self.forget_own_changes()?;
        self.index("changed", "run")?;
        // A row that is being redone keeps no earlier answer, and one that another batch has answered needs none.
        // Nor does one whose new call has been bought already.
        let is_bought_again = is_bought("known");
        let unanswered = format!(
            "SELECT position, hash, repeat, cells, known, row_number() OVER (PARTITION BY cells ORDER BY position) AS nth
             FROM matched_{serial} m WHERE coalesce(afresh, $1) = $1 AND ($2 OR (lender IS NULL AND NOT {is_bought_again}))
             AND NOT EXISTS (SELECT 1 FROM states WHERE run = m.known AND status = 'terminated')"
        );
        self.create("unanswered", &unanswered, params![FRESH_START, self.spec.keep])?;
        self.index("unanswered", "cells, nth")?;
        let (had_side_effects, has_begun_again) = (had_side_effects("states.run"), had_side_effects("known"));
        let (is_bought, is_in_tree) = (is_bought("states.run"), sql::is_in_tree("q.run", "states.run"));
        self.create(
            "judged",
            &format!(
                "WITH candidates AS (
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
                   WHERE known IN (SELECT run FROM changed_{serial}))
                 SELECT position, states.run, definition, cause, NOT {has_begun_again} AS is_new,
                        status = 'terminated' AS is_finished, {had_side_effects} AS had_side_effects,
                        cause != 'source' AND {is_bought} AND NOT {is_bought_again} AS is_bought,
                        $3 AND EXISTS (SELECT 1 FROM questions q WHERE {is_in_tree}) AS is_asked
                 FROM candidates CROSS JOIN states WHERE states.run = candidates.run"
            ),
            params![batch.as_str(), definition.as_bytes(), self.spec.keep],
        )?;
        // A row that has had side effects and has not finished goes on, whatever became of its sources.
        let earlier = format!(
            "SELECT * FROM judged_{serial} WHERE is_finished OR is_bought OR is_asked OR had_side_effects != (cause = 'source')"
        );
        self.create("earlier", &earlier, params![])?;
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
        let count = |condition: &str| {
            let count = format!("SELECT count(DISTINCT position) FROM earlier_{serial} WHERE {condition}");
            Ok::<_, Fault>(connection.value::<i64>(&count, params![])?.unwrap_or(0) as u64)
        };
        let outdated = count("is_finished OR is_bought")?;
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
            outdated_in_jobs: outdated - count("is_finished")?,
            repeated: count("had_side_effects AND is_new")?,
            earlier_definition: connection.one(&agent, params![], |row| sql::json(row, 0))?.flatten(),
            has_new_template: connection.exists(&template, params![])?,
            changed_sources: sources.into_iter().flatten().collect(),
            ..Forecast::default()
        })
    }

    /// Gives each row its latest finished run, or else the latest that had side effects, is in a job or has asked a person, to go on with.
    fn keep_earlier_runs(&self) -> Result<(), Fault> {
        let serial = self.serial;
        self.connection.send(
            &format!(
                "UPDATE matched_{serial} SET known = best.run, lender = NULL, has_new_cells = FALSE
                 FROM (SELECT position, coalesce(max(run) FILTER (WHERE is_finished), max(run)) AS run
                       FROM earlier_{serial} WHERE is_finished OR is_new GROUP BY position) best
                 WHERE best.position = matched_{serial}.position"
            ),
            params![],
        )
    }

    /// Gives each row that has not begun its latest run under an earlier definition, which brought no answer, as `tried`.
    /// A redo can then choose the row by how that ended, or leave it so.
    fn note_failed_tries(&self) -> Result<(), Fault> {
        let serial = self.serial;
        self.connection.send(
            &format!(
                "UPDATE matched_{serial} AS m SET tried = latest.run
                 FROM (SELECT position, max(run) AS run FROM judged_{serial} WHERE NOT is_finished GROUP BY position) latest
                 WHERE latest.position = m.position AND NOT EXISTS (SELECT 1 FROM states WHERE run = m.known)"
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
}
