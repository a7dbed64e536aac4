//! Matching a batch's input against what the loom already has of it.
//!
//! The input is staged in temporary tables and matched there, so memory does not grow with it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use convoke_domain::{BatchId, Budget, Fingerprint, Identity};
use serde_json::Value;

use crate::{
    Loom, LoomError, Submission, Submitted,
    connection::{Connection, params},
    error::Fault,
    journal,
    sql::{self, CUT_SHORT},
    submissions,
};

/// What a batch is, apart from its rows.
#[derive(Clone, Debug)]
pub struct BatchSpec {
    /// A batch with the name of an earlier one continues it.
    pub name: Option<String>,
    /// Start over, whatever an earlier batch of this name has done.
    pub fresh: bool,
    /// What listings call it.
    pub label: String,
    /// The agent's id.
    pub agent: Arc<str>,
    /// What the agent is, and the key to keep that under.
    pub identity: (Fingerprint, Arc<Identity>),
    /// All that its answers depend on. A row is finished only for one definition.
    pub definition: Value,
    /// A limit that is left unset keeps the one that the batch had.
    pub budget: Budget,
    /// How its caller can start it again.
    pub origin: Option<Value>,
}

/// What running a batch would come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// Rows in the input.
    pub rows: u64,
    /// Of those, the ones that have an answer already.
    pub terminated: u64,
    /// The ones that reached a limit on turns or length, or were filtered.
    pub cut_short: u64,
    /// The ones that have an answer only from an agent that has since changed.
    pub outdated: u64,
    /// What that agent was.
    pub earlier_definition: Option<Value>,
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
                let columns = "position INTEGER PRIMARY KEY, hash BLOB, run TEXT, intent TEXT";
                connection.send(&format!("CREATE TEMP TABLE staged_{serial} ({columns})"), params![])?;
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

    /// Stages the next intents. An empty one is a skipped row, which keeps its place and gets no run.
    pub async fn push(&mut self, intents: Vec<String>) -> Result<(), LoomError> {
        let (id, serial, first_position, first_number) =
            (self.id.clone(), self.serial, self.size, self.first_number);
        self.size += intents.len() as u64;
        self.loom
            .read(self.on_staged(move |connection| {
                let insert = format!("INSERT INTO staged_{serial} VALUES (?1, ?2, ?3, ?4)");
                let mut insert = connection.prepare(&insert)?;
                for (position, intent) in
                    (first_position..).zip(&intents).filter(|(_, intent)| !intent.is_empty())
                {
                    let (hash, run) = (Fingerprint::of_text(intent), id.row(first_number + position));
                    insert.send(params![sql::signed(position), hash.as_bytes(), run.as_str(), intent])?;
                }
                Ok(())
            }))
            .await
    }

    /// Matches what has been staged with the rows that the batch has had.
    pub async fn forecast(&self) -> Result<Forecast, LoomError> {
        let (id, serial, rows) = (self.id.clone(), self.serial, self.size);
        let definition = Fingerprint::of(&self.spec.definition);
        self.loom.read(self.on_staged(move |connection| {
                match_rows(connection, serial, &id, definition)?;
                let known = format!(
                    "SELECT count(*) FILTER (WHERE status = 'terminated'), count(*) FILTER (WHERE {CUT_SHORT})
                     FROM matched_{serial} JOIN states ON states.run = known"
                );
                let (terminated, cut_short) = connection
                    .one(&known, params![], |row| Ok((sql::unsigned(row, 0)?, sql::unsigned(row, 1)?)))?
                    .unwrap_or_default();
                let changed = format!(
                    "WITH outdated AS (
                       SELECT m.position, old.run, old.definition FROM matched_{serial} m
                       CROSS JOIN batch_rows old ON old.batch = ?1 AND old.intent = m.hash AND old.repeat = m.repeat
                                                AND old.definition != ?2
                       CROSS JOIN states ON states.run = old.run AND states.status = 'terminated'
                       WHERE NOT EXISTS (SELECT 1 FROM states WHERE run = m.known AND status = 'terminated'))
                     SELECT (SELECT count(DISTINCT position) FROM outdated),
                            (SELECT body FROM identities
                             WHERE id = (SELECT definition FROM outdated ORDER BY run DESC LIMIT 1))"
                );
                let (outdated, earlier_definition) = connection
                    .one(&changed, params![id.as_str(), definition.as_bytes()], |row| {
                        Ok((sql::unsigned(row, 0)?, sql::json(row, 1)?))
                    })?
                    .unwrap_or_default();
                Ok(Forecast { rows, terminated, cut_short, outdated, earlier_definition })
            }))
            .await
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
                let id = id.as_str();
                connection.send("UPDATE batches SET name = NULL WHERE name = ?1", params![spec.name])?;
                let added = enter_rows(connection, serial, id, &spec)?;
                connection.send("DELETE FROM batches WHERE id = ?1", params![id])?;
                connection.send(
                    "INSERT INTO batches (id, name, label, agent, origin, budget, size, next_number, started_us, owner)
                     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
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
            connection.send(&format!("DROP TABLE IF EXISTS staged_{serial}"), params![])?;
            connection.send(&format!("DROP TABLE IF EXISTS matched_{serial}"), params![])
        }));
    }
}

