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
    Attempts, Billing, Completion, ErrorKind, Holdup, Model, ModelError, Request, ScriptedModel, Stopped,
    Unobserved,
    fallback::Fallbacks,
    judge::{Call, Next, Verdict},
    leak,
    limiter::{Charging, Demand, LaneHandle, LaneSettings, Limiter, Permit},
    metrics::{Metrics, ModelMetrics},
    size,
};

const SCHEMA_WORDS: [&str; 5] =
    ["schema", "response_format", "structured output", "grammar", "requested parameters"];
const REJUDGE_AFTER: Duration = Duration::from_millis(50);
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
            None => self.call_alone(prompt, attempts, false).await,
        }
    }

    /// With `has_fallback`, an outage is not waited out.
    pub(crate) async fn call_alone(
        &self,
        prompt: &Prompt,
        attempts: &mut dyn Attempts,
        has_fallback: bool,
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
        let mut call = Call::new(provider, prompt, bytes, has_fallback);
        let mut native_was_refused = false;
        loop {
            lane.check_size(demand).map_err(|error| error.blaming(call.blame_for_size()))?;
            if let Some(bound) = bound {
                attempts.reserve(bound).await?;
            }
            let (queued, flow) = (metrics.queued(), attempts.flow());
            let held = || attempts.held(Holdup { model: self.clone(), error: None });
            let mut permit = Permit::wait(lane, (demand, flow), &mut call, held).await;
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
            let verdict = permit.failed(&error).unwrap_or_else(|| lane.judge(&call, &error));
            tracing::debug!(provider = provider.id, model = settings.name, %error, ?verdict, "an attempt failed");
            let billing = self.billing(&error);
            flight.failed(&error, billing);
            attempts.failed(&error, billing).await?;
            if settings.structured_output.is_none()
                && request.native_schema().is_some()
                && may_refuse_schema(&error)
            {
                native_was_refused = true;
                continue;
            }
            Box::pin(self.follow(verdict, &mut call, error, attempts)).await?;
        }
    }

    /// Does as the verdict on a failed attempt says, and returns once the next attempt is due.
    async fn follow(
        &self,
        mut verdict: Verdict,
        call: &mut Call,
        error: ModelError,
        attempts: &mut dyn Attempts,
    ) -> Result<(), CallError> {
        let lane = &self.0.lane;
        loop {
            let wait = match verdict.next {
                Next::Fail(blame) => return Err(call.final_error(error, blame).into()),
                // Jittered, so that calls which failed together don't return together.
                Next::Retry { backoff, asked } => backoff.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked),
                Next::Probe if self.send_probe(&error, attempts).await? => Duration::ZERO,
                Next::Probe | Next::Wait => REJUDGE_AFTER,
            };
            if wait > Duration::ZERO {
                attempts.held(Holdup { model: self.clone(), error: Some(error.clone()) });
                lane.back_off(wait).await;
            }
            if let Next::Retry { .. } = verdict.next {
                call.retry(&verdict);
                return Ok(());
            }
            verdict = lane.judge(call, &error);
        }
    }

    /// Sends a minimal request, to tell whether `error` is the provider's or its own request's. To `attempts`
    /// it is one more attempt without an answer. Returns false if there was no slot for it.
    async fn send_probe(&self, error: &ModelError, attempts: &mut dyn Attempts) -> Result<bool, Stopped> {
        let mut request = self.probe_request();
        let bytes = size::of_prompt(&request.prompt);
        if attempts.is_budgeted() {
            let cap = *request.max_tokens.get_or_insert(ModelSettings::DEFAULT_MAX_TOKENS);
            attempts.reserve(self.bound(bytes, cap)).await?;
        }
        let demand = Demand::new(size::likely_tokens(bytes), request.max_tokens, self.0.adapter.charging);
        let Some(mut permit) = Permit::for_probe(&self.0.lane, demand) else {
            return attempts.failed(error, Billing::Free).await.map(|()| false);
        };
        attempts.depart().await?;
        permit.mark_sent();
        let flight = self.0.metrics.sent();
        let billing = match self.probe_with(&request).await {
            Ok(completion) => {
                flight.answered(&completion);
                permit.answered(&completion.usage, &completion.rates);
                Billing::Reported(completion.usage)
            }
            Err(failure) => {
                tracing::info!(
                    provider = self.0.provider.id,
                    "every call to `{}` fails: {failure}",
                    self.0.settings.name
                );
                let billing = self.billing(&failure);
                flight.failed(&failure, billing);
                match (failure.kind(), billing) {
                    // The small cap can leave a reply empty, but the provider served it.
                    (ErrorKind::InvalidReply, Billing::Reported(usage)) => {
                        permit.answered(&usage, failure.rates())
                    }
                    _ => drop(permit.failed(&failure)),
                }
                billing
            }
        };
        attempts.failed(error, billing).await.map(|()| true)
    }

    /// Makes one tiny attempt, to see whether this model can be used.
    pub async fn probe(&self) -> Result<Completion, ModelError> {
        self.probe_with(&self.probe_request()).await
    }

    fn probe_request(&self) -> Request {
        let prompt = Prompt::new(RunId::generate(), vec![Message::User("Reply with the word OK.".into())]);
        let mut request = Request::new(prompt, Arc::clone(&self.0.settings));
        // A cap below its allowance for reasoning would be refused.
        if request.settings.reasoning.is_none() {
            request.max_tokens = Some(PROBE_TOKENS);
        }
        request
    }

    async fn probe_with(&self, request: &Request) -> Result<Completion, ModelError> {
        let attempt =
            tokio::time::timeout(PROBE_PATIENCE, self.attempt(request, size::of_prompt(&request.prompt)));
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

    fn billing(&self, error: &ModelError) -> Billing {
        match error.billing() {
            Billing::Reported(usage) => Billing::Reported(self.priced(usage)),
            other => other,
        }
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
