//! The built-in tools: a module each, with its arguments and a plain function.

pub(crate) mod bash;
mod code_edit;
mod code_replace;
mod echo;
mod file_edit;
mod file_write;
mod glob_files;
mod grep;
pub(crate) mod inspect_project;
mod ls;
mod page;
mod patterns;
pub(crate) mod read_file;
mod scratch_pad;

use convoke_domain::ToolSpec;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{FnTool, Launcher, ToolContext, ToolError, ToolTraits, Workspace, workspace::Access};

/// The names of the tools in [`Registry::builtin`](crate::Registry::builtin).
pub const BUILTIN_TOOLS: &[&str] = &[
    echo::NAME,
    read_file::NAME,
    ls::NAME,
    grep::NAME,
    glob_files::NAME,
    file_write::NAME,
    file_edit::NAME,
    code_edit::NAME,
    code_replace::NAME,
    inspect_project::NAME,
    scratch_pad::NAME,
    bash::NAME,
];

/// The tool that reads the file at `path`.
pub const FILE_READER: &str = read_file::NAME;
/// The tools that write it, and that list or search files.
pub(crate) const WRITERS: [&str; 4] =
    [file_write::NAME, file_edit::NAME, code_edit::NAME, code_replace::NAME];
pub(crate) const SEARCHES: [&str; 4] = [ls::NAME, grep::NAME, glob_files::NAME, inspect_project::NAME];

/// `tool` as an agent's identity has it. That leaves out the `depth` of `ls`, which changes no call that does not use
/// it, so answers that were given without it stay current.
pub fn as_identified(mut tool: ToolSpec) -> ToolSpec {
    if tool.name == ls::NAME
        && tool.description == ls::DESCRIPTION
        && let Some(properties) = tool.parameters["properties"].as_object_mut()
    {
        properties.shift_remove("depth");
    }
    tool
}

pub(crate) fn all(workspace: &Workspace, launcher: &Launcher) -> [FnTool; BUILTIN_TOOLS.len()] {
    [
        FnTool::new(echo::NAME, echo::DESCRIPTION, |arguments| async { Ok(echo::run(arguments)) })
            .with_traits(ToolTraits::new().read_only()),
        caller_tool(read_file::NAME, read_file::DESCRIPTION, workspace, read_file::run)
            .with_traits(ToolTraits::new().reads_content()),
        file_tool(ls::NAME, ls::DESCRIPTION, workspace, ls::run)
            .with_traits(ToolTraits::new().reads_content()),
        file_tool(grep::NAME, grep::DESCRIPTION, workspace, grep::run)
            .with_traits(ToolTraits::new().reads_content()),
        file_tool(glob_files::NAME, glob_files::DESCRIPTION, workspace, glob_files::run)
            .with_traits(ToolTraits::new().reads_content()),
        caller_tool(file_write::NAME, file_write::DESCRIPTION, workspace, file_write::run),
        caller_tool(file_edit::NAME, file_edit::DESCRIPTION, workspace, file_edit::run),
        caller_tool(code_edit::NAME, code_edit::DESCRIPTION, workspace, code_edit::run),
        caller_tool(code_replace::NAME, code_replace::DESCRIPTION, workspace, code_replace::run),
        file_tool(inspect_project::NAME, inspect_project::DESCRIPTION, workspace, inspect_project::run)
            .with_traits(ToolTraits::new().read_only()),
        scratch_pad::tool(workspace),
        bash::tool(launcher),
    ]
}

/// A tool that runs the blocking `core` in `workspace`.
fn file_tool<A: DeserializeOwned + JsonSchema + Send + 'static>(
    name: &str,
    description: &str,
    workspace: &Workspace,
    core: fn(&Access<'_>, A) -> Result<String, ToolError>,
) -> FnTool {
    let workspace = workspace.clone();
    FnTool::with_context(name, description, move |arguments, caller| {
        workspace.for_medium(caller.is_through_medium()).run(move |access| core(access, arguments))
    })
}

/// A [`file_tool`] whose `core` is told who is calling.
fn caller_tool<A: DeserializeOwned + JsonSchema + Send + 'static>(
    name: &str,
    description: &str,
    workspace: &Workspace,
    core: fn(&Access<'_>, &ToolContext, A) -> Result<String, ToolError>,
) -> FnTool {
    let workspace = workspace.clone();
    FnTool::with_context(name, description, move |arguments, caller| {
        let caller = caller.clone();
        workspace.clone().run(move |access| core(access, &caller, arguments))
    })
}
