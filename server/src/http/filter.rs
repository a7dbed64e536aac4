//! The query of a list of runs or batches.

use axum::{extract::FromRequestParts, http::request::Parts};
use convoke_domain::{RunId, Status, text};
use convoke_loom::Filter;
use utoipa::IntoParams;

use super::{
    app::App,
    error::ApiError,
    extract::{Params, page_size},
};

const MAX_PARAMETERS: usize = 32;
const MAX_VALUE_BYTES: usize = 1024;

/// Which page of which work.
pub(super) struct Listing {
    pub filter: Filter,
    pub before: Option<RunId>,
    pub size: u32,
}

/// Describes what [`Listing`] reads.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "no struct can have a field for each key of the metadata")]
pub(super) struct ListingParams {
    /// From 1 to 1000; 50 unless given.
    limit: Option<u32>,
    /// The `next` of the page before.
    before: Option<String>,
    /// Only for runs: `running`, `terminated`, `truncated` or `failed`.
    status: Option<String>,
    agent: Option<String>,
    /// Text in a run's intent or a batch's label.
    q: Option<String>,
    client: Option<String>,
    /// The value that its metadata has for `KEY`. There may be several of these.
    #[param(rename = "metadata.KEY")]
    metadata: Option<String>,
}

impl FromRequestParts<App> for Listing {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let Params::<Vec<(String, String)>>(pairs) = Params::from_request_parts(parts, app).await?;
        let (mut filter, mut before, mut limit) = (Filter::default(), None, None);
        for (place, (name, value)) in pairs.iter().cloned().enumerate() {
            let wrong = |problem: &str| ApiError::invalid(&text::one_line(&name, 80), problem);
            match name.as_str() {
                _ if place == MAX_PARAMETERS || value.len() > MAX_VALUE_BYTES => {
                    return Err(wrong("the query is too long"));
                }
                _ if pairs[..place].iter().any(|(earlier, _)| *earlier == name) => {
                    return Err(wrong("it is given twice"));
                }
                _ if let Some(key) = name.strip_prefix("metadata.") => {
                    drop(filter.metadata.insert(key.to_owned(), value))
                }
                "status" | "agent" | "q" | "client" if value.is_empty() => {}
                "limit" => limit = Some(value.parse().unwrap_or(0)),
                "before" => {
                    before = Some(value.parse().map_err(|_| wrong("it must be the `next` of a page"))?)
                }
                "status" => {
                    let status = [Status::Running, Status::Terminated, Status::Truncated, Status::Failed]
                        .into_iter()
                        .find(|status| status.as_str() == value);
                    filter.status =
                        Some(status.ok_or_else(|| {
                            wrong("it is `running`, `terminated`, `truncated` or `failed`")
                        })?);
                }
                "agent" => filter.agent = Some(value),
                "q" => filter.text = Some(value),
                "client" => filter.client = Some(value),
                _ => {
                    return Err(wrong(
                        "a list takes `limit`, `before`, `status`, `agent`, `q`, `client` and `metadata.KEY`",
                    ));
                }
            }
        }
        Ok(Self { filter, before, size: page_size(limit)? })
    }
}
