//! Reads and validates convoke.toml and `.env`. [`Config::discover`] is the way in.

mod agents;
mod clients;
mod commands;
mod config;
mod dotenv;
mod environment;
mod error;
mod file;
mod files;
mod import;
mod inherited;
mod models;
mod other_dotenvs;
mod pipelines;
mod providers;
mod redact;
mod repl;
mod schema;
mod servers;
mod serving;
mod source;
mod specialists;

pub use agents::{AgentConfig, ContextSource};
pub use clients::{ClientConfig, WebhookConfig};
pub use config::Config;
pub use environment::Environment;
pub use error::ConfigError;
pub use file::{check_shape, outline};
pub use import::{Imported, import};
pub use models::ModelConfig;
pub use pipelines::{ActionConfig, AskConfig, PipelineConfig, StepConfig};
pub use repl::ReplConfig;
pub use schema::{read_labels, read_schema};
pub use serving::McpConfig;

/// A commented config that is valid as it stands, and needs no key.
pub const STARTER: &str = include_str!("starter.toml");

/// The JSON Schema of convoke.toml, for editors. Tests hold it to [`outline`] and [`check_shape`].
pub const SCHEMA: &str = include_str!("../convoke.schema.json");

/// The name under which [`STARTER`] expects [`SCHEMA`] beside it.
pub const SCHEMA_FILE: &str = "convoke.schema.json";
