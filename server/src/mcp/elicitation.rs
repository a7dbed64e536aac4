//! A call that waits for a person, as a form for the client's user.

use convoke_domain::{Decision, Redactor, text};
use convoke_loom::ApprovalRequest;
use rmcp::model::{ElicitRequest, ElicitResult, ElicitationAction};
use serde_json::json;

pub(super) fn form(request: &ApprovalRequest, redactor: &Redactor) -> Option<ElicitRequest> {
    let ApprovalRequest { agent, call, .. } = request;
    let (message, properties, required) = match request.question() {
        Some(asked) => {
            let options = asked.options.filter(|options| !options.is_empty());
            let options =
                options.map(|options| format!("\nIt suggests: {}", options.join("; "))).unwrap_or_default();
            (
                format!("`{agent}` asks: {}{options}", asked.question),
                json!({ "answer": { "type": "string" } }),
                "answer",
            )
        }
        None => {
            let message =
                format!("`{agent}` wants to call `{}` with {}", call.name, text::inert_json(&call.arguments));
            let reason = json!({ "type": "string", "description": "If not, why. The agent is told." });
            (
                message,
                json!({ "approve": { "type": "boolean", "description": "Allow the call." }, "reason": reason }),
                "approve",
            )
        }
    };
    let schema = json!({ "type": "object", "properties": properties, "required": [required] });
    let params = json!({ "mode": "form", "message": redactor.redact(&message), "requestedSchema": schema });
    serde_json::from_value(params).ok().map(ElicitRequest::new)
}

/// `None` if the person closed the form without deciding.
pub(super) fn decision(request: &ApprovalRequest, result: ElicitResult) -> Option<Decision> {
    let content = result.content.unwrap_or_default();
    let field = |name: &str| content[name].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
    match result.action {
        ElicitationAction::Accept if request.question().is_some() => field("answer").map(Decision::Answer),
        ElicitationAction::Accept if content["approve"] == true => Some(Decision::Approve),
        ElicitationAction::Accept | ElicitationAction::Decline => Some(Decision::Deny(field("reason"))),
        _ => None,
    }
}
