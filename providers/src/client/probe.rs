//! A minimal request, which shows whether a model can be used at all.

use std::{sync::Arc, time::Duration};

use convoke_domain::{Message, ModelSettings, Prompt, RunId, Tier};

use super::ModelClient;
use crate::{
    Attempts, Billing, Completion, ErrorKind, ModelError, Request, Stopped,
    limiter::{Demand, Permit},
    size,
};

const PROBE_TOKENS: u32 = 16;
const PROBE_PATIENCE: Duration = Duration::from_secs(60);

impl ModelClient {
    /// Sends a minimal request, to tell whether `error` is the provider's or its own request's. To `attempts`
    /// it is one more attempt without an answer. Returns false if there was no slot for it.
    pub(super) async fn send_probe(
        &self,
        error: &ModelError,
        attempts: &mut dyn Attempts,
    ) -> Result<bool, Stopped> {
        let mut request = self.probe_request();
        let bytes = size::of_prompt(&request.prompt);
        if attempts.is_budgeted() {
            let cap = *request.max_tokens.get_or_insert(ModelSettings::DEFAULT_MAX_TOKENS);
            attempts.reserve(self.bound(bytes, cap, Tier::Standard)).await?;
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
                let billing = self.billing(&failure, Tier::Standard);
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
        // Sent in the standard tier, since a flex call may outlast the patience.
        let mut request = Request::new(prompt, Arc::new(self.0.settings.clone()));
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
}
