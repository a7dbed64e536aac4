//! What a person is told.

use std::path::PathBuf;

use convoke_domain::{controls, text};
use serde_json::Value;

use super::Question;

const TITLE_WIDTH: usize = 120;
/// The arguments that say most about a call, the most telling first.
const SUBJECTS: [&str; 8] = ["command", "pattern", "path", "intent", "prompt", "code", "message", "query"];

/// One step in the telling of an exchange.
#[derive(Debug)]
pub enum ChatUpdate {
    /// What the person had asked. Only a history has these.
    Asked(String),
    /// More of what the entity says. `message` tells one message from the next.
    Said { message: String, text: String },
    /// The message so far was broken off, and will be written again.
    Retracted,
    /// A tool is to be called, or a child is to work.
    Planned(Activity),
    /// The activity with this id has begun.
    Began(String),
    /// It has ended.
    Settled { id: String, text: String, is_error: bool },
    /// A call waits for a yes.
    Question(Question),
}

/// A call of a tool, or a child's run.
#[derive(Clone, Debug)]
pub struct Activity {
    /// Unique in the whole conversation, which a model's own call ids are not.
    pub id: String,
    /// One line for a person.
    pub title: String,
    /// The kind of work.
    pub purpose: Purpose,
    /// A call's arguments, or a child's agent and intent.
    pub arguments: Value,
    /// The file or folder that it is about.
    pub path: Option<PathBuf>,
    /// How far below the first entity it happens.
    pub depth: usize,
}

/// What an [`Activity`] does, for the choice of an icon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Search,
    Edit,
    Execute,
    Delegate,
    Other,
}

impl Purpose {
    pub(super) fn of(tool: &str) -> Self {
        match tool {
            "read_file" | "ls" | "inspect_project" | controls::READ_RESULT => Self::Read,
            "grep" | "glob_files" => Self::Search,
            "bash" | "eval" | "clojure_eval" | "js" => Self::Execute,
            _ if tool == "file_write" || tool.contains("_edit") => Self::Edit,
            _ if controls::spawning(tool).is_some() => Self::Delegate,
            _ => Self::Other,
        }
    }
}

/// Such as `bash: cargo test`.
pub(super) fn title(name: &str, arguments: &Value) -> String {
    let subject = SUBJECTS.iter().find_map(|key| arguments.get(key)?.as_str());
    let tasks = arguments.get("tasks").and_then(Value::as_array).map(Vec::len);
    let title = match (subject, tasks) {
        (Some(subject), _) => format!("{name}: {}", text::prefix(subject, 16 * TITLE_WIDTH)),
        (None, Some(1)) => format!("{name}: 1 task"),
        (None, Some(tasks)) => format!("{name}: {tasks} tasks"),
        (None, None) => name.to_owned(),
    };
    text::one_line(&title, TITLE_WIDTH)
}
