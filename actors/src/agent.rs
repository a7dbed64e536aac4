//! An agent: the immutable value that entities are made from.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use convoke_domain::{
    Backends, Content, Fingerprint, Identity, MemorySize, Message, Prompt, RunId, Schema, Spend, ToolSpec,
    ToolSpecs, Wards, controls, machine::ToolRule,
};
use convoke_providers::ModelClient;
use convoke_tools::{FILE_READER, Medium, PreparedTool, ToolTraits};
use serde_json::Value;

use crate::AgentBuilder;

const GENERIC_ID: &str = "helper";
const GENERIC_SYSTEM_MESSAGE: &str = "You have been given one task. Do it, and answer with the result.";

/// A model, an identity, tools and wards. Cheap to clone, and reusable for any number of intents.
#[derive(Clone)]
pub struct Agent(Arc<Prepared>);

/// An agent as its builder describes it.
#[derive(Clone)]
pub(crate) struct Definition {
    pub id: Arc<str>,
    pub description: String,
    pub system_message: Option<Arc<str>>,
    pub model: ModelClient,
    pub tools: Vec<PreparedTool>,
    /// Which of the delegation tools it has.
    pub delegation: Vec<&'static str>,
    pub delegates: Vec<Delegate>,
    /// Replaces the generic child.
    pub default_child: Option<Agent>,
    pub wards: Wards,
    pub output_schema: Option<Schema>,
    pub options: AgentOptions,
    pub recipe: Option<Value>,
}

/// The parts of a definition that all have defaults, and that the builder has nothing to check in.
#[derive(Clone, Debug, Default)]
pub(crate) struct AgentOptions {
    pub context: Option<Arc<str>>,
    pub memory_size: MemorySize,
    pub needs_approval: Vec<String>,
    pub ephemeral_tools: Vec<String>,
    pub ignores_file_changes: bool,
    pub medium: Option<Arc<dyn Medium>>,
    pub max_turns_in_context: Option<u32>,
    /// Writes the summaries for folding, in place of the agent's own model.
    pub summariser: Option<ModelClient>,
    /// A fingerprint of the command or address of each MCP server that its tools come from.
    pub mcp_servers: Vec<String>,
}

/// An agent that another may call by name.
#[derive(Clone)]
pub(crate) struct Delegate {
    pub id: String,
    pub description: String,
    /// `None` for one that is looked up when it is called, which lets agents call each other.
    pub agent: Option<Agent>,
    /// Whether it is reached through a tool of its own, and not by `call_agent`.
    pub is_specialist: bool,
}

/// The tools on offer, as the model and the loop each need them.
pub(crate) struct Toolset {
    pub specs: ToolSpecs,
    /// The same, as the agent's identity has them.
    defined: Arc<[ToolSpec]>,
    pub rules: Arc<[ToolRule]>,
    /// With a medium: the name of its tool, and the tools that it may call.
    pub medium: Option<Arc<str>>,
    pub functions: Vec<ToolSpec>,
    /// The size of `specs`.
    pub bytes: usize,
}

struct Prepared {
    definition: Definition,
    whole_toolset: Toolset,
    /// For an entity that has no depth left to delegate in.
    leaf_toolset: Toolset,
    identity: Arc<Identity>,
    fingerprint: Fingerprint,
    generic_child: OnceLock<Agent>,
    /// The system message and the context together.
    opening: Option<Arc<str>>,
}

impl Agent {
    /// Begins to describe an agent. `id` names it in traces, in the loom, and to agents that delegate to it.
    pub fn builder(id: impl Into<String>) -> AgentBuilder {
        AgentBuilder::new(id.into())
    }

    /// What it is called.
    pub fn id(&self) -> &str {
        &self.definition().id
    }

    /// What it is for.
    pub fn description(&self) -> &str {
        &self.definition().description
    }

    /// Its model.
    pub fn model(&self) -> &ModelClient {
        &self.definition().model
    }

    /// The same agent on another model. It counts as one that was built in code.
    #[must_use]
    pub fn with_model(&self, model: impl Into<ModelClient>) -> Self {
        Self::prepare(Definition { model: model.into(), recipe: None, ..self.definition().clone() })
    }

