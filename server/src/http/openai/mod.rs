//! Each agent as a model of OpenAI's Chat Completions API.

mod answer_text;
mod commentary;
mod reply;
mod request;
mod stream;

use axum::{
    extract::{Path, rejection::PathRejection},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use convoke_domain::text;
use convoke_supervisor::jobs::{ServiceError, Terms};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use self::{
    reply::{ChatCompletion, Ending, Reply},
    request::ChatRequest,
};
use super::{
    app::{App, Caller},
    error::ApiError,
    extract::{Asked, Body},
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_models))
        .routes(routes!(get_model))
        .routes(routes!(complete_chat))
}

#[derive(Serialize, ToSchema)]
struct Models<'a> {
    object: &'static str,
    data: Vec<Model<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Model<'a> {
    /// The agent's id.
    id: &'a str,
    object: &'static str,
    /// Always 0: an agent has no date.
    created: u64,
    owned_by: &'static str,
    description: &'a str,
}

fn models(app: &Caller) -> Vec<Model<'_>> {
    (app.service().agents().into_iter())
        .map(|agent| Model {
            id: &agent.id,
            object: "model",
            created: 0,
            owned_by: "convoke",
            description: &agent.description,
        })
        .collect()
}

/// List the agents as OpenAI models
#[utoipa::path(get, path = "/v1/models", responses((status = 200, description = "One for each agent", body = Models)))]
async fn list_models(app: Caller) -> Response {
    app.json(&Models { object: "list", data: models(&app) })
}

/// Get an agent as an OpenAI model
#[utoipa::path(get, path = "/v1/models/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "The agent", body = Model)))]
async fn get_model(app: Caller, id: Result<Path<String>, PathRejection>) -> Result<Response, ApiError> {
    let Path(id) = id.map_err(|error| ApiError::malformed(error.body_text()))?;
    let models = models(&app);
    let model = models.iter().find(|model| model.id == id).ok_or_else(|| {
        let agent = text::one_line(&id, 80);
        let hint = text::suggest(&agent, models.iter().map(|model| model.id));
        refusal(ServiceError::UnknownAgent { agent, hint })
    })?;
    Ok(app.json(model))
}

/// Chat with an agent, as with an OpenAI model
///
/// One request is one run, whose id is in `x-request-id`. Hanging up cancels it, unless it has an `Idempotency-Key`.
/// An official client's retry joins its first request.
#[utoipa::path(post, path = "/v1/chat/completions", request_body = ChatRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat gets the first request's answer")),
    responses((status = 200, description = "The answer; with `stream`, as chunks",
               content((ChatCompletion = "application/json"), (String = "text/event-stream")))))]
async fn complete_chat(
    app: Caller,
    Asked(terms): Asked,
    headers: HeaderMap,
    Body(request): Body<ChatRequest>,
) -> Result<Response, ApiError> {
    let (streams, includes_usage, model) =
        (request.streams(), request.includes_usage(), request.model.clone());
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let attempt = header("x-stainless-retry-count").and_then(|count| count.parse().ok());
    // The first is the Python client's name for it.
    let client_timeout = (header("x-stainless-read-timeout").or(header("x-stainless-timeout")))
        .and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
    let (order, convoke) = (request.into_order()?, app.service().convoke());
    let only_talks = streams && stream::only_talks(convoke, &order);
    let mut run = app
        .service()
        .ask(order, Terms { streams, attempt, client_timeout, ..terms })
        .await
        .map_err(refusal)?;
    let (id, reply) = (run.run().to_string(), Reply::new(app.clone(), run.run(), model));
    let answer = match streams {
        true => stream::respond(reply, run, convoke.redactor(), only_talks, includes_usage).await,
        false => Ending::of(run.end().await).map(|ending| reply.whole(ending)),
    };
    // From here on, a client that tried again would start, and pay for, another run.
    Ok(([("x-request-id", id.as_str()), ("x-should-retry", "false")], answer).into_response())
}

/// In the words of this API, which has no `agent`.
fn refusal(error: ServiceError) -> ApiError {
    match error {
        ServiceError::UnknownAgent { .. } => {
            ApiError::new(StatusCode::NOT_FOUND, "model_not_found", error.to_string()).about("model")
        }
        error => error.into(),
    }
}
