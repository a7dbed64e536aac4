//! Entering a matched draft in the loom.
//!
//! Only what differs from the batch's last input is written. A large batch takes many transactions, and is claimed
//! from the first. A crash between them leaves runs that nothing refers to, or an order that is partly the old one,
//! and the next draft mends that.

use std::{collections::HashMap, mem, ops::Range, sync::Arc};

use convoke_domain::{BatchId, Budget, Fingerprint, RunId, RunResult, Usage};
use serde_json::Value;

use super::{
    BatchSpec, Draft, Tables,
    names::{Earlier, NameClaim},
};
use crate::{
    LoomError, Submission, Submitted, Tally, cancel,
    connection::{Connection, params, row},
    error::Fault,
    journal, spending, sql, submissions,
};

/// A transaction is sent once it has this many writes, or a page of text.
const WRITES_AT_ONCE: u64 = 4096;

/// What one transaction writes of a batch's rows.
#[derive(Default)]
struct Writes {
    /// New runs, with their intents.
    runs: Vec<(RunId, String)>,
    /// The states of those that take another batch's answer: the result, and what that saved.
    answers: Vec<(RunId, String, i64)>,
    order: Vec<(i64, Place)>,
    /// Positions that no longer have a row.
    gaps: Vec<Range<u64>>,
    keys: Vec<Key>,
}

/// A row of `batch_order`.
#[derive(PartialEq)]
struct Place {
    run: RunId,
    is_copy: bool,
    is_held: bool,
}

/// A row of `batch_rows`.
struct Key {
    intent: [u8; 16],
    repeat: i64,
    definition: [u8; 16],
    run: RunId,
    cells: Option<[u8; 16]>,
    afresh: Option<[u8; 16]>,
}

/// What is written of the batch itself.
struct Head {
    id: BatchId,
    spec: Arc<BatchSpec>,
    named: Option<Earlier>,
    continued: Option<Earlier>,
    /// Whether only rows are added, to a batch that this process has.
    is_entered: bool,
    budget: Budget,
    size: u64,
    next_number: u64,
    input: Option<Fingerprint>,
    /// Its tally, if it is done and unchanged.
    finished: Option<Tally>,
    /// The key that its rows are under, if that is format 1's.
    old_definition: Option<Fingerprint>,
}

/// One page of what there is to write, by its place in the input, in `batch_order` or in `keys_N`.
#[derive(Clone)]
enum Page {
    Rows(Range<u64>),
    Surplus(Range<u64>),
    Keys(Range<u64>),
}

impl Draft {
    /// Enters the batch and its new rows, and takes it for this process. [`Draft::forecast`] comes first.
    pub async fn commit(self) -> Result<(), LoomError> {
        self.commit_as(None).await.map(drop)
    }

    /// The same, with its `submission` in the last transaction. No batch is left unless that is accepted,
    /// and then it is left for whoever executes it to claim.
    pub async fn commit_as(self, submission: Option<Submission>) -> Result<Submitted, LoomError> {
        self.enter(submission).await
    }

    pub(super) async fn enter(&self, submission: Option<Submission>) -> Result<Submitted, LoomError> {
        let (head, pages) = self.survey().await?;
        let (head, first_number) = (Arc::new(head), self.first_number());
        let (mut writes, mut claim) = (Writes::default(), None);
        for page in pages {
            if writes.is_full() {
                let (head, writes, is_first) = (Arc::clone(&head), mem::take(&mut writes), claim.is_none());
                let enter = move |connection: &Connection| {
                    if is_first {
                        head.open(connection)?;
                    }
                    writes.apply(connection, &head)
                };
                self.loom.write(enter).await?;
                claim.get_or_insert_with(|| (!self.is_entered).then(|| self.loom.release(self.id.as_str())));
            }
            writes.extend(self.query(move |tables| tables.writes(page.clone(), first_number)).await?);
        }
        let (is_first, is_submitted) = (claim.is_none(), submission.is_some());
        let mut release = is_submitted.then(|| self.loom.release(self.id.as_str()));
        let finish = move |connection: &Connection| {
            let submitted = submission.as_ref().map(|submission| submissions::enter(connection, submission));
            let submitted = submitted.transpose()?.unwrap_or(Submitted::Accepted);
            if submitted == Submitted::Accepted {
                if is_first {
                    head.open(connection)?;
                }
                writes.apply(connection, &head)?;
                head.close(connection, !is_submitted)?;
            } else if !is_first && head.continued.is_none() {
                head.discard(connection)?;
            }
            release.iter_mut().for_each(|release| release.apply(connection));
            Ok(submitted)
        };
        let submitted = self.loom.write(finish).await?;
        claim.into_iter().flatten().for_each(|claim| claim.cancel());
        Ok(submitted)
    }

