//! `/v1/batches`.

use axum::{
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use convoke_domain::{Cost, RunId, Status};
use convoke_loom::Setback;
use convoke_supervisor::jobs::{BatchOrder, BatchPhase, BatchView, RunView};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::App,
    error::ApiError,
    extract::{Asked, Body, Id, MIB, Params, page_size},
    runs::{Paging, Resumption, turn_page},
    shapes::{Outcome, Run, Time, Usage, Waiting},
};

const MAX_BODY_BYTES: usize = 128 * MIB;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(start_batch, list_batches))
        .routes(routes!(get_batch))
        .routes(routes!(list_rows))
        .routes(routes!(get_results))
        .routes(routes!(cancel_batch))
        .routes(routes!(resume_batch))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBatch {
    /// It may be left out when only one is configured.
    agent: Option<String>,
    /// One for each row.
    intents: Vec<String>,
    /// How many rows are worked on at once. Without it, that follows the provider.
    concurrency: Option<usize>,
    /// Asks again, although an agent without tools has answered the same intent in another batch.
    #[serde(default)]
    fresh: bool,
    /// Rows with the same intent share one answer.
    #[serde(default)]
    dedupe: bool,
    /// For all the rows together.
    max_total_tokens: Option<u64>,
    /// Likewise. Every model needs a price.
    max_cost_usd: Option<f64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RowPaging {
    /// From 1 to 1000; 50 unless given.
    limit: Option<u32>,
    /// The index to begin at.
    from: Option<u32>,
    /// Only rows that are `terminated`, `truncated`, `failed` or `pending`.
    #[param(value_type = Option<String>)]
    status: Option<Status>,
}

/// One agent on each of many intents.
#[derive(Serialize, ToSchema)]
struct Batch {
    batch_id: String,
    /// `running`, `finished` (every row has ended) or `stopped` (it can be resumed).
    status: &'static str,
    /// What stopped it.
    stopped: Option<String>,
    /// What was wrong with its answers when it last ended, such as a tool that never worked.
    warnings: Vec<String>,
    /// Null unless a row is running and can't go on.
    waiting: Option<Waiting>,
    label: String,
    agent: String,
    rows: u64,
    terminated: u64,
    truncated: u64,
    failed: u64,
    /// Rows of a file that had nothing to ask. They have no run, and are not among its rows here.
    skipped: u64,
    /// Rows that have not ended.
    pending: u64,
    usage: Usage,
    max_total_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    started_at: Time,
    ended_at: Option<Time>,
    /// Why rows have no answer, commonest first. Left out of lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    causes: Option<Vec<Cause>>,
}

#[derive(Serialize, ToSchema)]
struct Cause {
    status: &'static str,
    cause: String,
    rows: u64,
    /// The `run_id` of the first such row.
    example: String,
}

#[derive(Serialize, ToSchema)]
struct Batches {
    batches: Vec<Batch>,
    /// Null on the last page.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Rows {
    /// Long texts are cut short.
    rows: Vec<Row>,
    /// The `from` of the next page; null on the last.
    next: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Row {
    index: u64,
    #[serde(flatten)]
    run: Run,
}

/// A line of a batch's results.
#[derive(Serialize, ToSchema)]
struct ResultLine {
    index: u64,
    #[schema(inline)]
    input: Input,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, ToSchema)]
struct Input {
    intent: String,
}

/// Start a batch
#[utoipa::path(post, path = "/v1/batches", request_body = NewBatch,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat gets the first request's batch")),
    responses((status = 202, description = "It is recorded, and will be seen to its end", body = Batch)))]
async fn start_batch(
    State(app): State<App>,
    asked: Asked,
    Body(new): Body<NewBatch, MAX_BODY_BYTES>,
) -> Result<Response, ApiError> {
    let terms = asked.within(new.max_total_tokens, new.max_cost_usd)?;
    let order = BatchOrder {
        agent: new.agent,
        intents: new.intents,
        concurrency: new.concurrency,
        fresh: new.fresh,
        dedupe: new.dedupe,
    };
    let id = app.service().submit_batch(order, terms).await?;
    accepted(app, id).await
}

/// List batches, newest first
#[utoipa::path(get, path = "/v1/batches", params(Paging), responses((status = 200, description = "A page", body = Batches)))]
async fn list_batches(State(app): State<App>, Params(paging): Params<Paging>) -> Result<Response, ApiError> {
    let size = page_size(paging.limit)?;
    let mut batches = app.service().batches(paging.before, size + 1).await?;
    let next = turn_page(&mut batches, size).map(|last| last.summary.id.to_string());
    Ok(app.json(&Batches { batches: batches.into_iter().map(Batch::from).collect(), next }))
}

