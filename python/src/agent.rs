//! An agent as Python describes it.

use std::sync::Arc;

use convoke::{Agent, AgentChoice, Convoke, Labels, Wards};
use serde::Deserialize;
use serde_json::Value;

use crate::{error::Failure, tool::Function, work::Link};

#[derive(Debug, Deserialize)]
pub struct Description {
    choice: AgentChoice,
    labels: Option<Value>,
    /// `None` for an agent of the config.
    built: Option<Built>,
}

#[derive(Debug, Deserialize)]
struct Built {
    description: String,
    functions: Vec<Function>,
    /// Built-in tools, and the config's.
    named_tools: Vec<String>,
    require_approval: Vec<String>,
    delegates: Vec<Description>,
    wards: Wards,
}

impl Description {
    pub fn choice(&self) -> Result<AgentChoice, Failure> {
        let mut choice = self.choice.clone();
        if let Some(labels) = &self.labels {
            choice.output_schema = Some(Labels::from_json(labels)?.schema());
        }
        Ok(choice)
    }

    pub async fn agent(&self, convoke: &Convoke, link: &Arc<Link>) -> Result<Agent, Failure> {
        let choice = self.choice()?;
        let Some(built) = &self.built else { return Ok(convoke.agent(choice).await?) };
        let model = convoke.chosen_model(&choice)?;
        let mut builder = Agent::builder(choice.id.unwrap_or_default())
            .model(model)
            .description(&built.description)
            .system_message(choice.system_message.unwrap_or_default())
            .output_schema(choice.output_schema)
            .wards(built.wards)
            .require_approval(&built.require_approval)
            .tools(convoke.tools(built.named_tools.iter().map(String::as_str))?);
        for function in &built.functions {
            builder = builder.tool(function.tool(link));
        }
        for delegate in &built.delegates {
            builder = builder.delegate(&Box::pin(delegate.agent(convoke, link)).await?);
        }
        Ok(builder.build()?)
    }
}
