//! From a path that a model wrote to an open file.
//!
//! A path is first resolved and checked. It is then opened from an allowed directory's handle, one
//! name at a time and following no link, so a link that appears in between fails to open.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use convoke_documents::Format;
use convoke_domain::{Redactor, saved, secrets::holds_private_key, text::nearest};

use super::{FileError, Layout, Root, Workspace, paths, secrets::Secrets, spelling};
use crate::GitUser;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_PATH_BYTES: usize = 4096;
const MAX_NAMES_COMPARED: usize = 1000;
/// How much of a file tells whether it is text.
const TEXT_PROBE_BYTES: usize = 8 << 10;
/// How much of a file is searched for a private key.
const KEY_PROBE_BYTES: u64 = 1 << 20;

/// One call's use of the workspace. Its methods block.
pub(crate) struct Access<'a> {
    pub(super) layout: &'a Layout,
    pub(super) protected: &'a [PathBuf],
    pub(super) git_user: &'a GitUser,
    pub(super) unlisted: &'a [PathBuf],
    pub(crate) is_for_medium: bool,
    pub(crate) redactor: &'a Redactor,
    pub(super) secrets: Secrets<'a>,
    cancelled: &'a dyn Fn() -> bool,
    started: Instant,
}

/// A path that has no links in it, is inside an allowed directory and is no secret. It may not exist.
#[derive(Clone)]
pub(crate) struct Place<'a> {
    pub(super) root: &'a Root,
    pub(super) path: PathBuf,
}

/// A regular file, whose reads fail once the call is cancelled or out of time.
pub(crate) struct OpenFile<'a> {
    access: &'a Access<'a>,
    file: File,
    pub(crate) size: u64,
}

impl<'a> Access<'a> {
    pub(super) fn new(workspace: &'a Workspace, cancelled: &'a dyn Fn() -> bool) -> Self {
        let Workspace { layout, protected, unlisted, is_for_medium, redactor, .. } = workspace;
        Self {
            layout,
            protected,
            git_user: &workspace.git_user,
            unlisted,
            is_for_medium: *is_for_medium,
            redactor,
            secrets: Secrets::new(layout),
            cancelled,
            started: Instant::now(),
        }
    }

    /// Fails once the call is cancelled or out of time.
    pub(crate) fn check(&self) -> io::Result<()> {
        if (self.cancelled)() {
            return Err(io::Error::other("the call was cancelled"));
        }
        if self.started.elapsed() > TIME_LIMIT {
            return Err(io::Error::other(format!("gave up after {TIME_LIMIT:?}; try a narrower `path`")));
        }
        Ok(())
    }

    /// The project's directory, which holds convoke's own files whether or not it is allowed.
    pub(crate) fn project_directory(&self) -> &Path {
        &self.layout.base
    }

