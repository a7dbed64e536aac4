//! Knowing a rerun whose input and definition are those of the last start. It needs no matching, and rewrites no row.
//!
//! `batches.input` has a fingerprint of both. If a change had outdated rows, that is marked, and counts only once the
//! batch is done: until then, each start must say what is paid for again.

use convoke_domain::Fingerprint;

use super::{Draft, Forecast, Tables};
use crate::{
    LoomError, Tally, batches,
    connection::params,
    error::Fault,
    sql::{self, CUT_SHORT},
};

/// A batch that a draft leaves as it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unchanged {
    /// Its tally, if it is done.
    pub tally: Option<Tally>,
}

impl Draft {
    /// What `batches.input` holds for this draft.
    pub(super) fn input_key(&self, has_outdated_rows: bool) -> Fingerprint {
        Fingerprint::of(&(self.digest.as_bytes(), &self.spec.definition, self.spec.dedupe, has_outdated_rows))
    }

    pub(super) async fn forecast_if_unchanged(&self) -> Result<Option<(Unchanged, Forecast)>, LoomError> {
        let (plain, marked, rows) = (self.input_key(false), self.input_key(true), self.size());
        self.query(move |tables| {
            let Tables { connection, batch, .. } = tables;
            let input =
                connection.value("SELECT input FROM batches WHERE id = $1", params![batch.as_str()])?;
            let input = input.map(Fingerprint::from_bytes);
            if (input != Some(plain) && input != Some(marked)) || tables.has_rows("changed")? {
                return Ok(None);
            }
            let tally = batches::verdict_if_done(connection, batch)?.map(|(tally, _)| tally);
            let forecast = match tally {
                Some(tally) => Forecast { terminated: tally.terminated, ..Forecast::default() },
                None if input == Some(marked) || tables.may_have_new_lenders()? => return Ok(None),
                None => tables.count_as_entered()?,
            };
            Ok(Some((Unchanged { tally }, Forecast { rows, ..forecast })))
        })
        .await
    }
}

impl Tables<'_> {
    /// Whether another batch of this agent has run since this one was planned.
    fn may_have_new_lenders(&self) -> Result<bool, Fault> {
        let later = "SELECT 1 FROM batches this CROSS JOIN batches other
                     WHERE this.id = $1 AND other.id != $1 AND other.agent = this.agent
                     AND coalesce(other.ended_us, this.started_us) >= this.started_us LIMIT 1";
        Ok(self.spec.is_pure && self.connection.exists(later, params![self.batch.as_str()])?)
    }

    fn count_as_entered(&self) -> Result<Forecast, Fault> {
        let Self { connection, batch, .. } = *self;
        let open = format!(
            "SELECT is_copy, {CUT_SHORT}, (SELECT intent FROM runs WHERE id = o.run)
             FROM batch_order o LEFT JOIN states ON states.run = o.run
             WHERE o.batch = $1 AND status IS DISTINCT FROM 'terminated'"
        );
        let mut forecast = Forecast::default();
        connection.scan(&open, params![batch.as_str()], |row| {
            match (row.get(0)?, row.get(1)?) {
                (true, _) => forecast.shared += 1,
                (false, true) => forecast.cut_short += 1,
                (false, false) => {
                    forecast.due += 1;
                    forecast.due_bytes += self.size_of(sql::text(row, 2)?.unwrap_or_default());
                }
            }
            Ok(true)
        })?;
        let all = "SELECT count(*) FROM batch_order WHERE batch = $1";
        let all = connection.value::<i64>(all, params![batch.as_str()])?.unwrap_or(0) as u64;
        Ok(Forecast {
            terminated: all.saturating_sub(forecast.shared + forecast.cut_short + forecast.due),
            ..forecast
        })
    }
}
