//! A model with its limiter, timeout and retries.

mod call;
mod deferred;
mod pricing;
mod probe;

use std::{
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

use convoke_domain::{
    Attachment, Fingerprint, Media, Message, ModelSettings, Prompt, ProviderKind, ProviderSettings, RunId,
};
use serde_json::{Value, json};

use crate::{
    Attempts, Completion, ErrorKind, Model, ModelError, ScriptedModel, Stopped, Unobserved,
    batch::{BatchApi, BatchQueue},
    fallback::Fallbacks,
    files::Intake,
    flex,
    limiter::{Charging, LaneHandle, LaneSettings, Limiter},
    metrics::{Metrics, ModelMetrics},
};

/// A model that is ready to be called. Clones share its limiter.
#[derive(Clone)]
pub struct ModelClient(Arc<Inner>, Option<Arc<Fallbacks>>);

struct Inner {
    adapter: Adapter,
    settings: ModelSettings,
    /// What requests carry: `settings`, and whatever asks for its tier.
    sent_settings: Arc<ModelSettings>,
    provider: ProviderSettings,
    batch_queue: Option<BatchQueue>,
    lane: LaneHandle,
    metrics: ModelMetrics,
    refuses_native_output: AtomicBool,
    refuses_logprobs: AtomicBool,
}

/// A model, and what a client must know about its provider's ways.
pub(crate) struct Adapter {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) batch: Option<Arc<dyn BatchApi>>,
    /// For `gen_ai.provider.name`.
    pub(crate) provider_name: String,
    pub(crate) charging: Charging,
    /// Whether it acts on [`crate::Request::native_schema`].
    pub(crate) native_output: bool,
}

impl Adapter {
    pub(crate) fn in_process(model: impl Model, provider: &ProviderSettings) -> Self {
        let charging = if provider.fronts_openai { Charging::OnArrival } else { Charging::Usage };
        Self {
            model: Arc::new(model),
            batch: None,
            provider_name: provider.id.clone(),
            charging,
            native_output: false,
        }
    }
}

/// The outcome of a call that succeeded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// Whether the model that was asked failed, and a fallback answered.
    pub is_fallback: bool,
    /// A valid reply, with its usage filled in and priced.
    pub completion: Completion,
    /// The model that answered, which may be a fallback.
    pub model: ModelClient,
    /// The cap that was sent.
    pub max_tokens: Option<u32>,
    /// The prompt that was sent, with the text of the files that the model does not take as they are.
    pub prompt: Prompt,
}

/// The outcome of a call that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    /// The model failed for good.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// One of the caller's hooks said stop.
    #[error("the call was stopped")]
    Stopped,
}

impl From<Stopped> for CallError {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl ModelClient {
    /// A client for your own model, with a limiter of its own and a provider's default settings.
    pub fn new(model: impl Model, settings: ModelSettings) -> Self {
        Self::with_provider(model, settings, &ProviderSettings::new("custom", ProviderKind::Scripted, ""))
    }

    /// Like [`new`](Self::new), with the id, limits, retries and timeout of `provider`.
    pub fn with_provider(model: impl Model, settings: ModelSettings, provider: &ProviderSettings) -> Self {
        let lane = Limiter::new(provider).lane(LaneSettings::in_process(&settings));
        Self::assemble(Adapter::in_process(model, provider), settings, provider, lane, &Metrics::default())
    }

    pub(crate) fn assemble(
        adapter: Adapter,
        settings: ModelSettings,
        provider: &ProviderSettings,
        lane: LaneHandle,
        metrics: &Metrics,
    ) -> Self {
        Self(
            Arc::new(Inner {
                batch_queue: adapter.batch.clone().map(|api| BatchQueue::new(api, provider, &settings.name)),
                adapter,
                metrics: metrics.of(&provider.id, &settings.name),
                sent_settings: Arc::new(flex::as_sent(&settings, provider.kind)),
                settings,
                provider: provider.clone(),
                lane,
                refuses_native_output: AtomicBool::new(false),
                refuses_logprobs: AtomicBool::new(false),
            }),
            None,
        )
    }

    /// Has `fallbacks` tried, in order, whenever this model has failed for good. Their own fallbacks are not tried.
    #[must_use]
    pub fn with_fallbacks(self, fallbacks: impl IntoIterator<Item = Self>) -> Self {
        let spares: Vec<Self> = fallbacks.into_iter().collect();
        Self(self.0, (!spares.is_empty()).then(|| Arc::new(Fallbacks::new(spares))))
    }

