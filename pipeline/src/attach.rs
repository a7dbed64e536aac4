//! Reading the files that rows name into the loom.

use std::path::{Path, PathBuf};

use convoke_documents::Document;
use convoke_domain::{Attachment, Content};
use convoke_rows::{Source, unread_path};
use convoke_supervisor::{Convoke, Error};

/// Reads the files of one input's rows.
#[derive(Clone, Debug)]
pub(crate) struct Attacher {
    convoke: Convoke,
    /// Where relative paths start.
    base: PathBuf,
    is_dry_run: bool,
}

impl Attacher {
    pub(crate) fn new(convoke: &Convoke, source: &Source, is_dry_run: bool) -> Self {
        // A folder's paths, and those from a pipe, start at the working directory.
        let base = match source {
            Source::Path(path) if path.is_file() && !path.starts_with("/dev") => path.parent(),
            _ => None,
        };
        Self { convoke: convoke.clone(), base: base.map(Path::to_owned).unwrap_or_default(), is_dry_run }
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
        // The input may have been written on Windows.
        let spellings = [written.replace('\\', "/"), written.to_owned()].map(|path| self.base.join(path));
        let path = spellings.iter().rfind(|path| path.exists()).unwrap_or(&spellings[0]);
        let name = path.display().to_string();
        let content = match self.convoke.read_attachment(&name, path) {
            Ok(content) => content,
            Err(error) => return Ok(error.into()),
        };
        if self.is_dry_run {
            return Ok(Document::read(&name, content).map_or_else(Attachment::from, |read| read.attachment));
        }
        match tokio::runtime::Handle::current().block_on(self.convoke.attach_bytes(&name, content)) {
            Err(Error::Attachment(why)) => Ok(Attachment::unreadable(name, why)),
            kept => kept,
        }
    }
}
