//! `convoke agents-md`.

use convoke::mcp::Menu;

use crate::cli::{
    Context, Exit, Outcome,
    view::{screen, text},
};

const ADVICE: &str = "\
# AGENTS.md

This project has a convoke MCP server (`convoke mcp`), which offers the tools below.

- Trust the server's live tool list (`tools/list`) over this file, which shows it as it was when this was written.
- Call only tools that are in that list. When one is absent, read and search files directly, with your own tools:
  the server leaves out those that only read content, unless `MCP_READ_TOOLS` is `true` or `1`.
- An agent takes a `prompt`, and sees nothing else of your conversation, so say all that it needs. Give it a
  `conversation` name to continue an exchange. It keeps its own tools, whatever is listed here.

## Tools
";

/// Print an AGENTS.md that lists the tools that `convoke mcp` serves
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  convoke agents-md > AGENTS.md\n  MCP_READ_TOOLS=true convoke agents-md")]
pub struct Args {}

impl Args {
    pub async fn execute(self, context: &Context<'_>) -> Outcome {
        let convoke = context.open_with(context.builder().without_keys().loom_in_memory()).await?;
        let offers = Menu::whole(convoke).offers().await;
        let lines = offers.iter().map(|offer| {
            format!("\n- `{}`: {}", offer.spec.name, text::line(&offer.spec.description, usize::MAX))
        });
        screen::print(format!("{ADVICE}{}", lines.collect::<String>()))?;
        Ok(Exit::Done)
    }
}
