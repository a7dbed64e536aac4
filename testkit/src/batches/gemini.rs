//! Gemini's files and batches. A job that does not complete has no results.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Account, Answer, Job, JobState, Unfit, download, entries};
use crate::{Request, Response, refuse};

pub(super) fn route(
    account: &mut Account,
    request: &Request,
    path: &[&str],
    answer: &Answer,
) -> Option<Response> {
    Some(match (request.method(), path) {
        ("POST", ["upload", _, "files"]) if let Some((_, name)) = request.path().split_once("session=") => {
            let id = account.upload(name, Bytes::copy_from_slice(request.raw()));
            Response::json(json!({ "file": { "name": format!("files/{id}") } }))
        }
        ("POST", ["upload", _, "files"]) => {
            let url = format!("/upload?session={}", request.body()["file"]["displayName"].as_str()?);
            Response::empty().header("x-goog-upload-url", &url)
        }
        ("GET", [_, "files"]) => Response::json(
            json!({ "files": account.list_files(|id, name| json!({ "name": format!("files/{id}"), "displayName": name })) }),
        ),
        ("GET", [_, "files", id]) => download(account.files.get(id.strip_suffix(":download")?)?),
        ("DELETE", [_, "files", id]) => account.files.remove(*id).map(|_| Response::json(json!({})))?,
        ("POST", [_, "models", method]) if method.ends_with(":batchGenerateContent") => {
            let job = &request.body()["batch"];
            let file = job["inputConfig"]["fileName"].as_str()?.strip_prefix("files/")?;
            let requests = entries(account.files.get(file)?, "key", "request");
            match account.fit(requests.len()) {
                Ok(()) => account.accept(job["displayName"].clone(), requests, describe),
                Err(Unfit::TooLarge) => refuse(400, "the file is too large"),
                Err(Unfit::QueueFull) => refuse(429, "You exceeded your current quota."),
            }
        }
        ("GET", [_, "batches"]) => Response::json(json!({ "operations": account.list(describe) })),
        ("POST", [_, "batches", id]) => account.cancel(id.strip_suffix(":cancel")?.parse().ok()?)?,
        ("GET", [_, "batches", id]) => {
            let number = id.parse().ok()?;
            if let Some(lines) = account.run(number, (request, answer), false, line) {
                account.jobs[number].results = Some(format!("files/{}", account.store(lines)).into());
            }
            Response::json(describe(number, account.jobs.get(number)?))
        }
        _ => return None,
    })
}

fn describe(number: usize, job: &Job) -> Value {
    let state = match job.state {
        JobState::Completed => "SUCCEEDED".to_owned(),
        state => format!("{state:?}").to_uppercase(),
    };
    let output = json!({ "responsesFile": job.results.as_deref().map(String::from_utf8_lossy) });
    let about =
        json!({ "displayName": job.label, "state": format!("BATCH_STATE_{state}"), "output": output });
    json!({ "name": format!("batches/{number}"), "metadata": about })
}

fn line(key: Value, reply: Option<(u16, Value)>) -> Value {
    match reply.unwrap_or_default() {
        (200, response) => json!({ "key": key, "response": response }),
        (status, body) => {
            json!({ "key": key, "error": { "code": if status == 400 { 3 } else { 13 }, "message": body["error"]["message"] } })
        }
    }
}