    async fn survey(&self) -> Result<(Head, Vec<Page>), LoomError> {
        let (size, first_number) = (self.size(), self.first_number());
        let mut head = Head {
            id: self.id.clone(),
            spec: Arc::clone(&self.spec),
            named: self.named.clone(),
            continued: self.continued.clone(),
            is_entered: self.is_entered,
            budget: self.budget(),
            size,
            next_number: first_number,
            input: Some(self.input_key(false)),
            finished: self.unchanged.and_then(|unchanged| unchanged.tally),
            old_definition: None,
        };
        if self.unchanged.is_some() {
            return Ok((head, Vec::new()));
        }
        let (stored, keys, has_new_runs, has_outdated_rows, old_size) = self
            .query(move |tables| {
                let Tables { connection, serial, batch, .. } = tables;
                let stored = tables.stored_definition()?;
                let keys = tables.list_keys(stored)?;
                let new = format!("SELECT 1 FROM matched_{serial} WHERE known IS NULL LIMIT 1");
                let last = "SELECT max(position) + 1 FROM batch_order WHERE batch = $1";
                let old_size = connection.value::<i64>(last, params![batch.as_str()])?.unwrap_or(0) as u64;
                let has_outdated_rows = first_number > 0 && tables.has_rows("earlier")?;
                Ok((stored, keys, connection.exists(&new, params![])?, has_outdated_rows, old_size))
            })
            .await?;
        // Earlier answers are kept, and rows held back, for one start, so the next has to match again.
        head.input =
            (!self.spec.keep && !self.is_redo && !self.is_growing).then(|| self.input_key(has_outdated_rows));
        head.next_number += if has_new_runs { size } else { 0 };
        head.old_definition = Some(stored).filter(|stored| *stored != Fingerprint::of(&self.spec.definition));
        let pages =
            |all: Range<u64>| all.step_by(WRITES_AT_ONCE as usize).map(|from| from..from + WRITES_AT_ONCE);
        // Keys come last, so that none ever refers to a run that has not been entered.
        let rows = self.chunks.iter().cloned().map(Page::Rows);
        Ok((
            head,
            rows.chain(pages(size..old_size).map(Page::Surplus))
                .chain(pages(0..keys).map(Page::Keys))
                .collect(),
        ))
    }
}

