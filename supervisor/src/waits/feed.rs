//! The one reader of the loom's change feed in a process.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use convoke_domain::RunId;
use convoke_loom::{Loom, LoomError, Signal};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// How often the loom is asked what other processes have done.
const INTERVAL: Duration = Duration::from_millis(100);
/// A process's death is no commit, so whoever waits for commits also looks again after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

type Listener = Arc<dyn Fn(&Signal) + Send + Sync>;

pub(crate) struct Feed {
    loom: Loom,
    /// By the run or batch that they listen to; `None` for all.
    listeners: Mutex<HashMap<Option<RunId>, Vec<Listener>>>,
    version: watch::Sender<i64>,
    nudge: Arc<Notify>,
}

/// Listens until it is dropped.
pub(crate) struct Subscription {
    feed: Arc<Feed>,
    key: Option<RunId>,
    listener: Listener,
}

/// Tells of commits by any process, from when it was made.
#[derive(Debug)]
pub(crate) struct Commits(watch::Receiver<i64>);

impl Feed {
    pub(crate) async fn start(loom: &Loom) -> Result<Arc<Self>, LoomError> {
        let (cursor, nudge) = (loom.changes(None).await?.cursor, loom.signalled());
        let feed = Arc::new(Self {
            loom: loom.impatient(),
            listeners: Mutex::default(),
            version: watch::Sender::default(),
            nudge: Arc::clone(&nudge),
        });
        tokio::spawn(read(Arc::downgrade(&feed), nudge, cursor));
        Ok(feed)
    }

    /// Gives `listener` the signals for a top run or a row and all below it, for a batch and its rows, or with `None` for
    /// everything. It must not block.
    pub(crate) fn listen(
        self: &Arc<Self>,
        key: Option<RunId>,
        listener: impl Fn(&Signal) + Send + Sync + 'static,
    ) -> Subscription {
        let listener: Listener = Arc::new(listener);
        self.listeners.lock().entry(key.clone()).or_default().push(Arc::clone(&listener));
        Subscription { feed: Arc::clone(self), key, listener }
    }

    /// The same for a listener that only needs to know that a `chosen` signal has come.
    pub(crate) fn notify(
        self: &Arc<Self>,
        key: Option<RunId>,
        chosen: impl Fn(&Signal) -> bool + Send + Sync + 'static,
    ) -> (Arc<Notify>, Subscription) {
        let notify = Arc::new(Notify::new());
        (
            Arc::clone(&notify),
            self.listen(key, move |signal| {
                if chosen(signal) {
                    notify.notify_one()
                }
            }),
        )
    }

    pub(crate) fn commits(&self) -> Commits {
        let commits = Commits(self.version.subscribe());
        if !self.loom.is_shared() {
            self.nudge.notify_one();
        }
        commits
    }

    /// Changes with the commits of any process.
    pub(crate) fn version(&self) -> i64 {
        *self.version.borrow()
    }

    fn deliver(&self, signal: &Signal) {
        let batch = signal.run.batch().map(|batch| RunId::from(&batch));
        let mut keys =
            vec![Some(signal.run.root()), batch.or(Some(signal.run.work())), Some(signal.run.work()), None];
        keys.dedup();
        for key in keys {
            // Cloned, so that a listener may drop a subscription.
            let listeners = self.listeners.lock().get(&key).cloned();
            listeners.iter().flatten().for_each(|listener| listener(signal));
        }
    }
}

/// Holds the feed weakly, so that it never keeps a loom open. A read that fails is made again in the next round.
async fn read(feed: Weak<Feed>, nudge: Arc<Notify>, mut cursor: i64) {
    let mut is_nudged = false;
    while let Some(feed) = feed.upgrade() {
        let is_watched = feed.version.receiver_count() > 0;
        if (is_nudged || is_watched || !feed.listeners.lock().is_empty())
            && let Ok(changes) = feed.loom.changes(Some(cursor)).await
        {
            feed.version
                .send_if_modified(|known| std::mem::replace(known, changes.version) != changes.version);
            changes.signals.iter().for_each(|signal| feed.deliver(signal));
            if std::mem::replace(&mut cursor, changes.cursor) != cursor {
                continue;
            }
        }
        let polls = is_watched || feed.loom.is_shared();
        drop(feed);
        is_nudged = tokio::select! {
            () = nudge.notified() => true,
            () = tokio::time::sleep(INTERVAL), if polls => false,
        };
    }
}

impl Commits {
    /// Resolves soon after the next commit. Safe to cancel.
    pub(crate) async fn next(&mut self) {
        let _ = tokio::time::timeout(LONGEST_WAIT, self.0.changed()).await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut all = self.feed.listeners.lock();
        let Some(listeners) = all.get_mut(&self.key) else { return };
        listeners.retain(|listener| !Arc::ptr_eq(listener, &self.listener));
        if listeners.is_empty() {
            all.remove(&self.key);
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.nudge.notify_one();
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Feed")
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.key).finish()
    }
}
