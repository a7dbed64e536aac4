//! What goes into a sandbox, and what comes out.

use std::time::Duration;

use serde_json::Value;

/// What a sandbox starts with.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// Synchronous functions that call the host. `a-b` is `tools["a-b"]`, `tools.a_b` and `a_b`.
    pub functions: Vec<String>,
    /// Variables and their values.
    pub globals: Vec<(String, Value)>,
    /// Trusted JavaScript, run before the first code. It may wrap the functions, but can't call them yet.
    pub prelude: String,
    /// What code may use.
    pub limits: Limits,
}

/// What code may use. Reaching a limit ends the run with an error, and the sandbox goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Processor time for one run. Waiting, for the host or for a processor, does not count.
    pub computing_time: Duration,
    /// The size of the heap, which all runs share.
    pub memory_bytes: usize,
    /// The size of the call stack, from 64 KiB to 16 MiB.
    pub stack_bytes: usize,
    /// The size of one run's code.
    pub source_bytes: usize,
}

impl Limits {
    pub(crate) fn stack(&self) -> usize {
        self.stack_bytes.clamp(64 << 10, 16 << 20)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            computing_time: Duration::from_secs(5),
            memory_bytes: 128 << 20,
            stack_bytes: 2 << 20,
            source_bytes: 256 << 10,
        }
    }
}

/// The time and the random seed that a run sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// What `Date.now()` gives, until a call to the host returns.
    pub now_ms: u64,
    /// The seed of `Math.random()`.
    pub seed: u64,
}

/// Where code has got to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// It waits for the host to resume or halt it.
    Call {
        /// The function, as [`Setup::functions`] spells it.
        name: String,
        /// Its arguments, with `null` for `undefined`.
        arguments: Vec<Value>,
    },
    /// The run is over.
    Finished(Evaluation),
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evaluation {
    /// Console output, then a preview of the last expression's value, or the error with its line.
    pub text: String,
    /// Whether the code threw, or reached a limit.
    pub is_error: bool,
    /// Where computing time ran out, if it did. A replay passes it as `stop_at_tick`.
    pub stopped_at_tick: Option<u64>,
}

impl Evaluation {
    pub(crate) fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true, stopped_at_tick: None }
    }
}
