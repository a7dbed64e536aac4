//! What running a draft would come to.

use std::ops::Range;

use convoke_domain::{BatchId, RunResult, Source};
use serde_json::Value;

use super::{Draft, Overlap, Tables, names::find_free};
use crate::{
    LoomError, batches,
    connection::{Connection, params},
    error::Fault,
    sql::{self, CUT_SHORT},
};

/// What running a batch would come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// Rows in the input.
    pub rows: u64,
    /// Of those, the ones that have an answer in this batch already.
    pub terminated: u64,
    /// The ones that take their answer from another batch.
    pub borrowed: u64,
    /// The ones that share the run of an earlier row with their intent.
    pub shared: u64,
    /// The ones that reached a limit on turns or length, or were filtered.
    pub cut_short: u64,
    /// The ones that are left without an answer, because only others are being redone.
    pub held: u64,
    /// The ones that will be paid for.
    pub due: u64,
    /// The size of those rows' intents.
    pub due_bytes: u64,
    /// Of the rows that are due, the ones with the intent of an earlier row.
    pub duplicates: u64,
    /// The ones whose answer is from before a change to the agent, the template or a file.
    pub outdated: u64,
    /// Of those, the ones whose answer is still in a provider's job.
    pub outdated_in_jobs: u64,
    /// The ones that would start over although their tools have had side effects.
    pub repeated: u64,
    /// Of those, the ones that are known only by their place in the input, which is too little to keep an answer by.
    pub repeated_by_place: u64,
    /// The ones that are new to this batch, and had side effects in another.
    pub repeated_elsewhere: u64,
    /// The batch that has most of those, and its label.
    pub repeated_in: Option<(BatchId, String)>,
    /// A batch that waits for a provider's job, and has paid for rows that are new here.
    pub bought_elsewhere: Option<Overlap>,
    /// A batch of the same kind that seems to have had this input under another name, and whose work this would repeat.
    pub earlier_batch: Option<BatchId>,
    /// What the agent was, if that is a cause.
    pub earlier_definition: Option<Value>,
    /// Whether the same cells now make another intent.
    pub has_new_template: bool,
    /// The first few sources that have changed.
    pub changed_sources: Vec<Source>,
}

impl Draft {
    /// Matches what has been staged with the rows that the loom has. It is called once, after the last [`Draft::push`].
    pub async fn forecast(&mut self) -> Result<Forecast, LoomError> {
        let Some((unchanged, forecast)) = self.forecast_if_unchanged().await? else {
            return self.match_all().await;
        };
        self.unchanged = Some(unchanged);
        Ok(forecast)
    }

    /// Whether [`BatchSpec::keep`](super::BatchSpec::keep) would make this draft continue its [`Forecast::earlier_batch`].
    pub fn can_take_over(&self) -> bool {
        self.continued.is_none() && !self.spec.fresh && self.spec.member.is_none()
    }

    /// The results that the first page of `positions` would have if nothing more were run.
    pub async fn results(&mut self, positions: Range<u64>) -> Result<Vec<RunResult>, LoomError> {
        self.require_matched().await?;
        let size = self.size();
        self.query(move |tables| {
            let results = format!(
                "SELECT coalesce(lender, tried, known), status, trace_id, result, position,
                        position != first OR lender IS NOT NULL
                 FROM {} LEFT JOIN states ON states.run = coalesce(lender, tried, known) ORDER BY position",
                tables.planned("$1", "$2")
            );
            let positions = batches::first_page(positions.start..positions.end.min(size));
            let (from, to) = (sql::signed(positions.start), sql::signed(positions.end));
            batches::results(tables.connection, tables.batch, (&results, params![from, to]), positions)
        })
        .await
    }

    /// Does the matching that an unchanged batch was spared.
    pub(super) async fn require_matched(&mut self) -> Result<(), LoomError> {
        if self.unchanged.take().is_some() {
            self.match_all().await?;
        }
        Ok(())
    }

