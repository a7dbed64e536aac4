//! `glob_files`: files by name.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{page::Page, patterns::Glob};
use crate::{
    ToolError,
    workspace::{Access, Walk},
};

pub(super) const NAME: &str = "glob_files";
pub(super) const DESCRIPTION: &str = "Finds files by a glob, such as *.md (at any depth) or src/**/*.rs.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    pattern: String,
    /// Directory to search
    path: Option<String>,
    /// Also what .gitignore names
    include_ignored: Option<bool>,
    /// Results to skip
    offset: Option<usize>,
}

pub(super) fn run(access: &Access<'_>, arguments: Arguments) -> Result<String, ToolError> {
    let glob = Glob::new(&arguments.pattern)?;
    let include_ignored = arguments.include_ignored.unwrap_or(false);
    let walk = Walk { path: arguments.path.as_deref(), recursive: true, include_ignored };
    let mut page = Page::new(arguments.offset, access.is_for_medium);
    let skipped = walk.run(access, |entry| {
        let is_wanted = entry.kind.is_file() && glob.matches(&entry);
        Ok(if is_wanted { page.push(&entry.shown) } else { ControlFlow::Continue(()) })
    })?;
    Ok(page.finish(include_ignored, skipped))
}