impl Tables<'_> {
    /// Numbers the rows of `batch_rows` that are to be written, in the order of that table, and returns how many there are.
    ///
    /// A row that is redone also takes its new run under each key that led to the old one. So the new answer stays
    /// when the agent or the template is changed back.
    fn list_keys(&self, stored: Fingerprint) -> Result<u64, Fault> {
        let Self { connection, serial, batch, spec } = *self;
        let is_redo = format!("SELECT 1 FROM matched_{serial} WHERE replaced IS NOT NULL LIMIT 1");
        let blob = connection.dialect().blob;
        let mut keys = format!(
            "SELECT hash, repeat, CAST($1 AS {blob}) AS definition, known, position, cells, afresh FROM matched_{serial}
             WHERE known IS NULL OR has_new_cells"
        );
        let definition = Fingerprint::of(&spec.definition);
        let params = row![*definition.as_bytes(), *stored.as_bytes(), *batch.as_str()];
        let is_redo = connection.exists(&is_redo, params![])?;
        if is_redo {
            self.index("matched", "replaced")?;
            self.index("matched", "hash, repeat")?;
            keys += &format!(
                " UNION ALL
                  SELECT r.intent, r.repeat, CASE WHEN r.definition = $2 THEN $1 ELSE r.definition END, NULL,
                         min(m.position), r.cells, m.afresh
                  FROM batch_rows r CROSS JOIN matched_{serial} m WHERE r.batch = $3 AND m.replaced = r.run
                  AND NOT (r.definition = $2
                           AND EXISTS (SELECT 1 FROM matched_{serial} WHERE hash = r.intent AND repeat = r.repeat))
                  GROUP BY r.intent, r.repeat, r.definition, r.cells, m.afresh"
            );
        }
        let numbered =
            format!("SELECT row_number() OVER (ORDER BY hash, repeat) - 1 AS n, * FROM ({keys}) unnumbered");
        self.create("keys", &numbered, if is_redo { &params } else { &params[..1] })?;
        self.index("keys", "n")?;
        Ok(connection.value::<i64>(&format!("SELECT max(n) + 1 FROM keys_{serial}"), params![])?.unwrap_or(0)
            as u64)
    }

    fn writes(&self, page: Page, first_number: u64) -> Result<Writes, Fault> {
        match page {
            Page::Rows(positions) => self.changed_rows(positions, first_number),
            Page::Surplus(positions) => Ok(Writes { gaps: vec![positions], ..Writes::default() }),
            Page::Keys(numbers) => {
                Ok(Writes { keys: self.keys(numbers, first_number)?, ..Writes::default() })
            }
        }
    }

    /// What is to be written for one chunk of the input.
    fn changed_rows(&self, positions: Range<u64>, first_number: u64) -> Result<Writes, Fault> {
        let Self { connection, batch, .. } = *self;
        let (from, to) = (sql::signed(positions.start), sql::signed(positions.end));
        let old = "SELECT position, run, is_copy, is_held FROM batch_order WHERE batch = $1 AND position >= $2 AND position < $3";
        let old = connection.all(old, params![batch.as_str(), from, to], |row| {
            Ok((
                sql::unsigned(row, 0)?,
                Place { run: sql::run_id(row, 1)?, is_copy: row.get(2)?, is_held: row.get(3)? },
            ))
        })?;
        let mut old: HashMap<_, _> = old.into_iter().collect();
        let planned = format!(
            "SELECT position, first, known, is_held, result
             FROM {} LEFT JOIN states ON states.run = lender AND position = first ORDER BY position",
            self.planned("$1", "$2")
        );
        let (mut writes, mut new) = (Writes::default(), Vec::new());
        connection.scan(&planned, params![from, to], |row| {
            let (position, first) = (sql::unsigned(row, 0)?, sql::unsigned(row, 1)?);
            let known = sql::text(row, 2)?.map(|_| sql::run_id(row, 2)).transpose()?;
            let is_new = known.is_none() && position == first;
            let run = known.unwrap_or_else(|| batch.row(first_number + first));
            if is_new {
                new.push((position, run.clone()));
            }
            if let Some(lent) = sql::json::<RunResult>(row, 4)? {
                let result = lent.reused_as(run.clone());
                let saved = sql::saving(result.usage.saved.reuse_usd);
                writes.answers.push((run.clone(), serde_json::to_string(&result)?, saved));
            }
            let place = Place { run, is_copy: position != first, is_held: row.get(3)? };
            if old.remove(&position).as_ref() != Some(&place) {
                writes.order.push((sql::signed(position), place));
            }
            Ok(true)
        })?;
        writes.gaps.extend(old.into_keys().map(|position| position..position + 1));
        if !new.is_empty() {
            let mut chunk = self.chunk(positions.start)?;
            for (position, run) in new {
                let row = chunk.get_mut((position - positions.start) as usize).and_then(Option::take);
                writes.runs.push((run, row.ok_or(Fault::DraftLost)?.0));
            }
        }
        Ok(writes)
    }

    fn keys(&self, numbers: Range<u64>, first_number: u64) -> Result<Vec<Key>, Fault> {
        let keys = format!(
            "SELECT hash, repeat, definition, known, position, cells, afresh FROM keys_{} WHERE n >= $1 AND n < $2 ORDER BY n",
            self.serial
        );
        self.connection.all(&keys, params![sql::signed(numbers.start), sql::signed(numbers.end)], |row| {
            let run = match sql::text(row, 3)? {
                Some(_) => sql::run_id(row, 3)?,
                None => self.batch.row(first_number + sql::unsigned(row, 4)?),
            };
            let (intent, repeat, definition) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(Key { intent, repeat, definition, run, cells: row.get(5)?, afresh: row.get(6)? })
        })
    }
}

impl Writes {
    fn extend(&mut self, more: Self) {
        self.runs.extend(more.runs);
        self.answers.extend(more.answers);
        self.order.extend(more.order);
        self.gaps.extend(more.gaps);
        self.keys.extend(more.keys);
    }

    fn is_full(&self) -> bool {
        let removals: u64 = self.gaps.iter().map(|gap| gap.end - gap.start).sum();
        let texts = self
            .runs
            .iter()
            .map(|(_, intent)| intent)
            .chain(self.answers.iter().map(|(_, result, _)| result));
        (self.order.len() + self.keys.len()) as u64 + removals >= WRITES_AT_ONCE
            || texts.map(String::len).sum::<usize>() >= sql::PAGE_BYTES
    }

