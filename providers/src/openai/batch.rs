//! OpenAI's batch API, for Chat Completions and Responses alike: a file is uploaded, and a job refers to it.

use std::sync::Arc;

use async_openai::{
    error::OpenAIError,
    traits::{AsyncTryFrom, RequestOptionsBuilder},
};
use async_trait::async_trait;
use convoke_domain::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::{
    Response,
    multipart::{Form, Part},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Api, Cache, Markers, OpenAi};
use crate::{
    Completion, ModelError, Request,
    batch::{BatchApi, Framing, JobFile, JobLimits, JobState, LineOutcome, Listed, Mark, Page, Refusal},
    http::{Endpoint, Fault},
    lenient::{count, lenient, says_something},
};

const LIMITS: JobLimits = JobLimits { requests: 50_000, bytes: 200_000_000 };
/// The key of a job's label in its `metadata`.
const LABEL: &str = "convoke_job";

/// One of the two wire formats, without its sending.
pub(crate) trait WireFormat: Send + Sync {
    const API: Api;

    fn server(&self) -> &OpenAi;

    fn cache(&self) -> &Cache;

    fn encode(&self, request: &Request, markers: Markers) -> Result<String, ModelError>;

    fn decode(&self, request: &Request, reply: &str) -> Result<Completion, ModelError>;
}

pub(crate) struct Batches<Wire>(pub(crate) Arc<Wire>);

/// The library wants a form that it can build again for a retry, which its transport here never makes.
#[derive(Clone)]
struct Upload(Arc<Mutex<Option<Form>>>);

impl AsyncTryFrom<Upload> for Form {
    type Error = OpenAIError;

    async fn try_from(upload: Upload) -> Result<Self, OpenAIError> {
        upload.0.lock().take().ok_or_else(|| OpenAIError::InvalidArgument("a file is sent only once".into()))
    }
}

#[derive(Deserialize)]
struct Line {
    custom_id: String,
    response: Option<LineResponse>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct LineResponse {
    #[serde(default, deserialize_with = "lenient")]
    status_code: Option<u16>,
    body: Option<Box<RawValue>>,
}

impl<Wire: WireFormat> Batches<Wire> {
    const PATH: &str = match Wire::API {
        Api::Chat => "/v1/chat/completions",
        Api::Responses => "/v1/responses",
    };

    /// Why a job failed its validation. An error with a `line` is about that request alone.
    fn refusal(&self, errors: &[Value]) -> Refusal {
        let error = |error: &Value| self.endpoint().refused(&Fault::of_json(400, error));
        let of_line =
            |fault: &Value| Some((count(&fault["line"]).checked_sub(1)?.try_into().ok()?, error(fault)));
        let of_lines = errors.iter().map(|fault| of_line(fault).filter(|(_, error)| !error.stops_batch()));
        match (of_lines.collect::<Option<Vec<_>>>(), errors.first()) {
            (_, Some(first)) if first["code"] == "token_limit_exceeded" => match Refusal::of(error(first)) {
                full @ Refusal::QueueFull { .. } => full,
                _ => Refusal::QueueFull { capacity: None },
            },
            (_, Some(first)) if first["code"] == "maximum_requests_exceeded" => {
                Refusal::TooLarge(error(first))
            }
            (Some(lines), Some(_)) => Refusal::Requests(lines),
            (None, Some(first)) => Refusal::of(error(first)),
            (_, None) => Refusal::of(self.endpoint().refused(&Fault::new(500, "the job failed".to_owned()))),
        }
    }
}

#[async_trait]
impl<Wire: WireFormat> BatchApi for Batches<Wire> {
    fn endpoint(&self) -> &Endpoint {
        self.0.server().endpoint()
    }

    fn limits(&self) -> JobLimits {
        LIMITS
    }

