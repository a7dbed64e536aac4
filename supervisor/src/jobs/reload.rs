//! Reading the config again. A job keeps the config that it began with, for as long as the process lives.

use std::sync::Arc;

use convoke_loom::Subscription;
use tokio_util::sync::CancellationToken;

use super::{Limits, Service, execute::Executor};
use crate::Convoke;

/// One reading of the config.
#[derive(Debug)]
pub(super) struct Generation {
    pub convoke: Convoke,
    pub executor: Executor,
}

impl Generation {
    pub(super) fn new(convoke: Convoke, limits: &Limits, draining: &CancellationToken) -> Arc<Self> {
        let executor = Executor::new(convoke.clone(), draining.clone(), limits.drain, limits.grace)
            .with_pipelines(limits.pipelines);
        Arc::new(Self { convoke, executor })
    }
}

impl Service {
    /// The same service for the same caller, with the latest config.
    #[must_use]
    pub fn latest(&self) -> Self {
        Self { generation: Arc::clone(&self.shared.latest.lock()), ..self.clone() }
    }

    /// Whether `other` works with the same reading of the config.
    pub fn has_config_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.generation, &other.generation)
    }

    /// Has new work done by `convoke`, which is [reloaded](Convoke::reloaded) from this one's.
    pub fn replace(&self, convoke: Convoke) {
        *self.shared.latest.lock() = Generation::new(convoke, &self.shared.limits, &self.shared.draining);
        self.latest().publish_config();
    }

    /// Writes the allowances and the webhooks to the loom, ahead of any work that they apply to.
    pub(super) fn publish_config(&self) {
        let (config, loom) = (self.convoke().config(), self.convoke().loom());
        let limited = config.clients().iter().filter(|client| !client.allowance.budget.is_unlimited());
        drop(loom.put_allowances(limited.map(|client| (client.name.clone(), client.allowance)).collect()));
        let mut subscriptions = Vec::new();
        for webhook in config.webhooks() {
            let clients = webhook
                .clients
                .as_ref()
                .map_or(vec![None], |names| names.iter().cloned().map(Some).collect());
            for event in &webhook.events {
                subscriptions.extend(clients.iter().map(|client| Subscription {
                    webhook: webhook.name.clone(),
                    event,
                    client: client.clone(),
                }));
            }
        }
        drop(loom.put_subscriptions(subscriptions));
    }
}
