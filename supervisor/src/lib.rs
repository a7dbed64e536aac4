//! The root of convoke's actor tree: runs, batches, jobs and telemetry, behind one handle.
//!
//! Each module uses only those before it: `agents`, `waits`, `collector` and `cluster`; `runs`; `batches`; the handle, [`Convoke`], with
//! `history`; `jobs`; `chat` and `workers`.

mod agents;
mod attachments;
mod batches;
mod builder;
pub mod chat;
pub mod cluster;
mod collector;
mod convoke;
mod error;
mod history;
pub mod jobs;
mod metrics;
mod notices;
mod relocation;
mod runs;

mod telemetry;
mod waits;
mod workers;

pub use agents::{AgentChoice, Confidence};
pub use batches::{
    Basis, Batch, BatchBuilder, BatchFeed, BatchGroup, BatchPlan, BatchProgress, BatchReport, BatchStop,
    Estimate, Row,
};
pub use builder::ConvokeBuilder;
pub use convoke::Convoke;
pub use error::Error;
pub use history::Export;
pub use runs::{Canceller, Cast, Entity, Events, Fork, Run};
pub use telemetry::{Telemetry, TelemetryError};
pub use waits::{Approver, Respondent};
pub use workers::Worker;
