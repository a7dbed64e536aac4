//! Following jobs to their end, and handing their results to the tickets.

use std::time::Duration;

use convoke_loom::{JobStage, LoomError, ProviderJob, Resolution};
use convoke_providers::{
    Billing, ErrorKind, ModelError,
    batch::{JobState, LineOutcome, Search},
};
use tokio::time::Instant;

use super::{
    Failure,
    lane::{Lane, Streak, Watch, retried, returned},
};

/// How long a provider that can't be reached is polled. Its jobs go on meanwhile, so giving up gains little.
const POLL_PATIENCE: Duration = Duration::from_hours(24);
/// A provider may list a job only some time after its request has arrived: this many polls, and at least this long.
const POLLS_TO_APPEAR: u32 = 6;
const LEAST_TIME_TO_APPEAR: Duration = Duration::from_secs(2);
/// Results are written so many, or so many bytes, at a time.
const PAGE: usize = 500;
const PAGE_BYTES: usize = 1 << 20;

impl Lane {
    /// Reads its jobs afresh, since another process may have cancelled them.
    pub(super) async fn reload(&mut self) -> Result<(), LoomError> {
        self.jobs = self.loom.provider_jobs(self.work.clone()).await?;
        self.jobs.retain(|job| job.queue == self.queue.name());
        self.watches.retain(|label, _| self.jobs.iter().any(|job| job.label == *label));
        Ok(())
    }

    /// Takes each job that is `wanted` and due one step further.
    pub(super) async fn collect(&mut self, wanted: fn(&ProviderJob) -> bool) -> Result<(), Failure> {
        self.reload().await?;
        for job in self.jobs.clone().iter().filter(|job| wanted(job)) {
            let age = self.loom.now().duration_since(job.since).unwrap_or_default();
            let interval = self.queue.poll_interval(age);
            let watch = self.watch(job);
            if watch.due > Instant::now() {
                continue;
            }
            watch.due = Instant::now() + interval;
            match self.step(job).await {
                Ok(()) => self.poll_failures = Streak::default(),
                Err(Failure::Provider(error)) => {
                    let patience = self.patience(POLL_PATIENCE);
                    let lasted = self.poll_failures.add(about(job, error), patience)?;
                    self.watch(job).due = Instant::now() + self.queue.poll_interval(lasted);
                }
                Err(failure) => return Err(failure),
            }
        }
        if self.jobs.is_empty() {
            self.poll_failures = Streak::default();
        }
        Ok(())
    }

    fn watch(&mut self, job: &ProviderJob) -> &mut Watch {
        self.watches.entry(job.label.clone()).or_insert_with(|| Watch::due_at(Instant::now()))
    }

    async fn step(&mut self, job: &ProviderJob) -> Result<(), Failure> {
        match &job.stage {
            // A process stopped before it asked for the job, perhaps halfway through the upload.
            JobStage::Preparing => {
                let uploads = self.queue.uploads_of(&job.label).await.unwrap_or_default();
                Ok(self.end(job, Resolution::Requeue, uploads).await?)
            }
            JobStage::Creating { upload } => self.search(job, upload.clone()).await,
            JobStage::Running { id, upload } => self.poll(job, id, upload.clone()).await,
            JobStage::Over { files } => Ok(self.clean_up(&job.label, files).await?),
        }
    }

    /// Finds out whether a job whose creation was interrupted exists.
    async fn search(&mut self, job: &ProviderJob, upload: Option<String>) -> Result<(), Failure> {
        let others = self.loom.running_job_ids().await?;
        let found = self.queue.search(&job.label, job.requests, job.since, &others).await?;
        let interval = self.queue.poll_interval(Duration::ZERO);
        let has_claim = self.has_claim;
        let watch = self.watch(job);
        let missing_since = watch.missing_since.take().unwrap_or(Instant::now());
        match found {
            Search::Found(id) => {
                self.create_failures = Streak::default();
                self.advance(&job.label, JobStage::Running { id: id.clone(), upload: upload.clone() })
                    .await?;
                self.poll(job, &id, upload).await
            }
            Search::Undecided => Ok(()),
            Search::Missing if !has_claim => Ok(()),
            Search::Missing if missing_since.elapsed() < time_to_appear(interval) => {
                (watch.missing_since, watch.due) =
                    (Some(missing_since), Instant::now() + interval.min(time_to_appear(interval)));
                Ok(())
            }
            Search::Missing => Ok(self.end(job, Resolution::Requeue, upload.into_iter().collect()).await?),
        }
    }

