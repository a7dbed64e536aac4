//! Which process is working on a run or a batch.
//!
//! A process writes its name beside the work that it takes, which is its own for as long as it lives.

use std::{collections::HashSet, sync::Arc};

use convoke_domain::RunId;
use parking_lot::Mutex;

use crate::{
    Loom, Shared,
    connection::{Connection, Engine},
    error::Fault,
    sqlite::locks::Locks,
};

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
    pub(crate) fn release(&self, work: &str) -> Release {
        Release { shared: Arc::clone(&self.shared), work: work.to_owned(), is_applied: false }
    }
}

impl Connection {
    /// Takes the run or batch with the id `work`, and returns the name to write beside it.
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
