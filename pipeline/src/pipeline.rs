//! A pipeline's definition, and reading an input for it.

use std::{fmt, path::PathBuf, sync::Arc};

use convoke_config::{ActionConfig, AskConfig, StepConfig};
use convoke_domain::text::suggest;
use convoke_rows::{Input, ReadOptions, Source};
use convoke_supervisor::{AgentChoice, Convoke};

use crate::{AgentStep, Cascade, Error, Grouping, Job, Step, attach::Attacher, blocking, step::Action};

/// What is to be done with an input's rows.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// A plain batch has none.
    pub(crate) name: Option<String>,
    pub(crate) steps: Vec<Step>,
    /// The files that it was made from, each with what it is.
    pub(crate) sources: Vec<(PathBuf, &'static str)>,
    /// Set once it has an input, from whose folder the paths of attached files start.
    pub(crate) attacher: Option<Attacher>,
}

impl Pipeline {
    /// A plain batch: one step, whose results stand beside the rows that they answer.
    pub fn batch(step: AgentStep) -> Self {
        Self::of(None, vec![Step { id: None, action: Action::Ask { step, when: None } }])
    }

    /// Steps that each work on the rows of the one before. With its input, `name` is what its work is continued by.
    pub fn new(name: impl Into<String>, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::of(Some(name.into()), steps.into_iter().collect())
    }

    fn of(name: Option<String>, steps: Vec<Step>) -> Self {
        let files = steps.iter().filter_map(|step| step.agent_step()?.template_file.clone());
        Self { name, sources: files.map(|path| (path, "the template")).collect(), steps, attacher: None }
    }

    /// The config's `[pipelines.NAME]`. What `choice` changes about an agent, such as its model, holds for every step.
    pub async fn configured(convoke: &Convoke, name: &str, choice: AgentChoice) -> Result<Self, Error> {
        let declared = convoke.config().pipeline(name).map_err(convoke_supervisor::Error::from)?;
        let mut steps = Vec::new();
        for StepConfig { id, action } in declared.steps.iter().cloned() {
            let action = match action {
                ActionConfig::Ask { ask, when } => {
                    Action::Ask { step: agent_step(convoke, ask, &choice).await?, when }
                }
                ActionConfig::Where(condition) => Action::Where(condition),
                ActionConfig::Explode(list) => Action::Explode(list),
                ActionConfig::Split { column, tokens, overlap } => Action::Split { column, tokens, overlap },
                ActionConfig::Group { ask, keys, merge_template } => Action::Group(Grouping {
                    step: agent_step(convoke, ask, &choice).await?,
                    keys,
                    merge_template,
                }),
            };
            steps.push(Step { id, action });
        }
        Ok(Self::new(name, steps))
    }

    /// Only its steps up to the one with this id, whose rows are then the results.
    pub fn up_to(mut self, id: &str) -> Result<Self, Error> {
        let Some(at) = (0..self.steps.len()).find(|at| self.step_name(*at).is_some_and(|name| *name == *id))
        else {
            let ids = self.steps.iter().filter_map(|step| step.id.as_deref());
            return Err(Error::UnknownStep { id: id.to_owned(), advice: suggest(id, ids) });
        };
        self.steps.truncate(at + 1);
        Ok(self)
    }

    /// Names a file that it was made from, so that no output replaces it. `what` is such as "the schema".
    #[must_use]
    pub fn made_from(mut self, path: impl Into<PathBuf>, what: &'static str) -> Self {
        self.sources.push((path.into(), what));
        self
    }

    /// The step of a plain batch.
    pub(crate) fn plain_step(&self) -> Option<&AgentStep> {
        self.agent_steps().next().filter(|_| self.name.is_none())
    }

    pub(crate) fn agent_steps(&self) -> impl Iterator<Item = &AgentStep> {
        self.steps.iter().filter_map(Step::agent_step)
    }

    pub(crate) fn first_agent_step(&self) -> Option<usize> {
        self.steps.iter().position(|step| step.agent_step().is_some())
    }

    /// A step's id, or else its number from 1. A plain batch's has no name.
    pub(crate) fn step_name(&self, at: usize) -> Option<Arc<str>> {
        self.name.as_ref()?;
        Some(self.steps[at].id.as_deref().map_or_else(|| (at + 1).to_string().into(), Arc::from))
    }

    /// What is wrong with step `at`, for the row that began on `line`.
    pub(crate) fn fault(&self, at: usize, line: Option<u64>, why: impl fmt::Display) -> Error {
        let step = self.steps[at].id.as_ref().map_or_else(|| (at + 1).to_string(), |id| format!("`{id}`"));
        Error::Step { pipeline: self.name.clone().unwrap_or_default(), step, line, why: why.to_string() }
    }

    /// Reads and checks the whole input, in bounded memory.
    pub async fn read(
        mut self,
        convoke: &Convoke,
        source: Source,
        mut options: ReadOptions,
    ) -> Result<Job, Error> {
        let convoke = convoke.clone();
        blocking(move || {
            self.steps.iter_mut().filter_map(Step::agent_step_mut).try_for_each(AgentStep::load)?;
            options.loom = convoke.loom_path().map(PathBuf::from);
            let attacher = Attacher::new(&convoke, &source, options.dry_run);
            options.attach = self.agent_steps().flat_map(|step| step.attach.clone()).collect();
            let (input, results) = match self.plain_step() {
                Some(step) => {
                    options.template.clone_from(&step.template);
                    options.template_file.clone_from(&step.template_file);
                    let mut input = Input::read(source.clone(), &options)?;
                    if !options.attach.is_empty() {
                        input.change_intents(|intent| attacher.complete(intent).map_err(Error::from))?;
                    }
                    (input, None)
                }
                None => {
                    self.check()?;
                    let input = Input::read_for_steps(source.clone(), &options, self.input_columns())?;
                    let results = self.shape_after(input.shape())?;
                    (input, Some(results))
                }
            };
            self.attacher = Some(attacher);
            Ok(Job { convoke, pipeline: self, source, input: Arc::new(input), results })
        })
        .await
    }
}

async fn agent_step(convoke: &Convoke, ask: AskConfig, choice: &AgentChoice) -> Result<AgentStep, Error> {
    let mut choice = choice.clone();
    choice.id = Some(ask.agent);
    let mut step = AgentStep {
        template: ask.template,
        attach: ask.attach,
        ..AgentStep::new(&convoke.agent(choice).await?)
    };
    if let Some(cheap) = &ask.cascade {
        let agreement = ask.agreement.unwrap_or(Cascade::DEFAULT_AGREEMENT);
        step.cascade = Some(Cascade::new(convoke, &step.agent, cheap, agreement).await?);
    }
    Ok(step)
}
