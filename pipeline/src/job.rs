//! A pipeline with its input, and how it is to be run.

use std::{path::Path, sync::Arc};

use convoke_domain::{BatchId, Budget};
use convoke_loom::GroupSpec;
use convoke_rows::{Expression, Input, JinjaError, OutputOptions, Shape, Source, Template};
use convoke_supervisor::Respondent;
use convoke_supervisor::{BatchGroup, Convoke};
use serde_json::Value;

use crate::{
    Error, Expectation, Output, Pipeline, Plan, Redo, Scorer,
    batch::{Batches, Naming},
    step::Action,
};

/// How to run a job. Start from the default. Each setting holds for every step.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// What the job is known by, so that it can be continued. Without it: its input, and its agent or pipeline.
    pub name: Option<String>,
    /// Starts over, whatever any earlier job has done.
    pub fresh: bool,
    /// Keeps finished rows' answers although the agent, the template or a file that they read has changed.
    pub keep: bool,
    /// Runs only these rows, afresh, and keeps what the others have. In a pipeline they are rows of its last step.
    pub redo: Option<Redo>,
    /// Lets rows with the same intent share one answer.
    pub dedupe: bool,
    /// In the batch tier, waits for no provider's job, and leaves the rows that do waiting.
    pub detach: bool,
    /// Answers are taken from other jobs only if they have the same scope, such as one customer's.
    pub reuse_scope: Option<String>,
    /// Lets rows run again whose tools have had side effects, or whose calls another job has in a provider's job.
    pub accept_changes: bool,
    /// How many failed rows a step that groups rows may go without. With more, it asks nothing.
    pub allow_failed: u64,
    /// Decides which rows calibrate a cascade.
    pub seed: u64,
    /// How many rows are worked on at once. Without it: 64 for each step, and more while the provider has room.
    pub concurrency: Option<usize>,
    /// What the whole job may spend, what it has already spent included.
    pub budget: Budget,
    /// Who decides on calls that need approval.
    pub approver: Option<Arc<dyn Respondent>>,
    /// What its caller needs in order to start it again. It is kept in the loom, as the batch's `origin`.
    pub origin: Option<Value>,
}

/// A pipeline whose whole input has been read and checked.
#[derive(Debug)]
pub struct Job {
    pub(crate) convoke: Convoke,
    pub(crate) pipeline: Pipeline,
    pub(crate) source: Source,
    pub(crate) input: Arc<Input>,
    /// What is known of the rows that come out of a pipeline's steps. A plain batch has none.
    pub(crate) results: Option<Shape>,
}

impl Job {
    /// Lines for the user to see: what had to be guessed about the input, and what looks amiss.
    pub fn notes(&self) -> &[String] {
        self.input.notes()
    }

    /// Whether the input can be read again from where it was: not so for stdin, a pipe or bytes in memory.
    pub fn can_be_read_again(&self) -> bool {
        self.input.digest().is_none()
    }

    /// Prepares to write the results to `path`, or to stdout when there is none or it is `-`. Nothing there changes yet.
    pub async fn output(&self, path: Option<&Path>, options: OutputOptions) -> Result<Output, Error> {
        Output::create(self, path, options).await
    }

    /// The same for results that are scored: each row gains `correct`, and the output keeps their [`Score`](crate::Score).
    pub async fn scored_output(
        &self,
        path: Option<&Path>,
        mut options: OutputOptions,
        scorer: Scorer,
    ) -> Result<Output, Error> {
        options.is_scored = true;
        Ok(self.output(path, options).await?.scored_by(scorer))
    }

    /// What holds each row's answer to `expectations`. Fails if the input or the answers lack what those name.
    pub fn scorer(&self, expectations: &[Expectation]) -> Result<Scorer, Error> {
        let (input, last) = (self.input.shape(), self.pipeline.agent_steps().last());
        let rows = self.results.as_ref().unwrap_or(&input);
        let unfit = |error: JinjaError| Error::Expectation(error.to_string());
        for expectation in expectations {
            rows.require(&expectation.column).map_err(unfit)?;
            match expectation.field.as_deref().zip(self.results.as_ref()) {
                Some((field, rows)) => {
                    drop(Expression::new(field).and_then(|field| field.check(rows)).map_err(unfit)?)
                }
                None => expectation.check_field(last.and_then(|step| step.agent.output_schema()))?,
            }
            self.check_rows_reach_output(expectation)?;
        }
        let conditional = |expectation| {
            let step = &self.pipeline.steps[self.scored_step(expectation)?];
            step.column()
                .filter(|_| matches!(step.action, Action::Ask { when: Some(_), .. }))
                .map(str::to_owned)
        };
        let mut scorer = Scorer::new(expectations.to_vec(), self.results.is_some());
        scorer.conditional = expectations.iter().map(conditional).collect();
        let schemas = self.pipeline.agent_steps().filter_map(|step| step.agent.output_schema());
        schemas.for_each(|schema| scorer.codes.add_schema(schema));
        Ok(scorer)
    }

