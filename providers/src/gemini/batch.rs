//! Gemini's batch API. Requests always go as a file, since inline results would come as one document of any size.

use async_trait::async_trait;
use convoke_domain::text;
use http::{Method, header};
use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{GeminiModel, reply::Reader, request};
use crate::{
    Completion, ErrorKind, ModelError, Request,
    batch::{BatchApi, Framing, JobFile, JobLimits, JobState, LineOutcome, Listed, Mark, Page, Refusal},
    http::{Endpoint, Fault},
    lenient::{count, says_something},
};

/// Google states no limit on requests. A job that expires gives no results at all, so none is made very large.
const LIMITS: JobLimits = JobLimits { requests: 50_000, bytes: 2_000_000_000 };

#[derive(Deserialize)]
struct Line {
    key: String,
    response: Option<Box<RawValue>>,
    #[serde(default, alias = "status")]
    error: Value,
}

impl GeminiModel {
    /// A request for the resource `name`, such as `batches/123`.
    fn resource(&self, method: Method, name: &str) -> reqwest::RequestBuilder {
        self.server.request(method, self.server.url(name.split('/')))
    }

    /// `/upload` comes before the API's version.
    fn upload_url(&self) -> Url {
        let mut url = self.server.endpoint.base().clone();
        let (root, version) = url.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        url.set_path(&format!("{root}/upload/{version}/files"));
        url
    }

    fn failure(&self, error: &Value) -> ModelError {
        self.server.endpoint.refused(&Fault::of_json(status_of(error), error))
    }
}

#[async_trait]
impl BatchApi for GeminiModel {
    fn endpoint(&self) -> &Endpoint {
        &self.server.endpoint
    }

    fn limits(&self) -> JobLimits {
        LIMITS
    }

