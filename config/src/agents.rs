//! Agents, with every name in them checked.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
};

use convoke_domain::controls::{self, SKILL};
use convoke_domain::{MemorySize, Wards, mcp, text::suggest};
use serde_json::Value;
use toml::Spanned;

use crate::{
    environment::Environment,
    error::Result,
    file::{AgentTable, ContextEntry, Tables, Text},
    models::Models,
    schema,
    servers::ServerTable,
    source::{Source, Span},
};

pub(crate) const ALL: &str = "all";
const DONE: &str = "done";
const DELEGATION_TOOLS: [&str; 3] = ["call_agent", "call_agent_batch", "spawn_agent"];

/// An agent as the config defines it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AgentConfig {
    /// Its id under `[agents]`.
    pub id: String,
    /// Its name as an MCP tool.
    pub name: String,
    /// What it is for, as told to those who may call it.
    pub description: String,
    /// What opens each of its requests.
    pub system_message: Option<String>,
    /// A reference for [`Config::model`](crate::Config::model); `None` is the default model.
    pub model: Option<String>,
    /// Those enabled and not disabled. `done` is always there, and is not listed.
    /// `git__*` stands for the tools of the MCP server `git`, less any in `except_tools`.
    pub tools: Vec<String>,
    /// The disabled tools that a pattern in `tools` would stand for.
    pub except_tools: Vec<String>,
    /// The configured agents that it may call.
    pub delegates: Vec<String>,
    /// Its limits.
    pub wards: Wards,
    /// What it reads before its first intent.
    pub context: ContextSource,
    /// The folders that hold its skills. If there are any, it has the tool `skill`, which `tools` does not list.
    pub skills: Vec<PathBuf>,
    /// How much it keeps from one intent to the next.
    pub memory_size: MemorySize,
    /// The tools that wait for a person's yes, here and below.
    pub require_approval: Vec<String>,
    /// The tools whose results the model is shown only once.
    pub ephemeral_tools: Vec<String>,
    /// Whether its answer comes with a diff.
    pub track_file_changes: bool,
    /// Whether its medium is code, and not conversation.
    pub writes_code: bool,
    /// Past this many turns in its history, the older ones are folded.
    pub max_turns_in_context: Option<u32>,
    /// The JSON Schema that its answers must match.
    pub output_schema: Option<Value>,
}

/// What an agent reads before its first intent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ContextSource {
    /// Nothing.
    #[default]
    None,
    /// The project's summary, structure and code index.
    Project,
    /// These files and folders.
    Paths(Vec<PathBuf>),
}

impl AgentConfig {
    /// The agent that needs no config.
    pub(crate) fn built_in() -> Self {
        Self::plain("assistant", "Answers with no tools and no system message.")
    }

    pub(crate) fn plain(id: &str, description: &str) -> Self {
        Self {
            id: id.to_owned(),
            name: id.to_owned(),
            description: description.to_owned(),
            context: ContextSource::None,
            skills: Vec::new(),
            memory_size: MemorySize::Unset,
            require_approval: Vec::new(),
            ephemeral_tools: Vec::new(),
            track_file_changes: true,
            writes_code: false,
            max_turns_in_context: None,
            system_message: None,
            model: None,
            tools: Vec::new(),
            except_tools: Vec::new(),
            delegates: Vec::new(),
            wards: Wards::default(),
            output_schema: None,
        }
    }
}

/// What the names in an agent's table are checked against.
pub(crate) struct Scope<'a> {
    pub source: &'a Source,
    pub env: &'a Environment,
    pub servers: &'a Tables<ServerTable>,
    pub models: &'a Models,
    pub tools: &'a [&'a str],
    pub directory: &'a Path,
    /// Those that have been read so far.
    pub schema_files: &'a RefCell<Vec<PathBuf>>,
}

