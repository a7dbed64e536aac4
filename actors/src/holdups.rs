//! Tells the loom which runs wait on a provider's trouble, so that any process can show why they don't move.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use convoke_domain::RunId;
use convoke_providers::Holdup;
use parking_lot::Mutex;

use crate::Runtime;

const INTERVAL: Duration = Duration::from_millis(500);
/// Bounds each write.
const MOST_REPORTED: usize = 2_000;

/// The model calls of this process that can't be sent yet.
#[derive(Debug, Default)]
pub struct Holdups(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    held: HashMap<RunId, Holdup>,
    is_reporting: bool,
}

/// Lists a run's call as held until it is dropped.
pub(crate) struct Held<'a> {
    runtime: &'a Runtime,
    run: &'a RunId,
}

impl<'a> Held<'a> {
    pub(crate) fn new(runtime: &'a Arc<Runtime>, run: &'a RunId, holdup: Holdup) -> Self {
        let mut state = runtime.holdups.0.lock();
        state.held.insert(run.clone(), holdup);
        if !std::mem::replace(&mut state.is_reporting, true) {
            tokio::spawn(report(Arc::downgrade(runtime), Arc::clone(&runtime.holdups)));
        }
        Self { runtime, run }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.runtime.holdups.0.lock().held.remove(self.run);
    }
}

/// Runs while any call is held. It holds the runtime weakly, so that it never keeps a loom open.
async fn report(runtime: Weak<Runtime>, holdups: Arc<Holdups>) {
    let mut has_reported = false;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let runtime = runtime.upgrade();
        let mut state = holdups.0.lock();
        let Some(runtime) = runtime else { break };
        let troubled = state.held.iter().filter_map(|(run, holdup)| {
            Some((run.clone(), runtime.redactor.redact(&holdup.trouble()?).into_owned()))
        });
        let waits: Vec<_> = troubled.take(MOST_REPORTED).collect();
        if std::mem::replace(&mut has_reported, !waits.is_empty()) || has_reported {
            // Not waited for: nothing depends on it, and the next record reports a broken loom.
            drop(runtime.loom.put_provider_waits(waits));
        }
        if state.held.is_empty() {
            state.is_reporting = false;
            return;
        }
    }
    holdups.0.lock().is_reporting = false;
}
