//! An agent step as a batch in the loom: its rows go in, and a result for each comes out, in order.

use std::{io, sync::Arc};

use convoke_actors::Agent;
use convoke_domain::{Content, Fingerprint, RunResult};
use convoke_loom::{ReservedCells, StagedRow};
use convoke_rows::{Input, RowInput};
use convoke_supervisor::{
    Batch, BatchBuilder, BatchFeed, BatchGroup, BatchPlan, BatchReport, Canceller, Convoke, Estimate,
};
use futures::future::BoxFuture;

use crate::{AgentStep, CascadeReport, Error, Redo, RunOptions, StepProgress, job::has_moved};

/// What a batch is continued by, and what listings call it.
#[derive(Clone, Debug)]
pub(crate) struct Naming {
    pub(crate) name: String,
    pub(crate) label: String,
}

/// Where a job's batches are in the loom.
#[derive(Debug)]
pub(crate) enum Batches {
    /// A plain batch is the job.
    Alone(Convoke, Naming),
    /// Each is a member, known by a key that its step gives it.
    Group(BatchGroup),
}

impl Batches {
    pub(crate) fn group(&self) -> Option<&BatchGroup> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    /// Describes one, with all that is the same for every row.
    pub(crate) fn describe(&self, key: &str, step: &AgentStep, options: &RunOptions) -> BatchBuilder {
        let batch = match self {
            Self::Group(group) => group.batch(&step.agent, key),
            Self::Alone(convoke, Naming { name, label }) => {
                let batch =
                    convoke.batch(&step.agent).name(name).origin(label.clone(), options.origin.clone());
                let batch = batch.fresh(options.fresh).budget(options.budget);
                options.concurrency.into_iter().fold(batch, BatchBuilder::concurrency)
            }
        };
        configure(batch, step, options)
    }

    /// Starts the batch `key` with no rows. They are given to the feed as they come, the `expected` ones among them.
    /// `source` is the job's input.
    pub(crate) fn open<'a>(
        &'a self,
        key: &'a str,
        step: &'a AgentStep,
        (source, expected): (&'a Input, Option<&'a Input>),
        options: &'a RunOptions,
    ) -> BoxFuture<'a, Result<(BatchFeed, StepRun), Error>> {
        Box::pin(async move {
            let cells = |rows| staged_rows(rows).filter_map(|row| row.map(|row| row?.cells).transpose());
            let reserved = expected.map(|rows| ReservedCells::of_rows(cells(rows)));
            let batch = reserved
                .into_iter()
                .chain(left_out(source))
                .fold(self.describe(key, step, options), BatchBuilder::reserve);
            let (feed, batch) = batch.open().await?;
            Ok((feed, StepRun { batch, skipped: 0 }))
        })
    }
}

/// All that one of a step's batches is asked.
pub(crate) struct Questions<'a> {
    /// The step's id.
    pub(crate) id: Option<&'a str>,
    /// What the batch is known by in its group.
    pub(crate) key: &'a str,
    pub(crate) step: &'a AgentStep,
    pub(crate) input: Arc<Input>,
    /// The job's input, of which some rows may have been left out.
    pub(crate) source: &'a Input,
    /// By their places in `input`.
    pub(crate) redo: Option<Redo>,
}

/// What one agent step would come to.
#[derive(Debug)]
pub struct StepPlan {
    id: Option<String>,
    pub(crate) step: AgentStep,
    pub(crate) input: Arc<Input>,
    batch: BatchPlan,
    /// That of its cascade's cheap model, if the job is new. It shows whether another job has paid for those calls.
    cheap: Option<BatchPlan>,
}

