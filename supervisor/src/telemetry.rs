//! Exporting spans as OTLP over HTTP.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use convoke_actors::spans;
use convoke_domain::net;
use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{
        BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, Span, SpanData, SpanExporter,
        SpanProcessor,
    },
};
use tracing::Subscriber;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

/// Enough for a few seconds at full speed. The SDK's default is a tenth of a second's.
const QUEUE: usize = 65_536;
const EXPORT_BATCH: usize = 2048;
const FLUSH_PATIENCE: Duration = Duration::from_secs(10);
/// With a collector that has already failed, there is little point in keeping the user waiting.
const FLUSH_PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// An exporter of convoke's spans, set up from the standard `OTEL_*` variables.
///
/// A program with a `tracing-opentelemetry` layer of its own does not need this.
#[derive(Debug)]
pub struct Telemetry {
    provider: SdkTracerProvider,
    health: Arc<Health>,
}

/// The `OTEL_*` variables can't be followed.
#[derive(Debug, thiserror::Error)]
#[error("traces can't be exported: {0}")]
pub struct TelemetryError(String);

#[derive(Debug, Default)]
struct Health {
    endpoint: String,
    ended: AtomicU64,
    exported: AtomicU64,
    has_warned: AtomicBool,
}

impl Telemetry {
    /// An exporter, if `OTEL_EXPORTER_OTLP_ENDPOINT` or `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT` is set.
    pub fn from_env() -> Result<Option<Self>, TelemetryError> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// The same, with the endpoint and `OTEL_SERVICE_NAME` looked up through `variable`.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, TelemetryError> {
        let variable = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let is = |name, wanted: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
        let endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| {
            Some(format!("{}/v1/traces", variable("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')))
        });
        let Some(endpoint) =
            endpoint.filter(|_| !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none"))
        else {
            return Ok(None);
        };
        let in_process = |suffix| {
            ["", "TRACES_"]
                .iter()
                .any(|signal| std::env::var_os(format!("OTEL_EXPORTER_OTLP_{signal}{suffix}")).is_some())
        };
        if in_process("HEADERS") && !in_process("ENDPOINT") {
            let why = "the environment's OTLP headers may hold a key, and only a .env names the endpoint; set both in the environment";
            return Err(TelemetryError(why.to_owned()));
        }
        if is("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc") || is("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc") {
            return Err(TelemetryError(
                "convoke sends OTLP as http/protobuf (usually to port 4318), not as grpc".to_owned(),
            ));
        }
        let mut exporter = opentelemetry_otlp::SpanExporter::builder().with_http();
        if reqwest::Url::parse(&endpoint).is_ok_and(|url| url.host_str().is_some_and(net::is_loopback)) {
            exporter = exporter.with_http_client(client_without_proxy()?);
        }
        let exporter =
            exporter.with_protocol(Protocol::HttpBinary).with_endpoint(&endpoint).build().map_err(
                |error| TelemetryError(error.to_string().replace(&endpoint, &without_secrets(&endpoint))),
            )?;
        let health = Arc::new(Health { endpoint: without_secrets(&endpoint), ..Health::default() });
        let mut batching = BatchConfigBuilder::default();
        if std::env::var_os("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batching = batching.with_max_queue_size(QUEUE);
        }
        if std::env::var_os("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").is_none() {
            batching = batching.with_max_export_batch_size(EXPORT_BATCH);
        }
        let processor = BatchSpanProcessor::builder(Counted(exporter, Arc::clone(&health)))
            .with_batch_config(batching.build())
            .build();
        let mut resource = Resource::builder();
        let is_named = std::env::var("OTEL_RESOURCE_ATTRIBUTES")
            .is_ok_and(|attributes| attributes.contains("service.name="));
        if let Some(name) =
            variable("OTEL_SERVICE_NAME").or_else(|| (!is_named).then(|| "convoke".to_owned()))
        {
            resource = resource.with_service_name(name);
        }
        let provider = SdkTracerProvider::builder()
            .with_span_processor(Counted(processor, Arc::clone(&health)))
            .with_resource(resource.build())
            .build();
        Ok(Some(Self { provider, health }))
    }

    /// The layer to add to a subscriber. It exports convoke's own spans and no others.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer("convoke"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_context_activation(false)
            .with_filter(Targets::new().with_target(spans::TARGET, tracing::Level::INFO))
    }
}

/// The client that the exporter would make for itself, except that it uses no proxy.
fn client_without_proxy() -> Result<reqwest::blocking::Client, TelemetryError> {
    let timeout = ["OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "OTEL_EXPORTER_OTLP_TIMEOUT"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
        .map_or(opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    // A blocking client can't be built on a thread of the async runtime.
    let built =
        std::thread::spawn(move || reqwest::blocking::Client::builder().no_proxy().timeout(timeout).build());
    let built = built.join().map_err(|_| TelemetryError("its HTTP client could not be built".to_owned()))?;
    built.map_err(|error| TelemetryError(error.to_string()))
}

impl Drop for Telemetry {
    /// Exports what is left, blocking for a bounded time, and warns if any span was lost.
    fn drop(&mut self) {
        let health = &self.health;
        let patience =
            if health.has_warned.load(Relaxed) { FLUSH_PATIENCE_AFTER_FAILURE } else { FLUSH_PATIENCE };
        // Whatever went wrong shows in the counts.
        let _ = self.provider.shutdown_with_timeout(patience);
        let (ended, exported) = (health.ended.load(Relaxed), health.exported.load(Relaxed));
        if exported < ended {
            health.warn(&format!("it was too slow for {} of {ended} spans", ended - exported));
        }
    }
}

impl Health {
    fn warn(&self, why: &str) {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "traces are not reaching the collector at {}: {why}. The work is not affected.",
                self.endpoint
            );
        }
    }
}

/// Makes a span that has no children yet a child of a caller's.
pub(crate) fn continue_trace(span: &tracing::Span, traceparent: Option<&str>) {
    if let Some(caller) = context_of(traceparent) {
        // With no exporter there is no trace to continue.
        let _ = span.set_parent(caller);
    }
}

/// Links a span to one in another process.
pub(crate) fn link(span: &tracing::Span, traceparent: Option<&str>) {
    if let Some(other) = context_of(traceparent) {
        span.add_link(other.span().span_context().clone());
    }
}

/// What names `span` to another process, if it is being exported.
pub(crate) fn traceparent(span: &tracing::Span) -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove("traceparent")
}