    /// Where `path` leads. If the base is not allowed, each allowed directory is tried after it.
    pub(crate) fn resolve(&self, path: &str) -> Result<Place<'a>, FileError> {
        if path.len() > MAX_PATH_BYTES {
            return Err(FileError::TooLong);
        }
        let from_base = self.judge(&spelling::as_stored(&self.layout.base, path), path);
        if !matches!(from_base, Err(FileError::Outside { .. })) || self.base().is_some() {
            return from_base;
        }
        let from_roots =
            self.layout.roots.iter().map(|root| self.judge(&spelling::as_stored(&root.path, path), path));
        let inside = from_roots.filter(|place| !matches!(place, Err(FileError::Outside { .. })));
        inside.min_by_key(|place| !place.as_ref().is_ok_and(|place| place.path.exists())).unwrap_or(from_base)
    }

    /// Where a search of `path` starts. With no path, that is the base and the other allowed directories.
    pub(super) fn starts(&self, path: Option<&str>) -> Result<Vec<Place<'a>>, FileError> {
        let Layout { base, roots, .. } = self.layout;
        let means_all = |path: &str| path.is_empty() || (self.base().is_none() && base.join(path) == *base);
        if !path.is_none_or(means_all) || roots.is_empty() {
            return Ok(vec![self.resolve(path.unwrap_or("."))?]);
        }
        let others = roots.iter().filter(|root| !base.starts_with(&root.path));
        Ok(self
            .base()
            .into_iter()
            .chain(others.map(|root| Place { root, path: root.path.clone() }))
            .collect())
    }

    fn base(&self) -> Option<Place<'a>> {
        let base = &self.layout.base;
        self.layout.root_of(base).map(|root| Place { root, path: base.clone() })
    }

    /// Admits the absolute `path`, which errors call `written`.
    pub(super) fn judge(&self, path: &Path, written: &str) -> Result<Place<'a>, FileError> {
        let real = paths::real(path).map_err(|error| FileError::Io(written.into(), error))?;
        let Some(root) = self.layout.root_of(&real) else {
            let allowed: Vec<_> =
                self.layout.roots.iter().map(|r| format!("`{}`", self.show(&r.path))).collect();
            let allowed = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
            return Err(FileError::Outside { path: written.into(), allowed });
        };
        if self.secrets.covers(&real) || self.secrets.covers(path) {
            return Err(FileError::Secret(written.into()));
        }
        if !paths::is_direct(&real) {
            return Err(FileError::Missing { path: written.into(), hint: "write it without `..`".into() });
        }
        Ok(Place { root, path: real })
    }

    /// The absolute `path` as a model should write it.
    pub(super) fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.layout.base) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
            relative => paths::printable(relative.unwrap_or(path)),
        }
    }

    /// Opens a regular file that begins as text does.
    pub(crate) fn open_text(&self, place: &Place<'_>) -> Result<BufReader<OpenFile<'_>>, FileError> {
        self.open_if(place, |start| !start.contains(&0))
    }

    /// The same, for a caller that also reads UTF-16.
    pub(crate) fn open_saved_text(&self, place: &Place<'_>) -> Result<BufReader<OpenFile<'_>>, FileError> {
        self.open_if(place, |start| saved::is_utf_16(start) || !start.contains(&0))
    }

    /// Opens a regular file, whatever it holds.
    pub(crate) fn open_any(&self, place: &Place<'_>) -> Result<BufReader<OpenFile<'_>>, FileError> {
        self.open_if(place, |_| true)
    }

    /// Opens a regular file that begins as text does, or is an image or a document.
    pub(crate) fn open_readable(&self, place: &Place<'_>) -> Result<BufReader<OpenFile<'_>>, FileError> {
        self.open_if(place, |start| {
            saved::is_utf_16(start) || !start.contains(&0) || binary_format(place, start).is_some()
        })
    }

    fn open_if(
        &self,
        place: &Place<'_>,
        is_text: impl Fn(&[u8]) -> bool,
    ) -> Result<BufReader<OpenFile<'_>>, FileError> {
        let failed = |error| self.explain(place, error);
        let (folder, name) = place.parent().map_err(failed)?;
        // Checked before opening too: opening a device can act on it, and closing a link to the
        // loom would release this process's locks on it.
        self.admit(place, &folder.symlink_metadata(name).map_err(failed)?)?;
        let file = open_without_waiting(&folder, name).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        self.admit(place, &metadata)?;
        let capacity = (metadata.len().min(KEY_PROBE_BYTES) as usize).max(TEXT_PROBE_BYTES);
        let mut text =
            BufReader::with_capacity(capacity, OpenFile { access: self, file, size: metadata.len() });
        let start = text.fill_buf().map_err(failed)?;
        if !is_text(&start[..start.len().min(TEXT_PROBE_BYTES)]) {
            return Err(FileError::Binary(self.show(&place.path)));
        }
        let decoded = saved::is_utf_16(start).then(|| saved::decoded(start).unwrap_or_default());
        if holds_private_key(decoded.as_ref().map_or(start, |text| text.as_bytes())) {
            return Err(FileError::Secret(self.show(&place.path)));
        }
        Ok(text)
    }

    fn admit(&self, place: &Place<'_>, file: &Metadata) -> Result<(), FileError> {
        let refusal = if file.is_dir() {
            FileError::Directory
        } else if !file.is_file() {
            FileError::Special
        } else {
            match self.secrets.is_linked(file, || self.check().is_err()) {
                Some(false) => return Ok(()),
                Some(true) => FileError::Secret,
                None => FileError::UncheckedLink,
            }
        };
        Err(refusal(self.show(&place.path)))
    }

    /// Words a failure to open `place`.
    pub(super) fn explain(&self, place: &Place<'_>, error: io::Error) -> FileError {
        let path = self.show(&place.path);
        if error.kind() != io::ErrorKind::NotFound {
            return FileError::Io(path, error);
        }
        let hint = match self.similar(place) {
            Some(similar) => format!("did you mean `{}`?", self.show(&similar)),
            None => "`ls` and `glob_files` show what does".to_owned(),
        };
        FileError::Missing { path, hint }
    }

    fn similar(&self, place: &Place<'_>) -> Option<PathBuf> {
        let (folder, name) = place.parent().ok()?;
        let names: Vec<String> = (folder.entries().ok()?.take(MAX_NAMES_COMPARED))
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .filter(|name| !self.secrets.covers(&place.path.with_file_name(name)))
            .collect();
        Some(place.path.with_file_name(nearest(name.to_str()?, names.iter().map(String::as_str))?))
    }
}

impl Place<'_> {
    /// Its absolute path, with no links in it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The directory that holds it, and its name there.
    fn parent(&self) -> io::Result<(Dir, &Path)> {
        self.parent_by(|folder, name| folder.open_dir_nofollow(name))
    }

    /// The same, with `enter` to open each directory on the way.
    pub(super) fn parent_by(&self, enter: fn(&Dir, &Path) -> io::Result<Dir>) -> io::Result<(Dir, &Path)> {
        let mut names = self.path.strip_prefix(&self.root.path).map_err(io::Error::other)?.iter();
        let name = names.next_back().map_or(Path::new("."), Path::new);
        let folder =
            names.try_fold(self.root.dir.try_clone()?, |folder, name| enter(&folder, name.as_ref()))?;
        Ok((folder, name))
    }

    pub(crate) fn metadata(&self) -> io::Result<Metadata> {
        self.parent().and_then(|(folder, name)| folder.symlink_metadata(name))
    }

    pub(super) fn open_dir(&self) -> io::Result<Dir> {
        self.parent().and_then(|(folder, name)| folder.open_dir_nofollow(name))
    }
}

/// The format of a file that begins with `start`, unless it is text, which a web page and a misnamed file are.
pub(crate) fn binary_format(place: &Place<'_>, start: &[u8]) -> Option<Format> {
    let name = if start.contains(&0) { place.path.to_string_lossy() } else { "".into() };
    Format::of(&name, start).filter(|format| *format != Format::Html)
}

/// Follows no link, and does not wait for a pipe's writer.
pub(super) fn open_without_waiting(folder: &Dir, name: &Path) -> io::Result<File> {
    folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))
}

impl Read for OpenFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.access.check()?;
        self.file.read(buffer)
    }
}