    async fn poll(&mut self, job: &ProviderJob, id: &str, upload: Option<String>) -> Result<(), Failure> {
        let state = match self.queue.poll(id).await {
            Err(error) if job.is_cancelled && error.kind() == ErrorKind::NotFound => {
                return Ok(self.end(job, Resolution::Requeue, upload.into_iter().collect()).await?);
            }
            state => state?,
        };
        self.has_answered = true;
        match state {
            JobState::Running { finished } => {
                if finished != job.finished {
                    self.loom.put_job_progress(job.label.clone(), finished).await?;
                }
                if job.is_cancelled && !self.watch(job).was_asked_to_cancel {
                    self.cancel(job, id).await?;
                }
                Ok(())
            }
            JobState::Refused(refusal) => self.refused(job, refusal, upload).await,
            JobState::Ended { sources, is_complete, is_cancelled } => {
                let not_run = match (job.is_cancelled, is_cancelled) {
                    (true, _) => Resolution::Requeue,
                    // To send it again would defy whoever cancelled it.
                    (false, true) => {
                        returned(self.error(id, "was cancelled at the provider").stopping_batch())
                    }
                    (false, false) => retried(self.error(id, "expired before the call was run")),
                };
                for source in &sources {
                    match self.deliver(job, source, &not_run).await {
                        Err(Failure::Provider(error))
                            if job.is_cancelled && error.kind() == ErrorKind::NotFound => {}
                        delivered => delivered?,
                    }
                }
                let lost = self.error(id, "has no result for the call").with_billing(Billing::Unknown);
                self.room.ran(job.bytes);
                self.full_since = None;
                let files = upload.into_iter().chain(sources).collect();
                Ok(self.end(job, if is_complete { returned(lost) } else { not_run }, files).await?)
            }
        }
    }

    async fn cancel(&mut self, job: &ProviderJob, id: &str) -> Result<(), ModelError> {
        match self.queue.cancel(id).await {
            // A job that has just ended, or is being cancelled already, refuses.
            Err(error)
                if error.kind() != ErrorKind::InvalidRequest && !error.to_string().contains("HTTP 409") =>
            {
                return Err(error);
            }
            _ => self.watch(job).was_asked_to_cancel = true,
        }
        self.watch(job).due =
            Instant::now() + self.queue.poll_interval(Duration::ZERO).min(Duration::from_secs(1));
        Ok(())
    }

    /// Hands the results in `source` to their tickets. To do so again after a crash changes nothing.
    async fn deliver(&self, job: &ProviderJob, source: &str, not_run: &Resolution) -> Result<(), Failure> {
        let (mut lines, mut page, mut bytes) = (self.queue.results(source).await?, Vec::new(), 0);
        while let Some((number, outcome)) = lines.next(&job.label).await? {
            let resolution = match outcome {
                LineOutcome::Failed(error) => returned(error),
                reply => reply.to_stored().map_or_else(|| not_run.clone(), Resolution::Return),
            };
            bytes += if let Resolution::Return(outcome) = &resolution { outcome.len() } else { 0 };
            page.push((number, resolution));
            if page.len() == PAGE || bytes >= PAGE_BYTES {
                self.loom.resolve_tickets(job.label.clone(), std::mem::take(&mut page)).await?;
                bytes = 0;
            }
        }
        Ok(self.loom.resolve_tickets(job.label.clone(), page).await?)
    }

    fn error(&self, id: &str, what: &str) -> ModelError {
        ModelError::new(ErrorKind::Other, format!("the job {id} of {} {what}", self.queue.name()))
    }
}

fn time_to_appear(poll_interval: Duration) -> Duration {
    poll_interval.saturating_mul(POLLS_TO_APPEAR).clamp(LEAST_TIME_TO_APPEAR, Duration::from_secs(30))
}

/// A job that the provider does not know may be another account's, and still running, so it is not sent again unasked.
fn about(job: &ProviderJob, error: ModelError) -> ModelError {
    match (&job.stage, error.kind()) {
        (JobStage::Running { id, .. }, ErrorKind::NotFound) => ModelError::new(
            ErrorKind::NotFound,
            format!(
                "the job {id} of {} or its results can't be found; use the key that created it, or cancel the work to \
                 give the job up, and start it again",
                job.queue
            ),
        ),
        _ => error,
    }
}
