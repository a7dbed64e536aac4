//! The service's metrics.

use prometheus_client::metrics::gauge::ConstGauge;

use super::{Service, ServiceError};

impl Service {
    /// Its runtime's metrics and its own, in Prometheus's text format.
    pub fn metrics(&self) -> Result<String, ServiceError> {
        if self.client().is_some() {
            return Err(ServiceError::Forbidden("read the metrics, which count every client's work"));
        }
        let (runs, batches) = self.open();
        let gauge = |count: usize| ConstGauge::new(i64::try_from(count).unwrap_or(i64::MAX));
        Ok(self.convoke().metrics_with(|registry| {
            registry.register("open_runs", "Runs that were accepted and have not ended", gauge(runs));
            registry.register(
                "open_batches",
                "Batches that were accepted and have not ended",
                gauge(batches),
            );
        }))
    }
}
