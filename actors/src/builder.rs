//! Describing an agent, and refusing one that could not work.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use convoke_domain::{
    Budget, Control, InvalidSchema, MemorySize, Schema, Wards, controls, mcp, text::suggest,
};
use convoke_providers::ModelClient;
use convoke_tools::{ControlTool, InvalidTool, Medium, PreparedTool, Tool};
use serde_json::Value;

use crate::agent::{Agent, AgentOptions, Definition, Delegate};

/// Describes an [`Agent`]. It starts with `done` and the default [`Wards`].
#[must_use]
pub struct AgentBuilder {
    id: String,
    description: String,
    system_message: Option<Arc<str>>,
    model: Option<ModelClient>,
    tools: Vec<Result<PreparedTool, InvalidTool>>,
    /// The loop's own tools, as they were named.
    controls: Vec<String>,
    delegates: Vec<Delegate>,
    default_child: Option<Agent>,
    wards: Wards,
    output_schema: Option<Value>,
    options: AgentOptions,
    recipe: Option<Value>,
}

/// Why an agent can't be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// Its id is blank.
    #[error("an agent needs an id")]
    NoId,
    /// It was given no model.
    #[error("agent `{0}` has no model; give it one with `.model(…)`")]
    NoModel(String),
    /// Its controls were stated without `done`.
    #[error("agent `{0}` has no `done`, so it could never answer; name it in `.controls(…)`")]
    NoDone(String),
    /// Its controls name a tool that is not the loop's.
    #[error("`{0}` is not `done`, `call_agent` or `call_agent_batch`; add other tools with `.tool(…)`")]
    UnknownControl(String),
    /// Nothing would stop it if its model went on for ever.
    #[error("agent `{0}` has no ward that ends it; give it `max_turns`, a `timeout` or a budget")]
    NoEndingWard(String),
    /// A ward that must be at least 1 is 0.
    #[error("the ward `{0}` must be at least 1")]
    ZeroWard(&'static str),
    /// One of its tools has a bad name or schema.
    #[error(transparent)]
    InvalidTool(#[from] InvalidTool),
    /// Its output schema does not compile.
    #[error("the output schema is {0}")]
    InvalidSchema(#[from] InvalidSchema),
    /// Two tools share a name, or one has a name that the loop uses.
    #[error("the tool name `{0}` is taken; give the tool another")]
    ToolNameTaken(String),
    /// It is to ask about a tool that neither it nor a delegate has, which would leave the intended one unguarded.
    #[error("`require_approval` names `{name}`, which is no tool of this agent or its delegates; {hint}")]
    UnknownGuardedTool {
        /// The name that was given.
        name: String,
        /// What may have been meant.
        hint: String,
    },
    /// Two delegates share an id.
    #[error("two delegates have the id `{0}`; give one of them another")]
    DelegateIdTaken(String),
}

impl AgentBuilder {
    pub(crate) fn new(id: String) -> Self {
        Self {
            id,
            description: String::new(),
            system_message: None,
            model: None,
            tools: Vec::new(),
            controls: vec![controls::DONE.to_owned()],
            delegates: Vec::new(),
            default_child: None,
            wards: Wards::default(),
            output_schema: None,
            options: AgentOptions::default(),
            recipe: None,
        }
    }

    /// What it is for, as agents that delegate to it are told.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// The message that opens each of its requests.
    pub fn system_message(self, message: impl Into<String>) -> Self {
        Self { system_message: Some(message.into()).filter(|text| !text.is_empty()).map(Arc::from), ..self }
    }

    /// Its model.
    pub fn model(self, model: impl Into<ModelClient>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(PreparedTool::new(Arc::new(tool)));
        self
    }

    /// Lets it hand work to generic children, with `call_agent` and `call_agent_batch`.
    pub fn delegation(mut self) -> Self {
        self.controls.extend(controls::DELEGATION.map(str::to_owned));
        self
    }

    /// Lets it start children that work in the background, message them, wait for them and stop them. An agent that is
    /// such a child needs this too, to message its parent.
    pub fn teamwork(mut self) -> Self {
        self.controls.push(controls::SPAWN_AGENT.to_owned());
        Control::TEAM.into_iter().map(ControlTool::from).fold(self, Self::tool)
    }

    /// Replaces the tools that the loop itself carries out with exactly these: `done`, which it can't be
    /// built without, and either or both of `call_agent` and `call_agent_batch`.
    pub fn controls(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { controls: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Lets it delegate, and name `agent` when it does.
    pub fn delegate(mut self, agent: &Agent) -> Self {
        let (id, description) = (agent.id().to_owned(), agent.description().to_owned());
        self.delegates.push(Delegate { id, description, agent: Some(agent.clone()), is_specialist: false });
        self.delegation()
    }

    /// Lets it delegate, and gives the tasks that name no agent to `agent` and not to a generic child.
    pub fn default_child(self, agent: &Agent) -> Self {
        Self { default_child: Some(agent.clone()), ..self.delegation() }
    }

    /// Text that follows the system message, such as documents to answer from.
    pub fn context(mut self, text: impl Into<String>) -> Self {
        self.options.context = Some(text.into()).filter(|text| !text.is_empty()).map(Arc::from);
        self
    }

    /// How much a summoned entity keeps from one intent to the next: a number of messages, or a [`MemorySize`].
    pub fn memory_size(mut self, size: impl Into<MemorySize>) -> Self {
        self.options.memory_size = size.into();
        self
    }

    /// Makes calls of these tools wait for a person's yes, here and in everything below. `all` is every tool.
    pub fn require_approval(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.needs_approval.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Shows its model the results of these tools only once, as if they had declared themselves ephemeral.
    pub fn ephemeral_tools(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.ephemeral_tools.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Whether its result comes with a diff of the files that its tree changed. It does unless this says otherwise.
    pub fn track_file_changes(mut self, tracks: bool) -> Self {
        self.options.ignores_file_changes = !tracks;
        self
    }

    /// Has its model act through `medium`, and not by calling its tools in conversation.
    pub fn medium(mut self, medium: impl Medium) -> Self {
        self.options.medium = Some(Arc::new(medium));
        self
    }

    /// Folds the older turns whenever its history holds more than this many, and at least 1.
    pub fn max_turns_in_context(mut self, turns: impl Into<Option<u32>>) -> Self {
        self.options.max_turns_in_context = turns.into().map(|turns| turns.max(1));
        self
    }

    /// Has this model write the summaries when its history is folded, in place of its own.
    pub fn summariser(mut self, model: impl Into<ModelClient>) -> Self {
        self.options.summariser = Some(model.into());
        self
    }

    /// Sets the ward that refuses every tool which changes anything.
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.wards.read_only = is_read_only;
        self
    }

    /// Adds tools that are already prepared, such as a runtime's built-in ones.
    pub fn tools(mut self, tools: impl IntoIterator<Item = PreparedTool>) -> Self {
        self.tools.extend(tools.into_iter().map(Ok));
        self
    }

    /// Holds its answers to this JSON Schema. One that does not match goes back to the model, and the third fails the run.
    pub fn output_schema(self, schema: impl Into<Option<Value>>) -> Self {
        Self { output_schema: schema.into(), ..self }
    }

    /// Replaces all its wards. One of them must end it; see [`Wards::open_ended`].
    pub fn wards(self, wards: Wards) -> Self {
        Self { wards, ..self }
    }

    /// Sets the ward on model replies for one intent.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.wards.max_turns = turns;
        self
    }

    /// Sets the ward on levels of children below it.
    pub fn max_depth(mut self, levels: u32) -> Self {
        self.wards.max_depth = levels;
        self
    }

    /// Sets the ward on children in one `call_agent_batch`, or in neighbouring `call_agent` calls.
    pub fn max_batch_size(mut self, children: u32) -> Self {
        self.wards.max_batch_size = children;
        self
    }

    /// Sets the ward on children asked for by all the calls of one reply.
    pub fn max_child_calls_per_turn(mut self, children: u32) -> Self {
        self.wards.max_child_calls_per_turn = children;
        self
    }

    /// Sets the ward on children at work at the same time.
    pub fn max_concurrent_children(mut self, children: u32) -> Self {
        self.wards.max_concurrent_children = children;
        self
    }

    /// Makes `done` the only way for it to finish.
    pub fn require_done_tool(mut self) -> Self {
        self.wards.require_done_tool = true;
        self
    }

    /// Sets the ward on working time for one intent.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.wards.timeout = Some(timeout);
        self
    }

    /// Sets the wards on what each of its entities may spend, with everything below it.
    pub fn budget(mut self, budget: Budget) -> Self {
        (self.wards.max_total_tokens, self.wards.max_cost_usd) =
            (budget.max_total_tokens, budget.max_cost_usd);
        self
    }

    /// Gives it a declared agent's spawning tools, its delegates and specialists (id and description), its MCP
    /// servers' fingerprints, and its recipe.
    #[doc(hidden)]
    pub fn declared(
        mut self,
        delegation: Vec<&'static str>,
        [delegates, specialists]: [Vec<(String, String)>; 2],
        mcp_servers: Vec<String>,
        recipe: Value,
    ) -> Self {
        self.options.mcp_servers = mcp_servers;
        for (callees, is_specialist) in [(delegates, false), (specialists, true)] {
            self.delegates.extend(callees.into_iter().map(|(id, description)| Delegate {
                id,
                description,
                agent: None,
                is_specialist,
            }));
        }
        self.controls.extend(delegation.into_iter().map(str::to_owned));
        Self { recipe: Some(recipe), ..self }
    }

    /// Checks the description, and prepares the agent.
    pub fn build(self) -> Result<Agent, BuildError> {
        let Self {
            id,
            description,
            system_message,
            model,
            tools,
            controls: named,
            delegates,
            default_child,
            wards,
            output_schema,
            options,
            recipe,
        } = self;
        if id.trim().is_empty() {
            return Err(BuildError::NoId);
        }
        let Some(model) = model else { return Err(BuildError::NoModel(id)) };
        if !named.iter().any(|name| name == controls::DONE) {
            return Err(BuildError::NoDone(id));
        }
        let delegation = spawning_tools(named, &delegates)?;
        if wards.is_open_ended() {
            return Err(BuildError::NoEndingWard(id));
        }
        let counts = [
            ("max_turns", wards.max_turns),
            ("max_batch_size", wards.max_batch_size),
            ("max_concurrent_children", wards.max_concurrent_children),
            ("max_child_calls_per_turn", wards.max_child_calls_per_turn),
        ];
        if let Some((ward, _)) = counts.into_iter().find(|(_, count)| *count == 0) {
            return Err(BuildError::ZeroWard(ward));
        }
        let tools = tools.into_iter().collect::<Result<Vec<_>, _>>()?;
        let names = || tools.iter().map(|tool| tool.spec().name.as_str());
        if let Some(name) = names().find(|name| controls::is_reserved(name)).or_else(|| first_repeat(names()))
        {
            return Err(BuildError::ToolNameTaken(name.to_owned()));
        }
        if let Some(id) = first_repeat(
            delegates.iter().filter(|delegate| !delegate.is_specialist).map(|delegate| delegate.id.as_str()),
        ) {
            return Err(BuildError::DelegateIdTaken(id.to_owned()));
        }
        let id = id.into();
        let mut definition = Definition {
            id,
            description,
            system_message,
            model,
            tools,
            delegation,
            delegates,
            default_child,
            wards,
            output_schema: output_schema.map(Schema::of_answers).transpose()?,
            options,
            recipe,
        };
        // The config has checked a declared agent's.
        if definition.recipe.is_none() && !definition.options.needs_approval.is_empty() {
            definition.options.needs_approval = guarded_tools(&definition)?;
        }
        Ok(Agent::prepare(definition))
    }
}

/// The tools that need approval, with `all` spelt out.
fn guarded_tools(definition: &Definition) -> Result<Vec<String>, BuildError> {
    let (mut reachable, mut is_complete, mut agents) = (BTreeSet::new(), true, vec![definition]);
    while let Some(Definition { tools, delegation, delegates, default_child, .. }) = agents.pop() {
        reachable
            .extend(tools.iter().map(|tool| tool.spec().name.as_str()).chain(delegation.iter().copied()));
        agents
            .extend(delegates.iter().flat_map(|one| &one.agent).chain(default_child).map(Agent::definition));
        // A declared agent's delegates are prepared only when they are called.
        is_complete &= delegates.iter().all(|one| one.agent.is_some());
    }
    let mut guarded = Vec::new();
    for name in &definition.options.needs_approval {
        let is_known = reachable.iter().any(|tool| mcp::covers(std::slice::from_ref(name), tool));
        match (name == "all", is_complete) {
            (true, true) => guarded.extend(reachable.iter().copied().map(str::to_owned)),
            (false, false) => guarded.push(name.clone()),
            _ if is_known => guarded.push(name.clone()),
            _ => {
                return Err(BuildError::UnknownGuardedTool {
                    name: name.clone(),
                    hint: suggest(name, reachable),
                });
            }
        }
    }
    Ok(guarded)
}

/// The controls that spawn children, each once. A specialist's tool needs its specialist.
fn spawning_tools(named: Vec<String>, delegates: &[Delegate]) -> Result<Vec<&'static str>, BuildError> {
    let mut tools = Vec::new();
    for name in named.into_iter().filter(|name| name != controls::DONE) {
        let is_known = |tool: &&str| {
            *tool == controls::SPAWN_AGENT
                || controls::DELEGATION.contains(tool)
                || delegates.iter().any(|one| one.is_specialist && one.id == *tool)
        };
        let tool = controls::spawning(&name).filter(is_known).ok_or(BuildError::UnknownControl(name))?;
        if !tools.contains(&tool) {
            tools.push(tool);
        }
    }
    Ok(tools)
}

fn first_repeat<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name))
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("id", &self.id).finish_non_exhaustive()
    }
}
