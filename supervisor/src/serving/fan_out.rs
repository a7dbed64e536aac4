//! `call_agent_batch`, for a client.

use convoke_config::Config;
use convoke_domain::{Outcome, RunResult, Status, Task, ToolSpec, controls, text::suggest};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, call::CallContext};
use crate::Convoke;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    tasks: Vec<Value>,
}

/// The tool that a model sees, but with the agents' tool names, and with no general helper to fall back on.
pub(super) fn spec(config: &Config) -> ToolSpec {
    let agents: Vec<_> =
        config.agents().map(|agent| (agent.name.as_str(), agent.description.as_str())).collect();
    let mut spec = controls::call_agent_batch(&agents);
    let tasks = &mut spec.parameters["properties"]["tasks"];
    tasks["maxItems"] = config.mcp().max_batch_size.into();
    let task = &mut tasks["items"];
    task["properties"]["wards"]["description"] = "Limits, at most the agent's own.".into();
    if !agents.is_empty() {
        task["properties"]["agent"]["description"] = "The agent that is to do it.".into();
    }
    if agents.len() > 1 {
        task["required"] = json!(["intent", "agent"]);
    }
    spec
}

pub(super) async fn run(convoke: &Convoke, arguments: Value, context: &CallContext) -> Answer {
    let tasks = match Arguments::deserialize(arguments) {
        Ok(arguments) => arguments.tasks,
        Err(error) => return Answer::error(format!("bad arguments: {error}. It takes `tasks`, a list")),
    };
    let (limits, total) = (convoke.config().mcp(), tasks.len());
    if total > limits.max_batch_size as usize {
        let most = limits.max_batch_size;
        return Answer::error(format!(
            "{total} tasks are over `max_batch_size`, so none ran; send {most} at a time"
        ));
    }
    // Unordered, so that one slow task does not keep later ones from starting.
    let mut running = stream::iter(tasks.into_iter().enumerate())
        .map(|(place, task)| async move { (place, run_task(convoke, task, context).await) })
        .buffer_unordered(limits.max_concurrent_children as usize);
    let mut ended = Vec::with_capacity(total);
    loop {
        context.report(format!("{} of {total} tasks have ended", ended.len()));
        let Some(task) = running.next().await else { break };
        ended.push(task);
    }
    ended.sort_unstable_by_key(|(place, _)| *place);
    let outcomes: Vec<_> = ended.into_iter().map(|(_, ended)| outcome(ended)).collect();
    let is_error =
        total > 0 && !outcomes.iter().any(|outcome| outcome["status"] == Status::Terminated.as_str());
    Answer { text: Value::from(outcomes).to_string(), is_error }
}

async fn run_task(convoke: &Convoke, task: Value, context: &CallContext) -> Result<RunResult, String> {
    let task = Task::parse(task)?;
    let agents: Vec<_> = convoke.config().agents().collect();
    let names = || agents.iter().map(|agent| agent.name.as_str());
    let declared = match &task.agent {
        Some(name) => (agents.iter().find(|agent| agent.name == *name))
            .or_else(|| agents.iter().find(|agent| agent.id == *name))
            .copied()
            .ok_or_else(|| format!("unknown agent `{name}`; {}", suggest(name, names())))?,
        None => (convoke.config().choose_agent(None))
            .map_err(|_| format!("the task names no `agent`; {}", suggest("", names())))?,
    };
    let agent = convoke.0.catalog.for_task(declared, &task).await.map_err(|error| error.to_string())?;
    context.run_to_end(convoke.cast(&agent, task.opening())).await
}

fn outcome(ended: Result<RunResult, String>) -> Value {
    let result = match ended {
        Ok(result) => result,
        Err(why) => return json!(Outcome::failed(why)),
    };
    let mut outcome = json!(result.outcome());
    outcome["run_id"] = json!(result.run_id);
    outcome["model"] = json!(result.model);
    outcome["descendants"] = json!(result.descendants);
    outcome["tool_errors"] = json!(result.tool_errors);
    for (field, text) in [("warning", result.warning), ("diff", result.diff)] {
        text.into_iter().for_each(|text| outcome[field] = text.into());
    }
    outcome
}
