//! Runs and rows that have been handed to a cluster. The queue only points at these, so it may lose or double a message.

use std::time::Duration;

use convoke_domain::{BatchId, RunId};

use crate::{
    DueRow, Loom, LoomError, Pending,
    connection::{Connection, params},
    error::Fault,
    owner::Work,
    slices, sql,
    woken::due_row,
};

/// The report of work that no worker finished.
const WITHDRAWN: &str = "null";

/// What came of trying to take an assignment.
#[derive(Clone, Debug, PartialEq)]
pub enum Taking {
    /// It is this process's, until it is settled.
    Taken(Assignment),
    /// It has been reported on, withdrawn or handed out anew.
    Gone,
    /// A live worker has it.
    Busy,
    /// More workers have died on it than the taker would accept.
    Suspect,
}

/// An assignment that has been taken.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// How many workers died while they had it.
    pub deaths: u32,
    /// For a row of a batch. Its position is not known.
    pub row: Option<DueRow>,
}

impl Loom {
    /// A name for this loom that no other has, made when it is first asked for.
    pub fn cluster_id(&self) -> Pending<String> {
        self.write(|connection| {
            let name =
                "INSERT INTO notes VALUES ('cluster', $1) ON CONFLICT (key) DO UPDATE SET value = notes.value
                        RETURNING value";
            Ok(connection.value(name, params![RunId::generate().as_str()])?.unwrap_or_default())
        })
    }

    /// Makes `run` free to be taken with `ticket`, and its report this process's. A worker that has it already keeps it.
    pub fn assign(&self, run: RunId, ticket: String, brief: Option<String>) -> Pending<()> {
        self.write(move |connection| {
            connection.send(
                "INSERT INTO assignments (id, ticket, submitter, brief, deaths) VALUES ($1, $2, $3, $4, 0)
                 ON CONFLICT (id) DO UPDATE SET ticket = $2, submitter = $3, brief = $4, report = NULL",
                params![run.as_str(), ticket, connection.shared.owners.me, brief],
            )
        })
    }

    /// Enters the brief that all the rows of `batch` with `ticket` share, and opens its budget to slices.
    pub fn commission(&self, batch: BatchId, ticket: String, brief: String) -> Pending<()> {
        self.write(move |connection| {
            let enter = "INSERT INTO assignments (id, ticket, brief, deaths) VALUES ($1, $2, $3, 0)";
            connection.send(enter, params![batch.as_str(), ticket, brief])?;
            slices::open(connection, &batch, &ticket).map(drop)
        })
    }

    /// The brief of a run or a batch, unless `ticket` is out of date.
    pub fn brief(&self, id: RunId, ticket: String) -> Pending<Option<String>> {
        self.read(move |connection| {
            connection.value(
                "SELECT brief FROM assignments WHERE id = $1 AND ticket = $2",
                params![id.as_str(), ticket],
            )
        })
    }

    /// Takes `run`, from a dead worker if need be, unless more than `tolerated` have died on it.
    pub fn take_assignment(&self, run: RunId, ticket: String, tolerated: u32) -> Pending<Taking> {
        self.write(move |connection| {
            let open =
                "SELECT owner, deaths FROM assignments WHERE id = $1 AND ticket = $2 AND report IS NULL
                        AND NOT EXISTS (SELECT 1 FROM assignments WHERE id = $3 AND recall_ms IS NOT NULL)";
            let batch = run.batch();
            let found = connection.one(
                open,
                params![run.as_str(), ticket, batch.as_ref().map(BatchId::as_str)],
                |row| Ok((row.get::<Option<String>>(0)?, row.get::<u32>(1)?)),
            )?;
            let Some((owner, deaths)) = found else { return Ok(Taking::Gone) };
            let (deaths, work) = (deaths + u32::from(owner.is_some()), Work::Assignment(run.clone()));
            if deaths > tolerated && connection.oust(owner.as_deref(), &work.name())? {
                return Ok(Taking::Suspect);
            }
            if deaths > tolerated
                || !connection.try_claim(
                    &work,
                    owner.as_deref(),
                    ("ticket = $4 AND report IS NULL", params![ticket]),
                )?
            {
                return Ok(Taking::Busy);
            }
            if owner.is_some() {
                connection.send(
                    "UPDATE assignments SET deaths = $2 WHERE id = $1",
                    params![run.as_str(), deaths],
                )?;
            }
            let row = batch.map(|_| due_row(connection, &run)).transpose()?.flatten();
            Ok(Taking::Taken(Assignment { deaths, row }))
        })
    }

