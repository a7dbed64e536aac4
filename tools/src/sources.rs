//! Which files a call draws on, and their versions, so that a rerun can tell whether an answer is still current.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use convoke_domain::{Changes, Fingerprint, Source, mcp, words_in_argument};
use serde_json::Value;

use crate::{PreparedTool, Registry, ToolContext, ToolError, Workspace, builtin};

const MAX_FILES_OF_A_COMMAND: usize = 32;
const EXTENSIONS: &str = "sh py js mjs ts rb pl php lua R jq awk sql json csv txt md toml yaml yml db sqlite";

/// Knows what the tools of one project draw on.
#[derive(Debug)]
pub struct Sources {
    workspace: Workspace,
    tools: Registry,
    /// The words that may name files, for each command tool and for the pattern of each MCP server's tools.
    commands: HashMap<String, Vec<String>>,
    directory: PathBuf,
}

impl Sources {
    /// For `tools`, which work in `workspace`. Its base is `directory`.
    pub fn new(workspace: Workspace, tools: Registry, directory: &Path) -> Self {
        Self { workspace, tools, commands: HashMap::new(), directory: directory.to_owned() }
    }

    /// Adds the command behind `tool`, which is a name or a server's pattern. Its files are relative to `directory`.
    pub fn add_command<'a>(&mut self, tool: String, directory: &Path, words: impl Iterator<Item = &'a str>) {
        let mut names = Vec::new();
        // The whole word may be a path with spaces.
        for word in words.flat_map(|word| std::iter::once(word).chain(words_in_argument(word))) {
            let path = directory.join(word);
            if path.is_file() || (is_shaped_like_a_file(word) && !path.exists()) {
                // Links stay in the name, so that one which is pointed elsewhere counts as a change.
                let name = path.strip_prefix(&self.directory).unwrap_or(&path).to_string_lossy().into_owned();
                names.extend(Some(name).filter(|name| !names.contains(name)));
            }
        }
        names.truncate(MAX_FILES_OF_A_COMMAND);
        self.commands.insert(tool, names);
    }

    /// The files that a call of `tool` is about to read.
    pub async fn read_by(&self, tool: &str, arguments: &Value) -> Vec<Source> {
        if tool == builtin::FILE_READER {
            let Some(real) = self.path_in(arguments).await else { return Vec::new() };
            // The path as it was given too, in case it leads through a link that is later pointed elsewhere.
            let given =
                arguments["path"].as_str().map(|path| Source::File(path.trim_start_matches("./").to_owned()));
            return given.filter(|given| *given != real).into_iter().chain([real]).collect();
        }
        let of_server = || self.commands.get(&mcp::every_tool_of(mcp::server_of(tool)?));
        self.commands.get(tool).or_else(of_server).into_iter().flatten().cloned().map(Source::File).collect()
    }

    /// The file that a call of `tool` is about to write, where its arguments say so.
    pub async fn written_by(&self, tool: &str, arguments: &Value) -> Option<Source> {
        if builtin::WRITERS.contains(&tool) { self.path_in(arguments).await } else { None }
    }

    /// The source that a call of `tool` is itself, if it lists or searches files. Its version is that of the text.
    pub fn search(tool: &str, arguments: &Value, for_medium: bool) -> Option<Source> {
        builtin::SEARCHES.contains(&tool).then(|| Source::Search {
            tool: tool.to_owned(),
            arguments: arguments.clone(),
            for_medium,
        })
    }

    /// The version that `source` has now.
    pub async fn version(&self, source: &Source) -> Fingerprint {
        match source {
            Source::File(path) => self.workspace.version(path).await,
            Source::Search { tool, arguments, for_medium } => {
                let Some(tool) = self.tools.get(tool).filter(|_| builtin::SEARCHES.contains(&tool.as_str()))
                else {
                    return Fingerprint::of_text("");
                };
                let found =
                    tool.run(arguments.clone(), &ToolContext::direct().through_medium(*for_medium)).await;
                Fingerprint::of_text(&found.map_or_else(|error| error.to_string(), |output| output.text))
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

    /// The source that file tools know the file at `path` as. `None` if they may not touch it.
    pub async fn file(&self, path: &str) -> Option<Source> {
        self.workspace.resolved(path).await.map(Source::File)
    }

    /// Whether `tool` is this project's own `read_file`, and not just called that.
    pub fn is_file_reader(&self, tool: &PreparedTool) -> bool {
        self.tools.get(builtin::FILE_READER).is_some_and(|own| std::ptr::eq(own.spec(), tool.spec()))
    }

    /// The bytes of the file at `path`, if file tools may read it.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>, ToolError> {
        let path = path.to_owned();
        let read = self.workspace.clone().run(move |access| {
            let file = access.open_any(&access.resolve(&path)?)?;
            let size = file.get_ref().size;
            Ok(convoke_documents::read_bytes(&path, file, size)?)
        });
        read.await
    }

    async fn path_in(&self, arguments: &Value) -> Option<Source> {
        self.file(arguments["path"].as_str()?).await
    }
}

/// Whether a word that names no file may be meant to. Strict, since it goes into the loom, and may be a password.
fn is_shaped_like_a_file(word: &str) -> bool {
    let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
    EXTENSIONS.split(' ').any(|known| known == extension)
        && word.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
}
