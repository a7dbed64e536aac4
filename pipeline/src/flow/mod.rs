//! Rows on their way through the steps. Each step is a future between two short channels, and all run in one task.
//!
//! A row that has no answer goes no further: later steps hand it on untouched, so it keeps its place in the results.
//! The same flow also runs before the job starts, on the answers that the loom already has, to see what it would do.

mod answers;
mod ask;
mod cascade;
mod group;
mod queue;
mod reshape;
mod rounds;

use std::{collections::HashMap, fmt, ops::Range, sync::Arc};

use convoke_domain::{BatchId, Content, Outcome, RunResult, Spend};
use convoke_rows::{Expression, Input, JinjaError, RowInput};
use convoke_supervisor::{BatchReport, BatchStop, Canceller};
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, Receiver, Sender};

pub(crate) use self::{
    answers::Results,
    ask::{Entries, Staged},
};
use crate::{
    CascadeReport, Error, Pipeline, Row, RunOptions, StepPlan, StepProgress, batch::Batches, step::Action,
};

/// Rows between two steps. A row may hold megabytes.
pub(crate) const ROWS_IN_CHANNEL: usize = 16;

/// What the steps of one job share.
#[derive(Debug)]
pub(crate) struct Flow {
    pub(crate) pipeline: Pipeline,
    pub(crate) input: Arc<Input>,
    pub(crate) options: RunOptions,
    pub(crate) batches: Batches,
    pub(crate) id: BatchId,
    /// Stops all the work. A preview, which only looks at what the loom has, has none.
    pub(crate) canceller: Option<Canceller>,
    /// The first step that has rows without an answer. Only the steps after it have anything to wait for.
    pub(crate) first_with_work: Option<usize>,
    /// By step, the rows that a preview found it to have.
    pub(crate) previewed: HashMap<String, Arc<Input>>,
    pub(crate) state: Mutex<State>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    /// For each step, that of each batch that it has started. A group's step starts one for each round of merging.
    pub(crate) progress: Vec<Vec<StepProgress>>,
    /// By step, what its cascade came to.
    pub(crate) cascades: HashMap<usize, CascadeReport>,
    /// What a preview has planned.
    pub(crate) plans: Vec<StepPlan>,
    /// Whether a preview has left out rows that have no answer yet.
    pub(crate) is_partial: bool,
    /// That of a plain batch's one step, which is the whole job's.
    pub(crate) only_report: Option<BatchReport>,
    pub(crate) stopped: Option<BatchStop>,
    /// As in [`BatchReport`].
    pub(crate) refused: Spend,
    pub(crate) warnings: Vec<String>,
    /// The first error. Rows that it kept from being answered go on as pending.
    pub(crate) broken: Option<Error>,
    /// Whether an error has kept some rows from going on at all.
    pub(crate) has_lost_rows: bool,
    /// Set once the last row has been sent, unless some were lost.
    pub(crate) has_all_rows: bool,
}

impl Flow {
    /// One that is still a preview.
    pub(crate) fn new(
        pipeline: Pipeline,
        input: Arc<Input>,
        options: RunOptions,
        batches: Batches,
        id: BatchId,
    ) -> Self {
        let state =
            Mutex::new(State { progress: vec![Vec::new(); pipeline.steps.len()], ..State::default() });
        Self {
            pipeline,
            input,
            options,
            batches,
            id,
            canceller: None,
            first_with_work: None,
            previewed: HashMap::new(),
            state,
        }
    }

    /// Sends the input's rows into the first step.
    pub(crate) async fn read(&self, rows: Sender<Row>) -> Result<(), Error> {
        for (input, intent) in self.input.inputs().zip(self.input.intents()) {
            // A folder's file that could not be read has an intent that says why.
            let files = intent?.map(|intent| Content::attachments_of(&intent)).unwrap_or_default();
            let row = match files.into_iter().find_map(|file| file.error) {
                Some(why) => self.row(input?, Some(0), Outcome::failed(why)),
                None => self.row(input?, None, Outcome::terminated(().into())),
            };
            send(&rows, row).await;
        }
        Ok(())
    }

