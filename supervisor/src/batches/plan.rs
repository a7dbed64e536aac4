//! Matching a batch's input with the loom, and seeing what it would cost before it starts.

use std::{convert::Infallible, pin::pin, sync::Arc};

use convoke_actors::{Agent, Residency};
use convoke_domain::{BatchId, Budget, Identity, Media, RunResult, controls};
use convoke_loom::{BatchSpec, BatchSummary, Draft, Forecast, Overlap, StagedRow, Submission, Submitted};
use futures::{Stream, StreamExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tracing::Instrument;

use super::{
    Batch, BatchBuilder, BatchFeed, Estimate,
    driver::{self, BatchRun},
    feed::Inflow,
};
use crate::Error;

/// Intents are staged this many at a time, or fewer if they are long.
const CHUNK_ROWS: usize = 4096;
const CHUNK_BYTES: usize = 1 << 20;

/// A batch whose whole input has been read and matched with the loom. Nothing has been spent, and
/// dropping it changes nothing.
#[derive(Debug)]
#[must_use = "nothing runs until this is started"]
pub struct BatchPlan {
    builder: BatchBuilder,
    pub(super) draft: Draft,
    /// Every agent that can be reached.
    agents: Vec<Agent>,
    /// Whether chosen rows are being run afresh.
    is_redo: bool,
    /// Whether it is detached, and continues a batch that someone has cancelled.
    undoes_cancellation: bool,
    pub(super) forecast: Forecast,
}

impl BatchBuilder {
    /// Reads `intents` to their end, in bounded memory, and starts the batch.
    pub async fn run(self, intents: impl IntoIterator<Item: Into<String>>) -> Result<Batch, Error> {
        self.run_stream(futures::stream::iter(intents)).await
    }

    /// The same for a stream.
    pub async fn run_stream(self, intents: impl Stream<Item: Into<String>>) -> Result<Batch, Error> {
        self.plan(intents.map(Ok::<_, Infallible>)).await?.start().await
    }

    /// Starts the batch with no rows, and gives it those of the feed as they come. It can neither [keep](Self::keep)
    /// nor [dedupe](Self::dedupe), which go by all the rows at once.
    pub async fn open(self) -> Result<(BatchFeed, Batch), Error> {
        let mut plan = self.keep(false).dedupe(false).draft().await?;
        plan.builder.core.find_changed_sources(&plan.draft).await?;
        let (inflow, rows) = watch::channel(Inflow::default());
        let (core, job) = (Arc::clone(&plan.builder.core), BatchRun { inflow: Some(rows), ..plan.job() });
        let span = job.parent_span()?;
        let opened = async move {
            plan.draft.open().await?;
            let batch = driver::spawn(core, job).await?;
            Ok((BatchFeed { plan, chunk: Chunk::default(), inflow }, batch))
        };
        in_own_task(opened.instrument(span)).await
    }

    /// Goes on with the rows that the loom has for `batch`.
    pub(crate) async fn take_up(
        self,
        batch: BatchSummary,
        residency: Residency,
        traceparent: Option<String>,
    ) -> Result<Batch, Error> {
        let Self { core, agent, concurrency, budget, .. } = self;
        let BatchSummary { id, tally, budget: earlier, .. } = batch;
        let reachable = core.prepare(&agent, budget.or(earlier)).await?;
        let agent = reachable.first().cloned().unwrap_or(agent);
        let identity = (agent.identity().0, Arc::clone(agent.identity().1));
        let budget = core.loom().claim_batch(id.clone(), budget).await?;
        let redefined = core.loom().redefine_batch(id.clone(), identity, json!(definition_of(&reachable)));
        redefined.await.inspect_err(|_| drop(core.loom().release_batch(id.clone())))?;
        let job = BatchRun {
            id,
            agent,
            budget,
            concurrency,
            rows: tally.rows,
            reused: tally.terminated,
            respondent: None,
            residency,
            group: None,
            inflow: None,
            detaches: false,
            traceparent,
        };
        driver::spawn(core, job).await
    }

    /// Reads `intents` to their end, and works out what running them would come to.
    pub async fn plan<T, E>(self, intents: impl Stream<Item = Result<T, E>>) -> Result<BatchPlan, Error>
    where
        T: Into<String>,
        E: std::error::Error + Send + Sync + 'static,
    {
        self.plan_rows(intents.map(|intent| intent.map(|intent| Some(StagedRow::from(intent))))).await
    }

    /// The same for rows that a template made. Each `None` has nothing to ask, and keeps its place as `skipped`.
    #[doc(hidden)]
    pub async fn plan_rows<E>(
        self,
        rows: impl Stream<Item = Result<Option<StagedRow>, E>>,
    ) -> Result<BatchPlan, Error>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let (mut plan, mut chunk, mut rows) = (self.draft().await?, Chunk::default(), pin!(rows));
        while let Some(row) = rows.next().await {
            chunk.add(row.map_err(|error| Error::Input(Arc::new(error)))?, &mut plan.draft).await?;
        }
        chunk.flush(&mut plan.draft).await?;
        plan.builder.core.find_changed_sources(&plan.draft).await?;
        plan.forecast = plan.draft.forecast().await?;
        plan.undoes_cancellation = plan.builder.detaches
            && plan.builder.core.loom().is_cancelled((&plan.id().group_or_self()).into()).await?;
        Ok(plan)
    }

    /// A plan that has no rows yet.
    fn draft(mut self) -> BoxFuture<'static, Result<BatchPlan, Error>> {
        Box::pin(async move {
            let reachable = self.core.prepare(&self.agent, self.budget).await?;
            self.agent = reachable.first().cloned().unwrap_or(self.agent);
            let definition = definition_of(&reachable);
            let without_backends =
                definition.iter().map(|agent| json!(Identity { backends: None, ..agent.clone() }));
            let spec = BatchSpec {
                name: self.name.clone(),
                member: self.member.as_ref().map(|(_, id)| id.clone()),
                fresh: self.fresh,
                label: self.label.as_deref().or(self.name.as_deref()).unwrap_or("(unnamed)").to_owned(),
                agent: self.agent.id().into(),
                identity: (self.agent.identity().0, Arc::clone(self.agent.identity().1)),
                keep: self.keep,
                group: self.member.as_ref().map(|(group, _)| group.spec()),
                has_moved: self.has_moved,
                dedupe: self.dedupe,
                takes_pdfs: self.agent.model().settings().takes(Media::Pdf),
                scope: self.reuse_scope.clone(),
                is_pure: self.agent.tools().iter().all(|tool| tool.name == controls::DONE),
                side_effect_tools: reachable.iter().flat_map(side_effect_tools).collect(),
                template: self.template,
                definition: json!(definition),
                definition_in_format_1: without_backends.collect(),
                budget: self.budget,
                origin: self.origin.clone(),
            };
            let mut draft = self.core.loom().draft_batch(spec).await?;
            self.reserved.drain(..).for_each(|cells| draft.reserve(cells));
            self.core.check(&self.agent, draft.budget()).await?;
            Ok(BatchPlan {
                undoes_cancellation: false,
                forecast: Forecast::default(),
                builder: self,
                draft,
                agents: reachable,
                is_redo: false,
            })
        })
    }
}

