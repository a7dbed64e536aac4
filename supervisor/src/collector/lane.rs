//! The jobs of one run or batch at one queue: what is kept about them between passes, and how they end.

use std::{collections::HashMap, time::Duration};

use convoke_domain::RunId;
use convoke_loom::{JobStage, Loom, LoomError, ProviderJob, Resolution};
use convoke_providers::{
    ErrorKind, ModelError,
    batch::{BatchQueue, LineOutcome, Refusal},
};
use tokio::time::Instant;

use super::{Failure, room::Room};

/// How often a request goes in a job that expires or fails, before it fails itself.
const MOST_SENDS: u32 = 8;
/// How often a call is tried when its error is not likely to pass, or the provider has never answered.
const TRIES: u32 = 4;
/// Twice the time that a provider's jobs have to end.
const QUEUE_PATIENCE: Duration = Duration::from_hours(48);

#[derive(Debug)]
pub(super) struct Lane {
    pub loom: Loom,
    pub work: RunId,
    pub queue: BatchQueue,
    /// Whether a provider that is down is waited for.
    pub is_patient: bool,
    /// Whether this process has the work, so that no other can be creating a job for it.
    pub has_claim: bool,
    /// As the loom had them at the latest pass, and those created since.
    pub jobs: Vec<ProviderJob>,
    /// By label.
    pub watches: HashMap<String, Watch>,
    pub room: Room,
    /// No job is created before this.
    pub paused_until: Instant,
    /// Since when others' jobs have filled the queue.
    pub full_since: Option<Instant>,
    pub has_answered: bool,
    pub poll_failures: Streak,
    pub create_failures: Streak,
    /// Whether a ticket has left a job since this was last cleared.
    pub has_progressed: bool,
}

/// What this process knows of a job beyond the loom.
#[derive(Debug)]
pub(super) struct Watch {
    pub due: Instant,
    /// Since when the provider has not listed a job that may have been created.
    pub missing_since: Option<Instant>,
    pub was_asked_to_cancel: bool,
}

/// Failures in a row: how many, and since when.
#[derive(Debug, Default)]
pub(super) struct Streak(Option<(u32, Instant)>);

impl Watch {
    pub(super) fn due_at(due: Instant) -> Self {
        Self { due, missing_since: None, was_asked_to_cancel: false }
    }
}

impl Streak {
    /// Counts `error`, and returns how long the streak has lasted, or the error if it is not worth another try.
    pub(super) fn add(
        &mut self,
        error: ModelError,
        patience: Option<Duration>,
    ) -> Result<Duration, ModelError> {
        let (count, since) = self.0.get_or_insert((0, Instant::now()));
        *count += 1;
        let may_pass = error.may_pass() || error.kind() == ErrorKind::RateLimited;
        if *count >= TRIES && !(may_pass && patience.is_some_and(|patience| since.elapsed() < patience)) {
            return Err(error);
        }
        if *count == 2 {
            tracing::warn!("{error}; it will be tried again");
        }
        Ok(since.elapsed())
    }

    pub(super) fn is_running(&self) -> bool {
        self.0.is_some()
    }
}

impl Lane {
    pub(super) async fn open(
        loom: &Loom,
        work: &RunId,
        queue: BatchQueue,
        is_patient: bool,
    ) -> Result<Self, LoomError> {
        let key = room_key(work, &queue);
        let note = loom.note(key).await?;
        Ok(Self {
            room: note.and_then(|room| serde_json::from_str(&room).ok()).unwrap_or_default(),
            loom: loom.clone(),
            work: work.clone(),
            queue,
            is_patient,
            has_claim: true,
            jobs: Vec::new(),
            watches: HashMap::new(),
            paused_until: Instant::now(),
            full_since: None,
            has_answered: false,
            poll_failures: Streak::default(),
            create_failures: Streak::default(),
            has_progressed: false,
        })
    }

    /// The jobs that hold tickets.
    pub(super) fn running(&self) -> impl Iterator<Item = &ProviderJob> {
        self.jobs.iter().filter(|job| job.holds_tickets())
    }

    /// Whether a short wait will settle something, so that even a process that is to exit should stay for it.
    pub(super) fn is_unsettled(&self) -> bool {
        self.poll_failures.is_running()
            || self.create_failures.is_running()
            || self.watches.values().any(|watch| watch.missing_since.is_some())
    }

    /// `limit`, if this lane waits out an outage.
    pub(super) fn patience(&self, limit: Duration) -> Option<Duration> {
        (self.is_patient && self.has_answered).then_some(limit)
    }

    pub(super) async fn advance(&mut self, label: &str, stage: JobStage) -> Result<(), LoomError> {
        self.loom.advance_job(label.to_owned(), stage.clone()).await?;
        if let Some(job) = self.jobs.iter_mut().find(|job| job.label == label) {
            (job.stage, job.since) = (stage, self.loom.now());
        }
        Ok(())
    }

