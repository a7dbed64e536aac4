//! One attempt at one model.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_domain::{
    Message, ModelSettings, Prompt, Reply, Schema, Tier, ToolChoice, ToolSpec, Usage, controls,
};

use crate::{ModelError, RateReport};

/// Anything that can answer a prompt.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// Makes one attempt. Limits, timeouts and retries are the caller's; the future may be dropped.
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError>;
}

/// What a model is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// All that the model is shown.
    pub prompt: Prompt,
    /// Which model, and how to sample it.
    pub settings: Arc<ModelSettings>,
    /// The cap to send. Under a budget it is set even when `settings` has none.
    pub max_tokens: Option<u32>,
    /// Set when someone wants the reply's text as it is written. A model that can't stream ignores it.
    pub listener: Option<TextListener>,
    /// Whether the adapter has native structured output, which its server is not known to refuse.
    pub(crate) native_output: bool,
    /// Whether the settings ask for log-probabilities, which the server is not known to refuse.
    pub(crate) logprobs: bool,
    /// How it will be carried.
    pub(crate) tier: Tier,
}

impl Request {
    /// A request with the cap that `settings` gives.
    pub fn new(prompt: Prompt, settings: Arc<ModelSettings>) -> Self {
        Self {
            prompt,
            max_tokens: settings.max_tokens,
            settings,
            listener: None,
            native_output: false,
            logprobs: false,
            tier: Tier::Standard,
        }
    }

    /// The output schema, if the provider is to enforce it. If the provider refuses, the client asks again
    /// without, and remembers.
    ///
    /// Native output suppresses tool calls on many servers, so it is used only where `done` is the one tool
    /// and need not be called.
    pub(crate) fn native_schema(&self) -> Option<&Schema> {
        self.prompt.output_schema.as_ref().filter(|_| {
            self.native_output
                && self.settings.structured_output != Some(false)
                && self.settings.tool_choice != Some(ToolChoice::Required)
                && self.prompt.tools.iter().all(|tool| tool.name == controls::DONE)
        })
    }

    /// Whether its history is worth caching: another request is likely to follow it before a cache forgets.
    pub(crate) fn caches_history(&self) -> bool {
        self.tier != Tier::Batch && crate::size::is_conversation(&self.prompt)
    }

    /// The tools to send: none with native output, unless the history has calls, which need their tools.
    pub(crate) fn tools(&self) -> &[ToolSpec] {
        let has_calls = || self.prompt.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        if self.native_schema().is_some() && !has_calls() { &[] } else { self.prompt.tools.as_sent() }
    }
}

/// Hears a reply's text piece by piece. It never blocks.
#[derive(Clone)]
pub struct TextListener(Arc<dyn Fn(&str) + Send + Sync>);

impl TextListener {
    /// A listener that calls `hear`.
    pub fn new(hear: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(hear))
    }

    /// Passes the next piece on.
    pub fn hear(&self, delta: &str) {
        if !delta.is_empty() {
            (self.0)(delta);
        }
    }
}

impl std::fmt::Debug for TextListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TextListener")
    }
}

/// What a model answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completion {
    /// What it said.
    pub reply: Reply,
    /// What that took. A [`ModelClient`](crate::ModelClient) estimates a count that is left at zero.
    pub usage: Usage,
    /// The provider's id for the reply.
    pub response_id: Option<String>,
    /// The exact model that the provider says it used.
    pub response_model: Option<String>,
    /// What the provider said about its limits.
    pub rates: RateReport,
    /// The tier that it was served and billed in, which may not be the one that was asked for.
    pub tier: Tier,
}

impl Completion {
    /// A reply and its usage.
    pub fn new(reply: Reply, usage: Usage) -> Self {
        Self {
            reply,
            usage,
            response_id: None,
            response_model: None,
            rates: RateReport::default(),
            tier: Tier::Standard,
        }
    }

    /// Adds what the provider said about its limits.
    #[must_use]
    pub fn with_rates(self, rates: RateReport) -> Self {
        Self { rates, ..self }
    }
}

impl From<Reply> for Completion {
    fn from(reply: Reply) -> Self {
        Self::new(reply, Usage::default())
    }
}
