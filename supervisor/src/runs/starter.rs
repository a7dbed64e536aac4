//! Entering a run in the loom, and making it ready to launch.

use std::{sync::Arc, time::Duration};

use convoke_actors::{Account, Agent, Launch, Past, Scope};
use convoke_domain::{Budget, Fingerprint, Identity, Record, RunId, Status, Tier};
use convoke_loom::{ConversationHead, DueRow, RunStart};
use futures::future::BoxFuture;

use tokio::time::Instant;
use tracing::Span;

use super::{Canceller, Core, conversations::Occupancy, fork::Branch, root::Message};
use crate::{Error, agents::AgentSelection, cluster::recall_strays, waits::Commits};

/// How long an intent waits for another process to finish with its conversation.
const CONVERSATION_PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Starter {
    pub core: Arc<Core>,
    pub scope: Arc<Scope>,
    pub budget: Budget,
    /// The id for a new run, unless any will do.
    pub id: Option<RunId>,
}

/// What may be different when a run is taken up again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resumption {
    pub accepts_changes: bool,
    pub max_tokens: Option<u32>,
    pub tier: Option<Tier>,
}

impl Starter {
    pub(crate) async fn enter(
        &self,
        agent: Agent,
        intent: String,
        mut occupancy: Option<&mut Occupancy>,
    ) -> Result<(RunId, Launch), Error> {
        if intent.trim().is_empty() {
            return Err(Error::EmptyIntent { row: None });
        }
        agent.check_attachments(&intent).map_err(Error::Attachment)?;
        let agent = self.core.prepare(&agent, self.budget).await?.into_iter().next().unwrap_or(agent);
        let (loom, intent): (_, Arc<str>) = (self.core.loom(), intent.into());
        let conversation = occupancy.as_ref().and_then(|occupancy| occupancy.conversation().cloned());
        loop {
            let mut earlier = occupancy.as_ref().map(|occupancy| occupancy.past.clone()).unwrap_or_default();
            if let Some(name) = &conversation {
                let ConversationHead { latest, is_waiting, .. } = self.latest_once_idle(&agent, name).await?;
                if let Some(waiting) = latest.clone().filter(|_| is_waiting) {
                    // The conversation goes on without it, so what it waited for can no longer be used.
                    tracing::warn!(
                        "run {waiting} was waiting, and is cancelled: its conversation has a new message"
                    );
                    loom.cancel(waiting).await?;
                }
                if latest != earlier.follows {
                    earlier = Past { follows: latest, ..Past::default() };
                }
            }
            let latest = earlier.follows.clone();
            let past = earlier.kept_by(&agent, loom).await?.unwrap_or_else(|| Past::none(&agent));
            let start = start_of(self.new_id(), &agent, past.follows.clone(), Arc::clone(&intent));
            match conversation.clone() {
                None => loom.claim_run(start.clone(), self.budget).await?,
                Some(name)
                    if loom
                        .claim_in_conversation(name.clone(), latest, start.clone(), self.budget)
                        .await? => {}
                // Another process has just taken its turn.
                Some(_) => continue,
            }
            if let Some(occupancy) = &mut occupancy {
                occupancy.past.tool_state = past.tool_state.clone();
            }
            return Ok((
                start.id.clone(),
                Launch::of_run(Arc::clone(&self.scope), agent, start, self.budget, past),
            ));
        }
    }

    pub(crate) async fn seed(
        &self,
        agent: Agent,
        first: Record,
        intent: String,
    ) -> Result<(RunId, Launch), Error> {
        let agent = self.core.prepare(&agent, self.budget).await?.into_iter().next().unwrap_or(agent);
        let (start, past) = (start_of(self.new_id(), &agent, None, intent.into()), Past::none(&agent));
        // As for a fork, the run and its first record are one write, and the entity reads that back.
        self.core.loom().claim_fork(start.clone(), self.budget, Vec::new(), first).await?;
        Ok((
            start.id.clone(),
            Launch::of_run(Arc::clone(&self.scope), agent, start, self.budget, past).resumed(None),
        ))
    }

    /// A conversation's latest run, once no other process is working on it.
    async fn latest_once_idle(&self, agent: &Agent, name: &Arc<str>) -> Result<ConversationHead, Error> {
        let deadline = Instant::now() + CONVERSATION_PATIENCE;
        let mut commits = None;
        loop {
            let head = self.core.loom().conversation(agent.id().into(), Arc::clone(name)).await?;
            if !head.is_busy {
                return Ok(head);
            } else if Instant::now() >= deadline {
                return Err(Error::ConversationBusy(name.to_string()));
            }
            match &mut commits {
                Some(commits) => Commits::next(commits).await,
                None => commits = Some(self.core.feed.commits()),
            }
        }
    }

