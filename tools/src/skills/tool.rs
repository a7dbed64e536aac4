//! `skill`: a skill's instructions, or one of its files.

use std::collections::BTreeMap;

use async_trait::async_trait;
use convoke_domain::{Fingerprint, controls::SKILL, text::suggest};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::skill::Skill;
use crate::{Tool, ToolContext, ToolError, ToolTraits, Workspace, arguments, builtin::read_file};

const DESCRIPTION: &str = "Loads a skill: instructions for one kind of task, and the files that go with them. When a \
    task fits a skill's description, load the skill first and follow it. The skills:";

pub(super) struct SkillTool {
    workspace: Workspace,
    skills: BTreeMap<String, Skill>,
    description: String,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
    /// Which part of the file, as for `read_file`.
    #[serde(flatten)]
    part: Map<String, Value>,
}

impl SkillTool {
    pub(super) fn new(workspace: Workspace, skills: BTreeMap<String, Skill>) -> Self {
        let lines = skills.iter().map(|(name, skill)| format!("\n- {name}: {}", skill.file.description));
        Self { description: format!("{DESCRIPTION}{}", lines.collect::<String>()), workspace, skills }
    }
}

#[async_trait]
impl Tool for SkillTool {
    fn name(&self) -> &str {
        SKILL
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn schema(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "name": { "type": "string", "enum": Vec::from_iter(self.skills.keys()) },
                "file": { "type": "string", "description": "A path in the skill's folder, to read instead" },
                "start_line": { "type": "integer", "minimum": 1 },
                "skip_bytes": { "type": "integer", "minimum": 0 },
            },
            "required": ["name"],
            "additionalProperties": false,
        })
    }

    async fn execute(&self, arguments: Value, context: &ToolContext) -> Result<Value, ToolError> {
        let Arguments { name, file, mut part } = arguments::parse(arguments)?;
        let unknown =
            || format!("unknown skill `{name}`; {}", suggest(&name, self.skills.keys().map(String::as_str)));
        let skill = self.skills.get(&name).ok_or_else(unknown)?;
        let Some(file) = file.filter(|file| !file.is_empty()) else {
            return Ok(skill.present(self.workspace.base())?.into());
        };
        // The instructions may give the path as commands use it.
        let in_project = self.workspace.base().join(&file);
        let path =
            if in_project.starts_with(&skill.folder) { in_project.to_string_lossy() } else { file.into() };
        part.insert("path".to_owned(), path.into());
        let (wanted, caller) = (arguments::parse(part.into())?, context.clone());
        let within = self.workspace.held_to(&skill.folder)?;
        Ok(within.run(move |access| read_file::run(access, &caller, wanted)).await?.into())
    }

    fn traits(&self) -> ToolTraits {
        ToolTraits::new().read_only()
    }

    fn implementation(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of(&Vec::from_iter(
            self.skills.iter().map(|(name, skill)| (name, skill.version.to_string())),
        )))
    }
}