fn describe(spec: &BatchSpec) -> String {
    format!("the batch {}", spec.label)
}

/// The batch that has `spec`'s name, unless it is running.
fn find_free(connection: &Connection, spec: &BatchSpec) -> Result<Option<Earlier>, Fault> {
    let named = "SELECT id, next_number, budget, owner FROM batches WHERE name = ?1";
    let found: Option<(String, i64, String, Option<String>)> =
        connection
            .one(named, params![spec.name], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)))?;
    let Some((id, next_number, budget, owner)) = found else { return Ok(None) };
    connection.require_free(owner.as_deref(), &id, || describe(spec))?;
    let budget = serde_json::from_str(&budget)?;
    Ok(Some(Earlier { id: id.as_str().into(), next_number: next_number.max(0) as u64, budget }))
}

/// Gives each staged row its repeat number, and the run that it already has, if any.
fn match_rows(
    connection: &Connection,
    serial: u64,
    batch: &BatchId,
    definition: Fingerprint,
) -> Result<(), Fault> {
    connection.send(&format!("DROP TABLE IF EXISTS matched_{serial}"), params![])?;
    connection.send(
        &format!(
            "CREATE TEMP TABLE matched_{serial} AS
             SELECT position, hash, s.repeat, s.run AS fresh, old.run AS known
             FROM (SELECT position, hash, run, row_number() OVER (PARTITION BY hash ORDER BY position) AS repeat
                   FROM staged_{serial}) s
             LEFT JOIN batch_rows old ON old.batch = ?1 AND old.intent = s.hash AND old.repeat = s.repeat
                                     AND old.definition = ?2"
        ),
        params![batch.as_str(), definition.as_bytes()],
    )?;
    Ok(())
}

/// Returns how many rows are new.
fn enter_rows(connection: &Connection, serial: u64, batch: &str, spec: &BatchSpec) -> Result<usize, Fault> {
    let definition = Fingerprint::of(&spec.definition);
    let (key, identity) = &spec.identity;
    journal::put_identity(connection, *key, identity)?;
    journal::put_identity(connection, definition, &spec.definition)?;
    connection.send(
        &format!("INSERT INTO batch_rows SELECT ?1, hash, repeat, ?2, fresh FROM matched_{serial} WHERE known IS NULL"),
        params![batch, definition.as_bytes()],
    )?;
    connection.send("DELETE FROM batch_order WHERE batch = ?1", params![batch])?;
    connection.send(
        &format!("INSERT INTO batch_order SELECT ?1, position, coalesce(known, fresh) FROM matched_{serial} ORDER BY position"),
        params![batch],
    )?;
    connection.execute(
        &format!(
            "INSERT INTO runs (id, is_top, agent, identity, intent)
             SELECT s.run, FALSE, ?2, ?3, s.intent
             FROM staged_{serial} s CROSS JOIN batch_order o ON o.batch = ?1 AND o.position = s.position
             WHERE o.run = s.run ON CONFLICT DO NOTHING"
        ),
        params![batch, &*spec.agent, key.as_bytes()],
    )
}
