//! `convoke acp`.

use std::io::{self, IsTerminal};

use crate::cli::{Context, Exit, Failure, Outcome, options::AgentOptions, view::screen};

const EXAMPLES: &str = "\
Example:
  convoke acp --agent lead --config /path/to/convoke.toml

In Zed's settings:
  {\"agent_servers\": {\"convoke\": {\"type\": \"custom\", \"command\": \"convoke\", \"args\": [\"acp\", \"--agent\", \"lead\"]}}}";

/// Serve an agent to an editor over the Agent Client Protocol, on stdin and stdout
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    agent: AgentOptions,
}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.open().await?;
        let agent = self.agent.agent(&convoke).await?;
        if io::stdin().is_terminal() {
            screen::note("Waiting for an editor on stdin. To talk to the agent here, use `convoke chat`.");
        }
        context.interrupt.defer();
        let stop = context.interrupt.shuts_down(&convoke);
        convoke::acp::serve_stdio(convoke.clone(), agent, stop).await.map_err(Failure::midway)?;
        Ok(if context.interrupt.was_heard() { Exit::Interrupted } else { Exit::Done })
    }
}
