//! How a provider is reached and a model is asked: what `config` reads and `providers` acts on.

use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Listing, Media, Price, Pricing, Tier};

/// The wire format that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ProviderKind {
    /// Chat Completions, at OpenAI or any compatible server.
    #[serde(rename = "openai")]
    OpenAi,
    /// OpenAI's Responses API.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Azure OpenAI: Responses, or with a dated `api_version` Chat Completions.
    #[serde(rename = "azure")]
    Azure,
    /// Chat Completions at OpenRouter.
    #[serde(rename = "openrouter")]
    OpenRouter,
    /// Anthropic's Messages API.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// Google's Gemini API.
    #[serde(rename = "gemini")]
    Gemini,
    /// A stand-in that needs no server.
    #[serde(rename = "scripted")]
    Scripted,
}

/// Limits a minute. `None` is a limit that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RateLimits {
    /// Model calls.
    pub requests_per_minute: Option<u64>,
    /// Tokens, counted as the provider counts them.
    pub tokens_per_minute: Option<u64>,
}

impl RateLimits {
    /// These limits a minute.
    pub fn new(requests_per_minute: Option<u64>, tokens_per_minute: Option<u64>) -> Self {
        Self { requests_per_minute, tokens_per_minute }
    }
}

/// One account at one server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProviderSettings {
    /// Its name in the config, and in messages.
    pub id: String,
    /// Its wire format.
    pub kind: ProviderKind,
    /// Ends with the API's version, such as `/v1`.
    pub base_url: String,
    /// Sent to `base_url` and nowhere else.
    pub api_key: Option<SecretString>,
    /// The variable that the key came from, for messages about it.
    pub api_key_env: Option<String>,
    /// Shared by all its models.
    pub limits: RateLimits,
    /// Model calls in flight.
    pub max_concurrency: u32,
    /// Further attempts after a fault that no outage explains.
    pub max_retries: u32,
    /// How long an outage is waited out, once the model has answered in this process.
    pub outage_patience: Duration,
    /// For one attempt.
    pub timeout: Duration,
    /// Whether OpenAI is behind it, as with a gateway, so that OpenAI's name for the cap on a reply and its
    /// way of counting tokens apply. OpenAI's and Azure's own hosts are recognised without this.
    pub fronts_openai: bool,
    /// How long a streamed reply may stay silent.
    pub stall_timeout: Duration,
    /// Whether it may be asked for streamed replies.
    pub stream: bool,
    /// Sent with every request, and kept as secret as the key.
    pub extra_headers: Vec<(String, SecretString)>,
    /// For Azure's older API, which has a URL for each deployment.
    pub api_version: Option<String>,
    /// How often a job in its batch API is polled. When unset, from 5 seconds, growing to a minute.
    pub batch_poll: Option<Duration>,
}

impl ProviderSettings {
    /// Model calls in flight, unless `max_concurrency` says otherwise.
    pub const DEFAULT_MAX_CONCURRENCY: u32 = 256;
    /// How long an outage is waited out, unless `outage_patience` says otherwise.
    pub const DEFAULT_OUTAGE_PATIENCE: Duration = Duration::from_secs(600);

    /// A provider with no key and the default limits.
    pub fn new(id: impl Into<String>, kind: ProviderKind, base_url: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            kind,
            base_url: base_url.into(),
            api_key: None,
            api_key_env: None,
            limits: RateLimits::default(),
            max_concurrency: Self::DEFAULT_MAX_CONCURRENCY,
            max_retries: 3,
            outage_patience: Self::DEFAULT_OUTAGE_PATIENCE,
            timeout: Duration::from_secs(600),
            fronts_openai: false,
            stall_timeout: Duration::from_secs(300),
            stream: true,
            extra_headers: Vec::new(),
            api_version: None,
            batch_poll: None,
        }
    }

    /// Sets the key.
    #[must_use]
    pub fn with_api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into().into()), ..self }
    }
}

/// One model, and how to ask it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelSettings {
    /// What its provider calls it.
    pub name: String,
    /// The provider's default when unset.
    pub temperature: Option<f64>,
    /// The cap on one reply.
    pub max_tokens: Option<u32>,
    /// How many tokens a request and its reply may hold together.
    pub context_window: Option<u32>,
    /// Its own price, which wins over the catalogue's. With neither, costs are unknown.
    pub price: Option<Price>,
    /// Its entry in the price catalogue.
    pub listing: Option<Listing>,
    /// How its calls are bought.
    pub tier: Tier,
    /// Its own limits, on top of its provider's.
    pub limits: RateLimits,
    /// Whether it must, may or may not call tools. The provider's default when unset.
    pub tool_choice: Option<ToolChoice>,
    /// How much it thinks before it answers. The provider's default when unset.
    pub reasoning: Option<Reasoning>,
    /// Whether an output schema is handed to the provider to enforce. When unset, it is wherever that works.
    pub structured_output: Option<bool>,
    /// Whether its tokens' log-probabilities are asked for, in the two OpenAI formats. A refusal drops the request for them.
    pub logprobs: bool,
    /// The kinds of file that it takes as they are. When unset: what its wire format carries, and none for a
    /// model of your own.
    pub accepts: Option<Vec<Media>>,
    /// Merged into the body of every request, over what convoke put there.
    pub extra_body: Map<String, Value>,
}

impl ModelSettings {
    /// The first cap on a reply where a budget or a provider needs one and none is set. It is raised when it cuts one.
    pub const DEFAULT_MAX_TOKENS: u32 = 4096;

    /// Whether [`accepts`](Self::accepts) has `media`.
    pub fn takes(&self, media: Media) -> bool {
        self.accepts.as_ref().is_some_and(|accepted| accepted.contains(&media))
    }

    /// A model with its provider's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            temperature: None,
            max_tokens: None,
            context_window: None,
            price: None,
            listing: None,
            tier: Tier::Standard,
            tool_choice: None,
            reasoning: None,
            structured_output: None,
            logprobs: false,
            accepts: None,
            extra_body: Map::new(),
            limits: RateLimits::default(),
        }
    }

    /// Takes its price and window, where they are unset, from the catalogue of `provider`, such as `openai`.
    /// A model that the catalogue lacks is left as it is.
    #[must_use]
    pub fn with_catalogue(self, provider: &str) -> Self {
        let listing = Listing::find(provider, &self.name);
        let context_window = self.context_window.or(listing.as_ref().and_then(Listing::context_window));
        Self { listing, context_window, ..self }
    }

    /// Where its costs come from, if they are known.
    pub fn pricing(&self) -> Option<Pricing<'_>> {
        self.price.map(Pricing::Own).or(self.listing.as_ref().map(Pricing::Listed))
    }
}

/// Whether a model calls tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// As it sees fit.
    Auto,
    /// In every reply. Where a server ignores this, a reply of plain text is sent back.
    Required,
    /// Never.
    None,
}

/// How much a model thinks. Each adapter turns whichever is set into what its provider takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// Tokens that it may think for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_tokens: Option<u32>,
}
