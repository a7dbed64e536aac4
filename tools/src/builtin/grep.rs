//! `grep`: lines by content.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    page::Page,
    patterns::{Glob, Line, LineSearch},
};
use crate::{
    ToolError,
    workspace::{Access, Entry, FileError, Walk},
};

pub(super) const NAME: &str = "grep";
pub(super) const DESCRIPTION: &str = "Searches text files for a regular expression. Returns path:line:text.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    pattern: String,
    /// File or directory to search
    path: Option<String>,
    /// Only files that match, such as *.rs
    glob: Option<String>,
    ignore_case: Option<bool>,
    /// Lines around each match
    #[schemars(range(max = 50))]
    context: Option<usize>,
    /// Also what .gitignore names
    include_ignored: Option<bool>,
    /// Results to skip
    offset: Option<usize>,
}

pub(super) fn run(access: &Access<'_>, arguments: Arguments) -> Result<String, ToolError> {
    let Arguments { pattern, path, glob, ignore_case, context, include_ignored, offset } = arguments;
    let mut search = LineSearch::new(&pattern, ignore_case.unwrap_or(false), context.unwrap_or(0))?;
    let glob = glob.filter(|glob| !glob.is_empty()).as_deref().map(Glob::new).transpose()?;
    let include_ignored = include_ignored.unwrap_or(false);
    let mut page = Page::new(offset, access.is_for_medium);
    let mut unreadable = 0;
    let skipped = Walk { path: path.as_deref(), recursive: true, include_ignored }.run(access, |entry| {
        let was_named = entry.path == entry.start;
        let is_wanted =
            was_named || (entry.kind.is_file() && glob.as_ref().is_none_or(|g| g.matches(&entry)));
        if !is_wanted {
            return Ok(ControlFlow::Continue(()));
        }
        match search_file(access, &entry, &mut search, &mut page) {
            Ok(flow) => return Ok(flow),
            Err(error) if was_named => return Err(error.into()),
            Err(FileError::Binary(_) | FileError::Secret(_)) => {}
            Err(_) => unreadable += 1,
        }
        access.check()?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(page.finish(include_ignored, skipped + unreadable))
}

fn search_file(
    access: &Access<'_>,
    entry: &Entry<'_>,
    search: &mut LineSearch,
    page: &mut Page,
) -> Result<ControlFlow<()>, FileError> {
    let path = &entry.shown;
    let mut flow = ControlFlow::Continue(());
    let found = |Line { number, mark, text }| {
        flow = page.push(&format!("{path}{mark}{number}{mark}{text}"));
        flow
    };
    search
        .run(access.open_saved_text(&entry.place)?, found)
        .map_err(|error| FileError::Io(path.clone(), error))?;
    Ok(flow)
}
