//! JavaScript in a QuickJS [`Sandbox`] that is limited and can be replayed, with the [`Eval`] tool and the [`CodeMedium`].

mod code;
mod engine;
mod eval;
mod host;
mod meter;
mod pool;
mod raw;
mod rewrite;
mod sandbox;
mod values;
mod watchdog;

pub use code::CodeMedium;
pub use eval::Eval;
pub use sandbox::Sandbox;
pub use values::{Evaluation, Limits, Moment, Setup, Step};
