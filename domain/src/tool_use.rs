//! How the tool calls of a tree or a batch went.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{text, usage::is_default};

/// A model can invent any number of names. Calls of further tools only add to the total.
const MAX_TOOLS: usize = 64;
const MAX_NAME_WIDTH: usize = 64;
const MAX_KINDS_OF_ERROR: usize = 8;
const MAX_ERROR_WIDTH: usize = 200;
/// A tool that has failed this often, and never worked, is taken to be broken.
const FAILURES_OF_A_BROKEN_TOOL: u64 = 5;

/// Counts of tool calls, in bounded memory. The loom keeps it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolUse {
    /// How many calls failed.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: u64,
    /// For each tool that has never worked, its errors and their counts. `None` for one that has.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tools: BTreeMap<String, Option<Vec<(String, u64)>>>,
}

impl ToolUse {
    /// Whether no call was counted.
    pub fn is_empty(&self) -> bool {
        self.errors == 0 && self.tools.is_empty()
    }

    /// Counts a call of `tool`, which failed if there is an `error`.
    pub fn count(&mut self, tool: &str, error: Option<&str>) {
        self.errors += u64::from(error.is_some());
        let errors = error.map(|error| vec![(text::one_line(error, MAX_ERROR_WIDTH), 1)]);
        self.note(text::one_line(tool, MAX_NAME_WIDTH), errors);
    }

    /// Leaves only the total of the calls whose names are no tool's: a model that invents one has broken nothing.
    pub fn keep_tools(&mut self, exists: impl Fn(&str) -> bool) {
        self.tools.retain(|name, _| exists(name));
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: Self) {
        self.errors += other.errors;
        other.tools.into_iter().for_each(|(tool, errors)| self.note(tool, errors));
    }

    /// Each tool that was called often and never worked, and a sentence that says so with its commonest error.
    pub fn broken_tools(&self) -> impl Iterator<Item = (&str, String)> {
        self.tools.iter().filter_map(|(tool, errors)| {
            let errors = errors.as_ref()?;
            let calls: u64 = errors.iter().map(|(_, count)| count).sum();
            let (commonest, _) = errors.iter().rev().max_by_key(|(_, count)| count)?;
            (calls >= FAILURES_OF_A_BROKEN_TOOL).then(|| {
                (
                    tool.as_str(),
                    format!("all {calls} calls of the tool `{tool}` failed, most often with: {commonest}"),
                )
            })
        })
    }

    fn note(&mut self, tool: String, errors: Option<Vec<(String, u64)>>) {
        if self.tools.len() >= MAX_TOOLS && !self.tools.contains_key(&tool) {
            return;
        }
        match (self.tools.entry(tool).or_insert_with(|| Some(Vec::new())), errors) {
            (Some(known), Some(errors)) => errors.into_iter().for_each(|error| add_error(known, error)),
            (known, _) => *known = None,
        }
    }
}

/// With no room for another kind, the count goes to the rarest, so that the total stays right.
fn add_error(known: &mut Vec<(String, u64)>, (error, count): (String, u64)) {
    let gist = text::gist(&error);
    if let Some((_, same)) = known.iter_mut().find(|(other, _)| text::gist(other) == gist) {
        *same += count;
    } else if known.len() < MAX_KINDS_OF_ERROR {
        known.push((error, count));
    } else if let Some(rarest) = known.iter_mut().min_by_key(|(_, count)| *count) {
        *rarest = (error, rarest.1 + count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing(errors: &[&str]) -> ToolUse {
        let mut counts = ToolUse::default();
        errors.iter().for_each(|error| counts.count("lookup", Some(error)));
        counts
    }

    #[test]
    fn a_tool_is_broken_from_five_failures_until_it_works_once() {
        let mut counts = failing(&["no disk", "no order 1", "no order 2", "no order 3"]);
        assert_eq!(counts.broken_tools().count(), 0);
        counts.merge(failing(&["no disk"]));
        assert_eq!(
            Vec::from_iter(counts.broken_tools().map(|(_, line)| line)),
            ["all 5 calls of the tool `lookup` failed, most often with: no order 1"]
        );
        counts.count("lookup", None);
        counts.merge(failing(&["no disk"; 5]));
        assert_eq!((counts.broken_tools().count(), counts.errors), (0, 10));
    }

    #[test]
    fn endless_names_and_errors_take_bounded_room() {
        let mut counts = ToolUse::default();
        for length in 1..200 {
            counts.count("lookup", Some(&"x".repeat(length)));
            counts.count(&format!("tool_{length}"), Some("unknown"));
        }
        assert_eq!((counts.tools.len(), counts.errors), (MAX_TOOLS, 398));
        assert!(counts.broken_tools().any(|(_, line)| line.starts_with("all 199 calls")));
    }
}
