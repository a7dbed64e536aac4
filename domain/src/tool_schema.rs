//! A tool's schema in a form that every provider accepts. One that is refused fails the whole request.
//!
//! The changes never forbid an argument, and calls are checked against the schema as it was given.

use serde_json::{Map, Value, json};

use crate::ToolSpec;

/// OpenAI and Anthropic refuse these at the top of a schema.
const NOT_AT_THE_TOP: [&str; 5] = ["anyOf", "oneOf", "allOf", "not", "enum"];

pub(crate) fn acceptable(mut spec: ToolSpec) -> ToolSpec {
    let Some(top) = spec.parameters.as_object_mut() else { return spec };
    top.shift_remove("$schema");
    let moved: Map<_, _> = NOT_AT_THE_TOP.into_iter().filter_map(|key| top.shift_remove_entry(key)).collect();
    if !moved.is_empty() {
        // A server that constrains decoding lets the model write only the properties that are declared.
        let branches = moved.values().filter_map(Value::as_array).flatten();
        let names = branches.filter_map(|branch| branch["properties"].as_object()).flat_map(Map::keys);
        declare(top, names.cloned().collect());
        spec.description += &format!("\n\nThe arguments must also match this schema: {}", Value::from(moved));
    }
    fix_up(&mut spec.parameters);
    spec
}

fn fix_up(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    let is_array =
        |kind: &Value| kind == "array" || kind.as_array().is_some_and(|all| all.contains(&json!("array")));
    if keywords.get("type").is_some_and(is_array) {
        match keywords.entry("items").or_insert_with(|| json!({})) {
            // The older way to write a tuple.
            items @ Value::Array(_) => *items = json!({ "anyOf": items.take() }),
            items @ Value::Bool(_) => *items = json!({}),
            _ => {}
        }
    }
    // Gemini refuses a required property that is not declared.
    if keywords.contains_key("properties") {
        let required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        let names = required.filter_map(Value::as_str).map(str::to_owned).collect();
        declare(keywords, names);
    }
    // Providers compile patterns with engines that lack look-around or Unicode classes.
    let is_unportable =
        |pattern: &str| ["(?=", "(?!", "(?<", r"\p{", r"\P{"].iter().any(|part| pattern.contains(part));
    if keywords.get("pattern").and_then(Value::as_str).is_some_and(is_unportable) {
        keywords.shift_remove("pattern");
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(fix_up);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(fix_up)
            }
            ("items" | "additionalProperties" | "then" | "else", inner @ Value::Object(_)) => fix_up(inner),
            _ => {}
        }
    }
}

/// Adds a property of any type for each of `names` that has none.
fn declare(keywords: &mut Map<String, Value>, names: Vec<String>) {
    if let Some(properties) = keywords.entry("properties").or_insert_with(|| json!({})).as_object_mut() {
        for name in names {
            properties.entry(name).or_insert_with(|| json!({}));
        }
    }
}
