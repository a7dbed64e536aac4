//! All of a runtime's metrics, as Prometheus reads them.

use prometheus_client::{encoding::prometheus_text, metrics::gauge::ConstGauge, registry::Registry};

use crate::Convoke;

impl Convoke {
    /// This runtime's metrics, in Prometheus's text format.
    #[doc(hidden)]
    pub fn metrics(&self) -> String {
        self.metrics_with(|_| ())
    }

    /// The same, with whatever `more` registers.
    pub(crate) fn metrics_with(&self, more: impl FnOnce(&mut Registry)) -> String {
        let mut all = Registry::default();
        if let Some(bytes) = resident_bytes() {
            all.register("process_resident_memory_bytes", "Resident memory", ConstGauge::new(bytes));
        }
        let own = all.sub_registry_with_prefix("convoke");
        self.0.catalog.providers.register_metrics(own);
        self.0.runtime.metrics.register(own);
        let (agents, conversations) = (&self.0.catalog.lookups, &self.0.conversations.lookups);
        own.register("agent_cache_lookups", "Lookups of declared agents", agents.family.clone());
        own.register("conversation_cache_lookups", "Lookups of conversations", conversations.family.clone());
        more(own);
        let mut text = String::new();
        // Writing to a string can't fail.
        let _ = prometheus_text::encode(&mut text, &all);
        text
    }
}

/// `None` but on Linux.
fn resident_bytes() -> Option<i64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    resident.trim().parse::<i64>().ok()?.checked_mul(1024)
}
