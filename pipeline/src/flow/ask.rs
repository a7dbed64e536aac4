//! The step that asks about each row.

use std::{io, sync::Arc, time::Duration};

use convoke_domain::{Outcome, RunResult, Status};
use convoke_rows::{Expression, Input, InputWriter, JinjaError, RowInput, Template};
use convoke_supervisor::{BatchFeed, BatchGroup};
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::mpsc::{Receiver, Sender},
    time::Instant,
};

use super::{
    Flow,
    answers::{Answers, Results},
    queue::{Entry, Queue, QueueReader},
    send,
};
use crate::{
    AgentStep, Error, Row, StepPlan,
    attach::Attacher,
    batch::{Questions, staged},
    blocking,
    redo::Renumbering,
    step::Action,
    window,
};

/// Rows that stream in are entered in the loom no more often than this.
const ENTRY_INTERVAL: Duration = Duration::from_millis(100);
/// Nor more often than leaves the loom this many times as long for other work, however large the batch has grown.
const ENTRY_REST: u32 = 10;

/// All the rows that are at a step, and the plan for those that it asks about.
#[derive(Debug)]
pub(crate) struct Staged {
    pub(crate) plan: Option<StepPlan>,
    pub(crate) entries: Entries,
}

#[derive(Debug)]
pub(crate) enum Entries {
    /// A plain batch's: each is asked about.
    Input(Arc<Input>),
    Queue(QueueReader),
}

impl Entries {
    /// The same again, from the first.
    pub(crate) fn rewound(&self) -> Self {
        match self {
            Self::Input(input) => Self::Input(Arc::clone(input)),
            Self::Queue(queue) => Self::Queue(queue.rewound()),
        }
    }
}

/// Sorts a step's rows into those that are asked about, and the rest.
struct Sorter<'a> {
    flow: &'a Flow,
    at: usize,
    template: Template<'a>,
    when: Option<Expression<'a>>,
    /// If the step attaches files.
    attacher: Option<Attacher>,
}

impl Sorter<'_> {
    /// The row's entry, and its intent if it is asked about.
    async fn sort(&mut self, row: Row) -> Result<(Entry, Option<String>), Error> {
        let (flow, at) = (self.flow, self.at);
        let passing = match row.step.is_none().then(|| self.intent(&row.input)) {
            None => row,
            Some(Ok(Asking::Intent(intent))) => {
                return Ok((Entry::Asked(row.input), Some(self.with_files(intent).await?)));
            }
            Some(Ok(Asking::Nothing)) => flow.row(row.input, Some(at), Outcome::open(Status::Skipped)),
            Some(Ok(Asking::NotThisRow)) => {
                let input = row.input.with([(flow.column(at), RawValue::NULL)])?;
                flow.row(input, None, Outcome::terminated(().into()))
            }
            Some(Err(why)) => flow.reject(at, row.input, why)?,
        };
        Ok((Entry::Passing(Box::new(passing)), None))
    }

    async fn with_files(&mut self, intent: String) -> Result<String, Error> {
        let Some(attacher) = self.attacher.clone() else { return Ok(intent) };
        blocking(move || Ok(attacher.complete(intent)?)).await
    }

    fn intent(&mut self, row: &RowInput) -> Result<Asking, JinjaError> {
        if let Some(when) = &mut self.when
            && !when.is_true(row)?
        {
            return Ok(Asking::NotThisRow);
        }
        Ok(self.template.render(row)?.map_or(Asking::Nothing, Asking::Intent))
    }
}

enum Asking {
    Intent(String),
    /// All that the template uses is empty.
    Nothing,
    /// The step's `when` is false.
    NotThisRow,
}

