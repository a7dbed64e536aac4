//! convoke.toml as it is written: each key is known and each value sound, but names are not yet followed.

mod keys;
mod permission_keys;
mod pipeline_keys;
mod server_keys;
mod service_keys;
mod unknown;
mod value;

use std::time::Duration;

use convoke_domain::{MemorySize, ModelSettings, Permissions, ProviderKind, RateLimits, Wards};
use toml::{Spanned, de::DeValue};

use crate::{
    error::Result,
    servers::ServerTable,
    source::{Source, Span},
};
pub use keys::outline;
pub(crate) use pipeline_keys::{PipelineTable, SplitTable, StepTable};
pub(crate) use service_keys::{ClientTable, WebhookTable};
use value::Value;

/// Text, and where it was written.
pub(crate) type Text = Spanned<String>;

/// The tables under one heading, such as `[agents.*]`, each with its id, in the file's order.
pub(crate) type Tables<T> = Vec<(Text, T)>;

#[derive(Debug, Default)]
pub(crate) struct File {
    pub default_model: Option<Text>,
    pub allowed_directories: Option<Vec<Text>>,
    pub agent_cache_size: Option<u64>,
    pub mcp: McpTable,
    pub mcp_servers: Tables<ServerTable>,
    pub providers: Tables<ProviderTable>,
    pub models: Tables<ModelTable>,
    pub agents: Tables<AgentTable>,
    pub tools: Tables<ToolTable>,
    pub pipelines: Tables<PipelineTable>,
    pub clients: Tables<ClientTable>,
    pub webhooks: Tables<WebhookTable>,
}

#[derive(Debug, Default)]
pub(crate) struct McpTable {
    pub enable_tools: Vec<Text>,
    pub read_tools: Vec<Text>,
    pub max_batch_size: Option<u32>,
    pub max_concurrent_children: Option<u32>,
    pub tools_over_http: bool,
}

#[derive(Debug, Default)]
pub(crate) struct ProviderTable {
    pub kind: Option<ProviderKind>,
    pub base_url: Option<Text>,
    pub api_key_env: Option<Text>,
    pub limits: RateLimits,
    pub max_concurrency: Option<u32>,
    pub max_retries: Option<u32>,
    pub outage_patience: Option<Duration>,
    pub timeout: Option<Duration>,
    pub fronts_openai: bool,
    /// Whose prices apply: a provider in the catalogue, or nobody's.
    pub prices: Option<Option<&'static str>>,
    pub stall_timeout: Option<Duration>,
    pub batch_poll: Option<Duration>,
    pub stream: Option<bool>,
    pub extra_headers: Vec<(String, Text)>,
    /// Each header, and the variable that holds its value.
    pub extra_headers_env: Vec<(String, Text)>,
    pub api_version: Option<Text>,
}

#[derive(Debug)]
pub(crate) struct ModelTable {
    pub provider: Text,
    pub settings: ModelSettings,
    pub fallback: Vec<Text>,
}

impl Default for ModelTable {
    fn default() -> Self {
        Self {
            provider: Spanned::new(0..0, String::new()),
            settings: ModelSettings::new(""),
            fallback: Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct AgentTable {
    pub description: String,
    pub system_message: String,
    pub model: Option<Text>,
    pub enable_tools: Vec<Text>,
    pub disable_tools: Vec<Text>,
    pub delegates: Vec<Text>,
    pub name: Option<Text>,
    pub context: ContextEntry,
    pub skills: Vec<Text>,
    pub require_approval: Vec<Text>,
    pub ephemeral_tools: Vec<Text>,
    pub writes_code: bool,
    pub max_turns_in_context: Option<u32>,
    pub memory_size: MemorySize,
    pub track_file_changes: Option<bool>,
    /// A schema, or the path of its file as a string.
    pub output_schema: Option<Spanned<serde_json::Value>>,
    pub wards: WardsTable,
}

#[derive(Debug, Default)]
pub(crate) enum ContextEntry {
    #[default]
    None,
    Project,
    Paths(Vec<Text>),
}

/// The settings of one tool.
#[derive(Debug, Default)]
pub(crate) struct ToolTable {
    pub model: Option<Text>,
    pub memory_size: Option<Spanned<MemorySize>>,
    pub description: Option<Text>,
    /// The program, then its arguments.
    pub command: Vec<Text>,
    /// A schema, or the path of its file as a string.
    pub parameters: Option<Spanned<serde_json::Value>>,
    pub timeout: Option<Duration>,
    pub read_only: Option<Spanned<bool>>,
    pub reads_content: bool,
    pub port: Option<Spanned<u16>>,
    pub confine: Option<Permissions>,
    pub pass_env: Vec<Text>,
    /// Where the first key is that only `bash` and command tools take.
    pub first_program_key: Option<Span>,
    /// Where the first key is that only a command tool takes.
    pub first_command_key: Option<Span>,
}

#[derive(Debug, Default)]
pub(crate) struct WardsTable {
    pub wards: Wards,
    pub max_cost_at: Option<Span>,
}

/// Checks a config's keys and values, without following the names and paths in it.
pub fn check_shape(toml: &str) -> Result<()> {
    File::parse(&Source::unnamed(toml)).map(drop)
}

impl File {
    pub fn parse(source: &Source) -> Result<Self> {
        let root = toml::de::DeTable::parse(&source.text).map_err(|error| {
            let fix = if error.message().contains("duplicate") {
                "keep one of the two"
            } else {
                "write `key = value` or `[table]`, with text in \"quotes\", or in 'single quotes' if it has a \\"
            };
            source.error(error.span().unwrap_or_default(), format!("invalid TOML: {}", error.message()), fix)
        })?;
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        Value::root(source, &root).table(&keys::TOP)
    }
}
