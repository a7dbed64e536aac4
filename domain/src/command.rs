//! A program that the config declares as a tool.

use std::time::Duration;

use serde::Serialize;

use crate::{Permissions, ToolSpec};

/// A command tool, as the config has checked it.
#[derive(Clone, Debug)]
pub struct CommandSettings {
    /// What the model sees.
    pub spec: ToolSpec,
    /// A name on the path, or a path from the project's directory.
    pub program: String,
    /// What follows the program.
    pub arguments: Vec<CommandArgument>,
    /// The limit on one call, if it is not the default.
    pub timeout: Option<Duration>,
    /// It changes nothing.
    pub read_only: bool,
    /// All that it does is show files.
    pub reads_content: bool,
    /// What its program may reach.
    pub permissions: Permissions,
}

impl CommandSettings {
    /// The program, and those of its arguments that no call fills in.
    pub fn fixed_words(&self) -> impl Iterator<Item = &str> {
        let literals = self.arguments.iter().filter_map(|argument| match argument {
            CommandArgument::Literal(text) => Some(text.as_str()),
            CommandArgument::Parameter(_) => None,
        });
        std::iter::once(self.program.as_str()).chain(literals)
    }
}

/// One argument of a command tool's program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum CommandArgument {
    /// This text.
    Literal(String),
    /// The value that the call gives this parameter.
    Parameter(String),
}
