//! `/v1/batches`.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_domain::{Cost, RunId, Status};
use convoke_loom::Setback;
use convoke_pipeline::served::{self, OutputFormat};
use convoke_supervisor::jobs::{BatchOrder, BatchPhase, BatchView, RunView, Terms};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::io::AsyncReadExt;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{App, Caller},
    error::ApiError,
    extract::{Asked, Body, Id, MIB, Params, page_size},
    filter::{Listing, ListingParams},
    runs::{Resumption, turn_page},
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
    /// One for each row. Give this, `rows` or `file`.
    intents: Option<Vec<String>>,
    /// Objects, for `template` or `pipeline`.
    #[schema(value_type = Option<Vec<Object>>)]
    rows: Option<Vec<Box<RawValue>>>,
    /// The same as a file in any format that `convoke batch` reads, in base64.
    file: Option<String>,
    /// Makes a row's intent, in Jinja syntax. Without it, the `intent` column or the only column does.
    template: Option<String>,
    /// A configured pipeline to run over the rows, in place of `agent` and `template`.
    pipeline: Option<String>,
    /// Your own notes, by which lists can find it: up to 16 keys of 64 bytes, with values of 512.
    #[serde(default)]
    metadata: BTreeMap<String, String>,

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
#[serde(deny_unknown_fields)]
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

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ResultsFormat {
    /// `jsonl`, `json`, `csv`, `tsv`, `xlsx` or `parquet`.
    format: Option<String>,
}

/// One agent on each of many intents.
#[derive(Serialize, ToSchema)]
pub(super) struct Batch {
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
    /// The client that it belongs to.
    client: Option<String>,
    /// What it was submitted with.
    metadata: BTreeMap<String, String>,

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
    app: Caller,
    asked: Asked,
    Body(new): Body<NewBatch, MAX_BODY_BYTES>,
) -> Result<Response, ApiError> {
    let terms = Terms { metadata: new.metadata, ..asked.within(new.max_total_tokens, new.max_cost_usd)? };
    let (service, is_plain) = (app.service(), new.agent.is_none() && new.template.is_none() && !new.dedupe);
    let order = BatchOrder {
        agent: new.agent,
        concurrency: new.concurrency,
        fresh: new.fresh,
        dedupe: new.dedupe,
        ..BatchOrder::default()
    };
    let id = match (new.intents, table(new.rows, new.file)?, new.pipeline) {
        (Some(intents), None, None) if new.template.is_none() => {
            service.submit_batch(BatchOrder { intents, ..order }, terms).await?
        }
        (None, Some(table), None) => served::submit_table(service, table, new.template, order, terms).await?,
        (None, Some(table), Some(name)) if is_plain => {
            served::submit_pipeline(service, table, name, order, terms).await?
        }
        (None, Some(_), Some(_)) => {
            return Err(ApiError::invalid("pipeline", "it takes no `agent`, `template` or `dedupe`"));
        }
        _ => {
            return Err(ApiError::invalid(
                "intents",
                "give `intents`; or `rows`, with a `template` or a `pipeline`",
            ));
        }
    };
    accepted(app, id).await
}

fn table(rows: Option<Vec<Box<RawValue>>>, file: Option<String>) -> Result<Option<Arc<[u8]>>, ApiError> {
    match (rows, file) {
        (Some(_), Some(_)) => Err(ApiError::invalid("file", "give it or `rows`, and not both")),
        (Some(rows), None) if rows.is_empty() || !rows.iter().all(|row| row.get().starts_with('{')) => {
            Err(ApiError::invalid("rows", "it must be one or more objects"))
        }
        // JSON has a line break only between its tokens.
        (Some(rows), None) => Ok(Some(
            rows.iter()
                .map(|row| row.get().replace(['\n', '\r'], " ") + "\n")
                .collect::<String>()
                .into_bytes()
                .into(),
        )),
        (None, file) => file
            .map(|file| {
                BASE64_STANDARD
                    .decode(file)
                    .map(Arc::from)
                    .map_err(|_| ApiError::invalid("file", "it must be in base64"))
            })
            .transpose(),
    }
}

/// List batches, newest first
#[utoipa::path(get, path = "/v1/batches", params(ListingParams), responses((status = 200, description = "A page", body = Batches)))]
async fn list_batches(app: Caller, Listing { filter, before, size }: Listing) -> Result<Response, ApiError> {
    if filter.status.is_some() {
        return Err(ApiError::invalid("status", "only runs can be listed by it"));
    }
    let mut batches = app.service().batches(filter, before, size + 1).await?;
    let next = turn_page(&mut batches, size).map(|last| last.summary.id.to_string());
    Ok(app.json(&Batches { batches: batches.into_iter().map(Batch::from).collect(), next }))
}

