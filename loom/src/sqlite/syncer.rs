//! Getting a file's commits onto the disk, and noticing when the file is no longer at its path.
//!
//! SQLite syncs either every commit or only checkpoints. A thread syncs its log instead, so that writes
//! go on during a sync and one sync serves all who wait.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use crate::{Shared, error::Fault, job::Job};

/// The longest that a commit waits for a sync to begin, and that an idle process takes to notice a removal.
const INTERVAL: Duration = Duration::from_millis(500);

/// Dropping it syncs what is left.
#[derive(Debug)]
pub(crate) struct Syncer {
    files: Arc<Files>,
    waiting: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<thread::JoinHandle<()>>,
}

#[derive(Debug)]
struct Files {
    shared: Arc<Shared>,
    database: Place,
    log: Place,
    log_index: Place,
    has_unsynced: AtomicBool,
}

/// A path, and the file that was there when the loom was opened.
///
/// Files are told apart without opening them: closing a second descriptor would drop SQLite's locks.
#[derive(Debug)]
struct Place {
    path: PathBuf,
    id: Option<(u64, u64)>,
}

impl Syncer {
    /// For a loom that is open at `given`, which leads to `resolved`.
    pub(crate) fn start(shared: &Arc<Shared>, given: &Path, resolved: &Path) -> io::Result<Self> {
        let beside = |ending| Place::of(super::beside(resolved, ending));
        let files = Arc::new(Files {
            shared: Arc::clone(shared),
            database: Place::of(std::path::absolute(given)?),
            log: beside("-wal"),
            log_index: beside("-shm"),
            has_unsynced: AtomicBool::new(false),
        });
        // SQLite keeps no lock on the log. Where it can't have one, it syncs each commit itself.
        let log = files.log.id.map(|_| File::open(&files.log.path)).transpose()?;
        let ((waiting, jobs), own) = (mpsc::channel(), Arc::clone(&files));
        let thread =
            thread::Builder::new().name("loom sync".into()).spawn(move || own.keep_synced(log, &jobs))?;
        Ok(Self { files, waiting: Some(waiting), thread: Some(thread) })
    }

    pub(crate) fn note_commit(&self) {
        self.files.has_unsynced.store(true, SeqCst);
    }

    pub(crate) fn answer_once_synced(&self, job: Box<dyn Job>) {
        // A failed send drops the job, which its caller gets as an error.
        drop(self.waiting.as_ref().map(|waiting| waiting.send(job)));
    }

    /// Fences the loom if it has been removed or replaced.
    pub(crate) fn check_files(&self) {
        self.files.check();
    }

    /// Whether the database has gone from its path and its log has not.
    pub(crate) fn is_log_left_behind(&self) -> bool {
        self.files.database.has_changed() && !self.files.log.has_changed()
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.waiting.take();
        let _ = self.thread.take().map(thread::JoinHandle::join);
    }
}

impl Files {
    fn keep_synced(&self, log: Option<File>, jobs: &mpsc::Receiver<Box<dyn Job>>) {
        let Shared { health, name, .. } = &*self.shared;
        let mut is_open = true;
        while is_open {
            let first = jobs.recv_timeout(INTERVAL);
            is_open = !matches!(first, Err(RecvTimeoutError::Disconnected));
            let waiting = Vec::from_iter(first.into_iter().chain(jobs.try_iter()));
            if self.has_unsynced.swap(false, SeqCst)
                && let Some(Err(error)) = log.as_ref().map(File::sync_data)
            {
                // The system may have dropped the pages that failed, so a later sync would prove nothing.
                health.fence(Fault::from(error).at(name));
            }
            self.check();
            let synced = health.fenced_by().map_or(Ok(()), Err);
            waiting.into_iter().for_each(|job| job.answer(&synced));
        }
    }

    fn check(&self) {
        if [&self.database, &self.log, &self.log_index].into_iter().any(Place::has_changed) {
            self.shared.health.fence(Fault::Removed.at(&self.shared.name));
        }
    }
}

impl Place {
    fn of(path: PathBuf) -> Self {
        Self { id: file_id(&path).ok(), path }
    }

    fn has_changed(&self) -> bool {
        self.id.is_some_and(|id| match file_id(&self.path) {
            Ok(found) => found != id,
            Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        })
    }
}

#[cfg(unix)]
fn file_id(path: &Path) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

/// Here a file that is open can't be replaced.
#[cfg(not(unix))]
fn file_id(path: &Path) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|_| (0, 0))
}
