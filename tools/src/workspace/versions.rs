//! What files hold now, for convoke's own comparisons. None of it reaches a model.

use std::{fs, io::Read, os::unix::fs::MetadataExt, path::Path};

use convoke_domain::Fingerprint;

use super::{Access, FileError, MAX_EDITED_BYTES, Workspace};
use crate::ToolError;

/// A larger file is known by its size and time of change, so that it is not read whole for each call.
const MAX_HASHED_BYTES: u64 = 1 << 20;

impl Workspace {
    /// The file that a model means by `path`, as file tools show it. `None` if they may not touch it.
    pub(crate) async fn resolved(&self, path: &str) -> Option<String> {
        let path = path.to_owned();
        self.clone().run(move |access| Ok(access.show(access.resolve(&path)?.path()))).await.ok()
    }

    /// A fingerprint of the file at `path`, which need not exist or be in an allowed directory.
    pub(crate) async fn version(&self, path: &str) -> Fingerprint {
        let path = self.layout.base.join(path);
        let version = self.clone().run(move |access| Ok(version(access, &path))).await;
        version.ok().flatten().unwrap_or(Fingerprint::from_bytes([0; 16]))
    }

    /// The text of the file at `path`, or `None` if there is no such file.
    pub(crate) async fn text(&self, path: &str) -> Result<Option<String>, ToolError> {
        let path = path.to_owned();
        let read =
            move |access: &Access<'_>| match access.resolve(&path).and_then(|place| access.open_text(&place))
            {
                Ok(file) => {
                    let mut bytes = Vec::new();
                    file.take(2 * MAX_EDITED_BYTES).read_to_end(&mut bytes)?;
                    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
                }
                Err(FileError::Binary(_)) => Ok(Some("[binary content]\n".to_owned())),
                Err(FileError::Missing { .. } | FileError::Directory(_)) => Ok(None),
                Err(error) => Err(error.into()),
            };
        self.clone().run(read).await
    }
}

/// `None` for what is missing, is no regular file, or is a secret: a new key changes no answer.
fn version(access: &Access<'_>, path: &Path) -> Option<Fingerprint> {
    let real = path.canonicalize().ok().filter(|real| !access.secrets.covers(real))?;
    let file = fs::metadata(&real).ok().filter(fs::Metadata::is_file)?;
    // A file with two names may be the loom, and closing that would release this process's locks on it.
    if file.len() > MAX_HASHED_BYTES || file.nlink() > 1 {
        return Some(Fingerprint::of(&(file.len(), file.mtime(), file.mtime_nsec())));
    }
    Some(Fingerprint::of_bytes(&fs::read(real).ok()?))
}