    pub(super) async fn match_all(&mut self) -> Result<Forecast, LoomError> {
        self.unpack().await?;
        let mut forecast = self.match_with_batch().await?;
        let Some(other) = forecast.earlier_batch.clone().filter(|_| self.can_take_over()) else {
            return Ok(forecast);
        };
        // Unasked, it goes on only with a batch whose answers would be lent to it anyway.
        if self.spec.keep || (self.spec.is_pure && self.had_this_input(other.clone()).await?) {
            self.continued = self.loom.read(move |connection| find_free(connection, &other)).await?;
            self.id = self.continued.as_ref().map_or(&self.id, |batch| &batch.id).clone();
            self.keep_sharing().await?;
            forecast = self.match_with_batch().await?;
        }
        Ok(forecast)
    }

    /// Whether the `other` batch last ran with this very input, and is not running.
    async fn had_this_input(&self, other: BatchId) -> Result<bool, LoomError> {
        let [plain, marked] = [false, true].map(|has_outdated_rows| self.input_key(has_outdated_rows));
        let same = "SELECT owner FROM batches WHERE id = $1 AND input IN ($2, $3) AND name IS NOT NULL";
        let find = move |connection: &Connection| {
            let owner = connection.one(
                same,
                params![other.as_str(), plain.as_bytes(), marked.as_bytes()],
                |row| row.get::<Option<String>>(0),
            )?;
            let Some(owner) = owner else { return Ok(false) };
            Ok(!connection.is_working(owner.as_deref(), other.as_str())?)
        };
        self.loom.read(find).await
    }

    async fn match_with_batch(&mut self) -> Result<Forecast, LoomError> {
        self.take_earlier_numbers().await?;
        let (rows, is_new, is_growing) = (self.size(), self.first_number() == 0, self.is_growing);
        let replaced = self.named.as_ref().filter(|_| self.continued.is_none()).map(|batch| batch.id.clone());
        self.query(move |tables| {
            let mut forecast = tables.match_rows(is_new)?;
            (forecast.repeated_elsewhere, forecast.repeated_in) =
                tables.side_effects_elsewhere(replaced.as_ref())?;
            forecast = tables.count(Forecast { rows, ..forecast })?;
            // A batch that is under way is neither refused for another's jobs nor becomes another batch.
            if is_growing {
                return Ok(forecast);
            }
            forecast.bought_elsewhere = tables.bought_elsewhere()?;
            let earlier_batch = if is_new { tables.earlier_batch(&forecast)? } else { None };
            Ok(Forecast { earlier_batch, ..forecast })
        })
        .await
    }
}

impl Tables<'_> {
    /// SQL for each row from the position `from` up to `to`, with the position of the `first` row that shares its run.
    pub(super) fn planned(&self, from: &str, to: &str) -> String {
        let serial = self.serial;
        format!(
            "(SELECT position, position AS first, known, lender, tried, is_held FROM matched_{serial}
              WHERE position >= {from} AND position < {to}
              UNION ALL
              SELECT c.position, c.first, known, lender, tried, is_held FROM copies_{serial} c CROSS JOIN matched_{serial} m
              WHERE c.position >= {from} AND c.position < {to} AND m.position = c.first) planned"
        )
    }

    /// `forecast`, with the counts of where the matched rows stand.
    pub(super) fn count(&self, forecast: Forecast) -> Result<Forecast, Fault> {
        let serial = self.serial;
        let is_due = format!("lender IS NULL AND NOT is_held AND {}", sql::run_has_work_left());
        let counts = format!(
            "SELECT count(*) FILTER (WHERE status = 'terminated'), count(lender), (SELECT count(*) FROM copies_{serial}),
                    count(*) FILTER (WHERE {CUT_SHORT}), count(*) FILTER (WHERE is_held),
                    count(*) FILTER (WHERE {is_due}), sum(bytes) FILTER (WHERE {is_due}),
                    count(*) FILTER (WHERE is_duplicate AND {is_due})
             FROM matched_{serial} LEFT JOIN states ON states.run = known"
        );
        let counted = self.connection.one(&counts, params![], |row| {
            let count = |column| sql::unsigned(row, column);
            Ok(Forecast {
                terminated: count(0)?,
                borrowed: count(1)?,
                shared: count(2)?,
                cut_short: count(3)?,
                held: count(4)?,
                due: count(5)?,
                due_bytes: count(6)?,
                duplicates: count(7)?,
                ..forecast.clone()
            })
        })?;
        Ok(counted.unwrap_or(forecast))
    }
}
