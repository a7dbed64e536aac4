//! Spans, by the OpenTelemetry GenAI conventions (1.41).
//!
//! Each is given its parent outright. With many children at work, the current span means nothing.

use convoke_domain::{Message, Prompt, Redactor, RunId, RunResult, Status, Usage};
use convoke_providers::{Answer, ModelClient};
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use serde_json::{Value, json};
use tracing::{Id, Span, field::Empty, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::Agent;

/// The target of every span that is meant for export.
pub const TARGET: &str = "convoke::trace";

/// The span that a batch's rows link to.
pub fn batch(agent: &Agent, id: &str, rows: u64) -> Span {
    info_span!(
        target: TARGET,
        "invoke_workflow",
        otel.name = format_args!("invoke_workflow {}", agent.id()),
        gen_ai.operation.name = "invoke_workflow",
        convoke.batch.id = id,
        convoke.batch.rows = count(rows),
    )
}

/// The span that those of a group's batches are within.
pub fn group(title: &str, id: &str) -> Span {
    info_span!(
        target: TARGET,
        "invoke_workflow",
        otel.name = format_args!("invoke_workflow {title}"),
        gen_ai.operation.name = "invoke_workflow",
        convoke.batch.id = id,
    )
}

/// The span of a run that is handed to a cluster, from then until a worker has ended it. It goes on in `trace_id`, if given.
pub fn hand_out(agent: &Agent, run: &RunId, trace_id: Option<&str>) -> Span {
    let span = info_span!(
        target: TARGET,
        parent: None,
        "send",
        otel.name = format_args!("send {}", agent.id()),
        otel.kind = "producer",
        convoke.run.id = run.as_str(),
    );
    trace_id.into_iter().for_each(|trace_id| join_trace(&span, trace_id));
    span
}

pub(crate) fn agent(parent: Option<Id>, agent: &Agent, run: &RunId) -> Span {
    info_span!(
        target: TARGET,
        parent: parent,
        "invoke_agent",
        otel.name = format_args!("invoke_agent {}", agent.id()),
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = agent.model().provider_name(),
        gen_ai.agent.name = agent.id(),
        convoke.run.id = run.as_str(),
        convoke.run.status = Empty,
        convoke.run.reason = Empty,
        convoke.tree.input_tokens = Empty,
        convoke.tree.output_tokens = Empty,
        convoke.tree.cost_usd = Empty,
        "error.type" = Empty,
    )
}

pub(crate) fn ended(span: &Span, result: &RunResult) {
    // Not `gen_ai.usage.*`, which a backend would add to the `chat` spans' and so count twice.
    tracing::record_all!(
        span,
        convoke.run.status = result.status.as_str(),
        convoke.run.reason = result.reason.map(|reason| reason.as_str()),
        convoke.tree.input_tokens = count(result.usage.input_tokens),
        convoke.tree.output_tokens = count(result.usage.output_tokens),
        convoke.tree.cost_usd = dollars(&result.usage),
    );
    if result.status == Status::Failed {
        failed(span, "failed");
    }
}

pub(crate) fn chat(parent: &Span, model: &ModelClient) -> Span {
    let settings = model.settings();
    info_span!(
        target: TARGET,
        parent: parent,
        "chat",
        otel.name = format_args!("chat {}", settings.name),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = Empty,
        gen_ai.request.model = Empty,
        gen_ai.request.temperature = Empty,
        gen_ai.request.max_tokens = Empty,
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        convoke.cost_usd = Empty,
        "error.type" = Empty,
    )
}

/// Says which model it was. That is known only at the end, since a fallback may have taken over.
pub(crate) fn asked(span: &Span, model: &ModelClient) {
    let settings = model.settings();
    tracing::record_all!(
        span,
        otel.name = format_args!("chat {}", settings.name),
        gen_ai.provider.name = model.provider_name(),
        gen_ai.request.model = settings.name,
        gen_ai.request.temperature = settings.temperature,
        gen_ai.request.max_tokens = settings.max_tokens.map(i64::from),
    );
}

pub(crate) fn answered(span: &Span, answer: &Answer) {
    if span.is_disabled() {
        return;
    }
    asked(span, &answer.model);
    let (completion, usage) = (&answer.completion, &answer.completion.usage);
    tracing::record_all!(
        span,
        gen_ai.response.id = completion.response_id.as_deref(),
        gen_ai.response.model = completion.response_model.as_deref().unwrap_or(&answer.model.settings().name),
        gen_ai.usage.input_tokens = count(usage.input_tokens),
        gen_ai.usage.output_tokens = count(usage.output_tokens),
        gen_ai.usage.cache_read.input_tokens = Some(count(usage.cached_tokens)).filter(|&tokens| tokens > 0),
        gen_ai.usage.cache_creation.input_tokens =
            Some(count(usage.cache_write_tokens)).filter(|&tokens| tokens > 0),
        gen_ai.usage.reasoning.output_tokens =
            Some(count(usage.reasoning_tokens)).filter(|&tokens| tokens > 0),
        convoke.cost_usd = dollars(usage),
    );
    let reasons = opentelemetry::Array::String(vec![finish_reason(&completion.reply).into()]);
    span.set_attribute("gen_ai.response.finish_reasons", opentelemetry::Value::Array(reasons));
}

/// Adds what was said, for those who have asked for it.
pub(crate) fn content(span: &Span, prompt: &Prompt, answer: &Answer, redactor: &Redactor) {
    let set = |name: &'static str, mut value: Value| {
        redactor.redact_json(&mut value);
        span.set_attribute(name, value.to_string());
    };
    let reply = &answer.completion.reply;
    if let Some(system) = &prompt.system {
        set("gen_ai.system_instructions", json!([{ "type": "text", "content": system }]));
    }
    let mut output = message(&Message::Assistant(reply.clone().into()));
    output["finish_reason"] = finish_reason(reply).into();
    set("gen_ai.input.messages", prompt.messages.iter().map(message).collect());
    set("gen_ai.output.messages", json!([output]));
}

