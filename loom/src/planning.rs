//! Staging a batch's input, and entering it in the loom.
//!
//! The input is staged in temporary tables and matched there, so memory does not grow with it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use convoke_domain::{BatchId, Budget, Fingerprint, Identity};
use serde_json::Value;

use crate::{
    Forecast, Loom, LoomError, Reading, Submission, Submitted,
    connection::{Connection, params},
    error::Fault,
    matching::{Matching, TEMPORARY_TABLES},
    sources, sql, submissions,
};

const READINGS_AT_ONCE: usize = 1024;

/// What a batch is, apart from its rows.
#[derive(Clone, Debug)]
pub struct BatchSpec {
    /// A batch with the name of an earlier one continues it.
    pub name: Option<String>,
    /// Start over, whatever an earlier batch of this name has done.
    pub fresh: bool,
    /// Keep the rows that a change has outdated.
    pub keep: bool,
    /// What listings call it.
    pub label: String,
    /// The agent's id.
    pub agent: Arc<str>,
    /// What the agent is, and the key to keep that under.
    pub identity: (Fingerprint, Arc<Identity>),
    /// All that its answers depend on. A row is finished only for one definition.
    pub definition: Value,
    /// The same without what format 1 did not record. Rows that were entered under it are taken as current.
    pub definition_in_format_1: Value,
    /// A fingerprint of the template that made its intents, if one did.
    pub template: Option<Fingerprint>,
    /// A limit that is left unset keeps the one that the batch had.
    pub budget: Budget,
    /// How its caller can start it again.
    pub origin: Option<Value>,
}

/// One row of a batch's input.
#[derive(Clone, Debug, PartialEq)]
pub struct StagedRow {
    /// What its agent is asked.
    pub intent: String,
    /// A fingerprint of what a template made the intent from, by which the row is known under another template.
    pub cells: Option<Fingerprint>,
}

impl<T: Into<String>> From<T> for StagedRow {
    fn from(intent: T) -> Self {
        Self { intent: intent.into(), cells: None }
    }
}

/// A batch's input, staged and not yet in the loom. Dropping it changes nothing.
#[derive(Debug)]
pub struct Draft {
    loom: Loom,
    spec: Arc<BatchSpec>,
    id: BatchId,
    budget: Budget,
    /// The batch that had this name when drafting began.
    earlier: Option<Earlier>,
    first_number: u64,
    size: u64,
    /// Tells this draft's temporary tables from any other's.
    serial: u64,
    /// Of the connection that has them.
    generation: i64,
}

#[derive(Clone, Debug, PartialEq)]
struct Earlier {
    id: BatchId,
    next_number: u64,
    budget: Budget,
}

impl Loom {
    /// Begins to stage a batch. It is refused while a live process is running one of the same name.
    pub async fn draft_batch(&self, spec: BatchSpec) -> Result<Draft, LoomError> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let spec = Arc::new(spec);
        let wanted = Arc::clone(&spec);
        let (earlier, generation) = self
            .read(move |connection| {
                let earlier = find_free(connection, &wanted)?;
                let blob = connection.dialect().blob;
let columns = format!("position INTEGER PRIMARY KEY, hash {blob}, run TEXT, intent TEXT, cells {blob}");
                connection.send(&format!("CREATE TEMP TABLE staged_{serial} ({columns})"), params![])?;
                connection.send(
                    &format!(
                        "CREATE TEMP TABLE changed_{serial} AS SELECT run, key, body, version FROM sources LIMIT 0"
                    ),
                    params![],
                )?;
                Ok((earlier, connection.generation()))
            })
            .await?;
        let continued = earlier.clone().filter(|_| !spec.fresh);
        Ok(Draft {
            // Nothing has been paid for yet, so on a full disk it is refused.
            loom: self.impatient(),
            id: continued.as_ref().map_or_else(BatchId::generate, |batch| batch.id.clone()),
            budget: spec.budget.or(continued.as_ref().map(|batch| batch.budget).unwrap_or_default()),
            first_number: continued.map_or(0, |batch| batch.next_number),
            spec,
            earlier,
            size: 0,
            serial,
            generation,
        })
    }
}

impl Draft {
    /// The id of the batch that this continues, or will begin.
    pub fn id(&self) -> &BatchId {
        &self.id
    }

    /// The budget that it will run under.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Stages the next rows. `None` is a skipped row, which keeps its place and gets no run.
    pub async fn push(&mut self, rows: Vec<Option<StagedRow>>) -> Result<(), LoomError> {
        let (id, serial, first_position, first_number) =
            (self.id.clone(), self.serial, self.size, self.first_number);
        self.size += rows.len() as u64;
        self.loom
            .read(self.on_staged(move |connection| {
                let insert = format!("INSERT INTO staged_{serial} VALUES ($1, $2, $3, $4, $5)");
                let mut insert = connection.prepare(&insert)?;
                for (position, row) in (first_position..).zip(&rows) {
                    let Some(StagedRow { intent, cells }) = row else { continue };
                    let (hash, run) = (Fingerprint::of_text(intent), id.row(first_number + position));
                    let cells = cells.as_ref().map(Fingerprint::as_bytes);
                    insert.send(params![
                        sql::signed(position),
                        hash.as_bytes(),
                        run.as_str(),
                        intent,
                        cells
                    ])?;
                }
                Ok(())
            }))
            .await
    }

