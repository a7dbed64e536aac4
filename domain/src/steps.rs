//! The steps of a medium. A medium's state is the replay of its moves, so each move holds all that it depended on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The time and the randomness that one step of a medium sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Moment {
    /// Milliseconds since 1970.
    pub now_ms: u64,
    /// For any random numbers.
    pub seed: u64,
}

impl Moment {
    /// A moment with this time and seed.
    pub fn new(now_ms: u64, seed: u64) -> Self {
        Self { now_ms, seed }
    }
}

/// Where a medium has got to with a model's call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Step {
    /// It calls one of the agent's tools, and waits for the result.
    Call {
        /// The tool's name.
        name: String,
        /// An object.
        arguments: Value,
    },
    /// It has finished.
    Finished {
        /// What the model is told: the output, or the error.
        observation: Result<String, String>,
        /// If a limit on time ended it, where, in the medium's own units. A replay is given this back.
        cut_at: Option<u64>,
    },
}

/// One thing that a medium was made to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Move {
    /// Begin on a model's call, with these arguments.
    Begin { arguments: Arc<str>, moment: Moment, cut_at: Option<u64> },
    /// Go on with this result.
    Resume { result: Arc<Result<Value, String>>, moment: Moment },
}
