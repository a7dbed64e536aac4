//! The entity actor of convoke, and fan-out to its children.
//!
//! An entity's actor owns its state machine and memory. It starts each effect as a task that answers
//! by message, so it always hears a stop and its children's exits.

mod account;
mod act;
mod agent;

mod ask;
pub mod attach;
mod builder;
mod children;
mod clock;
mod entity;

mod holdups;
mod launch;
mod meter;
mod metrics;
mod milestones;
mod recall;
mod reply_cap;
mod residency;
mod runtime;
mod sources;
pub mod spans;
mod team;
mod tickets;
mod use_tool;

pub use account::{Account, Allowances};
pub use agent::Agent;
pub use builder::{AgentBuilder, BuildError};
pub use children::Children;
pub use launch::{Halt, Launch, Report, Stop};
pub use metrics::Metrics;
pub use milestones::LogSubject;
pub use recall::Past;
pub use residency::Residency;
pub use runtime::{AgentResolver, MOST_TOOLS_AT_ONCE, ResolveError, Runtime, Scope};