impl Scope<'_> {
    pub fn agents(&self, tables: &Tables<AgentTable>) -> Result<Vec<AgentConfig>> {
        let ids: Vec<&str> = tables.iter().map(|(id, _)| id.get_ref().as_str()).collect();
        let agents: Vec<_> =
            tables.iter().map(|(id, table)| self.agent(id.get_ref(), table, &ids)).collect::<Result<_>>()?;
        for (place, (agent, (id, table))) in agents.iter().zip(tables).enumerate() {
            let (name, span) = (&agent.name, table.name.as_ref().unwrap_or(id).span());
            if *name != tool_name_for(name) {
                let fix = format!("use up to 64 letters, digits, _ and -, such as `{}`", tool_name_for(name));
                return Err(self.source.error(span, format!("{name:?} can't name a tool"), fix));
            }
            if let Some(other) = agents[..place].iter().find(|other| other.name == *name) {
                let problem =
                    format!("agents `{}` and `{}` would both be the tool `{name}`", other.id, agent.id);
                return Err(self.source.error(span, problem, "give one of them another `name`"));
            }
            if let Some(ward) = &table.wards.max_cost_at {
                self.require_prices(agent, &agents, ward)?;
            }
        }
        Ok(agents)
    }

    fn agent(&self, id: &str, table: &AgentTable, ids: &[&str]) -> Result<AgentConfig> {
        let model = table.model.as_ref().map(|model| self.models.checked(model, self.source)).transpose()?;
        let (tools, except_tools) = self.tools(table)?;
        let delegates = self.known("agent", &table.delegates, ids)?;
        if let Some(first) = table.delegates.first()
            && !tools.iter().any(|tool| DELEGATION_TOOLS.contains(&tool.as_str()))
        {
            return Err(self.source.error(
                first.span(),
                format!("agent `{id}` has `delegates`, but no tool to call them with"),
                "put \"call_agent\" or \"call_agent_batch\" in its `enable_tools`, and not in `disable_tools`",
            ));
        }
        Ok(AgentConfig {
            id: id.to_owned(),
            description: table.description.clone(),
            system_message: Some(table.system_message.clone()).filter(|text| !text.trim().is_empty()),
            model,
            tools,
            except_tools,
            delegates,
            wards: table.wards.wards,
            name: table.name.as_ref().map_or_else(|| tool_name_for(id), |name| name.get_ref().clone()),
            context: self.context(&table.context)?,
            skills: self.skills(table)?,
            memory_size: table.memory_size,
            require_approval: self.expand(&table.require_approval)?,
            track_file_changes: table.track_file_changes.unwrap_or(true),
            ephemeral_tools: self.expand(&table.ephemeral_tools)?,
            writes_code: table.writes_code,
            max_turns_in_context: table.max_turns_in_context,
            output_schema: table
                .output_schema
                .as_ref()
                .map(|written| self.schema(written, "`output_schema`"))
                .transpose()?,
        })
    }

    fn context(&self, written: &ContextEntry) -> Result<ContextSource> {
        let existing = |path: &Text| {
            let whole = self.directory.join(path.get_ref());
            let problem = || format!("there is no file or folder `{}`", path.get_ref());
            let fix = "correct the path, which starts at the config's folder, or take it out of `context`";
            if whole.exists() { Ok(whole) } else { Err(self.source.error(path.span(), problem(), fix)) }
        };
        Ok(match written {
            ContextEntry::None => ContextSource::None,
            ContextEntry::Project => ContextSource::Project,
            ContextEntry::Paths(paths) => {
                ContextSource::Paths(paths.iter().map(existing).collect::<Result<_>>()?)
            }
        })
    }

    fn skills(&self, table: &AgentTable) -> Result<Vec<PathBuf>> {
        let folders = table.skills.iter().map(|path| folder(path, self.directory, self.env, self.source));
        let folders = folders.collect::<Result<Vec<_>>>()?;
        if table.disable_tools.iter().any(|tool| self.is_skill_tool(tool.get_ref())) {
            return Ok(Vec::new());
        }
        match table.enable_tools.iter().find(|tool| self.is_skill_tool(tool.get_ref())) {
            Some(tool) if folders.is_empty() => {
                let fix = r#"name their folders in a line such as `skills = ["skills"]`"#;
                Err(self.source.error(tool.span(), "`skill` loads skills, and this agent has none", fix))
            }
            _ => Ok(folders),
        }
    }

    /// Whether `name` is the built-in `skill`, and not a tool of the user's that is called that.
    fn is_skill_tool(&self, name: &str) -> bool {
        name == SKILL && !self.tools.contains(&SKILL)
    }

    pub fn schema(&self, written: &Spanned<Value>, key: &str) -> Result<Value> {
        let schema = match written.get_ref() {
            Value::String(path) => {
                let path = self.directory.join(path);
                self.schema_files.borrow_mut().push(path.clone());
                schema::read_schema(&path, self.directory)
            }
            inline => schema::checked(inline.clone(), key),
        };
        schema.map_err(|error| self.source.locate(written.span(), error))
    }

    /// What is enabled and not disabled, and the exceptions to the patterns in that.
    fn tools(&self, table: &AgentTable) -> Result<(Vec<String>, Vec<String>)> {
        if let Some(done) = table.require_approval.iter().find(|tool| tool.get_ref() == DONE) {
            let problem = "`done` only ends the agent, so it never waits for approval";
            return Err(self.source.error(done.span(), problem, "remove it from `require_approval`"));
        }
        if let Some(done) = table.disable_tools.iter().find(|tool| tool.get_ref() == DONE) {
            let problem = "`done` can't be disabled, since it is how an agent ends";
            return Err(self.source.error(done.span(), problem, "remove it from `disable_tools`"));
        }
        let (mut tools, mut disabled) =
            (self.expand(&table.enable_tools)?, self.expand(&table.disable_tools)?);
        tools.retain(|tool| !mcp::covers(&disabled, tool) && !self.is_skill_tool(tool));
        disabled.retain(|tool| mcp::covers(&tools, tool));
        Ok((tools, disabled))
    }

    /// The tools that `names` stand for, without `done`.
    pub fn expand(&self, names: &[Text]) -> Result<Vec<String>> {
        let patterns: Vec<_> =
            self.servers.iter().map(|(name, _)| mcp::every_tool_of(name.get_ref())).collect();
        let every = || {
            self.tools.iter().copied().filter(|tool| *tool != DONE).chain(patterns.iter().map(String::as_str))
        };
        // Only a server can say which tools it has, so these are checked once it has started.
        let served = names.iter().map(|name| name.get_ref().as_str());
        let served = served.filter(|name| !name.contains('*') && mcp::covers(&patterns, name));
        let choices: Vec<&str> =
            every().chain([DONE, ALL]).chain(controls::named_only()).chain(served).collect();
        let mut names = self.known("tool", names, &choices)?;
        if names.iter().any(|name| name == ALL) {
            let named = names.into_iter().filter(|name| {
                every().all(|tool| tool != name) && controls::named_only().any(|tool| tool == name)
            });
            return Ok(every().map(str::to_owned).chain(named).collect());
        }
        names.retain(|name| name != DONE);
        Ok(names)
    }

    /// `names` without repeats, each of them one of `choices`.
    fn known(&self, what: &str, names: &[Text], choices: &[&str]) -> Result<Vec<String>> {
        let mut known = Vec::new();
        for text in names {
            let name = text.get_ref();
            if !choices.contains(&name.as_str()) {
                let fix = suggest(name, choices.iter().copied());
                return Err(self.source.error(text.span(), format!("unknown {what} `{name}`"), fix));
            }
            if !known.contains(name) {
                known.push(name.clone());
            }
        }
        Ok(known)
    }

    /// A cost can be limited only if it is known for each model that `root` can reach.
    fn require_prices(&self, root: &AgentConfig, agents: &[AgentConfig], ward: &Span) -> Result<()> {
        for agent in reachable(root, agents) {
            // With no default model there is nothing to check yet; using the agent reports that.
            let Ok(first) = self.models.find(agent.model.as_deref(), self.env) else { continue };
            let spares: Vec<_> = first
                .fallback
                .iter()
                .filter_map(|spare| self.models.find(Some(spare), self.env).ok())
                .collect();
            if let Some(model) =
                [first].into_iter().chain(spares).find(|model| model.settings.pricing().is_none())
            {
                return Err(self.source.error(
                    ward.clone(),
                    format!(
                        "`max_cost_usd` can't be enforced: model `{}`, which agent `{}` uses, has no price",
                        model.id, agent.id
                    ),
                    "give it a [models] table with `price = { input = 0.10, output = 0.40 }`, in dollars per \
                     million tokens, or use `max_total_tokens`",
                ));
            }
        }
        Ok(())
    }
}

