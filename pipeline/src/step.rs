//! What a step does with its rows.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use convoke_actors::Agent;
use convoke_domain::saved;
use convoke_rows::MAX_TEMPLATE_BYTES;

use crate::Error;

/// A step that gives each row to an entity of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentStep {
    /// Who answers.
    pub agent: Agent,
    /// Makes a row's intent, in Jinja syntax. Without it, the `intent` column or the only column does.
    pub template: Option<String>,
    /// A file that holds the template, in place of `template`.
    pub template_file: Option<PathBuf>,
    /// The columns that hold the paths of files to go with each row. Paths start at the input's folder.
    pub attach: Vec<String>,
}

impl AgentStep {
    /// A step for `agent`, with nothing else set.
    pub fn new(agent: &Agent) -> Self {
        Self { agent: agent.clone(), template: None, template_file: None, attach: Vec::new() }
    }

    /// Sets the template.
    #[must_use]
    pub fn template(self, template: impl Into<String>) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    /// Reads the template's file, if it has one. Blocks.
    pub(crate) fn load(&mut self) -> Result<(), Error> {
        if let Some(path) = &self.template_file {
            self.template = Some(template_in(path)?);
        }
        Ok(())
    }

    /// The fields that an answer can have; `None` if the agent's schema does not list them.
    pub(crate) fn answer_fields(&self) -> Option<Vec<String>> {
        let Some(schema) = self.agent.output_schema() else { return Some(Vec::new()) };
        Some(schema["properties"].as_object()?.keys().cloned().collect())
    }
}

fn template_in(path: &Path) -> Result<String, Error> {
    let refused = |why| Error::TemplateFile { path: path.to_owned(), why };
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_TEMPLATE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refused(format!("can't be read: {error}")))? > MAX_TEMPLATE_BYTES {
        return Err(refused(format!("is longer than the limit of {} MiB", MAX_TEMPLATE_BYTES >> 20)));
    }
    saved::text(&bytes).map_err(|error| refused(format!("can't be read: {error}")))
}
