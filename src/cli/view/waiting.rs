//! The calls that wait for a person.

use convoke::{ApprovalRequest, Convoke, Error, RunId, WaitingOn};
use serde_json::{Value, json};

use super::{json::timestamp, screen, text, waits};

const SHOWN: u32 = 5;

/// The arguments are shown whole, since whatever were cut is where the harm would be.
pub fn call(request: &ApprovalRequest) -> String {
    let (agent, tool) = (text::line(&request.agent, 80), text::line(&request.call.name, 80));
    let Some(asked) = request.question() else {
        let arguments = convoke::text::inert_json(&request.call.arguments).replace(char::is_control, " ");
        return format!("`{agent}` wants to call `{tool}` with {arguments}");
    };
    let options = asked
        .options
        .filter(|options| !options.is_empty())
        .map(|options| format!(" ({})", options.join(" / ")));
    format!("`{agent}` asks: {}", text::line(&(asked.question + &options.unwrap_or_default()), usize::MAX))
}

pub fn line(request: &ApprovalRequest) -> String {
    format!("{}  {}", request.run_id, call(request))
}

pub fn json(request: &ApprovalRequest) -> Value {
    let ApprovalRequest { run_id, id, agent, call, at, .. } = request;
    let mut shown = json!({ "run_id": run_id, "call": id, "agent": agent });
    match request.question() {
        Some(asked) => {
            (shown["question"], shown["options"]) =
                (json!(asked.question), json!(asked.options.unwrap_or_default()))
        }
        None => (shown["tool"], shown["arguments"]) = (json!(call.name), json!(call.arguments)),
    }
    shown["asked_at"] = json!(timestamp(*at));
    shown
}

/// Says what waits in the run or batch `id`, if anything does, how to answer it, and how to `go_on` then.
pub async fn report(
    convoke: &Convoke,
    id: &RunId,
    command: impl Fn(String) -> String,
    go_on: &str,
) -> Result<(), Error> {
    let mut lines =
        Vec::from_iter(waits::jobs(&convoke.provider_jobs(id).await?).map(|jobs| format!("  {jobs}")));
    let cancel = (!lines.is_empty()).then(|| {
        lines.insert(0, text::wary("Still running at the provider:"));
        format!("To cancel instead: {}", command(format!("cancel {id}")))
    });
    for (on, head, list) in [
        (WaitingOn::Approval, "Waiting for approval:", "approvals"),
        (WaitingOn::Question, "Waiting for an answer:", "questions"),
    ] {
        let requests = convoke.requests(on, Some(id), SHOWN + 1).await?;
        let Some(first) = requests.first() else { continue };
        lines.push(text::wary(head));
        lines.extend(requests.iter().take(SHOWN as usize).map(|request| format!("  {}", line(request))));
        lines.extend(
            (requests.len() > SHOWN as usize)
                .then(|| format!("  … and more: {}", command(format!("{list} {id}")))),
        );
        let answer = |arguments| text::strong(command(arguments));
        lines.push(match (on, requests.len()) {
            (WaitingOn::Question, _) => {
                format!("To answer: {}", answer(format!("answer {} TEXT", first.run_id)))
            }
            (_, 1) => format!("To allow it: {} (or `deny`)", answer(format!("approve {}", first.run_id))),
            _ => format!(
                "To allow them all: {} (or `deny`, or one run by its id)",
                answer(format!("approve {id} --all"))
            ),
        });
    }
    if !lines.is_empty() {
        lines.push(format!("Then: {}", text::strong(go_on)));
        lines.extend(cancel);
        screen::note(lines.join("\n"));
    }
    Ok(())
}
