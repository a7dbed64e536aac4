//! The batch tier. Entities park on tickets, and the collector of their run or batch carries those through the
//! providers' batch APIs, a round at a time.
//!
//! It runs in the process that has claimed the work, and keeps nothing in memory that a crash must not lose.

mod cancel;
mod collect;
mod lane;
mod room;
mod submit;

use std::{collections::BTreeMap, time::Duration};

use convoke_actors::{Agent, Halt, Residency};
use convoke_domain::{RunId, Tier, WaitingOn};
use convoke_loom::{JobStage, Loom, LoomError};
use convoke_providers::{ModelClient, ModelError};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) use self::cancel::cancel_jobs;
use self::lane::Lane;

/// How often the loom is looked at when no job is due, for a job that has filled up or been cancelled.
const TICK: Duration = Duration::from_secs(5);
/// How long the step under way may take once the work has ended. To cut it short is as safe as a crash.
const GRACE: Duration = Duration::from_secs(5);

/// A collector at work. Dropping it stops it at once.
#[derive(Debug)]
pub(crate) struct Collector {
    task: AbortOnDropHandle<()>,
    stop: CancellationToken,
}

/// How a collector is to start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CollectorOptions {
    /// Whether the work has run before, and so may have tickets whatever its tier is now.
    pub is_resumed: bool,
    /// Whether to collect what has finished, submit what is ready, and wait for nothing more.
    pub detaches: bool,
}

#[derive(Debug)]
enum Failure {
    Loom(LoomError),
    Provider(ModelError),
}

struct Rounds {
    loom: Loom,
    work: RunId,
    residency: Residency,
    lanes: Vec<Lane>,
    detaches: bool,
    stop: CancellationToken,
    /// Whether budgets may have gained room since the entities that wait for that were last woken.
    may_have_room: bool,
    /// The jobs of other batches that share the budget.
    neighbours: usize,
}

impl Collector {
    /// Starts one for `work`, which this process has claimed, if that needs one. `agents` are all that it can reach.
    ///
    /// Call it before reading what the work has been charged, since it frees the reservations of unsent calls.
    pub(crate) async fn start(
        loom: &Loom,
        work: &RunId,
        agents: &[Agent],
        residency: &Residency,
        CollectorOptions { is_resumed, detaches }: CollectorOptions,
    ) -> Result<Option<Self>, LoomError> {
        let models =
            || agents.iter().flat_map(|agent| agent.model().chain().chain(agent.summariser().chain()));
        let has_leftovers = is_resumed && loom.has_tickets_or_jobs(work.clone()).await?;
        if !has_leftovers && !models().any(|model| model.settings().tier == Tier::Batch) {
            return Ok(None);
        }
        while has_leftovers && loom.withdraw_tickets(work.clone()).await? {}
        let queue_of =
            |model: ModelClient| model.batch_queue().map(|queue| (queue.name().to_owned(), queue.clone()));
        let mut lanes = Vec::new();
        for queue in BTreeMap::from_iter(models().filter_map(queue_of)).into_values() {
            lanes.push(Lane::open(loom, work, queue, !detaches).await?);
        }
        residency.stay_for(WaitingOn::ProviderBatch.into());
        let stop = CancellationToken::new();
        let rounds = Rounds {
            loom: loom.clone(),
            work: work.clone(),
            residency: residency.clone(),
            lanes,
            detaches,
            stop: stop.clone(),
            may_have_room: false,
            neighbours: 0,
        };
        Ok(Some(Self { task: AbortOnDropHandle::new(tokio::spawn(rounds.run())), stop }))
    }

    /// Stops it once the work has ended. Jobs that still run are left running, unless they have been cancelled.
    pub(crate) async fn finish(self) {
        self.stop.cancel();
        let _ = timeout(GRACE, self.task).await;
    }
}