/// Get a batch's progress
#[utoipa::path(get, path = "/v1/batches/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "Where it stands", body = Batch)))]
async fn get_batch(State(app): State<App>, Id(id): Id) -> Result<Response, ApiError> {
    let batch = app.service().batch(&id).await?;
    let causes = app.service().setbacks(&batch).await?.into_iter().map(Cause::from).collect();
    Ok(app.json(&Batch { causes: Some(causes), ..batch.into() }))
}

/// List a batch's rows
#[utoipa::path(get, path = "/v1/batches/{id}/rows", params(("id" = String, Path), RowPaging),
    responses((status = 200, description = "A page", body = Rows)))]
async fn list_rows(
    State(app): State<App>,
    Id(id): Id,
    Params(paging): Params<RowPaging>,
) -> Result<Response, ApiError> {
    let (size, from) = (page_size(paging.limit)?, paging.from.unwrap_or(0).into());
    let mut rows = app.service().rows(&id, from, size + 1, paging.status).await?;
    let next = turn_page(&mut rows, size).map(|(last, _)| last + 1);
    let rows = rows.into_iter().map(|(index, run)| Row { index, run: Run::brief(run) }).collect();
    Ok(app.json(&Rows { rows, next }))
}

/// Get a batch's results
#[utoipa::path(get, path = "/v1/batches/{id}/results", params(("id" = String, Path)),
    responses((status = 200, description = "JSON Lines: every row as it stands, in order",
               content_type = "application/jsonl", body = ResultLine)))]
async fn get_results(State(app): State<App>, Id(id): Id) -> Result<Response, ApiError> {
    let rows = app.service().results(app.service().batch(&id).await?.summary.id);
    let lines = rows.map_ok(move |(index, RunView { intent, result, .. })| {
        app.text(&ResultLine { index, input: Input { intent }, outcome: result.into() }) + "\n"
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], axum::body::Body::from_stream(lines)).into_response())
}

/// Cancel a batch
#[utoipa::path(post, path = "/v1/batches/{id}/cancel", params(("id" = String, Path)),
    responses((status = 200, description = "It has stopped, or will shortly; no restart brings it back", body = Batch)))]
async fn cancel_batch(State(app): State<App>, Id(id): Id) -> Result<Response, ApiError> {
    app.service().batch(&id).await?;
    app.service().cancel(id.clone()).await?;
    get_batch(State(app), Id(id)).await
}

/// Go on with the rows that have no answer
#[utoipa::path(post, path = "/v1/batches/{id}/resume", params(("id" = String, Path)), request_body = Option<Resumption>,
    responses((status = 202, description = "Each goes on from its last record", body = Batch)))]
async fn resume_batch(
    State(app): State<App>,
    Id(id): Id,
    asked: Asked,
    Body(new): Body<Resumption>,
) -> Result<Response, ApiError> {
    app.service().resume_batch(id.clone(), new.terms(asked)?).await?;
    accepted(app, id).await
}

async fn accepted(app: App, id: RunId) -> Result<Response, ApiError> {
    let location = [(header::LOCATION, format!("/v1/batches/{id}"))];
    Ok((StatusCode::ACCEPTED, location, get_batch(State(app), Id(id)).await?).into_response())
}

impl From<BatchView> for Batch {
    fn from(BatchView { summary, phase, stopped, waiting }: BatchView) -> Self {
        let tally = summary.tally;
        Self {
            batch_id: summary.id.to_string(),
            status: match phase {
                BatchPhase::Running => "running",
                BatchPhase::Finished => "finished",
                BatchPhase::Stopped => "stopped",
            },
            stopped,
            warnings: summary.warnings,
            waiting: waiting.map(Waiting::from),
            label: summary.label,
            agent: summary.agent,
            rows: tally.rows,
            terminated: tally.terminated,
            truncated: tally.truncated,
            failed: tally.failed,
            skipped: tally.skipped,
            pending: tally.pending(),
            usage: tally.usage.into(),
            max_total_tokens: summary.budget.max_total_tokens,
            max_cost_usd: summary.budget.max_cost_usd.map(Cost::dollars),
            started_at: summary.started_at.into(),
            ended_at: summary.ended_at.filter(|_| phase != BatchPhase::Running).map(Time::from),
            causes: None,
        }
    }
}

impl From<Setback> for Cause {
    fn from(Setback { rows, example }: Setback) -> Self {
        let cause = example.error.or(example.reason.map(|reason| reason.to_string())).unwrap_or_default();
        Self { status: example.status.as_str(), cause, rows, example: example.run_id.to_string() }
    }
}
