//! The tools that agents can be given.

use std::sync::Arc;

use crate::{Launcher, PreparedTool, Workspace, builtin};

/// Tools by name, in the order that they were added. The default is empty.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    tools: Vec<PreparedTool>,
}

impl Registry {
    /// The [built-in tools](crate::BUILTIN_TOOLS), and `ask_user`. Those for files are confined to `workspace`, and `launcher` is for `bash`.
    #[expect(clippy::expect_used, reason = "the names and schemas are constants, which the tests prepare")]
    pub fn builtin(workspace: Workspace, launcher: &Launcher) -> Self {
        let prepare = |tool| PreparedTool::new(Arc::new(tool)).expect("a built-in tool is valid");
        let tools = builtin::all(&workspace, launcher).into_iter().chain([builtin::ask_user::tool()]);
        Self { tools: tools.map(prepare).collect() }
    }

    /// Adds `tool`, in place of any that has its name.
    pub fn add(&mut self, tool: PreparedTool) {
        match self.tools.iter_mut().find(|known| known.spec().name == tool.spec().name) {
            Some(known) => *known = tool,
            None => self.tools.push(tool),
        }
    }

    /// The tool called `name`.
    pub fn get(&self, name: &str) -> Option<&PreparedTool> {
        self.tools.iter().find(|tool| tool.spec().name == name)
    }

    /// Every tool.
    pub fn iter(&self) -> impl Iterator<Item = &PreparedTool> {
        self.tools.iter()
    }
}
