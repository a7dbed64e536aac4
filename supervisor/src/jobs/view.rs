//! Where work stands, as a client is told. A job is running until its submission is closed, even
//! while it waits its turn or for a restart.

use std::time::{Duration, SystemTime};

use convoke_domain::{
    BatchId, Journal, Outcome, Reason, RunId, RunResult, Status, Turn, WaitSet, Waiting, WaitingOn,
};
use convoke_loom::{
    ApprovalRequest, BatchStanding, BatchSummary, Filter, Labels, Outage, RunStanding, RunSummary, Setback,
    Submission, UsageGroup, UsageLine,
};
use futures::{Stream, TryStreamExt, stream};
use serde_json::Value;

use super::{
    RunOrder, Service, ServiceError,
    order::{Order, Work},
};

const MOST_REQUESTS: u32 = 500;
/// A parked run stirs only after a signal. This is for what else can end a wait, such as the loss of the loom.
const PARKED_POLL: Duration = Duration::from_secs(5);

/// A run at any depth, or one that is only promised so far.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "as in RunSummary")]
pub struct RunView {
    pub result: RunResult,
    pub agent: String,
    pub intent: String,
    pub started_at: Option<SystemTime>,
    pub ended_at: Option<SystemTime>,
    pub is_interrupted: bool,
    pub forked_from: Option<(RunId, u32)>,
    /// Whether a service has still to see it to its end.
    pub is_open: bool,
    /// Whether it is open, and no process has it until a signal comes.
    pub is_parked: bool,
    /// Empty for those below another, and for the rows of a list.
    pub labels: Labels,
}

/// A batch.
#[derive(Clone, Debug)]
pub struct BatchView {
    /// Its rows' counts, and more.
    pub summary: BatchSummary,
    /// Whether it is at work.
    pub phase: BatchPhase,
    /// What stopped it, where that is known.
    pub stopped: Option<String>,
    /// What one of its rows waits on, if any does.
    pub waiting: Option<Waiting>,
    /// What it was submitted with.
    pub labels: Labels,
}

/// Whether a batch is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchPhase {
    /// It is, or is promised to be.
    Running,
    /// Every row has ended.
    Finished,
    /// It has rows left, and no one is on it.
    Stopped,
}

impl Service {
    /// Where a run stands.
    pub async fn run(&self, run: &RunId) -> Result<RunView, ServiceError> {
        RunView::of(self.loom_for("run", run).await?.run_standing(run.clone()).await?)
            .ok_or_else(|| ServiceError::no("run", run))
    }

    /// The same once it has ended, or this service has stopped.
    pub async fn wait(&self, run: &RunId) -> Result<RunView, ServiceError> {
        self.wait_unless(run, |_| false).await
    }

    /// The same, or once it has parked on something that `gives_up` accepts.
    pub(super) async fn wait_unless(
        &self,
        run: &RunId,
        gives_up: impl Fn(WaitingOn) -> bool,
    ) -> Result<RunView, ServiceError> {
        self.loom_for("run", run).await?;
        let mut commits = self.commits();
        let (signalled, _subscription) = self.convoke().0.feed.notify(Some(run.root()), |_| true);
        loop {
            if let Some(tracked) = self.tracked(run) {
                self.shared.drained.run_until_cancelled(tracked.over.cancelled()).await;
            }
            let view = self.run(run).await?;
            let waits_on = view.result.waiting.as_ref().map(|waiting| waiting.on).filter(|_| view.is_parked);
            if self.shared.loom.outage() == Some(Outage::Removed) {
                return Err(ServiceError::Outage(Outage::Removed));
            } else if !view.is_open || self.shared.drained.is_cancelled() || waits_on.is_some_and(&gives_up) {
                return Ok(view);
            }
            let news = async {
                match view.is_parked {
                    true => drop(tokio::time::timeout(PARKED_POLL, signalled.notified()).await),
                    false => self.news_of(run, &mut commits).await,
                }
            };
            self.shared.drained.run_until_cancelled(news).await;
        }
    }

