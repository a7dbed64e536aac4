//! A sample of finished rows, from which the cost of the rest can be foreseen.

use convoke_domain::{RunId, RunResult, Usage};

use super::{
    Draft, Tables,
    other_batches::{OTHER_ROWS, SAME_INTENT},
};
use crate::{
    LoomError,
    connection::{Params, params},
    error::Fault,
    sql::{self, CUT_SHORT},
};

const MAX_ROWS: usize = 400;
/// No more rows are read once they have made this many calls.
const MAX_CALLS: usize = 50_000;

/// Finished rows like a draft's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    /// In the order of their intents' hashes, and so as good as random.
    pub rows: Vec<TrialRow>,
    /// Whether they ran before a change to the agent.
    pub is_outdated: bool,
}

/// One finished row.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialRow {
    /// The size of its intent.
    pub intent_bytes: u64,
    /// Every model call in its tree.
    pub calls: Vec<TrialCall>,
}

/// One model call.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialCall {
    /// The id of the agent that made it, if that was a child.
    pub child: Option<String>,
    /// Its tokens, without their cost.
    pub usage: Usage,
}

impl Draft {
    /// Rows that have finished under this definition, here or with this draft's intents in another batch, or else
    /// under an earlier one. [`Draft::forecast`] comes first.
    pub async fn trial(&self) -> Result<Trial, LoomError> {
        let is_matched = self.unchanged.is_none();
        self.query(move |tables| {
            let Tables { serial, batch, spec, .. } = tables;
            let (batch, definition) = (batch.as_str(), tables.stored_definition()?);
            let own = "batch_rows o CROSS JOIN states WHERE o.batch = $1";
            let mut rows = tables.sample(&format!("{own} AND definition = $2"), params![batch, definition.as_bytes()])?;
            if rows.is_empty() && is_matched {
                tables.index("matched", "hash, repeat")?;
                let others = format!(
                    "matched_{serial} m CROSS JOIN {OTHER_ROWS} CROSS JOIN states WHERE {SAME_INTENT} AND o.definition = $3"
                );
                rows = tables.sample(&others, params![batch, spec.scope, definition.as_bytes()])?;
            }
            let is_outdated = rows.is_empty();
            if is_outdated {
                rows = tables.sample(own, params![batch])?;
            }
            Ok(Trial { is_outdated: is_outdated && !rows.is_empty(), rows })
        })
        .await
    }
}

impl Tables<'_> {
    /// `candidates` is the tables and the first conditions of a query for rows `o` of `batch_rows`.
    fn sample(&self, candidates: &str, params: Params<'_>) -> Result<Vec<TrialRow>, Fault> {
        let finished = format!(
            "SELECT result FROM {candidates} AND states.run = o.run AND (status = 'terminated' OR {CUT_SHORT})
             LIMIT {MAX_ROWS}"
        );
        let mut runs = Vec::new();
        self.connection.scan(&finished, params, |row| {
            runs.extend(
                sql::json::<RunResult>(row, 0)?.map(|result| result.reused_from.unwrap_or(result.run_id)),
            );
            Ok(true)
        })?;
        let (mut rows, mut calls) = (Vec::new(), 0);
        for run in runs {
            let Some(row) = self.trial_row(&run)? else { continue };
            calls += row.calls.len();
            rows.push(row);
            if calls >= MAX_CALLS {
                break;
            }
        }
        Ok(rows)
    }

    /// `None` if the run has been pruned.
    fn trial_row(&self, run: &RunId) -> Result<Option<TrialRow>, Fault> {
        let (after, before) = sql::below(run);
        let calls = "SELECT CASE WHEN run != $1 THEN agent END, input_tokens, output_tokens, cached_tokens, written_tokens
                     FROM (SELECT * FROM records WHERE run = $1 UNION ALL SELECT * FROM records WHERE run > $2 AND run < $3) r
                     CROSS JOIN runs WHERE runs.id = r.run AND input_tokens + output_tokens > 0";
        let calls = self.connection.all(calls, params![run.as_str(), after, before], |row| {
            let mut usage = Usage::new(sql::unsigned(row, 1)?, sql::unsigned(row, 2)?);
            (usage.cached_tokens, usage.cache_write_tokens) =
                (sql::unsigned(row, 3)?, sql::unsigned(row, 4)?);
            Ok(TrialCall { child: row.get(0)?, usage })
        })?;
        let intent = self
            .connection
            .value::<String>("SELECT intent FROM runs WHERE id = $1", params![run.as_str()])?;
        Ok(intent.map(|intent| TrialRow { intent_bytes: self.size_of(&intent), calls }))
    }
}
