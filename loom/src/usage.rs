//! Spending by client, day, agent and model. It is summed as it is recorded, so a report does not read the journal.

use convoke_domain::{Cost, Period, RunId, Spend, Usage};
use jiff::{Timestamp, tz::Offset};
use serde::{Deserialize, Serialize};

use crate::{
    Loom, LoomError,
    connection::{Connection, params},
    error::Fault,
    sql,
};

const DAY_MICROS: i64 = 86_400_000_000;

/// What a report of usage has a line for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UsageGroup {
    /// Each client of the service.
    Client,
    /// Each agent, without its children.
    #[default]
    Agent,
    /// Each model that answered.
    Model,
    /// Each day, in UTC.
    Day,
}

/// One line of such a report.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UsageLine {
    /// `None` for work that is no client's, or for calls that gave no reply.
    pub key: Option<String>,
    /// The runs, rows and children whose first call it has.
    pub runs: u64,
    /// Cached ones included.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// `None` if no model had a price.
    pub cost_usd: Option<Cost>,
}

impl Loom {
    /// All that has been spent, or only by `client`, in the order of the keys. Work that was pruned still counts.
    pub async fn usage(
        &self,
        group: UsageGroup,
        client: Option<String>,
    ) -> Result<Vec<UsageLine>, LoomError> {
        let key = match group {
            UsageGroup::Client => "client",
            UsageGroup::Agent => "agent",
            UsageGroup::Model => "model",
            UsageGroup::Day => "day",
        };
        let report = format!(
            "SELECT {key}, sum(runs), sum(input_tokens), sum(output_tokens), sum(cost_nanos), sum(priced) FROM usage
             WHERE (client = $1 OR $2) AND input_tokens + output_tokens > 0 GROUP BY {key} ORDER BY {key}"
        );
        self.browse(move |connection| {
            connection.all(&report, params![client, client.is_none()], |row| {
                Ok(UsageLine {
                    key: match group {
                        UsageGroup::Day => Some(date_of(row.get(0)?).to_string()),
                        _ => Some(row.get::<String>(0)?).filter(|key| !key.is_empty()),
                    },
                    runs: sql::unsigned(row, 1)?,
                    input_tokens: sql::unsigned(row, 2)?,
                    output_tokens: sql::unsigned(row, 3)?,
                    cost_usd: (sql::unsigned(row, 5)? > 0)
                        .then_some(Cost::from_nanos(sql::unsigned(row, 4)?)),
                })
            })
        })
        .await
    }
}

/// Counts a record of `run` that is about to be written. `held` is the tokens and the nanodollars that it reserves, or
/// below zero releases.
pub(crate) fn add(
    connection: &Connection,
    run: &RunId,
    model: &str,
    usage: &Usage,
    held: (i64, i64),
) -> Result<(), Fault> {
    let is_charged = usage.input_tokens > 0 || usage.output_tokens > 0;
    if !is_charged && held == (0, 0) {
        return Ok(());
    }
    // A call counts on the day of its reservation, since it was that day's allowance that had room for it.
    let reserved = "SELECT at_us FROM records WHERE run = $1 AND held_tokens > 0 ORDER BY seq DESC LIMIT 1";
    let reserved: Option<i64> =
        if held.0 < 0 { connection.value(reserved, params![run.as_str()])? } else { None };
    let writer =
        if connection.dialect().has_concurrent_writers { connection.shared.owners.me.as_str() } else { "" };
    connection.send(
        "INSERT INTO usage VALUES (
             coalesce((SELECT client FROM client_work WHERE id = $1), ''), $2,
             coalesce((SELECT agent FROM runs WHERE id = $3), ''), $4, $5,
             CASE WHEN $6 AND NOT EXISTS (SELECT 1 FROM records WHERE run = $3 AND input_tokens + output_tokens > 0)
                  THEN 1 ELSE 0 END,
             $7, $8, $9, $10, $11, $12)
         ON CONFLICT (client, day, agent, model, writer) DO UPDATE
         SET runs = usage.runs + excluded.runs, input_tokens = usage.input_tokens + $7,
             output_tokens = usage.output_tokens + $8, cost_nanos = usage.cost_nanos + $9, priced = usage.priced + $10,
             held_tokens = usage.held_tokens + $11, held_nanos = usage.held_nanos + $12",
        params![
            run.work().as_str(), reserved.unwrap_or_else(|| connection.stamp()) / DAY_MICROS, run.as_str(), model, writer, is_charged,
            bounded(usage.input_tokens), bounded(usage.output_tokens), bounded(usage.cost_usd.map_or(0, Cost::nanos)), i64::from(usage.cost_usd.is_some()), held.0, held.1,
        ],
    )
}

/// No server's report may make a sum overflow.
fn bounded(amount: u64) -> i64 {
    sql::signed(amount.min(1 << 48))
}

/// What `client` has used in the current `period`, and what it has reserved and not settled.
pub(crate) fn of_client(
    connection: &Connection,
    client: &str,
    period: Option<Period>,
) -> Result<(Spend, Spend), Fault> {
    let sums = "SELECT sum(input_tokens + output_tokens), sum(cost_nanos), sum(held_tokens), sum(held_nanos) FROM usage
                WHERE client = $1 AND day >= $2";
    let sums =
        connection.one(sums, params![client, first_day(period, connection.stamp() / DAY_MICROS)], |row| {
            let spend = |at| {
                Ok::<_, Fault>(Spend {
                    tokens: sql::unsigned(row, at)?,
                    cost: Cost::from_nanos(sql::unsigned(row, at + 1)?),
                })
            };
            Ok((spend(0)?, spend(2)?))
        })?;
    Ok(sums.unwrap_or_default())
}

fn first_day(period: Option<Period>, today: i64) -> i64 {
    match period {
        Some(Period::Day) => today,
        Some(Period::Month) => today + 1 - i64::from(date_of(today).day()),
        None => 0,
    }
}

fn date_of(day: i64) -> jiff::civil::Date {
    Offset::UTC
        .to_datetime(Timestamp::from_microsecond(day.saturating_mul(DAY_MICROS)).unwrap_or_default())
        .date()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_begins_at_midnight_or_on_the_first() {
        let leap_day = 19_782;
        let begins = [Some(Period::Day), Some(Period::Month), None]
            .map(|period| date_of(first_day(period, leap_day)).to_string());
        assert_eq!(begins, ["2024-02-29", "2024-02-01", "1970-01-01"]);
        assert_eq!(first_day(Some(Period::Month), leap_day + 1), leap_day + 1);
    }
}
