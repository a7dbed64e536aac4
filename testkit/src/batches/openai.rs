//! OpenAI's files and batches. A job that does not fit is accepted, and then fails.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Account, Answer, Job, JobState, Unfit, download, entries};
use crate::{Request, Response};

pub(super) fn route(
    account: &mut Account,
    request: &Request,
    path: &[&str],
    answer: &Answer,
) -> Option<Response> {
    Some(match (request.method(), path.get(1..)?) {
        ("POST", ["files"]) => {
            let name = str::from_utf8(request.raw()).ok()?.split_once("filename=\"")?.1.split('"').next()?;
            file(&account.upload(name, file_in(request.raw())?))
        }
        ("GET", ["files"]) => Response::json(
            json!({ "data": account.list_files(|id, name| json!({ "id": id, "filename": name })) }),
        ),
        ("GET", ["files", id]) => account.files.get(*id).map(|_| file(id))?,
        ("GET", ["files", id, "content"]) => download(account.files.get(*id)?),
        ("DELETE", ["files", id]) => {
            account.files.remove(*id).map(|_| Response::json(json!({ "deleted": true })))?
        }
        ("POST", ["batches"]) => create(account, request.body())?,
        ("GET", ["batches"]) => Response::json(json!({ "data": account.list(describe), "has_more": false })),
        ("POST", ["batches", id, "cancel"]) => account.cancel(id.parse().ok()?)?,
        ("GET", ["batches", id]) => {
            let number = id.parse().ok()?;
            if let Some(lines) = account.run(number, (request, answer), true, line) {
                account.jobs[number].results = Some(account.store(lines).into());
            }
            Response::json(describe(number, account.jobs.get(number)?))
        }
        _ => return None,
    })
}

fn create(account: &mut Account, job: &Value) -> Option<Response> {
    let requests = entries(account.files.get(job["input_file_id"].as_str()?)?, "custom_id", "body");
    let code = account.fit(requests.len()).err().map(|unfit| match unfit {
        Unfit::TooLarge => "maximum_requests_exceeded",
        Unfit::QueueFull => "token_limit_exceeded",
    });
    let reply = account.accept(job.clone(), requests, describe);
    if let (Some(code), Some(job)) = (code, account.jobs.last_mut()) {
        (job.state, job.requests) = (JobState::Failed, Vec::new());
        job.errors = json!({ "data": [{ "code": code, "message": "it does not fit", "line": null }] });
    }
    Some(reply)
}

/// The last part of a form.
fn file_in(form: &[u8]) -> Option<Bytes> {
    let (parts, _) = str::from_utf8(form).ok()?.rsplit_once("\r\n--")?;
    Some(parts.rsplit_once("\r\n\r\n")?.1.to_owned().into())
}

fn describe(number: usize, job: &Job) -> Value {
    let status = match job.state {
        JobState::Running => "in_progress".to_owned(),
        state => format!("{state:?}").to_lowercase(),
    };
    let output = job.results.as_deref().map(String::from_utf8_lossy);
    let completed = if job.state == JobState::Completed { job.size } else { 0 };
    let known = json!({
        "id": number.to_string(),
        "object": "batch",
        "status": status,
        "created_at": job.created,
        "completed_at": (completed > 0).then_some(job.created),
        "request_counts": { "total": job.size, "completed": completed, "failed": 0 },
        "output_file_id": output,
        "errors": job.errors,
    });
    [&job.label, &known]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(name, value)| (name, value.clone()))
        .collect()
}

fn file(id: &str) -> Response {
    Response::json(json!({ "id": id, "object": "file", "status": "processed" }))
}

fn line(id: Value, reply: Option<(u16, Value)>) -> Value {
    match reply {
        Some((status, body)) => {
            json!({ "custom_id": id, "response": { "status_code": status, "body": body }, "error": null })
        }
        None => json!({ "custom_id": id, "response": null, "error": { "code": "batch_expired" } }),
    }
}