    fn framing(&self) -> Framing {
        Framing::lines(r#"{"key":""#, r#""request":"#)
    }

    fn encode(&self, request: &Request) -> Result<String, ModelError> {
        self.endpoint().encode(&request::body(request, &self.origin), request)
    }

    fn decode(&self, request: &Request, reply: &str) -> Result<Completion, ModelError> {
        let mut reader = Reader::new(self.endpoint(), request);
        reader.take(&self.server.endpoint.parse(reply.as_bytes())?)?;
        reader.finish(&self.origin)
    }

    async fn upload(&self, file: &JobFile) -> Result<Option<String>, ModelError> {
        let mut url = self.upload_url();
        let start = (self.server.request(Method::POST, url.clone()))
            .header("x-goog-upload-protocol", "resumable")
            .header("x-goog-upload-command", "start")
            .header("x-goog-upload-header-content-length", file.bytes())
            .header("x-goog-upload-header-content-type", "application/jsonl")
            .json(&json!({ "file": { "displayName": display_name(file.label()) } }));
        let started = self.server.send(start).await?;
        let session = started.headers().get("x-goog-upload-url").and_then(|url| url.to_str().ok());
        let session = session.and_then(|session| url.join(session).ok());
        let session =
            session.ok_or_else(|| self.endpoint().error(ErrorKind::Server, "gave no URL to upload to"))?;
        // Only the session's query is taken, since the key may go only to the base URL.
        url.query_pairs_mut().extend_pairs(session.query_pairs());
        let send = (self.server.request(Method::POST, url))
            .header("x-goog-upload-command", "upload, finalize")
            .header("x-goog-upload-offset", 0)
            .header(header::CONTENT_LENGTH, file.bytes())
            .body(file.body().await?);
        self.endpoint().id_in(&self.server.call(send).await?["file"]["name"]).map(Some)
    }

    async fn create(&self, file: &JobFile, upload: Option<&str>) -> Result<String, ModelError> {
        let job = json!({ "displayName": display_name(file.label()), "inputConfig": { "fileName": upload } });
        let post = self.server.request(Method::POST, self.url("batchGenerateContent"));
        self.endpoint().id_in(&self.server.call(post.json(&json!({ "batch": job }))).await?["name"])
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page, ModelError> {
        let query =
            Vec::from_iter([("pageSize", "100")].into_iter().chain(cursor.map(|at| ("pageToken", at))));
        let page = self.server.call(self.resource(Method::GET, "batches").query(&query)).await?;
        let listed = |job: &Value| {
            let name = job["metadata"]["displayName"].as_str().unwrap_or_default();
            let label = name.strip_prefix(&display_name("")).unwrap_or_default();
            Listed {
                id: text::of_value(&job["name"]).into_owned(),
                mark: Mark::Label(label.into()),
                created: None,
            }
        };
        Ok(Page {
            // Google leaves an empty list out.
            jobs: page["operations"].as_array().into_iter().flatten().map(listed).collect(),
            next: page["nextPageToken"].as_str().filter(|token| !token.is_empty()).map(str::to_owned),
        })
    }

    async fn uploads_of(&self, label: &str) -> Result<Vec<String>, ModelError> {
        let (name, mut cursor) = (display_name(label), String::new());
        loop {
            let query = Vec::from_iter(
                [("pageSize", "100"), ("pageToken", &cursor)]
                    .into_iter()
                    .filter(|(_, value)| !value.is_empty()),
            );
            let page = self.server.call(self.resource(Method::GET, "files").query(&query)).await?;
            let own = page["files"].as_array().into_iter().flatten().find(|file| file["displayName"] == name);
            match (own, page["nextPageToken"].as_str().filter(|next| !next.is_empty())) {
                (None, Some(next)) => cursor = next.to_owned(),
                _ => return own.iter().map(|file| self.endpoint().id_in(&file["name"])).collect(),
            }
        }
    }

    async fn poll(&self, job: &str) -> Result<JobState, ModelError> {
        let job = self.server.call(self.resource(Method::GET, job)).await?;
        let about = &job["metadata"];
        let file = about["output"]["responsesFile"].as_str().or(job["response"]["responsesFile"].as_str());
        let sources = Vec::from_iter(file.map(str::to_owned));
        Ok(match about["state"].as_str().and_then(|state| state.rsplit('_').next()).unwrap_or_default() {
            "FAILED" if sources.is_empty() => JobState::Refused(Refusal::of(self.failure(&job["error"]))),
            state @ ("SUCCEEDED" | "FAILED" | "EXPIRED" | "CANCELLED") => JobState::Ended {
                sources,
                is_complete: state == "SUCCEEDED",
                is_cancelled: state == "CANCELLED",
            },
            _ => {
                let counted = |name| count(&about["batchStats"][name]);
                JobState::Running {
                    finished: counted("successfulRequestCount").saturating_add(counted("failedRequestCount")),
                }
            }
        })
    }

    async fn download(&self, source: &str) -> Result<Response, ModelError> {
        self.server
            .send(self.resource(Method::GET, &format!("{source}:download")).query(&[("alt", "media")]))
            .await
    }

    fn read_line(&self, line: &str) -> Option<(String, LineOutcome)> {
        let Line { key, response, error } = serde_json::from_str(line).ok()?;
        let failed = || says_something(&error).then(|| LineOutcome::Failed(self.failure(&error)));
        Some((key, response.map(LineOutcome::Reply).or_else(failed)?))
    }

    async fn cancel(&self, job: &str) -> Result<(), ModelError> {
        self.server
            .call(self.resource(Method::POST, &format!("{job}:cancel")).json(&json!({})))
            .await
            .map(drop)
    }

    async fn delete(&self, file: &str) -> Result<(), ModelError> {
        match self.server.send(self.resource(Method::DELETE, file)).await {
            // A file of results is the job's own, and Google may refuse to delete it by itself.
            Err(error) if file.starts_with("files/batch-") && !error.may_pass() => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}

fn display_name(label: &str) -> String {
    format!("convoke-{label}")
}

/// The HTTP status for an error's gRPC code.
fn status_of(error: &Value) -> u16 {
    match count(&error["code"]) {
        3 | 9 | 11 => 400,
        5 => 404,
        7 => 403,
        8 => 429,
        16 => 401,
        status @ 400..600 => status as u16,
        _ => 500,
    }
}
