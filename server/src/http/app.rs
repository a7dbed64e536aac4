//! The routes, put together, and what they share.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::{FromRequestParts, Request, State},
    http::{HeaderValue, Method, StatusCode, Uri, header, request::Parts},
    middleware::{Next, from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::get,
};
use convoke_config::Config;
use convoke_domain::{Redactor, text};
use convoke_supervisor::jobs::{Service, ServiceError};
use parking_lot::Mutex;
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
    mcp, openai, page, runs, usage, waits,
};
use crate::mcp::Endpoint;

const JSON: &str = "application/json";

/// What the routes share. Its service is private, so a route reaches work only through a [`Caller`]. Cheap to clone.
#[derive(Clone)]
pub(super) struct App(Arc<Shared>);

struct Shared {
    service: Service,
    /// One for each client, so that no session is reached with another's token.
    mcp: Mutex<HashMap<Option<String>, Endpoint>>,
    trace_url: Option<String>,
    body_room: Semaphore,
    most_values: usize,
}

/// The service as whoever sent a request may use it, with the latest config.
#[derive(Clone)]
pub(super) struct Caller {
    app: App,
    service: Service,
}

impl App {
    pub(super) fn new(service: Service, trace_url: Option<String>, batch_rows: usize) -> Self {
        let most_values = batch_rows.saturating_add(100).max(super::values::LEAST_VALUES);

        Self(Arc::new(Shared {
            service,
            mcp: Mutex::default(),
            trace_url,
            most_values,
            body_room: Semaphore::new(BODY_BYTES_IN_ALL),
        }))
    }

    /// The client whose token `is_sent`; or else the administrator, if the request may be theirs.
    pub(super) fn caller(
        &self,
        is_sent: impl Fn(&str) -> bool,
        may_be_administrator: impl FnOnce(&Config) -> bool,
    ) -> Option<Caller> {
        let service = self.0.service.latest();
        let config = service.convoke().config();
        let client = config
            .clients()
            .iter()
            .find(|client| config.var(&client.token_env).is_some_and(|token| is_sent(token.trim())));
        let service = match client {
            Some(client) => service.for_client(&client.name),
            None => may_be_administrator(config).then(|| service.clone())?,
        };
        Some(Caller { app: self.clone(), service })
    }

    /// Refuses while the service takes no work.
    pub(super) fn require_health(&self) -> Result<(), ServiceError> {
        self.0.service.require_loom()?;
        if self.0.service.is_draining() { Err(ServiceError::Draining) } else { Ok(()) }
    }

    pub(super) async fn close_mcp(&self) {
        let endpoints = Vec::from_iter(self.0.mcp.lock().values().cloned());
        futures::future::join_all(endpoints.iter().map(Endpoint::close)).await;
    }

    pub(super) fn most_values(&self) -> usize {
        self.0.most_values
    }

    pub(super) fn body_room(&self) -> &Semaphore {
        &self.0.body_room
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

impl Caller {
    pub(super) fn service(&self) -> &Service {
        &self.service
    }

    /// Who the loom says decided, or sent a message.
    pub(super) fn name(&self) -> &str {
        self.service.client().unwrap_or("an HTTP client")
    }

    pub(super) fn mcp(&self) -> Endpoint {
        let mut endpoints = self.app.0.mcp.lock();
        endpoints
            .entry(self.service.client().map(str::to_owned))
            .or_insert_with(|| Endpoint::new(self.service.clone()))
            .clone()
    }

    pub(super) fn trace_url(&self) -> Option<&str> {
        self.app.0.trace_url.as_deref()
    }

    /// `value` as JSON, without the configured secrets. An answer may rightly hold other text in the shape of a key.
    pub(super) fn text(&self, value: &impl Serialize) -> String {
        redacted(&self.service.convoke().redactor().without_shapes(), value)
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

pub(super) fn redacted(redactor: &Redactor, value: &impl Serialize) -> String {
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
        .merge(usage::routes())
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
        .layer(from_fn_with_state((guard, app.clone()), guard::require_token))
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
    let (service, only_reads) = (&app.0.service, request.method().is_safe());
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
