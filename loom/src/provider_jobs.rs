//! The jobs that carry tickets through providers' batch APIs. Each step is written before it is taken, so that after
//! a crash a job that may exist is looked for, and never created again.

use std::{collections::BTreeMap, fmt, time::SystemTime};

use convoke_domain::{RunId, text};
use serde::{Deserialize, Serialize};

use crate::{
    Loom, LoomError, Pending,
    connection::{Connection, params},
    error::Fault,
    signals, sql,
    tickets::{self, IN_SPAN, PAGE},
};

/// A ticket whose run has ended, as by a ward, is not worth sending.
const QUEUED: &str = "FROM tickets t CROSS JOIN states s
    WHERE t.state = 'queued' AND t.queue = $4 AND s.run = t.run AND s.status = 'running'";

/// A job at a provider's batch API, or one that is about to be.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderJob {
    /// Its id here, which the provider is given too.
    pub label: String,
    /// The queue of its tickets.
    pub queue: String,
    /// How far it has come.
    pub stage: JobStage,
    /// How many requests it has.
    pub requests: u32,
    /// How many of them the provider says it has finished.
    pub finished: u64,
    /// Their size.
    pub bytes: u64,
    /// When it reached its stage.
    pub since: SystemTime,
    /// Whether nobody wants its answers any more.
    pub is_cancelled: bool,
}

impl ProviderJob {
    /// Whether tickets may still be in it.
    pub fn holds_tickets(&self) -> bool {
        !matches!(self.stage, JobStage::Over { .. })
    }
}

/// The jobs that some work has at one model's batch API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProviderJobs {
    /// The provider's id and the model's name, as `PROVIDER/MODEL`.
    pub model: String,
    /// How many jobs there are.
    pub jobs: u64,
    /// The provider's ids of those that it has confirmed.
    pub ids: Vec<String>,
    /// The model calls in them.
    pub calls: u64,
    /// Those that the provider says it has finished. They are collected when their job ends.
    pub finished: u64,
}

impl ProviderJobs {
    /// Those of `jobs` that have not ended, summed for each model.
    pub(crate) fn sum(jobs: &[ProviderJob]) -> Vec<Self> {
        let mut sums = BTreeMap::<&str, Self>::new();
        for job in jobs.iter().filter(|job| job.holds_tickets()) {
            let sum = sums
                .entry(&job.queue)
                .or_insert_with(|| Self { model: job.queue.clone(), ..Self::default() });
            sum.jobs += 1;
            sum.calls += u64::from(job.requests);
            sum.finished += job.finished;
            if let JobStage::Running { id, .. } = &job.stage {
                sum.ids.push(id.clone());
            }
        }
        sums.into_values().collect()
    }
}

/// Such as `500 calls in 1 job at openai/gpt-6-luna (batch_abc), 120 finished`.
impl fmt::Display for ProviderJobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} in {} at {}",
            text::counted(self.calls, "call"),
            text::counted(self.jobs, "job"),
            self.model
        )?;
        if let ([id], 1) = (&self.ids[..], self.jobs) {
            write!(f, " ({id})")?;
        }
        if self.finished > 0 { write!(f, ", {} finished", text::count(self.finished)) } else { Ok(()) }
    }
}

/// How far a [`ProviderJob`] has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStage {
    /// Its requests are being gathered and uploaded. The provider has no job.
    Preparing,
    /// The provider may have the job.
    Creating {
        /// The file that was uploaded for it.
        upload: Option<String>,
    },
    /// The provider has it.
    Running {
        /// The provider's id for it.
        id: String,
        /// The file that was uploaded for it.
        upload: Option<String>,
    },
    /// Its tickets have left it.
    Over {
        /// The provider's files that are yet to be deleted.
        files: Vec<String>,
    },
}

/// What becomes of a ticket that is in a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Resolution {
    /// It returns to its entity with this outcome.
    Return(String),
    /// The same, for an error that was not billed, and is about the account. It is forgotten when the work stops.
    Refuse(String),
    /// It is queued again, through no fault of its own.
    Requeue,
    /// It is queued again, unless it has been sent so many times. It then returns with this outcome.
    Retry(u32, String),
}

/// The tickets at the head of a queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backlog {
    /// How many there are.
    pub requests: u64,
    /// Their size.
    pub bytes: u64,
    /// When the first was queued.
    pub since: SystemTime,
}

impl Loom {
    /// The first `limit` tickets of `work` in `queue`, if it has any.
    pub async fn backlog(
        &self,
        work: RunId,
        queue: String,
        limit: u32,
    ) -> Result<Option<Backlog>, LoomError> {
        self.browse(move |connection| {
            let (top, (after, before)) = (work.as_str(), sql::descendants(&work));
            let head = format!(
                "SELECT count(*), sum(size), min(at_us) FROM (SELECT size, at_us {QUEUED} AND {IN_SPAN} LIMIT $5) head"
            );
            let backlog = connection.one(&head, params![top, after, before, queue, limit], |row| {
                let since = sql::time(row.get::<Option<i64>>(2)?.unwrap_or_default());
                Ok(Backlog { requests: sql::unsigned(row, 0)?, bytes: sql::unsigned(row, 1)?, since })
            })?;
            Ok(backlog.filter(|backlog| backlog.requests > 0))
        })
        .await
    }

