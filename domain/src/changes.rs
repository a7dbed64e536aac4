//! What a tree of entities did to files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::text;

const MAX_DIFF_BYTES: usize = 256 * 1024;
/// Past this the diff is still right, only longer than it need be.
const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

/// One write to a text file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// As a model would write it.
    pub path: String,
    /// `None` when there was no such file.
    pub before: Option<String>,
    /// `None` when it was removed.
    pub after: Option<String>,
    /// Whether a built-in tool made it, so that `path` is known to be a file of the project.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "crate::usage::is_default")]
    pub is_in_project: bool,
}

impl FileChange {
    /// A change of `path` from `before` to `after`.
    pub fn new(path: impl Into<String>, before: Option<String>, after: Option<String>) -> Self {
        Self { path: path.into(), before, after, is_in_project: false }
    }

    /// The change as a unified diff, which is empty if nothing changed.
    pub fn diff(&self) -> String {
        let name = |side: &str, content: &Option<String>| match content {
            Some(_) => format!("{side}/{}", self.path.trim_start_matches('/')),
            None => "/dev/null".to_owned(),
        };
        let (before, after) =
            (self.before.as_deref().unwrap_or_default(), self.after.as_deref().unwrap_or_default());
        let (old_name, new_name) = (name("a", &self.before), name("b", &self.after));
        if before == after && self.before != self.after {
            // An empty file came or went, which makes no hunk.
            return format!("--- {old_name}\n+++ {new_name}\n");
        }
        let lines = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(before, after);
        lines.unified_diff().header(&old_name, &new_name).to_string()
    }
}

/// The net change to each file.
#[derive(Clone, Debug, Default)]
pub struct Changes(BTreeMap<String, FileChange>);

impl Changes {
    /// Adds the next change.
    pub fn add(&mut self, change: FileChange) {
        match self.0.get_mut(&change.path) {
            Some(net) => {
                (net.after, net.is_in_project) = (change.after, net.is_in_project || change.is_in_project)
            }
            None => drop(self.0.insert(change.path.clone(), change)),
        }
    }

    /// The changes to files of the project.
    pub fn in_project(&mut self) -> impl Iterator<Item = &mut FileChange> {
        self.0.values_mut().filter(|change| change.is_in_project)
    }

    /// All of them as one unified diff, or `None` if every file is as it was.
    pub fn diff(&self) -> Option<String> {
        let mut whole = String::new();
        for change in self.0.values() {
            match change.diff() {
                diff if whole.len() + diff.len() <= MAX_DIFF_BYTES => whole += &diff,
                _ => {
                    whole += &format!(
                        "[{} changed too. Its diff is too long to show.]\n",
                        text::one_line(&change.path, 200)
                    )
                }
            }
        }
        Some(whole).filter(|whole| !whole.is_empty())
    }
}
