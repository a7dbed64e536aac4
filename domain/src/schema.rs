//! JSON Schemas, compiled once.

use std::{fmt, sync::Arc};

use jsonschema::error::ValidationErrorKind;
use serde_json::{Value, json};

use crate::text::one_line;

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
/// The keywords that can refuse an answer by themselves.
const KEYWORDS: &str = "type enum const $ref $dynamicRef allOf anyOf oneOf not if properties patternProperties \
    additionalProperties unevaluatedProperties propertyNames required dependencies dependentRequired dependentSchemas \
    minProperties maxProperties items prefixItems unevaluatedItems contains minItems maxItems uniqueItems pattern \
    format minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf";
const ANNOTATIONS: [&str; 4] = ["title", "description", "default", "examples"];
const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_WIDTH: usize = 300;

/// A JSON Schema that values can be checked against. Cheap to clone.
#[derive(Clone)]
pub struct Schema(Arc<(Value, jsonschema::Validator)>);

/// JSON that is not a usable schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("not a valid JSON Schema: {0}")]
pub struct InvalidSchema(String);

impl Schema {
    /// Compiles `schema`. References to other documents are not followed.
    pub fn new(schema: Value) -> Result<Self, InvalidSchema> {
        Self::compile(schema, jsonschema::options())
    }

    /// The same for an agent's answers, which must also keep to each `format`, such as `date`.
    pub fn of_answers(schema: Value) -> Result<Self, InvalidSchema> {
        // Unknown keywords are ignored, so an example of an answer is a schema that every answer meets.
        let mut keys = schema.as_object().into_iter().flat_map(|schema| schema.keys());
        let constrains = keys.clone().any(|key| KEYWORDS.split(' ').any(|keyword| keyword == key));
        let is_unknown = |key: &&String| !key.starts_with('$') && !ANNOTATIONS.contains(&key.as_str());
        if !constrains && let Some(key) = keys.find(is_unknown) {
            let key = one_line(key, MAX_PROBLEM_WIDTH);
            return Err(InvalidSchema(format!("it would accept any answer, since `{key}` is no keyword")));
        }
        Self::compile(schema, jsonschema::options().should_validate_formats(true))
    }

    fn compile(schema: Value, options: jsonschema::ValidationOptions) -> Result<Self, InvalidSchema> {
        let validator = options.build(&schema).map_err(|error| InvalidSchema(describe(&error)))?;
        Ok(Self(Arc::new((schema, validator))))
    }

    /// The schema as it was given.
    pub fn as_json(&self) -> &Value {
        &self.0.0
    }

    /// The schema as it must be written at `pointer` inside `outer`, which gets its definitions.
    pub(crate) fn nested_in(&self, outer: &mut Value, pointer: &str) -> Value {
        let mut nested = self.as_json().clone();
        repoint(&mut nested, pointer);
        let Some(keywords) = nested.as_object_mut() else { return json!({}) };
        keywords.retain(|keyword, _| !["$schema", "$id"].contains(&keyword.as_str()));
        for keyword in DEFINITIONS {
            if let Some(definitions) = keywords.shift_remove(keyword) {
                outer[keyword] = definitions;
            }
        }
        nested
    }

    /// Says what is wrong with `value`, in words that a model can act on.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let validator = &self.0.1;
        if validator.is_valid(value) {
            return Ok(());
        }
        let problems: Vec<_> =
            validator.iter_errors(value).take(MAX_PROBLEMS).map(|e| describe(&e)).collect();
        Err(problems.join("; "))
    }

    /// Removes from the objects in `value` each null that the schema does not allow there.
    #[doc(hidden)]
    pub fn remove_refused_nulls(&self, value: &mut Value) {
        let (validator, mut pointers) = (&self.0.1, Vec::new());
        if !validator.is_valid(value) {
            validator.iter_errors(value).for_each(|error| find_nulls(&error, &mut pointers));
        }
        for (parent, name) in pointers.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            if let Some(Value::Object(fields)) = value.pointer_mut(parent) {
                fields.shift_remove(&name.replace("~1", "/").replace("~0", "~"));
            }
        }
    }
}

/// Adds a pointer to each null that `error` is about.
fn find_nulls(error: &jsonschema::ValidationError<'_>, pointers: &mut Vec<String>) {
    match error.kind() {
        _ if error.instance().is_null() => pointers.push(error.instance_path().as_str().to_owned()),
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            context.iter().flatten().for_each(|error| find_nulls(error, pointers));
        }
        _ => {}
    }
}

/// Makes references to the schema's own parts start at `pointer`. Those to its definitions stay as they are.
fn repoint(schema: &mut Value, pointer: &str) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| repoint(item, pointer)),
        Value::Object(keywords) => {
            if let Some(Value::String(target)) = keywords.get_mut("$ref")
                && (target == "#" || target.starts_with("#/"))
                && !DEFINITIONS.iter().any(|keyword| target.split('/').nth(1) == Some(keyword))
            {
                target.insert_str(1, pointer);
            }
            keywords.values_mut().for_each(|value| repoint(value, pointer));
        }
        _ => {}
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let problem = match error.kind() {
        ValidationErrorKind::Required { property } => format!("missing required property {property}"),
        _ => one_line(&error.to_string(), MAX_PROBLEM_WIDTH),
    };
    match error.instance_path().as_str() {
        "" => problem,
        path => format!("at {path}: {problem}"),
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(self.as_json()).finish()
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }
}