/// All that the answers of a batch depend on, given the agents that it can reach.
fn definition_of(reachable: &[Agent]) -> Vec<Identity> {
    reachable.iter().map(|agent| Identity { recipe: None, ..Identity::clone(agent.identity().1) }).collect()
}

/// The names under which `agent`'s model reaches tools that are not safe to repeat.
fn side_effect_tools(agent: &Agent) -> Vec<String> {
    let unsafe_tools = agent.prepared_tools().iter().filter(|tool| !tool.traits().repeatable);
    let seen_as = |name: &String| match agent.tools().iter().find(|tool| tool.name == *name) {
        Some(tool) => Some(tool.name.clone()),
        // A medium shows only its own tool.
        None => agent.tools().first().map(|tool| tool.name.clone()),
    };
    unsafe_tools.filter_map(|tool| seen_as(&tool.spec().name)).collect()
}

/// Rows that are gathered to be staged together.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    gathered: Vec<Option<StagedRow>>,
    bytes: usize,
    /// All that have ever been added.
    pub rows: u64,
}

impl Chunk {
    pub(super) async fn add(&mut self, row: Option<StagedRow>, draft: &mut Draft) -> Result<(), Error> {
        if row.as_ref().is_some_and(|row| row.intent.trim().is_empty()) {
            return Err(Error::EmptyIntent { row: Some(self.rows) });
        }
        self.rows += 1;
        self.bytes += row.as_ref().map_or(0, |row| row.intent.len());
        self.gathered.push(row);
        if self.gathered.len() >= CHUNK_ROWS || self.bytes >= CHUNK_BYTES {
            self.flush(draft).await?;
        }
        Ok(())
    }

