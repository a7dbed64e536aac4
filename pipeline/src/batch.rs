//! An agent step as a batch in the loom: its rows go in, and a result for each comes out, in order.

use std::{io, sync::Arc};

use convoke_actors::Agent;
use convoke_domain::{BatchId, Content, Fingerprint, RunResult};
use convoke_loom::StagedRow;
use convoke_rows::{Input, RowInput};
use convoke_supervisor::{Batch, BatchBuilder, BatchPlan, BatchReport, Canceller, Convoke, Estimate};

use crate::{AgentStep, Error, RunOptions, StepProgress};

/// What a batch is continued by, and what listings call it.
#[derive(Clone, Debug)]
pub(crate) struct Naming {
    pub(crate) name: String,
    pub(crate) label: String,
}

/// What one agent step would come to.
#[derive(Debug)]
pub struct StepPlan {
    step: AgentStep,
    pub(crate) input: Arc<Input>,
    batch: BatchPlan,
}

impl StepPlan {
    pub(crate) async fn new(
        convoke: &Convoke,
        step: AgentStep,
        input: Arc<Input>,
        naming: Naming,
        options: &RunOptions,
    ) -> Result<Self, Error> {
        let batch = configure(convoke.batch(&step.agent), &step, options)
            .name(naming.name)
            .origin(naming.label, options.origin.clone());
        let rows = input.intents().zip(input.inputs()).map(|(intent, row)| {
            let row = row?;
            Ok::<_, io::Error>(intent?.map(|intent| staged(intent, &row)))
        });
        let mut batch = batch.plan_rows(futures::stream::iter(rows)).await?;
        if let Some(redo) = &options.redo {
            batch = redo.apply(batch, &input, &step.agent).await?;
        }
        Ok(Self { step, input, batch })
    }

    /// Who answers.
    pub fn agent(&self) -> &Agent {
        &self.step.agent
    }

    /// Its rows, matched with those that the loom has.
    pub fn batch(&self) -> &BatchPlan {
        &self.batch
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

    pub(crate) async fn start(self) -> Result<StepRun, Error> {
        let skipped = self.skipped();
        Ok(StepRun { batch: self.batch.start().await?, skipped })
    }
}

/// Applies all that is the same for every row.
fn configure(batch: BatchBuilder, step: &AgentStep, options: &RunOptions) -> BatchBuilder {
    let batch = (batch
        .fresh(options.fresh)
        .keep(options.keep || options.redo.is_some())
        .accept_changes(options.accept_changes))
    .dedupe(options.dedupe)
    .budget(options.budget)
    .template(step.template.as_deref().unwrap_or_default());
    let batch = options.reuse_scope.iter().fold(batch, BatchBuilder::reuse_scope);
    let batch = options.approver.iter().cloned().fold(batch, BatchBuilder::approver);
    options.concurrency.into_iter().fold(batch, BatchBuilder::concurrency)
}

/// One row, as the loom is given it.
fn staged(intent: String, row: &RowInput) -> StagedRow {
    // With another file it is another row, and not the same row under another template.
    let files = Content::attachments_of(&intent).into_iter().map(|file| file.id);
    let cells =
        files.fold(Fingerprint::of_text(row.as_json()), |cells, id| Fingerprint::of(&(cells.as_bytes(), id)));
    StagedRow { intent, cells: Some(cells) }
}

/// An agent step that is under way.
#[derive(Debug)]
pub(crate) struct StepRun {
    batch: Batch,
    skipped: u64,
}

impl StepRun {
    pub(crate) fn id(&self) -> &BatchId {
        self.batch.id()
    }

    /// The next row's result. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Result<RunResult, Error>> {
        Some(self.batch.next().await?.map(|row| row.run).map_err(Into::into))
    }

    pub(crate) fn progress(&self) -> StepProgress {
        StepProgress { id: None, batch: self.batch.progress(), skipped: self.skipped }
    }

    pub(crate) fn canceller(&self) -> Canceller {
        self.batch.canceller()
    }

    pub(crate) async fn finish(self) -> Result<BatchReport, Error> {
        Ok(self.batch.finish().await?)
    }
}
