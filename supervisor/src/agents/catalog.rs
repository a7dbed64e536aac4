//! Declared agents, prepared when first used and kept in an LRU cache.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Once},
};

use async_trait::async_trait;
use convoke_actors::{Agent, AgentResolver, ResolveError};
use convoke_config::{AgentConfig, Config, ContextSource};
use convoke_domain::{Identity, Price, Tier, Wards, controls, mcp};
use convoke_providers::{ModelClient, Providers};
use convoke_tools::{Briefing, FILE_READER, PreparedTool, Registry, SkillReader, Skills, Sources};
use futures::future::BoxFuture;
use moka::{future::Cache, policy::EvictionPolicy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Lookups, McpClients, paths, sandbox};
use crate::Error;

/// Which declared agent to use, and what to change about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AgentChoice {
    /// Its id. It may be left out when only one agent is configured, or none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// A model id or `PROVIDER/NAME`, for this agent and for those of its delegates that name no model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// In place of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_message: Option<String>,
    /// The price of its model, in place of any in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// The cap on each reply, its delegates' too, in place of any in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    /// How its calls are bought, its delegates' too, in place of any tier in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    /// A JSON Schema for its answers, in place of any in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
}

impl From<&str> for AgentChoice {
    fn from(id: &str) -> Self {
        Self { id: Some(id.to_owned()), ..Self::default() }
    }
}

impl From<&String> for AgentChoice {
    fn from(id: &String) -> Self {
        id.as_str().into()
    }
}

/// The agent's id and overrides, with defaults resolved. The loom keeps it, so that a resumed run gets the same agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentSelection {
    id: String,
    model: Option<String>,
    system_message: Option<String>,
    output_schema: Option<Value>,
    /// What its delegates take over.
    default_model: Option<String>,
    price: Option<(String, Price)>,
    /// For its model, and for each of its delegates'.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier: Option<Tier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<Confidence>,
    /// For the built-in lead of a client's tasks: the agents that those name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    dispatches_to: BTreeSet<String>,
    /// Where its tools work, if that is an editor's folder and not the config's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// What a client's task narrowed it to, in a loom of format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    wards: Option<Wards>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<String>>,
}

/// How a model is asked, so that its answers show how sure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Confidence {
    /// For the log-probabilities of its tokens.
    Logprobs,
    /// At its provider's own temperature, so that repeated answers can differ.
    Votes,
}

impl AgentSelection {
    /// The recipe of a declared agent.
    pub(crate) fn of(identity: &Identity) -> Option<Self> {
        Self::deserialize(identity.recipe.as_ref()?).ok()
    }

    pub(crate) fn dispatcher(dispatches_to: BTreeSet<String>) -> Self {
        Self { id: controls::CALL_AGENT_BATCH.to_owned(), dispatches_to, ..Self::default() }
    }

    /// As if `model` had been chosen with the agent.
    pub(crate) fn with_model(self, model: String) -> Self {
        Self { default_model: Some(model.clone()), model: Some(model), ..self }
    }

    /// With `tier` as its tier, if that is set.
    pub(crate) fn with_tier(self, tier: Option<Tier>) -> Self {
        Self { tier: tier.or(self.tier), ..self }
    }

    /// With `max_tokens` as its cap, if that is set.
    pub(crate) fn with_max_tokens(self, max_tokens: Option<u32>) -> Self {
        Self { max_tokens: max_tokens.or(self.max_tokens), ..self }
    }

    fn model_of<'a>(&'a self, declared: &'a AgentConfig) -> Option<&'a str> {
        self.model.as_deref().or(declared.model.as_deref()).or(self.default_model.as_deref())
    }

    fn narrow(&self, declared: &AgentConfig) -> AgentConfig {
        let mut narrowed = declared.clone();
        narrowed.wards = self.wards.map_or(declared.wards, |wards| declared.wards.tighten(wards));
        if let Some(kept) = &self.tools {
            narrowed.tools.retain(|name| kept.contains(name));
            let of_servers = kept.iter().filter(|name| mcp::covers(&declared.tools, name));
            narrowed.tools.extend(of_servers.filter(|name| !declared.tools.contains(name)).cloned());
        }
        narrowed
    }

