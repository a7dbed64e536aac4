//! The effect of running a tool.

use std::sync::{Arc, atomic::Ordering};

use convoke_domain::{
    Control, EventKind, Memory, Message, Record, RunId, ToolNote, controls, fan_in, machine::Input,
};
use convoke_loom::LoomError;
use convoke_tools::ToolContext;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Instrument;

use crate::{attach, entity::EntityContext, sources::CallSources, spans};

const MAX_PAGE_BYTES: usize = 32_000;

/// One call, with what `read_result` needs to know of its caller.
pub(crate) struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
    pub memory: Memory,
    pub allowance: usize,
}

/// Returns the tool's output (for a medium its value, and for a model its text and files), or its error. The tool adds to `notes`.
pub(crate) async fn use_tool(
    context: &EntityContext,
    call: Call,
    notes: Arc<Mutex<Vec<ToolNote>>>,
) -> Result<Input, LoomError> {
    let EntityContext { launch, clock, .. } = context;
    let (call_id, name) = (&call.id, &call.name);
    let traces_content = launch.scope.runtime.traces_content;
    let redactor = &launch.scope.runtime.redactor;
    let span = spans::tool(&launch.span, name, call_id);
    if traces_content {
        span.record("gen_ai.tool.call.arguments", &*redactor.redact(&call.arguments.to_string()));
    }
    launch.scope.emit(&launch.run, || EventKind::ToolStarted {
        call_id: call_id.clone(),
        name: name.clone(),
        arguments: call.arguments.to_string(),
    });
    let _working = clock.as_ref().map(|clock| clock.work());
    let (mut value, mut shown) = (None, Vec::new());
    let tool = launch.agent.tool(name);
    let mut result = match tool {
        Some(tool) => {
            let sources = CallSources::before(launch, tool, &call.arguments).await;
            let output = tool
                .run(
                    call.arguments,
                    &tool_context(context, tool.traits().read_only)
                        .noting(Arc::clone(call.memory.notes()), notes),
                )
                .instrument(span.clone())
                .await;
            let result = output.map_err(|error| error.to_string()).map(|output| {
                value = launch.has_medium().then_some(output.value);
                shown = output.shown;
                output.text
            });
            if let Some(sources) = sources {
                sources.after(&result).await;
            }
            result
        }
        None => read_result(context, &call).await?,
    };
    let defined_name = tool.map_or(controls::READ_RESULT, |tool| &tool.spec().name);
    launch.scope.runtime.metrics.tool_returned(defined_name, result.is_err());
    // Only known secrets: a model that works on a file must see what merely looks like a key.
    let known = redactor.without_shapes();
    let (Ok(text) | Err(text)) = &mut result;
    known.redact_string(text);
    value.iter_mut().for_each(|value| known.redact_json(value));
    let (Ok(text) | Err(text)) = &result;
    if traces_content {
        span.record("gen_ai.tool.call.result", &*redactor.redact(text));
    }
    if result.is_err() {
        spans::failed(&span, "tool_error");
    }
    launch.scope.emit(&launch.run, || EventKind::ToolEnded {
        call_id: call_id.clone(),
        name: name.clone(),
        text: text.clone(),
        is_error: result.is_err(),
    });
    let mut files = Vec::new();
    for document in shown {
        files.push(attach::keep(&launch.scope.runtime.loom, document).await?);
    }
    Ok(match result.map(|text| value.unwrap_or_else(|| text.into())) {
        Ok(output) if !files.is_empty() => Input::Showed(output, files),
        result => Input::Returned(result),
    })
}

fn tool_context(context: &EntityContext, is_read_only: bool) -> ToolContext {
    let launch = &context.launch;
    let tool_context = ToolContext::of_entity(launch.run.clone(), launch.past.tool_state.clone())
        .through_medium(launch.has_medium());
    context.may_have_changed_files.fetch_or(!is_read_only, Ordering::Relaxed);
    if is_read_only || !launch.tracks_changes() {
        return tool_context;
    }
    let (loom, run) = (launch.scope.runtime.loom.clone(), launch.run.clone());
    // Not waited for: the call's result is queued behind it, and that is.
    tool_context.tracking(move |change| drop(loom.append(run.clone(), vec![Record::Changed(change)])))
}

async fn read_result(context: &EntityContext, call: &Call) -> Result<Result<String, String>, LoomError> {
    let launch = &context.launch;
    let id = call.arguments["id"].as_str().and_then(|id| id.parse::<RunId>().ok());
    let child =
        match id.filter(|id| id.parent().as_ref() == Some(&launch.run) || was_previewed(&call.memory, id)) {
            Some(id) => launch.scope.runtime.loom.run(id).await?,
            None => None,
        };
    let Some(child) = child else {
        return Ok(Err("`id` must be the result_id of a preview that you were shown".to_owned()));
    };
    let offset =
        call.arguments["offset"].as_u64().map_or(0, |offset| offset.try_into().unwrap_or(usize::MAX));
    Ok(Ok(fan_in::page(&child.result.result, offset, call.allowance.min(MAX_PAGE_BYTES))))
}

/// Whether an earlier intent of this entity was shown a preview of `child`.
fn was_previewed(memory: &Memory, child: &RunId) -> bool {
    let mention = format!(r#""result_id":"{child}""#);
    memory.messages().iter().any(|message| {
        matches!(message, Message::Tool(result)
            if (controls::spawning(&result.name).is_some() || Control::TEAM.iter().any(|tool| tool.name() == result.name)) && result.text.contains(&mention))
    })
}