    /// The latest `limit` runs with ids below `before` that `filter` finds, newest first. Children and rows are not listed.
    pub async fn runs(
        &self,
        filter: Filter,
        mut before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<RunView>, ServiceError> {
        let (Some(filter), mut found) = (self.own(filter), Vec::new()) else { return Ok(Vec::new()) };
        while found.len() < limit as usize {
            let page = self.shared.loom.run_standings(filter.clone(), before.take(), limit).await?;
            let (is_last, page) =
                (page.len() < limit as usize, Vec::from_iter(page.into_iter().filter_map(RunView::of)));
            before = page.last().map(|last| last.result.run_id.clone());
            found.extend(
                page.into_iter().filter(|run| filter.admits(run.result.status, &run.agent, &run.intent)),
            );
            if is_last || before.is_none() {
                break;
            }
        }
        found.truncate(limit as usize);
        Ok(found)
    }

    /// What the caller has spent, or for the administrator everyone.
    pub async fn usage(&self, group: UsageGroup) -> Result<Vec<UsageLine>, ServiceError> {
        Ok(self.shared.loom.usage(group, self.client().map(str::to_owned)).await?)
    }

    /// `run`, and those below it that had not ended by `since`; and the time to ask from next.
    pub async fn tree(
        &self,
        run: &RunId,
        since: SystemTime,
    ) -> Result<(Vec<RunView>, SystemTime), ServiceError> {
        // First, so that a root which is shown as ended comes with all of its tree.
        let root = self.run(run).await?;
        let tree = self.shared.loom.tree_since(run.clone(), Some(since)).await?;
        let next = tree.iter().filter_map(|one| one.ended_at).fold(since, SystemTime::max);
        let below = tree.into_iter().filter(|one| one.result.run_id != *run).map(RunView::from);
        Ok(([root].into_iter().chain(below).collect(), next))
    }

    /// The turns of `run` itself.
    pub async fn turns(&self, run: &RunId) -> Result<Vec<Turn>, ServiceError> {
        match self.loom_for("run", run).await?.journal(run.clone()).await? {
            Some(journal) => Ok(Journal::turns_of(&[journal])),
            None => self.run(run).await.map(|_| Vec::new()),
        }
    }

    /// The oldest calls that wait for a person in these ways: in any run, or in the tree of `within`.
    pub async fn requests(
        &self,
        kinds: WaitSet,
        within: Option<RunId>,
    ) -> Result<Vec<ApprovalRequest>, ServiceError> {
        Ok(match (within, self.client()) {
            (Some(id), _) => {
                self.loom_for("run", &id).await?.requests(Some(id), kinds, MOST_REQUESTS).await?
            }
            (None, Some(client)) => {
                self.shared.loom.requests_of_client(client.to_owned(), kinds, MOST_REQUESTS).await?
            }
            (None, None) => self.shared.loom.requests(None, kinds, MOST_REQUESTS).await?,
        })
    }

    /// Where a batch stands.
    pub async fn batch(&self, batch: &RunId) -> Result<BatchView, ServiceError> {
        let standing = self.loom_for("batch", batch).await?.batch_standing(batch.clone()).await?;
        standing.map(BatchView::from).ok_or_else(|| ServiceError::no("batch", batch))
    }

    /// The latest `limit` batches with ids below `before`, newest first.
    pub async fn batches(
        &self,
        filter: Filter,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<BatchView>, ServiceError> {
        let Some(filter) = self.own(filter) else { return Ok(Vec::new()) };
        Ok(self
            .shared
            .loom
            .batch_standings(filter, before, limit)
            .await?
            .into_iter()
            .map(BatchView::from)
            .collect())
    }

    /// What failed or truncated a batch's rows, commonest first.
    pub async fn setbacks(&self, batch: &BatchView) -> Result<Vec<Setback>, ServiceError> {
        let BatchSummary { id, tally, .. } = &batch.summary;
        match tally.failed + tally.truncated {
            0 => Ok(Vec::new()),
            _ => Ok(self.shared.loom.setbacks(id.clone()).await?),
        }
    }

    /// Up to `limit` of a batch's rows from `from` on, with their indexes: all, or those with `status`.
    pub async fn rows(
        &self,
        batch: &RunId,
        from: u64,
        limit: u32,
        status: Option<Status>,
    ) -> Result<Vec<(u64, RunView)>, ServiceError> {
        let rows = self
            .loom_for("batch", batch)
            .await?
            .row_summaries(batch.as_str().into(), from, limit, status)
            .await?;
        if rows.is_empty() {
            self.batch(batch).await?;
        }
        Ok(rows.into_iter().map(|(index, row)| (index, row.into())).collect())
    }

    /// All of a batch's rows as they stand, in order. They are read from the loom as they are asked for.
    pub fn results(
        &self,
        batch: BatchId,
    ) -> impl Stream<Item = Result<(u64, RunView), ServiceError>> + use<> {
        const PAGE: u32 = 200;
        let pages = stream::try_unfold((self.clone(), 0), move |(service, from)| {
            let batch = batch.clone();
            async move {
                let page = service
                    .loom_for("batch", &(&batch).into())
                    .await?
                    .row_summaries(batch, from, PAGE, None)
                    .await?;
                let next = page.last().map(|(index, _)| index + 1);
                let rows = page.into_iter().map(|(index, row)| Ok((index, row.into())));
                Ok::<_, ServiceError>(next.map(|next| (stream::iter(rows), (service, next))))
            }
        });
        pages.try_flatten()
    }
}

impl RunView {
    fn of(RunStanding { run, submission, labels }: RunStanding) -> Option<Self> {
        Some(Self { labels, ..Self::unlabelled(run, submission)? })
    }

    fn unlabelled(run: Option<RunSummary>, submission: Option<Submission>) -> Option<Self> {
        let Some(submission) = submission else { return run.map(Self::from) };
        let has_begun = run.is_some();
        let mut view = run.map_or_else(|| Self::promised(&submission), Self::from);
        let outcome = match submission {
            Submission { is_open: true, is_parked, .. } => {
                (view.is_open, view.is_parked, view.ended_at) = (true, is_parked, None);
                Outcome::open(Status::Running)
            }
            Submission { note: Some(note), .. } if !has_begun || view.is_interrupted => Outcome::failed(note),
            _ if !has_begun => Outcome::truncated(Reason::Cancelled, Value::Null),
            _ => return Some(view),
        };
        let mut result = RunResult::new(submission.id, outcome);
        (result.turns, result.usage, result.trace_id) =
            (view.result.turns, view.result.usage, view.result.trace_id.take());
        result.waiting = view.result.waiting.take();
        Some(Self { result, is_interrupted: false, ..view })
    }

    fn promised(submission: &Submission) -> Self {
        let (agent, intent, forked_from) = match Order::of(submission).map(|order| order.work) {
            Ok(Work::Run(RunOrder { agent, intent, .. })) => (agent, Some(intent), None),
            Ok(Work::Tasks(order)) => (None, Some(order.intent()), None),
            Ok(Work::Fork { from, turn, intent }) => (None, intent, Some((from, turn))),
            _ => (None, None, None),
        };
        Self {
            result: RunResult::new(submission.id.clone(), Outcome::open(Status::Running)),
            agent: agent.unwrap_or_default(),
            intent: intent.unwrap_or_default(),
            started_at: None,
            ended_at: None,
            is_interrupted: false,
            forked_from,
            is_open: false,
            is_parked: false,
            labels: Labels::default(),
        }
    }
}

impl From<RunSummary> for RunView {
    fn from(run: RunSummary) -> Self {
        let RunSummary { result, agent, intent, started_at, ended_at, is_interrupted, forked_from, .. } = run;
        Self {
            result,
            agent,
            intent,
            started_at,
            ended_at,
            is_interrupted,
            forked_from,
            is_open: false,
            is_parked: false,
            labels: Labels::default(),
        }
    }
}

impl From<BatchStanding> for BatchView {
    fn from(BatchStanding { batch, waiting, submission, labels }: BatchStanding) -> Self {
        let (is_open, stopped) =
            submission.map_or((false, None), |submission| (submission.is_open, submission.note));
        let phase = match (is_open || batch.is_running, batch.tally.pending() > 0 || stopped.is_some()) {
            (true, _) => BatchPhase::Running,
            (_, true) => BatchPhase::Stopped,
            _ => BatchPhase::Finished,
        };
        Self { summary: batch, phase, stopped, waiting, labels }
    }
}
