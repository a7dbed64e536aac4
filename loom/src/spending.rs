//! Sums over a tree or a batch.

use convoke_domain::{BatchId, Cost, RunId, Saving, Spend, Usage};

use crate::{
    Loom, Pending,
    connection::{Connection, Params, params},
    error::Fault,
    sql, tickets,
};

/// What some runs used, and what they reserved and never settled.
#[derive(Default)]
pub(crate) struct Spending {
    pub usage: Usage,
    pub unsettled: Spend,
}

impl Spending {
    pub(crate) fn charged(&self) -> Spend {
        self.usage.spend() + self.unsettled
    }
}

impl Loom {
    /// What providers reported for `run` and everything below it.
    pub fn usage_of_tree(&self, run: RunId) -> Pending<Usage> {
        self.read(move |connection| Ok(of_tree(connection, &run)?.usage))
    }

    /// What `run` and everything below it count for against a budget. An attempt that never
    /// reported its usage counts at its reservation.
    pub fn charged_to_tree(&self, run: RunId) -> Pending<Spend> {
        self.read(move |connection| Ok(of_tree(connection, &run)?.charged()))
    }

    /// The same for every row that `batch` has ever had.
    pub fn charged_to_batch(&self, batch: BatchId) -> Pending<Spend> {
        self.read(move |connection| Ok(of_batch(connection, &batch)?.charged()))
    }
}

pub(crate) fn of_tree(connection: &Connection, run: &RunId) -> Result<Spending, Fault> {
    let (after, before) = sql::below(run);
    let records = "(SELECT * FROM records WHERE run = $1
                    UNION ALL SELECT * FROM records WHERE run > $2 AND run < $3) chosen";
    let mut spending = sum(connection, records, params![run.as_str(), after, before])?;
    let uncollected = tickets::count_of_ended(connection, run)?;
    spending.usage.unreported_calls = spending.usage.unreported_calls.saturating_add(uncollected);
    Ok(spending)
}

pub(crate) fn of_batch(connection: &Connection, batch: &BatchId) -> Result<Spending, Fault> {
    let (after, before) = sql::within(batch);
    let mut spending = sum(connection, "records WHERE run > $1 AND run < $2", params![after, before])?;
    let interrupted =
        connection.value("SELECT interrupted_calls FROM batches WHERE id = $1", params![batch.as_str()])?;
    spending.usage.unreported_calls =
        spending.usage.unreported_calls.saturating_add(interrupted.unwrap_or(0));
    Ok(spending)
}

/// If the last process to have `batch` died, counts the entities that it may have had a model call in flight for.
/// Only a budget records a call before it is sent, so this goes by what each did last.
pub(crate) fn count_interrupted_calls(connection: &Connection, batch: &BatchId) -> Result<(), Fault> {
    let (after, before) = sql::within(batch);
    let count = r#"UPDATE batches SET interrupted_calls = interrupted_calls + (
            SELECT count(*) FROM states WHERE run > $2 AND run < $3 AND status = 'running' AND result IS NULL
            AND NOT EXISTS (SELECT 1 FROM tickets WHERE tickets.run = states.run)
            AND coalesce((SELECT body NOT LIKE '{"type":"replied"%' AND body NOT LIKE '{"type":"call_began"%'
                          FROM records WHERE records.run = states.run ORDER BY seq DESC LIMIT 1), TRUE))
        WHERE id = $1 AND owner != $4 AND NOT EXISTS (SELECT 1 FROM assignments WHERE id = $1)"#;
    connection.send(count, params![batch.as_str(), after, before, connection.shared.owners.me])
}

/// The same as [`of_batch`] since the batch was last started.
pub(crate) fn of_latest_start(connection: &Connection, batch: &BatchId) -> Result<Spending, Fault> {
    let (after, before) = sql::within(batch);
    let records =
        "records WHERE run > $1 AND run < $2 AND at_us >= (SELECT started_us FROM batches WHERE id = $3)";
    sum(connection, records, params![after, before, batch.as_str()])
}

fn sum(connection: &Connection, records: &str, params: Params<'_>) -> Result<Spending, Fault> {
    let sums = format!(
        "SELECT sum(input_tokens), sum(output_tokens), sum(cached_tokens), sum(written_tokens),
                sum(reasoning_tokens), sum(cost_nanos), max(estimated), sum(held_tokens), sum(held_nanos),
                sum(tier_saved_nanos), sum(cache_saved_nanos), sum(unreported_calls)
         FROM {records}"
    );
    let spending = connection.one(&sums, params, |row| {
        let mut usage = Usage::new(sql::unsigned(row, 0)?, sql::unsigned(row, 1)?);
        usage.cached_tokens = sql::unsigned(row, 2)?;
        usage.cache_write_tokens = sql::unsigned(row, 3)?;
        usage.reasoning_tokens = sql::unsigned(row, 4)?;
        usage.cost_usd = row.get::<Option<i64>>(5)?.map(|nanos| Cost::from_nanos(nanos.max(0) as u64));
        usage.estimated = sql::unsigned(row, 6)? > 0;
        let saving =
            |column| row.get::<Option<i64>>(column).map(|nanos| Saving::from_nanos(nanos.unwrap_or(0)));
        (usage.saved.tier_usd, usage.saved.cache_usd) = (saving(9)?, saving(10)?);
        usage.unreported_calls = sql::unsigned(row, 11)?.try_into().unwrap_or(u32::MAX);
        let unsettled =
            Spend { tokens: sql::unsigned(row, 7)?, cost: Cost::from_nanos(sql::unsigned(row, 8)?) };
        Ok(Spending { usage, unsettled })
    })?;
    Ok(spending.unwrap_or_default())
}
