//! `ls`: what is in a directory.

use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use crate::{
    ToolError,
    workspace::{Access, Walk},
};

pub(super) const NAME: &str = "ls";
pub(super) const DESCRIPTION: &str = "Lists a directory, by default the project's. Directories end in /.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: Option<String>,
    /// Also what .gitignore names
    include_ignored: Option<bool>,
    /// Results to skip
    offset: Option<usize>,
}

pub(super) fn run(access: &Access<'_>, arguments: Arguments) -> Result<String, ToolError> {
    let include_ignored = arguments.include_ignored.unwrap_or(false);
    let walk = Walk { path: arguments.path.as_deref(), recursive: false, include_ignored };
    let mut page = Page::new(arguments.offset, access.is_for_medium);
    let skipped =
        walk.run(access, |entry| Ok(page.push(&(entry.shown + if entry.kind.is_dir() { "/" } else { "" }))))?;
    Ok(page.finish(include_ignored, skipped))
}