/// The folder that a config in `directory` means by `written`. It must exist.
pub(crate) fn folder(
    written: &Text,
    directory: &Path,
    env: &Environment,
    source: &Source,
) -> Result<PathBuf> {
    let path = Path::new(written.get_ref());
    let path: PathBuf = match (path.strip_prefix("~"), env.get("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home.value).join(rest),
        _ => directory.join(path),
    }
    .components()
    .collect();
    if path.is_dir() {
        return Ok(path);
    }
    let fix = "create it, or correct the path, which starts at this file's folder";
    Err(source.error(written.span(), format!("{} is not a folder", path.display()), fix))
}

/// `id` as a name that every MCP client and provider accepts.
pub(crate) fn tool_name_for(id: &str) -> String {
    let plain = id.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    plain.take(64).collect()
}

/// `root`, and the agents that it can call, directly or not, within each one's `max_depth`.
fn reachable<'a>(root: &'a AgentConfig, agents: &'a [AgentConfig]) -> impl Iterator<Item = &'a AgentConfig> {
    let mut depth_left: HashMap<&str, u32> = HashMap::new();
    let mut pending = vec![(root, root.wards.max_depth)];
    while let Some((agent, depth)) = pending.pop() {
        if depth_left.get(agent.id.as_str()).is_some_and(|before| *before >= depth) {
            continue;
        }
        depth_left.insert(&agent.id, depth);
        if let Some(below) = depth.checked_sub(1) {
            let delegates = agents.iter().filter(|other| agent.delegates.contains(&other.id));
            pending.extend(delegates.map(|delegate| (delegate, below.min(delegate.wards.max_depth))));
        }
    }
    agents.iter().filter(move |agent| depth_left.contains_key(agent.id.as_str()))
}
