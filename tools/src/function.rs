//! A tool made from a closure.

use std::{fmt, pin::Pin};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Launcher, Tool, ToolContext, ToolError, ToolTraits, arguments};

type Call = Pin<Box<dyn Future<Output = Result<Value, ToolError>> + Send>>;
type Start = dyn Fn(Value, &ToolContext) -> Result<Call, ToolError> + Send + Sync;

/// A tool made from an async closure that takes a struct of arguments.
///
/// The schema is derived from the struct, and its fields' doc comments become their descriptions.
pub struct FnTool {
    name: String,
    description: String,
    schema: Value,
    traits: ToolTraits,
    start: Box<Start>,
    /// The program that it runs, if it is a built-in tool that runs one.
    program: Option<(Launcher, &'static str)>,
}

impl FnTool {
    /// A tool that calls `function`.
    pub fn new<A, F, Fut, O>(name: impl Into<String>, description: impl Into<String>, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        Self::with_context(name, description, move |arguments, _| function(arguments))
    }

    /// A tool whose `function` is also told who is calling.
    pub fn with_context<A, F, Fut, O>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: F,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(A, &ToolContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        Self {
            name: name.into(),
            description: description.into(),
            schema: arguments::schema_of::<A>(),
            traits: ToolTraits::new(),
            program: None,
            start: Box::new(move |given, context| {
                let call = function(arguments::parse(given)?, context);
                Ok(Box::pin(async move {
                    serde_json::to_value(call.await?).map_err(|error| {
                        ToolError(format!("the tool ran, but its result is not JSON: {error}"))
                    })
                }))
            }),
        }
    }

    /// Declares that a call that a crash cut short is safe to run again.
    #[must_use]
    pub fn repeatable(mut self) -> Self {
        self.traits = self.traits.repeatable();
        self
    }

    /// Declares all that the runtime may assume about it.
    #[must_use]
    pub fn with_traits(self, traits: ToolTraits) -> Self {
        Self { traits, ..self }
    }

    pub(crate) fn running(self, launcher: &Launcher, program: &'static str) -> Self {
        Self { program: Some((launcher.clone(), program)), ..self }
    }
}

#[async_trait]
impl Tool for FnTool {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn schema(&self) -> Value {
        self.schema.clone()
    }

    async fn check(&self) -> Result<(), ToolError> {
        let Some((launcher, program)) = &self.program else { return Ok(()) };
        Ok(launcher.check(program).await?)
    }

    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        (self.start)(arguments, context)?.await
    }

    fn traits(&self) -> ToolTraits {
        self.traits
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnTool").field("name", &self.name).finish_non_exhaustive()
    }
}