    fn scored_step(&self, expectation: &Expectation) -> Option<usize> {
        self.pipeline.steps.iter().rposition(|step| match &expectation.field {
            Some(field) => step.column() == field.split('.').next(),
            None => step.agent_step().is_some(),
        })
    }

    /// Only the output's rows are scored, so it fails if a step after the scored one drops or repeats rows.
    fn check_rows_reach_output(&self, expectation: &Expectation) -> Result<(), Error> {
        let steps = &self.pipeline.steps;
        let Some(scored) = self.scored_step(expectation) else { return Ok(()) };
        let later = (scored + 1..steps.len()).find(|at| !matches!(steps[*at].action, Action::Ask { .. }));
        let Some(later) = later else { return Ok(()) };
        let [id, later] = [scored, later].map(|at| self.pipeline.step_name(at).unwrap_or_default());
        Err(Error::Expectation(format!(
            "step `{later}` changes the rows after `{id}`, which would skew its accuracy; score all of its \
             answers with `--step {id}`, and the whole pipeline will reuse them"
        )))
    }

    /// Whether a template shows the model `column`. Answers that are scored against it then say little.
    pub fn shows(&self, column: &str) -> bool {
        let mut templates =
            self.pipeline.agent_steps().flat_map(|step| Template::new(step.template.as_deref()));
        templates.any(|template| template.shows(column))
    }

    /// Works out what running it would come to. Nothing is spent or recorded.
    pub async fn plan(self, options: RunOptions) -> Result<Plan, Error> {
        let plan = self.plan_as(None, options.clone()).await?;
        match plan.continuable_group().filter(|_| options.keep || options.redo.is_some()) {
            Some(earlier) => self.plan_as(Some(&earlier), options).await,
            None => Ok(plan),
        }
    }

    /// `earlier` is a group of another name to go on with.
    async fn plan_as(&self, earlier: Option<&BatchId>, options: RunOptions) -> Result<Plan, Error> {
        let Some(step) = self.pipeline.plain_step().cloned() else {
            let title = format!("pipeline {}", self.pipeline.name.as_deref().unwrap_or_default());
            let group = self.group(&options, title, "steps", earlier).await?;
            return Plan::of_steps(self, group, options).await;
        };
        let batches = match step.outlook(&self.input).map(|outlook| outlook.declined) {
            Some(None) => {
                Batches::Group(self.group(&options, step.agent.id().to_owned(), "cascade", earlier).await?)
            }
            _ => Batches::Alone(self.convoke.clone(), self.naming(&options, step.agent.id())?),
        };
        let was_cascaded = options.redo.is_some() && {
            let group = self.group(&options, step.agent.id().to_owned(), "cascade", None).await?;
            self.convoke.batch_summary(group.id()).await?.is_some()
        };
        let plan = Plan::of_batch(self, step, batches, options).await?;
        if was_cascaded && plan.steps().iter().any(|step| step.batch().held() > 0) {
            return Err(Error::RedoOfCascade);
        }
        Ok(plan)
    }

    async fn group(
        &self,
        options: &RunOptions,
        title: String,
        kind: &str,
        earlier: Option<&BatchId>,
    ) -> Result<BatchGroup, Error> {
        let Naming { name, label } = self.naming(options, &title)?;
        let mut spec = GroupSpec::default();
        // A plain batch may be given the same name, and is another job.
        (spec.name, spec.label, spec.title) = (format!("{name}\n{kind}"), label, title);
        (spec.fresh, spec.budget, spec.concurrency) = (options.fresh, options.budget, options.concurrency);
        (spec.origin, spec.takes_over) = (options.origin.clone(), earlier.cloned());
        let (group, agents) = (self.convoke.batch_group(spec).await?, self.pipeline.agent_steps());
        for cascade in Vec::from_iter(agents.filter_map(|step| step.cascade.as_ref())) {
            self.convoke.check(&cascade.cheap, group.budget()).await?;
        }
        Ok(group)
    }

    fn naming(&self, options: &RunOptions, agent: &str) -> Result<Naming, Error> {
        let name = match (&options.name, self.input.digest(), &self.source) {
            (Some(name), ..) => name.clone(),
            (None, Some(digest), _) => format!("content:{digest}\n{agent}"),
            (None, None, Source::Path(path)) => {
                // `/dev/stdin` leads to the file that stdin is.
                let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
                format!("file:{}\n{agent}", path.display())
            }
            (None, None, source) => format!("{source}\n{agent}"),
        };
        Ok(Naming { name, label: options.name.clone().unwrap_or_else(|| self.source.to_string()) })
    }
}

/// Whether two jobs' names differ only in their files, and the `earlier` file is gone.
pub(crate) fn has_moved(earlier: &str, name: &str) -> bool {
    let parts = [earlier, name].map(|name| name.strip_prefix("file:")?.split_once('\n'));
    matches!(parts, [Some((path, task)), Some((_, own))] if task == own && !Path::new(path).exists())
}
