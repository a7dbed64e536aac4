//! The schemas that Anthropic accepts.

use convoke_domain::{ModelSettings, ToolSpec};
use serde_json::{Value, json};

use crate::turns;

/// The first version that enforces an output schema.
const NATIVE: (u8, u8) = (4, 5);

pub(super) fn tool(spec: &ToolSpec) -> Value {
    let schema = turns::object_schema(&spec.parameters);
    json!({ "name": spec.name, "description": spec.description, "input_schema": schema })
}

/// Other servers speak this API too, and one that ignored the schema would leave its model without it.
pub(super) fn is_native(schema: &Value, settings: &ModelSettings) -> bool {
    let is_able = || turns::version(&settings.name, "claude") >= Some(NATIVE) && is_enforceable(schema);
    settings.structured_output.unwrap_or_else(is_able)
}

/// Whether Anthropic can enforce `schema` as it stands: closed objects, and no bounds or references.
fn is_enforceable(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return false };
    let is_typed = ["type", "enum", "const", "anyOf"].iter().any(|key| keywords.contains_key(*key));
    let may_be = |name| {
        schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&json!(name)))
    };
    let is_closed = !may_be("object") || schema["additionalProperties"] == false;
    let is_supported = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "type" | "required" | "title" | "description" | "default" | "const" | "additionalProperties" => true,
        "enum" => {
            value.as_array().is_some_and(|all| all.iter().all(|one| !one.is_object() && !one.is_array()))
        }
        "items" => is_enforceable(value),
        "properties" => value.as_object().is_some_and(|all| all.values().all(is_enforceable)),
        "anyOf" => value.as_array().is_some_and(|all| all.iter().all(is_enforceable)),
        _ => false,
    };
    is_typed && is_closed && keywords.iter().all(is_supported)
}
