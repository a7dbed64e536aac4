//! Transactions that are retried across lost connections, and commit exactly once.

use std::{
    cell::{Cell, Ref, RefCell},
    collections::HashMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{
    lease::{self, Lease},
    link::Link,
    server::Server,
};
use crate::{Shared, connection::params, error::Fault, health::Role};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
/// After this many lost connections to a live server, the transaction itself is taken to be the cause.
const MAX_LOSSES: u32 = 8;
const MAX_CONFLICTS: u32 = 50;
const CONFLICT_PAUSE: Duration = Duration::from_millis(5);
/// Every write holds this advisory lock shared, so one that holds it alone is the only writer.
const WRITERS: i64 = 0x434E_564B;

#[derive(Debug)]
pub(crate) struct Session {
    server: Arc<Server>,
    shared: Arc<Shared>,
    role: Role,
    link: RefCell<Option<Link>>,
    /// How many links it has had.
    generation: Cell<i64>,
    /// The number of its latest write that committed.
    committed: Cell<i64>,
    /// Until this time no lease counts as expired, since the outage that hit this process may have hit others.
    lenient_until: Cell<Instant>,
    /// Whether each other owner is alive, cached for one transaction.
    known_alive: RefCell<HashMap<String, bool>>,
    /// Kept until the last write is done.
    _lease: Arc<Lease>,
}

impl Session {
    pub(super) fn open(
        server: Arc<Server>,
        shared: Arc<Shared>,
        role: Role,
        lease: Arc<Lease>,
    ) -> Result<Self, Fault> {
        let session = Self {
            server,
            shared,
            role,
            link: RefCell::default(),
            generation: Cell::default(),
            committed: Cell::default(),
            lenient_until: Cell::new(Instant::now()),
            known_alive: RefCell::default(),
            _lease: lease,
        };
        session.connect()?;
        Ok(session)
    }

    pub(crate) fn link(&self) -> Result<Ref<'_, Link>, Fault> {
        Ref::filter_map(self.link.borrow(), Option::as_ref)
            .map_err(|_| Fault::Lost("it is not connected".to_owned()))
    }

    pub(crate) fn generation(&self) -> i64 {
        self.generation.get()
    }

    /// Commits `work` exactly once, however often it has to be run.
    pub(crate) fn transact(
        &self,
        writes: bool,
        mut work: impl FnMut() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.reconnect()?;
        let (number, mut losses, mut conflicts) = (self.committed.get() + 1, 0, 0);
        loop {
            let Err(fault) = self.attempt(writes.then_some(number), &mut work) else { return Ok(()) };
            if matches!(fault, Fault::Lost(_)) || self.link().and_then(|link| link.roll_back()).is_err() {
                self.link.take();
            }
            match fault {
                Fault::Lost(_) => losses += 1,
                Fault::Conflict(_) if conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                    thread::sleep(CONFLICT_PAUSE * conflicts);
                }
                Fault::Fenced => {
                    self.shared.health.fence(Fault::Fenced.at(&self.shared.name));
                    return Err(fault);
                }
                _ => return Err(fault),
            }
            self.reconnect()?;
            if self.committed.get() == number {
                // Only the answer to its COMMIT was lost.
                return Ok(());
            } else if losses == MAX_LOSSES {
                return Err(fault);
            }
        }
    }

    /// A write has a `number`.
    fn attempt(
        &self,
        number: Option<i64>,
        work: &mut impl FnMut() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let link = self.link()?;
        self.known_alive.borrow_mut().clear();
        match number {
            Some(number) => {
                self.shared.health.require_unfenced()?;
                // Each statement sees all that was committed before it, and so before the locks that it follows.
                link.command("BEGIN ISOLATION LEVEL READ COMMITTED")?;
                link.send(
                    "SELECT begin_group($1, $2, $3), pg_advisory_xact_lock_shared($4)",
                    params![self.shared.owners.me, self.generation.get(), number, WRITERS],
                )?;
            }
            None => link.command("BEGIN ISOLATION LEVEL REPEATABLE READ")?,
        }
        work()?;
        link.command("COMMIT")?;
        link.settle()?;
        self.committed.update(|committed| number.unwrap_or(committed));
        Ok(())
    }

    /// Waits until there is a link.
    fn reconnect(&self) -> Result<(), Fault> {
        if self.link.borrow().is_some() {
            return Ok(());
        }
        let Shared { health, name, .. } = &*self.shared;
        loop {
            if health.has_given_up(self.role) {
                let why = health.cause();
                health.forget(self.role);
                return Err(Fault::Lost(why));
            }
            match self.connect() {
                Ok(()) => break,
                Err(fault) => health.went_down(name, self.role, fault.to_string()),
            }
            thread::sleep(RECONNECT_INTERVAL);
        }
        self.lenient_until.set(Instant::now() + lease::TERM);
        health.came_back(name, self.role);
        Ok(())
    }

    fn connect(&self) -> Result<(), Fault> {
        let link = Link::open(&self.server, &self.shared, self.role)?;
        self.generation.update(|generation| generation + 1);
        if self.role == Role::Writer {
            // This waits for the end of any write on an earlier link, and shuts out one that is still on its way.
            let succeed =
                "UPDATE commits SET connection = greatest(connection, $2) WHERE owner = $1 RETURNING number";
            let mut number = None;
            link.fetch(succeed, params![self.shared.owners.me, self.generation.get()], |row| {
                number = Some(row.get(0)?);
                Ok(false)
            })?;
            match number {
                Some(number) if number >= self.committed.get() => self.committed.set(number),
                // After a failover that lost writes, what this process remembers is no longer so.
                _ => self.shared.health.fence(Fault::Fenced.at(&self.shared.name)),
            }
        }
        self.link.replace(Some(link));
        Ok(())
    }

    pub(crate) fn lock(&self, key: &str) -> Result<(), Fault> {
        self.link()?.send("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", params![key])
    }

    pub(crate) fn exclude_others(&self) -> Result<(), Fault> {
        self.link()?.send("SELECT pg_advisory_xact_lock($1)", params![WRITERS])
    }

    pub(crate) fn is_alive(&self, owner: &str) -> Result<bool, Fault> {
        if let Some(is_alive) = self.known_alive.borrow().get(owner) {
            return Ok(*is_alive);
        }
        let is_lenient = Instant::now() < self.lenient_until.get();
        let is_alive =
            lease::holder(&*self.link()?, owner)?.is_some_and(|holder| is_lenient || !holder.has_lapsed);
        self.known_alive.borrow_mut().insert(owner.to_owned(), is_alive);
        Ok(is_alive)
    }

    /// Fences an owner that is not alive. False if it has renewed its lease after all.
    pub(crate) fn fence(&self, owner: &str) -> Result<bool, Fault> {
        let is_fenced = lease::revoke(&*self.link()?, owner)?;
        self.known_alive.borrow_mut().insert(owner.to_owned(), !is_fenced);
        Ok(is_fenced)
    }

    /// Text for an error that names a live owner: its address, and when its lease ends.
    pub(crate) fn describe_owner(&self, owner: &str) -> Result<String, Fault> {
        let address = lease::holder(&*self.link()?, owner)?.and_then(|holder| holder.address);
        let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
        Ok(format!("{at} (if that has died, its lease ends within {} seconds)", lease::TERM.as_secs()))
    }
}
