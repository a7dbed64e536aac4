//! Reading the files that rows name into the loom.

use std::path::{Path, PathBuf};

use convoke_documents::Document;
use convoke_domain::{Attachment, Content, text::one_line};
use convoke_rows::{Input, Source, unread_path};
use convoke_supervisor::{Convoke, Error};

use crate::{Step, step::Action};

/// Reads the files of one input's rows.
#[derive(Clone, Debug)]
pub(crate) struct Attacher {
    convoke: Convoke,
    /// Where relative paths start.
    base: PathBuf,
    is_dry_run: bool,
    /// Whether a model may have written the paths, which then reach only what file tools can.
    is_confined: bool,
}

impl Attacher {
    pub(crate) fn new(convoke: &Convoke, source: &Source, is_dry_run: bool) -> Self {
        Self { convoke: convoke.clone(), base: source.folder().to_owned(), is_dry_run, is_confined: false }
    }

    /// The one for the step that comes after `earlier` and attaches `columns`.
    pub(crate) fn after(&self, earlier: &[Step], columns: &[String]) -> Self {
        // A column is also found under another case or spacing.
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let made = earlier.iter().skip_while(|step| step.agent_step().is_none()).flat_map(|step| {
            let keys = if let Action::Group(group) = &step.action { &group.keys[..] } else { &[] };
            keys.iter().map(|(name, _)| name.as_str()).chain(step.column())
        });
        let is_confined = made.map(letters).any(|made| columns.iter().any(|column| letters(column) == made));
        Self { is_confined, ..self.clone() }
    }

    /// `intent` with the files that it names read. One that can't be used stays in it as an error, which fails the
    /// row. This blocks.
    pub(crate) fn complete(&self, intent: String) -> Result<String, Error> {
        let mut content = Content::parse(intent);
        for file in &mut content.attachments {
            if let Some(path) = unread_path(file) {
                let label = file.label.clone();
                *file = self.read(path)?;
                file.label = label;
            }
        }
        Ok(content.into())
    }

    fn read(&self, written: &str) -> Result<Attachment, Error> {
        if written.contains("://") {
            let why = format!("`{}` is a URL; download the file, and give its path", one_line(written, 200));
            return Ok(Attachment::unreadable(written, why));
        }
        // The input may have been written on Windows.
        let spellings = [written.replace('\\', "/"), written.to_owned()].map(|path| self.base.join(path));
        let path = spellings.iter().rfind(|path| path.exists()).unwrap_or(&spellings[0]);
        let name = path.display().to_string();
        match self.keep(&name, path) {
            Err(Error::Attachment(why)) => Ok(Attachment::unreadable(one_line(&name, 400), why)),
            kept => kept,
        }
    }

    fn keep(&self, name: &str, path: &Path) -> Result<Attachment, Error> {
        let runtime = tokio::runtime::Handle::current();
        let content = match self.is_confined {
            true => {
                let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
                runtime.block_on(self.convoke.read_from_project(&path.to_string_lossy()))?
            }
            false => self.convoke.read_attachment(name, path)?,
        };
        match self.is_dry_run {
            true => Ok(Document::read(name, content)?.attachment),
            false => runtime.block_on(self.convoke.attach_bytes(name, content)),
        }
    }
}

/// The files of the rows of `input`.
pub(crate) fn files_of(input: &Input) -> impl Iterator<Item = Attachment> + use<> {
    input.intents().flatten().flatten().flat_map(|intent| Content::attachments_of(&intent))
}
