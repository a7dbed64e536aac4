//! Counts of a cache's hits and misses.

use prometheus_client::metrics::{counter::Counter, family::Family};

/// The hits and misses of one cache.
#[derive(Debug)]
pub(crate) struct Lookups {
    pub family: Family<[(&'static str, &'static str); 1], Counter>,
    hits: Counter,
    misses: Counter,
}

impl Default for Lookups {
    fn default() -> Self {
        let family = Family::default();
        let [hits, misses] = ["hit", "miss"].map(|result| family.get_or_create_owned(&[("result", result)]));
        Self { family, hits, misses }
    }
}

impl Lookups {
    pub(crate) fn count(&self, is_hit: bool) {
        if is_hit { &self.hits } else { &self.misses }.inc();
    }
}