impl StepPlan {
    pub(crate) fn new<'a>(
        batches: &'a Batches,
        questions: Questions<'a>,
        options: &'a RunOptions,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Box::pin(async move {
            let Questions { id, key, step, input, source, redo } = questions;
            if redo.is_some() && step.cascade.is_some() {
                let why = "its rows can't be redone, since its guarantee rests on the answers that it has"
                    .to_owned();
                return Err(Error::Cascade { agent: step.agent.id().to_owned(), why });
            }
            let rows = || futures::stream::iter(staged_rows(&input));
            let batch = left_out(source)
                .into_iter()
                .fold(batches.describe(key, step, options), BatchBuilder::reserve);
            let mut batch = batch.plan_rows(rows()).await?;
            let mut cheap = None;
            if let Some(cascade) =
                step.cascade.as_ref().filter(|_| batches.group().is_some_and(BatchGroup::can_take_over))
            {
                let step = AgentStep { agent: cascade.cheap.clone(), ..step.clone() };
                cheap = Some(
                    batches.describe(&cheap_key(key), &step, options).dedupe(true).plan_rows(rows()).await?,
                );
            }
            if let Some(redo) = redo {
                batch = redo.apply(batch, &input, (id, &step.agent)).await?;
            }
            Ok(Self { id: id.map(str::to_owned), step: step.clone(), input, batch, cheap })
        })
    }

    /// The step's id. A plain batch's one step has none.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Who answers.
    pub fn agent(&self) -> &Agent {
        &self.step.agent
    }

    /// Its rows, matched with those that the loom has.
    pub fn batch(&self) -> &BatchPlan {
        &self.batch
    }

    /// [`batch`](Self::batch), and any other that has been planned for it.
    pub(crate) fn batches(&self) -> impl Iterator<Item = &BatchPlan> {
        std::iter::once(&self.batch).chain(&self.cheap)
    }

    /// What is known of its cascade before any call, if it has one. [`batch`](Self::batch) is then the dear model's.
    pub fn cascade(&self) -> Option<CascadeReport> {
        self.step.outlook(&self.input)
    }

    /// Whether it has a cascade that is worth trying.
    pub fn is_cascaded(&self) -> bool {
        self.cascade().is_some_and(|outlook| outlook.declined.is_none())
    }

    /// How many of its rows have nothing to ask.
    pub fn skipped(&self) -> u64 {
        self.input.skipped() as u64
    }

    /// Each row's intent, or `None` if it has nothing to ask, in order.
    pub fn intents(&self) -> impl Iterator<Item = Result<Option<String>, Error>> + Send + use<> {
        self.input.intents().map(|intent| Ok(intent?))
    }

    /// What the rows that have no answer yet would cost.
    pub async fn estimate(&self) -> Result<Estimate, Error> {
        Ok(self.batch.estimate().await?)
    }

    /// Whether any of its rows lacks an answer.
    pub(crate) fn has_work(&self) -> bool {
        self.batch.reused() + self.batch.shared() < self.batch.rows()
    }

    /// A page of the results that its rows have without any call, from the row at `index` on.
    pub(crate) async fn results_from(&mut self, index: u64) -> Result<Vec<RunResult>, Error> {
        Ok(self.batch.results_from(index).await?)
    }

    pub(crate) fn start(self) -> BoxFuture<'static, Result<StepRun, Error>> {
        Box::pin(async move {
            let skipped = self.skipped();
            Ok(StepRun { batch: self.batch.start().await?, skipped })
        })
    }
}

fn configure(batch: BatchBuilder, step: &AgentStep, options: &RunOptions) -> BatchBuilder {
    let batch = (batch.keep(options.keep || options.redo.is_some()).accept_changes(options.accept_changes))
        .moves(has_moved)
        .dedupe(options.dedupe)
        .detach(options.detach)
        .template(step.template.as_deref().unwrap_or_default());
    let batch = options.reuse_scope.iter().fold(batch, BatchBuilder::reuse_scope);
    options.approver.iter().cloned().fold(batch, BatchBuilder::approver)
}

/// What the batch of a cascade's cheap model is known by, given that of the dear one.
pub(crate) fn cheap_key(key: &str) -> String {
    format!("{key}\ncheap")
}

/// Each row as the loom is given it, or `None` if it has nothing to ask.
pub(crate) fn staged_rows(
    input: &Input,
) -> impl Iterator<Item = io::Result<Option<StagedRow>>> + Send + use<> {
    input.intents().zip(input.inputs()).map(|(intent, row)| {
        let row = row?;
        Ok(intent?.map(|intent| staged(intent, &row)))
    })
}

/// One row, as the loom is given it.
pub(crate) fn staged(intent: String, row: &RowInput) -> StagedRow {
    // With another file it is another row, and not the same row under another template.
    let files = Content::attachments_of(&intent).into_iter().map(|file| file.id);
    let all =
        files.fold(Fingerprint::of_text(row.as_json()), |cells, id| Fingerprint::of(&(cells.as_bytes(), id)));
    let (mut cells, source) = (*all.as_bytes(), row.source());
    cells[..source.len()].copy_from_slice(&source);
    StagedRow { intent, cells: Some(Fingerprint::from_bytes(cells)) }
}

/// All that comes of the rows that `source` has left out.
fn left_out(source: &Input) -> Option<ReservedCells> {
    source.is_partial().then(|| ReservedCells::of_sources(source.left_out().map(|row| Ok(row?.source()))))
}

/// An agent step that is under way.
#[derive(Debug)]
pub(crate) struct StepRun {
    pub(crate) batch: Batch,
    pub(crate) skipped: u64,
}

impl StepRun {
    /// The next row's result. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Result<RunResult, Error>> {
        Some(self.batch.next().await?.map(|row| row.run).map_err(Into::into))
    }

    pub(crate) fn progress(&self) -> StepProgress {
        StepProgress { id: None, batch: self.batch.progress(), skipped: self.skipped, cascade: None }
    }

    pub(crate) fn canceller(&self) -> Canceller {
        self.batch.canceller()
    }

    pub(crate) async fn finish(self) -> Result<BatchReport, Error> {
        Ok(self.batch.finish().await?)
    }
}
