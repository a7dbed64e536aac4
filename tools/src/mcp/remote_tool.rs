//! One tool of a server.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::text::prefix;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};

use super::{link::Link, names, output};
use crate::{PreparedTool, Tool, ToolContext, ToolError, ToolTraits};

/// Descriptions go out with every request.
const MAX_DESCRIPTION_BYTES: usize = 8 * 1024;

#[derive(Clone)]
struct RemoteTool {
    link: Arc<Link>,
    name: String,
    /// What its server calls it.
    own_name: String,
    description: String,
    schema: Value,
    traits: ToolTraits,
}

/// The tools that `listed` describes, sorted so that an agent is the same however a server orders them.
pub(super) fn prepare(link: &Arc<Link>, listed: Vec<Value>) -> Vec<PreparedTool> {
    let mut listed: Vec<_> = listed.iter().filter_map(|tool| Some((tool["name"].as_str()?, tool))).collect();
    listed.sort_by_key(|(name, _)| *name);
    listed.dedup_by_key(|(name, _)| *name);
    let own_names: Vec<&str> = listed.iter().map(|(name, _)| *name).collect();
    let tools =
        names::assign(link.name(), &own_names).into_iter().zip(listed).map(|(name, (own_name, tool))| {
            let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or(own_name);
            RemoteTool {
                link: Arc::clone(link),
                name,
                own_name: own_name.to_owned(),
                description: prefix(description, MAX_DESCRIPTION_BYTES).to_owned(),
                schema: tool["inputSchema"].clone(),
                traits: traits(&tool["annotations"]),
            }
        });
    tools.filter_map(RemoteTool::prepared).collect()
}

fn traits(annotations: &Value) -> ToolTraits {
    match ["readOnlyHint", "idempotentHint"].map(|hint| annotations[hint] == true) {
        [true, _] => ToolTraits::new().read_only(),
        [_, true] => ToolTraits::new().repeatable(),
        _ => ToolTraits::new(),
    }
}

impl RemoteTool {
    /// A provider refuses a whole request for one bad schema, so such a schema is only described.
    fn prepared(mut self) -> Option<PreparedTool> {
        let prepared = PreparedTool::new(Arc::new(self.clone())).or_else(|error| {
            tracing::warn!("{error}; its server alone will check its arguments");
            let schema = std::mem::replace(&mut self.schema, json!({})).to_string();
            self.description += &format!("\n\nIts arguments: {}", prefix(&schema, MAX_DESCRIPTION_BYTES));
            PreparedTool::new(Arc::new(self))
        });
        prepared.ok()
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn schema(&self) -> Value {
        self.schema.clone()
    }

    fn traits(&self) -> ToolTraits {
        self.traits
    }

    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        let mut call = CallToolRequestParams::new(self.own_name.clone());
        call.arguments = serde_json::from_value(arguments)?;
        let result = self.link.call(call).await?;
        let failed = result.is_error == Some(true);
        let caller = (!failed).then(|| context.clone());
        let output = match output::has_only_text(&result) {
            true => output::of_result(result, None),
            false => tokio::task::spawn_blocking(move || output::of_result(result, caller.as_ref())).await?,
        };
        if failed {
            Err(ToolError(self.link.launcher.explained(self.format(&output)).await))
        } else {
            Ok(output)
        }
    }
}
