//! Reading the config again. A job keeps the config that it began with, for as long as the process lives.

use std::sync::Arc;

use convoke_loom::Subscription;
use tokio_util::sync::CancellationToken;

use super::{Limits, Service, execute::Executor, notifications};
use crate::{Convoke, Error};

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

    /// Has new work done by `convoke`, which is [reloaded](Convoke::reloaded) from this one's. It is refused if its
    /// config is another file or none, or if a model that could be asked no longer can.
    pub async fn replace(&self, convoke: Convoke) -> Result<(), Error> {
        let latest = self.latest();
        let (old, new) = (latest.convoke().config(), convoke.config());
        if let Some(path) = old.path().filter(|path| new.path() != Some(path)) {
            return Err(Error::ConfigGone(path.to_owned()));
        }
        for agent in new.agents() {
            let worked = old.agent(&agent.id).is_ok_and(|agent| old.model(agent.model.as_deref()).is_ok());
            if worked {
                new.model(agent.model.as_deref())?;
            }
        }
        convoke.check_allowances().await?;
        let provider = |id: &str| Some(new.model_without_key(Some(&format!("{id}/any"))).ok()?.provider);
        convoke.0.catalog.providers.set_limits(provider);
        let generation = Generation::new(convoke, &self.shared.limits, &self.shared.draining);
        // Published first, so that no work of the new config begins under the old allowances.
        Self { generation: Arc::clone(&generation), ..self.clone() }.publish_config();
        *self.shared.latest.lock() = generation;
        Ok(())
    }

    /// Writes the allowances and the webhooks to the loom, ahead of any work that they apply to.
    pub(super) fn publish_config(&self) {
        let (config, loom) = (self.convoke().config(), self.convoke().loom());
        let clients = config.clients().iter();
        drop(
            loom.put_allowances(
                clients.clone().map(|client| (client.name.clone(), client.allowance)).collect(),
            ),
        );
        for limited in clients.filter(|client| !client.allowance.budget.is_unlimited()) {
            self.convoke().0.runtime.allowances.enforce(&limited.name);
        }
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
        drop(loom.put_subscriptions(subscriptions, notifications::LIFE));
    }
}
