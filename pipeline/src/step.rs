//! What a step does with its rows.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use convoke_actors::Agent;
use convoke_domain::saved;
use convoke_rows::MAX_TEMPLATE_BYTES;

use crate::{Cascade, Error};

/// One step of a pipeline. Its templates and expressions are Jinja over a row's columns.
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) id: Option<String>,
    pub(crate) action: Action,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Ask { step: AgentStep, when: Option<String> },
    Where(String),
    Explode(String),
    Split { column: String, tokens: u32, overlap: u32 },
    Group(Grouping),
}

/// A step that gives each group of rows to an entity of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grouping {
    /// Who is asked. Its template has the keys, and the group's `rows`.
    pub step: AgentStep,
    /// Each key's name and expression. With none, all rows are one group.
    pub keys: Vec<(String, String)>,
    /// Makes the intent that merges the `answers` to the parts of a group that is too large for the model's window.
    pub merge_template: Option<String>,
}

impl Grouping {
    /// One group of all rows.
    pub fn new(step: AgentStep) -> Self {
        Self { step, keys: Vec::new(), merge_template: None }
    }

    /// Also groups by the value of `expression`, which becomes the column `name`.
    #[must_use]
    pub fn by(mut self, name: impl Into<String>, expression: impl Into<String>) -> Self {
        self.keys.push((name.into(), expression.into()));
        self
    }
}

impl Step {
    /// Asks about each row. The answer becomes the column `id`.
    pub fn ask(id: impl Into<String>, step: AgentStep) -> Self {
        Self::with_id(id, Action::Ask { step, when: None })
    }

    /// The same for the rows of which `condition` is true. For the others, the column is null.
    pub fn ask_when(id: impl Into<String>, condition: impl Into<String>, step: AgentStep) -> Self {
        Self::with_id(id, Action::Ask { step, when: Some(condition.into()) })
    }

    /// Keeps the rows of which `condition` is true.
    pub fn filter(condition: impl Into<String>) -> Self {
        Self { id: None, action: Action::Where(condition.into()) }
    }

    /// Gives a row for each item of the expression `list`, with the item as the column `id`.
    pub fn explode(id: impl Into<String>, list: impl Into<String>) -> Self {
        Self::with_id(id, Action::Explode(list.into()))
    }

    /// Gives a row for each piece of the text in `column`, which is replaced by the columns `id` and `ID_index`. A piece
    /// has about `tokens` at most, and begins with up to `overlap` tokens of the one before.
    pub fn split(id: impl Into<String>, column: impl Into<String>, tokens: u32, overlap: u32) -> Self {
        Self::with_id(id, Action::Split { column: column.into(), tokens, overlap })
    }

    /// Gives a row for each group, with its keys and, as the column `id`, its answer.
    pub fn group(id: impl Into<String>, grouping: Grouping) -> Self {
        Self::with_id(id, Action::Group(grouping))
    }

    fn with_id(id: impl Into<String>, action: Action) -> Self {
        Self { id: Some(id.into()), action }
    }

    /// The column that it makes. A plain batch's step, and a filter, make none.
    pub(crate) fn column(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| !matches!(self.action, Action::Where(_)))
    }

    pub(crate) fn agent_step(&self) -> Option<&AgentStep> {
        match &self.action {
            Action::Ask { step, .. } | Action::Group(Grouping { step, .. }) => Some(step),
            _ => None,
        }
    }

    pub(crate) fn agent_step_mut(&mut self) -> Option<&mut AgentStep> {
        match &mut self.action {
            Action::Ask { step, .. } | Action::Group(Grouping { step, .. }) => Some(step),
            _ => None,
        }
    }
}

/// Whom a step asks, and what.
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
    /// Lets a cheaper model answer some of the rows. A step that groups rows makes no use of it.
    pub cascade: Option<Cascade>,
}

impl AgentStep {
    /// A step for `agent`, with nothing else set.
    pub fn new(agent: &Agent) -> Self {
        Self { agent: agent.clone(), template: None, template_file: None, attach: Vec::new(), cascade: None }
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
