//! Starting one run: fresh, for a summoned entity, as a fork, or again.

use std::sync::Arc;

use convoke_actors::{Account, Agent, Residency, Scope};
use convoke_domain::{Budget, Event, Record, RunId, RunResult};
use futures::future::BoxFuture;
use tokio::sync::{broadcast, oneshot};
use tracing::Instrument;

use super::{
    Core, Entity, Events, Run,
    fork::Branch,
    root::{Message, Ticket, release},
    starter::{Resumption, Starter},
};
use crate::{
    Error,
    collector::CollectorOptions,
    telemetry,
    waits::{Respondent, ask_respondent},
};

/// A run that has not started yet. Await it to run it to its end, or [`start`](Self::start) it.
#[derive(Debug)]
#[must_use = "nothing runs until this is awaited or started"]
pub struct Cast {
    pub(crate) core: Arc<Core>,
    work: Work,
    budget: Budget,
    events: Option<broadcast::Sender<Arc<Event>>>,
    streams: Option<bool>,
    approver: Option<Arc<dyn Respondent>>,
    residency: Residency,
    /// For a new run whose id has been given out already.
    id: Option<RunId>,
    traceparent: Option<String>,
    resumption: Resumption,
    /// The account of its job's client.
    allowance: Option<Arc<Account>>,
}

#[derive(Debug)]
enum Work {
    Fresh(Agent, String),
    /// With its first record given.
    Seeded(Agent, Box<Record>, String),
    Send(Entity, String),
    Resume(RunId, Option<Agent>),
    Fork(Branch),
}

impl Cast {
    pub(crate) fn fresh(core: Arc<Core>, agent: Agent, intent: String) -> Self {
        Self::new(core, Work::Fresh(agent, intent))
    }

    pub(crate) fn seeded(core: Arc<Core>, agent: Agent, first: Record, intent: String) -> Self {
        Self::new(core, Work::Seeded(agent, Box::new(first), intent))
    }

    pub(crate) fn send(entity: Entity, intent: String) -> Self {
        Self::new(entity.core.clone(), Work::Send(entity, intent))
    }

    pub(crate) fn resume(core: Arc<Core>, run: RunId, agent: Option<Agent>) -> Self {
        Self::new(core, Work::Resume(run, agent))
    }

    pub(crate) fn fork(core: Arc<Core>, branch: Branch) -> Self {
        Self::new(core, Work::Fork(branch))
    }

    fn new(core: Arc<Core>, work: Work) -> Self {
        Self {
            core,
            work,
            budget: Budget::default(),
            events: None,
            streams: None,
            approver: None,
            residency: Residency::default(),
            id: None,
            traceparent: None,
            resumption: Resumption::default(),
            allowance: None,
        }
    }

    /// Limits what the whole tree may spend, on top of the agent's wards. A resumed run keeps any
    /// limit that this leaves unset, and what it has already spent counts.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Everything that will happen in this run's tree. It ends when the run has.
    pub fn subscribe(&mut self) -> Events {
        Events::new(self.events.get_or_insert_with(|| broadcast::Sender::new(Events::CAPACITY)).subscribe())
    }

    /// Whether the entity's replies are streamed, as [`EventKind::Text`](convoke_domain::EventKind::Text).
    /// Unless this says otherwise, they are if anyone is subscribed. Its children's never are.
    pub fn stream(self, streams: bool) -> Self {
        Self { streams: Some(streams), ..self }
    }

    /// Who decides on calls that need approval, anywhere in the tree. With no one, they wait in the loom.
    pub fn approver(self, approver: impl Respondent) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Lets a resumed run go on although its agent has changed.
    pub fn accept_changes(mut self, accepts: bool) -> Self {
        self.resumption.accepts_changes = accepts;
        self
    }

    /// Has a declared agent's resumed run go on in this tier. A call that is in a provider's job is still waited for.
    pub fn tier(mut self, tier: impl Into<Option<convoke_domain::Tier>>) -> Self {
        self.resumption.tier = tier.into();
        self
    }