    /// Runs `source`, and the steps at `steps` on its rows, and gives `sink` those that come out.
    pub(crate) async fn run<A: Future<Output = Result<(), Error>>, Z: Future>(
        &self,
        source: impl FnOnce(Sender<Row>) -> A,
        steps: Range<usize>,
        sink: impl FnOnce(Receiver<Row>) -> Z,
    ) -> Z::Output {
        let (first, mut rows) = mpsc::channel(ROWS_IN_CHANNEL);
        let source = self.guard(first.clone(), source(first));
        let mut running = Vec::new();
        for at in steps {
            let (out, next) = mpsc::channel(ROWS_IN_CHANNEL);
            running.push(self.guard(out.clone(), self.step(at, std::mem::replace(&mut rows, next), out)));
        }
        tokio::join!(source, join_all(running), sink(rows)).2
    }

    /// Holds `out` open until an error has been noted, so that the next step can't take part of its input for all.
    async fn guard(&self, out: Sender<Row>, step: impl Future<Output = Result<(), Error>>) {
        if let Err(error) = step.await {
            self.state.lock().has_lost_rows = true;
            self.fail(error);
        }
        drop(out);
    }

    fn step(&self, at: usize, rows: Receiver<Row>, out: Sender<Row>) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            match &self.pipeline.steps[at].action {
                Action::Ask { step, when } => self.ask(at, (step, when.as_deref()), rows, out).await,
                Action::Where(condition) => self.filter(at, condition, rows, out).await,
                Action::Explode(list) => self.explode(at, list, rows, out).await,
                Action::Split { column, tokens, overlap } => {
                    self.split(at, column, (*tokens, *overlap), rows, out).await
                }
                Action::Group(grouping) => self.group(at, grouping, rows, out).await,
            }
        })
    }

    /// Notes `error`, and stops the work.
    pub(crate) fn fail(&self, error: impl Into<Error>) {
        self.state.lock().broken.get_or_insert(error.into());
        self.cancel();
    }

    fn cancel(&self) {
        self.canceller.iter().for_each(Canceller::cancel);
    }

    fn is_preview(&self) -> bool {
        self.canceller.is_none()
    }

    /// Notes why a step left rows undone. A cancellation is often only the result of another step's stop.
    fn note_stop(&self, stop: Option<BatchStop>) {
        let stopped = &mut self.state.lock().stopped;
        if stop.is_some() && matches!(stopped, None | Some(BatchStop::Cancelled)) {
            *stopped = stop;
        }
    }

    /// A row that no run stands behind. With `stopped_at`, it goes no further than that step.
    fn row(&self, input: RowInput, stopped_at: Option<usize>, outcome: Outcome) -> Row {
        let step = stopped_at.and_then(|at| self.pipeline.step_name(at));
        Row { index: 0, input, run: RunResult::new((&self.id).into(), outcome), step }
    }

    /// Fails a row that step `at` can't work on. If no answer is needed to see that, the whole job is refused.
    fn reject(&self, at: usize, input: RowInput, why: impl fmt::Display) -> Result<Row, Error> {
        if self.is_preview() && !self.follows_answers(at) {
            return Err(self.pipeline.fault(at, input.line(), why));
        }
        Ok(self.row(input, Some(at), Outcome::failed(why)))
    }

    /// Whether an agent step comes before step `at`, so that its rows can't be checked before anything is spent.
    fn follows_answers(&self, at: usize) -> bool {
        self.pipeline.first_agent_step().is_some_and(|first| first < at)
    }

    /// The condition of step `at`.
    fn condition<'s>(&self, at: usize, source: &'s str) -> Result<Expression<'s>, JinjaError> {
        let mut condition = Expression::new(source)?;
        if self.follows_answers(at) {
            condition.judge_rows_alone();
        }
        Ok(condition)
    }

    /// The column that step `at` makes.
    fn column(&self, at: usize) -> &str {
        self.pipeline.steps[at].column().unwrap_or_default()
    }
}

/// The next row that is still on its way. Those that have stopped are handed to `out`.
async fn next_live(rows: &mut Receiver<Row>, out: &Sender<Row>) -> Option<Row> {
    loop {
        match rows.recv().await? {
            row if row.step.is_some() => send(out, row).await,
            row => return Some(row),
        }
    }
}

/// A step goes on to its end though the next has gone, so that its batch is given up in good order.
async fn send<T>(out: &Sender<T>, item: T) {
    let _ = out.send(item).await;
}
