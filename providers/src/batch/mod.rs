//! Providers' batch APIs, which answer a file of requests within a day, at half the price.
//!
//! A call in the batch tier is not sent. Its client encodes it and [defers](crate::Attempts::defer) it to the
//! caller, who gathers many into a [`JobFile`], takes that through a [`BatchQueue`], and later makes each call again
//! with its [`Returned`] outcome at hand.

mod file;
mod job;
mod lines;
mod outcome;
mod queue;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::Response;

pub(crate) use self::file::Framing;
pub use self::{
    file::JobFile,
    job::{JobLimits, JobState, Refusal},
    lines::ResultLines,
    outcome::{Deferred, LineOutcome, Returned, Terms},
    queue::{BatchQueue, Search},
};
use crate::{Completion, ModelError, Request, http::Endpoint};

/// One model at one provider's batch API: its requests and replies as text, and the jobs that carry them.
#[async_trait]
pub(crate) trait BatchApi: Send + Sync {
    fn endpoint(&self) -> &Endpoint;

    fn limits(&self) -> JobLimits;

    fn framing(&self) -> Framing;

    /// The body that a direct call would send.
    fn encode(&self, request: &Request) -> Result<String, ModelError>;

    /// Reads the body that a direct call would have received.
    fn decode(&self, request: &Request, reply: &str) -> Result<Completion, ModelError>;

    /// Notes `error`, and says whether a request that is encoded afresh will avoid it.
    fn adapts_to(&self, _: &ModelError) -> bool {
        false
    }

    /// Stores `file` at the provider and returns its id, unless jobs are created without one.
    async fn upload(&self, file: &JobFile) -> Result<Option<String>, ModelError>;

    /// Creates the job and returns its id. `upload` is what [`upload`](Self::upload) returned.
    async fn create(&self, file: &JobFile, upload: Option<&str>) -> Result<String, ModelError>;

    /// One page of the account's jobs.
    async fn list(&self, cursor: Option<&str>) -> Result<Page, ModelError>;

    async fn poll(&self, job: &str) -> Result<JobState, ModelError>;

    /// Begins to download one of the sources of [`JobState::Ended`].
    async fn download(&self, source: &str) -> Result<Response, ModelError>;

    /// A line of results: the id that its request had, and what came of it.
    fn read_line(&self, line: &str) -> Option<(String, LineOutcome)>;

    async fn cancel(&self, job: &str) -> Result<(), ModelError>;

    /// Deletes an upload or a source of results.
    async fn delete(&self, file: &str) -> Result<(), ModelError>;

    /// The uploads made for the job with this label.
    async fn uploads_of(&self, _label: &str) -> Result<Vec<String>, ModelError> {
        Ok(Vec::new())
    }
}

pub(crate) struct Page {
    pub(crate) jobs: Vec<Listed>,
    pub(crate) next: Option<String>,
}

pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) mark: Mark,
    /// Given only where the provider promises to list the newest first.
    pub(crate) created: Option<Timestamp>,
}

/// What a listing tells a job by.
pub(crate) enum Mark {
    Label(String),
    /// Only its number of requests, or 0 if that is not known yet.
    Size(u64),
}
