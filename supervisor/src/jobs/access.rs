//! What a caller may see, use and spend. A handle for a client reaches existing work only through [`Service::loom_for`].

use convoke_actors::Agent;
use convoke_config::ClientConfig;
use convoke_domain::{Budget, Ledger, RunId, Spend, Verdict};
use convoke_loom::{Filter, Loom};

use super::{Service, ServiceError, Shared};
use crate::{Convoke, Error};

impl Convoke {
    /// Checks that every model which a client with an allowance in dollars can reach has a price. An agent that can't be
    /// prepared is passed over, since it is refused when it is asked for.
    pub async fn check_allowances(&self) -> Result<(), Error> {
        let config = self.config();
        for client in config.clients().iter().filter(|client| client.allowance.budget.max_cost_usd.is_some())
        {
            let unpriced = |model| Err(Error::UnpricedAllowance { client: client.name.clone(), model });
            for declared in config.agents().filter(|agent| client.may_use(&agent.id)) {
                if let Ok(agent) = self.agent(&declared.id).await
                    && let Err(Error::Unpriced { model, .. }) =
                        self.check(&agent, client.allowance.budget).await
                {
                    return unpriced(model);
                }
            }
            let usable =
                config.pipelines().iter().filter(|steps| steps.asks().all(|ask| client.may_use(&ask.agent)));
            let mut cheap = usable
                .flat_map(|steps| steps.asks())
                .filter_map(|ask| self.model(ask.cascade.as_ref()?).ok());
            if let Some(model) = cheap.find(|model| !model.is_priced()) {
                return unpriced(model.settings().name.clone());
            }
        }
        Ok(())
    }
}

impl Service {
    /// The same service as the configured client `name` sees it.
    #[must_use]
    pub fn for_client(&self, name: &str) -> Self {
        Self { client: Some(name.into()), ..self.clone() }
    }

    /// The client that this handle acts for; `None` for the administrator.
    pub fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// The loom, if the caller may know of `id`. Another client's work is refused in the same words as none at all.
    pub(super) async fn loom_for(&self, kind: &'static str, id: &RunId) -> Result<&Loom, ServiceError> {
        match self.client() {
            Some(client) if self.shared.loom.client_of(id).await?.as_deref() != Some(client) => {
                Err(ServiceError::no(kind, id))
            }
            _ => Ok(&self.shared.loom),
        }
    }

    /// `filter`, narrowed to the caller's work. `None` if it asks for another client's.
    pub(super) fn own(&self, mut filter: Filter) -> Option<Filter> {
        let Some(client) = self.client() else { return Some(filter) };
        (filter.client.get_or_insert_with(|| client.to_owned()) == client).then_some(filter)
    }

    /// The caller's own `name` for something, made different from every other caller's.
    pub(super) fn own_name(&self, name: &str) -> String {
        // No caller's name has a line break.
        self.client().map_or_else(|| name.to_owned(), |client| format!("{client}\n{name}"))
    }

    pub(super) fn may_use(&self, agent: &str) -> bool {
        self.client().is_none() || self.client_config().is_some_and(|client| client.may_use(agent))
    }

    pub(super) fn require_agent(&self, agent: &str) -> Result<(), ServiceError> {
        let hint = "this client may not use it".to_owned();
        if self.may_use(agent) {
            Ok(())
        } else {
            Err(ServiceError::UnknownAgent { agent: agent.to_owned(), hint })
        }
    }

    /// Refuses work for `agent` unless the caller's allowance has room for a first call about `intent`.
    pub(super) async fn require_allowance(&self, agent: &Agent, intent: &str) -> Result<(), ServiceError> {
        let budget = self.client_config().map_or_else(Budget::default, |client| client.allowance.budget);
        let Some(client) = self.client().filter(|_| !budget.is_unlimited()) else { return Ok(()) };
        self.convoke().check(agent, budget).await?;
        let used: Spend = self.shared.loom.used_by(client.to_owned()).await?;
        match Ledger::new(budget, used).judge(agent.first_bound(intent)) {
            Verdict::Refused(shortfall) => Err(ServiceError::AllowanceSpent(shortfall.to_string())),
            _ => Ok(()),
        }
    }

    /// Whether the caller is one of several clients, and takes as much of the queue as is still free. The rest is kept
    /// for the others.
    pub(super) fn has_its_share(&self, is_batch: bool) -> bool {
        let Shared { limits, run_room, batch_room, tracked, .. } = &*self.shared;
        let (room, all) =
            if is_batch { (batch_room, limits.open_batches) } else { (run_room, limits.open_runs) };
        let (free, is_shared) = (room.available_permits(), self.convoke().config().clients().len() > 1);
        let own =
            tracked.iter().filter(|job| job.is_batch == is_batch && job.client.as_deref() == self.client());
        is_shared
            && self.client.is_some()
            && free <= all as usize / 2
            && own.map(|job| job.places).sum::<usize>() >= free
    }

    fn client_config(&self) -> Option<&ClientConfig> {
        self.convoke().config().clients().iter().find(|client| Some(client.name.as_str()) == self.client())
    }
}