    /// The next page of what the batch's rows have read, after `last`. It is empty when there is no more.
    pub async fn readings(&self, last: Option<&Reading>) -> Result<Vec<Reading>, LoomError> {
        let (start, end) = sql::within(&self.id);
        let (run, key) = last.map_or((start, Fingerprint::from_bytes([0; 16])), |last| {
            (last.run.to_string(), Fingerprint::of(&last.source))
        });
        let page = format!(
            "SELECT run, body, version FROM sources WHERE (run, key) > ($1, $2) AND run < $3 AND NOT is_own
             ORDER BY run, key LIMIT {READINGS_AT_ONCE}"
        );
        self.loom
            .read(move |connection| {
                connection.all(&page, params![run, key.as_bytes(), end], sources::reading)
            })
            .await
    }

    /// Notes that these sources are no longer as their rows saw them, with the versions that they have now.
    pub async fn outdate(&self, changed: Vec<Reading>) -> Result<(), LoomError> {
        let insert = format!("INSERT INTO changed_{} VALUES ($1, $2, $3, $4)", self.serial);
        self.loom
            .read(self.on_staged(move |connection| {
                changed.iter().try_for_each(|Reading { run, source, version }| {
                    let (key, body) = (Fingerprint::of(source), serde_json::to_string(source)?);
                    connection.send(&insert, params![run.as_str(), key.as_bytes(), body, version.as_bytes()])
                })
            }))
            .await
    }

    /// Matches what has been staged with the rows that the batch has had.
    pub async fn forecast(&self) -> Result<Forecast, LoomError> {
        let Self { serial, size, first_number, .. } = *self;
        let (batch, spec) = (self.id.clone(), Arc::clone(&self.spec));
        let matching = move |connection: &Connection| {
            Matching { connection, serial, batch: &batch, spec: &spec }.forecast(first_number == 0)
        };
        Ok(Forecast { rows: size, ..self.loom.read(self.on_staged(matching)).await? })
    }

    /// Enters the batch and its new rows, and takes it for this process. [`Draft::forecast`] comes first.
    pub async fn commit(self) -> Result<(), LoomError> {
        self.commit_as(None).await.map(drop)
    }

    /// The same, in one transaction with its `submission`. Nothing is entered unless that is accepted,
    /// and the batch is left for whoever attends to it to claim.
    pub async fn commit_as(self, submission: Option<Submission>) -> Result<Submitted, LoomError> {
        let Self { serial, size, first_number, budget, .. } = self;
        let (id, spec, earlier) = (self.id.clone(), Arc::clone(&self.spec), self.earlier.clone());
        self.loom
            .write(self.on_staged(move |connection| {
                spec.name.iter().try_for_each(|name| connection.lock(format_args!("batch {name}")))?;
                earlier.iter().try_for_each(|earlier| connection.lock(&earlier.id))?;
                if find_free(connection, &spec)? != earlier {
                    return Err(Fault::Owned { work: describe(&spec), process: "of another command".to_owned() });
                }
                if let Some(submission) = &submission {
                    let submitted = submissions::enter(connection, submission)?;
                    if submitted != Submitted::Accepted {
                        return Ok(submitted);
                    }
                }
                let added = Matching { connection, serial, batch: &id, spec: &spec }.enter_rows()?;
                let id = id.as_str();
                connection.send("UPDATE batches SET name = NULL WHERE name = $1", params![spec.name])?;
                connection.send("DELETE FROM batches WHERE id = $1", params![id])?;
                connection.send(
                    "INSERT INTO batches (id, name, label, agent, origin, budget, size, next_number, started_us, owner,
                                          template)
                     VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
                    params![
                        id,
                        spec.name,
                        spec.label,
                        &*spec.agent,
                        spec.origin.as_ref().map(Value::to_string),
                        serde_json::to_string(&budget)?,
                        sql::signed(size),
                        sql::signed(if added > 0 { first_number + size } else { first_number }),
                        connection.stamp(),
                        submission.is_none().then(|| connection.take(id)).transpose()?,
                        spec.template.as_ref().map(Fingerprint::as_bytes),
                    ],
                )?;
                Ok(Submitted::Accepted)
            }))
            .await
    }

    /// `job`, refused if what was staged has gone with its connection.
    fn on_staged<T, J>(&self, mut job: J) -> impl FnMut(&Connection) -> Result<T, Fault> + use<T, J>
    where
        J: FnMut(&Connection) -> Result<T, Fault>,
    {
        let generation = self.generation;
        move |connection| {
            if connection.generation() == generation { job(connection) } else { Err(Fault::DraftLost) }
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let serial = self.serial;
        drop(self.loom.read(move |connection| {
            let remove =
                |table| connection.send(&format!("DROP TABLE IF EXISTS {table}_{serial}"), params![]);
            TEMPORARY_TABLES.into_iter().try_for_each(remove)
        }));
    }
}

fn describe(spec: &BatchSpec) -> String {
    format!("the batch {}", spec.label)
}

/// The batch that has `spec`'s name, unless it is running.
fn find_free(connection: &Connection, spec: &BatchSpec) -> Result<Option<Earlier>, Fault> {
    let named = "SELECT id, next_number, budget, owner FROM batches WHERE name = $1";
    let found: Option<(String, i64, String, Option<String>)> =
        connection
            .one(named, params![spec.name], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)))?;
    let Some((id, next_number, budget, owner)) = found else { return Ok(None) };
    connection.require_free(owner.as_deref(), &id, || describe(spec))?;
    let budget = serde_json::from_str(&budget)?;
    Ok(Some(Earlier { id: id.as_str().into(), next_number: next_number.max(0) as u64, budget }))
}
