use std::{
    collections::HashSet,
    io,
    sync::{Mutex, Once},
};

use convoke::{
    Convoke, Reply, Row, Telemetry,
    pipeline::{AgentStep, Pipeline, Source, Step},
};
use convoke_testkit::{MockProvider, Response, refuse};
use futures::TryStreamExt;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, common::v1::any_value::Value, trace::v1::Span,
};
use prost::Message;
use tracing_subscriber::prelude::*;

use super::support::*;

static WARNINGS: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Warnings;

impl io::Write for Warnings {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WARNINGS.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Does `work` with its spans going to `collector`, and flushes them.
async fn traced<T>(collector: &MockProvider, work: impl Future<Output = T>) -> T {
    // The exporter warns from a thread of its own, which only a global subscriber hears.
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| {
        let warnings =
            tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(|| Warnings);
        tracing::subscriber::set_global_default(warnings.finish()).unwrap();
    });
    let variable = |name: &str| (name == "OTEL_EXPORTER_OTLP_ENDPOINT").then(|| collector.root());
    let telemetry = Telemetry::from_variables(variable).unwrap().unwrap();
    let _scope = tracing::subscriber::set_default(tracing_subscriber::registry().with(telemetry.layer()));
    work.await
}

fn collector() -> MockProvider {
    MockProvider::start(|_| Response::empty())
}

fn spans(collector: &MockProvider) -> Vec<Span> {
    let requests = collector.requests().into_iter();
    let exports = requests.map(|request| ExportTraceServiceRequest::decode(request.raw()).unwrap());
    exports
        .flat_map(|export| export.resource_spans)
        .flat_map(|r| r.scope_spans)
        .flat_map(|s| s.spans)
        .collect()
}

fn attribute<'a>(span: &'a Span, key: &str) -> Option<&'a str> {
    match span.attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}

fn trace_id(span: &Span) -> Option<String> {
    Some(span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect())
}

#[tokio::test(start_paused = true)]
async fn a_run_is_one_trace_and_each_child_hangs_under_the_call_that_spawned_it() {
    let collector = collector();
    let model = script([call_each(["wait 3", "wait 1", "wait 2"].map(task)), Reply::say("ok")]);
    let run =
        traced(&collector, cast(agent("lead", &model).delegate(&Worker::default().agent()), "Go.")).await;
    let spans = spans(&collector);
    assert_eq!(spans.len(), 3 + 3 * 3);
    assert!(spans.iter().all(|span| trace_id(span) == run.trace_id));
    let parent = |span: &Span| spans.iter().find(|other| other.span_id == span.parent_span_id).unwrap();
    for position in 0..3 {
        let id = run.run_id.child(1, position, 0);
        let child = spans.iter().find(|span| attribute(span, "convoke.run.id") == Some(id.as_str())).unwrap();
        let call = parent(child);
        let names = [child, call, parent(call)].map(|span| span.name.as_str());
        assert_eq!(names, ["invoke_agent worker", "execute_tool call_agent", "invoke_agent lead"]);
        assert_eq!(attribute(call, "gen_ai.tool.call.id"), Some(&*format!("call_{}", position + 1)));
        let below: Vec<_> = spans.iter().filter(|span| span.parent_span_id == child.span_id).collect();
        assert!(matches!(below[..], [chat] if chat.name.starts_with("chat ")));
    }
}

#[tokio::test(start_paused = true)]
async fn each_row_is_a_trace_of_its_own_linked_to_its_batch() {
    let collector = collector();
    let rows: Vec<Row> = traced(&collector, async {
        let batch = runtime().await.batch(&Worker::default().agent()).run(["wait 2", "wait 1", "c"]).await;
        batch.unwrap().try_collect().await.unwrap()
    })
    .await;
    let spans = spans(&collector);
    let batch = spans.iter().find(|span| span.name == "invoke_workflow worker").unwrap();
    assert_eq!(spans.iter().map(trace_id).collect::<HashSet<_>>().len(), 1 + 3);
    for Row { run, .. } in rows {
        let top =
            spans.iter().find(|span| attribute(span, "convoke.run.id") == Some(run.run_id.as_str())).unwrap();
        assert_eq!((trace_id(top), top.parent_span_id.len()), (run.trace_id, 0));
        assert!(matches!(&top.links[..], [link] if link.span_id == batch.span_id));
    }
}

#[tokio::test]
async fn a_pipelines_steps_are_in_one_trace() {
    let (collector, ask) = (collector(), AgentStep::new(&Worker::default().agent()));
    let steps = [Step::ask("a", ask.clone().template("{{ text }}")), Step::ask("b", ask.template("{{ a }}"))];
    traced(&collector, async {
        let (convoke, input) = (runtime().await, Source::Bytes(b"one\ntwo\n".as_slice().into()));
        let job = Pipeline::new("p", steps).read(&convoke, input, Default::default()).await.unwrap();
        let run = job.plan(Default::default()).await.unwrap().start().await.unwrap();
        assert_eq!(run.finish().await.unwrap().tally.terminated, 2);
    })
    .await;
    let spans = spans(&collector);
    let whole = spans.iter().find(|span| span.name == "invoke_workflow pipeline p").unwrap();
    let steps = spans.iter().filter(|span| span.name == "invoke_workflow worker");
    assert_eq!(steps.map(|step| &step.parent_span_id).collect::<Vec<_>>(), [&whole.span_id; 2]);
}

#[tokio::test]
async fn what_was_said_is_exported_only_when_asked_for() {
    for asked in [false, true] {
        let collector = collector();
        let agent =
            agent("a", &script([shout("argument-text sk-proj-very-secret"), Reply::say("answer-text")]));
        let agent = agent.system_message("system-text").build().unwrap();
        let environment = [("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", asked.to_string())];
        let builder = Convoke::builder().without_config().loom_in_memory().environment(environment);
        traced(&collector, async {
            builder.build().await.unwrap().cast(&agent, "intent-text").await.unwrap()
        })
        .await;
        assert_eq!(spans(&collector).len(), 4);
        assert!(!collector.requests().iter().any(|request| request.contains("very-secret")));
        for said in ["system-text", "intent-text", "argument-text", "ARGUMENT-TEXT", "answer-text"] {
            assert_eq!(collector.requests().iter().any(|request| request.contains(said)), asked, "{said}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_collector_that_is_down_costs_one_warning_and_not_the_work() {
    let collector = MockProvider::start(|_| refuse(500, "down"));
    let report = traced(&collector, async {
        // More spans than one export holds.
        let intents = (0..1100).map(|n| format!("row-{n}"));
        runtime().await.batch(&Worker::default().agent()).run(intents).await.unwrap().finish().await.unwrap()
    })
    .await;
    assert_eq!(report.tally.terminated, 1100);
    let warnings = String::from_utf8(WARNINGS.lock().unwrap().clone()).unwrap();
    assert_eq!(warnings.matches(&format!("{}/", collector.root())).count(), 1, "{warnings}");
}

#[tokio::test]
async fn with_no_endpoint_there_is_no_exporter_and_no_trace_id() {
    assert!(Telemetry::from_variables(|_| None).unwrap().is_none());
    assert_eq!(cast(agent("a", &script([Reply::say("ok")])), "Go.").await.trace_id, None);
}
