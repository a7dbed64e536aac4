//! What an output path leads to, and how a file there is replaced in one step.

use std::{
    env, fmt,
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use convoke_domain::text::prefix;
use same_file::Handle;

use crate::spool::SpoolWriter;

const MAX_LINKS: usize = 40;
const RANDOM_CHARACTERS: usize = 6;

pub(super) trait Writer: Write + Send + fmt::Debug {}

impl<T: Write + Send + fmt::Debug> Writer for T {}

pub(super) type Stream = Box<dyn Writer>;

#[derive(Debug)]
pub(super) enum Target {
    /// Stdout, a pipe, a device, or a file that the shell has already opened.
    Stream(Stream),
    File(Replacement),
}

impl Target {
    /// Changes nothing at `path`. Also returns what is there now.
    pub(super) fn open(path: Option<&Path>) -> io::Result<(Self, Option<Handle>)> {
        let stdout = || Ok((Self::Stream(Box::new(io::stdout())), Handle::stdout().ok()));
        let Some(path) = path else { return stdout() };
        let path = follow_links(path)?;
        let is_descriptor = is_descriptor(&path);
        if is_descriptor && path.ends_with("1") {
            return stdout();
        }
        match OpenOptions::new().append(true).open(&path) {
            Ok(file) if is_descriptor || !file.metadata()?.is_file() => {
                let handle = file.try_clone().and_then(Handle::from_file).ok();
                Ok((Self::Stream(Box::new(file)), handle))
            }
            Ok(file) => Ok((Self::File(Replacement::new(path)?), Some(Handle::from_file(file)?))),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_descriptor => {
                Ok((Self::File(Replacement::new(path)?), None))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn spool(&self) -> io::Result<SpoolWriter> {
        match self {
            Self::Stream(_) => SpoolWriter::new_in(&env::temp_dir()),
            Self::File(file) => file.spool(),
        }
    }
}

/// Whether `path` stands for an open file descriptor, as `/dev/stdout` and `>(command)` do.
fn is_descriptor(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder == Path::new("/dev/fd") || folder == Path::new("/proc/self/fd"))
}

/// The end of a chain of links, which need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) if !is_descriptor(&path) => path = path.parent().unwrap_or(&path).join(next),
            _ => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// A regular file, to be made or replaced.
///
/// Rows wait in a file with no name. Only while they are copied into place is there a draft beside the
/// target; its writer holds a lock on it, so a draft with no lock was left by a crash.
#[derive(Debug)]
pub(super) struct Replacement {
    path: PathBuf,
    folder: PathBuf,
    draft_prefix: String,
}

impl Replacement {
    fn new(path: PathBuf) -> io::Result<Self> {
        let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), names_folder) else {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "it names a folder, not a file"));
        };
        if !folder.is_dir() {
            let message = format!("there is no folder {}", folder.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        let draft_prefix = format!(".{}.convoke-", prefix(&name.to_string_lossy(), 128));
        Ok(Self { folder: folder.to_owned(), draft_prefix, path })
    }

    /// A spool on the target's own disk, which also proves that its folder can be written.
    fn spool(&self) -> io::Result<SpoolWriter> {
        SpoolWriter::new_in(&self.folder)
    }

    pub(super) fn has_content(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|old| old.len() > 0)
    }

    pub(super) fn replace(self, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        self.remove_abandoned_drafts();
        // Opened here and not by `tempfile`, so that the umask sets a new file's permissions.
        let mut draft = tempfile::Builder::new()
            .prefix(&self.draft_prefix)
            .rand_bytes(RANDOM_CHARACTERS)
            .make_in(&self.folder, |path| File::create_new(path))?;
        // Some file systems have no locks or no permissions. The results matter more than either.
        let _ = draft.as_file().try_lock();
        if let Ok(old) = fs::metadata(&self.path) {
            let _ = draft.as_file().set_permissions(old.permissions());
        }
        write(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }

    fn remove_abandoned_drafts(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let suffix = name.to_str().and_then(|name| name.strip_prefix(&self.draft_prefix));
            if suffix.is_some_and(|suffix| suffix.len() == RANDOM_CHARACTERS)
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && File::open(entry.path()).is_ok_and(|draft| draft.try_lock().is_ok())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
