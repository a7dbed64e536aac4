//! The body of a request.

use convoke_domain::{ModelSettings, ToolChoice};
use serde_json::{Value, json};

use super::{
    cache,
    history::History,
    schema,
    thinking::{LEAST_BUDGET, Thinking},
};
use crate::{ErrorKind, ModelError, Request, turns};

/// The body, and the hash that the reply's thinking will be bound to.
pub(super) fn body(request: &Request, origin: &str) -> Result<(Value, String), ModelError> {
    let Request { prompt, settings, .. } = request;
    let native = request.native_schema().map(|schema| schema.as_json());
    let native = native.filter(|native| schema::is_native(native, settings));
    let tools = if native.is_some() { request.tools() } else { prompt.tools.as_sent() };
    let mut tools: Vec<_> = tools.iter().map(schema::tool).collect();
    let system = prompt.system.as_deref().filter(|text| !text.trim().is_empty());
    let mut system: Vec<_> = system.map(|text| json!({ "type": "text", "text": text })).into_iter().collect();
    let mut history = History::new([&tools, &system], &prompt.messages, origin);
    let prefix = history.prefix();
    cache::mark(request, &mut tools, &mut system, &mut history.turns);

    let thinking = match Thinking::of(settings) {
        // With a budget, a run of tool calls must have begun with thinking.
        Thinking::Budget(_) if history.began_unthinking == Some(true) => Thinking::Off,
        thinking => thinking,
    };
    let cap = request.max_tokens.unwrap_or(ModelSettings::DEFAULT_MAX_TOKENS.saturating_add(thinking.room()));
    let mut body = json!({ "model": settings.name, "max_tokens": cap });
    match thinking {
        Thinking::Unasked | Thinking::ByDefault => {}
        Thinking::Off => body["thinking"] = json!({ "type": "disabled" }),
        Thinking::Budget(tokens) => {
            body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget_within(tokens, cap)? });
        }
        Thinking::Adaptive(effort) => {
            body["thinking"] = json!({ "type": "adaptive" });
            body["output_config"]["effort"] = effort.name().into();
        }
    }
    if let Some(schema) = native {
        body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
    }
    if let Some(temperature) = settings.temperature.filter(|_| thinking.takes_temperature(settings)) {
        body["temperature"] = temperature.into();
    }
    if request.listener.is_some() {
        body["stream"] = true.into();
    }
    if let Some(choice) = settings.tool_choice.filter(|_| !tools.is_empty()) {
        body["tool_choice"]["type"] = match choice {
            // A model that thinks can't be forced. The agent's loop still insists on a call.
            ToolChoice::Required if !thinking.is_on() => "any".into(),
            ToolChoice::None => "none".into(),
            _ => "auto".into(),
        };
    }
    for (name, blocks) in [("tools", tools), ("system", system)] {
        if !blocks.is_empty() {
            body[name] = blocks.into();
        }
    }
    body["messages"] = turns::to_json(history.turns, "content");
    Ok((body, prefix))
}

/// The cap covers thinking and answer alike, so a budget that would fill it leaves a quarter.
fn budget_within(tokens: u32, cap: u32) -> Result<u32, ModelError> {
    if cap <= LEAST_BUDGET {
        let message = format!(
            "`max_tokens` is {cap}, and this model thinks for at least {LEAST_BUDGET} tokens; raise it, or \
             remove `reasoning`"
        );
        return Err(ModelError::new(ErrorKind::InvalidRequest, message).stopping_batch());
    }
    Ok(if tokens < cap { tokens } else { (cap - cap / 4).max(LEAST_BUDGET) })
}
