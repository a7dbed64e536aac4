//! Single runs: entering one in the loom, supervising its first entity, and the handles that callers hold.

mod cast;
mod changes;
mod conversations;
mod core;
mod entity;
mod events;
mod fork;
mod manifest;
pub(crate) mod root;
mod run;
mod starter;

pub use self::{
    cast::Cast,
    entity::Entity,
    events::Events,
    fork::Fork,
    run::{Canceller, Run},
};
pub(crate) use self::{core::Core, manifest::JobManifest};
