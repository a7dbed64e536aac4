//! Reading a request, within bounds, with errors that name the field.

use std::time::Duration;

use axum::{
    body::{BodyDataStream, HttpBody},
    extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request},
    http::{StatusCode, request::Parts},
};
use convoke_domain::{Budget, RunId, saved, text};
use convoke_supervisor::jobs::Terms;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::SemaphorePermit;

use super::{app::App, error::ApiError, values::ValueCounter};

pub(super) const MIB: usize = 1 << 20;
/// For one body, unless its route says otherwise.
pub(super) const BODY_BYTES: usize = 16 * MIB;
/// For all the bodies that are being read at once.
pub(super) const BODY_BYTES_IN_ALL: usize = 512 * MIB;
const BODY_PATIENCE: Duration = Duration::from_secs(300);
const DISCARD_PATIENCE: Duration = Duration::from_secs(10);
/// Beyond this, parsing would hold up other requests.
const INLINE_PARSE_BYTES: usize = MIB / 4;
const MAX_KEY_BYTES: usize = 1024;
const VALUES_PER_ROW: usize = 16;

/// A JSON object of at most `LIMIT` bytes. No body at all is `{}`.
pub(super) struct Body<T, const LIMIT: usize = BODY_BYTES>(pub T);

/// The query string.
pub(super) struct Params<T>(pub T);

/// The path's `{id}`.
pub(super) struct Id(pub RunId);

/// The terms that a request's headers set.
pub(super) struct Asked(pub Terms);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<App> for Body<T, LIMIT> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let (bytes, _room) = read(request.into_body(), LIMIT, app).await?;
        if bytes.len() <= INLINE_PARSE_BYTES {
            return parse(&bytes).map(Self);
        }
        let parsed = tokio::task::spawn_blocking(move || parse(&bytes)).await;
        parsed.map_err(|_| ApiError::malformed("the body could not be read"))?.map(Self)
    }
}

/// The whole of `body`, and the share of the room for bodies that it takes.
pub(super) async fn read(
    body: axum::body::Body,
    limit: usize,
    app: &App,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), ApiError> {
    let too_large = || {
        let message = format!("a body may have {} MiB here; send less at a time", limit / MIB);
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    };
    let (announced, mut chunks) = (body.size_hint().lower(), body.into_data_stream());
    // Only a batch has a larger body, and its rows may have cells.
    let most_values = app.most_values().saturating_mul(if limit > BODY_BYTES { VALUES_PER_ROW } else { 1 });
    let reading = async {
        if announced > limit as u64 {
            return Err(too_large());
        }
        let (mut bytes, mut held) = (Vec::new(), None::<SemaphorePermit<'_>>);
        let mut values = ValueCounter::default();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| ApiError::malformed("the body broke off; send it again"))?;
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            if values.count(&chunk) > most_values {
                let message = format!(
                    "a body may hold {} values, and a batch --max-batch-rows intents; send fewer at a time",
                    most_values
                );
                return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
            }
            let more = app.body_room().try_acquire_many(chunk.len() as u32).map_err(|_| {
                let message = "the service is reading too many large requests; try again shortly";
                ApiError::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
            })?;
            match &mut held {
                Some(held) => held.merge(more),
                None => held = Some(more),
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, held))
    };
    let late =
        |_| Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body took too long to arrive"));
    tokio::time::timeout(BODY_PATIENCE, reading).await.unwrap_or_else(late).inspect_err(|_| discard(chunks))
}

/// Takes in the rest of a refused body for a while. A client that is cut off as it writes never reads the refusal.
pub(super) fn discard(mut chunks: BodyDataStream) {
    let discarding = async move { while let Some(Ok(_)) = chunks.next().await {} };
    tokio::spawn(tokio::time::timeout(DISCARD_PATIENCE, discarding));
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let body = saved::decoded(bytes);
    let json = match body.as_deref().map(str::trim_ascii_start) {
        Ok("") => "{}",
        Ok(json) if json.starts_with('{') => json,
        _ => return Err(ApiError::malformed("the body must be a JSON object, in UTF-8")),
    };
    let mut reader = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        // serde quotes the wrong value, however long.
        let (path, problem) = (error.path().to_string(), text::one_line(&error.inner().to_string(), 400));
        let problem = if error.inner().is_data() { problem } else { format!("this is not JSON: {problem}") };
        match (path.trim_end_matches(['.', '?']), problem.split('`').nth(1)) {
            ("", Some(missing)) if error.inner().is_data() => ApiError::malformed(&problem).about(missing),
            ("", _) => ApiError::malformed(problem),
            (field, _) => ApiError::invalid(&text::one_line(field, 100), problem),
        }
    })?;
    reader
        .end()
        .map_err(|error| ApiError::malformed(format!("the body must be one JSON object: {error}")))?;
    Ok(value)
}

impl<T: DeserializeOwned> FromRequestParts<App> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, ApiError> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|error| ApiError::malformed(error.body_text()))?;
        Ok(Self(query.0))
    }
}

impl FromRequestParts<App> for Id {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let params = RawPathParams::from_request_parts(parts, app).await;
        let id = params.iter().flatten().find(|(name, _)| *name == "id").map_or("", |(_, id)| id);
        id.parse().map(Self).map_err(|_| {
            let message = format!("{:?} is not the id of a run or a batch", text::one_line(id, 80));
            ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
        })
    }
}

impl FromRequestParts<App> for Asked {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, ApiError> {
        let header = |name| parts.headers.get(name).map(|value| value.as_bytes());
        let key = header("idempotency-key");
        if key.is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
            return Err(ApiError::invalid("Idempotency-Key", format!("it has 1 to {MAX_KEY_BYTES} bytes")));
        }
        let traceparent = header("traceparent").filter(|value| value.len() <= MAX_KEY_BYTES);
        Ok(Self(Terms {
            accepts_changes: false,
            idempotency_key: key.map(|key| key.escape_ascii().to_string()),
            traceparent: traceparent.map(|value| String::from_utf8_lossy(value).into_owned()),
            ..Terms::default()
        }))
    }
}

impl Asked {
    /// The same terms, with a body's budget.
    pub(super) fn within(self, tokens: Option<u64>, dollars: Option<f64>) -> Result<Terms, ApiError> {
        if dollars.is_some_and(|dollars| dollars < 0.0) {
            return Err(ApiError::invalid("max_cost_usd", "it can't be less than 0"));
        }
        let budget = tokens.into_iter().fold(Budget::default(), Budget::tokens);
        Ok(Terms { budget: dollars.into_iter().fold(budget, Budget::dollars), ..self.0 })
    }
}

/// The size of a page.
pub(super) fn page_size(asked: Option<u32>) -> Result<u32, ApiError> {
    match asked.unwrap_or(50) {
        size @ 1..=1000 => Ok(size),
        _ => Err(ApiError::invalid("limit", "it must be from 1 to 1000")),
    }
}