    pub(super) async fn flush(&mut self, draft: &mut Draft) -> Result<(), Error> {
        self.bytes = 0;
        Ok(draft.push(std::mem::take(&mut self.gathered)).await?)
    }
}

/// So that a caller who stops waiting can't leave a batch claimed and never driven.
async fn in_own_task<T: Send + 'static>(
    start: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(start).await.map_err(|_| Error::ShutDown)?
}

impl BatchPlan {
    /// The id of the batch that it continues, or will begin.
    pub fn id(&self) -> &BatchId {
        self.draft.id()
    }

    /// Rows in the input.
    pub fn rows(&self) -> u64 {
        self.forecast.rows
    }

    /// Those that have an answer already, in this batch or another, and cost nothing.
    pub fn reused(&self) -> u64 {
        self.forecast.terminated + self.forecast.borrowed
    }

    /// Of those, the ones whose answer comes from another batch.
    pub fn borrowed(&self) -> u64 {
        self.forecast.borrowed
    }

    /// Those that [share](BatchBuilder::dedupe) the run of an earlier row.
    pub fn shared(&self) -> u64 {
        self.forecast.shared
    }

    /// Those that will be paid for.
    pub fn due(&self) -> u64 {
        self.forecast.due
    }

    /// Of those, the ones with the intent of an earlier row, which [`dedupe`](BatchBuilder::dedupe) would save.
    pub fn duplicates(&self) -> u64 {
        self.forecast.duplicates
    }

    /// Those that stay without an answer, because only others are [redone](Self::redo).
    pub fn held(&self) -> u64 {
        self.forecast.held
    }

    /// Whether [`redo`](Self::redo) has chosen its rows.
    pub fn is_redo(&self) -> bool {
        self.is_redo
    }

    /// What the rows that will be paid for are likely to cost, going by finished rows where there are any.
    pub async fn estimate(&self) -> Result<Estimate, Error> {
        let Forecast { due, due_bytes, .. } = self.forecast;
        Ok(Estimate::new((&self.builder.agent, &self.agents), due, due_bytes, self.draft.trial().await?))
    }

    /// The results that rows would have if nothing more were run: a page of them, from the row at `index` on. It is
    /// empty after the last row.
    pub async fn results_from(&mut self, index: u64) -> Result<Vec<RunResult>, Error> {
        Ok(self.draft.results(index..self.rows()).await?)
    }

    /// Runs the rows at `indices` afresh, and no others. Plan with [`keep`](BatchBuilder::keep), so that the others
    /// keep their answers under a changed agent. `request` says how the rows were chosen: while a redo is unfinished,
    /// the same request goes on with it, and pays for none of its rows again. A [detached](BatchBuilder::detach) batch
    /// redoes a row only once for the same request.
    pub async fn redo(mut self, request: &str, indices: &[u64]) -> Result<Self, Error> {
        if let Some(&index) = indices.iter().find(|index| **index >= self.rows()) {
            return Err(Error::NoSuchRow { index, rows: self.rows() });
        }
        // A detached batch is run again and again unattended, and would buy the rows each time.
        let forecast =
            self.draft.redo(request, indices, self.builder.detaches, self.forecast.clone()).await?;
        Ok(Self { forecast, is_redo: true, ..self })
    }

    /// Those that ran out of turns or reply length, or were filtered. They cost nothing unless that limit was raised.
    pub fn cut_short(&self) -> u64 {
        self.forecast.cut_short
    }

    /// Those that were answered before a change, and will be paid for again unless they are [kept](BatchBuilder::keep).
    pub fn outdated(&self) -> u64 {
        self.forecast.outdated
    }

    /// Of those, the ones that are not finished, and have a call in a provider's job.
    pub fn outdated_in_jobs(&self) -> u64 {
        self.forecast.outdated_in_jobs
    }

    /// A batch that waits for a provider's job, and has paid for rows that are due here too.
    pub fn bought_elsewhere(&self) -> Option<&Overlap> {
        self.forecast.bought_elsewhere.as_ref()
    }

    /// Those that would start over although their tools have had side effects, in this batch or another.
    pub fn repeated(&self) -> u64 {
        self.forecast.repeated + self.forecast.repeated_elsewhere
    }

