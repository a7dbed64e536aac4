//! What a person says to a run: approvals, answers and messages.

use axum::{extract::Path, response::Response};
use convoke_domain::{Decision, RunId, WaitingOn};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{App, Caller},
    error::ApiError,
    extract::{Body, Id, Params},
    runs::get_run,
    shapes::{Approval, Question, Run},
};

const MOST_CALLS: usize = 500;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_approvals, answer_approvals))
        .routes(routes!(answer_approval))
        .routes(routes!(list_questions))
        .routes(routes!(answer_question))
        .routes(routes!(send_message))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    approved: bool,
    /// Why it is refused. The model is told.
    reason: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Answers {
    approved: bool,
    /// Why they are refused. The model is told.
    reason: Option<String>,
    /// Up to 500 calls.
    calls: Option<Vec<Call>>,
    /// In place of `calls`, a run or a batch: every call that waits in it now.
    #[schema(value_type = Option<String>)]
    within: Option<RunId>,
}

#[derive(Deserialize, ToSchema)]
struct Call {
    #[schema(value_type = String)]
    run_id: RunId,
    call: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reply {
    answer: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Within {
    /// A run or a batch, to list only its calls.
    #[param(value_type = Option<String>)]
    within: Option<RunId>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct CallPath {
    /// The `call` of an approval or a question.
    call: String,
}

#[derive(Serialize, ToSchema)]
struct Approvals {
    /// The oldest 500.
    approvals: Vec<Approval>,
}

#[derive(Serialize, ToSchema)]
struct Questions {
    /// The oldest 500.
    questions: Vec<Question>,
}

#[derive(Serialize, ToSchema)]
struct Answered {
    /// Calls that no longer waited, or had the other answer, are not counted.
    answered: u64,
}

/// List the calls that wait for approval
#[utoipa::path(get, path = "/v1/approvals", params(Within),
    responses((status = 200, description = "Oldest first", body = Approvals)))]
async fn list_approvals(app: Caller, Params(asked): Params<Within>) -> Result<Response, ApiError> {
    let requests = app.service().requests(WaitingOn::Approval.into(), asked.within).await?;
    Ok(app.json(&Approvals { approvals: requests.into_iter().map(Approval::from).collect() }))
}

/// Approve or refuse a call
#[utoipa::path(post, path = "/v1/runs/{id}/approvals/{call}", request_body = Answer,
    params(("id" = String, Path, description = "The run that asks"), CallPath),
    responses((status = 200, description = "The answer is recorded", body = Run)))]
async fn answer_approval(
    app: Caller,
    Id(id): Id,
    Path(path): Path<CallPath>,
    Body(answer): Body<Answer>,
) -> Result<Response, ApiError> {
    app.service().decide(id.clone(), path.call, decision(answer.approved, answer.reason), app.name()).await?;
    get_run(app, Id(id)).await
}

/// Approve or refuse many calls
#[utoipa::path(post, path = "/v1/approvals", request_body = Answers,
    responses((status = 200, description = "The answers are recorded", body = Answered)))]
async fn answer_approvals(app: Caller, Body(answers): Body<Answers>) -> Result<Response, ApiError> {
    let (service, decision) = (app.service(), decision(answers.approved, answers.reason));
    let answered = match (answers.calls, answers.within) {
        (Some(calls), None) if calls.len() <= MOST_CALLS => {
            service
                .decide_each(calls.into_iter().map(|one| (one.run_id, one.call)), decision, app.name())
                .await?
        }
        (None, Some(within)) => service.decide_all(&within, decision, app.name()).await?,
        _ => {
            return Err(ApiError::invalid(
                "calls",
                format!("give up to {MOST_CALLS} `calls`, or else `within`"),
            ));
        }
    };
    Ok(app.json(&Answered { answered }))
}

/// List the questions that agents have asked
#[utoipa::path(get, path = "/v1/questions", responses((status = 200, description = "In any run", body = Questions)))]
async fn list_questions(app: Caller) -> Result<Response, ApiError> {
    let requests = app.service().requests(WaitingOn::Question.into(), None).await?;
    Ok(app.json(&Questions { questions: requests.into_iter().map(Question::from).collect() }))
}

/// Answer a question
#[utoipa::path(post, path = "/v1/runs/{id}/questions/{call}", request_body = Reply,
    params(("id" = String, Path, description = "The run that asks"), CallPath),
    responses((status = 200, description = "The answer is recorded", body = Run)))]
async fn answer_question(
    app: Caller,
    Id(id): Id,
    Path(path): Path<CallPath>,
    Body(reply): Body<Reply>,
) -> Result<Response, ApiError> {
    if reply.answer.trim().is_empty() {
        return Err(ApiError::invalid("answer", "it is empty"));
    }
    app.service().decide(id.clone(), path.call, Decision::Answer(reply.answer), app.name()).await?;
    get_run(app, Id(id)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    /// Up to 64 KiB.
    text: String,
}

/// Send a message to a run, a child or a row
#[utoipa::path(post, path = "/v1/runs/{id}/messages", request_body = NewMessage, params(("id" = String, Path)),
    responses((status = 200, description = "Its model is shown the message before its next call", body = Run)))]
async fn send_message(
    app: Caller,
    Id(id): Id,
    Body(message): Body<NewMessage>,
) -> Result<Response, ApiError> {
    app.service().send(&id, &message.text, app.name()).await?;
    get_run(app, Id(id)).await
}

fn decision(is_approved: bool, reason: Option<String>) -> Decision {
    if is_approved {
        Decision::Approve
    } else {
        Decision::Deny(reason.filter(|reason| !reason.trim().is_empty()))
    }
}
