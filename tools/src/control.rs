//! The tools whose calls the loop itself carries out, as entries in an agent's list of tools.

use async_trait::async_trait;
use convoke_domain::{Control, ToolSpec};
use serde_json::Value;

use crate::{Tool, ToolContext, ToolError, ToolTraits};

/// Stands for a [`Control`].
#[derive(Debug)]
pub struct ControlTool(Control, ToolSpec);

impl From<Control> for ControlTool {
    fn from(control: Control) -> Self {
        Self(control, control.spec())
    }
}

#[async_trait]
impl Tool for ControlTool {
    fn name(&self) -> &str {
        &self.1.name
    }

    fn description(&self) -> &str {
        &self.1.description
    }

    fn schema(&self) -> Value {
        self.1.parameters.clone()
    }

    fn traits(&self) -> ToolTraits {
        ToolTraits { control: Some(self.0), ..ToolTraits::new().read_only() }
    }

    async fn execute(&self, _: Value, _: &ToolContext) -> Result<Value, ToolError> {
        Err(format!("only an agent can call `{}`", self.name()).into())
    }
}