/// A `traceparent` that is malformed is ignored, as W3C asks.
fn context_of(traceparent: Option<&str>) -> Option<Context> {
    let headers = HashMap::from([("traceparent".to_owned(), traceparent?.to_owned())]);
    Some(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers))
        .filter(Context::has_active_span)
}

/// A URL without its user, password or query.
fn without_secrets(url: &str) -> String {
    let url = url.split('?').next().unwrap_or(url);
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
        _ => url.to_owned(),
    }
}

/// Counts spans into the queue and out of it, so that none is lost in silence.
#[derive(Debug)]
struct Counted<T>(T, Arc<Health>);

impl<E: SpanExporter> SpanExporter for Counted<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        match self.0.export(batch).await {
            Ok(()) => drop(self.1.exported.fetch_add(spans, Relaxed)),
            // The SDK's message may hold the URL's secrets or the collector's whole reply.
            Err(_) => self.1.warn("it can't be reached, or refused them"),
        }
        Ok(())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

impl<P: SpanProcessor> SpanProcessor for Counted<P> {
    fn on_start(&self, span: &mut Span, context: &Context) {
        self.0.on_start(span, context);
    }

    fn on_end(&self, span: SpanData) {
        self.1.ended.fetch_add(span.span_context.is_sampled().into(), Relaxed);
        self.0.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
