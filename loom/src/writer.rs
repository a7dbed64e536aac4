//! The one connection, and group commit.

use std::{
    collections::VecDeque,
    iter,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    LoomError, Shared,
    connection::{Connection, Engine},
    error::Fault,
    health::Role,
    job::{self, Job, Kind, Pending},
    sqlite::{self, syncer::Syncer},
};

const MAX_GROUP: usize = 4096;
/// A job may take a few locks, and a server has room for some thousands in all.
const MAX_SHARED_GROUP: usize = 512;
/// A commit costs far more than a record, so when many entities are writing, the next group is given
/// this long to gather. A lone entity never waits.
const LINGER: Duration = Duration::from_micros(500);
const MIN_GROUP_TO_LINGER: usize = 4;
/// How often a group is tried again while the disk is full.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) enum Writer {
    /// The queue is bounded by admission: each live entity waits for one write before it makes more.
    Threaded {
        queue: Option<mpsc::Sender<Box<dyn Job>>>,
        thread: Option<thread::JoinHandle<()>>,
        shared: Arc<Shared>,
    },
    /// In memory, jobs run on the caller's thread, so that simulated time can't advance while one is pending.
    Inline(Box<Mutex<Committer>>),
}

impl Writer {
    /// `open` is called on the new thread, and waited for.
    pub(crate) fn threaded(
        shared: &Arc<Shared>,
        syncer: Option<Syncer>,
        open: impl FnOnce() -> Result<Engine, Fault> + Send + 'static,
    ) -> Result<Self, Fault> {
        let ((queue, jobs), (failure, failed), own) = (mpsc::channel(), mpsc::channel(), Arc::clone(shared));
        let thread = thread::Builder::new().name("loom".into()).spawn(move || match open() {
            Ok(engine) => {
                drop(failure);
                Committer { syncer, connection: Connection::new(engine, own) }.serve(&jobs);
            }
            Err(fault) => drop(failure.send(fault)),
        })?;
        let shared = Arc::clone(shared);
        failed.recv().map_or(Ok(Self::Threaded { queue: Some(queue), thread: Some(thread), shared }), Err)
    }

    pub(crate) fn inline(shared: &Arc<Shared>, connection: rusqlite::Connection) -> Self {
        let connection = Connection::new(Engine::Sqlite(connection), Arc::clone(shared));
        Self::Inline(Box::new(Mutex::new(Committer { syncer: None, connection })))
    }

    pub(crate) fn submit<T: Send + 'static>(
        &self,
        kind: Kind,
        is_patient: bool,
        work: impl FnMut(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Pending<T> {
        let (job, pending) = job::new(kind, is_patient, work);
        match self {
            Self::Threaded { shared, .. } if is_patient && !shared.health.admits() => {
                job.answer(&Err(Fault::Lost(shared.health.cause()).at(&shared.name)));
            }
            // A failed send drops the job, which its caller gets as an error.
            Self::Threaded { queue, .. } => drop(queue.as_ref().map(|queue| queue.send(job))),
            Self::Inline(committer) => committer.lock().perform(job),
        }
        pending
    }
}

impl Drop for Writer {
    /// Waits for what is queued, so that a process that exits next loses none of it, but not for an outage to end.
    fn drop(&mut self) {
        if let Self::Threaded { queue, thread, shared } = self {
            shared.health.close();
            queue.take();
            if let Some(thread) =
                thread.take().filter(|thread| thread.thread().id() != thread::current().id())
            {
                let _ = thread.join();
            }
        }
    }
}

/// Runs jobs on a connection.
#[derive(Debug)]
pub(crate) struct Committer {
    /// For a file that this connection writes. Declared first, so that it stops before closing removes the log.
    syncer: Option<Syncer>,
    connection: Connection,
}

impl Committer {
    fn serve(self, jobs: &mpsc::Receiver<Box<dyn Job>>) {
        let is_file = matches!(self.connection.engine, Engine::Sqlite(_));
        let most = if is_file { MAX_GROUP } else { MAX_SHARED_GROUP };
        let (mut group, mut others) = (Vec::new(), Vec::new());
        // Jobs that arrived while the disk was full.
        let mut held = VecDeque::new();
        while let Some(first) = held.pop_front().or_else(|| jobs.recv().ok()) {
            let rest = iter::from_fn(|| held.pop_front()).chain(jobs.try_iter());
            for job in iter::once(first).chain(rest).take(most) {
                if job.kind() == Kind::Write { &mut group } else { &mut others }.push(job);
            }
            let taken = group.len() + others.len();
            if !group.is_empty() {
                let committed = match self.commit(&mut group, false) {
                    Err(fault) if self.waits_after(&fault) => {
                        others.drain(..).rev().for_each(|job| held.push_front(job));
                        self.wait_for_room(self.located(fault), &mut group, &mut held, jobs)
                    }
                    committed => committed.map_err(|fault| self.located(fault)),
                };
                group.drain(..).for_each(|job| job.answer(&committed));
            }
            // Last, so that they don't cut the group into many commits.
            others.drain(..).for_each(|job| self.perform(job));
            if (MIN_GROUP_TO_LINGER..most).contains(&taken) {
                thread::sleep(LINGER);
            }
        }
        if let (Some(syncer), Engine::Sqlite(connection)) = (&self.syncer, &self.connection.engine)
            && syncer.is_log_left_behind()
        {
            // The moved file gets its last records, and the log can't be applied to a file that took its place.
            let _ = sqlite::checkpoint(connection);
        }
    }

