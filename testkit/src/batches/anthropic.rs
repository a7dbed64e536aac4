//! Anthropic's message batches, which have no label.

use serde_json::{Value, json};

use super::{Account, Answer, Job, JobState, Unfit, download, entry};
use crate::{Request, Response, refuse};

pub(super) fn route(
    account: &mut Account,
    request: &Request,
    path: &[&str],
    answer: &Answer,
) -> Option<Response> {
    Some(match (request.method(), path.get(1..)?.strip_prefix(&["messages", "batches"])?) {
        ("POST", []) => {
            let requests = request.body()["requests"].as_array()?;
            let requests =
                Vec::from_iter(requests.iter().map(|request| entry(request, "custom_id", "params")));
            match account.fit(requests.len()) {
                Ok(()) => account.accept(Value::Null, requests, describe),
                Err(Unfit::TooLarge) => refuse(413, "the request is too large"),
                Err(Unfit::QueueFull) => refuse(429, "too many requests are in the queue"),
            }
        }
        ("GET", []) => Response::json(json!({ "data": account.list(describe), "has_more": false })),
        ("POST", [id, "cancel"]) => account.cancel(id.parse().ok()?)?,
        ("GET", [id, "results"]) => download(account.jobs.get(id.parse::<usize>().ok()?)?.results.as_ref()?),
        ("GET", [id]) => {
            let number = id.parse().ok()?;
            if let Some(lines) = account.run(number, (request, answer), true, line) {
                account.jobs[number].results = Some(lines);
            }
            Response::json(describe(number, account.jobs.get(number)?))
        }
        _ => return None,
    })
}

fn describe(number: usize, job: &Job) -> Value {
    let (status, counted) =
        if job.results.is_some() { ("ended", "succeeded") } else { ("in_progress", "processing") };
    json!({
        "id": number.to_string(),
        "processing_status": status,
        "request_counts": { counted: job.size },
        "cancel_initiated_at": (job.state == JobState::Cancelled).then_some("2026-01-01T00:00:00Z"),
    })
}

fn line(id: Value, reply: Option<(u16, Value)>) -> Value {
    let result = match reply {
        Some((200, message)) => json!({ "type": "succeeded", "message": message }),
        Some((status, body)) => {
            let kind = if status == 400 { "invalid_request_error" } else { "api_error" };
            let error = json!({ "type": kind, "message": body["error"]["message"] });
            json!({ "type": "errored", "error": { "type": "error", "error": error } })
        }
        None => json!({ "type": "expired" }),
    };
    json!({ "custom_id": id, "result": result })
}
