//! Taking work on. Whatever can be refused is refused here, before anything is written.

use std::{convert::Infallible, sync::Arc, time::Duration};

use convoke_actors::Agent;
use convoke_config::AgentConfig;
use convoke_domain::{Budget, Content, Fingerprint, RunId, Schema, Status, text};
use convoke_loom::{Replay, Submission, Submitted};
use futures::future::BoxFuture;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    BatchOrder, BatchPhase, RunOrder, Service, ServiceError, TaskOrder, Terms,
    execute::Client,
    order::{Order, Work},
};
use crate::Error;

const MOST_PARKED: u64 = 100_000;
const MAX_CONCURRENCY: usize = 1000;
const MAX_CONVERSATION_BYTES: usize = 256;
const BYTES_PER_PLACE: usize = 64 << 10;
const STOPPING_PATIENCE: Duration = Duration::from_secs(30);

impl Service {
    /// The agents that clients may name: the configured ones, or with none the built-in one. Specialists are
    /// not among them, since they have tools that no configured agent may have been given.
    pub fn agents(&self) -> Vec<&AgentConfig> {
        let config = self.convoke().config();
        let configured = Vec::from_iter(config.agents());
        let mut agents =
            if configured.is_empty() { Vec::from_iter(config.choose_agent(None)) } else { configured };
        agents.retain(|agent| self.may_use(&agent.id));
        agents
    }

    /// Accepts a run, and returns its id.
    pub async fn submit(&self, order: RunOrder, terms: Terms) -> Result<RunId, ServiceError> {
        self.submit_as(order, terms, Client::default()).await
    }

