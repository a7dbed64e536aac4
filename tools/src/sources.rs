//! Which files a call draws on, and their versions, so that a rerun can tell whether an answer is still current.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use convoke_domain::{Changes, Fingerprint, Source, mcp};
use serde_json::Value;

use crate::{Registry, ToolContext, Workspace, builtin};

const MAX_FILES_OF_A_COMMAND: usize = 32;

/// Knows what the tools of one project draw on.
#[derive(Debug)]
pub struct Sources {
    workspace: Workspace,
    tools: Registry,
    /// The words that may name files, for each command tool and for the pattern of each MCP server's tools.
    commands: HashMap<String, Vec<String>>,
    /// What searches would find only because the batch has run, such as its output.
    outputs: Vec<String>,
}

impl Sources {
    /// For `tools`, which work in `workspace`. Searches are compared without the files in `outputs`.
    pub fn new(workspace: Workspace, tools: Registry, outputs: &[PathBuf]) -> Self {
        let outputs = outputs.iter().filter_map(|path| workspace.shown(path)).collect();
        Self { workspace, tools, commands: HashMap::new(), outputs }
    }

    /// Adds the command behind `tool`, which is a name or a server's pattern. Its files are relative to `directory`.
    pub fn add_command<'a>(&mut self, tool: String, directory: &Path, words: impl Iterator<Item = &'a str>) {
        // A word may be a path with spaces, `--flag=PATH`, or a line for a shell.
        let is_break = |c: char| c.is_whitespace() || "=;&|<>()'\"".contains(c);
        let mut names = Vec::new();
        for word in words.flat_map(|word| std::iter::once(word).chain(word.split(is_break))) {
            let path = directory.join(word);
            if path.is_file() || (is_shaped_like_a_file(word) && !path.exists()) {
                names.extend(self.workspace.shown(&path).filter(|name| !names.contains(name)));
            }
        }
        names.truncate(MAX_FILES_OF_A_COMMAND);
        self.commands.insert(tool, names);
    }

    /// The files that a call of `tool` is about to read.
    pub async fn read_by(&self, tool: &str, arguments: &Value) -> Vec<Source> {
        if tool == builtin::READER {
            return Vec::from_iter(self.path_in(arguments).await);
        }
        let of_server = || self.commands.get(&mcp::every_tool_of(mcp::server_of(tool)?));
        self.commands.get(tool).or_else(of_server).into_iter().flatten().cloned().map(Source::File).collect()
    }

    /// The file that a call of `tool` is about to write, where its arguments say so.
    pub async fn written_by(&self, tool: &str, arguments: &Value) -> Option<Source> {
        if builtin::WRITERS.contains(&tool) { self.path_in(arguments).await } else { None }
    }

    /// The source that a call of `tool` is itself, if it lists or searches files.
    pub fn search(tool: &str, arguments: &Value) -> Option<Source> {
        builtin::SEARCHES
            .contains(&tool)
            .then(|| Source::Search { tool: tool.to_owned(), arguments: arguments.clone() })
    }

    /// The version of a search that gave `found`, a line for each find, which begins with its path.
    pub fn version_of_search(&self, found: &str) -> Fingerprint {
        let is_output = |line: &str| {
            let mut rests = self.outputs.iter().filter_map(|path| line.strip_prefix(path));
            rests.any(|rest| rest.is_empty() || rest.starts_with([':', '-']))
        };
        let is_remark = |line: &str| line.starts_with('[') && line.ends_with(']');
        let finds = found.lines().filter(|line| !is_output(line) && !is_remark(line));
        Fingerprint::of(&Vec::from_iter(finds))
    }

    /// The version that `source` has now.
    pub async fn version(&self, source: &Source) -> Fingerprint {
        match source {
            Source::File(path) => self.workspace.version(path).await,
            Source::Search { tool, arguments } => {
                let Some(tool) = self.tools.get(tool).filter(|_| builtin::SEARCHES.contains(&tool.as_str()))
                else {
                    return Fingerprint::of_text("");
                };
                let found = tool.run(arguments.clone(), &ToolContext::direct()).await;
                self.version_of_search(&found.map_or_else(|error| error.to_string(), |output| output.text))
            }
        }
    }

    /// Makes each of `changes` end in what its file holds now, since a command may have changed it again.
    pub async fn bring_up_to_date(&self, changes: &mut Changes) {
        for change in changes.in_project() {
            if let Ok(now) = self.workspace.text(&change.path).await {
                change.after = now;
            }
        }
    }

    async fn path_in(&self, arguments: &Value) -> Option<Source> {
        self.workspace.resolved(arguments["path"].as_str()?).await.map(Source::File)
    }
}

/// Strict, since the word goes into the loom, and an argument may be a key or an address with a password.
fn is_shaped_like_a_file(word: &str) -> bool {
    let has_extension =
        word.rsplit_once('.').is_some_and(|(_, extension)| (1..=6).contains(&extension.len()));
    has_extension && !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
}
