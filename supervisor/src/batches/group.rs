//! Batches that are one job: they share a budget, a trace, a limit on rows at work, and a line in listings.

use std::sync::{Arc, OnceLock};

use convoke_actors::{Account, Agent, Stop, spans};
use convoke_domain::{BatchId, Budget, RunId};
use convoke_loom::{GroupDraft, GroupSpec, SignalKind, Tally};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::Span;

use super::{BatchBuilder, BatchReport, BatchStop};
use crate::{
    Error,
    runs::{Canceller, Core},
    waits::Subscription,
};

/// Several batches as one job, such as the steps of a pipeline. Cheap to clone.
///
/// Its members can be planned at any time, and started between [`start`](Self::start) and [`finish`](Self::finish).
#[derive(Clone, Debug)]
pub struct BatchGroup(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    core: Arc<Core>,
    draft: GroupDraft,
    slots: Option<Arc<Semaphore>>,
    /// Set once it has started. `None` within is a budget with no limit.
    account: OnceLock<Option<Arc<Account>>>,
    /// While this process has it.
    claim: Mutex<Option<(Span, Subscription)>>,
    stops: Arc<Mutex<Stops>>,
}

#[derive(Debug, Default)]
struct Stops {
    /// The latest, which a member that starts later is given at once.
    stop: Option<Stop>,
    members: Vec<Canceller>,
}

impl BatchGroup {
    pub(crate) async fn new(core: Arc<Core>, spec: GroupSpec) -> Result<Self, Error> {
        let permits = |rows: usize| Arc::new(Semaphore::new(rows.clamp(1, Semaphore::MAX_PERMITS)));
        let (slots, draft) = (spec.concurrency.map(permits), core.loom().draft_group(spec).await?);
        let (account, claim, stops) = Default::default();
        Ok(Self(Arc::new(Shared { core, draft, slots, account, claim, stops })))
    }

    /// The id of the group that it continues, or will begin.
    pub fn id(&self) -> &BatchId {
        &self.0.draft.id
    }

    /// The budget that its members share.
    pub fn budget(&self) -> Budget {
        self.0.draft.budget
    }

    /// Describes the member that is known by `key`, which continues what that has done before. Leave its name and its
    /// budget unset.
    pub fn batch(&self, agent: &Agent, key: &str) -> BatchBuilder {
        let spec = &self.0.draft.spec;
        let batch = BatchBuilder::new(Arc::clone(&self.0.core), agent.clone()).fresh(self.0.draft.is_fresh);
        let batch = spec.concurrency.into_iter().fold(batch, BatchBuilder::concurrency);
        batch.origin(spec.label.clone(), None).member_of(self.clone(), self.id().member(key))
    }

    /// Whether it could still be planned again as the continuation of another group.
    pub fn can_take_over(&self) -> bool {
        self.0.draft.is_new() && self.0.account.get().is_none()
    }

    /// Whether members may be at work at the same time. Workers keep to a budget for one batch at a time.
    pub fn can_overlap(&self) -> bool {
        self.0.core.cluster.get().is_none() || self.budget().is_unlimited()
    }

    /// Enters it in the loom, and takes it for this process.
    pub async fn start(&self) -> Result<(), Error> {
        let (Shared { core, draft, .. }, id) = (&*self.0, RunId::from(self.id()));
        core.loom().claim_group(draft.clone()).await?;
        let canceller = self.canceller();
        let cancellation = core.feed.listen(Some(id.clone()), move |signal| {
            if signal.kind == SignalKind::Cancel && signal.run == id {
                canceller.cancel();
            }
        });
        *self.0.claim.lock() = Some((spans::group(&draft.spec.title, draft.id.as_str()), cancellation));
        // A cancellation may have come between the claim and the listening.
        if core.loom().is_cancelled((&draft.id).into()).await? {
            self.canceller().cancel();
        }
        // Unsent calls of the batch tier are asked afresh, and must not count twice.
        while core.loom().withdraw_tickets((&draft.id).into()).await? {}
        let account = Account::of_batch(&core.runtime, draft.id.clone(), draft.budget).await?;
        self.0.account.get_or_init(|| account);
        Ok(())
    }

    /// Cancels every member, those that start later too.
    pub fn canceller(&self) -> Canceller {
        let stops = Arc::clone(&self.0.stops);
        Canceller::new(move |stop| {
            let mut stops = stops.lock();
            stops.stop = Some(stop);
            stops.members.iter().for_each(|member| member.stop(stop));
        })
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.stops.lock().stop.is_some()
    }

    /// Gives it up once its members have ended, and returns `report` with what they have spent. Its tally counts the
    /// rows of the group's results. Without one, the group is left unfinished.
    pub async fn finish(&self, report: Option<BatchReport>) -> Result<BatchReport, Error> {
        drop(self.0.claim.lock().take());
        let (rows, mut report) = (report.as_ref().map(|report| report.tally), report.unwrap_or_default());
        report.tally =
            self.0.core.loom().release_group(self.id().clone(), rows, report.warnings.clone()).await?;
        let was_cut_short = self.is_cancelled() && !Tally::is_done(&report.tally);
        report.stopped = report.stopped.or(was_cut_short.then_some(BatchStop::Cancelled));
        Ok(report)
    }

    /// The span and the account for a member that is about to start.
    pub(super) fn running(&self) -> Result<(Span, Option<Arc<Account>>), Error> {
        let span = self.0.claim.lock().as_ref().map(|(span, _)| span.clone());
        span.zip(self.0.account.get().cloned()).ok_or(Error::GroupNotStarted)
    }

    pub(super) fn spec(&self) -> Arc<GroupSpec> {
        Arc::clone(&self.0.draft.spec)
    }

    pub(super) fn slots(&self) -> Option<&Arc<Semaphore>> {
        self.0.slots.as_ref()
    }

    pub(super) fn enlist(&self, member: Canceller) {
        let mut stops = self.0.stops.lock();
        stops.stop.into_iter().for_each(|stop| member.stop(stop));
        stops.members.push(member);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.claim.get_mut().is_some() {
            drop(self.core.loom().release_group(self.draft.id.clone(), None, Vec::new()));
        }
    }
}