    /// Gives a declared agent's resumed run this cap on a reply, in place of the one that it had.
    pub fn max_tokens(mut self, cap: impl Into<Option<u32>>) -> Self {
        self.resumption.max_tokens = cap.into();
        self
    }

    /// Makes it the run of a job: with this id, in its caller's trace, heard by `events`, and kept in memory by `residency`.
    pub(crate) fn of_job(
        self,
        id: RunId,
        traceparent: Option<String>,
        events: Option<broadcast::Sender<Arc<Event>>>,
        residency: Residency,
    ) -> Self {
        Self { id: Some(id), traceparent, events, residency, ..self }
    }

    /// Has it spend from a client's allowance.
    pub(crate) fn under(self, allowance: Option<Arc<Account>>) -> Self {
        Self { allowance, ..self }
    }

    /// Starts the run. Once this returns, the run is in the loom.
    pub async fn start(self) -> Result<Run, Error> {
        let Self {
            core,
            work,
            budget,
            events,
            streams,
            approver,
            residency,
            id,
            traceparent,
            resumption,
            allowance,
        } = self;
        // Whoever resumes a client's run, it is still the client that pays.
        let allowance = match (&work, allowance) {
            (Work::Resume(run, _), None) => Account::of_client(&core.runtime, run).await?,
            (_, known) => known,
        };
        let streams = streams.unwrap_or(events.is_some() || core.runtime.events.receiver_count() > 0);
        let mut occupancy = match &work {
            Work::Send(entity, _) => Some(entity.occupy().await),
            Work::Fresh(..) | Work::Seeded(..) | Work::Resume(..) | Work::Fork(_) => None,
        };
        let admission = Arc::clone(&core.admission).acquire_owned().await.map_err(|_| Error::ShutDown)?;
        let scope = Scope::of_run(Arc::clone(&core.runtime), events, streams, residency.clone());
        let is_job = id.is_some();
        let starter = Starter { core, scope, budget, id };
        // A task of its own, so that a caller who stops waiting can't leave the run claimed and never
        // launched. The `Run` is then dropped, which cancels it.
        let launched = async move {
            let is_resumed = matches!(work, Work::Resume(..));
            let (run, launch) = match work {
                Work::Fresh(agent, intent) | Work::Send(Entity { agent, .. }, intent) => {
                    starter.enter(agent, intent, occupancy.as_mut()).await?
                }
                // The rarer ways are boxed, so that a plain run does not carry their state.
                Work::Seeded(agent, first, intent) => Box::pin(starter.seed(agent, *first, intent)).await?,
                Work::Fork(branch) => Box::pin(starter.fork(branch)).await?,
                Work::Resume(run, agent) => {
                    (run.clone(), Box::pin(starter.reenter(run, agent, resumption)).await?)
                }
            };
            let launch = launch.under(allowance);
            telemetry::continue_trace(launch.span(), traceparent.as_deref());
            let (ended, report) = oneshot::channel();
            let core = &starter.core;
            let options = CollectorOptions { is_resumed, detaches: false };
            let collector = core.start_collector(&run, launch.agent(), &residency, options).await;
            let collector = collector.inspect_err(|_| release(core.loom(), &run))?;
            let asking = approver
                .map(|approver| ask_respondent(core.loom(), &core.feed, run.clone(), approver, &residency));
            let ticket = Ticket {
                run: run.clone(),
                is_claimed: true,
                ended,
                occupancy,
                collector,
                _admission: admission,
                _signals: core.relay_signals(&run, is_job),
                _asking: asking,
            };
            starter.core.tell(Message::Launch(Box::new((ticket, launch))))?;
            Ok(Run::new(run.clone(), report, starter.canceller(run)))
        };
        tokio::spawn(launched.in_current_span()).await.map_err(|_| Error::ShutDown)?
    }
}

impl IntoFuture for Cast {
    type Output = Result<RunResult, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.start().await?.await })
    }
}
