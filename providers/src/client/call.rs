//! One call to one model: its attempts, and what is done between them.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use convoke_domain::{ModelSettings, Prompt, Tier};

use super::{Answer, CallError, Inner, ModelClient, pricing::estimate_missing_usage};
use crate::{
    Attempts, Billing, Completion, ErrorKind, Holdup, ModelError, Request, files,
    judge::{Call, Next, Verdict},
    leak,
    limiter::{Charging, Demand, Permit},
    size,
};

const SCHEMA_WORDS: [&str; 5] =
    ["schema", "response_format", "structured output", "grammar", "requested parameters"];
const REJUDGE_AFTER: Duration = Duration::from_millis(50);

impl ModelClient {
    /// With `has_fallback`, an outage is not waited out.
    pub(crate) async fn call_alone(
        &self,
        prompt: &Prompt,
        attempts: &mut dyn Attempts,
        has_fallback: bool,
    ) -> Result<Answer, CallError> {
        let Inner {
            adapter, settings, sent_settings, provider, lane, metrics, refuses_native_output, ..
        } = &*self.0;
        let prompt = &self.intake().fit(prompt, attempts).await?;
        let mut request = Request::new(prompt.clone(), Arc::clone(sent_settings));
        request.listener = attempts.listener().filter(|_| provider.stream);
        if attempts.is_budgeted() || self.needs_cap() {
            request.max_tokens = request.max_tokens.or_else(|| attempts.cap());
        }
        if let Some(queue) = self.batch_queue()
            && (attempts.returned().is_some() || (settings.tier == Tier::Batch && attempts.can_defer()))
            && let Some(answer) = Box::pin(self.call_deferred(queue, &request, attempts)).await?
        {
            return Ok(answer);
        }
        let bytes = size::of_prompt(prompt);
        // A flex call may be served, and billed, as a standard one.
        let bound = attempts.is_budgeted().then(|| {
            self.bound(
                bytes,
                *request.max_tokens.get_or_insert(ModelSettings::DEFAULT_MAX_TOKENS),
                Tier::Standard,
            )
        });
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
            let file_room = lane.file_room().take(prompt).await;
            let held = || attempts.held(Holdup { model: self.clone(), error: None });
            let mut permit = Permit::wait(lane, (demand, flow), &mut call, held).await;
            queued.admitted();
            request.native_output =
                adapter.native_output && !native_was_refused && !refuses_native_output.load(Relaxed);
            let loaded = files::load(&request, attempts).await?;
            attempts.depart().await?;
            permit.mark_sent();
            request.logprobs = self.asks_for_logprobs();
            let flight = metrics.sent();
            let outcome = self.attempt(loaded.as_ref().unwrap_or(&request), bytes).await;
            drop((loaded, file_room));
            let error = match outcome {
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
                        prompt: request.prompt,
                    });
                }
                Err(error) => error,
            };
            let verdict = permit.failed(&error).unwrap_or_else(|| lane.judge(&call, &error));
            tracing::debug!(provider = provider.id, model = settings.name, %error, ?verdict, "an attempt failed");
            let billing = self.billing(&error, Tier::Standard);
            flight.failed(&error, billing);
            attempts.failed(&error, billing).await?;
            if request.logprobs && self.gives_up_logprobs(&error) {
                continue;
            }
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

    pub(super) fn asks_for_logprobs(&self) -> bool {
        self.0.settings.logprobs && !self.0.refuses_logprobs.load(Relaxed)
    }

    /// Whether `error` is about log-probabilities, which are then asked for no more. Its status may be any.
    pub(super) fn gives_up_logprobs(&self, error: &ModelError) -> bool {
        let said = || error.to_string().to_lowercase().replace([' ', '_', '-'], "");
        let is_refusal = self.0.settings.logprobs && said().contains("logprob");
        self.0.refuses_logprobs.fetch_or(is_refusal, Relaxed);
        is_refusal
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

    pub(super) async fn attempt(&self, request: &Request, bytes: u64) -> Result<Completion, ModelError> {
        let Inner { adapter, provider, .. } = &*self.0;
        let Ok(outcome) = tokio::time::timeout(provider.timeout, adapter.model.complete(request)).await
        else {
            let message = format!(
                "provider `{}` gave no reply within {:?}; if the model needs longer, raise the provider's `timeout`",
                provider.id, provider.timeout
            );
            return Err(ModelError::new(ErrorKind::Timeout, message));
        };
        self.accept(outcome?, request, bytes)
    }

    /// Fills in the usage and the cost of a reply to a prompt of `bytes`, and checks that it can be used.
    pub(super) fn accept(
        &self,
        mut completion: Completion,
        request: &Request,
        bytes: u64,
    ) -> Result<Completion, ModelError> {
        leak::hide_key(&mut completion.reply, &self.0.provider);
        // The entity keeps it for as long as it lives.
        completion.reply.calls.shrink_to_fit();
        estimate_missing_usage(&mut completion, bytes, request.max_tokens);
        completion.usage = self.priced(completion.usage, completion.tier);
        match completion.reply.validate() {
            Ok(()) => Ok(completion),
            Err(invalid) => Err(ModelError::new(ErrorKind::InvalidReply, invalid.to_string())
                .with_billing(Billing::Reported(completion.usage))
                .with_rates(completion.rates)),
        }
    }
}

/// Servers also refuse a native schema with a 5xx or a 404, which counts only if it says so.
pub(super) fn may_refuse_schema(error: &ModelError) -> bool {
    match error.kind() {
        ErrorKind::InvalidRequest => true,
        ErrorKind::Server | ErrorKind::NotFound => {
            let said = error.to_string().to_lowercase();
            SCHEMA_WORDS.iter().any(|words| said.contains(words))
        }
        _ => false,
    }
}
