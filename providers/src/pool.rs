//! What a process's model clients share.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use convoke_domain::{Media, ModelSettings, ProviderKind, ProviderSettings, RateLimits, Tier};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use crate::{
    LimitMemory, Model, ModelClient, RateDemand, ScriptedModel, SetupError, Wait, anthropic, chat,
    client::Adapter,
    flex, gemini,
    http::{self, Endpoint, Servers},
    limiter::{LaneSettings, Limiter, Memo},
    metrics::Metrics,
    openai,
    reasoning::WithoutTags,
    responses,
};

/// Connections to each server, and one limiter for each provider id, for as long as the pool or a clone of it lives.
///
/// A provider's limits are those of the first settings that come with its id, until [`set_limits`](Self::set_limits).
#[derive(Clone, Default)]
pub struct Providers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    servers: Servers,
    limiters: Mutex<BTreeMap<String, Arc<Limiter>>>,
    memory: Option<Arc<dyn LimitMemory>>,
    metrics: Metrics,
    is_shared: AtomicBool,
}

impl Providers {
    /// A pool that forgets what it learns when it is dropped.
    pub fn new() -> Self {
        Self::default()
    }

    /// A pool that starts from the limits in `memory`, and keeps there those that it learns.
    pub fn with_memory(memory: Arc<dyn LimitMemory>) -> Self {
        Self(Arc::new(Shared { memory: Some(memory), ..Shared::default() }))
    }

    /// A client for `model` at `provider`. Nothing is sent yet.
    pub fn client(
        &self,
        provider: &ProviderSettings,
        model: &ModelSettings,
    ) -> Result<ModelClient, SetupError> {
        type Adapt = fn(Endpoint, &ProviderSettings, &ModelSettings) -> Result<Adapter, SetupError>;
        let patient = (model.tier == Tier::Flex).then(|| flex::patient(provider));
        let provider = patient.as_ref().unwrap_or(provider);
        require_tier(provider, model)?;
        let adapt: Adapt = match provider.kind {
            ProviderKind::Scripted => {
                return Ok(self.custom(ScriptedModel::built_in(), provider, &accepting(model, true)));
            }
            ProviderKind::OpenAi
            | ProviderKind::OpenAiResponses
            | ProviderKind::Azure
            | ProviderKind::OpenRouter => {
                |endpoint, provider, model| match openai::speaks_responses(&endpoint, provider, model) {
                    true => responses::adapter(endpoint, provider, model),
                    false => chat::adapter(endpoint, provider, model),
                }
            }
            ProviderKind::Anthropic => |endpoint, provider, _| anthropic::adapter(endpoint, provider),
            ProviderKind::Gemini => |endpoint, _, model| gemini::adapter(endpoint, model),
            _ => return Err(SetupError::Kind { provider: provider.id.clone() }),
        };
        let endpoint = Endpoint::new(provider, &self.0.servers)?;
        let key = format!("{} {} {}", provider.id, endpoint.shown_url(), model.name);
        let nothing_configured = provider.max_concurrency == ProviderSettings::DEFAULT_MAX_CONCURRENCY
            && [provider.limits, model.limits] == [RateLimits::default(); 2];
        let lane = self.limiter(provider, http::most_calls).lane(LaneSettings {
            slow_start: nothing_configured,
            memo: self.0.memory.clone().map(|memory| Memo { memory, key }),
            ..LaneSettings::in_process(model)
        });
        // Few servers that copy Chat Completions take its files.
        let takes_pdfs = !matches!(provider.kind, ProviderKind::OpenAi | ProviderKind::OpenRouter)
            || openai::is_openai(&endpoint, provider);
        let adapter = adapt(endpoint, provider, model)?;
        Ok(ModelClient::assemble(
            Adapter { model: Arc::new(WithoutTags(adapter.model)), ..adapter },
            accepting(model, takes_pdfs),
            provider,
            lane,
            &self.0.metrics,
        ))
    }

    /// A client for your own model, which shares the limiter of `provider` and shows in [`waits`](Self::waits).
    pub fn custom(
        &self,
        model: impl Model,
        provider: &ProviderSettings,
        settings: &ModelSettings,
    ) -> ModelClient {
        let limiter = self.limiter(provider, |provider| provider.max_concurrency);
        let lane = limiter.lane(LaneSettings::in_process(settings));
        ModelClient::assemble(
            Adapter::in_process(model, provider),
            settings.clone(),
            provider,
            lane,
            &self.0.metrics,
        )
    }

    /// Gives each provider's limiter the limits of the settings that `find` has for its id.
    pub fn set_limits(&self, find: impl Fn(&str) -> Option<ProviderSettings>) {
        for (id, limiter) in &*self.0.limiters.lock() {
            if let Some(provider) = find(id) {
                limiter.set_limits(http::most_calls(&provider), provider.limits);
            }
        }
    }

    /// The calls that are being held back now, and why.
    pub fn waits(&self) -> Vec<Wait> {
        self.0.limiters.lock().values().flat_map(|limiter| limiter.waits()).collect()
    }

    /// How each provider, by id, has been used since this was last called.
    pub fn demands(&self) -> BTreeMap<String, RateDemand> {
        self.0.limiters.lock().iter().map(|(id, limiter)| (id.clone(), limiter.appetite())).collect()
    }

    /// Keeps to these fractions of providers' limits. Other providers, and from `until` on all, are sent nothing.
    pub fn share(&self, fractions: &BTreeMap<String, f64>, until: Instant) {
        self.0.is_shared.store(true, SeqCst);
        for (id, limiter) in &*self.0.limiters.lock() {
            limiter.share(fractions.get(id).copied().unwrap_or_default(), until);
        }
    }

    /// Adds the metrics of this pool's clients to `registry`.
    #[doc(hidden)]
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.metrics.clone().register(registry);
    }

    fn limiter(&self, provider: &ProviderSettings, most_calls: fn(&ProviderSettings) -> u32) -> Arc<Limiter> {
        let open = || {
            let mut provider = provider.clone();
            provider.max_concurrency = most_calls(&provider);
            let limiter = Limiter::new(&provider);
            if self.0.is_shared.load(SeqCst) {
                limiter.share(0.0, Instant::now());
            }
            limiter
        };
        Arc::clone(self.0.limiters.lock().entry(provider.id.clone()).or_insert_with(open))
    }
}

fn require_tier(provider: &ProviderSettings, model: &ModelSettings) -> Result<(), SetupError> {
    let exists = match model.tier {
        Tier::Standard => true,
        Tier::Flex => flex::field(provider.kind).is_some(),
        _ => {
            openai::has_batches(provider)
                || matches!(provider.kind, ProviderKind::Anthropic | ProviderKind::Gemini)
        }
    };
    exists.then_some(()).ok_or_else(|| SetupError::Tier {
        provider: provider.id.clone(),
        model: model.name.clone(),
        tier: model.tier,
    })
}

/// `model`, which takes images, and perhaps PDFs, unless it says otherwise.
fn accepting(model: &ModelSettings, takes_pdfs: bool) -> ModelSettings {
    let mut model = model.clone();
    model
        .accepts
        .get_or_insert_with(|| [Media::Image].into_iter().chain(takes_pdfs.then_some(Media::Pdf)).collect());
    model
}

impl fmt::Debug for Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Providers").field(&self.0.limiters.lock().keys()).finish()
    }
}
