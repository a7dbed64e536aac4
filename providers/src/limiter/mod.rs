//! One fair limiter for each provider: concurrency, requests and tokens a minute.
//!
//! A [`Limiter`] holds what the provider's models share, and a lane for each model, since providers set
//! and report their limits by model. Flows take turns, among the calls that their lanes would let go.
//! All decisions are made under one lock, in `queue`; there is no background task.

mod bucket;
mod demand;
mod lane;
mod line;
mod memory;
mod meter;
mod permit;
mod queue;
mod quota;
mod share;
mod throttle;
mod wait;

use std::{sync::Arc, time::Duration};

use convoke_domain::{ProviderSettings, RateLimits};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use self::{
    demand::{Charging, Demand},
    lane::LaneSettings,
    memory::Memo,
    permit::Permit,
};
pub use self::{
    line::Flow,
    memory::LimitMemory,
    share::RateDemand,
    wait::{Wait, WaitReason},
};
use self::{queue::Queue, share::Share};
use crate::{
    ErrorKind, ModelError,
    files::FileRoom,
    judge::{Call, Verdict},
};

pub(crate) struct Limiter {
    provider: String,
    queue: Mutex<Queue>,
    file_room: FileRoom,
}

impl Limiter {
    pub(crate) fn new(provider: &ProviderSettings) -> Arc<Self> {
        Arc::new(Self {
            provider: provider.id.clone(),
            queue: Mutex::new(Queue::new(provider)),
            file_room: FileRoom::new(),
        })
    }

    /// The lane of a model, which is opened on first use.
    pub(crate) fn lane(self: Arc<Self>, settings: LaneSettings) -> LaneHandle {
        // The memory is someone else's code, so it is never called under the lock.
        let remembered = settings.memo.as_ref().and_then(Memo::recall).unwrap_or_default();
        let index = self.queue.lock().open(&settings, remembered);
        LaneHandle { limiter: self, index, memo: settings.memo }
    }

    /// Keeps to `fraction` of every limit, and from `until` on sends nothing.
    pub(crate) fn share(&self, fraction: f64, until: Instant) {
        self.queue.lock().set_share(Share { fraction, until });
    }

    pub(crate) fn set_limits(&self, max_concurrency: u32, limits: RateLimits) {
        self.queue.lock().set_limits(max_concurrency, limits);
    }

    pub(crate) fn appetite(&self) -> RateDemand {
        self.queue.lock().appetite()
    }

    pub(crate) fn waits(&self) -> Vec<Wait> {
        self.queue.lock().waits(&self.provider)
    }
}

/// A client's way into the limiter.
pub(crate) struct LaneHandle {
    limiter: Arc<Limiter>,
    index: usize,
    memo: Option<Memo>,
}

impl LaneHandle {
    /// Says why all calls to the model are paused, if they are.
    pub(crate) fn pause(&self) -> Option<String> {
        let mut queue = self.limiter.queue.lock();
        let lane = queue.lane(self.index);
        let reason = lane.pause(Instant::now())?.reason;
        Some(format!("`{}` is {reason}: {}", lane.model, lane.latest_error.as_ref()?))
    }

    pub(crate) fn file_room(&self) -> &FileRoom {
        &self.limiter.file_room
    }

    pub(crate) fn room(&self) -> Option<u32> {
        self.limiter.queue.lock().room(self.index)
    }

    /// Refuses a request that no amount of waiting would let through.
    pub(crate) fn check_size(&self, demand: Demand) -> Result<(), ModelError> {
        let needed = demand.least_tokens();
        let Some(limit) = self.limiter.queue.lock().token_limit(self.index).filter(|limit| needed > *limit)
        else {
            return Ok(());
        };
        let message = format!(
            "the request needs about {needed} tokens, and provider `{}` allows only {limit} tokens a minute; \
             shorten the input, lower `max_tokens` or raise the limit",
            self.limiter.provider
        );
        Err(ModelError::new(ErrorKind::RequestTooLarge, message))
    }

    /// Judges the latest failure of `call` again, now that more is known.
    pub(crate) fn judge(&self, call: &Call, error: &ModelError) -> Verdict {
        let mut queue = self.limiter.queue.lock();
        let verdict = queue.lane(self.index).judge(call, error, Instant::now());
        queue.dispatch();
        verdict
    }

    /// Sleeps before a retry, where the live view can see it.
    pub(crate) async fn back_off(&self, wait: Duration) {
        struct Counted<'a>(&'a LaneHandle);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.limiter.queue.lock().lane(self.0.index).backing_off.0 -= 1;
            }
        }
        {
            let mut queue = self.limiter.queue.lock();
            let (calls, due) = &mut queue.lane(self.index).backing_off;
            (*calls, *due) = (*calls + 1, Instant::now().checked_add(wait));
        }
        let _counted = Counted(self);
        tokio::time::sleep(wait).await;
    }
}
