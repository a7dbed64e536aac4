//! An MCP client: other servers' tools, as ordinary ones.

mod connection;
mod link;
mod names;
mod output;
mod program;
mod remote_tool;
mod transport;

use std::{fmt, sync::Arc};

use convoke_domain::{Redactor, mcp::McpServer};
use tokio::sync::OnceCell;

use self::link::Link;
use crate::{Launcher, PreparedTool};

/// One MCP server. It is started when its tools are first asked for, and again if it dies; it ends when this
/// and all its tools are dropped.
pub struct McpClient {
    link: Arc<Link>,
    redactor: Redactor,
    tools: OnceCell<Vec<PreparedTool>>,
}

/// An MCP server can't be started or reached, or did not answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("MCP server `{server}` {fault}")]
pub struct McpError {
    server: String,
    fault: String,
}

impl McpClient {
    /// A client of `server`. Nothing is started yet. `redactor` is applied to what it says of its tools.
    #[doc(hidden)]
    pub fn new(server: McpServer, launcher: Launcher, redactor: Redactor) -> Self {
        Self { link: Arc::new(Link::new(server, launcher)), redactor, tools: OnceCell::new() }
    }

    /// Its tools, named `SERVER__TOOL`, which share one connection. They are listed once.
    pub async fn tools(&self) -> Result<&[PreparedTool], McpError> {
        let list = || async {
            let mut listed = self.link.list().await?;
            listed.iter_mut().for_each(|tool| self.redactor.redact_json(tool));
            Ok(remote_tool::prepare(&self.link, listed))
        };
        self.tools.get_or_try_init(list).await.map(Vec::as_slice)
    }

    /// Closes the connection, and waits for the server's process to end. A later call starts it again.
    pub async fn close(&self) {
        self.link.close().await;
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpClient").field(&self.link.name()).finish()
    }
}
