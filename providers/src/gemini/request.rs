//! The body of a request.

use convoke_domain::{ModelSettings, ToolChoice, ToolSpec};
use serde_json::{Map, Value, json};

use super::history;
use crate::{
    Request,
    turns::{self, Effort},
};

/// The first version that takes a level of thinking. All take a budget.
const LEVELS: (u8, u8) = (3, 0);
/// The first version whose Flash models refuse the level `minimal`, as Pro models always have.
const NO_MINIMAL: (u8, u8) = (3, 7);
/// A Pro model can't stop thinking.
const LEAST_PRO_BUDGET: u32 = 128;

pub(super) fn body(request: &Request, origin: &str) -> Value {
    let Request { prompt, settings, .. } = request;
    let mut body = json!({});
    if let Some(system) = prompt.system.as_deref().filter(|text| !text.trim().is_empty()) {
        body["systemInstruction"] = json!({ "parts": [{ "text": system }] });
    }
    let tools = request.tools();
    if !tools.is_empty() {
        body["tools"] = json!([{ "functionDeclarations": tools.iter().map(declaration).collect::<Value>() }]);
        if let Some(choice) = settings.tool_choice {
            body["toolConfig"]["functionCallingConfig"]["mode"] = match choice {
                ToolChoice::Required => "ANY".into(),
                ToolChoice::None => "NONE".into(),
                _ => "AUTO".into(),
            };
        }
    }
    body["contents"] = history::contents(&prompt.messages, origin);
    // Not every model takes a schema together with tools, and `done` asks for the same.
    let native = request.native_schema().filter(|_| tools.is_empty());
    let config = [
        ("temperature", settings.temperature.map(Value::from)),
        ("maxOutputTokens", request.max_tokens.map(Value::from)),
        ("thinkingConfig", thinking(settings)),
        ("responseMimeType", native.map(|_| "application/json".into())),
        ("responseJsonSchema", native.map(|schema| without_dialect(schema.as_json()))),
    ];
    let config: Map<_, _> =
        config.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    if !config.is_empty() {
        body["generationConfig"] = config.into();
    }
    body
}

/// `parametersJsonSchema` takes JSON Schema, where `parameters` takes only a part of OpenAPI's.
fn declaration(tool: &ToolSpec) -> Value {
    let schema = turns::object_schema(&tool.parameters);
    json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": schema })
}

fn without_dialect(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("$schema");
    }
    schema
}

fn thinking(settings: &ModelSettings) -> Option<Value> {
    let reasoning = settings.reasoning.as_ref()?;
    let effort = Effort::of(reasoning)?;
    let (version, is_pro) = (turns::version(&settings.name, "gemini"), settings.name.contains("-pro"));
    if reasoning.budget_tokens.is_some() || version.is_some_and(|version| version < LEVELS) {
        let least = if is_pro { LEAST_PRO_BUDGET } else { 0 };
        return Some(
            json!({ "thinkingBudget": reasoning.budget_tokens.unwrap_or(effort.budget()).max(least) }),
        );
    }
    // A name with no version, such as `gemini-flash-latest`, stands for a recent model.
    let has_minimal = !is_pro && version.is_some_and(|version| version < NO_MINIMAL);
    let level = match effort {
        Effort::Medium if is_pro && version == Some(LEVELS) => Effort::High,
        _ => effort.clamp(if has_minimal { Effort::Minimal } else { Effort::Low }, Effort::High),
    };
    Some(json!({ "thinkingLevel": level.name() }))
}