impl Flow {
    pub(super) async fn ask(
        &self,
        at: usize,
        (step, when): (&AgentStep, Option<&str>),
        rows: Receiver<Row>,
        out: Sender<Row>,
    ) -> Result<(), Error> {
        if !self.streams(at) || step.cascade.is_some() {
            let Staged { plan, entries } = self.stage(at, (step, when), rows).await?;
            return self.hand_on(at, entries, plan.into(), out).await;
        }
        let (queue, reader) = Queue::new()?;
        let expected = self.previewed.get(self.column(at)).map(Arc::as_ref);
        let opened = self.batches.open(self.column(at), step, (&self.input, expected), &self.options).await;
        let (feed, run) = opened.map_err(|error| self.fail(error)).ok().unzip();
        let feeding = self.feed(self.sorter(at, step, when)?, rows, queue, feed);
        let results = run.map_or(Results::None, Results::Running);
        let (fed, handed) = tokio::join!(feeding, self.hand_on(at, Entries::Queue(reader), results, out));
        fed.and(handed)
    }

    /// Whether step `at` begins on its rows as they come. Otherwise it takes in all of them first.
    fn streams(&self, at: usize) -> bool {
        let mut earlier = self.pipeline.steps[..at].iter().rev().filter(|step| step.agent_step().is_some());
        let rows_come_slowly = self.first_with_work.is_some_and(|first| first < at)
            && earlier.next().is_some_and(|step| matches!(step.action, Action::Ask { .. }));
        // These choose a row's run by what all the other rows have.
        let needs_all = self.options.keep || self.options.dedupe || self.options.redo.is_some();
        rows_come_slowly && !needs_all && self.batches.group().is_some_and(BatchGroup::can_overlap)
    }

    /// Takes in all the rows of step `at`, and plans it.
    pub(crate) async fn stage(
        &self,
        at: usize,
        (step, when): (&AgentStep, Option<&str>),
        mut rows: Receiver<Row>,
    ) -> Result<Staged, Error> {
        let (mut sorter, mut asked) = (self.sorter(at, step, when)?, InputWriter::new()?);
        let ((mut queue, reader), mut redo) = (Queue::new()?, self.redo_at(at));
        while let Some(row) = rows.recv().await {
            let ((entry, intent), first) = (sorter.sort(row).await?, asked.rows());
            if let (Entry::Asked(input), Some(intent)) = (&entry, intent) {
                asked.push(input, &intent)?;
            }
            redo.add(first..asked.rows());
            queue.push(&entry)?;
        }
        queue.release()?;
        let plan = self.plan(at, self.column(at), step, asked.finish()?, redo).await;
        Ok(Staged { plan, entries: Entries::Queue(reader) })
    }

    /// `None` if there is nothing to ask, or if an error has been noted.
    pub(super) async fn plan(
        &self,
        at: usize,
        key: &str,
        step: &AgentStep,
        asked: Input,
        redo: Renumbering,
    ) -> Option<StepPlan> {
        let has_all_rows =
            Some(self.state.lock()).filter(|state| state.broken.is_none()).map(|state| !state.is_partial)?;
        let redo = redo.finish(has_all_rows).map_err(|error| self.fail(error)).ok()?;
        if asked.is_empty() {
            return None;
        }
        let questions = Questions {
            id: Some(self.column(at)),
            key,
            step,
            input: Arc::new(asked),
            source: &self.input,
            redo,
        };
        StepPlan::new(&self.batches, questions, &self.options).await.map_err(|error| self.fail(error)).ok()
    }

    /// Rows are redone in the last step alone.
    pub(super) fn redo_at(&self, at: usize) -> Renumbering {
        Renumbering::new(self.options.redo.as_ref().filter(|_| at + 1 == self.pipeline.steps.len()))
    }

