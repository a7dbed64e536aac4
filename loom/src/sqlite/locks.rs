//! Liveness of the processes that share a loom's file.
//!
//! Each holds a lock on a file of its own name. The system drops the lock however the process dies,
//! so there is no lease to wait out.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;

/// A lock file younger than this may be one that its process has made and not yet locked.
const MIN_STALE_AGE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Locks {
    folder: PathBuf,
    mine: Mutex<Option<(File, PathBuf)>>,
}

impl Locks {
    pub(crate) fn beside(loom: &Path) -> Self {
        Self { folder: super::beside(loom, ".locks"), mine: Mutex::default() }
    }

    /// Locks the file of this process, whose name is `me`, unless it has already.
    pub(crate) fn hold(&self, me: &str) -> io::Result<()> {
        let mut mine = self.mine.lock();
        if mine.is_none() {
            fs::create_dir_all(&self.folder)?;
            sweep(&self.folder);
            let path = self.folder.join(me);
            let file = File::create(&path)?;
            file.lock()?;
            *mine = Some((file, path));
        }
        Ok(())
    }

    pub(crate) fn is_alive(&self, owner: &str) -> bool {
        is_locked(&self.folder.join(owner))
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        if let Some((_, path)) = self.mine.get_mut().take() {
            let _ = fs::remove_file(path);
        }
    }
}

fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        // If the lock can't be tested, the owner counts as alive: two owners would pay twice.
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// Removes the files of processes that died.
fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age > MIN_STALE_AGE) && !is_locked(&entry.path()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
