//! What a tool is.

use async_trait::async_trait;
use convoke_domain::Fingerprint;
use serde_json::Value;

use crate::{ToolContext, ToolError};

/// Something that a model can call. It gets what it depends on when it is constructed.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// What the model calls it: up to 64 ASCII letters, digits, `_` and `-`, starting with a letter or `_`.
    fn name(&self) -> &str;

    /// Tells the model when and how to use it.
    fn description(&self) -> &str;

    /// The JSON Schema of its arguments, which are an object.
    fn schema(&self) -> Value;

    /// Checks what the schema can't. The arguments already match the schema.
    fn validate(&self, _arguments: &Value) -> Result<(), ToolError> {
        Ok(())
    }

    /// Fails if no call could work, say for lack of a program. It is asked before each run or batch starts.
    async fn check(&self) -> Result<(), ToolError> {
        Ok(())
    }

    /// Does the work. A call is cancelled by dropping its future.
    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError>;

    /// The text that the model sees: by default a string as it is, and anything else as JSON.
    fn format(&self, output: &Value) -> String {
        match output {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// What the runtime may assume about it.
    fn traits(&self) -> ToolTraits {
        ToolTraits::default()
    }

    /// Stands for the code that it runs, which the model can't see. When this changes, its agent's answers are outdated.
    fn implementation(&self) -> Option<Fingerprint> {
        None
    }
}

/// What the runtime may assume about a tool. The default assumes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolTraits {
    /// A call that a crash cut short is safe to run again.
    pub repeatable: bool,
    /// It changes nothing.
    pub read_only: bool,
    /// All that it does is show files, which an MCP client may have its own tools for.
    pub reads_content: bool,
    /// The model is shown its result once, and after that only a short reference. The loom keeps it whole.
    pub ephemeral: bool,
    /// Set if the loop itself carries its calls out, and the tool is not run.
    pub control: Option<convoke_domain::Control>,
}

impl ToolTraits {
    /// The same as the default.
    pub const fn new() -> Self {
        Self { repeatable: false, read_only: false, reads_content: false, ephemeral: false, control: None }
    }

    /// Declares that a call that a crash cut short is safe to run again.
    #[must_use]
    pub const fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Declares that it changes nothing, which also makes it repeatable.
    #[must_use]
    pub const fn read_only(mut self) -> Self {
        self.read_only = true;
        self.repeatable()
    }

    /// Declares that all it does is show files, which also makes it read-only.
    #[must_use]
    pub const fn reads_content(mut self) -> Self {
        self.reads_content = true;
        self.read_only()
    }

    /// Declares that the model need see its result only once.
    #[must_use]
    pub const fn ephemeral(mut self) -> Self {
        self.ephemeral = true;
        self
    }
}