    /// Deals with the tickets of a job that will not run, and ends it.
    pub(super) async fn refused(
        &mut self,
        job: &ProviderJob,
        refusal: Refusal,
        upload: Option<String>,
    ) -> Result<(), Failure> {
        let others: u64 =
            self.running().filter(|other| other.label != job.label).map(|other| other.bytes).sum();
        let rest = match refusal {
            Refusal::QueueFull { capacity } => {
                self.queue_was_full(job, others, capacity)?;
                self.create_failures = Streak::default();
                Resolution::Requeue
            }
            Refusal::TooLarge(error) if job.requests == 1 => returned(error),
            Refusal::TooLarge(_) => {
                self.room.was_too_large(job.bytes);
                Resolution::Requeue
            }
            Refusal::Requests(faults) => {
                let retry = faults.first().map_or(Resolution::Requeue, |(_, error)| retried(error.clone()));
                let is_real = faults.iter().any(|(number, _)| *number < job.requests);
                let faults = faults.into_iter().map(|(number, error)| (number, returned(error))).collect();
                self.loom.resolve_tickets(job.label.clone(), faults).await?;
                // Each refusal takes a request out, so this ends, unless the provider names one that is not there.
                if is_real { Resolution::Requeue } else { retry }
            }
            Refusal::Fault(error) => retried(error),
            Refusal::Final(error) => returned(error),
        };
        Ok(self.end(job, rest, upload.into_iter().collect()).await?)
    }

    fn queue_was_full(
        &mut self,
        job: &ProviderJob,
        others: u64,
        capacity: Option<u64>,
    ) -> Result<(), ModelError> {
        let mut waited = Duration::ZERO;
        if others == 0 && job.requests == 1 {
            self.room.forget_queue();
            if self.full_since.is_none() {
                tracing::warn!("other jobs fill the batch queue of {}; waiting for room", self.queue.name());
            }
            waited = self.full_since.get_or_insert(Instant::now()).elapsed();
        } else {
            self.room.was_full(others, job.bytes, capacity);
        }
        if waited > QUEUE_PATIENCE {
            let message = format!("the batch queue of {} has had no room for two days", self.queue.name());
            return Err(ModelError::new(ErrorKind::RateLimited, message));
        }
        // A smaller job is tried at once, and the same job only after a while.
        if others == 0 && job.requests == 1 {
            self.paused_until = Instant::now() + self.queue.poll_interval(waited).max(waited / 4);
        }
        Ok(())
    }

    /// Takes the tickets that are left out of `job`, deletes its `files` at the provider, and forgets it.
    pub(super) async fn end(
        &mut self,
        job: &ProviderJob,
        rest: Resolution,
        files: Vec<String>,
    ) -> Result<(), LoomError> {
        if self.room.is_limited() || self.full_since.is_some() {
            let room = serde_json::json!(self.room).to_string();
            self.loom.put_note(room_key(&self.work, &self.queue), room).await?;
        }
        while self.loom.resolve_rest(job.label.clone(), rest.clone()).await? {}
        self.has_progressed = true;
        self.advance(&job.label, JobStage::Over { files: files.clone() }).await?;
        self.clean_up(&job.label, &files).await
    }

    /// A job whose files can't be deleted now is kept, for the next pass to try again.
    pub(super) async fn clean_up(&mut self, label: &str, files: &[String]) -> Result<(), LoomError> {
        // The provider's copy of the results goes only once the loom's is on disk.
        self.loom.sync().await?;
        for file in files {
            match self.queue.delete(file).await {
                Ok(()) => {}
                Err(error) if error.may_pass() || error.kind() == ErrorKind::RateLimited => return Ok(()),
                Err(error) => tracing::warn!("the file {file} is left at the provider: {error}"),
            }
        }
        self.jobs.retain(|job| job.label != label);
        self.watches.remove(label);
        self.loom.forget_job(label.to_owned()).await
    }
}

/// What becomes of a ticket whose call failed with `error`.
pub(super) fn returned(error: ModelError) -> Resolution {
    if error.stops_batch() { Resolution::Refuse(stored(error)) } else { Resolution::Return(stored(error)) }
}

/// The same, where the call is worth sending again first.
pub(super) fn retried(error: ModelError) -> Resolution {
    let message = format!("{error} (it was sent {MOST_SENDS} times)");
    Resolution::Retry(MOST_SENDS, stored(ModelError::new(ErrorKind::Other, message)))
}

fn stored(error: ModelError) -> String {
    LineOutcome::Failed(error).to_stored().unwrap_or_default()
}

fn room_key(work: &RunId, queue: &BatchQueue) -> String {
    format!("{work} batch queue {}", queue.name())
}
