//! Finding the batch that had a draft's input under another name.

use convoke_domain::{BatchId, Fingerprint};

use super::{
    Forecast, Tables,
    other_batches::{OTHER_ROWS, SAME_INTENT},
};
use crate::{
    connection::{Params, params},
    error::Fault,
    sql,
    tickets::{IS_BOUGHT, is_bought},
};

/// With fewer in common, a small input may lie within a large one by chance.
const MIN_ROWS_OF_A_PART: u64 = 10;
/// Each is read in full, so only an agent's latest batches are compared with the draft.
const BATCHES_COMPARED: usize = 20;

/// The rows of a draft that another batch has paid for, while that still waits for a provider's job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap {
    /// The other batch.
    pub batch: BatchId,
    /// How many rows.
    pub rows: u64,
    /// Whether the two seem to be one input, or one a part of the other.
    pub is_same_input: bool,
}

impl Tables<'_> {
    /// Of the batches that wait for a provider's job, the one that has paid for the most rows that are new here.
    pub(super) fn bought_elsewhere(&self) -> Result<Option<Overlap>, Fault> {
        let Self { connection, serial, batch, spec } = *self;
        let any = format!("SELECT 1 FROM tickets t WHERE {IS_BOUGHT} LIMIT 1");
        if spec.fresh || !connection.exists(&any, params![])? {
            return Ok(None);
        }
        self.index("matched", "hash, repeat")?;
        let bought = format!(
            "SELECT o.batch, count(*) FROM matched_{serial} m CROSS JOIN {OTHER_ROWS}
             WHERE m.known IS NULL AND m.lender IS NULL AND {SAME_INTENT} AND o.definition = $3
             AND ({} OR EXISTS (SELECT 1 FROM states WHERE run = o.run AND status = 'terminated'))
             GROUP BY o.batch ORDER BY count(*) DESC",
            is_bought("o.run")
        );
        let (definition, job) = (Fingerprint::of(&spec.definition), batch.group_or_self());
        let others =
            connection.all(&bought, params![batch.as_str(), spec.scope, definition.as_bytes()], |row| {
                Ok((BatchId::from(sql::text(row, 0)?.unwrap_or_default()), sql::unsigned(row, 1)?))
            })?;
        for (other, rows) in others {
            if other.group_or_self() != job && self.has_calls_in_jobs(&other.group_or_self())? {
                // A step's rows come as its job goes on, and refusing them would leave that job's own calls uncollected.
                let is_under_way = spec.member.is_some() && self.has_calls_in_jobs(&job)?;
                // A batch without a name is always new work.
                let is_same_input = spec.name.is_some() && !is_under_way && self.has_intents_of(&other)?;
                return Ok(Some(Overlap { batch: other, rows, is_same_input }));
            }
        }
        Ok(None)
    }

    /// See [`Forecast::earlier_batch`]. One with no side effects or jobs is looked for only if answers are to be kept.
    pub(super) fn earlier_batch(&self, forecast: &Forecast) -> Result<Option<BatchId>, Fault> {
        let Self { connection, batch, spec, .. } = *self;
        let in_jobs = forecast.bought_elsewhere.iter().filter(|overlap| overlap.is_same_input);
        for other in
            forecast.repeated_in.iter().map(|(other, _)| other).chain(in_jobs.map(|overlap| &overlap.batch))
        {
            if self.is_of_kind(other)? {
                return Ok(Some(other.clone()));
            }
        }
        let name = spec.group.as_ref().map(|group| &group.name).or(spec.name.as_ref());
        let Some(name) = name.filter(|_| spec.keep && !spec.fresh && forecast.due > 0) else {
            return Ok(None);
        };
        let latest = format!(
            "SELECT b.id, job.name FROM batches b JOIN batches job ON job.id = substr(b.id, 1, 26)
             WHERE b.agent = $1 AND b.scope IS NOT DISTINCT FROM $2 AND b.id != $3 AND job.name IS NOT NULL
             ORDER BY b.id DESC LIMIT {BATCHES_COMPARED}"
        );
        let others = connection.all(&latest, params![&*spec.agent, spec.scope, batch.as_str()], |row| {
            Ok((BatchId::from(sql::text(row, 0)?.unwrap_or_default()), row.get::<String>(1)?))
        })?;
        for (other, other_name) in others {
            // The same cells under another template or model may be another task, unless the file itself has moved.
            if self.is_of_kind(&other)?
                && (self.has_intents_of(&other)?
                    || ((spec.has_moved)(&other_name, name) && self.has_cells_of(&other)?))
            {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// Whether both are batches of their own, or the same member of groups with the same title.
    fn is_of_kind(&self, other: &BatchId) -> Result<bool, Fault> {
        let has_title = |title: &str| {
            let group = "SELECT 1 FROM batches WHERE id = $1 AND agent = $2";
            self.connection.exists(group, params![other.group_or_self().as_str(), title])
        };
        Ok(self.batch.has_key_of(other)
            && self.spec.group.as_ref().map_or(Ok(true), |group| has_title(&group.title))?)
    }

    fn has_calls_in_jobs(&self, batch: &BatchId) -> Result<bool, Fault> {
        let (after, before) = sql::within(batch);
        let calls = format!("SELECT 1 FROM tickets t WHERE {IS_BOUGHT} AND run > $1 AND run < $2 LIMIT 1");
        self.connection.exists(&calls, params![after, before])
    }

    /// Whether `other` has asked this agent much the same as the draft does.
    fn has_intents_of(&self, other: &BatchId) -> Result<bool, Fault> {
        let (there, definition) = (
            "intent FROM batch_rows WHERE batch = $1 AND definition = $2",
            Fingerprint::of(&self.spec.definition),
        );
        self.has_much_of("hash", there, params![other.as_str(), definition.as_bytes()])
    }

    fn has_cells_of(&self, other: &BatchId) -> Result<bool, Fault> {
        self.has_much_of(
            "cells",
            "cells FROM batch_rows WHERE batch = $1 AND cells IS NOT NULL",
            params![other.as_str()],
        )
    }

    /// Compares the distinct values of the matched rows' `column` with those that `there` selects. They have much in
    /// common if that is all of the draft's, or half of both, or not few and half of either.
    fn has_much_of(&self, column: &str, there: &str, params: Params<'_>) -> Result<bool, Fault> {
        let (here, there) = (
            format!("SELECT DISTINCT {column} FROM matched_{}", self.serial),
            format!("SELECT DISTINCT {there}"),
        );
        let counts = format!(
            "SELECT (SELECT count(*) FROM ({here}) a), (SELECT count(*) FROM ({there}) b),
                    (SELECT count(*) FROM ({here} INTERSECT {there}) c)"
        );
        let is_much = self.connection.one(&counts, params, |row| {
            let (here, there, common) =
                (sql::unsigned(row, 0)?, sql::unsigned(row, 1)?, sql::unsigned(row, 2)?);
            Ok(common == here
                || 2 * common >= if common < MIN_ROWS_OF_A_PART { here.max(there) } else { here.min(there) })
        })?;
        Ok(is_much == Some(true))
    }
}
