//! The handle on one model's jobs: every call to the batch API, within a time limit.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use convoke_domain::ProviderSettings;

use super::{BatchApi, JobFile, JobLimits, JobState, Mark, ResultLines};
use crate::{ErrorKind, ModelError};

const PATIENCE: Duration = Duration::from_secs(120);
/// The slowest upload that is waited for.
const LEAST_BYTES_A_SECOND: u64 = 50_000;
/// How far this machine's clock and the provider's may differ.
const CLOCK_SKEW: Duration = Duration::from_hours(1);
const MOST_PAGES: usize = 1000;
const FIRST_POLL: Duration = Duration::from_secs(5);
const SLOWEST_POLL: Duration = Duration::from_secs(60);

/// One model's jobs at its provider's batch API.
#[derive(Clone)]
pub struct BatchQueue {
    name: Arc<str>,
    pub(crate) api: Arc<dyn BatchApi>,
    pub(super) provider: Arc<ProviderSettings>,
}

/// Whether a job whose creation was interrupted exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Search {
    /// It does, with this id.
    Found(String),
    /// A running job may be it. Jobs with no label can be told apart only by their results.
    Undecided,
    /// The provider lists no such job.
    Missing,
}

impl BatchQueue {
    pub(crate) fn new(api: Arc<dyn BatchApi>, provider: &ProviderSettings, model: &str) -> Self {
        Self { name: format!("{}/{model}", provider.id).into(), api, provider: Arc::new(provider.clone()) }
    }

    /// `PROVIDER/MODEL`. Requests with the same name can share a job.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The most that the provider takes in one job.
    pub fn limits(&self) -> JobLimits {
        self.api.limits()
    }

    /// How long to wait before polling a job that has run for `age`.
    pub fn poll_interval(&self, age: Duration) -> Duration {
        self.provider.batch_poll.unwrap_or((age / 4).clamp(FIRST_POLL, SLOWEST_POLL))
    }

    /// How long an outage is waited out before a job can be created.
    pub fn outage_patience(&self) -> Duration {
        self.provider.outage_patience
    }

    /// An empty file for a job. `label` is unique, and is up to 40 letters and digits.
    pub fn file(&self, label: &str) -> Result<JobFile, ModelError> {
        JobFile::new(label, self.api.framing())
    }

    /// Stores `file` at the provider and returns its id, unless jobs are created without one. This buys nothing.
    pub async fn upload(&self, file: &JobFile) -> Result<Option<String>, ModelError> {
        self.within(time_to_send(file), self.api.upload(file)).await.map_err(|error| self.at_creation(error))
    }

    /// Creates a job and returns its id. After an error that [may pass](ModelError::may_pass), it may exist even so.
    pub async fn create(&self, file: &JobFile, upload: Option<&str>) -> Result<String, ModelError> {
        let created = self.within(time_to_send(file), self.api.create(file, upload)).await;
        created.map_err(|error| self.at_creation(error))
    }

    /// Looks for the job with this label and number of requests, whose creation began at `since`. The jobs in
    /// `others` are known not to be it.
    pub async fn search(
        &self,
        label: &str,
        requests: u32,
        since: SystemTime,
        others: &[String],
    ) -> Result<Search, ModelError> {
        let since = since.duration_since(UNIX_EPOCH).unwrap_or_default();
        let earliest = since.saturating_sub(CLOCK_SKEW).as_secs().cast_signed();
        let (mut cursor, mut outcome) = (None, Search::Missing);
        for _ in 0..MOST_PAGES {
            let page = self.within(PATIENCE, self.api.list(cursor.as_deref())).await?;
            for job in page.jobs {
                if job.created.is_some_and(|created| created.as_second() < earliest) {
                    return Ok(outcome);
                }
                let is_it = match job.mark {
                    Mark::Label(its) => Some(its == label),
                    Mark::Size(size) if [0, requests.into()].contains(&size) && !others.contains(&job.id) => {
                        self.has_results_of(&job.id, label).await?
                    }
                    Mark::Size(_) => Some(false),
                };
                match is_it {
                    Some(true) => return Ok(Search::Found(job.id)),
                    Some(false) => {}
                    None => outcome = Search::Undecided,
                }
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(outcome);
            }
        }
        Err(self.api.endpoint().error(ErrorKind::Other, "lists more jobs than can be searched"))
    }

    /// Where the job with this id stands.
    pub async fn poll(&self, job: &str) -> Result<JobState, ModelError> {
        self.within(PATIENCE, self.api.poll(job)).await
    }

    /// The results in one of the sources of [`JobState::Ended`].
    pub async fn results(&self, source: &str) -> Result<ResultLines<'_>, ModelError> {
        Ok(ResultLines::new(self, self.within(PATIENCE, self.api.download(source)).await?))
    }

    /// Asks for a job to be cancelled. It ends some minutes later.
    pub async fn cancel(&self, job: &str) -> Result<(), ModelError> {
        self.within(PATIENCE, self.api.cancel(job)).await
    }

    /// Deletes an upload or a source of results, unless it is gone already.
    pub async fn delete(&self, file: &str) -> Result<(), ModelError> {
        match self.within(PATIENCE, self.api.delete(file)).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// The uploads for the job with this label, after an upload that was interrupted.
    pub async fn uploads_of(&self, label: &str) -> Result<Vec<String>, ModelError> {
        self.within(PATIENCE, self.api.uploads_of(label)).await
    }

    /// `None` while the job runs.
    async fn has_results_of(&self, job: &str, label: &str) -> Result<Option<bool>, ModelError> {
        match self.poll(job).await? {
            JobState::Running { .. } => Ok(None),
            JobState::Ended { ref sources, .. } if let Some(source) = sources.first() => {
                self.results(source).await?.are_of(label).await.map(Some)
            }
            _ => Ok(Some(false)),
        }
    }

    fn at_creation(&self, error: ModelError) -> ModelError {
        match error.kind() {
            ErrorKind::NotFound => error.noting("the batch tier needs a server that has a batch API"),
            _ => error,
        }
    }

    async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, ModelError>>,
    ) -> Result<T, ModelError> {
        tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
            let did = format_args!("gave no reply from its batch API within {limit:?}");
            Err(self.api.endpoint().error(ErrorKind::Timeout, did))
        })
    }
}

fn time_to_send(file: &JobFile) -> Duration {
    PATIENCE + Duration::from_secs(file.bytes() / LEAST_BYTES_A_SECOND)
}

impl fmt::Debug for BatchQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BatchQueue").field(&self.name).finish()
    }
}