pub(crate) fn tool(parent: &Span, name: &str, call_id: &str) -> Span {
    info_span!(
        target: TARGET,
        parent: parent,
        "execute_tool",
        otel.name = format_args!("execute_tool {name}"),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = call_id,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        "error.type" = Empty,
    )
}

/// Marks that the entity of `parent` has read a message. Its text is left out, as a prompt's is.
pub(crate) fn received(parent: &Span, from: &convoke_domain::Sender) {
    drop(info_span!(target: TARGET, parent: parent, "receive_message", convoke.message.from = %from));
}

/// Only the kind of error is exported, since its message may quote a prompt.
pub(crate) fn failed(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
}

pub(crate) fn link(span: &Span, to: &Span) {
    if !span.is_disabled() && !to.is_disabled() {
        span.add_link(to.context().span().span_context().clone());
    }
}

/// Puts a span that has no children yet at the top of an existing trace.
pub(crate) fn join_trace(span: &Span, trace_id: &str) {
    if let Ok(trace_id) = TraceId::from_hex(trace_id) {
        // The SDK starts a new trace unless the parent has a valid id, so it is given a stand-in.
        let trace = SpanContext::new(trace_id, SpanId::from(1), TraceFlags::SAMPLED, true, TraceState::NONE);
        // With no exporter there is no trace to join.
        let _ = span.set_parent(opentelemetry::Context::new().with_remote_span_context(trace));
    }
}

pub(crate) fn trace_id(span: &Span) -> Option<String> {
    if span.is_disabled() {
        return None;
    }
    let context = span.context();
    let span = context.span();
    span.span_context().is_sampled().then(|| span.span_context().trace_id().to_string())
}

/// OpenTelemetry's integers are signed; an unsigned one would be exported as text.
fn count(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn dollars(usage: &Usage) -> Option<f64> {
    usage.cost_usd.map(f64::from)
}

fn finish_reason(reply: &convoke_domain::Reply) -> &'static str {
    match reply.finish {
        convoke_domain::Finish::Length | convoke_domain::Finish::PromptCut => "length",
        convoke_domain::Finish::ContentFilter => "content_filter",
        _ if reply.calls.is_empty() => "stop",
        _ => "tool_call",
    }
}

fn message(message: &Message) -> Value {
    let text = |content: &str| json!({ "type": "text", "content": content });
    match message {
        Message::Assistant(reply) => {
            let calls = (reply.calls.iter())
                .map(|call| json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments }));
            let parts: Value =
                (!reply.text.is_empty()).then(|| text(&reply.text)).into_iter().chain(calls).collect();
            json!({ "role": "assistant", "parts": parts })
        }
        Message::Tool(result) => {
            json!({ "role": "tool", "parts": [{ "type": "tool_call_response", "id": result.call_id, "response": result.text }] })
        }
        said => {
            let files = (said.attachments().iter())
                .map(|file| json!({ "type": "file", "modality": if file.pages > 0 { "document" } else { "image" }, "mime_type": file.media_type, "file_id": file.id }));
            json!({ "role": "user", "parts": Value::from_iter(files.chain([text(said.text())])) })
        }
    }
}