    fn key(&self) -> String {
        let is_plain = *self == Self { id: self.id.clone(), ..Self::default() };
        if is_plain { self.id.clone() } else { json!(self).to_string() }
    }
}

pub(crate) struct Catalog {
    pub config: Config,
    pub providers: Providers,
    /// Whether its models are only looked at, and so need no key.
    pub is_keyless: bool,
    pub tools: Registry,
    pub sources: Arc<Sources>,
    pub servers: Arc<McpClients>,
    /// An agent's id, and the tools that a client has brought for it.
    pub brought: Option<(String, Vec<PreparedTool>)>,
    pub briefing: Briefing,
    skills: SkillReader,
    pub lookups: Lookups,
    prepared: Cache<String, Agent>,
    key_warning: Once,
}

impl Catalog {
    pub(crate) fn new(
        config: Config,
        providers: Providers,
        (tools, sources, skills): (Registry, Sources, SkillReader),
        servers: McpClients,
        briefing: Briefing,
        capacity: u64,
    ) -> Self {
        // The default policy may turn the newest entry away.
        let prepared = Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru()).build();
        Self {
            servers: Arc::new(servers),
            sources: Arc::new(sources),
            brought: None,
            config,
            providers,
            is_keyless: false,
            tools,
            briefing,
            skills,
            lookups: Lookups::default(),
            prepared,
            key_warning: Once::new(),
        }
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.prepared.policy().max_capacity().unwrap_or_default()
    }

    pub(crate) async fn choose(&self, choice: AgentChoice) -> Result<Agent, Error> {
        let AgentChoice { id, model, system_message, price, max_tokens, tier, output_schema } = choice;
        let declared = self.config.choose_agent(id.as_deref())?;
        let price = match price {
            Some(price) => Some((
                self.config.model_without_key(model.as_deref().or(declared.model.as_deref()))?.id,
                price,
            )),
            None => None,
        };
        self.get_or_prepare(AgentSelection {
            id: declared.id.clone(),
            default_model: model.clone(),
            model,
            system_message,
            output_schema,
            price,
            max_tokens,
            tier,
            ..AgentSelection::default()
        })
        .await
    }

    pub(crate) async fn get_or_prepare(&self, recipe: AgentSelection) -> Result<Agent, Error> {
        if let Some(agent) = self.prepared.get(&recipe.key()).await {
            self.lookups.count(true);
            return Ok(agent);
        }
        self.prepare_once(recipe).await
    }

    fn prepare_once(&self, recipe: AgentSelection) -> BoxFuture<'_, Result<Agent, Error>> {
        Box::pin(async move {
            let entry = self.prepared.entry(recipe.key()).or_try_insert_with(async {
                match recipe.dispatches_to.first() {
                    Some(first) => self.dispatcher(&recipe, self.config.agent(first)?),
                    None => {
                        self.prepare(&recipe, self.context(&recipe).await?, self.skills(&recipe).await?).await
                    }
                }
            });
            let entry = entry.await.map_err(Arc::unwrap_or_clone)?;
            self.lookups.count(!entry.is_fresh());
            if entry.is_fresh() {
                // Until moka has taken an entry in, its uses don't count and nothing is evicted for it.
                self.prepared.run_pending_tasks().await;
            }
            Ok(entry.into_value())
        })
    }

    /// `agent` on the model `reference`, in the tier that was chosen for it if that model has it.
    pub(crate) async fn with_confidence(
        &self,
        agent: &Agent,
        reference: &str,
        confidence: Confidence,
    ) -> Result<Agent, Error> {
        let model = self.model(Some(reference), &AgentSelection::default())?;
        let declared = AgentSelection::of(agent.identity().1);
        let recipe = declared.clone().unwrap_or_default().with_model(reference.to_owned());
        let tier = recipe.tier.filter(|&tier| model.offers(tier));
        let recipe = AgentSelection { confidence: Some(confidence), tier, ..recipe };
        match declared {
            Some(_) => self.get_or_prepare(recipe).await,
            None => Ok(agent.with_model(self.model(Some(reference), &recipe)?)),
        }
    }

    /// The model `reference`, with the price and the cap that `recipe` gives it.
    pub(crate) fn model(
        &self,
        reference: Option<&str>,
        recipe: &AgentSelection,
    ) -> Result<ModelClient, Error> {
        let (model, fallbacks) = self.model_alone(reference, recipe)?;
        let fallbacks = fallbacks.iter().map(|spare| Ok(self.model_alone(Some(spare), recipe)?.0));
        Ok(model.with_fallbacks(fallbacks.collect::<Result<Vec<_>, Error>>()?))
    }

    /// The model that `choice` names, or else the default one, with its price, cap and tier.
    pub(crate) fn chosen_model(&self, choice: &AgentChoice) -> Result<ModelClient, Error> {
        let AgentChoice { model, price, max_tokens, tier, .. } = choice.clone();
        let price = Some(self.config.model_without_key(model.as_deref())?.id).zip(price);
        self.model(model.as_deref(), &AgentSelection { price, max_tokens, tier, ..AgentSelection::default() })
    }

    /// A model without its fallbacks, and the references to those.
    fn model_alone(
        &self,
        reference: Option<&str>,
        recipe: &AgentSelection,
    ) -> Result<(ModelClient, Vec<String>), Error> {
        let find = if self.is_keyless { Config::model_without_key } else { Config::model };
        let mut model = find(&self.config, reference)?;
        if let Some(warning) = &model.warning {
            self.key_warning.call_once(|| tracing::warn!("{warning}"));
        }
        if let Some((_, price)) = recipe.price.as_ref().filter(|(priced, _)| *priced == model.id) {
            model.settings.price = Some(*price);
        }
        model.settings.max_tokens = recipe.max_tokens.or(model.settings.max_tokens);
        model.settings.tier = recipe.tier.unwrap_or(model.settings.tier);
        model.settings.logprobs = recipe.confidence == Some(Confidence::Logprobs);
        model.settings.temperature.take_if(|_| recipe.confidence == Some(Confidence::Votes));
        Ok((self.providers.client(&model.provider, &model.settings)?, model.fallback))
    }

    /// The ids of the agents that are prepared now.
    pub(crate) async fn cached(&self) -> Vec<String> {
        self.prepared.run_pending_tasks().await;
        self.prepared.iter().map(|(_, agent)| agent.id().to_owned()).collect()
    }

    /// `agent` as its context files and its skills are now. One that was built in code stays as it is.
    pub(crate) fn refreshed<'a>(&'a self, agent: &'a Agent) -> BoxFuture<'a, Result<Agent, Error>> {
        Box::pin(async move {
            let recipe = AgentSelection::of(agent.identity().1).filter(|recipe| {
                self.config.agent(&recipe.id).is_ok_and(|declared| {
                    declared.context != ContextSource::None || !declared.skills.is_empty()
                })
            });
            let Some(recipe) = recipe else { return Ok(agent.clone()) };
            let (context, skills) = (self.context(&recipe).await?, self.skills(&recipe).await?);
            let is_current = |agent: &Agent| {
                let had = agent.prepared_tools().iter().find(|tool| tool.spec().name == controls::SKILL);
                let has = skills.as_ref().map(|skills| &skills.tool);
                agent.context().map_or("", |text| text) == context
                    && had.and_then(PreparedTool::implementation)
                        == has.and_then(PreparedTool::implementation)
            };
            let mut known =
                [Some(agent.clone()), self.prepared.get(&recipe.key()).await].into_iter().flatten();
            let current = match known.find(is_current) {
                Some(current) => current,
                None => self.prepare(&recipe, context, skills).await?,
            };
            self.prepared.insert(recipe.key(), current.clone()).await;
            Ok(current)
        })
    }

    async fn context(&self, recipe: &AgentSelection) -> Result<String, Error> {
        Ok(match &self.config.agent(&recipe.id)?.context {
            ContextSource::None => String::new(),
            ContextSource::Project => self.briefing.of_project(&recipe.id).await?,
            ContextSource::Paths(paths) => {
                self.briefing
                    .of_files(&recipe.id, &paths::moved(paths, &self.config, &self.briefing.base))
                    .await?
            }
        })
    }

    async fn skills(&self, recipe: &AgentSelection) -> Result<Option<Skills>, Error> {
        let folders = paths::moved(&self.config.agent(&recipe.id)?.skills, &self.config, &self.briefing.base);
        Ok(self.skills.read(&recipe.id, &folders).await?)
    }

    /// An agent that only hands tasks on, and limits nothing but how many run at once. The model of `any` is never called.
    fn dispatcher(&self, recipe: &AgentSelection, any: &AgentConfig) -> Result<Agent, Error> {
        let mut wards = Wards::default();
        (wards.max_turns, wards.max_depth, wards.max_eval_ms) = (u32::MAX - 1, u32::MAX, u32::MAX);
        (wards.max_batch_size, wards.max_child_calls_per_turn) = (u32::MAX, u32::MAX);
        wards.max_concurrent_children = self.config.mcp().max_concurrent_children;
        let delegates = recipe.dispatches_to.iter().map(|id| (id.clone(), String::new())).collect();
        let lead = Agent::builder(&recipe.id).model(self.model(any.model.as_deref(), recipe)?).wards(wards);
        // It calls no tool. With this one, its client's tasks may attach the project's files.
        let lead = lead.tools(self.tools.get(FILE_READER).cloned());
        Ok(lead
            .declared(vec![controls::CALL_AGENT_BATCH], [delegates, Vec::new()], Vec::new(), json!(recipe))
            .build()?)
    }

    async fn prepare(
        &self,
        recipe: &AgentSelection,
        context: String,
        skills: Option<Skills>,
    ) -> Result<Agent, Error> {
        let declared = &recipe.narrow(self.config.agent(&recipe.id)?);
        let delegation = declared.tools.iter().filter_map(|name| controls::spawning(name));
        let described = |id: &String| Ok((id.clone(), self.config.agent(id)?.description.clone()));
        let delegates = declared.delegates.iter().map(described).collect::<Result<_, Error>>()?;
        let specialists = declared.tools.iter().filter(|name| controls::SPECIALISTS.contains(&name.as_str()));
        let specialists = specialists.map(described).collect::<Result<_, Error>>()?;
        let model = self.model(recipe.model_of(declared), recipe)?;
        let served = self.servers.tools_of(declared, &self.config).await?;
        let mcp_servers = McpClients::fingerprints(&served, &self.config);
        let tools = declared.tools.iter().filter_map(|name| self.tools.get(name).cloned());
        let tools = match skills {
            Some(skills) => skills.among(tools),
            None => tools.collect(),
        };
        let agent = sandbox::equip(Agent::builder(&declared.id), declared)?
            .description(&declared.description)
            .system_message(
                recipe.system_message.as_deref().or(declared.system_message.as_deref()).unwrap_or_default(),
            )
            .model(model)
            .wards(declared.wards)
            .output_schema(recipe.output_schema.clone().or_else(|| declared.output_schema.clone()))
            .context(context)
            .memory_size(declared.memory_size)
            .max_turns_in_context(declared.max_turns_in_context)
            .require_approval(&declared.require_approval)
            .ephemeral_tools(&declared.ephemeral_tools)
            .track_file_changes(declared.track_file_changes)
            .tools(tools)
            .tools(served)
            .declared(delegation.collect(), [delegates, specialists], mcp_servers, json!(recipe))
            .build()?;
        let brought = self.brought.as_ref().filter(|(id, _)| *id == declared.id);
        Ok(brought.map_or_else(|| agent.clone(), |(_, tools)| agent.with_tools(tools)))
    }
}

#[async_trait]
impl AgentResolver for Catalog {
    async fn delegate(&self, id: &str, caller: &Agent) -> Result<Agent, ResolveError> {
        let callers = AgentSelection::of(caller.identity().1).unwrap_or_default();
        // A specialist with no model of its own uses its caller's.
        let default_model = match controls::SPECIALISTS.contains(&id) {
            true => callers.model_of(self.config.agent(&callers.id).map_err(Error::from)?).map(str::to_owned),
            false => callers.default_model,
        };
        let AgentSelection { price, max_tokens, tier, .. } = callers;
        Ok(self
            .get_or_prepare(AgentSelection {
                id: id.to_owned(),
                default_model,
                price,
                max_tokens,
                tier,
                ..AgentSelection::default()
            })
            .await?)
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("config", &self.config.path()).finish_non_exhaustive()
    }
}
