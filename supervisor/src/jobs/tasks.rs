//! Many tasks for several agents, as one job under one budget.
//!
//! The job is a run whose first turn is the client's own `call_agent_batch`, so its tasks are children like any others.

use std::sync::Arc;

use convoke_actors::Agent;
use convoke_domain::{Record, Reply, RunId, RunResult, ToolCall, Usage, Utterance, controls};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Service, ServiceError};
use crate::{Convoke, Error, agents::AgentSelection};

/// Tasks as `call_agent_batch` takes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskOrder {
    /// Each names its `agent` by id.
    pub tasks: Vec<Value>,
}

impl TaskOrder {
    pub(super) async fn lead(&self, convoke: &Convoke) -> Result<Agent, Error> {
        let agents = self.tasks.iter().filter_map(|task| task["agent"].as_str().map(str::to_owned));
        convoke.0.catalog.get_or_prepare(AgentSelection::dispatcher(agents.collect())).await
    }

    pub(super) fn intent(&self) -> String {
        format!("A client's {} tasks", self.tasks.len())
    }

    /// The lead's only turn. It ends with `done`, so the lead's model is never asked.
    pub(super) fn call(&self) -> Record {
        let mut reply = Reply::say("");
        reply.calls = vec![
            ToolCall::new("tasks", controls::CALL_AGENT_BATCH, json!({ "tasks": self.tasks }).to_string()),
            ToolCall::new("done", controls::DONE, json!({ "answer": "The tasks have ended." }).to_string()),
        ];
        Record::Replied(Utterance {
            reply: Arc::new(reply),
            model: "client".to_owned(),
            is_fallback: false,
            tier: Default::default(),
            usage: Usage::default(),
            reserved: Default::default(),
            max_tokens: None,
            duration_ms: 0,
        })
    }
}

impl Service {
    /// The result of the task at `place` in the job `run`, with its diff. `None` if it never began.
    pub async fn task_result(&self, run: &RunId, place: usize) -> Result<Option<RunResult>, ServiceError> {
        let child = run.child(1, 0, place);
        let Some(summary) = self.loom_for("run", run).await?.run(child.clone()).await? else {
            return Ok(None);
        };
        let mut result = summary.result;
        result.diff = self.shared.loom.changes_of_tree(child).await?.diff();
        Ok(Some(result))
    }
}
