//! What running runs wait on. It is kept here so that any process on the loom can show it.

use convoke_domain::{BatchId, RunId, WaitSet, Waiting, WaitingOn};

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    provider_jobs, questions, sql,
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
    among(connection, run)
}

/// What one of the rows of `batch` waits on.
pub(crate) fn of_batch(connection: &Connection, batch: &BatchId) -> Result<Option<Waiting>, Fault> {
    among(connection, &batch.into())
}

/// A wait for a person comes first, since only that one needs someone to act.
fn among(connection: &Connection, within: &RunId) -> Result<Option<Waiting>, Fault> {
    if let Some(request) = questions::requests(connection, Some(within), WaitSet::PERSON, 1)?.pop() {
        return Ok(Some(Waiting::for_person(request.on, &request.call.name)));
    }
    let (id, (after, before)) = (within.as_str(), sql::descendants(within));
    let wait = "SELECT detail FROM provider_waits
         WHERE until_us > $4 AND (run = $1 OR (run > $2 AND run < $3)) LIMIT 1";
    let detail: Option<String> = connection.value(wait, params![id, after, before, connection.stamp()])?;
    match detail {
        Some(detail) => Ok(Some(Waiting::new(WaitingOn::Provider, detail))),
        None => Ok(provider_jobs::describe(connection, within)?
            .map(|jobs| Waiting::new(WaitingOn::ProviderBatch, jobs))),
    }
}