    /// Gives up an assignment that this process took: with its report, or with none for another worker to take.
    pub fn settle_assignment(&self, run: RunId, report: Option<String>) -> Pending<()> {
        self.release_after(Work::Assignment(run.clone()), move |connection| {
            let settle = "UPDATE assignments SET report = $3 WHERE id = $1 AND owner = $2";
            connection.send(settle, params![run.as_str(), connection.shared.owners.me, report])
        })
    }

    /// Removes the assignments of this process that have been reported on, and returns the reports.
    pub async fn collect_reports(&self) -> Result<Vec<(RunId, String)>, LoomError> {
        const REPORTED: &str = "FROM assignments WHERE submitter = $1 AND report IS NOT NULL";
        // Looked for first, so that waiting writes nothing.
        let any = format!("SELECT 1 {REPORTED} LIMIT 1");
        if !self.read(move |connection| connection.exists(&any, params![connection.shared.owners.me])).await?
        {
            return Ok(Vec::new());
        }
        let collect = format!("DELETE {REPORTED} RETURNING id, report");
        self.write(move |connection| {
            connection.all(&collect, params![connection.shared.owners.me], |row| {
                Ok((sql::run_id(row, 0)?, row.get(1)?))
            })
        })
        .await
    }

    /// Reports `run` as withdrawn, unless a live worker has it.
    pub fn withdraw_assignment(&self, run: RunId) -> Pending<()> {
        self.write(move |connection| {
            withdraw(connection, run.as_str(), (String::new(), String::new())).map(drop)
        })
    }

    /// Withdraws the rows of `batch` that no live worker has, and asks that the rest stop within `grace`.
    /// Returns how many workers still had, or `None` if the batch has no commission.
    pub fn recall_rows(&self, batch: BatchId, grace: Duration) -> Pending<Option<usize>> {
        let grace = sql::signed(grace.as_millis() as u64);
        self.write(move |connection| {
            let recall = "UPDATE assignments SET recall_ms = CASE WHEN recall_ms < $2 THEN recall_ms ELSE $2 END WHERE id = $1";
            let is_commissioned = connection.execute(recall, params![batch.as_str(), grace])? > 0;
            is_commissioned.then(|| withdraw(connection, "", sql::within(&batch))).transpose()
        })
    }

    /// The grace that the rows of `batch` with `ticket` have to stop in, once they are recalled.
    pub fn recall_of(&self, batch: RunId, ticket: String) -> Pending<Option<Duration>> {
        self.read(move |connection| {
            let recall = "SELECT recall_ms FROM assignments WHERE id = $1 AND ticket = $2";
            let found =
                connection.one(recall, params![batch.as_str(), ticket], |row| row.get::<Option<i64>>(0))?;
            Ok(found.unwrap_or(Some(0)).map(|grace| Duration::from_millis(grace.unsigned_abs())))
        })
    }

    /// Forgets the commission of a batch that no worker has a row of.
    pub fn dismiss(&self, batch: BatchId) -> Pending<()> {
        self.write(move |connection| {
            let (after, before) = sql::within(&batch);
            let forget = "DELETE FROM assignments WHERE id = $1 OR (id > $2 AND id < $3)";
            connection.send(forget, params![batch.as_str(), after, before])?;
            connection.send("DELETE FROM slices WHERE batch = $1", params![batch.as_str()])
        })
    }
}

/// Withdraws `id` and those between the bounds, apart from any that live workers have. Counts those that workers had.
fn withdraw(connection: &Connection, id: &str, (after, before): (String, String)) -> Result<usize, Fault> {
    const OPEN: &str = "(id = $1 OR (id > $2 AND id < $3)) AND report IS NULL";
    let withdraw = format!(
        "UPDATE assignments SET owner = NULL, report = '{WITHDRAWN}' WHERE {OPEN} AND owner IS NOT DISTINCT FROM $4"
    );
    connection.send(&withdraw, params![id, after, before, None::<&str>])?;
    let owners = format!("SELECT owner, min(id), count(*) FROM assignments WHERE {OPEN} GROUP BY owner");
    let owners = connection.all(&owners, params![id, after, before], |row| {
        Ok((row.get::<Option<String>>(0)?, sql::run_id(row, 1)?, sql::unsigned(row, 2)?))
    })?;
    let mut at_work = 0;
    for (owner, first, count) in owners {
        if owner.is_some() && connection.oust(owner.as_deref(), &Work::Assignment(first.clone()).name())? {
            let one_at_most =
                (owner.as_deref() == Some(&connection.shared.owners.me)).then_some(first.as_str());
            // This process may have lost hold of one piece and not of the rest.
            let (id, after, before) = one_at_most.map_or((id, &*after, &*before), |first| (first, "", ""));
            connection.send(&withdraw, params![id, after, before, owner])?;
        }
        at_work += count as usize;
    }
    Ok(at_work)
}