    /// The model that writes the summaries when its history is folded.
    pub fn summariser(&self) -> &ModelClient {
        self.definition().options.summariser.as_ref().unwrap_or(self.model())
    }

    /// Its limits.
    pub fn wards(&self) -> Wards {
        self.definition().wards
    }

    /// Its tools as its model sees them: `done` and the rest, or its medium's one.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.toolset(&self.wards()).specs
    }

    /// The tools that it runs, without those that the runtime answers itself.
    pub fn prepared_tools(&self) -> &[PreparedTool] {
        &self.definition().tools
    }

    /// How much its entities keep from one intent to the next.
    pub fn memory_size(&self) -> MemorySize {
        self.definition().options.memory_size
    }

    /// What its entities are given to read before their first intent.
    pub fn context(&self) -> Option<&Arc<str>> {
        self.definition().options.context.as_ref()
    }

    /// The JSON Schema that its answers must match.
    pub fn output_schema(&self) -> Option<&Value> {
        self.definition().output_schema.as_ref().map(Schema::as_json)
    }

    /// What opens a request of an entity that began with `context`, which may since have been read again.
    pub(crate) fn opening(&self, context: Option<&Arc<str>>) -> Option<Arc<str>> {
        if context == self.context() {
            self.0.opening.clone()
        } else {
            opening(&self.definition().system_message, context)
        }
    }

    #[doc(hidden)]
    pub fn identity(&self) -> (Fingerprint, &Arc<Identity>) {
        (self.0.fingerprint, &self.0.identity)
    }

    /// What a budget must have room for if a fresh entity is to make its first call about `intent`.
    pub fn first_bound(&self, intent: &str) -> Spend {
        let mut prompt = Prompt::new(RunId::generate(), vec![Message::User(Content::parse(intent))]);
        (prompt.system, prompt.tools) =
            (self.opening(self.context()), self.toolset(&self.wards()).specs.clone());
        self.model().bound_of(&prompt)
    }

    pub(crate) fn prepare(definition: Definition) -> Self {
        let (whole_toolset, leaf_toolset) =
            (Toolset::new(&definition, &definition.delegation), Toolset::new(&definition, &[]));
        let identity = Identity {
            agent: definition.id.to_string(),
            system_message: definition.system_message.clone(),
            context: definition.options.context.clone(),
            model: definition.model.identity(),
            tools: if definition.wards.max_depth > 0 { &whole_toolset } else { &leaf_toolset }
                .defined
                .clone(),
            commands: definition
                .tools
                .iter()
                .filter_map(|tool| Some(tool.implementation()?.to_string()))
                .collect(),
            delegates: definition.delegates.iter().map(|delegate| delegate.id.clone()).collect(),
            backends: Some(backends(&definition)),
            recipe: definition.recipe.clone(),
        };
        Self(Arc::new(Prepared {
            fingerprint: Fingerprint::of(&identity),
            identity: Arc::new(identity),
            opening: opening(&definition.system_message, definition.options.context.as_ref()),
            definition,
            whole_toolset,
            leaf_toolset,
            generic_child: OnceLock::new(),
        }))
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.0.definition
    }

    pub(crate) fn toolset(&self, wards: &Wards) -> &Toolset {
        if wards.max_depth > 0 { &self.0.whole_toolset } else { &self.0.leaf_toolset }
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&PreparedTool> {
        self.definition().tools.iter().find(|tool| tool.spec().name == name)
    }

    /// This agent's model and tools, under a neutral system message.
    pub(crate) fn generic_child(&self) -> &Self {
        self.0.generic_child.get_or_init(|| {
            Self::prepare(Definition {
                id: GENERIC_ID.into(),
                description: String::new(),
                system_message: Some(GENERIC_SYSTEM_MESSAGE.into()),
                output_schema: None,
                options: AgentOptions { context: None, ..self.definition().options.clone() },
                ..self.definition().clone()
            })
        })
    }

    /// This agent with those of `tools` too whose names it does not have.
    #[doc(hidden)]
    pub fn with_tools(&self, tools: &[PreparedTool]) -> Self {
        let mut definition = self.definition().clone();
        for tool in tools {
            if definition.tools.iter().all(|known| known.spec().name != tool.spec().name) {
                definition.tools.push(tool.clone());
            }
        }
        Self::prepare(definition)
    }

    /// This agent with only those of its tools that are in `names`.
    pub(crate) fn narrowed(&self, names: &[String]) -> Self {
        let is_named = |name: &str| names.iter().any(|named| named == name);
        let mut definition = self.definition().clone();
        definition.tools.retain(|tool| is_named(&tool.spec().name));
        definition.delegation.retain(|name| is_named(name));
        Self::prepare(definition)
    }
}

