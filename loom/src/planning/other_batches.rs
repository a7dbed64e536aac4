//! What other batches of the same scope have done with a draft's intents: their answers, and their side effects.

use std::collections::HashMap;

use convoke_domain::{BatchId, Fingerprint, Identity};

use super::Tables;
use crate::{connection::params, error::Fault, sources::had_side_effects, sql};

/// The tables and conditions for the rows `o` that other batches `b` have for the intent of the matched row `m`.
/// `$1` is this batch and `$2` its scope. Every look into another batch goes through these.
pub(super) const OTHER_ROWS: &str = "batch_rows o CROSS JOIN batches b";
pub(super) const SAME_INTENT: &str = "o.intent = m.hash AND o.repeat = m.repeat AND o.batch != $1
                                      AND b.id = o.batch AND b.scope IS NOT DISTINCT FROM $2";

impl Tables<'_> {
    /// Gives each row without an answer the `lender`, if any, that has one under the same definition.
    pub(super) fn find_lenders(&self) -> Result<(), Fault> {
        let Self { connection, serial, batch, spec } = *self;
        if !spec.is_pure || spec.fresh {
            return Ok(());
        }
        // A row that is running may be waiting for a reply that has been paid for.
        let lend = format!(
            "UPDATE matched_{serial} AS m SET lender = (
               SELECT o.run FROM {OTHER_ROWS} CROSS JOIN states
               WHERE {SAME_INTENT} AND o.definition = $3 AND states.run = o.run AND status = 'terminated'
               ORDER BY o.batch DESC LIMIT 1)
             WHERE lender IS NULL AND afresh IS NULL
             AND NOT EXISTS (SELECT 1 FROM states WHERE run = m.known AND status IN ('terminated', 'running'))"
        );
        // The latest batch may hold a copy of an answer that has since been redone in an earlier one.
        let redone = format!(
            "FROM {OTHER_ROWS} CROSS JOIN states WHERE {SAME_INTENT} AND o.definition = $3 AND o.afresh IS NOT NULL
             AND states.run = o.run AND status = 'terminated'
             AND states.ended_us > (SELECT ended_us FROM states WHERE run = m.lender)"
        );
        let lend_redone = format!(
            "UPDATE matched_{serial} AS m SET lender = (SELECT o.run {redone} ORDER BY states.ended_us DESC LIMIT 1)
             WHERE lender IS NOT NULL AND (SELECT 1 {redone} LIMIT 1) = 1"
        );
        for definition in [&spec.definition, &spec.definition_in_format_1].map(Fingerprint::of) {
            if connection.exists("SELECT 1 FROM identities WHERE id = $1", params![definition.as_bytes()])? {
                for statement in [&lend, &lend_redone] {
                    connection.send(statement, params![batch.as_str(), spec.scope, definition.as_bytes()])?;
                }
            }
        }
        Ok(())
    }

    /// How many new rows had side effects in another batch, under an agent with a tool that could repeat them now,
    /// and the batch that has most of them. `replaced` is the one that a fresh start takes the name of.
    ///
    /// A batch without a name is never continued, so starting one is always meant as new work.
    pub(super) fn side_effects_elsewhere(
        &self,
        replaced: Option<&BatchId>,
    ) -> Result<(u64, Option<(BatchId, String)>), Fault> {
        let Self { connection, serial, batch, spec } = *self;
        if spec.name.is_none() || spec.side_effect_tools.is_empty() {
            return Ok((0, None));
        }
        self.index("matched", "hash, repeat")?;
        let had_side_effects = had_side_effects("o.run");
        let earlier = format!(
            "SELECT m.position, o.definition, o.batch FROM matched_{serial} m CROSS JOIN {OTHER_ROWS}
             WHERE m.known IS NULL AND {SAME_INTENT} AND {had_side_effects} ORDER BY m.position"
        );
        let (mut shares_tools, mut by_batch) = (HashMap::new(), HashMap::<BatchId, u64>::new());
        let (mut rows, mut last) = (0, None);
        connection.scan(&earlier, params![batch.as_str(), spec.scope], |row| {
            let (position, definition): (i64, [u8; 16]) = (row.get(0)?, row.get(1)?);
            let shares =
                shares_tools.get(&definition).copied().map_or_else(|| self.shares_tools(definition), Ok)?;
            shares_tools.insert(definition, shares);
            if shares {
                rows += u64::from(last.replace(position) != Some(position));
                *by_batch.entry(sql::text(row, 2)?.unwrap_or_default().into()).or_default() += 1;
            }
            Ok(true)
        })?;
        // Under a new template, the rows of the batch that is replaced are known by their cells.
        if let Some(replaced) = replaced {
            let by_cells = format!(
                "SELECT count(*) FROM matched_{serial}
                 WHERE cells IN (SELECT cells FROM batch_rows o WHERE batch = $1 AND {had_side_effects})"
            );
            let by_cells =
                connection.value::<i64>(&by_cells, params![replaced.as_str()])?.unwrap_or(0) as u64;
            if by_cells > rows {
                (rows, by_batch) = (by_cells, HashMap::from([(replaced.clone(), by_cells)]));
            }
        }
        let Some((_, most)) = by_batch.into_iter().map(|(batch, rows)| (rows, batch)).max() else {
            return Ok((0, None));
        };
        let label = connection.value("SELECT label FROM batches WHERE id = $1", params![most.as_str()])?;
        Ok((rows, Some((most, label.unwrap_or_default()))))
    }

    fn shares_tools(&self, definition: [u8; 16]) -> Result<bool, Fault> {
        let body = "SELECT body FROM identities WHERE id = $1";
        let agents =
            self.connection.one(body, params![definition], |row| sql::json::<Vec<Identity>>(row, 0))?;
        let agents = agents.flatten().unwrap_or_default();
        let mut tools = agents.iter().flat_map(|agent| agent.tools.iter());
        Ok(tools.any(|tool| self.spec.side_effect_tools.contains(&tool.name)))
    }
}