    fn framing(&self) -> Framing {
        Framing::lines(r#"{"custom_id":""#, &format!(r#""method":"POST","url":"{}","body":"#, Self::PATH))
    }

    fn encode(&self, request: &Request) -> Result<String, ModelError> {
        self.0.encode(request, self.0.cache().markers(request))
    }

    fn decode(&self, request: &Request, reply: &str) -> Result<Completion, ModelError> {
        self.0.decode(request, reply)
    }

    fn adapts_to(&self, error: &ModelError) -> bool {
        self.0.cache().gives_up_markers(error)
    }

    async fn upload(&self, file: &JobFile) -> Result<Option<String>, ModelError> {
        let part =
            Part::stream_with_length(file.body().await?, file.bytes()).file_name(file_name(file.label()));
        let form =
            Upload(Arc::new(Mutex::new(Some(Form::new().text("purpose", "batch").part("file", part)))));
        let stored =
            self.0.server().call(|client| async move { client.files().create_byot(form).await }).await?;
        self.endpoint().id_in(&stored["id"]).map(Some)
    }

    async fn create(&self, file: &JobFile, upload: Option<&str>) -> Result<String, ModelError> {
        let job = json!({
            "input_file_id": upload,
            "endpoint": Self::PATH,
            "completion_window": "24h",
            "metadata": { LABEL: file.label() },
        });
        let job =
            self.0.server().call(|client| async move { client.batches().create_byot(job).await }).await?;
        self.endpoint().id_in(&job["id"])
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page, ModelError> {
        let query = Vec::from_iter([("limit", "100")].into_iter().chain(cursor.map(|id| ("after", id))));
        let page =
            self.0.server().call(|client| async move { client.batches().query(&query)?.list_byot().await });
        let page = page.await?;
        let listed = |job: &Value| Listed {
            id: text::of_value(&job["id"]).into_owned(),
            mark: Mark::Label(job["metadata"][LABEL].as_str().unwrap_or_default().to_owned()),
            created: job["created_at"].as_i64().and_then(|second| Timestamp::from_second(second).ok()),
        };
        let jobs: Vec<_> = self.endpoint().list_in(&page["data"])?.iter().map(listed).collect();
        Ok(Page { next: jobs.last().filter(|_| page["has_more"] == true).map(|job| job.id.clone()), jobs })
    }

    async fn poll(&self, job: &str) -> Result<JobState, ModelError> {
        let job =
            self.0.server().call(|client| async move { client.batches().retrieve_byot(job).await }).await?;
        let files = ["output_file_id", "error_file_id"].iter().filter_map(|field| job[field].as_str());
        let sources: Vec<_> = files.filter(|id| !id.is_empty()).map(str::to_owned).collect();
        Ok(match job["status"].as_str().unwrap_or_default() {
            "failed" if sources.is_empty() => {
                JobState::Refused(self.refusal(job["errors"]["data"].as_array().map_or(&[], Vec::as_slice)))
            }
            status @ ("completed" | "failed" | "expired" | "cancelled") => JobState::Ended {
                sources,
                is_complete: status == "completed",
                is_cancelled: status == "cancelled",
            },
            _ => {
                let counts = &job["request_counts"];
                JobState::Running {
                    finished: count(&counts["completed"]).saturating_add(count(&counts["failed"])),
                }
            }
        })
    }

    async fn download(&self, source: &str) -> Result<Response, ModelError> {
        self.0.server().download(&format!("/files/{source}/content")).await
    }

    fn read_line(&self, line: &str) -> Option<(String, LineOutcome)> {
        let Line { custom_id, response, error } = serde_json::from_str(line).ok()?;
        let failed = |fault| LineOutcome::Failed(self.endpoint().refused(&fault));
        let outcome = match response.and_then(|response| Some((response.status_code, response.body?))) {
            _ if error["code"] == "batch_expired" || error["code"] == "batch_cancelled" => {
                LineOutcome::NotRun
            }
            Some((Some(status @ 300..), body)) => failed(Fault::of_body(status, body.get().as_bytes())),
            Some((_, body)) => LineOutcome::Reply(body),
            None if says_something(&error) => failed(Fault::of_json(200, &error)),
            None => return None,
        };
        Some((custom_id, outcome))
    }

    async fn cancel(&self, job: &str) -> Result<(), ModelError> {
        self.0.server().call(|client| async move { client.batches().cancel_byot(job).await }).await.map(drop)
    }

    async fn delete(&self, file: &str) -> Result<(), ModelError> {
        self.0.server().call(|client| async move { client.files().delete_byot(file).await }).await.map(drop)
    }

    async fn uploads_of(&self, label: &str) -> Result<Vec<String>, ModelError> {
        let query = [("purpose", "batch")];
        let files =
            self.0.server().call(|client| async move { client.files().query(&query)?.list_byot().await });
        let (files, name) = (files.await?, file_name(label));
        let named = self.endpoint().list_in(&files["data"])?.iter().filter(|file| file["filename"] == name);
        named.map(|file| self.endpoint().id_in(&file["id"])).collect()
    }
}

fn file_name(label: &str) -> String {
    format!("convoke-{label}.jsonl")
}
