//! What passes between an entity and its supervisor.

use std::{sync::Arc, time::Duration};

use convoke_domain::{Budget, Memory, Reason, RunId, RunResult, Shortfall, WaitSet, Wards};
use convoke_loom::{DueRow, LoomError, RunStart};
use tokio::sync::oneshot;
use tracing::Span;

use crate::{Account, Agent, Past, Scope, clock::WorkClock, spans};

/// All that is needed to start an entity on an intent, or to start it again.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) scope: Arc<Scope>,
    pub(crate) agent: Agent,
    pub(crate) run: RunId,
    pub(crate) intent: Arc<str>,
    pub(crate) wards: Wards,
    pub(crate) past: Past,
    /// Whether the loom may have records of this run.
    pub(crate) has_begun: bool,
    pub(crate) above: Above,
    /// Outlives restarts, so that one run is one span.
    pub(crate) span: Span,
}

/// Where an entity stands in the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    Run,
    Row,
    Child,
}

impl Rank {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Row => "row",
            Self::Child => "child",
        }
    }
}

/// What an entity takes over from its parent or its batch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Above {
    pub account: Option<Arc<Account>>,
    /// The parent's limits, which its account already enforces.
    pub budget: Budget,
    pub clock: Option<Arc<WorkClock>>,
    /// The parent's, which its clock already enforces.
    pub timeout: Option<Duration>,
    /// The tools that need approval in the parent.
    pub needs_approval: Arc<[String]>,
    /// Whether the top of the tree wants a diff; `None` at the top.
    pub tracks_changes: Option<bool>,
    pub lifeline: Option<Arc<Lifeline>>,
    /// Whether the parent is waking. A child that had ended before it parked then keeps its outcome, whatever that was.
    pub is_waking: bool,
    /// Whether the parent can do nothing until this entity has ended.
    pub is_called: bool,
}

/// Held by an entity, its effects and everything below it. When the last of them is gone, nothing
/// more can be written for that tree, and it is safe to rebuild.
#[derive(Debug)]
pub(crate) struct Lifeline {
    pub _cut: oneshot::Sender<()>,
    pub _above: Option<Arc<Lifeline>>,
}

impl Launch {
    /// A new run that the loom has entered, by an entity that remembers `memory`. Its span is a child of the current one.
    pub fn of_run(scope: Arc<Scope>, agent: Agent, start: RunStart, budget: Budget, past: Past) -> Self {
        let mut wards = agent.wards();
        let budget = wards.budget().tighten(budget);
        (wards.max_total_tokens, wards.max_cost_usd) = (budget.max_total_tokens, budget.max_cost_usd);
        let span = spans::agent(Span::current().id(), &agent, &start.id);
        Self {
            scope,
            agent,
            run: start.id,
            intent: start.intent,
            wards,
            past,
            has_begun: false,
            above: Above::default(),
            span,
        }
    }

    /// A row of a batch, as a trace of its own that is linked to `batch_span`.
    pub fn of_row(
        scope: Arc<Scope>,
        agent: Agent,
        row: DueRow,
        account: Option<Arc<Account>>,
        batch_span: &Span,
    ) -> Self {
        let span = spans::agent(None, &agent, &row.run);
        if let Some(trace_id) = &row.trace_id {
            spans::join_trace(&span, trace_id);
        }
        spans::link(&span, batch_span);
        Self {
            scope,
            wards: agent.wards(),
            past: Past::none(&agent),
            agent,
            run: row.run,
            intent: row.intent,
            has_begun: row.has_begun,
            above: Above { account, ..Above::default() },
            span,
        }
    }

    /// Has a top run spend from `account` too.
    #[must_use]
    pub fn under(mut self, account: Option<Arc<Account>>) -> Self {
        self.above.account = self.above.account.or(account);
        self
    }

    /// Marks the run as one that has begun before, in the trace `trace_id`.
    #[must_use]
    pub fn resumed(self, trace_id: Option<&str>) -> Self {
        if let Some(trace_id) = trace_id {
            spans::join_trace(&self.span, trace_id);
        }
        Self { has_begun: true, ..self }
    }

