//! `ls`: what is in a directory.

use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use crate::{
    ToolError,
    workspace::{Access, Entry, Walk},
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
    /// Levels to show, as an indented tree; default 1
    #[schemars(range(min = 1))]
    depth: Option<usize>,
}

pub(super) fn run(access: &Access<'_>, arguments: Arguments) -> Result<String, ToolError> {
    let include_ignored = arguments.include_ignored.unwrap_or(false);
    let walk = Walk { path: arguments.path.as_deref(), recursive: true, include_ignored };
    let mut page = Page::new(arguments.offset, access.is_for_medium);
    let depth = arguments.depth.unwrap_or(1);
    let skipped =
        walk.run_entering(access, |entry| level(entry) < depth, |entry| Ok(page.push(&line(&entry))))?;
    Ok(page.finish(include_ignored, skipped))
}

/// 1 for what is directly in the listed directory.
fn level(entry: &Entry<'_>) -> usize {
    entry.path.strip_prefix(entry.start).map_or(1, |below| below.iter().count())
}

/// The whole path at the first level, and below that an indented name.
fn line(entry: &Entry<'_>) -> String {
    let end = if entry.kind.is_dir() { "/" } else { "" };
    match (level(entry), entry.shown.rsplit_once('/')) {
        (level @ 2.., Some((_, name))) => format!("{}{name}{end}", "  ".repeat(level - 1)),
        _ => format!("{}{end}", entry.shown),
    }
}
