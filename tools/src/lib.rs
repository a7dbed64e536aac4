//! The [`Tool`] trait and the built-in tools of convoke.

mod arguments;
mod briefing;
mod builtin;
mod command;
mod confine;
mod context;
mod editing;
mod error;
mod function;
mod git;
mod mcp;
mod medium;
mod prepared;
mod process;
mod registry;
mod sources;
mod syntax;
mod tool;
mod workspace;

pub use async_trait::async_trait;
pub use briefing::{Briefing, BriefingError};
pub use builtin::{BUILTIN_TOOLS, FILE_READER};
pub use command::CommandTool;
pub use context::{EntityState, ToolContext};
pub use error::ToolError;
pub use function::FnTool;
pub use git::{GitUser, ignore_records};
pub use mcp::{McpClient, McpError};
pub use medium::{Medium, Scene, Session};
pub use prepared::{InvalidTool, PreparedTool, ToolOutput};
pub use process::Launcher;
pub use registry::Registry;
pub use sources::Sources;
pub use tool::{Tool, ToolTraits};
pub use workspace::{Workspace, WorkspaceError};
