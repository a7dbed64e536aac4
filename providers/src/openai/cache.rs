//! OpenAI's prompt cache, from GPT-5.6 on.
//!
//! A request with no marker is all written to the cache, at 1.25 times the price, and only a request that goes on
//! from it reads that. So the system message is marked, and a prompt that won't be sent again is not written.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;

use super::is_gpt_5_6_or_later;
use crate::{Completion, ErrorKind, ModelError, Request};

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

    /// Makes `attempt` with the markers for `request`, and again without if the server refuses them.
    pub(crate) async fn with_markers<Attempt: Future<Output = Result<Completion, ModelError>>>(
        &self,
        request: &Request,
        attempt: impl Fn(Markers) -> Attempt,
    ) -> Result<Completion, ModelError> {
        loop {
            let markers = self.markers(request);
            let outcome = attempt(markers).await;
            match &outcome {
                Err(error) if markers.breakpoint.is_some() && self.gives_up_markers(error) => continue,
                // The name of a deployment need not show its model, but only these models report writes.
                Ok(completion) if self.is_openai && completion.usage.cache_write_tokens > 0 => {
                    self.is_wanted.store(true, Relaxed);
                }
                _ => {}
            }
            return outcome;
        }
    }

    pub(crate) fn markers(&self, request: &Request) -> Markers {
        let breakpoint =
            (self.is_wanted.load(Relaxed) && !self.is_refused.load(Relaxed)).then_some(Explicit {});
        Markers { breakpoint, options: breakpoint.filter(|_| !request.caches_history()) }
    }

    /// Whether `error` refuses markers. If so, no more are sent.
    pub(crate) fn gives_up_markers(&self, error: &ModelError) -> bool {
        let refuses = error.kind() == ErrorKind::InvalidRequest && error.to_string().contains("prompt_cache");
        self.is_refused.fetch_or(refuses, Relaxed);
        refuses
    }
}
