//! Anthropic's Message Batches API. A job is created from one JSON document, and has no label.

use async_trait::async_trait;
use convoke_domain::text;
use http::{Method, header};
use reqwest::Response;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{AnthropicModel, reply, request};
use crate::{
    Completion, ModelError, Request,
    batch::{BatchApi, Framing, JobFile, JobLimits, JobState, LineOutcome, Listed, Mark, Page},
    http::{Endpoint, Fault},
    lenient::count,
    turns::Draft,
};

const LIMITS: JobLimits = JobLimits { requests: 100_000, bytes: 256_000_000 };

#[derive(Deserialize)]
struct Line {
    custom_id: String,
    result: LineResult,
}

#[derive(Deserialize)]
struct LineResult {
    #[serde(rename = "type")]
    kind: String,
    message: Option<Box<RawValue>>,
    #[serde(default)]
    error: Value,
}

impl AnthropicModel {
    fn batches(&self, method: Method, rest: &[&str]) -> reqwest::RequestBuilder {
        self.0.request(method, self.0.url(["messages", "batches"].into_iter().chain(rest.iter().copied())))
    }
}

#[async_trait]
impl BatchApi for AnthropicModel {
    fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    fn limits(&self) -> JobLimits {
        LIMITS
    }

    fn framing(&self) -> Framing {
        let lines = Framing::lines(r#"{"custom_id":""#, r#""params":"#);
        Framing { opening: r#"{"requests":["#, separator: ",", closing: "]}", ..lines }
    }

    fn encode(&self, request: &Request) -> Result<String, ModelError> {
        self.0.endpoint.encode(&request::body(request, &self.origin(request))?.0, request)
    }

    fn decode(&self, request: &Request, message: &str) -> Result<Completion, ModelError> {
        let (origin, draft) = (self.origin(request), Draft::new(request.prompt.messages.len()));
        let (_, prefix) = request::body(request, &origin)?;
        reply::read(&self.0.endpoint.parse(message.as_bytes())?, draft, &self.0.endpoint, &origin, prefix)
    }

    async fn upload(&self, _: &JobFile) -> Result<Option<String>, ModelError> {
        Ok(None)
    }

    async fn create(&self, file: &JobFile, _: Option<&str>) -> Result<String, ModelError> {
        let post = self.batches(Method::POST, &[]).header(header::CONTENT_TYPE, "application/json");
        let post = post.header(header::CONTENT_LENGTH, file.bytes()).body(file.body().await?);
        self.0.endpoint.id_in(&self.0.call(post).await?["id"])
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page, ModelError> {
        let query = Vec::from_iter([("limit", "100")].into_iter().chain(cursor.map(|id| ("after_id", id))));
        let page = self.0.call(self.batches(Method::GET, &[]).query(&query)).await?;
        let listed = |job: &Value| {
            let counts = job["request_counts"].as_object().into_iter().flatten();
            Listed {
                id: text::of_value(&job["id"]).into_owned(),
                mark: Mark::Size(counts.map(|(_, requests)| count(requests)).fold(0, u64::saturating_add)),
                created: job["created_at"].as_str().and_then(|time| time.parse().ok()),
            }
        };
        let jobs: Vec<_> = self.0.endpoint.list_in(&page["data"])?.iter().map(listed).collect();
        Ok(Page { next: jobs.last().filter(|_| page["has_more"] == true).map(|job| job.id.clone()), jobs })
    }

    async fn poll(&self, id: &str) -> Result<JobState, ModelError> {
        let job = self.0.call(self.batches(Method::GET, &[id])).await?;
        let counts = &job["request_counts"];
        Ok(match job["processing_status"] == "ended" {
            // Every request has a line, also one that was not run.
            true => JobState::Ended {
                sources: vec![id.to_owned()],
                is_complete: true,
                is_cancelled: !job["cancel_initiated_at"].is_null(),
            },
            false => JobState::Running {
                finished: count(&counts["succeeded"]).saturating_add(count(&counts["errored"])),
            },
        })
    }

    /// The job's own `results_url` is not followed, since the key may go only to the base URL.
    async fn download(&self, job: &str) -> Result<Response, ModelError> {
        self.0.send(self.batches(Method::GET, &[job, "results"])).await
    }

    fn read_line(&self, line: &str) -> Option<(String, LineOutcome)> {
        let Line { custom_id, result } = serde_json::from_str(line).ok()?;
        let outcome = match result.kind.as_str() {
            "succeeded" => LineOutcome::Reply(result.message?),
            "expired" | "canceled" => LineOutcome::NotRun,
            _ => {
                let error = result.error.get("error").unwrap_or(&result.error);
                LineOutcome::Failed(self.0.endpoint.refused(&Fault::of_json(status_of(error), error)))
            }
        };
        Some((custom_id, outcome))
    }

    async fn cancel(&self, job: &str) -> Result<(), ModelError> {
        self.0
            .call(self.batches(Method::POST, &[job, "cancel"]).header(header::CONTENT_LENGTH, 0))
            .await
            .map(drop)
    }

    /// Results are part of their job, which is left for the account's owner to see.
    async fn delete(&self, _: &str) -> Result<(), ModelError> {
        Ok(())
    }
}

/// The status that a direct call would have had.
fn status_of(error: &Value) -> u16 {
    match error["type"].as_str().unwrap_or_default() {
        "invalid_request_error" => 400,
        "authentication_error" => 401,
        "billing_error" => 402,
        "permission_error" => 403,
        "not_found_error" => 404,
        "request_too_large" => 413,
        "rate_limit_error" => 429,
        _ => 500,
    }
}
