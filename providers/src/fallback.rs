//! Other models to try once one has failed for good.

use std::time::Duration;

use convoke_domain::Prompt;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Answer, Attempts, Blame, CallError, ModelClient, ModelError, error::Guess};

/// How long a model that is down goes unasked, so that every call does not first sit out its retries.
const REST: Duration = Duration::from_secs(30);

pub(crate) struct Fallbacks {
    spares: Vec<ModelClient>,
    /// For each model of the chain, why it is resting and until when.
    resting: Mutex<Vec<Option<(ModelError, Instant)>>>,
}

impl Fallbacks {
    pub(crate) fn new(spares: Vec<ModelClient>) -> Self {
        Self { resting: Mutex::new(vec![None; spares.len() + 1]), spares }
    }

    pub(crate) fn spares(&self) -> &[ModelClient] {
        &self.spares
    }

    pub(crate) async fn call(
        &self,
        first: &ModelClient,
        prompt: &Prompt,
        attempts: &mut dyn Attempts,
    ) -> Result<Answer, CallError> {
        let mut failure: Option<ModelError> = None;
        // The first model whose outage was left for the next, and has yet to be waited out.
        let mut in_outage = None;
        let chain = || std::iter::once(first).chain(&self.spares);
        // The models before one whose deferred attempt has returned have failed already.
        let reached = attempts.returned().and_then(|returned| chain().position(|model| model.sent(returned)));
        for (place, model) in chain().enumerate().skip(reached.unwrap_or(0)) {
            let may_leave = place < self.spares.len() || in_outage.is_some();
            let error = match self.try_one(place, model, prompt, attempts, may_leave).await {
                Err(CallError::Model(error)) => error,
                other => return other.map(|answer| Answer { is_fallback: place > 0, ..answer }),
            };
            if error.blame() == Blame::Outage {
                in_outage.get_or_insert((place, model));
            }
            let is_stopped = error.guess() == Guess::Stopped;
            let so_far = match failure.take() {
                Some(earlier) => earlier.then_fallback(&model.settings().name, error),
                None => error,
            };
            if is_stopped || (place == self.spares.len() && in_outage.is_none()) {
                return Err(so_far.into());
            }
            failure = Some(so_far);
        }
        let (place, model) = in_outage.unwrap_or((0, first));
        let outcome = model.call_alone(prompt, attempts, false).await;
        if outcome.is_ok() {
            self.resting.lock()[place] = None;
        }
        outcome.map(|answer| Answer { is_fallback: place > 0, ..answer })
    }

    async fn try_one(
        &self,
        place: usize,
        model: &ModelClient,
        prompt: &Prompt,
        attempts: &mut dyn Attempts,
        may_leave: bool,
    ) -> Result<Answer, CallError> {
        let rest = self.resting.lock()[place].clone();
        if let Some((why, _)) =
            rest.filter(|(_, until)| Instant::now() < *until && attempts.returned().is_none())
        {
            return Err(why.into());
        }
        let outcome = model.call_alone(prompt, attempts, may_leave).await;
        // The last model never rests: with no one else to ask, asking it is all there is.
        if let Err(CallError::Model(error)) = &outcome
            && error.stops_batch()
            && place < self.spares.len()
            && self.resting.lock()[place].replace((error.clone(), Instant::now() + REST)).is_none()
        {
            tracing::warn!(
                "model `{}` has failed, so its fallback takes over: {error}",
                model.settings().name
            );
        }
        outcome
    }
}
