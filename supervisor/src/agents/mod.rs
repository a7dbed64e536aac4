//! Declared agents, and what they are made from: models, tools, MCP clients and the programs that tools start.

mod catalog;
mod limit_notes;
mod lookups;
mod mcp_clients;
pub(crate) mod paths;
mod programs;
pub(crate) mod sandbox;

pub use self::catalog::{AgentChoice, Confidence};
pub(crate) use self::{
    catalog::{AgentSelection, Catalog},
    limit_notes::LimitNotes,
    lookups::Lookups,
    mcp_clients::{McpClients, NESTED_VARIABLE},
    programs::Programs,
};
