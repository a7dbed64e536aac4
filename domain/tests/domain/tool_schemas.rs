//! What providers are sent of a tool's schema.

use convoke_domain::{ToolSpec, ToolSpecs};
use serde_json::{Value, json};

fn sent(parameters: Value) -> ToolSpec {
    let specs = ToolSpecs::from([ToolSpec::new("act", "Acts.", parameters.clone())]);
    assert_eq!(specs[0].parameters, parameters, "an agent's fingerprint is made from this");
    specs.as_sent()[0].clone()
}

#[test]
fn what_a_provider_refuses_is_rewritten_at_any_depth() {
    let any_list = json!({ "type": "array", "items": {} });
    for (given, expected) in [
        (json!({ "type": "array" }), any_list.clone()),
        (json!({ "anyOf": [{ "type": "array", "items": true }] }), json!({ "anyOf": [any_list] })),
        (json!({ "type": ["array", "null"] }), json!({ "type": ["array", "null"], "items": {} })),
        (
            json!({ "type": "array", "items": [{ "type": "array" }] }),
            json!({ "type": "array", "items": { "anyOf": [any_list] } }),
        ),
        (json!(true), json!({})),
        (
            json!({ "properties": {}, "required": ["a"] }),
            json!({ "properties": { "a": {} }, "required": ["a"] }),
        ),
        (json!({ "pattern": r"^(?!\.)\p{L}+$" }), json!({})),
        (json!({ "default": { "type": "array" } }), json!({ "default": { "type": "array" } })),
    ] {
        let spec = sent(json!({ "type": "object", "properties": { "type": given } }));
        assert_eq!(spec.parameters["properties"]["type"], expected);
    }
}

#[test]
fn alternatives_at_the_top_move_into_the_description() {
    let spec = sent(json!({ "type": "object", "oneOf": [{ "properties": { "a": { "type": "integer" } } }] }));
    assert_eq!(spec.parameters, json!({ "type": "object", "properties": { "a": {} } }));
    assert!(spec.description.contains(r#"{"oneOf":[{"properties":{"a":{"type":"integer"}}}]}"#));
}