    /// What has changed since those rows were run, such as "the system message of `worker`" or "the file a.md".
    pub fn changes(&self) -> Vec<String> {
        let Forecast { earlier_definition, has_new_template, changed_sources, .. } = &self.forecast;
        let before = earlier_definition.as_ref().and_then(|agents| Vec::<Identity>::deserialize(agents).ok());
        let mut changes = Vec::new();
        for (then, now) in before.iter().flatten().zip(self.agents.iter().map(|agent| agent.identity().1)) {
            changes.extend(now.changes_since(then));
            if now.agent != then.agent {
                break;
            }
        }
        changes.extend((changes.is_empty() && earlier_definition.is_some()).then(|| "the agent".to_owned()));
        changes.extend(has_new_template.then(|| "the template".to_owned()));
        changes.extend(changed_sources.iter().map(ToString::to_string));
        changes.dedup();
        changes
    }

    /// Fails if it would repeat side effects, buy an input again that another batch has in a provider's job, or go on
    /// detached after a cancellation. So does [`start`](Self::start), except that for a group's member it checks only side effects.
    pub fn check(&self) -> Result<(), Error> {
        self.check_side_effects()?;
        // A detached batch is run again and again unattended, and would undo the cancellation.
        if self.undoes_cancellation && self.due() > 0 {
            return Err(Error::CancelledDetached(self.id().group_or_self()));
        }
        match self.bought_elsewhere().filter(|_| !self.builder.accepts_changes) {
            Some(Overlap { batch, rows, is_same_input: true }) => Err(Error::AlreadyBought {
                rows: *rows,
                batch: batch.group_or_self(),
                can_keep: self.continuable().is_some(),
            }),
            _ => Ok(()),
        }
    }

    /// The batch or group that seems to have had this input under another name, if the plan could continue it.
    pub fn continuable(&self) -> Option<BatchId> {
        let member = self.builder.member.as_ref();
        let can_take_over = member.map_or(self.draft.can_take_over(), |(group, _)| group.can_take_over());
        self.forecast.earlier_batch.as_ref().filter(|_| can_take_over).map(BatchId::group_or_self)
    }

    pub(super) fn check_side_effects(&self) -> Result<(), Error> {
        let Forecast { repeated, repeated_by_place, repeated_elsewhere, repeated_in, .. } = &self.forecast;
        match (*repeated, repeated_in) {
            _ if self.builder.accepts_changes => Ok(()),
            (rows @ 1.., _) if self.is_redo => {
                Err(Error::WouldRepeat { rows, changes: Vec::new(), can_keep: false })
            }
            (rows @ 1.., _) => {
                Err(Error::WouldRepeat { rows, changes: self.changes(), can_keep: *repeated_by_place == 0 })
            }
            (_, Some((batch, label))) => Err(Error::AlreadyRun {
                rows: *repeated_elsewhere,
                batch: batch.group_or_self(),
                label: label.clone(),
                can_keep: self.continuable().is_some(),
            }),
            _ => Ok(()),
        }
    }

    /// The budget that it will run under.
    pub fn budget(&self) -> Budget {
        self.draft.budget()
    }

    /// Enters the batch in the loom with a service's promise to run it, and does not start it.
    pub(crate) async fn submit(self, submission: Submission) -> Result<Submitted, Error> {
        Ok(self.draft.commit_as(Some(submission)).await?)
    }

    /// Enters the batch in the loom, and starts it.
    pub async fn start(self) -> Result<Batch, Error> {
        // A later step's rows may well be another job's too, and half a job is not refused for that.
        if self.builder.member.is_some() { self.check_side_effects() } else { self.check() }?;
        let (core, job) = (Arc::clone(&self.builder.core), self.job());
        let span = job.parent_span()?;
        let started = async move {
            self.draft.commit().await?;
            driver::spawn(core, job).await
        };
        in_own_task(started.instrument(span)).await
    }

    fn job(&self) -> BatchRun {
        let Self { builder, draft, forecast, .. } = self;
        BatchRun {
            id: draft.id().clone(),
            agent: builder.agent.clone(),
            budget: draft.budget(),
            concurrency: builder.concurrency,
            rows: forecast.rows,
            reused: self.reused() + forecast.shared,
            traceparent: None,
            respondent: builder.approver.clone(),
            residency: Residency::default(),
            detaches: builder.detaches,
            group: builder.member.as_ref().map(|(group, _)| group.clone()),
            inflow: None,
        }
    }
}
