//! `/v1/usage`.

use axum::response::Response;
use convoke_domain::Cost;
use convoke_loom::UsageGroup;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    app::{App, Caller},
    error::ApiError,
    extract::Params,
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_usage))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Grouping {
    /// `client`, `agent`, `model` or `day`; `agent` unless given.
    #[param(value_type = Option<String>)]
    group_by: Option<UsageGroup>,
}

#[derive(Serialize, ToSchema)]
struct UsageReport {
    usage: Vec<UsageLine>,
}

#[derive(Serialize, ToSchema)]
struct UsageLine {
    /// Null for work that is no client's, or for calls that gave no reply.
    key: Option<String>,
    /// The runs, rows and children whose first call it has.
    runs: u64,
    input_tokens: u64,
    output_tokens: u64,
    /// Null when no model has a price.
    cost_usd: Option<f64>,
}

/// Get what has been spent
#[utoipa::path(get, path = "/v1/usage", params(Grouping), responses((status = 200, description = "In the order of the keys", body = UsageReport)))]
async fn get_usage(app: Caller, Params(asked): Params<Grouping>) -> Result<Response, ApiError> {
    let lines =
        app.service().usage(asked.group_by.unwrap_or_default()).await?.into_iter().map(|line| UsageLine {
            key: line.key,
            runs: line.runs,
            input_tokens: line.input_tokens,
            output_tokens: line.output_tokens,
            cost_usd: line.cost_usd.map(Cost::dollars),
        });
    Ok(app.json(&UsageReport { usage: lines.collect() }))
}
