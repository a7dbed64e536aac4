//! Working time, for the `timeout` ward.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// How often a stopped clock that is nearly out is looked at.
const GLANCE: Duration = Duration::from_millis(20);

/// Runs while a request or a tool is under way anywhere at or below one entity, and stands still
/// while they all wait their turn.
#[derive(Debug)]
pub(crate) struct WorkClock {
    above: Option<Arc<WorkClock>>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    workers: usize,
    since: Instant,
    worked: Duration,
}

/// Keeps a clock, and all above it, running.
#[derive(Debug)]
pub(crate) struct Working(Arc<WorkClock>);

impl WorkClock {
    pub(crate) fn new(above: Option<Arc<Self>>, worked: Duration) -> Arc<Self> {
        Arc::new(Self { above, state: Mutex::new(State { workers: 0, since: Instant::now(), worked }) })
    }

    pub(crate) fn work(self: &Arc<Self>) -> Working {
        self.chain().for_each(|clock| clock.read().workers += 1);
        Working(Arc::clone(self))
    }

    pub(crate) fn worked(&self) -> Duration {
        self.read().worked
    }

    /// Resolves once the clock has run for `limit`.
    pub(crate) async fn run_out(&self, limit: Duration) {
        loop {
            let left = limit.saturating_sub(self.read().worked);
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left.max(GLANCE)).await;
        }
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |clock| clock.above.as_deref())
    }

    fn read(&self) -> parking_lot::MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut state.since, now);
        if state.workers > 0 {
            state.worked += elapsed;
        }
        state
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.0.chain().for_each(|clock| clock.read().workers -= 1);
    }
}
