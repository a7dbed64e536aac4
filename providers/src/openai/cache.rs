//! OpenAI's prompt cache, from GPT-5.6 on.
//!
//! A request with no marker is all written to the cache, at 1.25 times the price, and only a request that goes on
//! from it reads that. So the system message is marked, and a prompt that won't be sent again is not written.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use convoke_domain::Prompt;
use serde::Serialize;

use super::is_gpt_5_6_or_later;
use crate::{Completion, ErrorKind, ModelError, size};

/// The value of `prompt_cache_breakpoint`, and of `prompt_cache_options`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "mode", rename = "explicit")]
pub(crate) struct Explicit {}

/// What one request says about the cache.
#[derive(Clone, Copy, Default)]
pub(crate) struct Markers {
    /// For the end of the system message.
    pub(crate) breakpoint: Option<Explicit>,
    pub(crate) options: Option<Explicit>,
}

/// Whether one model gets markers. Earlier models refuse them.
pub(crate) struct Cache {
    is_openai: bool,
    is_wanted: AtomicBool,
    is_refused: AtomicBool,
}

impl Cache {
    /// For `model`, at a server that passes markers on to OpenAI if `is_openai`.
    pub(crate) fn new(is_openai: bool, model: &str) -> Self {
        Self {
            is_openai,
            is_wanted: (is_openai && is_gpt_5_6_or_later(model)).into(),
            is_refused: false.into(),
        }
    }

    /// Makes `attempt` with the markers for `prompt`, and again without if the server refuses them.
    pub(crate) async fn with_markers<Attempt: Future<Output = Result<Completion, ModelError>>>(
        &self,
        prompt: &Prompt,
        attempt: impl Fn(Markers) -> Attempt,
    ) -> Result<Completion, ModelError> {
        loop {
            let breakpoint =
                (self.is_wanted.load(Relaxed) && !self.is_refused.load(Relaxed)).then_some(Explicit {});
            let options = breakpoint.filter(|_| !size::is_conversation(prompt));
            let outcome = attempt(Markers { breakpoint, options }).await;
            match &outcome {
                Err(error) if breakpoint.is_some() && refuses_markers(error) => {
                    self.is_refused.store(true, Relaxed);
                    continue;
                }
                // The name of a deployment need not show its model, but only these models report writes.
                Ok(completion) if self.is_openai && completion.usage.cache_write_tokens > 0 => {
                    self.is_wanted.store(true, Relaxed);
                }
                _ => {}
            }
            return outcome;
        }
    }
}

fn refuses_markers(error: &ModelError) -> bool {
    error.kind() == ErrorKind::InvalidRequest && error.to_string().contains("prompt_cache")
}
