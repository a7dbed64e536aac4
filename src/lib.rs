//! Puts an LLM agent on each of thousands of tasks, or lets one agent delegate to many.
//!
//! An [`Agent`] is an immutable value: a model, a system message, tools and [`Wards`]. A [`Convoke`]
//! runs it: [`cast`](Convoke::cast) for one intent, [`summon`](Convoke::summon) for an [`Entity`] that
//! remembers, and [`batch`](Convoke::batch) for many intents at once. Every turn is recorded in the
//! loom before it is acted on.
//!
//! ```
//! use convoke::{Agent, Convoke, Reply, model::ScriptedModel};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let convoke = Convoke::in_memory().await?;
//! let agent = Agent::builder("greeter").model(ScriptedModel::new([Reply::say("Hello.")])).build()?;
//! assert_eq!(convoke.cast(&agent, "Say hello.").await?.text(), "Hello.");
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! All are on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `sandbox` | `medium::CodeMedium`, and the `eval` tool |
//! | `pipeline` | The module `pipeline`: batches over files, and pipelines |
//! | `server` | The modules `http`, `mcp` and `acp` |
//! | `cluster` | The module `cluster`, and the loom on PostgreSQL |
//! | `cli` | The `convoke` command, and all of the above |

pub use convoke_actors::{Agent, AgentBuilder, BuildError};
pub use convoke_config::ConfigError;
pub use convoke_documents::{DocumentError, read_bytes as read_attachment};
pub use convoke_domain::labels::{InvalidLabels, Labels};
pub use convoke_domain::{
    Attachment, Backends, BatchId, Budget, Content, Cost, Decision, Descendants, Event, EventKind, History,
    Identity, InboxMessage, InvalidRunId, MemorySize, Observation, Price, Reason, Redactor, Remark, Reply,
    RunId, RunResult, Sender, Status, StreamRedactor, Summary, Thread, Turn, Unfinished, Usage, Waiting,
    WaitingOn, WardRequest, Wards,
};
pub use convoke_domain::{InvalidTier, Listing, Pricing, Saving, Savings, Spend, Tier};
pub use convoke_loom::{
    ApprovalRequest, BatchSummary, Copied, Entry, Filter, GroupSpec, LoomError, Overlap, ProviderJobs,
    Pruned, Question, RunSummary, StagedRow, Tally, Undelivered, UsageGroup, UsageLine,
};
pub use convoke_supervisor::{
    AgentChoice, Approver, Basis, Batch, BatchBuilder, BatchFeed, BatchGroup, BatchPlan, BatchProgress,
    BatchReport, BatchStop, Canceller, Cast, Confidence, Convoke, ConvokeBuilder, Entity, Error, Estimate,
    Events, Export, Fork, Respondent, Row, Run, Telemetry, TelemetryError,
};
pub use convoke_tools::async_trait;
/// Reads a tool's arguments. A derive finds it by `#[serde(crate = "convoke::serde")]`.
pub use serde;
/// Answers and tools' arguments are its `Value`s.
pub use serde_json;

// The command line names the library as its users do.
#[cfg(feature = "cli")]
extern crate self as convoke;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

/// Your own agent for editors: an [`Agent`] served over the Agent Client Protocol, as `convoke acp` serves it.
#[cfg(feature = "server")]
pub mod acp {
    pub use convoke_server::acp::{ServeError, serve, serve_stdio};
}

/// A conversation that a person follows, with its approvals and questions, as `convoke chat` holds it.
pub mod chat {
    pub use convoke_supervisor::chat::{
        Activity, ChatUpdate, Dialogue, Exchange, Purpose, Question, StandingDecisions, Verdict,
    };
}

/// convoke.toml as [`Convoke::config`] gives it, and the files that go with it.
pub mod config {
    pub use convoke_config::{
        AgentConfig, Config, Environment, Imported, ModelConfig, SCHEMA, SCHEMA_FILE, STARTER, import,
        read_labels, read_schema,
    };
    pub use convoke_domain::DatabaseUrl;
}

/// What a `tracing` subscriber needs to tell convoke's spans apart, and to say which run a log line is about.
pub mod logs {
    pub use convoke_actors::{LogSubject, spans::TARGET as SPAN_TARGET};
}

/// Reading text that people saved, and showing text that models wrote.
pub mod text {
    pub use convoke_domain::{
        saved::{NotText, decoded},
        text::{count, counted, gist, inert_json, one_line, prefix},
    };
}

/// Beyond one machine: hand batches and a service's runs to workers, or be one, as `--nats` and `convoke worker` do.
#[cfg(feature = "cluster")]
pub mod cluster {
    pub use convoke_cluster::{Nats, NatsError};
    pub use convoke_supervisor::Worker;
}

/// Your own service: a [`Convoke`]'s agents over HTTP, with the web page, as `convoke serve` serves them.
#[cfg(feature = "server")]
pub mod http {
    pub use convoke_server::http::{ServeError, Server, Settings};
}

/// Your own MCP server: a [`Convoke`]'s agents and tools, served as `convoke mcp` serves them.
#[cfg(feature = "server")]
pub mod mcp {
    pub use convoke_server::mcp::{Menu, Offer, ServeError, serve_stdio};
}

/// Batches over files and pipelines, as `convoke batch` runs them: read an input, plan, start, and write the results.
#[cfg(feature = "pipeline")]
pub mod pipeline {
    pub use convoke_pipeline::*;
    pub use convoke_rows::{
        Delimiter, Encoding, Format, InputError, InvalidOption, JinjaError, OutputError, OutputFormat,
        OutputOptions, Quote, ReadOptions, RowInput, Source, Written,
    };
}

/// Models: the scripted one, and what it takes to write your own.
pub mod model {
    pub use convoke_domain::{
        Finish, Media, Message, ModelSettings, Opaque, Prompt, ProviderKind, ProviderSettings, RateLimits,
        Reasoning, ToolCall, ToolChoice, ToolResult,
    };
    pub use convoke_providers::{
        Billing, Completion, ErrorKind, Model, ModelClient, ModelError, Request, ScriptedModel, TextListener,
        Wait, WaitReason,
    };
}

/// Mediums: the code medium, and what it takes to write your own.
pub mod medium {
    pub use convoke_domain::{Moment, Step};
    #[cfg(feature = "sandbox")]
    pub use convoke_sandbox::CodeMedium;
    pub use convoke_tools::{Medium, Scene, Session};
}

/// Tools: what it takes to write your own.
pub mod tool {
    pub use convoke_domain::{
        Control, FileChange, Fingerprint, Permissions, ToolSpec, ToolSpecs,
        controls::{CLOJURE_EVAL, SKILL},
        mcp::{McpServer, McpTransport, server_of},
    };
    pub use convoke_tools::{
        FnTool, InvalidTool, Launcher, McpClient, McpError, PreparedTool, Registry, Tool, ToolContext,
        ToolError, ToolTraits, Workspace,
    };
    /// Derives the schema of an [`FnTool`]'s arguments. The derive needs this name in scope.
    pub use schemars;
}

#[cfg(all(doctest, feature = "cli"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/guide/rust.md")]
    struct Library;
    #[doc = include_str!("../docs/reference/mcp.md")]
    struct Mcp;
    #[doc = include_str!("../docs/reference/providers.md")]
    struct Providers;
    #[doc = include_str!("../docs/reference/tools.md")]
    struct Tools;
}
