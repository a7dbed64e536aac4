//! Every key of convoke.toml. A line here makes a key accepted, read and suggested.
//! convoke.schema.json describes it to editors.

use convoke_domain::{
    Listing, Media, MemorySize, Price, ProviderKind, Reasoning, Tier, ToolChoice, text::suggest,
};
use toml::Spanned;

use super::{
    AgentTable, ContextEntry, File, McpTable, ModelTable, ProviderTable, ToolTable, WardsTable,
    permission_keys::{SERVER_CONFINE, TOOL_CONFINE, confine},
    pipeline_keys::{PIPELINE, SPLIT, STEP},
    server_keys::SERVER,
    service_keys::{CLIENT, WEBHOOK},
    value::Value,
};
use crate::error::Result;

pub(super) type Key<T> = (&'static str, fn(&mut T, &Value<'_>) -> Result<()>);

/// One kind of table.
pub(super) struct Section<T: 'static> {
    /// Its heading, with `NAME` for an id. The top level has none.
    pub heading: &'static str,
    pub keys: &'static [Key<T>],
    /// The keys that it must have, each with an example of a value.
    pub required: &'static [(&'static str, &'static str)],
    /// What other tools call a key, and what it is called here. These are suggested, not accepted.
    pub synonyms: &'static [(&'static str, &'static str)],
}

impl<T> Section<T> {
    pub fn names(&self) -> Vec<&'static str> {
        self.keys.iter().map(|(name, _)| *name).collect()
    }
}

/// Each section's heading and keys.
pub fn outline() -> [(&'static str, Vec<&'static str>); 17] {
    [
        (TOP.heading, TOP.names()),
        (PROVIDER.heading, PROVIDER.names()),
        (SERVER.heading, SERVER.names()),
        (MODEL.heading, MODEL.names()),
        (PRICE.heading, PRICE.names()),
        (REASONING.heading, REASONING.names()),
        (AGENT.heading, AGENT.names()),
        (WARDS.heading, WARDS.names()),
        (MCP.heading, MCP.names()),
        (CLIENT.heading, CLIENT.names()),
        (WEBHOOK.heading, WEBHOOK.names()),
        (TOOL.heading, TOOL.names()),
        (TOOL_CONFINE.heading, TOOL_CONFINE.names()),
        (SERVER_CONFINE.heading, SERVER_CONFINE.names()),
        (PIPELINE.heading, PIPELINE.names()),
        (STEP.heading, STEP.names()),
        (SPLIT.heading, SPLIT.names()),
    ]
}

pub(super) const TOP: Section<File> = Section {
    heading: "",
    keys: &[
        ("default_model", |t, v| v.name().map(|x| t.default_model = Some(x))),
        ("allowed_directories", |t, v| v.names().map(|x| t.allowed_directories = Some(x))),
        ("agent_cache_size", |t, v| v.at_least(1).map(|x| t.agent_cache_size = Some(x))),
        ("mcp", |t, v| v.table(&MCP).map(|x| t.mcp = x)),
        ("mcp_servers", |t, v| v.tables(&SERVER).map(|x| t.mcp_servers = x)),
        ("providers", |t, v| v.tables(&PROVIDER).map(|x| t.providers = x)),
        ("models", |t, v| v.tables(&MODEL).map(|x| t.models = x)),
        ("agents", |t, v| v.tables(&AGENT).map(|x| t.agents = x)),
        ("tools", |t, v| v.tables(&TOOL).map(|x| t.tools = x)),
        ("pipelines", |t, v| v.tables(&PIPELINE).map(|x| t.pipelines = x)),
        ("clients", |t, v| v.tables(&CLIENT).map(|x| t.clients = x)),
        ("webhooks", |t, v| v.tables(&WEBHOOK).map(|x| t.webhooks = x)),
    ],
    required: &[],
    synonyms: &[("model", "default_model"), ("provider", "providers"), ("agent", "agents")],
};

const MCP: Section<McpTable> = Section {
    heading: "mcp",
    keys: &[
        ("enable_tools", |t, v| v.names().map(|x| t.enable_tools = x)),
        ("read_tools", |t, v| v.names().map(|x| t.read_tools = x)),
        ("max_batch_size", |t, v| v.at_least(1).map(|x| t.max_batch_size = Some(x))),
        ("max_concurrent_children", |t, v| v.at_least(1).map(|x| t.max_concurrent_children = Some(x))),
        ("tools_over_http", |t, v| v.flag().map(|x| t.tools_over_http = x)),
    ],
    required: &[],
    synonyms: &[("tools", "enable_tools")],
};

