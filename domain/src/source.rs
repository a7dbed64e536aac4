//! What a row's answer was drawn from, besides its intent and its agent.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Something that a row's tools looked at, and that may change. The loom keeps it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A file that was read, or that a tool's command names. A relative path starts at the project's directory.
    File(String),
    /// What a built-in tool found when it listed or searched files.
    Search {
        /// The tool's name.
        tool: String,
        /// As the model gave them.
        arguments: Value,
        /// Whether the results went to a medium, which gets more of them at once.
        for_medium: bool,
    },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the file {path}"),
            Self::Search { tool, .. } => write!(f, "the files that `{tool}` finds"),
        }
    }
}
