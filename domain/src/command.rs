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

/// The words within one argument of a command, which may be a line of shell or `--flag=a.csv,b.csv`. Any of them may
/// name a file. A word with `,` or `@` comes whole and then in parts, since a path may contain those.
pub fn words_in_argument(argument: &str) -> impl Iterator<Item = &str> {
    let words = argument.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c));
    let with_parts = words.flat_map(|word| {
        std::iter::once(word).chain(word.split([',', '@']).filter(move |part| part.len() < word.len()))
    });
    with_parts.filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_split_at_what_a_shell_or_a_flag_puts_between_paths() {
        let words = |argument| Vec::from_iter(words_in_argument(argument));
        assert_eq!(words("sh 'a.sh' <in|`b.py`"), ["sh", "a.sh", "in", "b.py"]);
        assert_eq!(words("--db=a.csv,b.csv"), ["--db", "a.csv,b.csv", "a.csv", "b.csv"]);
        assert_eq!(words("lib/@x/run.js"), ["lib/@x/run.js", "lib/", "x/run.js"]);
    }
}