/// Get a batch's progress
#[utoipa::path(get, path = "/v1/batches/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "Where it stands", body = Batch)))]
async fn get_batch(app: Caller, Id(id): Id) -> Result<Response, ApiError> {
    let batch = app.service().batch(&id).await?;
    let causes = app.service().setbacks(&batch).await?.into_iter().map(Cause::from).collect();
    Ok(app.json(&Batch { causes: Some(causes), ..batch.into() }))
}

/// List a batch's rows
#[utoipa::path(get, path = "/v1/batches/{id}/rows", params(("id" = String, Path), RowPaging),
    responses((status = 200, description = "A page", body = Rows)))]
async fn list_rows(app: Caller, Id(id): Id, Params(paging): Params<RowPaging>) -> Result<Response, ApiError> {
    let (size, from) = (page_size(paging.limit)?, paging.from.unwrap_or(0).into());
    let mut rows = app.service().rows(&id, from, size + 1, paging.status).await?;
    let next = turn_page(&mut rows, size).map(|(last, _)| last + 1);
    let rows = rows.into_iter().map(|(index, run)| Row { index, run: Run::brief(run) }).collect();
    Ok(app.json(&Rows { rows, next }))
}

/// Get a batch's results
#[utoipa::path(get, path = "/v1/batches/{id}/results", params(("id" = String, Path), ResultsFormat),
    responses((status = 200, description = "Every row as it stands, in order; as JSON Lines unless `format` is given",
               content_type = "application/jsonl", body = ResultLine)))]
async fn get_results(
    app: Caller,
    Id(id): Id,
    Params(asked): Params<ResultsFormat>,
) -> Result<Response, ApiError> {
    let format =
        asked.format.as_deref().unwrap_or("jsonl").parse().map_err(|why| ApiError::invalid("format", why))?;
    let table = app.service().table(&id).await?;
    if format != OutputFormat::JsonLines || table.is_some() {
        let file = tokio::fs::File::from_std(served::results(app.service(), &id, table, format).await?);
        let chunks = futures::stream::try_unfold(file, async |mut file| {
            let mut chunk = Vec::with_capacity(64 << 10);
            Ok::<_, std::io::Error>((file.read_buf(&mut chunk).await? > 0).then_some((chunk, file)))
        });
        return Ok(([(header::CONTENT_TYPE, media_type(format))], axum::body::Body::from_stream(chunks))
            .into_response());
    }
    let rows = app.service().results(app.service().batch(&id).await?.summary.id);
    let lines = rows.map_ok(move |(index, RunView { intent, result, .. })| {
        app.text(&ResultLine { index, input: Input { intent }, outcome: result.into() }) + "\n"
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], axum::body::Body::from_stream(lines)).into_response())
}

fn media_type(format: OutputFormat) -> &'static str {
    match format {
        OutputFormat::JsonLines => "application/jsonl",
        OutputFormat::Json => "application/json",
        OutputFormat::Csv => "text/csv; charset=utf-8",
        OutputFormat::Tsv => "text/tab-separated-values; charset=utf-8",
        OutputFormat::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        _ => "application/octet-stream",
    }
}

/// Cancel a batch
#[utoipa::path(post, path = "/v1/batches/{id}/cancel", params(("id" = String, Path)),
    responses((status = 200, description = "It has stopped, or will shortly; no restart brings it back", body = Batch)))]
async fn cancel_batch(app: Caller, Id(id): Id) -> Result<Response, ApiError> {
    app.service().batch(&id).await?;
    app.service().cancel(id.clone()).await?;
    get_batch(app, Id(id)).await
}

/// Go on with the rows that have no answer
#[utoipa::path(post, path = "/v1/batches/{id}/resume", params(("id" = String, Path)), request_body = Option<Resumption>,
    responses((status = 202, description = "Each goes on from its last record", body = Batch)))]
async fn resume_batch(
    app: Caller,
    Id(id): Id,
    asked: Asked,
    Body(new): Body<Resumption>,
) -> Result<Response, ApiError> {
    app.service().resume_batch(id.clone(), new.terms(asked)?).await?;
    accepted(app, id).await
}

async fn accepted(app: Caller, id: RunId) -> Result<Response, ApiError> {
    let location = [(header::LOCATION, format!("/v1/batches/{id}"))];
    Ok((StatusCode::ACCEPTED, location, get_batch(app, Id(id)).await?).into_response())
}

impl From<BatchView> for Batch {
    fn from(BatchView { summary, phase, stopped, waiting, labels }: BatchView) -> Self {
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
            client: labels.client,
            metadata: labels.metadata,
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
