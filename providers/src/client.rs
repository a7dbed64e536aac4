//! A model with its limiter, timeout and retries.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use convoke_domain::{
    Fingerprint, Message, ModelSettings, Prompt, ProviderKind, ProviderSettings, RunId, Spend, Usage,
};
use serde_json::{Value, json};

use crate::{
    Attempts, Billing, Completion, ErrorKind, Model, ModelError, Request, ScriptedModel, Stopped, Unobserved,
    fallback::Fallbacks,
    leak,
    limiter::{Charging, Demand, LaneHandle, LaneSettings, Limiter},
    metrics::{Metrics, ModelMetrics},
    retry::Retries,
    size,
};

const SCHEMA_WORDS: [&str; 5] =
    ["schema", "response_format", "structured output", "grammar", "requested parameters"];
const PROBE_TOKENS: u32 = 16;
const PROBE_PATIENCE: Duration = Duration::from_secs(60);

/// A model that is ready to be called. Clones share its limiter.
#[derive(Clone)]
pub struct ModelClient(Arc<Inner>, Option<Arc<Fallbacks>>);

struct Inner {
    adapter: Adapter,
    settings: Arc<ModelSettings>,
    provider: ProviderSettings,
    lane: LaneHandle,
    metrics: ModelMetrics,
    refuses_native_output: AtomicBool,
}

/// A model, and what a client must know about its provider's ways.
pub(crate) struct Adapter {
    pub(crate) model: Box<dyn Model>,
    /// For `gen_ai.provider.name`.
    pub(crate) provider_name: String,
    pub(crate) charging: Charging,
    /// Whether it acts on [`Request::native_schema`].
    pub(crate) native_output: bool,
}