    /// The jobs that may hold tickets of the tree or the batch `work`, oldest first.
    pub fn provider_jobs(&self, work: RunId) -> Pending<Vec<ProviderJob>> {
        self.read(move |connection| of(connection, &work))
    }

    /// Those of them that have not ended, summed for each model.
    pub fn sum_of_provider_jobs(&self, work: RunId) -> Pending<Vec<ProviderJobs>> {
        self.read(move |connection| Ok(ProviderJobs::sum(&of(connection, &work)?)))
    }

    /// The providers' ids of all running jobs, whoever's they are.
    pub fn running_job_ids(&self) -> Pending<Vec<String>> {
        self.read(|connection| {
            let stages =
                connection.all("SELECT stage FROM provider_jobs", params![], |row| sql::json(row, 0))?;
            let id = |stage| if let Some(JobStage::Running { id, .. }) = stage { Some(id) } else { None };
            Ok(stages.into_iter().filter_map(id).collect())
        })
    }

    /// Moves some of the tickets of `work` in `queue` to the job `label`, which it enters if need be, and returns their
    /// requests. The job stays within `limits` of requests and bytes, where a request takes `overhead` beyond its own
    /// size, except that its first request may be of any size.
    pub fn fill_job(
        &self,
        work: RunId,
        (queue, label): (String, String),
        limits: (u32, u64),
        overhead: u64,
    ) -> Pending<Vec<String>> {
        self.write(move |connection| {
            connection.send(
                "INSERT INTO provider_jobs (label, work, queue, stage, requests, finished, bytes, at_us, is_cancelled)
                 VALUES ($1, $2, $3, $4, 0, 0, 0, $5, $6) ON CONFLICT DO NOTHING",
                params![label, work.as_str(), queue, stage_text(&JobStage::Preparing)?, connection.stamp(), false],
            )?;
            let size = "SELECT requests, bytes FROM provider_jobs WHERE label = $1";
            let size = connection.one(size, params![label], |row| Ok((row.get::<u32>(0)?, sql::unsigned(row, 1)?)))?;
            let ((mut requests, mut bytes), (top, (after, before))) = (size.unwrap_or_default(), (work.as_str(), sql::descendants(&work)));
            let head = format!("SELECT t.run, size {QUEUED} AND {IN_SPAN} ORDER BY t.run LIMIT $5");
            let page = PAGE.min(limits.0.saturating_sub(requests));
            let head = connection.all(&head, params![top, after, before, queue, page], |row| {
                Ok((row.get::<String>(0)?, sql::unsigned(row, 1)? + overhead))
            })?;
            let (mut bodies, page_end) = (Vec::new(), bytes + sql::PAGE_BYTES as u64);
            for (run, size) in head {
                if bytes >= page_end || (requests > 0 && bytes + size > limits.1) {
                    break;
                }
                let send = "UPDATE tickets SET state = 'sent', job = $2, line = $3 WHERE run = $1 AND state = 'queued'
                            RETURNING body";
                if let Some(body) = connection.value(send, params![run, label, requests])? {
                    bodies.push(body);
                    (requests, bytes) = (requests + 1, bytes + size);
                }
            }
            let grow = "UPDATE provider_jobs SET requests = $2, bytes = $3 WHERE label = $1";
            connection.send(grow, params![label, requests, sql::signed(bytes)]).map(|()| bodies)
        })
    }

    /// Records that the job `label` has reached `stage`.
    pub fn advance_job(&self, label: String, stage: JobStage) -> Pending<()> {
        self.write(move |connection| {
            let advance = "UPDATE provider_jobs SET stage = $2, at_us = $3 WHERE label = $1";
            connection.send(advance, params![label, stage_text(&stage)?, connection.stamp()])
        })
    }

    /// Records how many requests of the job `label` the provider says it has finished.
    pub fn put_job_progress(&self, label: String, finished: u64) -> Pending<()> {
        self.write(move |connection| {
            connection.send(
                "UPDATE provider_jobs SET finished = $2 WHERE label = $1",
                params![label, sql::signed(finished)],
            )
        })
    }

    /// Takes the tickets with these numbers out of the job `label`. One that has left it already is passed over.
    pub fn resolve_tickets(&self, label: String, resolutions: Vec<(u32, Resolution)>) -> Pending<()> {
        self.write(move |connection| {
            connection.lock(&label)?;
            resolutions
                .iter()
                .try_for_each(|(line, resolution)| resolve(connection, &label, *line, resolution))
        })
    }