impl Rounds {
    async fn run(mut self) {
        match self.until_stopped().await {
            Ok(()) => self.residency.leave(WaitingOn::ProviderBatch.into()),
            Err(Failure::Loom(error)) => return self.residency.halt(Halt::Loom(error)),
            Err(Failure::Provider(error)) => return self.residency.halt(Halt::Provider(error.to_string())),
        }
        self.stop.cancelled().await;
        for lane in &mut self.lanes {
            lane.watches.values_mut().for_each(|watch| watch.due = Instant::now());
            // What is left over now is found by the next collector, or by whoever cancelled it.
            let _ = lane.collect(|job| job.is_cancelled || matches!(job.stage, JobStage::Over { .. })).await;
        }
    }

    async fn until_stopped(&mut self) -> Result<(), Failure> {
        let mut idle = self.residency.idle();
        while !self.stop.is_cancelled() {
            let mut has_progressed = false;
            for lane in &mut self.lanes {
                lane.collect(|_| true).await?;
                has_progressed |= std::mem::take(&mut lane.has_progressed);
            }
            if has_progressed {
                self.may_have_room = true;
                self.catch_up().await?;
            }
            let is_idle = *idle.borrow_and_update();
            // Those that waited for the budget go first, so that they join this round.
            if is_idle && std::mem::take(&mut self.may_have_room) && self.release_held(false).await? {
                continue;
            }
            if self.submit(is_idle).await? {
                continue;
            }
            if is_idle && self.is_stuck().await? && self.release_held(true).await? {
                continue;
            }
            if self.detaches && is_idle && !self.lanes.iter().any(Lane::is_unsettled) {
                break;
            }
            tokio::select! {
                _ = idle.changed() => {}
                () = sleep_until(self.next_due()) => {}
                () = self.stop.cancelled() => {}
            }
        }
        Ok(())
    }

    /// Creates at most one job in each lane, and says whether it tried.
    async fn submit(&mut self, is_idle: bool) -> Result<bool, Failure> {
        let mut has_tried = false;
        for lane in &mut self.lanes {
            has_tried |= !self.stop.is_cancelled() && lane.submit(is_idle).await?;
        }
        Ok(has_tried)
    }

    /// Returns once the work has heard every wake so far, so that it is idle only if they led to nothing more.
    async fn catch_up(&self) -> Result<(), LoomError> {
        let mut heard = self.residency.heard();
        // Signals arrive in order. One is lost only if the top of the work is not there to hear it.
        while !self.stop.is_cancelled() {
            self.loom.wake(self.work.clone()).await?;
            if let Ok(Some(_)) = timeout(TICK, self.stop.run_until_cancelled(heard.changed())).await {
                break;
            }
        }
        Ok(())
    }

    /// Wakes the entities that wait for room in a budget, and says whether there were any.
    async fn release_held(&self, is_last: bool) -> Result<bool, LoomError> {
        let (began, mut were_any) = (self.loom.now(), false);
        while self.loom.release_held(self.work.clone(), began, is_last).await? {
            were_any = true;
        }
        if were_any {
            self.catch_up().await?;
        }
        Ok(were_any)
    }

    /// Whether no call that has a reservation is on its way, so that no budget will gain room.
    async fn is_stuck(&mut self) -> Result<bool, LoomError> {
        if self.lanes.iter().any(|lane| lane.running().next().is_some() || lane.paused_until > Instant::now())
        {
            return Ok(false);
        }
        let all = self.loom.provider_jobs(self.work.work()).await?;
        let is_tended = |queue: &str| {
            self.work != self.work.work() || self.lanes.iter().any(|lane| lane.queue.name() == queue)
        };
        let neighbours = all.iter().filter(|job| job.holds_tickets() && is_tended(&job.queue)).count();
        let earlier = std::mem::replace(&mut self.neighbours, neighbours);
        self.may_have_room |= neighbours < earlier;
        Ok(neighbours == 0 && earlier == 0)
    }

    fn next_due(&self) -> Instant {
        let now = Instant::now();
        let polls = self.lanes.iter().flat_map(|lane| lane.watches.values().map(|watch| watch.due));
        let pauses = self.lanes.iter().map(|lane| lane.paused_until).filter(|until| *until > now);
        polls.chain(pauses).fold(now + TICK, Instant::min)
    }
}

impl From<LoomError> for Failure {
    fn from(error: LoomError) -> Self {
        Self::Loom(error)
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::Provider(error)
    }
}