    /// This model alone, and then each of its fallbacks.
    pub fn chain(&self) -> impl Iterator<Item = Self> {
        let spares = self.1.iter().flat_map(|fallbacks| fallbacks.spares());
        std::iter::once(self).chain(spares).map(|client| Self(Arc::clone(&client.0), None))
    }

    /// The most calls in flight that its provider is allowed, or `None` while calls to it are being held back.
    #[doc(hidden)]
    pub fn room(&self) -> Option<u32> {
        self.0.lane.room()
    }

    pub(crate) fn lane(&self) -> &LaneHandle {
        &self.0.lane
    }

    /// The id of its provider.
    pub fn provider_id(&self) -> &str {
        &self.0.provider.id
    }

    /// Which model it asks, and how.
    pub fn settings(&self) -> &ModelSettings {
        &self.0.settings
    }

    /// The provider, as `gen_ai.provider.name` has it.
    pub fn provider_name(&self) -> &str {
        &self.0.adapter.provider_name
    }

    /// Whether its calls, and its fallbacks', have a known cost.
    pub fn is_priced(&self) -> bool {
        self.chain().all(|client| client.0.settings.pricing().is_some())
    }

    /// Fails if this model can take `file` neither as it is nor as text, and nor can any of its fallbacks.
    pub fn check_attachment(&self, file: &Attachment) -> Result<(), ModelError> {
        let own = self.intake().takes_whole(file).map(drop);
        if self.chain().any(|client| client.intake().takes_whole(file).is_ok()) { Ok(()) } else { own }
    }

    fn intake(&self) -> Intake<'_> {
        Intake { settings: &self.0.settings, kind: self.0.provider.kind }
    }

    /// Whether its provider demands a cap on every reply.
    #[doc(hidden)]
    pub fn needs_cap(&self) -> bool {
        self.0.provider.kind == ProviderKind::Anthropic
    }

    /// A fingerprint of its server's address, without a login or a query, which may hold a key.
    #[doc(hidden)]
    pub fn server(&self) -> Fingerprint {
        Fingerprint::of_address(&self.0.provider.base_url)
    }

    /// What its answers depend on, besides its server. The cap, price, limits, fallbacks and key are no part of that.
    pub fn identity(&self) -> Value {
        let Inner { provider, settings, .. } = &*self.0;
        let mut identity = json!({ "kind": provider.kind, "model": settings.name, "provider": provider.id });
        // Unset settings are left out, so that adding a setting changes no stored identity.
        let optional = [
            ("temperature", json!(settings.temperature)),
            ("tool_choice", json!(settings.tool_choice)),
            ("reasoning", json!(settings.reasoning)),
            ("logprobs", json!(settings.logprobs.then_some(true))),
            ("extra_body", json!(Some(&settings.extra_body).filter(|body| !body.is_empty()))),
        ];
        for (name, value) in optional.into_iter().filter(|(_, value)| !value.is_null()) {
            identity[name] = value;
        }
        identity
    }

    /// Asks one question, with no system message or tools. Limits, retries and fallbacks apply; nothing is recorded.
    /// So it can't wait for a batch API, and a model in the batch tier is asked in the standard one.
    pub async fn ask(&self, question: impl Into<String>) -> Result<Completion, ModelError> {
        let prompt = Prompt::new(RunId::generate(), vec![Message::User(question.into().into())]);
        match self.call(&prompt, &mut Unobserved).await {
            Ok(answer) => Ok(answer.completion),
            Err(CallError::Model(error)) => Err(error),
            Err(stopped @ CallError::Stopped) => Err(ModelError::new(ErrorKind::Other, stopped.to_string())),
        }
    }

    /// Asks the model, retrying what can be retried. Dropping the future cancels the call.
    pub async fn call(&self, prompt: &Prompt, attempts: &mut dyn Attempts) -> Result<Answer, CallError> {
        match &self.1 {
            // Boxed, so that a call with none does not carry its state.
            Some(fallbacks) => Box::pin(fallbacks.call(self, prompt, attempts)).await,
            None => self.call_alone(prompt, attempts, false).await,
        }
    }
}

impl From<ScriptedModel> for ModelClient {
    fn from(model: ScriptedModel) -> Self {
        let provider = ProviderSettings::new("scripted", ProviderKind::Scripted, "");
        let mut settings = ModelSettings::new("scripted");
        settings.accepts = Some(vec![Media::Image, Media::Pdf]);
        Self::with_provider(model, settings, &provider)
    }
}

impl fmt::Debug for ModelClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelClient")
            .field("provider", &self.0.provider.id)
            .field("model", &self.0.settings.name)
            .finish_non_exhaustive()
    }
}
