//! `/v1/runs`.

use std::collections::BTreeMap;

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use convoke_domain::{RunId, Status, Turn};
use convoke_supervisor::jobs::{RunOrder, Terms, Upload};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{self, App, Caller},
    error::ApiError,
    extract::{Asked, Body, Id, Params},
    filter::{Listing, ListingParams},
    shapes::{self, Run},
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(start_run, list_runs))
        .routes(routes!(get_run))
        .routes(routes!(get_tree))
        .routes(routes!(get_turns))
        .routes(routes!(cancel_run))
        .routes(routes!(resume_run))
        .routes(routes!(fork_run))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRun {
    /// It may be left out when only one is configured.
    agent: Option<String>,
    intent: String,
    /// Images and documents: each a `data:` URL in base64, or a path if the agent has `read_file`.
    attachments: Option<Vec<String>>,
    /// The agent's conversation to go on with. It takes its intents one at a time, in the order that they came.
    conversation: Option<String>,
    /// Your own notes, by which lists can find it: up to 16 keys of 64 bytes, with values of 512.
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    /// Answer only once the run has ended.
    wait: Option<bool>,
    /// Send the agent's replies to `/events` as they are written.
    stream: Option<bool>,
    /// For the whole tree, on top of the agent's wards.
    max_total_tokens: Option<u64>,
    /// Likewise. Every model needs a price.
    max_cost_usd: Option<f64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewFork {
    /// The last turn to keep.
    turn: u32,
    /// Your own notes, by which lists can find it: up to 16 keys of 64 bytes, with values of 512.
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    /// What to say after it.
    intent: Option<String>,
    wait: Option<bool>,
    max_total_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
}

/// A new budget, which counts what has been spent already.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resumption {
    max_total_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    /// Go on although the agent has changed. Otherwise that is a 409.
    #[serde(default)]
    accept_changes: bool,
}

impl Resumption {
    pub(super) fn terms(self, asked: Asked) -> Result<Terms, ApiError> {
        Ok(Terms {
            accepts_changes: self.accept_changes,
            ..asked.within(self.max_total_tokens, self.max_cost_usd)?
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Since {
    /// The `cursor` of an earlier answer. Entities that had ended by then are left out.
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Runs {
    /// Long texts are cut short.
    runs: Vec<Run>,
    /// Null on the last page.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Tree {
    cursor: String,
    /// Each parent before its children. Long texts are cut short.
    entities: Vec<Run>,
}

#[derive(Serialize, ToSchema)]
struct Turns {
    /// As `convoke export` writes them.
    #[schema(value_type = Vec<Object>)]
    turns: Vec<Turn>,
}

/// Start a run
#[utoipa::path(post, path = "/v1/runs", request_body = NewRun,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat gets the first request's run")),
    responses((status = 202, description = "It is recorded, and will be seen to its end", body = Run),
              (status = 200, description = "With `wait`: it has ended", body = Run)))]
async fn start_run(app: Caller, asked: Asked, Body(new): Body<NewRun>) -> Result<Response, ApiError> {
    let terms = Terms { metadata: new.metadata, ..asked.within(new.max_total_tokens, new.max_cost_usd)? };
    let order = RunOrder {
        agent: new.agent,
        intent: new.intent,
        conversation: new.conversation,
        history: None,
        output_schema: None,
        uploads: Upload::listed(new.attachments.unwrap_or_default()),
    };
    let id = app.service().submit(order, Terms { streams: new.stream == Some(true), ..terms }).await?;
    accepted(&app, &id, new.wait == Some(true)).await
}

/// List runs, newest first
///
/// Children and the rows of batches are not listed.
#[utoipa::path(get, path = "/v1/runs", params(ListingParams), responses((status = 200, description = "A page", body = Runs)))]
async fn list_runs(app: Caller, Listing { filter, before, size }: Listing) -> Result<Response, ApiError> {
    let mut runs = app.service().runs(filter, before, size + 1).await?;
    let next = turn_page(&mut runs, size).map(|last| last.result.run_id.to_string());
    Ok(app.json(&Runs { runs: runs.into_iter().map(Run::brief).collect(), next }))
}

/// Get a run, a child or a row
#[utoipa::path(get, path = "/v1/runs/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "Where it stands", body = Run)))]
pub(super) async fn get_run(app: Caller, Id(id): Id) -> Result<Response, ApiError> {
    Ok(app.json(&Run::from(app.service().run(&id).await?)))
}

/// Get a run and all below it
#[utoipa::path(get, path = "/v1/runs/{id}/tree", params(("id" = String, Path), Since),
    responses((status = 200, description = "The tree", body = Tree)))]
async fn get_tree(app: Caller, Id(id): Id, Params(asked): Params<Since>) -> Result<Response, ApiError> {
    let (entities, next) =
        app.service().tree(&id, shapes::point_of("since", asked.since.as_deref())?).await?;
    Ok(app.json(&Tree {
        cursor: shapes::cursor(next),
        entities: entities.into_iter().map(Run::brief).collect(),
    }))
}

/// Get a run's turns and tool calls
#[utoipa::path(get, path = "/v1/runs/{id}/turns", params(("id" = String, Path)),
    responses((status = 200, description = "Its own, not its children's", body = Turns)))]