const KINDS: &[(&str, ProviderKind)] = &[
    ("openai", ProviderKind::OpenAi),
    ("openai-responses", ProviderKind::OpenAiResponses),
    ("azure", ProviderKind::Azure),
    ("openrouter", ProviderKind::OpenRouter),
    ("anthropic", ProviderKind::Anthropic),
    ("gemini", ProviderKind::Gemini),
    ("scripted", ProviderKind::Scripted),
];

const MEDIA: &[(&str, Media)] = &[("image", Media::Image), ("pdf", Media::Pdf)];
const TOOL_CHOICES: &[(&str, ToolChoice)] =
    &[("auto", ToolChoice::Auto), ("required", ToolChoice::Required), ("none", ToolChoice::None)];

const TIERS: &[(&str, Tier)] = &[("standard", Tier::Standard), ("flex", Tier::Flex), ("batch", Tier::Batch)];

const PROVIDER: Section<ProviderTable> = Section {
    heading: "providers.NAME",
    keys: &[
        ("kind", |t, v| v.one_of(KINDS).map(|x| t.kind = Some(x))),
        ("base_url", |t, v| v.base_url().map(|x| t.base_url = Some(x))),
        ("api_key_env", |t, v| v.variable().map(|x| t.api_key_env = Some(x))),
        ("requests_per_minute", |t, v| v.at_least(1).map(|x| t.limits.requests_per_minute = Some(x))),
        ("tokens_per_minute", |t, v| v.at_least(1).map(|x| t.limits.tokens_per_minute = Some(x))),
        ("max_concurrency", |t, v| v.at_least(1).map(|x| t.max_concurrency = Some(x))),
        ("max_retries", |t, v| v.at_least(0).map(|x| t.max_retries = Some(x))),
        ("outage_patience", |t, v| v.duration().map(|x| t.outage_patience = Some(x))),
        ("timeout", |t, v| v.duration().map(|x| t.timeout = Some(x))),
        ("fronts_openai", |t, v| v.flag().map(|x| t.fronts_openai = x)),
        ("prices", |t, v| catalogue(v).map(|x| t.prices = Some(x))),
        ("stall_timeout", |t, v| v.duration().map(|x| t.stall_timeout = Some(x))),
        ("batch_poll", |t, v| v.duration().map(|x| t.batch_poll = Some(x))),
        ("stream", |t, v| v.flag().map(|x| t.stream = Some(x))),
        ("extra_headers", |t, v| v.headers(Value::header_text).map(|x| t.extra_headers = x)),
        ("extra_headers_env", |t, v| v.headers(Value::variable).map(|x| t.extra_headers_env = x)),
        ("api_version", |t, v| v.name().map(|x| t.api_version = Some(x))),
    ],
    required: &[],
    synonyms: &[
        ("type", "kind"),
        ("api_base", "base_url"),
        ("endpoint", "base_url"),
        ("headers", "extra_headers"),
        ("rpm", "requests_per_minute"),
        ("tpm", "tokens_per_minute"),
    ],
};

const MODEL: Section<ModelTable> = Section {
    heading: "models.NAME",
    keys: &[
        ("provider", |t, v| v.name().map(|x| t.provider = x)),
        ("name", |t, v| v.name().map(|x| t.settings.name = x.into_inner())),
        ("temperature", |t, v| v.number().map(|x| t.settings.temperature = Some(x))),
        ("max_tokens", |t, v| v.at_least(1).map(|x| t.settings.max_tokens = Some(x))),
        ("context_window", |t, v| v.at_least(1).map(|x| t.settings.context_window = Some(x))),
        ("price", |t, v| v.table_over(Price::new(0.0, 0.0), &PRICE).map(|x| t.settings.price = Some(x))),
        ("requests_per_minute", |t, v| {
            v.at_least(1).map(|x| t.settings.limits.requests_per_minute = Some(x))
        }),
        ("tokens_per_minute", |t, v| v.at_least(1).map(|x| t.settings.limits.tokens_per_minute = Some(x))),
        ("tier", |t, v| v.one_of(TIERS).map(|x| t.settings.tier = x)),
        ("fallback", |t, v| v.names().map(|x| t.fallback = x)),
        ("tool_choice", |t, v| v.one_of(TOOL_CHOICES).map(|x| t.settings.tool_choice = Some(x))),
        ("reasoning", |t, v| reasoning(v).map(|x| t.settings.reasoning = Some(x))),
        ("structured_output", |t, v| v.flag().map(|x| t.settings.structured_output = Some(x))),
        ("accepts", |t, v| v.items(|item| item.one_of(MEDIA)).map(|x| t.settings.accepts = Some(x))),
        ("extra_body", |t, v| v.json_object().map(|x| t.settings.extra_body = x)),
    ],
    required: &[("provider", "\"openai\""), ("name", "\"what its provider calls it\"")],
    synonyms: &[("model", "name"), ("rpm", "requests_per_minute"), ("tpm", "tokens_per_minute")],
};

