//! Conversions between the domain's values and the database's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use convoke_domain::{BatchId, Outcome, RunId, RunResult, Saving, Status};
use serde::de::DeserializeOwned;

use crate::{connection::Row, dialect::Dialect, error::Fault};

/// A page stops growing once it holds this much text.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

/// SQL over `states`: the run has no answer, and going on with it under the same limits would bring none.
pub(crate) const CUT_SHORT: &str = "coalesce(reason, '') IN ('max_turns', 'length', 'content_filter')";

/// SQL over `states`, whose row may be missing: resuming the run could get further.
pub(crate) fn run_has_work_left() -> String {
    format!("(status IS DISTINCT FROM 'terminated' AND NOT {CUT_SHORT})")
}

/// Of a row of `batches`: it is not a member of a group.
pub(crate) const IS_LISTED: &str = "id NOT LIKE '%-%'";

/// The same as [`run_has_work_left`] of a batch. `can_go_on` says whether it can be run again at all.
pub(crate) fn batch_has_work_left(dialect: &Dialect, can_go_on: &str) -> String {
    format!(
        "({can_go_on} AND {} IS DISTINCT FROM size AND (is_group OR EXISTS (
            SELECT 1 FROM batch_order o LEFT JOIN states ON states.run = o.run WHERE o.batch = batches.id AND {})))",
        dialect.tally_terminated,
        run_has_work_left()
    )
}

pub(crate) fn micros(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

pub(crate) fn time(micros: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros.clamp(0, 1 << 57) as u64)
}

/// Capped so far below the largest integer that no sum overflows, whatever a provider reports.
pub(crate) fn signed(count: u64) -> i64 {
    count.min(1 << 48) as i64
}

/// Capped in the same way.
pub(crate) fn saving(saving: Saving) -> i64 {
    saving.nanos().clamp(-(1 << 48), 1 << 48)
}

pub(crate) fn unsigned(row: &Row<'_>, column: usize) -> Result<u64, Fault> {
    Ok(row.get::<Option<i64>>(column)?.unwrap_or(0).max(0) as u64)
}

pub(crate) fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<Option<&'a str>, Fault> {
    row.value(column)?.as_str_or_null().map_err(|error| Fault::Damaged(error.to_string()))
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<Option<T>, Fault> {
    Ok(text(row, column)?.map(serde_json::from_str).transpose()?)
}

pub(crate) fn run_id(row: &Row<'_>, column: usize) -> Result<RunId, Fault> {
    let id = text(row, column)?.unwrap_or_default();
    id.parse().map_err(|_| Fault::Damaged(format!("{id:?} is stored as a run's id")))
}

/// A run's result so far, from its state's `status`, `trace_id` and `result`, starting at column `at`.
pub(crate) fn result(run: RunId, row: &Row<'_>, at: usize) -> Result<RunResult, Fault> {
    if let Some(ended) = json(row, at + 2)? {
        return Ok(ended);
    }
    let has_begun = text(row, at)? == Some(Status::Running.as_str());
    let mut open =
        RunResult::new(run, Outcome::open(if has_begun { Status::Running } else { Status::Pending }));
    open.trace_id = row.get(at + 1)?;
    Ok(open)
}

/// SQL for whether the run `id` is `top` or is below it.
pub(crate) fn is_in_tree(id: &str, top: &str) -> String {
    format!("{id} >= {top} AND {id} < {top} || '`' AND ({id} = {top} OR {id} > {top} || '_')")
}

/// Of a column `run`: it is `$1`, or is between the bounds `$2` and `$3` that [`descendants`] gives.
pub(crate) const IN_TREE: &str = "run >= $1 AND run < $3 AND (run = $1 OR run > $2)";

/// The exclusive bounds of the ids of everything below the run, or in the batch, with this id.
pub(crate) fn descendants(id: &RunId) -> (String, String) {
    match (id.batch(), id.parent()) {
        _ if *id == id.work() => (id.to_string(), format!("{id}~")),
        (None, None) => within(&id.as_str().into()),
        _ => below(id),
    }
}

/// The exclusive bounds of the ids of everything below `run`.
pub(crate) fn below(run: &RunId) -> (String, String) {
    (format!("{run}_"), format!("{run}`"))
}

/// The exclusive bounds of the ids of a batch's rows and everything below them.
pub(crate) fn within(batch: &BatchId) -> (String, String) {
    (format!("{batch}-"), format!("{batch}."))
}
