//! A pipeline's definition, and reading an input for it.

use std::{path::PathBuf, sync::Arc};

use convoke_rows::{Input, ReadOptions, Source};
use convoke_supervisor::Convoke;

use crate::{AgentStep, Error, Job, attach::Attacher, blocking};

/// What is to be done with an input's rows.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub(crate) step: AgentStep,
    /// The files that it was made from, each with what it is.
    pub(crate) sources: Vec<(PathBuf, &'static str)>,
}

impl Pipeline {
    /// A plain batch: one step, whose results stand beside the rows that they answer.
    pub fn batch(step: AgentStep) -> Self {
        let sources = step.template_file.iter().map(|path| (path.clone(), "the template")).collect();
        Self { step, sources }
    }

    /// Names a file that it was made from, so that no output replaces it. `what` is such as "the schema".
    #[must_use]
    pub fn made_from(mut self, path: impl Into<PathBuf>, what: &'static str) -> Self {
        self.sources.push((path.into(), what));
        self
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
            self.step.load()?;
            options.template.clone_from(&self.step.template);
            options.template_file.clone_from(&self.step.template_file);
            options.loom = convoke.loom_path().map(PathBuf::from);
            options.attach.clone_from(&self.step.attach);
            let mut input = Input::read(source.clone(), &options)?;
            if !options.attach.is_empty() {
                let attacher = Attacher::new(&convoke, &source, options.dry_run);
                input.change_intents(|intent| attacher.complete(intent).map_err(Error::from))?;
            }
            let input = Arc::new(input);
            Ok(Job { convoke, pipeline: self, source, input })
        })
        .await
    }
}
