//! Logs to stderr, and traces to a collector.

use std::{cell::OnceCell, fmt, io};

use convoke::{
    Telemetry, TelemetryError,
    config::Config,
    logs::{LogSubject, SPAN_TARGET},
};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::{self, SubscriberExt},
    registry::LookupSpan,
};

use super::view::{log_line::LogLine, screen, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    // A blank variable counts as unset.
    #[value(alias = "")]
    Text,
    Json,
}

/// The process's subscriber. Dropping it flushes the traces.
#[derive(Debug)]
pub struct Logs(OnceCell<Option<Telemetry>>);

impl Logs {
    pub fn new(format: LogFormat) -> Self {
        if format == LogFormat::Json {
            screen::log_as_json();
            std::panic::set_hook(Box::new(|panic| {
                screen::log(line_in_run(Level::ERROR, &panic.to_string()))
            }));
        }
        Self(OnceCell::new())
    }

    /// Starts logging, and exporting traces if `config`'s variables ask for it. Only the first call counts.
    pub fn start(&self, config: Option<&Config>) -> Result<(), TelemetryError> {
        config.into_iter().for_each(screen::hide_secrets_of);
        if self.0.get().is_some() {
            return Ok(());
        }
        let telemetry = Telemetry::from_variables(|name| config?.var(name).map(str::to_owned))?;
        let wanted = std::env::var("RUST_LOG").ok().filter(|wanted| !wanted.trim().is_empty());
        let asked = wanted.and_then(|wanted| {
            let unreadable = |error: &_| screen::warn(format!("RUST_LOG is ignored: {error}"));
            wanted.parse::<Targets>().inspect_err(unreadable).ok()
        });
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Stderr);
        // Dependencies are silent, since theirs may quote bodies or keys.
        let own = |level| Targets::new().with_target("convoke", level);
        let (lines, targets) = match asked {
            _ if screen::is_json() => (JsonLines.boxed(), asked.unwrap_or_else(|| own(Level::INFO))),
            Some(targets) => (lines.boxed(), targets),
            None => (lines.event_format(Warning).boxed(), own(Level::WARN)),
        };
        let is_traced = telemetry.is_some();
        let is_logged = move |metadata: &Metadata<'_>| {
            is_loggable(metadata) && targets.would_enable(metadata.target(), metadata.level())
        };
        let subscriber = tracing_subscriber::registry()
            .with(lines.with_filter(filter_fn(is_logged.clone())))
            .with(self.0.get_or_init(|| telemetry).as_ref().map(Telemetry::layer))
            // A layer's own filter only hides a span from it. This one keeps the span from being made, and since it
            // comes last it is asked only once for each place in the code.
            .with(filter_fn(move |metadata| is_logged(metadata) || (is_traced && is_trace(metadata))));
        let _ = tracing::subscriber::set_global_default(subscriber);
        Ok(())
    }
}

/// ractor makes a span for every message, which costs more than handling it; and traces have their own way out.
fn is_loggable(metadata: &Metadata<'_>) -> bool {
    !metadata.target().starts_with("ractor") && !is_trace(metadata)
}

fn is_trace(metadata: &Metadata<'_>) -> bool {
    metadata.target() == SPAN_TARGET
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut line = line_in_run(*event.metadata().level(), "");
        line.set("target", event.metadata().target());
        event.record(&mut line);
        screen::log(line);
    }
}

/// A line with the ids of the run that the calling task works for, if it has one.
fn line_in_run(level: Level, message: &str) -> LogLine {
    let mut line = LogLine::new(level, message);
    if let Some(subject) = LogSubject::current() {
        line.set("run_id", subject.run.as_str());
        subject.trace_id.iter().for_each(|trace_id| line.set("trace_id", trace_id.as_str()));
    }
    line
}

/// A log line for someone who has not asked for logs.
struct Warning;

impl<S, N> FormatEvent<S, N> for Warning
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        line.write_str("warning: ")?;
        context.format_fields(line, event)
    }
}

/// Takes one whole line in each write, and keeps it clear of the live view.
struct Stderr;

impl io::Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        screen::note(text::clean(String::from_utf8_lossy(line).trim_end()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
