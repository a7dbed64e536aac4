//! What holds work up for now, said once when it begins and kept for whoever asks.

use std::collections::BTreeMap;

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(crate) struct Notices(Mutex<BTreeMap<String, String>>);

impl Notices {
    /// Says what is wrong with `topic`, or with `None` that nothing is.
    pub(crate) fn set(&self, topic: &str, trouble: Option<String>) {
        let mut notices = self.0.lock();
        let Some(trouble) = trouble else { return drop(notices.remove(topic)) };
        if notices.insert(topic.to_owned(), trouble.clone()).is_none() {
            drop(notices);
            tracing::warn!("{trouble}");
        }
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().values().cloned().collect()
    }
}
