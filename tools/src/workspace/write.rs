//! Replacing a file in one step, by renaming a finished temporary file over it.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use convoke_domain::RunId;

use super::{Access, FileError, Place, locks::FileLock};

/// The largest file that a tool changes or makes.
pub(crate) const MAX_EDITED_BYTES: u64 = 8 << 20;

/// A file, which may not exist yet, that no other tool call can write while this lives.
pub(crate) struct LockedFile<'a> {
    access: &'a Access<'a>,
    pub(crate) place: Place<'a>,
    /// Its path, as a model should write it.
    pub(crate) shown: String,
    found: Option<Metadata>,
    _lock: FileLock,
}

impl<'a> LockedFile<'a> {
    pub(crate) fn acquire(access: &'a Access<'a>, path: &str) -> Result<Self, FileError> {
        let place = access.resolve_writable(path)?;
        let shown = access.show(&place.path);
        let failed = |error| FileError::Unwritten(shown.clone(), error);
        let lock = FileLock::acquire(&place.path, || access.check()).map_err(failed)?;
        let found = if_present(place.metadata()).map_err(failed)?;
        Ok(Self { access, place, shown, found, _lock: lock })
    }

    pub(crate) fn exists(&self) -> bool {
        self.found.is_some()
    }

    pub(crate) fn read(&self) -> Result<String, FileError> {
        let mut bytes = Vec::new();
        (self.access.open_text(&self.place)?.take(MAX_EDITED_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| FileError::Io(self.shown.clone(), error))?;
        self.check_size(&bytes)?;
        String::from_utf8(bytes).map_err(|_| FileError::NotUtf8(self.shown.clone()))
    }

    /// Leaves the file with all of `text`, or as it was.
    pub(crate) fn write(&self, text: &str) -> Result<(), FileError> {
        self.check_size(text.as_bytes())?;
        // A rename would succeed all the same.
        if self.found.as_ref().is_some_and(|file| file.permissions().readonly()) {
            return Err(FileError::ReadOnly(self.shown.clone()));
        }
        self.replace(text).map_err(|error| FileError::Unwritten(self.shown.clone(), error))
    }

    fn check_size(&self, bytes: &[u8]) -> Result<(), FileError> {
        if bytes.len() as u64 > MAX_EDITED_BYTES {
            return Err(FileError::TooLarge(self.shown.clone()));
        }
        Ok(())
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        let (folder, name) = self.place.parent_by(open_or_create)?;
        let draft_name = format!(".convoke-{}.tmp", RunId::generate());
        let mut draft = self.create_temporary(&folder, &draft_name)?;
        let outcome = self.fill(&mut draft, text).and_then(|()| {
            self.access.check()?;
            self.check_untouched(&folder, name)?;
            folder.rename(&draft_name, &folder, name)
        });
        if outcome.is_err() {
            folder.remove_file(&draft_name).ok();
        }
        outcome
    }

    fn create_temporary(&self, folder: &Dir, name: &str) -> io::Result<File> {
        let mut options = OpenOptions::new();
        // The temporary copy of a private file must never be readable by others.
        #[cfg(unix)]
        if self.exists() {
            cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        folder.open_with(name, options.write(true).create_new(true))
    }

    fn fill(&self, draft: &mut File, text: &str) -> io::Result<()> {
        draft.write_all(text.as_bytes())?;
        if let Some(old) = &self.found {
            #[cfg(unix)]
            keep_owner(draft, old);
            draft.set_permissions(old.permissions())?;
        }
        draft.sync_all()
    }

    /// Other programs know nothing of the lock, so look once more at the last moment.
    fn check_untouched(&self, folder: &Dir, name: &Path) -> io::Result<()> {
        let version = |file: &Metadata| (file.ino(), file.len(), file.modified().ok());
        let now = if_present(folder.symlink_metadata(name))?;
        if now.as_ref().map(version) != self.found.as_ref().map(version) {
            return Err(io::Error::other("another program changed it meanwhile; read it again"));
        }
        Ok(())
    }
}

/// As far as this user is allowed to.
#[cfg(unix)]
fn keep_owner(draft: &File, old: &Metadata) {
    use std::os::unix::fs::fchown;

    use cap_std::fs::MetadataExt;

    fchown(draft, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(draft, None, Some(old.gid()))).ok();
}

fn open_or_create(folder: &Dir, name: &Path) -> io::Result<Dir> {
    let created = folder.create_dir(name);
    folder.open_dir_nofollow(name).map_err(|error| created.err().unwrap_or(error))
}

fn if_present(metadata: io::Result<Metadata>) -> io::Result<Option<Metadata>> {
    match metadata {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
