//! Attaching files to an intent.

use std::path::Path;

use convoke_actors::attach;
use convoke_documents::{DocumentError, Problem};
use convoke_domain::{
    Attachment,
    secrets::{is_credential_file, is_credential_folder},
};

use crate::{Convoke, Error};

impl Convoke {
    /// Keeps the file at `path` in the loom, for a [`Content`](convoke_domain::Content) to carry: an image, a PDF, a Word file, a web page
    /// or any text.
    pub async fn attach(&self, path: impl AsRef<Path>) -> Result<Attachment, Error> {
        let (convoke, path) = (self.clone(), path.as_ref().to_owned());
        let name = path.display().to_string();
        let read =
            tokio::task::spawn_blocking(move || convoke.read_attachment(&path.display().to_string(), &path));
        self.attach_bytes(name, read.await.map_err(|_| Error::ShutDown)??).await
    }

    /// The same for a file that is in memory. Its type is told from its bytes, or else from `name`.
    pub async fn attach_bytes(&self, name: impl Into<String>, content: Vec<u8>) -> Result<Attachment, Error> {
        Ok(attach::check_and_keep(self.loom(), name.into(), content).await??)
    }

    /// The same for a path that a model or a client wrote, which must be one that file tools may read.
    pub async fn attach_from_project(&self, path: &str) -> Result<Attachment, Error> {
        self.0.runtime.attach_from_project(path).await?.map_err(Error::Attachment)
    }

    /// The bytes of the file at `path`, if file tools may read it.
    #[doc(hidden)]
    pub async fn read_from_project(&self, path: &str) -> Result<Vec<u8>, Error> {
        self.0.runtime.sources.read(path).await.map_err(|why| Error::Attachment(why.to_string()))
    }

    /// The bytes of the file at `path`, unless it holds credentials or is the loom. This blocks.
    #[doc(hidden)]
    pub fn read_attachment(&self, name: &str, path: &Path) -> Result<Vec<u8>, DocumentError> {
        let real = path.canonicalize().map_err(|error| Problem::Unreadable(error).of(name))?;
        // Closing any handle on the loom would also drop this process's locks on it.
        let after_loom =
            |loom: &Path| real.to_string_lossy().strip_prefix(&*loom.to_string_lossy()).map(str::to_owned);
        let is_loom = self
            .loom_path()
            .and_then(after_loom)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']));
        let is_secret =
            |path: &Path| is_credential_file(path) || path.ancestors().skip(1).any(is_credential_folder);
        if is_loom || is_secret(path) || is_secret(&real) {
            return Err(Problem::Secret.of(name));
        }
        convoke_documents::read_path(name, &real)
    }
}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        Self::Attachment(error.to_string())
    }
}
