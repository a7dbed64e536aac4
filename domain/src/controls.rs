//! The tools that the loop itself carries out, as the model sees them.

use serde_json::{Value, json};

use crate::{Control, Schema, ToolSpec};

/// Ends the entity.
pub const DONE: &str = "done";
/// Hands one task to a child.
pub const CALL_AGENT: &str = "call_agent";
/// Hands many tasks to children.
pub const CALL_AGENT_BATCH: &str = "call_agent_batch";
/// Reads a child's result that arrived as a preview. It comes with either delegation tool.
pub const READ_RESULT: &str = "read_result";
/// Gives a medium the entity's own history. A model never calls it directly.
pub const READ_THREAD: &str = "read_thread";
/// Asks the built-in researcher, whose memory belongs to the entity that calls it.
pub const DISPATCH_AGENT: &str = "dispatch_agent";
/// Starts a child, and does not wait for it.
pub const SPAWN_AGENT: &str = "spawn_agent";
/// Evaluates Clojure in the user's REPL.
pub const CLOJURE_EVAL: &str = "clojure_eval";
/// Loads a skill. An agent has it by having skills.
pub const SKILL: &str = "skill";
/// The tools that let an agent delegate as it likes.
pub const DELEGATION: [&str; 2] = [CALL_AGENT, CALL_AGENT_BATCH];
/// The tools that each hand a prompt to the built-in agent of the same name.
pub const SPECIALISTS: [&str; 3] = [DISPATCH_AGENT, "architect", "code_critique"];

/// The tool `name`, if it is one that spawns children.
pub fn spawning(name: &str) -> Option<&'static str> {
    DELEGATION.into_iter().chain([SPAWN_AGENT]).chain(SPECIALISTS).find(|tool| *tool == name)
}

/// The tools that an agent has only by naming them.
pub fn named_only<'a>() -> impl Iterator<Item = &'a str> {
    Control::ALL.into_iter().map(|control| control.name()).chain([SPAWN_AGENT, CLOJURE_EVAL, SKILL])
}

/// Whether `name` belongs to the loop, so that no other tool may take it.
pub fn is_reserved(name: &str) -> bool {
    [DONE, READ_RESULT, READ_THREAD].contains(&name) || spawning(name).is_some()
}

/// The longest name for a tool that every provider accepts.
pub const MAX_NAME_LENGTH: usize = 64;

/// Whether every provider accepts `name` for a tool.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// `done`, for an agent whose answers must match `output_schema`.
pub fn done(output_schema: Option<&Schema>) -> ToolSpec {
    let mut parameters = json!({ "type": "object", "properties": {}, "required": ["answer"] });
    parameters["properties"]["answer"] = match output_schema {
        Some(schema) => schema.nested_in(&mut parameters, "/properties/answer"),
        None => json!({ "type": "string" }),
    };
    ToolSpec::new(DONE, "Finish the task and give your final answer.", parameters)
}

/// `call_agent`, for an agent whose delegates have these ids and descriptions.
pub fn call_agent(delegates: &[(&str, &str)]) -> ToolSpec {
    let description = format!(
        "Give one task to a child agent and wait for its outcome. The child sees only what you pass it.{}",
        roster(delegates)
    );
    ToolSpec::new(CALL_AGENT, description, task(delegates))
}

/// `call_agent_batch`, for an agent whose delegates have these ids and descriptions.
pub fn call_agent_batch(delegates: &[(&str, &str)]) -> ToolSpec {
    let description = format!(
        "Give many tasks to child agents that work side by side, and get their outcomes in the same order. \
         Each child sees only what you pass it.{}",
        roster(delegates)
    );
    let parameters = json!({
        "type": "object",
        "properties": { "tasks": { "type": "array", "items": task(delegates) } },
        "required": ["tasks"],
    });
    ToolSpec::new(CALL_AGENT_BATCH, description, parameters)
}

/// `spawn_agent`, for an agent whose delegates have these ids and descriptions.
pub fn spawn_agent(delegates: &[(&str, &str)]) -> ToolSpec {
    let description = format!(
        "Start a child agent on a task, and go on at once. The child sees only what you pass it. Collect its outcome \
         with wait_agent: it is stopped when you finish.{}",
        roster(delegates)
    );
    let mut parameters = task(delegates);
    parameters["properties"]["name"] =
        json!({ "type": "string", "description": "What to call it in later calls." });
    ToolSpec::new(SPAWN_AGENT, description, parameters)
}

/// One of the [`SPECIALISTS`].
pub fn specialist(name: &str, description: &str) -> ToolSpec {
    let prompt =
        json!({ "type": "string", "description": "The whole task, with all that it needs to know." });
    ToolSpec::new(
        name,
        description,
        json!({ "type": "object", "properties": { "prompt": prompt }, "required": ["prompt"] }),
    )
}

/// `read_result`.
pub fn read_result() -> ToolSpec {
    let parameters = json!({
        "type": "object",
        "properties": {
            "id": { "type": "string", "description": "The result_id that came with the preview." },
            "offset": { "type": "integer", "description": "The byte to start from. Default 0." },
        },
        "required": ["id"],
    });
    ToolSpec::new(
        READ_RESULT,
        "Read in full a child's result that you were shown only a preview of.",
        parameters,
    )
}

/// Tells a model that can read files what more `tool` does with them. An agent's identity leaves this out, so that the
/// answers that it gave before convoke took attachments stay current.
pub fn with_attachments(mut tool: ToolSpec) -> ToolSpec {
    let task = match tool.name.as_str() {
        "read_file" => {
            tool.description += " It also shows an image, and reads a PDF or Word file.";
            return tool;
        }
        CALL_AGENT | SPAWN_AGENT => &mut tool.parameters,
        CALL_AGENT_BATCH => &mut tool.parameters["properties"]["tasks"]["items"],
        _ => return tool,
    };
    task["properties"]["attachments"] = json!({ "type": "array", "items": { "type": "string" }, "description": "Paths of images or documents for it." });
    tool
}

fn roster(delegates: &[(&str, &str)]) -> String {
    if delegates.is_empty() {
        return String::new();
    }
    let lines: Vec<_> = delegates.iter().map(|(id, description)| format!("- {id}: {description}")).collect();
    format!(" Agents that you can name:\n{}", lines.join("\n"))
}

fn task(delegates: &[(&str, &str)]) -> Value {
    let mut properties = json!({
        "intent": { "type": "string", "description": "What the child is to do." },
        "context": { "type": "string", "description": "Material that it needs for that." },
        "tools": { "type": "array", "items": { "type": "string" }, "description": "Narrows its tools to these." },
        "wards": {
            "type": "object",
            "description": "Limits, at most your own. A general helper gets 3 turns unless you ask for more.",
            "properties": { "max_turns": { "type": "integer" }, "max_depth": { "type": "integer" } },
        },
    });
    if !delegates.is_empty() {
        let ids: Vec<_> = delegates.iter().map(|(id, _)| id).collect();
        properties["agent"] =
            json!({ "type": "string", "enum": ids, "description": "Leave out for a general helper." });
    }
    json!({ "type": "object", "properties": properties, "required": ["intent"] })
}
