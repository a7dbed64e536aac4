//! Between a tool's argument struct and the JSON that a model reads and writes.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ToolError;

/// The schema of `A`, without what costs tokens in every request and tells a model nothing.
pub(crate) fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let generator = settings.with_transform(RecursiveTransform(remove_noise)).into_generator();
    let mut schema = generator.into_root_schema_for::<A>();
    schema.remove("description");
    let mut schema = schema.to_value();
    remove_null_types(&mut schema);
    schema
}

fn remove_noise(schema: &mut Schema) {
    schema.remove("title");
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if ["int", "uint", "float", "double"].iter().any(|number| format.starts_with(number)) {
        schema.remove("format");
    }
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|entry| entry == name))
}

/// Optional properties need not allow null, since a null that a schema refuses counts as absent.
fn remove_null_types(schema: &mut Value) {
    let required = json!({ "required": schema.get("required") });
    if let Some(items) = schema.get_mut("items") {
        remove_null_types(items);
    }
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
    {
        if !is_required(&required, name) {
            if let Some(Value::Array(choices)) = property.get_mut("enum") {
                choices.retain(|choice| !choice.is_null());
            }
            if let Some(types) = property.get_mut("type")
                && let Some([only, null]) = types.as_array().map(Vec::as_slice)
                && null == "null"
            {
                *types = only.clone();
            }
        }
        remove_null_types(property);
    }
}

/// Reads the arguments into their struct. An error names the field.
pub(crate) fn parse<A: DeserializeOwned>(arguments: Value) -> Result<A, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| ToolError(format!("bad arguments: {error}")))
}
