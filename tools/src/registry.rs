//! The tools that agents can be given.

use std::sync::Arc;

use convoke_domain::Control;

use crate::{ControlTool, Launcher, PreparedTool, Tool, Workspace, builtin};

/// Tools by name, in the order that they were added. The default is empty.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    tools: Vec<PreparedTool>,
}

impl Registry {
    /// The [built-in tools](crate::BUILTIN_TOOLS), and each [`Control`]. Those for files are confined to `workspace`, and `launcher` is for `bash`.
    #[expect(clippy::expect_used, reason = "the names and schemas are constants, which the tests prepare")]
    pub fn builtin(workspace: Workspace, launcher: &Launcher) -> Self {
        let prepare = |tool: Arc<dyn Tool>| PreparedTool::new(tool).expect("a built-in tool is valid");
        let tools = builtin::all(&workspace, launcher).into_iter();
        let controls = Control::ALL.map(|control| prepare(Arc::new(ControlTool::from(control))));
        Self { tools: tools.map(|tool| prepare(Arc::new(tool))).chain(controls).collect() }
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
