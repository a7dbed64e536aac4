//! Claims: which process is working on a run, a batch, a submission or an assignment.
//!
//! A process writes its name in the `owner` column of the work that it claims. The claim holds until it is released
//! or the process dies. [`Connection::claim`], [`Connection::try_claim`] and [`Loom::release_after`] serve all four.

use std::{collections::HashSet, sync::Arc};

use convoke_domain::{BatchId, RunId};
use parking_lot::Mutex;

use crate::{
    Loom, Pending, Shared,
    connection::{Connection, Engine, Params, params, row},
    error::Fault,
    sqlite::locks::Locks,
};

/// Something that one process at a time works on.
pub(crate) enum Work {
    /// One that is neither a child nor a row.
    Run(RunId),
    Batch(BatchId),
    Submission(RunId),
    Assignment(RunId),
}

impl Work {
    /// Its name among all that a process holds. A run's submission and assignment are claimed apart from the run.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Run(run) => run.to_string(),
            Self::Batch(batch) => batch.to_string(),
            Self::Submission(id) => format!("submission {id}"),
            Self::Assignment(run) => format!("assignment {run}"),
        }
    }

    /// The table, the key column and the key of its row.
    fn row(&self) -> (&'static str, &'static str, &str) {
        match self {
            Self::Run(run) => ("states", "run", run.as_str()),
            Self::Batch(batch) => ("batches", "id", batch.as_str()),
            Self::Submission(id) => ("submissions", "id", id.as_str()),
            Self::Assignment(run) => ("assignments", "id", run.as_str()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Owners {
    pub me: String,
    locks: Option<Locks>,
    /// The ids of this process's work. The loom's word is not enough: a release can fail to be written.
    held: Mutex<HashSet<String>>,
}

/// Gives a piece of work up, whether or not the loom could be told: when it is applied, or else dropped.
pub(crate) struct Release {
    shared: Arc<Shared>,
    work: String,
    is_applied: bool,
}

impl Release {
    pub(crate) fn apply(&mut self, connection: &Connection) {
        let was_held = connection.shared.owners.held.lock().remove(&self.work);
        connection.claim_changes.borrow_mut().push((self.work.clone(), was_held));
        self.is_applied = true;
    }

    /// Leaves the work as it is.
    pub(crate) fn cancel(mut self) {
        self.is_applied = true;
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if !self.is_applied {
            self.shared.owners.held.lock().remove(&self.work);
        }
    }
}

impl Owners {
    pub(crate) fn new(locks: Option<Locks>) -> Self {
        let me = format!("{}-{}", std::process::id(), RunId::generate());
        Self { me, locks, held: Mutex::default() }
    }
}

impl Loom {
    /// Runs `finish`, which still finds this process as the owner of `work`, and releases that in the same transaction.
    pub(crate) fn release_after<T: Send + 'static>(
        &self,
        work: Work,
        mut finish: impl FnMut(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Pending<T> {
        let mut release = self.release(&work.name());
        self.write(move |connection| {
            release.apply(connection);
            let (finished, (table, key, id)) = (finish(connection)?, work.row());
            let clear = format!("UPDATE {table} SET owner = NULL WHERE {key} = $1 AND owner = $2");
            connection.send(&clear, params![id, connection.shared.owners.me]).map(|()| finished)
        })
    }

    pub(crate) fn release(&self, work: &str) -> Release {
        Release { shared: Arc::clone(&self.shared), work: work.to_owned(), is_applied: false }
    }
}

impl Connection {
    /// Claims `work`, or fails if a live process has it. Returns the owner's name, for a row that is yet to be inserted.
    pub(crate) fn claim(&self, work: &Work, describe: impl FnOnce() -> String) -> Result<&str, Fault> {
        let (name, (table, key, id)) = (work.name(), work.row());
        self.lock(&name)?;
        let row = format!("SELECT owner FROM {table} WHERE {key} = $1");
        let Some(owner) = self.one(&row, params![id], |row| row.get::<Option<String>>(0))? else {
            return self.take(&name);
        };
        self.require_free(owner.as_deref(), &name, describe)?;
        let me = self.take(&name)?;
        self.send(&format!("UPDATE {table} SET owner = $2 WHERE {key} = $1"), params![id, me]).map(|()| me)
    }

    /// Claims `work`, which was last seen with `owner`, without waiting for a lock. False if that owner is at work, if
    /// another process came first, or if the SQL `condition` no longer holds of its row. Its parameters begin at `$4`.
    pub(crate) fn try_claim(
        &self,
        work: &Work,
        owner: Option<&str>,
        (condition, more): (&str, Params<'_>),
    ) -> Result<bool, Fault> {
        let (name, (table, key, id)) = (work.name(), work.row());
        let swap = format!(
            "UPDATE {table} SET owner = $3 WHERE {key} = $1 AND owner IS NOT DISTINCT FROM $2 AND {condition}"
        );
        let is_claimed = self.oust(owner, &name)?
            && self.execute(&swap, &[&row![*id, owner, self.shared.owners.me], more].concat())? > 0;
        if is_claimed {
            self.take(&name)?;
        }
        Ok(is_claimed)
    }

    /// Notes that this process holds the work named `work`, and returns the name to write as its owner.
    pub(crate) fn take(&self, work: &str) -> Result<&str, Fault> {
        let Owners { me, locks, held } = &self.shared.owners;
        if let Some(locks) = locks {
            locks.hold(me)?;
        }
        let is_new = held.lock().insert(work.to_owned());
        self.claim_changes.borrow_mut().push((work.to_owned(), !is_new));
        Ok(me)
    }

    /// Before a transaction is run again, puts what this process holds back as it was.
    pub(crate) fn undo_claim_changes(&self) {
        for (work, was_held) in self.claim_changes.borrow().iter().rev() {
            let mut held = self.shared.owners.held.lock();
            if *was_held {
                held.insert(work.clone())
            } else {
                held.remove(work)
            };
        }
    }

    /// If the transaction failed, what it took is not held, and neither is what it released.
    pub(crate) fn end_claim_changes(&self, has_committed: bool) {
        for (work, _) in self.claim_changes.borrow_mut().drain(..).filter(|_| !has_committed) {
            self.shared.owners.held.lock().remove(&work);
        }
    }

    pub(crate) fn is_working(&self, owner: Option<&str>, work: &str) -> Result<bool, Fault> {
        let Owners { me, locks, held } = &self.shared.owners;
        match (owner, &self.engine) {
            (None, _) => Ok(false),
            (Some(owner), _) if owner == me => Ok(held.lock().contains(work)),
            (Some(owner), Engine::Sqlite(_)) => Ok(locks.as_ref().is_some_and(|locks| locks.is_alive(owner))),
            #[cfg(feature = "postgres")]
            (Some(owner), Engine::Postgres(session)) => session.is_alive(owner),
        }
    }

    /// Whether `work` may be taken from `owner`, who then does no more of it.
    pub(crate) fn oust(&self, owner: Option<&str>, work: &str) -> Result<bool, Fault> {
        match (owner, &self.engine) {
            _ if self.is_working(owner, work)? => Ok(false),
            #[cfg(feature = "postgres")]
            (Some(owner), Engine::Postgres(session)) if owner != self.shared.owners.me => {
                session.fence(owner)
            }
            _ => Ok(true),
        }
    }

    /// Refuses `work` unless `owner` can be ousted.
    pub(crate) fn require_free(
        &self,
        owner: Option<&str>,
        work: &str,
        describe: impl FnOnce() -> String,
    ) -> Result<(), Fault> {
        let Some(name) = owner else { return Ok(()) };
        if self.oust(owner, work)? {
            return Ok(());
        }
        let id = name.split('-').next().unwrap_or(name);
        let process = match &self.engine {
            Engine::Sqlite(_) => id.to_owned(),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => format!("{id}{}", session.describe_owner(name)?),
        };
        Err(Fault::Owned { work: describe(), process })
    }
}