fn backends(definition: &Definition) -> Backends {
    let mut backends = Backends::default();
    backends.model_server = definition.model.server().to_string();
    backends.mcp_servers.clone_from(&definition.options.mcp_servers);
    backends.refuses_changes =
        definition.wards.read_only && definition.tools.iter().any(|tool| !tool.traits().read_only);
    backends
}

/// One message and not two, since some chat templates take only one system message.
fn opening(system_message: &Option<Arc<str>>, context: Option<&Arc<str>>) -> Option<Arc<str>> {
    match (system_message, context) {
        (Some(message), Some(context)) => Some(format!("{message}\n\n{context}").into()),
        (message, context) => message.as_ref().or(context).cloned(),
    }
}

impl Toolset {
    fn new(definition: &Definition, delegation: &[&str]) -> Self {
        let delegates: Vec<_> = definition
            .delegates
            .iter()
            .filter(|one| !one.is_specialist)
            .map(|one| (&*one.id, &*one.description))
            .collect();
        let mut tools: Vec<_> =
            definition.tools.iter().map(|tool| (tool.spec().clone(), tool.traits())).collect();
        // Children are held to the same wards, so spawning them changes nothing in itself.
        let mut add = |spec| tools.push((spec, ToolTraits::new().read_only()));
        if delegation.contains(&controls::CALL_AGENT) {
            add(controls::call_agent(&delegates));
        }
        if delegation.contains(&controls::CALL_AGENT_BATCH) {
            add(controls::call_agent_batch(&delegates));
        }
        if delegation.contains(&controls::SPAWN_AGENT) {
            add(controls::spawn_agent(&delegates));
        }
        for specialist in
            definition.delegates.iter().filter(|one| one.is_specialist && delegation.contains(&&*one.id))
        {
            add(controls::specialist(&specialist.id, &specialist.description));
        }
        let medium = definition.options.medium.as_ref();
        // A medium gets its children's results whole.
        if !delegation.is_empty() && medium.is_none() {
            add(controls::read_result());
        }
        let rule = |(spec, traits): &(ToolSpec, ToolTraits)| ToolRule {
            name: spec.name.clone(),
            repeatable: traits.repeatable,
            read_only: traits.read_only,
            control: traits.control,
            ephemeral: traits.ephemeral
                || convoke_domain::mcp::covers(&definition.options.ephemeral_tools, &spec.name),
        };
        let rules = tools.iter().map(rule).collect();
        let done = controls::done(definition.output_schema.as_ref());
        let all: Vec<_> = std::iter::once(done).chain(tools.into_iter().map(|(spec, _)| spec)).collect();
        let identified: Vec<_> = all.iter().cloned().map(convoke_tools::as_identified).collect();
        let defined = medium.map(|medium| vec![medium.tool(&identified)]).unwrap_or(identified)[..].into();
        let (medium, specs, functions) = match medium.map(|medium| medium.tool(&all)) {
            Some(tool) => (Some(tool.name.as_str().into()), vec![tool], all),
            None => (None, all, Vec::new()),
        };
        let is_reader = |tool: &PreparedTool| tool.spec().name == FILE_READER && tool.traits().reads_content;
        let specs = match definition.tools.iter().any(is_reader) {
            true => specs.into_iter().map(controls::with_attachments).collect(),
            false => specs,
        };
        Self {
            defined,
            bytes: serde_json::json!(specs).to_string().len(),
            specs: specs.into_iter().collect(),
            rules,
            medium,
            functions,
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("id", &self.id())
            .field("model", &self.model().settings().name)
            .finish_non_exhaustive()
    }
}
