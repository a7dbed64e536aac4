//! Running chosen rows afresh, and no others.
//!
//! A row's `afresh` says why it takes no earlier answer: it is [`FRESH_START`], or the fingerprint of the request to
//! redo it. So the same request, made again after an interruption, goes on and does not start over.

use convoke_domain::Fingerprint;

use super::{Draft, Forecast, Tables};
use crate::{
    LoomError,
    connection::{params, row},
    error::Fault,
    sources::had_side_effects,
    sql,
};

pub(super) const FRESH_START: [u8; 16] = [0; 16];
const POSITIONS_AT_ONCE: usize = 4096;

impl Draft {
    /// Gives the rows at `positions` new runs, holds back every other row that has no answer, and returns `forecast`
    /// as it then is. `request` says how they were chosen. The draft's spec should keep earlier answers.
    /// With `once`, a row that the same request has redone before is not redone again.
    pub async fn redo(
        &mut self,
        request: &str,
        positions: &[u64],
        once: bool,
        forecast: Forecast,
    ) -> Result<Forecast, LoomError> {
        self.require_matched().await?;
        self.is_redo = true;
        self.query(|tables| {
            tables.create(
                "redo",
                &format!("SELECT position FROM staged_{} LIMIT 0", tables.serial),
                params![],
            )
        })
        .await?;
        for positions in positions.chunks(POSITIONS_AT_ONCE) {
            let positions = Vec::from_iter(positions.iter().copied().map(sql::signed));
            self.query(move |Tables { connection, serial, .. }| {
                connection.insert_all(
                    &format!("redo_{serial}"),
                    positions.iter().map(|position| row![*position]),
                    "",
                )
            })
            .await?;
        }
        let request = Fingerprint::of(&(request, &self.spec.definition));
        self.query(move |tables| {
            let repeated = tables.redo(request, once)?;
            tables.count(Forecast { repeated, repeated_by_place: 0, ..forecast.clone() })
        })
        .await
    }
}

impl Tables<'_> {
    /// Returns how many of the runs that are given up had side effects.
    fn redo(&self, request: Fingerprint, once: bool) -> Result<u64, Fault> {
        let Self { connection, serial, batch, .. } = *self;
        let is_open = "NOT EXISTS (SELECT 1 FROM states WHERE run = m.known AND status = 'terminated')";
        let is_interrupted = format!(
            "SELECT 1 FROM matched_{serial} m LEFT JOIN states ON states.run = m.known WHERE afresh = $1 AND {} LIMIT 1",
            sql::run_has_work_left()
        );
        let goes_on = once || connection.exists(&is_interrupted, params![request.as_bytes()])?;
        let chosen = format!(
            "SELECT coalesce(c.first, r.position) FROM redo_{serial} r LEFT JOIN copies_{serial} c ON c.position = r.position"
        );
        connection.send(
            &format!(
                "UPDATE matched_{serial} SET replaced = coalesce(tried, known), known = NULL, lender = NULL, afresh = $1
                 WHERE position IN ({chosen}) AND NOT ($2 AND afresh IS NOT DISTINCT FROM $1)"
            ),
            params![request.as_bytes(), goes_on],
        )?;
        connection.send(
            &format!(
                "UPDATE matched_{serial} AS m
                 SET is_held = TRUE, known = coalesce(tried, known), has_new_cells = has_new_cells AND tried IS NULL
                 WHERE lender IS NULL AND afresh IS DISTINCT FROM $1 AND {is_open}"
            ),
            params![request.as_bytes()],
        )?;
        // A row that matches no earlier one may still take the place of one.
        let repeated = format!(
            "SELECT count(*) FROM matched_{serial} m LEFT JOIN batch_order o ON o.batch = $1 AND o.position = m.position
             WHERE m.known IS NULL AND NOT m.is_held AND m.lender IS NULL AND {}",
            had_side_effects("coalesce(replaced, o.run)")
        );
        Ok(connection.value::<i64>(&repeated, params![batch.as_str()])?.unwrap_or(0) as u64)
    }
}
