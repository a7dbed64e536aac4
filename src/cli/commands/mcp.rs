//! `convoke mcp`.

use std::io::{self, IsTerminal};

use crate::cli::{Context, Exit, Failure, Outcome, view::screen};

const EXAMPLES: &str = "\
`convoke agents-md` lists what is served. The tools that only read files are served when MCP_READ_TOOLS is
true or 1, and bash and eval when `[mcp] enable_tools` names them.

Examples:
  convoke mcp --config /path/to/convoke.toml
  MCP_READ_TOOLS=true convoke mcp

In a client's settings:
  {\"mcpServers\": {\"convoke\": {\"command\": \"convoke\", \"args\": [\"mcp\", \"--config\", \"/path/to/convoke.toml\"]}}}";

/// Serve the agents and tools to an MCP client, on stdin and stdout
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.open().await?;
        if io::stdin().is_terminal() {
            screen::note(
                "Waiting for an MCP client on stdin. A client starts this itself; see `convoke mcp --help`.",
            );
        }
        context.interrupt.defer();
        let stop = context.interrupt.shuts_down(&convoke);
        convoke::mcp::serve_stdio(convoke.clone(), stop).await.map_err(Failure::midway)?;
        Ok(if context.interrupt.was_heard() { Exit::Interrupted } else { Exit::Done })
    }
}
