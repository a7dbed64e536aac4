//! The loom: the journal of every run, on SQLite or PostgreSQL.
//!
//! A write is queued when its method is called, in the order of the calls, and the future that it
//! returns resolves once the write is committed. A read sees every write queued before it.
//! A commit is on disk within a second, or once [`Loom::sync`] resolves.

#![cfg_attr(not(feature = "postgres"), allow(dead_code, unused_variables, irrefutable_let_patterns))]

mod assignments;
mod batches;
mod cancel;
mod clients;
mod clock;
mod connection;
mod conversations;
mod dialect;
mod error;
mod events;
mod failures;
mod files;
mod health;
mod history;
mod inbox;
mod job;
mod journal;
mod members;
mod notes;
mod outbox;
mod owner;
mod params;
mod planning;
#[cfg(feature = "postgres")]
mod postgres;
mod provider_jobs;
mod prune;
mod questions;
mod search;
mod signals;
mod slices;
mod sources;
mod spending;
mod sql;
mod sqlite;
mod standing;
mod submissions;
mod tables;
mod threads;
mod tickets;
mod usage;
mod waits;
mod woken;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

pub use assignments::{Assignment, Taking};
pub use batches::{BatchSummary, DueRow, Tally};
pub use clients::Labels;
pub use conversations::ConversationHead;
use convoke_domain::DatabaseUrl;
pub use error::LoomError;
pub use events::{StoredEvent, StoredEventKind};
pub use failures::Below;
pub use health::Outage;
pub use history::{Entry, RunSummary};
pub use inbox::Undelivered;
pub use job::Pending;
pub use journal::{RunStart, StoredRun};
pub use outbox::{Notification, Subscription};
pub use planning::{
    BatchSpec, Draft, Forecast, GroupDraft, GroupSpec, Overlap, ReservedCells, StagedRow, Trial, TrialCall,
    TrialRow,
};
pub use provider_jobs::{Backlog, JobStage, ProviderJob, ProviderJobs, Resolution};
pub use prune::Pruned;
pub use questions::{ApprovalRequest, Question};
pub use search::Filter;
pub use signals::{Changes, Signal, SignalKind};
pub use slices::{Drawn, Slice};
pub use sources::Reading;
pub use sqlite::format::FORMAT_VERSION;
pub use standing::{BatchStanding, RunStanding, Setback};
pub use submissions::{Queue, Replay, Submission, Submitted};
pub use tickets::{NewTicket, Ticket};
pub use usage::{UsageGroup, UsageLine};

use crate::{
    clock::Clock,
    connection::{Connection, Engine},
    error::Fault,
    health::Health,
    job::Kind,
    owner::Owners,
    sqlite::{format, locks::Locks, syncer::Syncer},
    writer::Writer,
};

/// A handle on a loom. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Loom {
    writer: Arc<Writer>,
    /// A second connection, so that no write waits while someone looks through a large tree or batch, or plans one.
    browser: Arc<Writer>,
    shared: Arc<Shared>,
    path: Option<Arc<Path>>,
    /// False for a handle from [`Loom::impatient`].
    is_patient: bool,
}

/// What was copied from one loom to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// Runs, not counting children and rows.
    pub runs: u64,
    /// Batches.
    pub batches: u64,
    /// Records, of all of those and everything below them.
    pub records: u64,
}

/// Looks up a variable of the environment.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What a loom's connections have in common.
#[derive(Debug)]
struct Shared {
    /// What messages call the loom.
    name: Arc<str>,
    owners: Owners,
    clock: Clock,
    health: Health,
    signalled: Arc<tokio::sync::Notify>,
}

impl Shared {
    fn new(name: Arc<str>, locks: Option<Locks>) -> Arc<Self> {
        Arc::new(Self {
            name,
            owners: Owners::new(locks),
            clock: Clock::default(),
            health: Health::default(),
            signalled: Arc::default(),
        })
    }
}

impl Loom {
    fn new(writer: Arc<Writer>, browser: Arc<Writer>, shared: Arc<Shared>, path: Option<Arc<Path>>) -> Self {
        Self { writer, browser, shared, path, is_patient: true }
    }

    /// Opens the loom at `place`, which is a file or a `postgres://` URL. `variables` fill in what a URL
    /// leaves out, as they do for libpq. This blocks.
    pub fn at(place: &Path, variables: Variables<'_>) -> Result<Self, LoomError> {
        match DatabaseUrl::given_as(place) {
            None => Self::open(place),
            #[cfg(feature = "postgres")]
            Some(url) => postgres::open(url, variables),
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                Err(LoomError::Address { cause: "PostgreSQL needs convoke's `cluster` feature".to_owned() })
            }
        }
    }

    /// Opens the loom in the file `path`, creating it or bringing its format up to date as needed. This blocks.
    pub fn open(path: &Path) -> Result<Self, LoomError> {
        let name: Arc<str> = path.display().to_string().into();
        let open = || -> Result<Self, Fault> {
            let connection = format::open_file(path)?;
            let second = format::open_file(path)?;
            // Every process must find the same locks, whatever link it came by.
            let resolved: PathBuf = path.canonicalize()?;
            let shared = Shared::new(Arc::clone(&name), Some(Locks::beside(&resolved)));
            let syncer = Syncer::start(&shared, path, &resolved)?;
            let serve = |connection, syncer| {
                Writer::threaded(&shared, syncer, || Ok(Engine::Sqlite(connection))).map(Arc::new)
            };
            let (writer, browser) = (serve(connection, Some(syncer))?, serve(second, None)?);
            Ok(Self::new(writer, browser, shared, Some(resolved.into())))
        };
        open().map_err(|fault| fault.at(&name))
    }

    /// A loom that is gone when its last handle is.
    pub fn in_memory() -> Result<Self, LoomError> {
        let shared = Shared::new("(in memory)".into(), None);
        let connection = format::open_in_memory().map_err(|fault| fault.at(&shared.name))?;
        let writer = Arc::new(Writer::inline(&shared, connection));
        Ok(Self::new(Arc::clone(&writer), writer, shared, None))
    }

    /// Whether other processes can open it too.
    pub fn is_shared(&self) -> bool {
        matches!(*self.writer, Writer::Threaded { .. })
    }

    /// What messages call it.
    pub fn name(&self) -> Arc<str> {
        Arc::clone(&self.shared.name)
    }

    /// Its file, if it is in one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The time by the loom's clock. Compare the times in it with this, and not with the machine's.
    pub fn now(&self) -> SystemTime {
        sql::time(self.shared.clock.stamp())
    }

    /// Resolves once everything queued so far is committed or has failed.
    pub fn flush(&self) -> Pending<()> {
        self.read(|_| Ok(()))
    }

    /// The same, and what is committed is on disk, where a restart after a power cut finds it. Those who
    /// wait together share one sync.
    pub fn sync(&self) -> Pending<()> {
        self.writer.submit(Kind::Sync, self.is_patient, |_| Ok(()))
    }

    /// A job may be run again if its transaction has to be, so it changes nothing but the loom.
    fn write<T: Send + 'static>(
        &self,
        job: impl FnMut(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Pending<T> {
        self.writer.submit(Kind::Write, self.is_patient, job)
    }

    fn read<T: Send + 'static>(
        &self,
        job: impl FnMut(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Pending<T> {
        self.writer.submit(Kind::Read, self.is_patient, job)
    }

    /// A read that may take long. It is queued when it is first polled.
    async fn browse<T: Send + 'static>(
        &self,
        job: impl FnMut(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, LoomError> {
        self.flush().await?;
        self.browser.submit(Kind::Read, self.is_patient, job).await
    }
}
