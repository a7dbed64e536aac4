//! A call in the batch tier. It is made once for each of its attempts, and once more to read the last outcome.

use std::sync::atomic::Ordering::Relaxed;

use convoke_domain::{ModelSettings, Tier};

use super::{Answer, CallError, Inner, ModelClient, call::may_refuse_schema};
use crate::{
    Attempts, Completion, ErrorKind, ModelError, Request,
    batch::{BatchQueue, Deferred, Returned, Terms},
    files, flex, reasoning, size,
};

impl ModelClient {
    /// Its provider's batch API, if there is one, whatever its own tier.
    pub fn batch_queue(&self) -> Option<&BatchQueue> {
        self.0.batch_queue.as_ref()
    }

    /// Whether its provider has `tier`.
    pub fn offers(&self, tier: Tier) -> bool {
        match tier {
            Tier::Standard => true,
            Tier::Flex => flex::field(self.0.provider.kind).is_some(),
            _ => self.0.batch_queue.is_some(),
        }
    }

    /// Whether `returned` was deferred by this model.
    pub(crate) fn sent(&self, returned: &Returned) -> bool {
        self.batch_queue().is_some_and(|queue| queue.name() == returned.queue)
    }

    /// Reads the outcome of an attempt that has returned, and defers the next if one is due. `None` means that the
    /// next is to be sent directly.
    pub(super) async fn call_deferred(
        &self,
        queue: &BatchQueue,
        request: &Request,
        attempts: &mut dyn Attempts,
    ) -> Result<Option<Answer>, CallError> {
        let Inner { adapter, settings, provider, refuses_native_output, .. } = &*self.0;
        let mut request = Request { listener: None, tier: Tier::Batch, ..request.clone() };
        let (bytes, mut terms) = (size::of_prompt(&request.prompt), Terms::default());
        if let Some(returned) = attempts.returned().filter(|returned| self.sent(returned)) {
            terms = returned.terms;
            let Terms { max_tokens, native_output, .. } = terms;
            let sent = Request { max_tokens, native_output, ..request.clone() };
            let error = match self.read(queue, &sent, returned, bytes) {
                Ok(completion) => {
                    self.0.metrics.sent().answered(&completion);
                    refuses_native_output.fetch_or(terms.native_was_refused, Relaxed);
                    return Ok(Some(Answer {
                        is_fallback: false,
                        completion,
                        model: self.clone(),
                        max_tokens,
                        prompt: request.prompt,
                    }));
                }
                Err(error) => error,
            };
            let billing = self.billing(&error, Tier::Batch);
            self.0.metrics.sent().failed(&error, billing);
            attempts.failed(&error, billing).await?;
            let is_schema = settings.structured_output.is_none()
                && sent.native_schema().is_some()
                && may_refuse_schema(&error);
            let may_mend = self.gives_up_logprobs(&error)
                || queue.api.adapts_to(&error)
                || error.may_pass()
                || error.kind() == ErrorKind::RateLimited;
            if is_schema && !may_mend {
                terms.native_was_refused = true;
            } else if may_mend && terms.failures < provider.max_retries {
                terms.failures += 1;
            } else {
                return Err(error.into());
            }
        }
        if settings.tier != Tier::Batch {
            return Ok(None);
        }
        request.native_output =
            adapter.native_output && !terms.native_was_refused && !refuses_native_output.load(Relaxed);
        request.logprobs = self.asks_for_logprobs();
        if attempts.is_budgeted() {
            let cap = *request.max_tokens.get_or_insert(ModelSettings::DEFAULT_MAX_TOKENS);
            attempts.reserve(self.bound(bytes, cap, Tier::Batch)).await?;
        }
        (terms.max_tokens, terms.native_output) = (request.max_tokens, request.native_output);
        let _file_room = self.0.lane.file_room().take(&request.prompt).await;
        let body = queue.api.encode(files::load(&request, attempts).await?.as_ref().unwrap_or(&request))?;
        Err(attempts.defer(Deferred { queue: queue.name().to_owned(), body, terms }).await.into())
    }

    fn read(
        &self,
        queue: &BatchQueue,
        request: &Request,
        returned: &Returned,
        bytes: u64,
    ) -> Result<Completion, ModelError> {
        let mut completion = queue.api.decode(request, returned.reply()?.get())?;
        reasoning::separate(&mut completion.reply, &request.prompt);
        self.accept(Completion { tier: Tier::Batch, ..completion }, request, bytes)
    }
}
