//! Gathering queued tickets into jobs.

use std::time::Duration;

use convoke_domain::RunId;
use convoke_loom::{JobStage, ProviderJob, Resolution};
use convoke_providers::{
    ErrorKind, ModelError,
    batch::{JobFile, Refusal},
};
use tokio::time::Instant;

use super::{
    Failure,
    lane::{Lane, Streak, Watch},
};

/// How long a ticket waits for entities that are still at work to join its round.
const LINGER: Duration = Duration::from_mins(5);

impl Lane {
    /// Creates a job if one is due, and says whether it tried. Once the work `is_idle`, no more tickets will come for
    /// this round.
    pub(super) async fn submit(&mut self, is_idle: bool) -> Result<bool, Failure> {
        let room = self.room.for_next_job(self.running().map(|job| job.bytes).sum());
        let Some(room) = room.filter(|_| Instant::now() >= self.paused_until) else { return Ok(false) };
        let limits = self.queue.limits();
        let (requests, bytes) = (limits.requests, limits.bytes.min(room));
        let backlog = self.loom.backlog(self.work.clone(), self.queue.name().to_owned(), requests).await?;
        let Some(backlog) = backlog else {
            self.create_failures = Streak::default();
            return Ok(false);
        };
        let is_full = backlog.requests >= requests.into()
            || backlog.bytes + backlog.requests * JobFile::OVERHEAD >= bytes;
        if !(is_idle || is_full || backlog.since + LINGER <= self.loom.now()) {
            return Ok(false);
        }
        let label = RunId::generate().to_string();
        let file = self.fill(&label, (requests, bytes)).await?;
        self.reload().await?;
        let Some(job) = self.jobs.iter().find(|job| job.label == label).cloned() else { return Ok(true) };
        match file.requests() {
            0 => self.end(&job, Resolution::Requeue, Vec::new()).await?,
            _ => self.create(&job, &file).await?,
        }
        Ok(true)
    }

    async fn fill(&self, label: &str, limits: (u32, u64)) -> Result<JobFile, Failure> {
        let mut file = self.queue.file(label)?;
        loop {
            let job = (self.queue.name().to_owned(), label.to_owned());
            let bodies = self.loom.fill_job(self.work.clone(), job, limits, JobFile::OVERHEAD).await?;
            if bodies.is_empty() {
                file.close().await?;
                return Ok(file);
            }
            file.extend(&bodies).await?;
        }
    }

    async fn create(&mut self, job: &ProviderJob, file: &JobFile) -> Result<(), Failure> {
        let upload = match self.queue.upload(file).await {
            Ok(upload) => upload,
            Err(error) => return self.not_created(job, error, None).await,
        };
        // On disk first: after a crash from here on, the job is looked for.
        self.advance(&job.label, JobStage::Creating { upload: upload.clone() }).await?;
        self.loom.sync().await?;
        let created = self.queue.create(file, upload.as_deref()).await;
        let first_poll = Instant::now() + self.queue.poll_interval(Duration::ZERO);
        self.watches.insert(job.label.clone(), Watch::due_at(first_poll));
        match created {
            Ok(id) => {
                tracing::info!(job = id, queue = self.queue.name(), requests = job.requests, "created a job");
                (self.has_answered, self.create_failures) = (true, Streak::default());
                Ok(self.advance(&job.label, JobStage::Running { id, upload }).await?)
            }
            Err(error) if may_have_been_created(&error) => self.pause_after(error),
            Err(error) => self.not_created(job, error, upload).await,
        }
    }

    async fn not_created(
        &mut self,
        job: &ProviderJob,
        error: ModelError,
        upload: Option<String>,
    ) -> Result<(), Failure> {
        match Refusal::of(error) {
            Refusal::Fault(error) => {
                self.end(job, Resolution::Requeue, upload.into_iter().collect()).await?;
                self.pause_after(error)
            }
            refusal => self.refused(job, refusal, upload).await,
        }
    }

    fn pause_after(&mut self, error: ModelError) -> Result<(), Failure> {
        let patience = self.patience(self.queue.outage_patience());
        self.paused_until =
            Instant::now() + self.queue.poll_interval(self.create_failures.add(error, patience)?);
        Ok(())
    }
}

/// Only an answer that refuses the job, or a connection that was never made, shows that there is none.
fn may_have_been_created(error: &ModelError) -> bool {
    use ErrorKind::{Interrupted, InvalidReply, Other, Server, Timeout};
    matches!(error.kind(), Interrupted | InvalidReply | Other | Server | Timeout)
}
