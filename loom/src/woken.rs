//! Single rows of a batch, for a worker that has taken one or a driver that has woken some.

use convoke_domain::RunId;

use crate::{
    DueRow, Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    sql,
};

impl Loom {
    /// The first page of `rows`, each of which is a position and a run.
    pub fn woken_rows(&self, rows: Vec<(u64, RunId)>) -> Pending<Vec<DueRow>> {
        self.read(move |connection| {
            let (mut page, mut bytes) = (Vec::new(), 0);
            for (position, run) in &rows {
                let row = due_row(connection, run)?
                    .ok_or_else(|| Fault::Damaged(format!("the row {run} is missing")))?;
                bytes += row.intent.len();
                page.push(DueRow { position: *position, ..row });
                if bytes >= sql::PAGE_BYTES {
                    break;
                }
            }
            Ok(page)
        })
    }
}

pub(crate) fn due_row(connection: &Connection, run: &RunId) -> Result<Option<DueRow>, Fault> {
    let row =
        "SELECT intent, states.run IS NOT NULL, trace_id FROM runs LEFT JOIN states ON states.run = runs.id
               WHERE runs.id = $1";
    connection.one(row, params![run.as_str()], |row| {
        Ok(DueRow {
            position: 0,
            run: run.clone(),
            intent: sql::text(row, 0)?.unwrap_or_default().into(),
            has_begun: row.get(1)?,
            was_tried: false,
            trace_id: row.get(2)?,
        })
    })
}
