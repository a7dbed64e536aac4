//! What running runs wait on. It is kept here so that any process on the loom can show it.

use convoke_domain::{BatchId, RunId, ToolCall, Waiting, WaitingOn};

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    sql,
};

/// How long a wait on a provider stands unless its process repeats it, so that those of a dead process lapse.
const LIFE_MICROS: i64 = 5_000_000;

impl Loom {
    /// Replaces this process's list of the runs that wait on a provider, each with the reason.
    pub fn put_provider_waits(&self, waits: Vec<(RunId, String)>) -> Pending<()> {
        self.write(move |connection| {
            let (me, now) = (&connection.shared.owners.me, connection.stamp());
            connection
                .send("DELETE FROM provider_waits WHERE owner = $1 OR until_us < $2", params![me, now])?;
            waits.iter().try_for_each(|(run, detail)| {
                connection.send(
                    "INSERT INTO provider_waits VALUES ($1, $2, $3, $4)",
                    params![run.as_str(), me, now + LIFE_MICROS, detail],
                )
            })
        })
    }
}

/// What `run`, or an entity below it, waits on.
pub(crate) fn of_run(connection: &Connection, run: &RunId) -> Result<Option<Waiting>, Fault> {
    among(connection, run.as_str(), sql::below(run))
}

/// What one of the rows of `batch` waits on.
pub(crate) fn of_batch(connection: &Connection, batch: &BatchId) -> Result<Option<Waiting>, Fault> {
    among(connection, batch.as_str(), sql::within(batch))
}

/// A wait for a person comes first, since only that one needs someone to act.
fn among(
    connection: &Connection,
    id: &str,
    (after, before): (String, String),
) -> Result<Option<Waiting>, Fault> {
    let question = "SELECT call FROM questions
         WHERE decision IS NULL AND (run = $1 OR (run > $2 AND run < $3)) ORDER BY at_us LIMIT 1";
    let call = connection.one(question, params![id, after, before], |row| sql::json::<ToolCall>(row, 0))?;
    if let Some(ToolCall { name, .. }) = call.flatten() {
        return Ok(Some(Waiting::new(WaitingOn::Approval, format!("a call of `{name}` needs approval"))));
    }
    let wait = "SELECT detail FROM provider_waits
         WHERE until_us > $4 AND (run = $1 OR (run > $2 AND run < $3)) LIMIT 1";
    let detail: Option<String> = connection.value(wait, params![id, after, before, connection.stamp()])?;
    Ok(detail.map(|detail| Waiting::new(WaitingOn::Provider, detail)))
}