    fn sorter<'a>(
        &'a self,
        at: usize,
        step: &'a AgentStep,
        when: Option<&'a str>,
    ) -> Result<Sorter<'a>, Error> {
        let mut template = Template::new(step.template.as_deref())?;
        if self.follows_answers(at) {
            template.judge_rows_alone();
        }
        let when = when.map(|when| self.condition(at, when)).transpose()?;
        let attacher = self.pipeline.attacher.as_ref().filter(|_| !step.attach.is_empty());
        let attacher = attacher.map(|attacher| attacher.after(&self.pipeline.steps[..at], &step.attach));
        Ok(Sorter { flow: self, at, template: template.attaching(&step.attach), when, attacher })
    }

    /// Adds rows to a batch that is under way, as they arrive. After an error, the rest are only queued.
    async fn feed(
        &self,
        mut sorter: Sorter<'_>,
        mut rows: Receiver<Row>,
        mut queue: Queue,
        mut feed: Option<BatchFeed>,
    ) -> Result<(), Error> {
        let due = tokio::time::sleep(Duration::ZERO);
        let (mut due, mut has_new_rows, mut is_open) = (std::pin::pin!(due), false, true);
        while is_open {
            let row = tokio::select! {
                biased;
                () = &mut due, if has_new_rows => None,
                row = rows.recv() => row.or_else(|| { is_open = false; None }),
            };
            has_new_rows = row.is_some();
            let mut fed = Ok(());
            if let Some(row) = row {
                let (entry, intent) = sorter.sort(row).await?;
                if let (Entry::Asked(input), Some(intent), Some(feed)) = (&entry, intent, &mut feed) {
                    fed = feed.push(staged(intent, input)).await;
                }
                queue.push(&entry)?;
            } else {
                let began = Instant::now();
                if let Some(feed) = &mut feed {
                    fed = feed.release().await;
                }
                queue.release()?;
                due.as_mut().reset(Instant::now() + ENTRY_INTERVAL.max(began.elapsed() * ENTRY_REST));
            }
            if let Err(error) = fed {
                self.fail(error);
                feed = None;
            }
        }
        Ok(())
    }

    /// Gives each of the step's rows its result, and sends it on.
    pub(crate) async fn hand_on(
        &self,
        at: usize,
        entries: Entries,
        results: Results<'_>,
        out: Sender<Row>,
    ) -> Result<(), Error> {
        let (answers, sending) = self.answers(at, results);
        let (joined, report) = tokio::join!(self.join(at, entries, answers, &out), sending);
        report.into_iter().for_each(|report| self.note_report(at, report));
        joined
    }

    async fn join(
        &self,
        at: usize,
        entries: Entries,
        mut answers: Answers<'_>,
        out: &Sender<Row>,
    ) -> Result<(), Error> {
        let joined = async {
            match entries {
                Entries::Input(input) => {
                    for input in input.inputs().take_while(|_| !out.is_closed()) {
                        let run = window::advise_split(answers.next().await);
                        send(out, Row { index: 0, input: input?, run, step: None }).await;
                    }
                }
                Entries::Queue(mut queue) => {
                    while let Some(entry) = queue.next().await {
                        match entry? {
                            Entry::Asked(input) => {
                                self.send_answered(at, input, answers.next().await, out).await?
                            }
                            Entry::Passing(row) => send(out, *row).await,
                        }
                    }
                }
            }
            io::Result::Ok(())
        };
        // The batch is not left to run on for rows that can't be given their results.
        joined.await.inspect_err(|_| self.cancel()).map_err(Into::into)
    }

    /// Sends a row on with its answer as a column, or as one that has stopped.
    pub(super) async fn send_answered(
        &self,
        at: usize,
        input: RowInput,
        run: RunResult,
        out: &Sender<Row>,
    ) -> io::Result<()> {
        let row = if run.is_terminated() {
            match input.with([(self.column(at), &*to_raw_value(&run.result)?)]) {
                Ok(input) => Row { index: 0, input, run, step: None },
                Err(why) => self.row(input, Some(at), Outcome::failed(why)),
            }
        } else if self.is_preview() {
            self.state.lock().is_partial = true;
            return Ok(());
        } else {
            Row { index: 0, input, run: window::advise_split(run), step: self.pipeline.step_name(at) }
        };
        send(out, row).await;
        Ok(())
    }
}