    /// Runs one job by itself, and answers it.
    fn perform(&self, mut job: Box<dyn Job>) {
        let done = match job.kind() {
            Kind::Write => self.commit(std::slice::from_mut(&mut job), false),
            Kind::Read => self.connection.transact(false, || job.run(&self.connection)),
            Kind::Sync => match (job.run(&self.connection), &self.syncer) {
                (Ok(()), Some(syncer)) => return syncer.answer_once_synced(job),
                // PostgreSQL has synced each commit.
                (ran, _) => ran.and_then(|()| self.connection.shared.health.require_unfenced()),
            },
        };
        job.answer(&done.map_err(|fault| self.located(fault)));
    }

    /// Runs writes as one transaction. One that `probes` writes something even if they don't.
    fn commit(&self, group: &mut [Box<dyn Job>], probes: bool) -> Result<(), Fault> {
        self.syncer.iter().for_each(Syncer::check_files);
        self.connection.shared.health.require_unfenced()?;
        self.connection.transact(true, || {
            // On PostgreSQL every group writes its number.
            if let (true, Engine::Sqlite(connection)) = (probes, &self.connection.engine) {
                sqlite::format::rewrite_header(connection)?;
            }
            group.iter_mut().try_for_each(|job| job.run(&self.connection))
        })?;
        self.syncer.iter().for_each(Syncer::note_commit);
        Ok(())
    }

    fn waits_after(&self, fault: &Fault) -> bool {
        fault.is_unwritable() && self.connection.shared.health.waits_for_room()
    }

    /// Tries the patient jobs of a `group` that failed with `error` until they commit. Meanwhile other patient
    /// jobs are `held` in order, and the rest are answered at once: a write with the error, and a read with
    /// what has been committed.
    fn wait_for_room(
        &self,
        error: LoomError,
        group: &mut Vec<Box<dyn Job>>,
        held: &mut VecDeque<Box<dyn Job>>,
        jobs: &mpsc::Receiver<Box<dyn Job>>,
    ) -> Result<(), LoomError> {
        let Shared { health, name, .. } = &*self.connection.shared;
        let refusal = Err(error);
        // Answered after the next try, so that a caller that gets the failure also sees the outage.
        let mut unsorted =
            Vec::from_iter(group.extract_if(.., |job| !job.is_patient()).chain(held.drain(..)));
        let committed = loop {
            match self.commit(group, true) {
                Err(fault) if self.waits_after(&fault) => {
                    health.went_down(name, Role::Disk, fault.to_string())
                }
                committed => break committed,
            }
            let retry_at = Instant::now() + RETRY_INTERVAL;
            let arriving =
                iter::from_fn(|| jobs.recv_timeout(retry_at.checked_duration_since(Instant::now())?).ok());
            for job in unsorted.drain(..).chain(arriving) {
                match job.kind() {
                    _ if job.is_patient() => held.push_back(job),
                    Kind::Write => job.answer(&refusal),
                    Kind::Read | Kind::Sync => self.perform(job),
                }
            }
        };
        // Smaller writes fit, so there was no outage. The impatient ones are not tried again.
        for job in unsorted {
            match job.kind() {
                Kind::Write if !job.is_patient() => job.answer(&refusal),
                _ => held.push_back(job),
            }
        }
        match committed {
            Ok(()) => health.came_back(name, Role::Disk),
            Err(_) => drop(health.forget(Role::Disk)),
        }
        committed.map_err(|fault| self.located(fault))
    }

    fn located(&self, fault: Fault) -> LoomError {
        fault.at(&self.connection.shared.name)
    }
}
