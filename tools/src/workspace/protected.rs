//! What tools may read and never write, since it decides what git or convoke will run.

use std::path::{Path, PathBuf};

use super::{Access, FileError, Place, paths};
use crate::{GitUser, git};

pub(crate) const CONFIG: &str = "convoke.toml";
const GIT: &str = ".git";

impl<'a> Access<'a> {
    /// Where `path` leads, if a tool may write there.
    pub(super) fn resolve_writable(&self, path: &str) -> Result<Place<'a>, FileError> {
        let place = self.resolve(path)?;
        let written = self.layout.base.join(path);
        // A new `src/a.rs` must not land in an allowed `docs/src/` when the project has a `src/` of its own.
        let first = Path::new(path).iter().find(|name| *name != ".").unwrap_or_default();
        if !place.path.exists() && self.layout.base.join(first).exists() {
            self.judge(&written, path)?;
        }
        if path.ends_with(std::path::is_separator) || path.ends_with("/.") {
            return Err(FileError::Directory(path.into()));
        }
        let has_protected_name = (place.path.iter().chain(Path::new(path)))
            .any(|name| name.eq_ignore_ascii_case(GIT) || name.eq_ignore_ascii_case(CONFIG));
        let homes = place.path.ancestors().skip(1).chain([&*self.layout.base]);
        let is_linked_to = (homes.flat_map(|home| protected_in(home, self.git_user)))
            .chain(self.git_user.hooks(&self.layout.base))
            .chain(self.git_user.files())
            .chain(self.protected.iter().cloned())
            .filter_map(|path| paths::real(&path).ok())
            .any(|target| place.path.starts_with(target));
        if has_protected_name || is_linked_to {
            return Err(FileError::Protected(path.into()));
        }
        Ok(place)
    }
}

/// Any of these may be a link to a file with an ordinary name, or to one that does not exist yet.
fn protected_in(folder: &Path, user: &GitUser) -> impl Iterator<Item = PathBuf> {
    let repository = git::directory_of(folder);
    let controls =
        repository.as_ref().map(|directory| git::controls(directory, folder, user)).unwrap_or_default();
    [GIT, CONFIG, ".env"].map(|name| folder.join(name)).into_iter().chain(repository).chain(controls)
}