    pub(super) fn submit_as(
        &self,
        mut order: RunOrder,
        terms: Terms,
        client: Client,
    ) -> BoxFuture<'_, Result<RunId, ServiceError>> {
        Box::pin(async move {
            if order.uploads.is_empty() {
                require_text("intent", &order.intent)?;
            }
            if let Some(name) = &order.conversation
                && (name.trim().is_empty()
                    || name.len() > MAX_CONVERSATION_BYTES
                    || name.contains(char::is_control))
            {
                let problem =
                    format!("a conversation's name is one line of 1 to {MAX_CONVERSATION_BYTES} bytes");
                return Err(ServiceError::invalid("conversation", problem));
            }
            let agent = match &client.agent {
                Some(agent) => agent.clone(),
                None if let (true, Some(id)) =
                    (terms.allows_specialists && self.client().is_none(), &order.agent) =>
                {
                    self.checked_agent(id, terms.budget).await?
                }
                None => self.usable_agent(order.agent.as_deref(), terms.budget).await?,
            };
            self.take_uploads(&mut order, &agent, &terms).await?;
            self.close_dead_sessions().await?;
            order.agent = Some(agent.id().to_owned());
            order.conversation = order.conversation.map(|name| self.own_name(&name));
            // A client that asks only for some object gets the agent's own, more exact one.
            let own =
                self.convoke().config().agent(agent.id()).ok().and_then(|agent| agent.output_schema.as_ref());
            let any_object = json!({ "type": "object" });
            order
                .output_schema
                .take_if(|asked| *asked == any_object && own.is_some_and(|own| own["type"] == "object"));
            if let Some(Err(invalid)) = order.output_schema.clone().map(Schema::of_answers) {
                return Err(ServiceError::invalid("response_format", format!("it is {invalid}")));
            }
            let replay = self.replay(&terms, &order)?;
            let retryable =
                terms.attempt.filter(|_| replay.is_none()).map(|_| Fingerprint::of(&(self.client(), &order)));
            if let (Some(request), Some(1..)) = (retryable, terms.attempt)
                && let Some(first) = self.rejoin(request, terms.client_timeout).await?
            {
                return Ok(first);
            }
            if let Some(earlier) =
                self.require_allowance_unless_repeated(&agent, &order.intent, replay).await?
            {
                return Ok(earlier);
            }
            self.enqueue_as(None, self.order(terms, Work::Run(order)), (replay, retryable), client).await
        })
    }

    pub(super) async fn submit_tasks(
        &self,
        order: TaskOrder,
        terms: Terms,
        client: Client,
    ) -> Result<RunId, ServiceError> {
        if self.client().is_some() {
            return Err(ServiceError::Forbidden("hand out tasks"));
        }
        self.convoke().check(&order.lead(self.convoke()).await?, terms.budget).await?;
        self.enqueue_as(None, self.order(terms, Work::Tasks(order)), (None, None), client).await
    }

    /// Accepts a fork of `from` after its turn `turn`, and returns the new run's id.
    pub async fn fork(
        &self,
        from: RunId,
        turn: u32,
        intent: Option<String>,
        terms: Terms,
    ) -> Result<RunId, ServiceError> {
        intent.iter().try_for_each(|intent| require_text("intent", intent))?;
        let convoke = self.convoke();
        self.loom_for("run", &from).await?;
        convoke.0.journal_with(&from, turn).await?;
        if from.parent().is_some() {
            return Err(Error::ForkOfChild(from).into());
        }
        let agent = convoke.0.declared_agent(&from).await?;
        self.require_agent(agent.id())?;
        convoke.check(&agent, terms.budget).await?;
        let work = Work::Fork { from, turn, intent: intent.map(Content::escape) };
        let replay = self.replay(&terms, &work)?;
        if let Some(earlier) = self.require_allowance_unless_repeated(&agent, "", replay).await? {
            return Ok(earlier);
        }
        self.enqueue(None, self.order(terms, work), replay).await
    }

    /// Goes on with a run that has no answer. One that is under way here, or has one, is left as it is.
    pub async fn resume(&self, run: RunId, terms: Terms) -> Result<(), ServiceError> {
        self.resume_as(run, terms, Client::default()).await
    }

    pub(super) async fn resume_as(
        &self,
        run: RunId,
        terms: Terms,
        client: Client,
    ) -> Result<(), ServiceError> {
        self.loom_for("run", &run).await?;
        self.outlast_cancellation(&run).await?;
        let view = self.run(&run).await?;
        require_top(&run)?;
        if view.result.status == Status::Terminated || view.is_open {
            return Ok(());
        } else if self.shared.loom.is_worked_on(run.clone()).await? {
            return Err(ServiceError::Conflict(format!("a command or a program is working on run {run}")));
        }
        self.require_agent(&view.agent)?;
        let convoke = self.convoke();
        let order = match convoke.loom().submission(run.clone()).await?.filter(|_| view.started_at.is_none())
        {
            Some(never_begun) => {
                let order = Order::of(&never_begun)?;
                Order { budget: terms.budget.or(order.budget), ..order }
            }
            None => {
                let agent = convoke.0.declared_agent(&run).await?;
                convoke.check(&agent, terms.budget).await?;
                self.require_same_agents(&run, &agent, &terms).await?;
                self.require_allowance(&agent, &view.intent).await?;
                self.order(terms, Work::Resume)
            }
        };
        self.enqueue_as(Some(run), order, (None, None), client).await.map(drop)
    }

    /// The most rows that a batch may have.
    pub fn most_rows(&self) -> usize {
        self.shared.limits.batch_rows
    }

    /// Enters a batch's rows, accepts it, and returns its id.
    pub async fn submit_batch(&self, order: BatchOrder, terms: Terms) -> Result<RunId, ServiceError> {
        self.check_batch(&order)?;
        let agent = self.usable_agent(order.agent.as_deref(), terms.budget).await?;
        let replay = match order.table {
            Some(_) => self.replay(&terms, &order.fingerprint())?,
            None => self.replay(&terms, &order)?,
        };
        let shortest = order
            .intents
            .iter()
            .filter(|intent| !intent.is_empty())
            .min_by_key(|intent| intent.len())
            .map_or("", String::as_str);
        if let Some(earlier) = self.require_allowance_unless_repeated(&agent, shortest, replay).await? {
            return Ok(earlier);
        }
        let room = match self.room(true, 0, replay).await? {
            Ok(room) => room,
            Err(repeated) => return Ok(repeated),
        };
        let BatchOrder { intents, concurrency, fresh, dedupe, table, template, .. } = order;
        let label = intents
            .iter()
            .find(|intent| !intent.is_empty())
            .map(|first| text::one_line(first, 60))
            .unwrap_or_default();
        let batch =
            self.convoke().batch(&agent).fresh(fresh).dedupe(dedupe).budget(terms.budget).origin(label, None);
        // A table's reader has escaped its intents.
        let text_only = if table.is_some() { std::convert::identity } else { Content::escape };
        let row =
            |intent: String| Ok::<_, Infallible>((!intent.is_empty()).then(|| text_only(intent).into()));
        let plan = self
            .reuse_scope()
            .into_iter()
            .fold(batch, crate::BatchBuilder::reuse_scope)
            .plan_rows(futures::stream::iter(intents.into_iter().map(row)))
            .await?;
        let submission = Submission {
            table,
            ..self.submission(
                &self.order(terms, Work::Batch { concurrency, template }),
                plan.id().into(),
                replay,
            )
        };
        self.keep(submission.clone(), Client::default(), room, plan.submit(submission)).await
    }

    /// Goes on with the rows of a batch that have no answer.
    pub async fn resume_batch(&self, batch: RunId, terms: Terms) -> Result<(), ServiceError> {
        self.loom_for("batch", &batch).await?;
        self.outlast_cancellation(&batch).await?;
        let view = self.batch(&batch).await?;
        let Some(earlier) = self.shared.loom.submission(batch.clone()).await? else {
            let why = format!(
                "a command or a program made batch {batch}, and has its output to write; run that again"
            );
            return Err(ServiceError::Conflict(why));
        };
        if view.phase == BatchPhase::Running {
            return Ok(());
        }
        let work = Order::of(&earlier)?.work;
        if let Work::Pipeline(order) = &work {
            self.require_pipeline(&order.pipeline).await?;
        } else {
            let agent =
                self.usable_agent(Some(&view.summary.agent), terms.budget.or(view.summary.budget)).await?;
            self.require_same_agents(&batch, &agent, &terms).await?;
            self.require_allowance(&agent, "").await?;
        }
        self.enqueue(Some(batch), self.order(terms, work), None).await.map(drop)
    }

    /// A repeat needs no allowance, and gets the work that it repeats.
    async fn require_allowance_unless_repeated(
        &self,
        agent: &Agent,
        intent: &str,
        replay: Option<Replay>,
    ) -> Result<Option<RunId>, ServiceError> {
        let Err(refusal) = self.require_allowance(agent, intent).await else { return Ok(None) };
        match replay {
            Some(replay) if let Some(Submitted::Repeated(id)) = self.shared.loom.repeated(replay).await? => {
                Ok(Some(id))
            }
            _ => Err(refusal),
        }
    }

    async fn require_same_agents(
        &self,
        id: &RunId,
        agent: &Agent,
        terms: &Terms,
    ) -> Result<(), ServiceError> {
        match self.convoke().0.require_same_agents(id, agent).await {
            Err(Error::AgentChanged { .. }) if terms.accepts_changes => Ok(()),
            Err(changed @ Error::AgentChanged { .. }) => {
                Err(ServiceError::Conflict(format!("{changed}; set `accept_changes` to go on all the same")))
            }
            other => Ok(other?),
        }
    }

    /// Work that is still stopping would seem to be under way, and then stop.
    async fn outlast_cancellation(&self, id: &RunId) -> Result<(), ServiceError> {
        let stopping = async {
            let (loom, mut commits) = (&self.shared.loom, self.commits());
            while loom.submission(id.clone()).await?.is_some_and(|work| work.is_open && work.is_cancelled) {
                self.news_of(id, &mut commits).await;
            }
            Ok(())
        };
        let late = |_| Err(ServiceError::Conflict(format!("{id} is still stopping; try again shortly")));
        tokio::time::timeout(STOPPING_PATIENCE, stopping).await.unwrap_or_else(late)
    }

    async fn usable_agent(&self, id: Option<&str>, budget: Budget) -> Result<Agent, ServiceError> {
        let agents = self.agents();
        let ids = || agents.iter().map(|agent| agent.id.as_str());
        let id = match (id, agents.as_slice()) {
            (None, [only]) => &only.id,
            (None, _) => {
                let problem = format!("say which agent is meant: {}", Vec::from_iter(ids()).join(", "));
                return Err(ServiceError::invalid("agent", problem));
            }
            (Some(id), _) if ids().any(|known| known == id) => id,
            (Some(id), _) => {
                let agent = text::one_line(id, 80);
                return Err(ServiceError::UnknownAgent { hint: text::suggest(&agent, ids()), agent });
            }
        };
        self.checked_agent(id, budget).await
    }

    /// The declared agent `id`, if it and all that it can call are ready to work within `budget`.
    pub async fn checked_agent(&self, id: &str, budget: Budget) -> Result<Agent, ServiceError> {
        let agent = self.convoke().agent(id).await?;
        self.convoke().check(&agent, budget).await?;
        Ok(agent)
    }

    fn check_batch(
        &self,
        BatchOrder { intents, concurrency, table, .. }: &BatchOrder,
    ) -> Result<(), ServiceError> {
        let limit = self.shared.limits.batch_rows;
        if intents.len() > limit {
            Err(ServiceError::TooManyRows { limit, found: intents.len() })
        } else if intents.is_empty() {
            Err(ServiceError::invalid("intents", "a batch needs at least one intent"))
        } else {
            self.check_concurrency(*concurrency)?;
            let blank = intents.iter().position(|intent| intent.trim().is_empty());
            let blank = blank.filter(|_| table.is_none() || intents.iter().all(String::is_empty));
            blank.map_or(Ok(()), |row| require_text(&format!("intents[{row}]"), ""))
        }
    }

    pub(super) fn check_concurrency(&self, concurrency: Option<usize>) -> Result<(), ServiceError> {
        match concurrency {
            None | Some(1..=MAX_CONCURRENCY) => Ok(()),
            _ => Err(ServiceError::invalid("concurrency", format!("it must be from 1 to {MAX_CONCURRENCY}"))),
        }
    }

    /// With no `id`, it is of a new run.
    async fn enqueue(
        &self,
        id: Option<RunId>,
        order: Order,
        replay: Option<Replay>,
    ) -> Result<RunId, ServiceError> {
        self.enqueue_as(id, order, (replay, None), Client::default()).await
    }

    async fn enqueue_as(
        &self,
        id: Option<RunId>,
        order: Order,
        (replay, retryable): (Option<Replay>, Option<Fingerprint>),
        client: Client,
    ) -> Result<RunId, ServiceError> {
        let (is_new, id) = (id.is_none(), id.unwrap_or_else(RunId::generate));
        let submission = Submission { retryable, ..self.submission(&order, id, replay) };
        let room = match self.room(submission.is_batch, submission.body.len(), replay).await? {
            Ok(room) => room,
            Err(repeated) => return Ok(repeated),
        };
        let loom = self.shared.loom.clone();
        self.keep(submission.clone(), Client { is_new, ..client }, room, async move {
            Ok(loom.submit(submission).await?)
        })
        .await
    }

    /// Room for more work, or else the work that the request repeats, which needs none.
    pub(super) async fn room(
        &self,
        is_batch: bool,
        bytes: usize,
        replay: Option<Replay>,
    ) -> Result<Result<OwnedSemaphorePermit, RunId>, ServiceError> {
        self.require_loom()?;
        let parked = self
            .shared
            .parked
            .try_get_with((), self.shared.loom.parked_submissions())
            .await
            .map_err(Arc::unwrap_or_clone)?;
        let room = (!self.has_its_share(is_batch)).then(|| self.try_room(is_batch, bytes)).flatten();
        let refusal = match room {
            _ if self.is_draining() => ServiceError::Draining,
            _ if parked >= MOST_PARKED && !is_batch => ServiceError::Full("runs that wait"),
            Some(room) => return Ok(Ok(room)),
            None => ServiceError::Full(if is_batch { "batches" } else { "runs" }),
        };
        match replay {
            Some(replay) if let Some(Submitted::Repeated(id)) = self.shared.loom.repeated(replay).await? => {
                Ok(Err(id))
            }
            _ => Err(refusal),
        }
    }

    pub(super) fn try_room(&self, is_batch: bool, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let places =
            u32::try_from(1 + bytes / BYTES_PER_PLACE).unwrap_or(u32::MAX).min(self.shared.limits.open_runs);
        Arc::clone(if is_batch { &self.shared.batch_room } else { &self.shared.run_room })
            .try_acquire_many_owned(places)
            .ok()
    }

    pub(super) async fn keep(
        &self,
        submission: Submission,
        client: Client,
        room: OwnedSemaphorePermit,
        entering: impl Future<Output = Result<Submitted, Error>> + Send + 'static,
    ) -> Result<RunId, ServiceError> {
        let service = self.clone();
        // A task of its own, so that a client who hangs up can't leave a job with no task.
        let kept = self.shared.trackers.spawn(async move {
            match entering.await? {
                Submitted::Accepted => {
                    let id = submission.id.clone();
                    service.track(submission, Some(room), client);
                    Ok(id)
                }
                Submitted::Repeated(id) => Ok(id),
                Submitted::KeyTaken => Err(ServiceError::KeyTaken),
            }
        });
        let id = kept.await.map_err(|_| Error::ShutDown)??;
        // The work has begun meanwhile, so a client that waits for its end hardly waits for this.
        self.shared.loom.sync().await?;
        Ok(id)
    }
}

fn require_text(field: &str, intent: &str) -> Result<(), ServiceError> {
    match intent.trim().is_empty() {
        true => Err(ServiceError::invalid(field, "it is empty; say what the agent is to do")),
        false => Ok(()),
    }
}

fn require_top(run: &RunId) -> Result<(), ServiceError> {
    match (run.batch(), run.parent()) {
        (Some(batch), _) => {
            Err(ServiceError::Conflict(format!("{run} is part of a batch; resume that, {batch}")))
        }
        (_, Some(_)) => {
            Err(ServiceError::Conflict(format!("{run} is a child; resume its root, {}", run.root())))
        }
        _ => Ok(()),
    }
}
