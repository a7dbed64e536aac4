//! The built-in agents that other agents call as tools.

use convoke_domain::{
    MemorySize,
    controls::{DISPATCH_AGENT, SPECIALISTS},
};

use crate::{
    AgentConfig,
    agents::Scope,
    error::Result,
    file::{Tables, ToolTable},
};

const READING_TOOLS: [&str; 5] = ["read_file", "grep", "glob_files", "ls", "inspect_project"];
const DISPATCH_MEMORY: u32 = 100;

/// The description and system message of each, in the order of [`SPECIALISTS`].
const TEXTS: [(&str, &str); 3] = [
    (
        "Sends a researcher to search and read the project's files, and returns what it found. It can change nothing, \
         and remembers what you asked it before.",
        "You research a project for another agent. Search and read until you can answer, and don't guess. Answer briefly \
         and completely, with the paths and lines that you relied on.",
    ),
    (
        "Turns a requirement into a plan of steps, after reading the code that it bears on. It changes nothing.",
        "You are a software architect. Read the code that the requirement bears on, then give a plan that another \
         engineer can follow: the approach and why, the files to change, the steps in order, and the risks. Write no \
         implementation.",
    ),
    (
        "Reviews code that you paste or name, and says what most needs mending. It changes nothing.",
        "You review code. Read what it depends on where you need to. Report the few problems that matter most, faults \
         before style, each with its place and a concrete fix. If the code is sound, say so.",
    ),
];

/// The specialists' defaults, limited to the available tools.
pub(crate) fn defaults(tools: &[&str]) -> Vec<AgentConfig> {
    let specialist = |(id, (description, system_message)): (&str, (&str, &str))| AgentConfig {
        system_message: Some(system_message.to_owned()),
        tools: READING_TOOLS.into_iter().filter(|tool| tools.contains(tool)).map(str::to_owned).collect(),
        memory_size: if id == DISPATCH_AGENT { DISPATCH_MEMORY.into() } else { MemorySize::Unset },
        ..AgentConfig::plain(id, description)
    };
    SPECIALISTS.into_iter().zip(TEXTS).map(specialist).collect()
}

/// The specialists, with their `[tools]` tables applied.
pub(crate) fn configured(scope: &Scope<'_>, tables: &Tables<ToolTable>) -> Result<Vec<AgentConfig>> {
    let mut specialists = defaults(scope.tools);
    for (name, table) in tables {
        let Some(specialist) = specialists.iter_mut().find(|specialist| specialist.id == *name.get_ref())
        else {
            continue;
        };
        if let Some(key) = table.first_command_key.as_ref().or(table.first_program_key.as_ref()) {
            let problem = format!("`{}` is a built-in agent, and this key is for a command", specialist.id);
            return Err(scope.source.error(
                key.clone(),
                problem,
                "remove it, or give the table another name",
            ));
        }
        specialist.model =
            table.model.as_ref().map(|model| scope.models.checked(model, scope.source)).transpose()?;
        if let Some(size) = &table.memory_size {
            if specialist.id != DISPATCH_AGENT {
                let problem =
                    format!("`{}` starts afresh on each call, so this has no effect", specialist.id);
                return Err(scope.source.error(size.span(), problem, "remove it"));
            }
            specialist.memory_size = *size.get_ref();
        }
    }
    Ok(specialists)
}
