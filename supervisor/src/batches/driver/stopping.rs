//! What stops a batch early, and how its rows are told.

use std::time::Duration;

use convoke_actors::Stop;
use convoke_domain::Reason;
use convoke_loom::LoomError;

use super::State;
use crate::batches::{
    BatchStop,
    executor::{Obstacle, RowExecutor},
};

/// A row that the budget refuses may just be a large one. After this many running, the budget is spent.
const MAX_REFUSALS: u32 = 200;

impl State {
    pub(super) fn on_obstacle(&mut self, obstacle: Obstacle) {
        match obstacle {
            Obstacle::Budget(shortfall, needed) => {
                if matches!(self.stopped, None | Some(BatchStop::Budget(_))) {
                    self.stopped = Some(BatchStop::Budget(shortfall));
                    self.refused = needed;
                }
                self.refusals += 1;
                if self.refusals >= MAX_REFUSALS {
                    self.supply.close();
                }
            }
            Obstacle::Provider(error) | Obstacle::Outage(error) => {
                self.stop(BatchStop::Provider(error), Stop::PATIENT);
            }
            Obstacle::Damage { loom, cause } => {
                self.on_obstacle(Obstacle::Loom(LoomError::Damaged { path: loom.into(), cause }));
            }
            Obstacle::Loom(error) => {
                self.broken.get_or_insert(error);
                self.stop(BatchStop::Cancelled, Duration::ZERO);
            }
        }
    }

    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
        self.stop(BatchStop::Cancelled, Stop::GRACE);
    }

    pub(super) fn stop(&mut self, why: BatchStop, grace: Duration) {
        self.stop_as(why, Stop::within(Reason::Cancelled, grace));
    }

    pub(super) fn stop_as(&mut self, why: BatchStop, stop @ Stop { grace, .. }: Stop) {
        let is_first = matches!(self.stopped, None | Some(BatchStop::Budget(_)));
        if is_first {
            // The rows that it has yet to be given would get no further.
            let feeding =
                self.job.group.as_ref().filter(|_| self.supply.is_growing() && why != BatchStop::Cancelled);
            feeding.into_iter().for_each(|group| group.canceller().stop(stop));
            self.stopped = Some(why);
        }
        if is_first || grace < Stop::PATIENT {
            match &mut self.executor {
                RowExecutor::Here { scope, .. } => scope.close(),
                RowExecutor::Workers(remote) => remote.recall(grace),
            }
            self.supply.close();
            self.rows.stop(stop, |_| true);
        }
    }
}
