//! A call's place in line and then in flight. Dropping either gives it up.

use std::sync::Arc;

use convoke_domain::Usage;

use super::{
    Demand, Flow, LaneHandle,
    lane::{Ending, Grant},
    line::Waiter,
    queue::Entry,
};
use crate::{
    ModelError, RateReport,
    judge::{Call, Verdict},
};

/// Leave to make one attempt.
pub(crate) struct Permit<'a> {
    lane: &'a LaneHandle,
    /// `None` once it has ended.
    grant: Option<Grant>,
    sent: bool,
}

impl<'a> Permit<'a> {
    /// Waits for a turn, after telling `held` if it has to, and notes the attempt in `call`.
    pub(crate) async fn wait(
        lane: &'a LaneHandle,
        (demand, flow): (Demand, Flow),
        call: &mut Call,
        held: impl FnOnce(),
    ) -> Self {
        let entry = lane.limiter.queue.lock().enter(lane.index, flow, demand, *call);
        let grant = match entry {
            Entry::Admitted(grant) => grant,
            Entry::Waiting(waiter) => {
                let ticket = Ticket { lane, waiter, redeemed: false };
                held();
                ticket.redeem().await
            }
        };
        *call = grant.call.unwrap_or(*call);
        Self { lane, grant: Some(grant), sent: false }
    }

    /// `None` if the provider has no slot free.
    pub(crate) fn for_probe(lane: &'a LaneHandle, demand: Demand) -> Option<Self> {
        let grant = lane.limiter.queue.lock().enter_probe(lane.index, demand)?;
        Some(Self { lane, grant: Some(grant), sent: false })
    }

    /// From here on the provider may have counted the call, so dropping it refunds nothing.
    pub(crate) fn mark_sent(&mut self) {
        self.sent = true;
    }

    pub(crate) fn answered(mut self, usage: &Usage, rates: &RateReport) {
        self.end(Ending::Answered(usage, rates));
    }

    /// Gives the verdict, unless this was a probe.
    pub(crate) fn failed(mut self, error: &ModelError) -> Option<Verdict> {
        self.end(Ending::Failed(error))
    }

    fn end(&mut self, ending: Ending<'_>) -> Option<Verdict> {
        let grant = self.grant.take()?;
        let LaneHandle { limiter, index, memo, .. } = self.lane;
        let mut queue = limiter.queue.lock();
        let before = queue.lane(*index).learned();
        let verdict = queue.end(*index, &grant, ending);
        let learned = queue.lane(*index).learned();
        drop(queue);
        if let Some(memo) = memo.as_ref().filter(|_| learned != before) {
            memo.remember(learned);
        }
        verdict
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.end(if self.sent { Ending::Abandoned } else { Ending::Unsent });
    }
}

struct Ticket<'a> {
    lane: &'a LaneHandle,
    waiter: Arc<Waiter>,
    redeemed: bool,
}

impl Ticket<'_> {
    async fn redeem(mut self) -> Grant {
        let queue = &self.lane.limiter.queue;
        loop {
            if let Some(grant) = self.waiter.grant.get() {
                self.redeemed = true;
                return *grant;
            }
            let alarm = queue.lock().alarm_for(self.waiter.place);
            let woken = self.waiter.wake.notified();
            match alarm {
                Some(at) => {
                    if tokio::time::timeout_at(at, woken).await.is_err() {
                        queue.lock().dispatch();
                    }
                }
                None => woken.await,
            }
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if self.redeemed {
            return;
        }
        let mut queue = self.lane.limiter.queue.lock();
        if !queue.leave(self.lane.index, self.waiter.place)
            && let Some(grant) = self.waiter.grant.get()
        {
            queue.end(self.lane.index, grant, Ending::Unsent);
        }
    }
}
