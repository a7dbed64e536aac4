//! A tool that is checked once and then called many times.

use std::{fmt, sync::Arc};

use convoke_documents::Document;
use convoke_domain::{Fingerprint, InvalidSchema, Schema, ToolSpec, controls::is_valid_name, text::prefix};
use serde_json::{Value, json};

use crate::{Tool, ToolContext, ToolError, ToolTraits};

/// The most that a model is shown of one result or error.
pub(crate) const MAX_TEXT_BYTES: usize = 64 * 1024;

/// A tool with its name checked and its schema compiled. Cheap to clone.
#[derive(Clone)]
pub struct PreparedTool(Arc<Parts>);

struct Parts {
    tool: Arc<dyn Tool>,
    spec: ToolSpec,
    schema: Schema,
    traits: ToolTraits,
}

/// What a call returned.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    /// The whole result.
    pub value: Value,
    /// What the model sees: the result formatted, and capped.
    pub text: String,
    /// The files that go with that.
    pub shown: Vec<Document>,
}

/// A tool that can't be offered to a model.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidTool {
    /// Some provider would refuse the name.
    #[error(
        "{0:?} can't name a tool; use up to 64 ASCII letters, digits, `_` and `-`, starting with a letter or `_`"
    )]
    Name(String),
    /// The schema describes something other than an object.
    #[error(
        "the arguments of tool `{0}` must be an object; give it a struct, or a schema of type \"object\""
    )]
    NotAnObject(String),
    /// The schema does not compile.
    #[error("the schema of tool `{0}` is {1}")]
    Schema(String, InvalidSchema),
}

impl PreparedTool {
    /// Checks the tool's name and compiles its schema.
    pub fn new(tool: Arc<dyn Tool>) -> Result<Self, InvalidTool> {
        let name = tool.name().to_owned();
        if !is_valid_name(&name) {
            return Err(InvalidTool::Name(name));
        }
        let Some(parameters) = object_schema(tool.schema()) else {
            return Err(InvalidTool::NotAnObject(name));
        };
        let schema =
            Schema::new(parameters.clone()).map_err(|error| InvalidTool::Schema(name.clone(), error))?;
        let spec = ToolSpec::new(name, tool.description(), parameters);
        Ok(Self(Arc::new(Parts { traits: tool.traits(), tool, spec, schema })))
    }

    /// The tool as a model sees it.
    pub fn spec(&self) -> &ToolSpec {
        &self.0.spec
    }

    /// What the runtime may assume about it.
    pub fn traits(&self) -> ToolTraits {
        self.0.traits
    }

    #[doc(hidden)]
    pub fn implementation(&self) -> Option<Fingerprint> {
        self.0.tool.implementation()
    }

    /// Fails if no call could work.
    pub async fn check(&self) -> Result<(), ToolError> {
        self.0.tool.check().await
    }

    /// Checks the arguments, executes the tool and formats its result. Drop the future to cancel.
    pub async fn run(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let context = context.for_call();
        let value = self.execute(arguments, &context).await.map_err(|error| ToolError(capped(error.0)))?;
        Ok(ToolOutput { text: capped(self.0.tool.format(&value)), value, shown: context.take_shown() })
    }

    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        let Parts { tool, spec, schema, .. } = &*self.0;
        let mut arguments = if arguments.is_null() { json!({}) } else { arguments };
        // Models often write null for an optional argument that they mean to leave out.
        schema.remove_refused_nulls(&mut arguments);
        schema.check(&arguments).map_err(|problems| bad_arguments(spec, &problems))?;
        tool.validate(&arguments)?;
        tool.execute(arguments, context).await
    }
}

/// Some providers refuse a schema that does not spell out its type and properties.
fn object_schema(mut schema: Value) -> Option<Value> {
    let keywords = schema.as_object_mut()?;
    let is_object = *keywords.entry("type").or_insert_with(|| json!("object")) == "object";
    keywords.entry("properties").or_insert_with(|| json!({}));
    is_object.then_some(schema)
}

fn bad_arguments(spec: &ToolSpec, problems: &str) -> ToolError {
    let properties = spec.parameters["properties"].as_object();
    let names: Vec<&str> = properties.into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    if names.is_empty() {
        return ToolError(format!("bad arguments: {problems}"));
    }
    ToolError(format!("bad arguments: {problems}. `{}` takes `{}`", spec.name, names.join("`, `")))
}

fn capped(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    let shown = prefix(&text, MAX_TEXT_BYTES);
    format!("{shown}\n[Cut after {} of {} bytes. Ask for less at a time.]", shown.len(), text.len())
}

impl fmt::Debug for PreparedTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PreparedTool").field(&self.0.spec.name).finish()
    }
}