    /// Takes some of the tickets that are left in the job `label` out of it, and says whether there were any.
    pub fn resolve_rest(&self, label: String, resolution: Resolution) -> Pending<bool> {
        self.write(move |connection| {
            connection.lock(&label)?;
            let left = "SELECT line FROM tickets WHERE job = $1 LIMIT $2";
            let left: Vec<u32> = connection.all(left, params![label, PAGE], |row| row.get(0))?;
            left.iter().try_for_each(|line| resolve(connection, &label, *line, &resolution))?;
            Ok(!left.is_empty())
        })
    }

    /// Forgets a job that is over, once its files are deleted.
    pub fn forget_job(&self, label: String) -> Pending<()> {
        self.write(move |connection| {
            connection.send("DELETE FROM provider_jobs WHERE label = $1", params![label])
        })
    }
}

fn resolve(connection: &Connection, label: &str, line: u32, resolution: &Resolution) -> Result<(), Fault> {
    let ticket =
        "SELECT t.run, tokens, nanos, sends, status FROM tickets t LEFT JOIN states s ON s.run = t.run
                  WHERE job = $1 AND line = $2";
    let ticket = connection.one(ticket, params![label, line], |row| {
        let is_running = sql::text(row, 4)? == Some("running");
        Ok((sql::run_id(row, 0)?, tickets::reservation(row, 1)?, row.get::<u32>(3)?, is_running))
    })?;
    let Some((run, reserved, sends, is_running)) = ticket else { return Ok(()) };
    let (state, outcome, sends) = match resolution {
        Resolution::Return(outcome) => ("returned", Some(outcome), sends),
        _ if !is_running => {
            tickets::withdraw(connection, &run, reserved)?;
            return signals::wake(connection, &run);
        }
        Resolution::Refuse(outcome) => ("refused", Some(outcome), sends),
        Resolution::Retry(most, outcome) if sends + 1 >= *most => ("returned", Some(outcome), sends),
        Resolution::Retry(..) => ("queued", None, sends + 1),
        Resolution::Requeue => ("queued", None, sends),
    };
    connection.send(
        "UPDATE tickets SET state = $2, body = coalesce($3, body), sends = $4, at_us = $5, job = NULL, line = NULL
         WHERE run = $1",
        params![run.as_str(), state, outcome, sends, connection.stamp()],
    )?;
    if outcome.is_some() { signals::wake(connection, &run) } else { Ok(()) }
}

pub(crate) fn of(connection: &Connection, id: &RunId) -> Result<Vec<ProviderJob>, Fault> {
    // A child's tickets are in the jobs of its run, and a row's in those of its batch.
    let jobs = "SELECT label, queue, stage, requests, finished, bytes, at_us, is_cancelled FROM provider_jobs
                WHERE work IN ($1, $4, $5) OR (work > $2 AND work < $3) ORDER BY label";
    let ((after, before), root, batch) = (sql::descendants(id), id.root(), id.batch());
    let batch = batch.as_ref().map_or("", |batch| batch.as_str());
    connection.all(jobs, params![id.as_str(), after, before, root.as_str(), batch], |row| {
        Ok(ProviderJob {
            label: row.get(0)?,
            queue: row.get(1)?,
            stage: serde_json::from_str(sql::text(row, 2)?.unwrap_or_default())?,
            requests: row.get(3)?,
            finished: sql::unsigned(row, 4)?,
            bytes: sql::unsigned(row, 5)?,
            since: sql::time(row.get(6)?),
            is_cancelled: row.get(7)?,
        })
    })
}

/// Marks as cancelled the jobs that hold tickets of the tree or batch `id`, and none that anyone else waits for.
pub(crate) fn cancel(connection: &Connection, id: &RunId) -> Result<(), Fault> {
    let (after, before) = sql::descendants(id);
    let wanted = format!(
        "SELECT 1 FROM tickets t CROSS JOIN states s
         WHERE t.job = $4 AND NOT ({IN_SPAN}) AND s.run = t.run AND s.status = 'running' LIMIT 1"
    );
    let own = format!("SELECT 1 FROM tickets t WHERE t.job = $4 AND {IN_SPAN} LIMIT 1");
    for ProviderJob { label, .. } in of(connection, id)? {
        let exists = |ticket| connection.exists(ticket, params![id.as_str(), after, before, label]);
        if exists(&own)? && !exists(&wanted)? {
            connection
                .send("UPDATE provider_jobs SET is_cancelled = TRUE WHERE label = $1", params![label])?;
        }
    }
    Ok(())
}

/// The jobs that the tree or batch `id` waits for, in words, if it has tickets in any.
pub(crate) fn describe(connection: &Connection, id: &RunId) -> Result<Option<String>, Fault> {
    match ProviderJobs::sum(&of(connection, id)?).pop() {
        Some(jobs) if tickets::exist(connection, id)? => Ok(Some(jobs.to_string())),
        _ => Ok(None),
    }
}

fn stage_text(stage: &JobStage) -> Result<String, Fault> {
    Ok(serde_json::to_string(stage)?)
}