    /// Its agent.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Its span, which can be given a parent until the entity starts.
    pub fn span(&self) -> &Span {
        &self.span
    }

    pub(crate) fn rank(&self) -> Rank {
        // Only a parent hands down a lifeline.
        match (&self.above.lifeline, self.scope.is_batch) {
            (Some(_), _) => Rank::Child,
            (None, true) => Rank::Row,
            (None, false) => Rank::Run,
        }
    }

    pub(crate) fn has_medium(&self) -> bool {
        self.agent.definition().options.medium.is_some()
    }

    pub(crate) fn tracks_changes(&self) -> bool {
        self.above.tracks_changes.unwrap_or(!self.agent.definition().options.ignores_file_changes)
    }

    /// The tools that need approval here: its parent's, and its own.
    pub(crate) fn needs_approval(&self) -> Arc<[String]> {
        let (inherited, own) = (&self.above.needs_approval, &self.agent.definition().options.needs_approval);
        if own.iter().all(|tool| inherited.contains(tool)) {
            return Arc::clone(inherited);
        }
        inherited.iter().chain(own).cloned().collect()
    }

    /// The limits that this entity needs an account of its own for.
    pub(crate) fn own_budget(&self) -> Budget {
        let mut own = self.wards.budget();
        own.max_total_tokens.take_if(|limit| Some(*limit) == self.above.budget.max_total_tokens);
        own.max_cost_usd.take_if(|limit| Some(*limit) == self.above.budget.max_cost_usd);
        own
    }

    /// This entity's own timeout; `None` if inherited, since the parent enforces that.
    pub(crate) fn own_timeout(&self) -> Option<Duration> {
        self.wards.timeout.filter(|limit| Some(*limit) != self.above.timeout)
    }
}

/// An order to start nothing new, and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// What the run will be truncated as.
    pub reason: Reason,
    /// How long a request that is under way may take to finish, so that it is not paid for twice.
    pub grace: Duration,
    /// The same for a tool.
    pub tool_grace: Duration,
}

impl Stop {
    /// Lets everything that is under way finish, within its own timeout.
    pub const PATIENT: Duration = Duration::from_secs(24 * 3600);

    /// How long the requests and tools of a cancelled run may take to finish.
    pub const GRACE: Duration = Duration::from_secs(3);

    /// One that gives requests and tools the same `grace`.
    pub fn within(reason: Reason, grace: Duration) -> Self {
        Self { reason, grace, tool_grace: grace }
    }
}

/// How an entity ended or parked, as its supervisor is told.
#[derive(Debug)]
pub struct Report {
    /// What the run came to.
    pub result: Arc<RunResult>,
    /// What the entity remembers now; `None` when only the loom knows.
    pub memory: Option<Memory>,
    /// Set when what ended it reaches beyond this entity.
    pub halt: Option<Halt>,
    /// What its tree waits on, if it has parked and not ended.
    pub parked_on: Option<WaitSet>,
    /// Whether someone cancelled this very entity, and not the run or batch around it.
    pub is_cancelled: bool,
    /// How many signals of messages it had heard when it last read its inbox.
    pub messages_seen: u32,
}

/// A cause for ending that is no fault of one entity. A parent does not record such a child's outcome,
/// so that once the cause is mended the child goes on.
#[derive(Clone, Debug)]
pub enum Halt {
    /// A budget above the entity has no room for its next call.
    Budget {
        /// Whose budget it is; `None` for a batch's.
        owner: Option<RunId>,
        /// How much was needed.
        shortfall: Shortfall,
    },
    /// A provider's error that no retry, and no other row of a batch, can get past.
    Provider(String),
    /// A model that has never answered has failed call after call: it is down, or can't cope with just these requests.
    Outage(String),
    /// Nothing more can be recorded.
    Loom(LoomError),
}
