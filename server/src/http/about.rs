//! The service itself: its agents, its state and its health.

use std::time::SystemTime;

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{App, Caller},
    error::ApiError,
    shapes::Time,
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_agents)).routes(routes!(get_status)).routes(routes!(get_metrics))
}

pub(super) fn health_route() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_health))
}

#[derive(Serialize, ToSchema)]
struct Agents<'a> {
    agents: Vec<Agent<'a>>,
    /// The names that a batch may give as its `pipeline`.
    pipelines: Vec<&'a str>,
}

#[derive(Serialize, ToSchema)]
struct Agent<'a> {
    id: &'a str,
    description: &'a str,
    /// Null for the default model.
    model: Option<&'a str>,
    tools: Vec<String>,
    delegates: Vec<String>,
    /// The tools that wait for a person's yes.
    require_approval: Vec<String>,
    /// The JSON Schema that its answers match.
    output_schema: Option<Value>,
}

#[derive(Serialize, ToSchema)]
struct ServiceStatus<'a> {
    version: &'static str,
    now: Time,
    /// Where a browser opens a trace, with `{trace_id}` for its id.
    trace_url: Option<&'a str>,
    /// Accepted by this process, and not ended.
    open_runs: usize,
    open_batches: usize,
    draining: bool,
    /// The model calls that this process's limiter is holding back.
    waits: Vec<Wait>,
    /// Whatever else holds work up.
    notices: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Wait {
    provider: String,
    model: String,
    reason: String,
    waiting: usize,
    /// Until the first of them can go, if that is known.
    seconds: Option<f64>,
    /// The provider's latest error, if that is what they wait on.
    error: Option<String>,
}

/// List the agents
#[utoipa::path(get, path = "/v1/agents", responses((status = 200, description = "All that can be run", body = Agents)))]
async fn list_agents(app: Caller) -> Response {
    let agents = app.service().agents().into_iter().map(|agent| Agent {
        id: &agent.id,
        description: &agent.description,
        model: agent.model.as_deref(),
        tools: agent.tools.clone(),
        delegates: agent.delegates.clone(),
        require_approval: agent.require_approval.clone(),
        output_schema: agent.output_schema.clone(),
    });
    app.json(&Agents { agents: agents.collect(), pipelines: app.service().pipelines() })
}

/// Get the service's state
#[utoipa::path(get, path = "/v1/status", responses((status = 200, description = "As of now", body = ServiceStatus)))]
async fn get_status(app: Caller) -> Response {
    let service = app.service();
    let (open_runs, open_batches) = service.open();
    let waits = service.waits().into_iter().map(|wait| Wait {
        seconds: wait.remaining().map(|left| left.as_secs_f64()),
        reason: wait.reason.to_string(),
        waiting: wait.waiting,
        provider: wait.provider,
        model: wait.model,
        error: wait.error,
    });
    app.json(&ServiceStatus {
        version: env!("CARGO_PKG_VERSION"),
        now: SystemTime::now().into(),
        trace_url: app.trace_url(),
        open_runs,
        open_batches,
        draining: service.is_draining(),
        waits: waits.collect(),
        notices: service.notices(),
    })
}

/// Get this process's metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "In Prometheus's text format", body = String)))]
async fn get_metrics(app: Caller) -> Result<Response, ApiError> {
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], app.service().metrics()?)
        .into_response())
}

/// Ask whether the service takes work
#[utoipa::path(get, path = "/healthz",
    responses((status = 200, description = "It does", body = String), (status = 503, description = "It is stopping, or its loom can't be written")))]
async fn get_health(State(app): State<App>) -> Result<&'static str, ApiError> {
    app.require_health()?;
    Ok("ok\n")
}
