//! A job that has been matched with the loom, and has yet to start.

use std::sync::Arc;

use convoke_domain::{BatchId, Budget};
use convoke_supervisor::{BatchGroup, BatchPlan, Convoke};
use futures::future::BoxFuture;
use tokio::sync::mpsc::Receiver;

use crate::{
    AgentStep, Error, Job, Row, Run, RunOptions, Step, StepPlan,
    batch::{Batches, Questions},
    flow::{Entries, Flow, Results, Staged, State},
    step::Action,
};

/// What a job would come to. Nothing has been spent, and dropping it changes nothing.
#[derive(Debug)]
#[must_use = "nothing runs until this is started"]
pub struct Plan {
    convoke: Convoke,
    flow: Flow,
    budget: Budget,
    /// The first agent step and its rows, if it asks about any one by one. The run begins there.
    first: Option<(usize, Entries)>,
    /// Begins with the plan for `first`. The others are made again as their rows come.
    steps: Vec<StepPlan>,
}

impl Plan {
    /// For a plain batch, whose one `step` has the input's rows as they are.
    pub(crate) fn of_batch(
        job: &Job,
        step: AgentStep,
        batches: Batches,
        options: RunOptions,
    ) -> BoxFuture<'static, Result<Self, Error>> {
        let (convoke, pipeline, input) = (job.convoke.clone(), job.pipeline.clone(), Arc::clone(&job.input));
        Box::pin(async move {
            let questions = Questions {
                id: None,
                key: "",
                step: &step,
                input: Arc::clone(&input),
                source: &input,
                redo: options.redo.clone(),
            };
            let plan = StepPlan::new(&batches, questions, &options).await?;
            let (id, budget) = match batches.group() {
                Some(group) => (group.id().clone(), group.budget()),
                None => (plan.batch().id().clone(), plan.batch().budget()),
            };
            let first = Some((0, Entries::Input(Arc::clone(&input))));
            let flow = Flow::new(pipeline, input, options, batches, id);
            Ok(Self { convoke, flow, budget, first, steps: vec![plan] })
        })
    }

    /// Sends the rows through the steps as far as the loom has answers for them.
    pub(crate) fn of_steps(
        job: &Job,
        group: BatchGroup,
        options: RunOptions,
    ) -> BoxFuture<'static, Result<Self, Error>> {
        let (convoke, pipeline, input) = (job.convoke.clone(), job.pipeline.clone(), Arc::clone(&job.input));
        Box::pin(async move {
            let (id, budget, batches) = (group.id().clone(), group.budget(), Batches::Group(group));
            if options.redo.is_some() && pipeline.steps.last().and_then(Step::agent_step).is_none() {
                return Err(Error::NothingToRedo);
            }
            for step in pipeline.agent_steps() {
                convoke.check(&step.agent, budget).await?;
            }
            let mut flow = Flow::new(pipeline, input, options, batches, id);
            let (first, plan) = preview(&flow).await?.unzip();
            let previewed = flow.state.get_mut();
            previewed.broken.take().map_or(Ok(()), Err)?;
            let steps = Vec::from_iter(plan.into_iter().chain(std::mem::take(&mut previewed.plans)));
            *previewed = State { progress: std::mem::take(&mut previewed.progress), ..State::default() };
            flow.previewed = steps
                .iter()
                .filter_map(|step| Some((step.id()?.to_owned(), Arc::clone(&step.input))))
                .collect();
            let busy = steps.iter().find(|step| step.has_work()).and_then(StepPlan::id);
            flow.first_with_work = busy
                .and_then(|id| flow.pipeline.steps.iter().position(|step| step.id.as_deref() == Some(id)));
            Ok(Self { convoke, flow, budget, first, steps })
        })
    }

    /// The id of the batch that it continues, or will begin.
    pub fn id(&self) -> &BatchId {
        &self.flow.id
    }

    /// Enters a pipeline in the loom, unfinished, so that a later plan of the same name has the same id.
    pub(crate) async fn enter(self) -> Result<BatchId, Error> {
        self.check()?;
        if let Some(group) = self.flow.batches.group() {
            group.start().await?;
            group.finish(None).await?;
        }
        Ok(self.id().clone())
    }

    /// The budget that it will run under.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Its agent steps, in order, with those of their rows that depend on no answer that has yet to be given.
    pub fn steps(&self) -> &[StepPlan] {
        &self.steps
    }

    /// The ids of the agent steps that may get further rows once earlier steps have answered.
    pub fn later_steps(&self) -> Vec<&str> {
        let later = self.flow.first_with_work.map_or(&[][..], |first| &self.flow.pipeline.steps[first + 1..]);
        later.iter().filter(|step| step.agent_step().is_some()).filter_map(Step::column).collect()
    }

    /// Fails if [`start`](Self::start) would refuse to repeat side effects, or calls that are in a provider's job.
    pub fn check(&self) -> Result<(), Error> {
        Ok(self.steps.iter().flat_map(StepPlan::batches).try_for_each(BatchPlan::check)?)
    }

    /// The group that seems to have had this input under another name, if this could go on with it instead.
    pub(crate) fn continuable_group(&self) -> Option<BatchId> {
        self.flow.batches.group()?;
        self.steps.iter().flat_map(StepPlan::batches).find_map(BatchPlan::continuable)
    }

    /// Enters it in the loom, and starts it.
    pub async fn start(self) -> Result<Run, Error> {
        self.check()?;
        let Self { convoke, mut flow, first, steps, .. } = self;
        let first = first.zip(steps.into_iter().next());
        let first = match (flow.batches.group(), first) {
            (None, Some(((at, entries), plan))) => {
                let run = plan.start().await?;
                flow.canceller = Some(run.canceller());
                Some((at, entries, Results::Running(run)))
            }
            (_, first) => first.map(|((at, entries), plan)| (at, entries, Some(plan).into())),
        };
        if let Some(group) = flow.batches.group() {
            group.start().await?;
            flow.canceller = Some(group.canceller());
        }
        Run::spawn(convoke, flow, first)
    }
}

/// Returns the first agent step's place, rows and plan, if it asks about any rows one by one.
async fn preview(flow: &Flow) -> Result<Option<((usize, Entries), StepPlan)>, Error> {
    let steps = &flow.pipeline.steps;
    let end = steps.iter().rposition(|step| step.agent_step().is_some()).map_or(steps.len(), |last| last + 1);
    let first = flow.pipeline.first_agent_step().map(|at| (at, &steps[at].action));
    let Some((at, Action::Ask { step, when })) = first else {
        flow.run(|rows| flow.read(rows), 0..end, discard).await;
        return Ok(None);
    };
    let stage = |rows| flow.stage(at, (step, when.as_deref()), rows);
    let Staged { mut plan, entries } = flow.run(|rows| flow.read(rows), 0..at, stage).await?;
    // On a first run no row gets past this step, and going through a million to see that would take seconds.
    let stops_all = when.is_none() && plan.as_ref().is_some_and(|plan| plan.batch().reused() == 0);
    if at + 1 < end && !stops_all {
        let known = plan.as_mut().map_or(Results::None, Results::Known);
        flow.run(|rows| flow.hand_on(at, entries.rewound(), known, rows), at + 1..end, discard).await;
    }
    Ok(plan.map(|plan| ((at, entries), plan)))
}

async fn discard(mut rows: Receiver<Row>) {
    while rows.recv().await.is_some() {}
}