fn catalogue(value: &Value<'_>) -> Result<Option<&'static str>> {
    let name = value.text()?;
    let unknown = || {
        value.refuse("is not in the price catalogue", &suggest(name, Listing::providers().chain(["none"])))
    };
    if name == "none" { Ok(None) } else { Listing::provider_id(name).map(Some).ok_or_else(unknown) }
}

const PRICE: Section<Price> = Section {
    heading: "models.NAME.price",
    keys: &[
        ("input", |t, v| v.number().map(|x| t.input = x)),
        ("output", |t, v| v.number().map(|x| t.output = x)),
        ("cached_input", |t, v| v.number().map(|x| t.cached_input = Some(x))),
        ("cache_write", |t, v| v.number().map(|x| t.cache_write = Some(x))),
        ("batch_factor", |t, v| v.number().map(|x| t.batch_factor = Some(x))),
    ],
    required: &[("input", "0.10"), ("output", "0.40")],
    synonyms: &[("prompt", "input"), ("completion", "output")],
};

const REASONING: Section<Reasoning> = Section {
    heading: "models.NAME.reasoning",
    keys: &[
        ("effort", |t, v| effort(v).map(|x| t.effort = Some(x))),
        ("budget_tokens", |t, v| v.at_least(0).map(|x| t.budget_tokens = Some(x))),
    ],
    required: &[],
    synonyms: &[("level", "effort"), ("budget", "budget_tokens")],
};

/// A table, or an effort by itself.
fn reasoning(value: &Value<'_>) -> Result<Reasoning> {
    if value.text().is_err() {
        return value.table(&REASONING);
    }
    let mut reasoning = Reasoning::default();
    reasoning.effort = Some(effort(value)?);
    Ok(reasoning)
}

fn effort(value: &Value<'_>) -> Result<String> {
    let efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
    value.one_of(&efforts.map(|effort| (effort, effort))).map(str::to_owned)
}

const AGENT: Section<AgentTable> = Section {
    heading: "agents.NAME",
    keys: &[
        ("description", |t, v| v.name().map(|x| t.description = x.into_inner())),
        ("system_message", |t, v| v.text().map(|x| t.system_message = x.to_owned())),
        ("model", |t, v| v.name().map(|x| t.model = Some(x))),
        ("enable_tools", |t, v| v.names().map(|x| t.enable_tools = x)),
        ("disable_tools", |t, v| v.names().map(|x| t.disable_tools = x)),
        ("delegates", |t, v| v.names().map(|x| t.delegates = x)),
        ("name", |t, v| v.name().map(|x| t.name = Some(x))),
        ("context", |t, v| context(v).map(|x| t.context = x)),
        ("skills", |t, v| v.names().map(|x| t.skills = x)),
        ("medium", |t, v| v.one_of(&[("conversation", false), ("code", true)]).map(|x| t.writes_code = x)),
        ("max_turns_in_context", |t, v| v.at_least(1).map(|x| t.max_turns_in_context = Some(x))),
        ("ephemeral_tools", |t, v| v.names().map(|x| t.ephemeral_tools = x)),
        ("require_approval", |t, v| v.names().map(|x| t.require_approval = x)),
        ("memory_size", |t, v| memory_size(v).map(|x| t.memory_size = x)),
        ("track_file_changes", |t, v| v.flag().map(|x| t.track_file_changes = Some(x))),
        ("output_schema", |t, v| v.json_or_path().map(|x| t.output_schema = Some(x))),
        ("wards", |t, v| v.table(&WARDS).map(|x| t.wards = x)),
    ],
    required: &[("description", "\"What it is for.\""), ("system_message", "\"What it should do.\"")],
    synonyms: &[
        ("tools", "enable_tools"),
        ("prompt", "system_message"),
        ("system_prompt", "system_message"),
        ("instructions", "system_message"),
        ("limits", "wards"),
        ("schema", "output_schema"),
    ],
};

fn context(value: &Value<'_>) -> Result<ContextEntry> {
    match value.flag() {
        Ok(wanted) => Ok(if wanted { ContextEntry::Project } else { ContextEntry::None }),
        Err(_) => value.names().map(ContextEntry::Paths),
    }
}

fn memory_size(value: &Value<'_>) -> Result<MemorySize> {
    match value.flag() {
        Ok(false) => Ok(MemorySize::Stateless),
        Ok(true) => Err(value.refuse("can't be true", "write how many messages to keep, such as 100")),
        Err(_) => value.at_least::<u32>(0).map(MemorySize::from),
    }
}

const TOOL: Section<ToolTable> = Section {
    heading: "tools.NAME",
    keys: &[
        ("model", |t, v| v.name().map(|x| t.model = Some(x))),
        ("memory_size", |t, v| memory_size(v).map(|x| t.memory_size = Some(Spanned::new(v.key_span(), x)))),
        ("description", |t, v| v.name().map(|x| for_command(t, v).description = Some(x))),
        ("command", |t, v| v.command_line().map(|x| for_command(t, v).command = x)),
        ("parameters", |t, v| v.json_or_path().map(|x| for_command(t, v).parameters = Some(x))),
        ("timeout", |t, v| v.duration().map(|x| for_command(t, v).timeout = Some(x))),
        ("read_only", |t, v| {
            v.flag().map(|x| for_command(t, v).read_only = Some(Spanned::new(v.key_span(), x)))
        }),
        ("reads_content", |t, v| v.flag().map(|x| for_command(t, v).reads_content = x)),
        ("port", |t, v| v.at_least(1).map(|x| t.port = Some(Spanned::new(v.key_span(), x)))),
        ("confine", |t, v| confine(v).map(|x| for_program(t, v).confine = Some(x))),
        ("pass_env", |t, v| v.items(Value::variable).map(|x| for_program(t, v).pass_env = x)),
    ],
    required: &[],
    synonyms: &[
        ("schema", "parameters"),
        ("input_schema", "parameters"),
        ("args", "command"),
        ("run", "command"),
        ("sandbox", "confine"),
    ],
};

fn for_program<'t>(table: &'t mut ToolTable, key: &Value<'_>) -> &'t mut ToolTable {
    table.first_program_key.get_or_insert(key.key_span());
    table
}

fn for_command<'t>(table: &'t mut ToolTable, key: &Value<'_>) -> &'t mut ToolTable {
    table.first_command_key.get_or_insert(key.key_span());
    table
}

const WARDS: Section<WardsTable> = Section {
    heading: "agents.NAME.wards",
    keys: &[
        ("max_turns", |t, v| v.at_least(1).map(|x| t.wards.max_turns = x)),
        ("max_depth", |t, v| v.at_least(0).map(|x| t.wards.max_depth = x)),
        ("max_batch_size", |t, v| v.at_least(1).map(|x| t.wards.max_batch_size = x)),
        ("max_concurrent_children", |t, v| v.at_least(1).map(|x| t.wards.max_concurrent_children = x)),
        ("max_child_calls_per_turn", |t, v| v.at_least(1).map(|x| t.wards.max_child_calls_per_turn = x)),
        ("require_done_tool", |t, v| v.flag().map(|x| t.wards.require_done_tool = x)),
        ("read_only", |t, v| v.flag().map(|x| t.wards.read_only = x)),
        ("max_eval_ms", |t, v| v.at_least(1).map(|x| t.wards.max_eval_ms = x)),
        ("timeout", |t, v| v.duration().map(|x| t.wards.timeout = Some(x))),
        ("max_total_tokens", |t, v| v.at_least(1).map(|x| t.wards.max_total_tokens = Some(x))),
        ("max_cost_usd", |t, v| {
            t.max_cost_at = Some(v.key_span());
            v.dollars().map(|x| t.wards.max_cost_usd = Some(x))
        }),
    ],
    required: &[],
    synonyms: &[("max_steps", "max_turns"), ("max_iterations", "max_turns"), ("budget", "max_cost_usd")],
};
