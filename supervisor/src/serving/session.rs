//! One client's connection.

use std::sync::Arc;

use convoke_tools::{PreparedTool, ToolContext};
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Answer, Call, Menu,
    agent::{self, Entities},
    call::CallContext,
    fan_out,
    menu::Target,
};
use crate::Error;

/// Calls that a client and its siblings may have under way. More are refused.
const MAX_CALLS: usize = 1024;

/// What one client keeps from call to call: its tools' state, and its persistent agents. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Session {
    menu: Menu,
    tools: ToolContext,
    entities: Arc<Entities>,
    calls: TaskTracker,
    closing: CancellationToken,
}

impl Session {
    /// A new client of `menu`.
    pub fn new(menu: Menu) -> Self {
        Self {
            menu,
            tools: ToolContext::direct(),
            entities: Arc::default(),
            calls: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Another client of the same menu, which keeps nothing of this one's. They share the limit on calls, and close together.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self { tools: ToolContext::direct(), entities: Arc::default(), ..self.clone() }
    }

    /// What it may call.
    pub fn menu(&self) -> &Menu {
        &self.menu
    }

    /// Starts a call. Only an unknown `name` is an error: whatever else goes wrong is the call's answer,
    /// which is redacted. Its runs continue the trace of `traceparent`.
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        traceparent: Option<String>,
    ) -> Result<Call, Error> {
        let (session, target) = (self.clone(), self.menu.target(name).await?);
        let is_crowded = self.calls.len() >= MAX_CALLS;
        Ok(Call::spawn(&self.calls, self.closing.child_token(), traceparent, move |context| async move {
            if is_crowded {
                return Answer::error(format!(
                    "{MAX_CALLS} calls are under way; try again when one has ended"
                ));
            }
            let convoke = &session.menu.convoke;
            let mut answer = match target {
                Target::Agent(id) => agent::ask(convoke, &session.entities, &id, arguments, &context).await,
                Target::FanOut => fan_out::run(convoke, arguments, &context).await,
                Target::Tool(tool) => session.use_tool(&tool, arguments, &context).await,
            };
            convoke.redactor().redact_string(&mut answer.text);
            answer
        }))
    }

    /// Waits until no call is under way.
    pub async fn idle(&self) {
        self.calls.close();
        self.calls.wait().await;
    }

    /// Cancels every call, and waits until their runs have ended and are recorded.
    pub async fn close(&self) -> Result<(), Error> {
        self.closing.cancel();
        self.idle().await;
        self.menu.convoke.flush().await
    }

    async fn use_tool(&self, tool: &PreparedTool, arguments: Value, context: &CallContext) -> Answer {
        match context.unless_cancelled(tool.run(arguments, &self.tools)).await {
            Ok(Ok(output)) => Answer { text: output.text, is_error: false },
            Ok(Err(error)) => Answer::error(error),
            Err(cancelled) => Answer::error(cancelled),
        }
    }
}
