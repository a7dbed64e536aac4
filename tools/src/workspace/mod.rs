//! The only way from a tool to the file system.

mod access;
mod error;
mod ignores;
mod locks;
mod paths;
mod protected;
mod secrets;
pub(crate) mod spelling;
mod versions;
mod walk;
mod write;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use convoke_domain::Redactor;
use tokio::sync::{Semaphore, oneshot};

pub(crate) use self::{
    access::{Access, Place, binary_format},
    error::FileError,
    paths::{links_on_the_way, real},
    protected::CONFIG,
    walk::{Entry, Walk},
    write::{LockedFile, MAX_EDITED_BYTES},
};
use crate::{GitUser, ToolError};

/// The folder of the default loom and of the scratch pad.
pub(crate) const OWN_FOLDER: &str = ".convoke";
/// Bounds the threads, open files and buffers that thousands of children can hold at once.
const MAX_CALLS_AT_ONCE: usize = 32;

/// The directories that file tools may touch, and what in them they may not. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Workspace {
    layout: Arc<Layout>,
    protected: Arc<[PathBuf]>,
    unlisted: Arc<[PathBuf]>,
    /// Whether results go to a medium, and so need not fit a model's window.
    is_for_medium: bool,
    redactor: Redactor,
    git_user: Arc<GitUser>,
    slots: Arc<Semaphore>,
}

#[derive(Debug)]
struct Layout {
    base: PathBuf,
    /// None is inside another.
    roots: Vec<Root>,
    /// The allowed directories as they were given, with their links still in them.
    allowed: Vec<PathBuf>,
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
        let allowed = allowed.iter().map(|path| base.join(path)).collect();
        let layout = Arc::new(Layout { base, roots, allowed, hidden });
        Ok(Self {
            layout,
            protected: Arc::default(),
            unlisted: Arc::default(),
            is_for_medium: false,
            redactor: Redactor::new([""; 0]),
            git_user: Arc::default(),
            slots: Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE)),
        })
    }

    /// Names files that tools then can't write or create, whatever they are called: the config, and tools' scripts.
    #[must_use]
    pub fn protecting(self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let added = paths.into_iter().map(|path| self.layout.base.join(path));
        Self { protected: self.protected.iter().cloned().chain(added).collect(), ..self }
    }

    /// Names files that listings and searches skip, such as a batch's output. They need not exist yet.
    #[must_use]
    pub fn unlisting(self, paths: &[PathBuf]) -> Self {
        let beside = paths.iter().filter_map(|path| Some(real(path.parent()?).ok()?.join(path.file_name()?)));
        Self { unlisted: beside.chain(paths.iter().filter_map(|path| real(path).ok())).collect(), ..self }
    }

    /// A workspace of the real path `folder` alone, with the same secrets. It need not be an allowed directory.
    pub(crate) fn held_to(&self, folder: &Path) -> Result<Self, ToolError> {
        let root =
            Root::open(folder).map_err(|error| format!("can't open `{}`: {error}", folder.display()))?;
        if root.path != folder {
            return Err(format!("`{}` has been replaced by a link", folder.display()).into());
        }
        // The project's `.env` may be a link into the folder.
        let hidden = self.layout.hidden.iter().cloned().chain([self.layout.base.join(".env")]).collect();
        let layout = Layout { base: folder.into(), roots: vec![root], allowed: vec![folder.into()], hidden };
        Ok(Self { layout: Arc::new(layout), ..self.clone() })
    }

    pub(crate) fn for_medium(&self, is_for_medium: bool) -> Self {
        Self { is_for_medium, ..self.clone() }
    }

    /// Names the secrets that a model is never shown, and so must not overwrite.
    #[must_use]
    pub fn with_redactor(self, redactor: Redactor) -> Self {
        Self { redactor, ..self }
    }

    /// Names the user whose git config is protected, with the hooks that it names.
    #[must_use]
    pub fn with_git_user(self, user: GitUser) -> Self {
        Self { git_user: Arc::new(user), ..self }
    }

    pub(crate) fn git_user(&self) -> &GitUser {
        &self.git_user
    }

    /// The real path of the directory that relative paths start at.
    pub(crate) fn base(&self) -> &Path {
        &self.layout.base
    }

    /// The real paths of the allowed directories.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.layout.roots.iter().map(|root| root.path.as_path())
    }

    /// The allowed directories, as they were given.
    pub(crate) fn allowed(&self) -> &[PathBuf] {
        &self.layout.allowed
    }

    /// The looms' paths, as they were given.
    pub(crate) fn looms(&self) -> &[PathBuf] {
        &self.layout.hidden
    }

    /// What the real paths of the looms' files begin with.
    pub(crate) fn loom_prefixes(&self) -> Vec<PathBuf> {
        self.layout.hidden_prefixes()
    }

    /// The files that were named as protected.
    pub(crate) fn protected(&self) -> &[PathBuf] {
        &self.protected
    }

    /// Does `work` on a thread that may block. Dropping the future interrupts it.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Access<'_>) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let slot = Arc::clone(&self.slots).acquire_owned().await?;
        let (caller, _waiting) = oneshot::channel::<()>();
        tokio::task::spawn_blocking(move || {
            let _slot = slot;
            work(&Access::new(&self, &|| caller.is_closed()))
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
