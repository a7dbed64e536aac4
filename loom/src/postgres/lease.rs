//! Leases: each process shows that it is alive by renewing its row of `owners`.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, SystemTime},
};

use super::{format, link::Link, server::Server};
use crate::{Shared, connection::params, error::Fault, health::Role};

/// As in [`HAS_LAPSED`].
pub(super) const TERM: Duration = Duration::from_secs(10);
/// SQL for an expired lease. Nobody could renew while the server was down, so terms count from its start.
const HAS_LAPSED: &str =
    "greatest(renewed, (SELECT max(reached) FROM starts)) < now() - interval '10 seconds'";
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(5);

/// This process's lease. It is renewed by a thread of its own, and given up when dropped.
#[derive(Debug)]
pub(super) struct Lease {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<thread::JoinHandle<()>>,
}

pub(super) struct Holder {
    pub has_lapsed: bool,
    pub address: Option<String>,
}

struct Renewer {
    server: Arc<Server>,
    shared: Arc<Shared>,
    link: Option<Link>,
}

impl Lease {
    /// Brings the loom's format up to date, and registers this process.
    pub(super) fn take(server: &Arc<Server>, shared: &Arc<Shared>) -> Result<Self, Fault> {
        let mut keeper = Renewer { server: Arc::clone(server), shared: Arc::clone(shared), link: None };
        let ((stop, stopped), (failure, failed)) = (mpsc::channel(), mpsc::channel());
        let thread =
            thread::Builder::new().name("loom lease".into()).spawn(move || match keeper.enter() {
                Ok(()) => {
                    drop(failure);
                    keeper.keep(&stopped);
                }
                Err(fault) => drop(failure.send(fault)),
            })?;
        failed.recv().map_or(Ok(Self { stop: Some(stop), thread: Some(thread) }), Err)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop.take();
        let _ = self.thread.take().map(thread::JoinHandle::join);
    }
}

impl Renewer {
    fn enter(&mut self) -> Result<(), Fault> {
        let link = Link::open(&self.server, &self.shared, Role::Lease)?;
        format::migrate(&link)?;
        let enter = "WITH owner AS (INSERT INTO owners (id) VALUES ($1) RETURNING id)
                     INSERT INTO commits (owner) SELECT id FROM owner";
        link.execute(enter, params![self.shared.owners.me])?;
        let link = Self::begin(link)?;
        // Nothing else removes the rows of dead processes that held no work.
        link.command(
            "DELETE FROM owners WHERE id IN
               (SELECT id FROM owners WHERE renewed < now() - interval '7 days' FOR UPDATE SKIP LOCKED)",
        )?;
        link.settle()?;
        self.link = Some(link);
        self.renew()
    }

    fn begin(mut link: Link) -> Result<Link, Fault> {
        link.time_limit = TIMEOUT;
        link.command("INSERT INTO starts DEFAULT VALUES ON CONFLICT DO NOTHING")?;
        link.settle()?;
        Ok(link)
    }

    fn keep(mut self, stopped: &mpsc::Receiver<()>) {
        let shared = Arc::clone(&self.shared);
        let mut interval = RENEWAL_INTERVAL;
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            // A connection that has merely gone stale is no outage.
            interval = match self.renew().or_else(|_| self.renew()) {
                Ok(()) => {
                    shared.health.came_back(&shared.name, Role::Lease);
                    RENEWAL_INTERVAL
                }
                Err(Fault::Missing(_)) => return shared.health.fence(Fault::Removed.at(&shared.name)),
                Err(fault) => {
                    shared.health.went_down(&shared.name, Role::Lease, fault.to_string());
                    RETRY_INTERVAL
                }
            };
        }
        // If this fails, the lease expires by itself.
        let _ = self.give_up().or_else(|_| self.give_up());
    }

    fn link(&mut self) -> Result<Link, Fault> {
        self.link.take().map_or_else(|| Self::begin(Link::open(&self.server, &self.shared, Role::Lease)?), Ok)
    }

    fn renew(&mut self) -> Result<(), Fault> {
        let link = self.link()?;
        let renew = "UPDATE owners SET renewed = clock_timestamp() WHERE id = $1";
        // A process that is fenced for another cause must let its lease lapse, or its work would never move.
        if self.shared.health.fenced_by().is_none()
            && link.execute(renew, params![self.shared.owners.me])? == 0
        {
            self.shared.health.fence(Fault::Fenced.at(&self.shared.name));
        }
        let time = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
        link.prepare(time)?;
        let asked = SystemTime::now();
        link.fetch(time, params![], |row| {
            self.shared.clock.compare(row.get(0)?, asked);
            Ok(false)
        })?;
        self.link = Some(link);
        Ok(())
    }

    fn give_up(&mut self) -> Result<usize, Fault> {
        self.link()?.execute("DELETE FROM owners WHERE id = $1", params![self.shared.owners.me])
    }
}

/// `None` if `owner` has closed the loom or been fenced.
pub(super) fn holder(link: &Link, owner: &str) -> Result<Option<Holder>, Fault> {
    let mut holder = None;
    link.fetch(
        &format!("SELECT {HAS_LAPSED}, host(address) FROM owners WHERE id = $1"),
        params![owner],
        |row| {
            holder = Some(Holder { has_lapsed: row.get(0)?, address: row.get(1)? });
            Ok(false)
        },
    )?;
    Ok(holder)
}

/// Fences `owner` if its lease has lapsed, after any write that it has begun. Returns whether it is gone.
pub(super) fn revoke(link: &Link, owner: &str) -> Result<bool, Fault> {
    link.send(&format!("DELETE FROM owners WHERE id = $1 AND {HAS_LAPSED}"), params![owner])?;
    Ok(holder(link, owner)?.is_none())
}