async fn get_turns(app: Caller, Id(id): Id) -> Result<Response, ApiError> {
    Ok(app::json(app.record_text(&Turns { turns: app.service().turns(&id).await? })))
}

/// Cancel a run, a child or a row
///
/// The parent of a child or a row goes on.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", params(("id" = String, Path)),
    responses((status = 200, description = "It has ended, or will shortly; no restart brings it back", body = Run)))]
async fn cancel_run(app: Caller, Id(id): Id) -> Result<Response, ApiError> {
    app.service().run(&id).await?;
    app.service().cancel(id.clone()).await?;
    get_run(app, Id(id)).await
}

/// Go on with a run that has no answer
#[utoipa::path(post, path = "/v1/runs/{id}/resume", params(("id" = String, Path)), request_body = Option<Resumption>,
    responses((status = 202, description = "It goes on from its last record", body = Run)))]
async fn resume_run(
    app: Caller,
    Id(id): Id,
    asked: Asked,
    Body(new): Body<Resumption>,
) -> Result<Response, ApiError> {
    app.service().resume(id.clone(), new.terms(asked)?).await?;
    accepted(&app, &id, false).await
}

/// Start a new run from one of a run's turns
#[utoipa::path(post, path = "/v1/runs/{id}/fork", request_body = NewFork,
    params(("id" = String, Path), ("Idempotency-Key" = Option<String>, Header)),
    responses((status = 202, description = "The new run", body = Run),
              (status = 200, description = "With `wait`: it has ended", body = Run)))]
async fn fork_run(
    app: Caller,
    Id(id): Id,
    asked: Asked,
    Body(new): Body<NewFork>,
) -> Result<Response, ApiError> {
    let terms = Terms { metadata: new.metadata, ..asked.within(new.max_total_tokens, new.max_cost_usd)? };
    let fork = app.service().fork(id, new.turn, new.intent, terms).await?;
    accepted(&app, &fork, new.wait == Some(true)).await
}

async fn accepted(app: &Caller, id: &RunId, waits: bool) -> Result<Response, ApiError> {
    let run = if waits { app.service().wait(id).await? } else { app.service().run(id).await? };
    let is_final = waits && run.result.status != Status::Running;
    let status = if is_final { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, [(header::LOCATION, format!("/v1/runs/{id}"))], app.json(&Run::from(run))).into_response())
}

/// Cuts `items`, of which one more than `size` was asked for, to a page. Returns its last if another page follows.
pub(super) fn turn_page<T>(items: &mut Vec<T>, size: u32) -> Option<&T> {
    let has_more = items.len() > size as usize;
    items.truncate(size as usize);
    items.last().filter(|_| has_more)
}
