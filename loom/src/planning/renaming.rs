//! Finding the batch that had a draft's input under another name.

use convoke_domain::{BatchId, Fingerprint};

use super::{
    Tables,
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
                // A batch without a name is always new work, and one with calls of its own in a job has those to collect.
                let is_same_input =
                    spec.name.is_some() && !self.has_calls_in_jobs(&job)? && self.has_intents_of(&other)?;
                return Ok(Some(Overlap { batch: other, rows, is_same_input }));
            }
        }
        Ok(None)
    }

    /// For a draft that keeps earlier answers, the agent's latest batch with this input. A redo may bring another
    /// template or model, so for that the rows' cells are compared, and not their intents.
    pub(super) fn kept_elsewhere(&self) -> Result<Option<BatchId>, Fault> {
        let Self { connection, batch, spec, .. } = *self;
        if !spec.keep || spec.fresh || spec.name.is_none() {
            return Ok(None);
        }
        let latest = format!(
            "SELECT id FROM batches WHERE agent = $1 AND scope IS NOT DISTINCT FROM $2 AND id != $3 AND name IS NOT NULL
             ORDER BY id DESC LIMIT {BATCHES_COMPARED}"
        );
        let others = connection.all(&latest, params![&*spec.agent, spec.scope, batch.as_str()], |row| {
            Ok(BatchId::from(sql::text(row, 0)?.unwrap_or_default()))
        })?;
        for other in others.into_iter().filter(|other| batch.has_key_of(other)) {
            if self.has_intents_of(&other)? || (spec.redoes && self.has_cells_of(&other)?) {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    fn has_calls_in_jobs(&self, batch: &BatchId) -> Result<bool, Fault> {
        let (after, before) = sql::within(batch);
        let calls = format!("SELECT 1 FROM tickets t WHERE {IS_BOUGHT} AND run > $1 AND run < $2 LIMIT 1");
        self.connection.exists(&calls, params![after, before])
    }

    /// Whether `other` has asked this agent much the same as the draft does.
    fn has_intents_of(&self, other: &BatchId) -> Result<bool, Fault> {
        let common = format!(
            "SELECT hash, repeat FROM matched_{}
             INTERSECT SELECT intent, repeat FROM batch_rows WHERE batch = $1 AND definition = $2",
            self.serial
        );
        let definition = Fingerprint::of(&self.spec.definition);
        self.is_much(self.count_of(&common, params![other.as_str(), definition.as_bytes()])?, other)
    }

    fn has_cells_of(&self, other: &BatchId) -> Result<bool, Fault> {
        let common = format!(
            "SELECT cells FROM matched_{} WHERE cells IS NOT NULL INTERSECT SELECT cells FROM batch_rows WHERE batch = $1",
            self.serial
        );
        self.is_much(self.count_of(&common, params![other.as_str()])?, other)
    }

    /// Whether so many rows in `common` are half of both the draft and `other`, or are not few and are half of either.
    fn is_much(&self, common: u64, other: &BatchId) -> Result<bool, Fault> {
        let here = self.count_of(&format!("SELECT 1 FROM matched_{}", self.serial), params![])?;
        let there = self.count_of("SELECT 1 FROM batch_order WHERE batch = $1", params![other.as_str()])?;
        Ok(2 * common >= if common < MIN_ROWS_OF_A_PART { here.max(there) } else { here.min(there) })
    }

    fn count_of(&self, query: &str, params: Params<'_>) -> Result<u64, Fault> {
        let count =
            self.connection.value::<i64>(&format!("SELECT count(*) FROM ({query}) counted"), params)?;
        Ok(count.unwrap_or(0) as u64)
    }
}
