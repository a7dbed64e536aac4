//! `call_agent_batch`, for a client.

use convoke_config::Config;
use convoke_domain::{Budget, Outcome, RunResult, Status, Task, ToolSpec, controls, text::suggest};
use convoke_supervisor::jobs::{Service, ServiceError, TaskOrder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::session::Answer;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    tasks: Vec<Value>,
    max_total_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
}

/// The tasks of one call.
pub(super) struct Tasks {
    /// Each task with its agent's id, or why it can't be run.
    checked: Vec<Result<Value, String>>,
    pub budget: Budget,
}

/// The tool that a model sees, but with the agents' tool names, and with no general helper to fall back on.
pub(super) fn spec(config: &Config) -> ToolSpec {
    let agents: Vec<_> =
        config.agents().map(|agent| (agent.name.as_str(), agent.description.as_str())).collect();
    let mut spec = controls::with_attachments(controls::call_agent_batch(&agents));
    let properties = &mut spec.parameters["properties"];
    properties["max_total_tokens"] =
        json!({ "type": "integer", "description": "The most tokens for all tasks together." });
    properties["max_cost_usd"] =
        json!({ "type": "number", "description": "The most dollars for all tasks together." });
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

impl Tasks {
    pub(super) async fn read(jobs: &Service, arguments: Value) -> Result<Self, Answer> {
        let Arguments { tasks, max_total_tokens, max_cost_usd } = Arguments::deserialize(arguments)
            .map_err(|error| Answer::error(format!("bad arguments: {error}. It takes `tasks`, a list")))?;
        let (most, total) = (jobs.convoke().config().mcp().max_batch_size, tasks.len());
        if total > most as usize {
            return Err(Answer::error(format!(
                "{total} tasks are over `max_batch_size`, so none ran; send {most} at a time"
            )));
        }
        let budget = max_cost_usd
            .into_iter()
            .fold(max_total_tokens.into_iter().fold(Budget::default(), Budget::tokens), Budget::dollars);
        let mut checked = Vec::new();
        for task in tasks {
            checked.push(check(jobs, task, budget).await);
        }
        Ok(Self { checked, budget })
    }

    /// `None` if no task can be run.
    pub(super) fn order(&self) -> Option<TaskOrder> {
        Some(TaskOrder { tasks: self.checked.iter().flatten().cloned().collect() })
            .filter(|order| !order.tasks.is_empty())
    }

    /// `job` is how the run of [`order`](Self::order) ended.
    pub(super) async fn answer(
        self,
        jobs: &Service,
        job: Option<&RunResult>,
    ) -> Result<Answer, ServiceError> {
        let (mut outcomes, mut places) = (Vec::new(), 0..);
        for task in self.checked {
            outcomes.push(match (task, job) {
                (Ok(_), Some(job)) => {
                    match jobs.task_result(&job.run_id, places.next().unwrap_or_default()).await? {
                        Some(result) => outcome(Ok(result)),
                        // Whatever stopped the job kept it from starting.
                        None => json!(job.outcome()),
                    }
                }
                (task, _) => outcome(Err(task.err().unwrap_or_default())),
            });
        }
        let is_error = !outcomes.is_empty()
            && !outcomes.iter().any(|outcome| outcome["status"] == Status::Terminated.as_str());
        Ok(Answer { text: Value::from(outcomes).to_string(), is_error, shown: Vec::new() })
    }
}

async fn check(jobs: &Service, written: Value, budget: Budget) -> Result<Value, String> {
    let (task, config) = (Task::parse(written.clone())?, jobs.convoke().config());
    let names = || config.agents().map(|agent| agent.name.as_str());
    let declared = match &task.agent {
        Some(name) => (config.agents().find(|agent| agent.name == *name))
            .or_else(|| config.agents().find(|agent| agent.id == *name))
            .ok_or_else(|| format!("unknown agent `{name}`; {}", suggest(name, names())))?,
        None => config
            .choose_agent(None)
            .map_err(|_| format!("the task names no `agent`; {}", suggest("", names())))?,
    };
    jobs.checked_agent(&declared.id, budget).await.map_err(|error| error.to_string())?;
    let mut written = if written.is_object() { written } else { json!({ "intent": task.intent }) };
    written["agent"] = declared.id.as_str().into();
    Ok(written)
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