    pub(crate) fn reenter(
        &self,
        run: RunId,
        agent: Option<Agent>,
        resumption: Resumption,
    ) -> BoxFuture<'_, Result<Launch, Error>> {
        Box::pin(async move {
            let (loom, scope) = (self.core.loom(), Arc::clone(&self.scope));
            let stored = loom.load(run.clone()).await?.ok_or_else(|| Error::UnknownRun(run.clone()))?;
            if run.parent().is_some() {
                return Err(Error::NotARoot(run));
            }
            let agent = match agent {
                Some(agent) => agent,
                None => {
                    let recipe = self
                        .core
                        .recipe(&run)
                        .await?
                        .with_max_tokens(resumption.max_tokens)
                        .with_tier(resumption.tier);
                    self.core.catalog.get_or_prepare(recipe).await?
                }
            };
            if !resumption.accepts_changes && !stored.result.is_terminated() {
                self.core.require_same_agents(&run, &agent).await?;
            }
            let trace_id = stored.result.trace_id.clone();
            if stored.is_cancelled {
                loom.lift_cancellation(run.clone()).await?;
            }
            Ok(if let Some(batch) = run.batch() {
                let earlier =
                    loom.batch(batch.clone()).await?.ok_or_else(|| Error::UnknownRun(run.clone()))?.budget;
                self.core.check(&agent, self.budget.or(earlier)).await?;
                let budget = loom.claim_batch(batch.clone(), self.budget).await?;
                recall_strays(loom, &batch).await?;
                while loom.withdraw_tickets(run.clone()).await? {}
                let account = Account::of_batch(&self.core.runtime, batch, budget).await?;
                let row = DueRow {
                    position: 0,
                    run,
                    intent: stored.intent,
                    has_begun: true,
                    was_tried: false,
                    trace_id,
                };
                Launch::of_row(scope, agent, row, account, &Span::none())
            } else {
                let budget = self.budget.or(stored.budget);
                self.core.check(&agent, budget).await?;
                let past = Past { follows: stored.follows.clone(), ..Past::default() };
                let mut start = start_of(run.clone(), &agent, stored.follows, stored.intent);
                if let Some(then) = loom.identity_of(run).await? {
                    // The entity keeps the context that it began with, and a finished run keeps all that it was.
                    let now =
                        Identity { context: then.context.clone(), ..Identity::clone(&start.identity.1) };
                    let identity = if stored.result.status == Status::Terminated { then } else { now };
                    start.identity = (Fingerprint::of(&identity), Arc::new(identity));
                }
                loom.claim_run(start.clone(), budget).await?;
                Launch::of_run(scope, agent, start, budget, past).resumed(trace_id.as_deref())
            })
        })
    }

    pub(crate) fn fork(&self, branch: Branch) -> BoxFuture<'_, Result<(RunId, Launch), Error>> {
        Box::pin(async move {
            let Branch { from, turn, intent, agent, model } = branch;
            if intent.as_ref().is_some_and(|intent| intent.trim().is_empty()) {
                return Err(Error::EmptyIntent { row: None });
            }
            let source = self.core.journal_with(&from, turn).await?;
            if from.parent().is_some() {
                return Err(Error::ForkOfChild(from));
            }
            let catalog = &self.core.catalog;
            let agent = match (agent, model) {
                (Some(agent), None) => agent,
                (Some(agent), Some(model)) => match AgentSelection::of(agent.identity().1) {
                    Some(recipe) => catalog.get_or_prepare(recipe.with_model(model)).await?,
                    None => agent.with_model(catalog.model(Some(&model), &AgentSelection::default())?),
                },
                (None, Some(model)) => {
                    catalog.get_or_prepare(self.core.recipe(&from).await?.with_model(model)).await?
                }
                (None, None) => self.core.declared_agent(&from).await?,
            };
            self.core.check(&agent, self.budget).await?;
            let past = Past { follows: source.follows.clone(), ..Past::default() };
            let start = start_of(self.new_id(), &agent, source.follows.clone(), Arc::clone(&source.intent));
            let forked = Record::Forked { from, turn, intent: intent.map(Into::into) };
            self.core.loom().claim_fork(start.clone(), self.budget, source.through(turn), forked).await?;
            Ok((
                start.id.clone(),
                Launch::of_run(Arc::clone(&self.scope), agent, start, self.budget, past).resumed(None),
            ))
        })
    }

    fn new_id(&self) -> RunId {
        self.id.clone().unwrap_or_else(RunId::generate)
    }

    pub(crate) fn canceller(self, run: RunId) -> Canceller {
        // Weak, so that a canceller which is kept does not keep subscriptions open.
        let (core, scope) = (self.core, Arc::downgrade(&self.scope));
        Canceller::new(move |stop| {
            if let Some(scope) = scope.upgrade() {
                scope.close();
                let _ = core.tell(Message::Stop(run.clone(), stop));
            }
        })
    }
}

fn start_of(id: RunId, agent: &Agent, follows: Option<RunId>, intent: Arc<str>) -> RunStart {
    let (key, body) = agent.identity();
    RunStart { id, agent: agent.id().into(), identity: (key, Arc::clone(body)), follows, intent }
}
