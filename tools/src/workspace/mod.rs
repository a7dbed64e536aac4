//! The only way from a tool to the file system.

mod access;
mod error;
mod ignores;
mod locks;
mod paths;
mod protected;
mod secrets;
mod versions;
mod walk;
mod write;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use tokio::sync::{Semaphore, oneshot};

pub(crate) use self::{
    access::{Access, Place},
    error::FileError,
    walk::{Entry, Walk},
    write::{LockedFile, MAX_EDITED_BYTES},
};
use crate::ToolError;

/// Bounds the threads, open files and buffers that thousands of children can hold at once.
const MAX_CALLS_AT_ONCE: usize = 32;

/// The directories that file tools may touch, and what in them they may not. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Workspace {
    layout: Arc<Layout>,
    config: Option<Arc<Path>>,
    slots: Arc<Semaphore>,
}

#[derive(Debug)]
struct Layout {
    base: PathBuf,
    /// None is inside another.
    roots: Vec<Root>,
    hidden: Vec<PathBuf>,
}

#[derive(Debug)]
struct Root {
    path: PathBuf,
    dir: Dir,
}

/// A directory that a [`Workspace`] needs and can't open.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkspaceError {
    /// The directory that relative paths start at.
    #[error("can't open the project's directory `{}`: {}", .0.display(), .1)]
    Base(PathBuf, io::Error),
    /// One of the allowed directories.
    #[error("can't open the directory `{}`: {}; create it, or take it out of `allowed_directories`", .0.display(), .1)]
    Allowed(PathBuf, io::Error),
}

impl Workspace {
    /// Opens the `allowed` directories. Relative paths, here and in calls, start at `base`.
    ///
    /// Whatever begins with a `hidden` path is never shown, whether or not it exists yet.
    pub fn new(base: &Path, allowed: &[PathBuf], hidden: &[PathBuf]) -> Result<Self, WorkspaceError> {
        // The parent of a bare file name is the empty path.
        let base =
            Path::new(".").join(base).canonicalize().map_err(|e| WorkspaceError::Base(base.into(), e))?;
        let mut roots: Vec<Root> = Vec::new();
        for path in allowed {
            let path = base.join(path);
            let root = Root::open(&path).map_err(|error| WorkspaceError::Allowed(path, error))?;
            if !roots.iter().any(|outer| root.path.starts_with(&outer.path)) {
                roots.retain(|inner| !inner.path.starts_with(&root.path));
                roots.push(root);
            }
        }
        let hidden = hidden.iter().map(|path| base.join(path)).collect();
        let layout = Arc::new(Layout { base, roots, hidden });
        Ok(Self { layout, config: None, slots: Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE)) })
    }

    /// Names the config file in use, which tools then can't write, whatever it is called.
    #[must_use]
    pub fn with_config(self, path: Option<&Path>) -> Self {
        Self { config: path.map(|path| self.layout.base.join(path).into()), ..self }
    }

    /// Does `work` on a thread that may block. Dropping the future interrupts it.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Access<'_>) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let slot = self.slots.acquire_owned().await?;
        let (caller, _waiting) = oneshot::channel::<()>();
        tokio::task::spawn_blocking(move || {
            let _slot = slot;
            work(&Access::new(&self.layout, self.config.as_deref(), &|| caller.is_closed()))
        })
        .await?
    }
}

impl Root {
    fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        Ok(Self { dir: Dir::open_ambient_dir(&path, ambient_authority())?, path })
    }
}

impl Layout {
    fn root_of(&self, real: &Path) -> Option<&Root> {
        self.roots.iter().find(|root| real.starts_with(&root.path))
    }
}