impl Adapter {
    pub(crate) fn in_process(model: impl Model, provider: &ProviderSettings) -> Self {
        let charging = if provider.fronts_openai { Charging::OnArrival } else { Charging::Usage };
        Self { model: Box::new(model), provider_name: provider.id.clone(), charging, native_output: false }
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
                adapter,
                metrics: metrics.of(&provider.id, &settings.name),
                settings: Arc::new(settings),
                provider: provider.clone(),
                lane,
                refuses_native_output: AtomicBool::new(false),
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
        self.chain().all(|client| client.0.settings.price.is_some())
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
            ("extra_body", json!(Some(&settings.extra_body).filter(|body| !body.is_empty()))),
        ];
        for (name, value) in optional.into_iter().filter(|(_, value)| !value.is_null()) {
            identity[name] = value;
        }
        identity
    }

    /// Asks one question, with no system message or tools. Limits, retries and fallbacks apply; nothing is recorded.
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
            Some(fallbacks) => fallbacks.call(self, prompt, attempts).await,
            None => self.call_alone(prompt, attempts).await,
        }
    }

    pub(crate) async fn call_alone(
        &self,
        prompt: &Prompt,
        attempts: &mut dyn Attempts,
    ) -> Result<Answer, CallError> {
        let Inner { adapter, settings, provider, lane, metrics, refuses_native_output } = &*self.0;
        let mut request = Request::new(prompt.clone(), Arc::clone(settings));
        request.listener = attempts.listener().filter(|_| provider.stream);
        if attempts.is_budgeted() || self.needs_cap() {
            request.max_tokens = request.max_tokens.or_else(|| attempts.cap());
        }
        let bytes = size::of_prompt(prompt);
        let bound = attempts
            .is_budgeted()
            .then(|| self.bound(bytes, *request.max_tokens.get_or_insert(ModelSettings::DEFAULT_MAX_TOKENS)));
        let counted = match adapter.charging {
            Charging::UncachedInput => size::since_last_request(prompt).unwrap_or(bytes),
            _ => bytes,
        };
        let demand = Demand::new(size::likely_tokens(counted), request.max_tokens, adapter.charging);
        let mut place = None;
        let mut native_was_refused = false;
        let mut retries = Retries::new(lane.health(), provider.max_retries);
        loop {
            lane.check_size(demand)?;
            if let Some(bound) = bound {
                attempts.reserve(bound).await?;
            }
            let queued = metrics.queued();
            let mut permit = lane.admit(demand, attempts.flow(), &mut place).await;
            queued.admitted();
            attempts.depart().await?;
            permit.mark_sent();
            request.native_output =
                adapter.native_output && !native_was_refused && !refuses_native_output.load(Relaxed);
            let flight = metrics.sent();
            let error = match self.attempt(&request, bytes).await {
                Ok(completion) => {
                    flight.answered(&completion);
                    permit.answered(&completion.usage, &completion.rates);
                    lane.health().succeeded();
                    // Only now is it known that the schema was what the provider objected to.
                    if native_was_refused {
                        refuses_native_output.store(true, Relaxed);
                    }
                    return Ok(Answer {
                        is_fallback: false,
                        completion,
                        model: self.clone(),
                        max_tokens: request.max_tokens,
                    });
                }
                Err(error) => error,
            };
            let patience = permit.failed(&error);
            tracing::debug!(provider = provider.id, model = settings.name, %error, "an attempt failed");
            let billing = match error.billing() {
                Billing::Reported(usage) => Billing::Reported(self.priced(usage)),
                other => other,
            };
            flight.failed(&error, billing);
            attempts.failed(&error, billing).await?;
            if settings.structured_output.is_none()
                && request.native_schema().is_some()
                && may_refuse_schema(&error)
            {
                native_was_refused = true;
                continue;
            }
            let backoff = retries.after(error, patience)?;
            if backoff > Duration::ZERO {
                lane.back_off(backoff).await;
            }
        }
    }

    /// Makes one tiny attempt, to see whether this model can be used.
    pub async fn probe(&self) -> Result<Completion, ModelError> {
        let prompt = Prompt::new(RunId::generate(), vec![Message::User("Reply with the word OK.".into())]);
        let mut request = Request::new(prompt, Arc::clone(&self.0.settings));
        // A cap below its allowance for reasoning would be refused.
        if request.settings.reasoning.is_none() {
            request.max_tokens = Some(PROBE_TOKENS);
        }
        let attempt =
            tokio::time::timeout(PROBE_PATIENCE, self.attempt(&request, size::of_prompt(&request.prompt)));
        attempt.await.unwrap_or_else(|_| {
            let message =
                format!("provider `{}` gave no reply within {PROBE_PATIENCE:?}", self.0.provider.id);
            Err(ModelError::new(ErrorKind::Timeout, message))
        })
    }

    async fn attempt(&self, request: &Request, bytes: u64) -> Result<Completion, ModelError> {
        let Inner { adapter, provider, .. } = &*self.0;
        let Ok(outcome) = tokio::time::timeout(provider.timeout, adapter.model.complete(request)).await
        else {
            let message = format!(
                "provider `{}` gave no reply within {:?}; if the model needs longer, raise the provider's `timeout`",
                provider.id, provider.timeout
            );
            return Err(ModelError::new(ErrorKind::Timeout, message));
        };
        let mut completion = outcome?;
        leak::hide_key(&mut completion.reply, provider);
        estimate_missing_usage(&mut completion, bytes, request.max_tokens);
        completion.usage = self.priced(completion.usage);
        match completion.reply.validate() {
            Ok(()) => Ok(completion),
            Err(invalid) => Err(ModelError::new(ErrorKind::InvalidReply, invalid.to_string())
                .with_billing(Billing::Reported(completion.usage))
                .with_rates(completion.rates)),
        }
    }

    fn bound(&self, bytes: u64, cap: u32) -> Spend {
        let cost = self.0.settings.price.map(|price| price.at_most(bytes, cap.into()));
        Spend { tokens: bytes.saturating_add(cap.into()), cost: cost.unwrap_or_default() }
    }

    fn priced(&self, mut usage: Usage) -> Usage {
        usage.cost_usd = self.0.settings.price.map(|price| price.of(&usage)).or(usage.cost_usd);
        usage
    }
}

/// Servers also refuse a native schema with a 5xx or a 404, which counts only if it says so.
fn may_refuse_schema(error: &ModelError) -> bool {
    match error.kind() {
        ErrorKind::InvalidRequest => true,
        ErrorKind::Server | ErrorKind::NotFound => {
            let said = error.to_string().to_lowercase();
            SCHEMA_WORDS.iter().any(|words| said.contains(words))
        }
        _ => false,
    }
}

fn estimate_missing_usage(completion: &mut Completion, prompt_bytes: u64, cap: Option<u32>) {
    let Completion { usage, reply, .. } = completion;
    if usage.input_tokens == 0 {
        usage.input_tokens = size::likely_tokens(prompt_bytes);
        usage.estimated = true;
    }
    if usage.output_tokens == 0 && reply.size() > 0 {
        let likely = size::likely_tokens(size::of_reply(reply) as u64);
        usage.output_tokens = cap.map_or(likely, |cap| likely.min(cap.into()));
        usage.estimated = true;
    }
}

impl From<ScriptedModel> for ModelClient {
    fn from(model: ScriptedModel) -> Self {
        let provider = ProviderSettings::new("scripted", ProviderKind::Scripted, "");
        Self::with_provider(model, ModelSettings::new("scripted"), &provider)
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