    fn apply(&self, connection: &Connection, Head { id, spec, .. }: &Head) -> Result<(), Fault> {
        let (batch, agent, identity) = (id.as_str(), &*spec.agent, *spec.identity.0.as_bytes());
        let runs =
            self.runs.iter().map(|(run, intent)| row![*run.as_str(), false, *agent, identity, *intent]);
        connection.insert_all(
            "runs (id, is_top, agent, identity, intent)",
            runs,
            "ON CONFLICT DO NOTHING",
        )?;

        let times = Vec::from_iter(self.answers.iter().map(|_| (connection.stamp(), connection.stamp())));
        let states = self.answers.iter().zip(&times).map(|((run, result, saved), (started, ended))| {
            row![*run.as_str(), *"terminated", *started, *ended, *result, *saved]
        });
        connection.insert_all(
            "states (run, status, started_us, ended_us, result, saved_nanos)",
            states,
            "",
        )?;

        for gap in &self.gaps {
            let remove = "DELETE FROM batch_order WHERE batch = $1 AND position >= $2 AND position < $3";
            connection.send(remove, params![batch, sql::signed(gap.start), sql::signed(gap.end)])?;
        }
        let order = self.order.iter().map(|(position, Place { run, is_copy, is_held })| {
            row![*batch, *position, *run.as_str(), *is_copy, *is_held]
        });
        connection.insert_all(
            "batch_order (batch, position, run, is_copy, is_held)",
            order,
            "ON CONFLICT (batch, position) DO UPDATE
             SET run = excluded.run, is_copy = excluded.is_copy, is_held = excluded.is_held",
        )?;

        let keys = self.keys.iter().map(|Key { intent, repeat, definition, run, cells, afresh }| {
            row![*batch, *intent, *repeat, *definition, *run.as_str(), *cells, *afresh]
        });
        connection.insert_all(
            "batch_rows (batch, intent, repeat, definition, run, cells, afresh)",
            keys,
            "ON CONFLICT (batch, intent, repeat, definition) DO UPDATE
             SET run = excluded.run, cells = excluded.cells, afresh = excluded.afresh",
        )
    }
}

impl Head {
    /// Takes the batch and its name, unless another command has used either since drafting began.
    fn open(&self, connection: &Connection) -> Result<(), Fault> {
        let (id, spec) = (self.id.as_str(), &*self.spec);
        if self.is_entered {
            let reserve = "UPDATE batches SET next_number = $2 WHERE id = $1 AND next_number < $2";
            return connection.send(reserve, params![id, sql::signed(self.next_number)]);
        }
        let (named, continued) = (self.named.as_ref(), self.continued.as_ref());
        NameClaim { id: &self.id, name: spec.name.as_deref(), label: &spec.label, named, continued }
            .apply(connection)?;
        let definition = Fingerprint::of(&spec.definition);
        if let Some(old) = self.old_definition {
            let adopt = "UPDATE batch_rows SET definition = $2 WHERE batch = $1 AND definition = $3";
            connection.send(adopt, params![id, definition.as_bytes(), old.as_bytes()])?;
        }
        spending::count_interrupted_calls(connection, &self.id)?;
        cancel::lift(connection, id)?;
        // A finished batch keeps its tally, which tells that no row is due.
        let tally =
            self.finished.map(|tally| serde_json::to_string(&Tally { latest: Usage::default(), ..tally }));
        connection.send(
            "INSERT INTO batches (id, name, label, agent, origin, budget, size, next_number, started_us, owner, template,
                                  scope, tally)
             VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, $9, $10, $11, $12)
             ON CONFLICT (id) DO UPDATE
             SET name = $2, label = $3, agent = $4, origin = $5, budget = $6, next_number = $7, started_us = $8, owner = $9,
                 template = $10, tally = $12, ended_us = NULL, input = NULL,
                 warnings = CASE WHEN excluded.tally IS NOT NULL THEN batches.warnings END",
            params![
                id,
                spec.name,
                spec.label,
                &*spec.agent,
                spec.origin.as_ref().map(Value::to_string),
                serde_json::to_string(&self.budget)?,
                sql::signed(self.next_number),
                connection.stamp(),
                connection.take(id)?,
                spec.template.as_ref().map(Fingerprint::as_bytes),
                spec.scope,
                tally.transpose()?,
            ],
        )?;
        self.put_identities(connection)
    }

    fn close(&self, connection: &Connection, stays_claimed: bool) -> Result<(), Fault> {
        // Pruning may have found them unused since the first transaction.
        self.put_identities(connection)?;
        connection.send(
            "UPDATE batches SET size = $2, input = $3, owner = CASE WHEN $4 THEN owner END WHERE id = $1",
            params![
                self.id.as_str(),
                sql::signed(self.size),
                self.input.as_ref().map(Fingerprint::as_bytes),
                stays_claimed
            ],
        )
    }

    fn put_identities(&self, connection: &Connection) -> Result<(), Fault> {
        let BatchSpec { identity: (key, identity), definition, .. } = &*self.spec;
        journal::put_identity(connection, *key, identity)?;
        journal::put_identity(connection, Fingerprint::of(definition), definition)
    }

    /// Removes a batch that was partly entered. The next prune deletes its rows.
    fn discard(&self, connection: &Connection) -> Result<(), Fault> {
        connection.send("DELETE FROM batches WHERE id = $1", params![self.id.as_str()])?;
        connection.send("INSERT INTO pruned VALUES ($1) ON CONFLICT DO NOTHING", params![self.id.as_str()])
    }
}
