//! Agent Skills: folders with a SKILL.md, whose instructions a model loads when it wants them.
//! The format is specified at agentskills.io.

mod discovery;
mod front_matter;
mod skill;
mod tool;

use std::{
    collections::{BTreeMap, HashSet, btree_map::Entry},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;

use self::{skill::Skill, tool::SkillTool};
use crate::{Launcher, PreparedTool, ToolError, Workspace, builtin::bash};

/// Reads skills for the agents of one project.
#[derive(Debug)]
pub struct SkillReader {
    workspace: Workspace,
    bash: Launcher,
    /// Skills are read again for each run, and the user is told of each fault once.
    reported: Mutex<HashSet<String>>,
}

/// The tools that an agent gets from its skills.
#[derive(Clone, Debug)]
pub struct Skills {
    /// `skill`.
    pub tool: PreparedTool,
    /// A `bash` that can also read the skills' folders, if the usual one can't.
    pub bash: Option<PreparedTool>,
}

/// Skills that can't be read.
#[derive(Debug, thiserror::Error)]
#[error("the skills of agent `{agent}` can't be read: {problem}")]
pub struct SkillsError {
    agent: String,
    problem: String,
}

impl SkillReader {
    /// For agents whose file tools work in `workspace`, and whose `bash` has this launcher.
    pub fn new(workspace: Workspace, bash: Launcher) -> Self {
        Self { workspace, bash, reported: Mutex::default() }
    }

    /// The skills in `folders`, as they are now, or `None` if there are none. One that can't be used is left out
    /// with a warning, unless none can be.
    pub async fn read(&self, agent: &str, folders: &[PathBuf]) -> Result<Option<Skills>, SkillsError> {
        if folders.is_empty() {
            return Ok(None);
        }
        let failed = |error: ToolError| SkillsError { agent: agent.to_owned(), problem: error.to_string() };
        let skills = self.usable(agent, folders.to_vec()).await.map_err(failed)?;
        if skills.is_empty() {
            self.report(format!(
                "agent `{agent}` has `skills`, but no SKILL.md there is for a model to load"
            ));
            return Ok(None);
        }
        self.tools(skills).map(Some).map_err(failed)
    }

    async fn usable(&self, agent: &str, folders: Vec<PathBuf>) -> Result<BTreeMap<String, Skill>, ToolError> {
        let (mut skills, mut faults) = (BTreeMap::new(), Vec::new());
        for found in self.workspace.clone().run(move |_| discovery::find(&folders)).await? {
            let path =
                found.file.strip_prefix(self.workspace.base()).unwrap_or(&found.file).display().to_string();
            let read = async {
                self.workspace.held_to(&found.folder)?.run(move |access| Skill::read(access, found)).await
            };
            match read.await {
                Ok(skill) if skill.file.is_manual => {}
                Ok(skill) => match skills.entry(skill.file.name.clone()) {
                    Entry::Vacant(entry) => _ = entry.insert(skill),
                    Entry::Occupied(first) => {
                        faults.push(format!("`{path}`: an earlier skill is named `{}`", first.key()))
                    }
                },
                Err(why) => faults.push(format!("`{path}`: {why}")),
            }
        }
        if skills.is_empty() && !faults.is_empty() {
            return Err(faults.join("; ").into());
        }
        faults
            .iter()
            .for_each(|fault| self.report(format!("agent `{agent}` goes without the skill {fault}")));
        Ok(skills)
    }

    fn tools(&self, skills: BTreeMap<String, Skill>) -> Result<Skills, ToolError> {
        // A confined program sees the project already, and naming a folder in it would also show its credentials.
        let project = || self.workspace.roots().chain([self.workspace.base()]);
        let folders = skills.values().map(|skill| skill.folder.clone());
        let outside: Vec<_> =
            folders.filter(|folder| !project().any(|root| folder.starts_with(root))).collect();
        let launcher = if outside.is_empty() { None } else { self.bash.also_reading(outside) };
        Ok(Skills {
            bash: launcher.map(|launcher| PreparedTool::new(Arc::new(bash::tool(&launcher)))).transpose()?,
            tool: PreparedTool::new(Arc::new(SkillTool::new(self.workspace.clone(), skills)))?,
        })
    }

    fn report(&self, warning: String) {
        if self.reported.lock().insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }
}

impl Skills {
    /// `tools`, which are an agent's own, with these among them.
    pub fn among(&self, tools: impl Iterator<Item = PreparedTool>) -> Vec<PreparedTool> {
        let widened =
            |tool: PreparedTool| self.bash.clone().filter(|bash| bash.spec() == tool.spec()).unwrap_or(tool);
        tools.map(widened).chain([self.tool.clone()]).collect()
    }
}
