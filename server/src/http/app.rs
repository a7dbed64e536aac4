//! The routes, put together, and what they share.

use std::{borrow::Cow, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, Uri, header},
    middleware::{Next, from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::get,
};
use convoke_domain::{Redactor, text};
use convoke_supervisor::jobs::Service;
use serde::Serialize;
use tokio::sync::Semaphore;
use utoipa::openapi::{
    Content, Info, OpenApi, Paths, Ref, ResponseBuilder,
    security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;

use super::{
    about, batches,
    error::ApiError,
    events,
    extract::BODY_BYTES_IN_ALL,
    guard::{self, Guard},
    mcp, openai, page, runs, waits,
};
use crate::mcp::Endpoint;

const JSON: &str = "application/json";

/// What every route is given. Cheap to clone.
#[derive(Clone)]
pub(super) struct App(Arc<Shared>);

struct Shared {
    service: Service,
    mcp: Endpoint,
    trace_url: Option<String>,
    body_room: Semaphore,
    most_values: usize,
    /// An answer may rightly hold text in the shape of a key, so only known secrets are taken out of one.
    answers: Redactor,
}

impl App {
    pub(super) fn new(service: Service, trace_url: Option<String>, batch_rows: usize) -> Self {
        let most_values = batch_rows.saturating_add(100).max(super::values::LEAST_VALUES);
        let answers = service.convoke().redactor().without_shapes();
        let mcp = Endpoint::new(service.clone());
        Self(Arc::new(Shared {
            service,
            mcp,
            trace_url,
            most_values,
            body_room: Semaphore::new(BODY_BYTES_IN_ALL),
            answers,
        }))
    }

    pub(super) fn service(&self) -> &Service {
        &self.0.service
    }

    pub(super) fn mcp(&self) -> &Endpoint {
        &self.0.mcp
    }

    pub(super) fn trace_url(&self) -> Option<&str> {
        self.0.trace_url.as_deref()
    }

    pub(super) fn most_values(&self) -> usize {
        self.0.most_values
    }

    pub(super) fn body_room(&self) -> &Semaphore {
        &self.0.body_room
    }

    /// `value` as JSON, without the configured secrets.
    pub(super) fn text(&self, value: &impl Serialize) -> String {
        redacted(&self.0.answers, value)
    }

    /// The same for what tools read and models said on the way, which also loses whatever looks like a key.
    pub(super) fn record_text(&self, value: &impl Serialize) -> String {
        redacted(self.service().convoke().redactor(), value)
    }

    pub(super) fn json(&self, value: &impl Serialize) -> Response {
        json(self.text(value))
    }
}

pub(super) fn json(text: impl Into<Bytes>) -> Response {
    ([(header::CONTENT_TYPE, JSON)], text.into()).into_response()
}

fn redacted(redactor: &Redactor, value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    if matches!(redactor.redact(&text), Cow::Borrowed(_)) && !text.contains('\\') {
        return text;
    }
    // String by string, since an escape can hide a secret, and a replacement could break one.
    let mut tree = serde_json::to_value(value).unwrap_or_default();
    redactor.redact_json(&mut tree);
    tree.to_string()
}

pub(super) fn router(app: App, guard: Guard) -> Router {
    let guarded = OpenApiRouter::with_openapi(OpenApi::new(info(), Paths::new()))
        .merge(runs::routes())
        .merge(waits::routes())
        .merge(events::routes())
        .merge(batches::routes())
        .layer(from_fn_with_state(app.clone(), require_loom))
        .merge(openai::routes())
        .merge(mcp::routes())
        .merge(about::routes());
    let (guarded, mut spec) = guarded.split_for_parts();
    let (open, open_spec) = about::health_route().split_for_parts();
    describe_guard_and_errors(&mut spec);
    spec.merge(open_spec);
    let spec = Bytes::from(spec.to_json().unwrap_or_default());
    guarded
        .route("/openapi.json", get(async move || json(spec)))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(map_response(keep_private))
        .layer(from_fn_with_state(guard, guard::require_token))
        .merge(open)
        .with_state(app)
        .merge(page::routes())
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(guard, guard::require_own_user))
}

fn info() -> Info {
    let mut info = Info::new("convoke", env!("CARGO_PKG_VERSION"));
    info.description =
        Some("Runs and batches of LLM agents. Work is recorded before it is acknowledged.".into());
    info
}

fn describe_guard_and_errors(spec: &mut OpenApi) {
    let components = spec.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert("Error".to_owned(), <ApiError as utoipa::PartialSchema>::schema());
    let refusal = ResponseBuilder::new()
        .description("The request was not carried out. A 429 or a 503 comes with Retry-After.")
        .content(JSON, Content::new(Some(Ref::from_schema_name("Error"))))
        .build();
    let operations = spec
        .paths
        .paths
        .values_mut()
        .flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete])
        .flatten();
    for operation in operations {
        operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
        operation.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    }
}

async fn require_loom(State(app): State<App>, request: Request, next: Next) -> Response {
    let (service, only_reads) = (app.service(), request.method().is_safe());
    match if only_reads { service.require_readable_loom() } else { service.require_loom() } {
        Ok(()) => next.run(request).await,
        Err(outage) => guard::refuse(request, outage.into()),
    }
}

async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn no_route(uri: Uri) -> ApiError {
    let message = format!("there is no route {}; /openapi.json lists them", text::one_line(uri.path(), 100));
    ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
}

async fn wrong_method(method: Method) -> ApiError {
    let message = format!("this route takes no {method}; the Allow header says what it takes");
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
