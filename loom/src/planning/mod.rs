//! Planning a batch: staging its input, matching that with what the loom has, and entering it.
//!
//! The input is staged and matched in temporary tables, so memory does not grow with it. Those are on the second
//! connection, and the writer gets only what has changed, a slice at a time, so a large batch delays no other work.

mod entry;
mod forecast;
pub(crate) mod group;
mod growth;
mod matching;
mod names;
mod numbering;
mod other_batches;
mod redefinition;
mod redo;
mod renaming;
mod staging;
mod trial;
mod unchanged;

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use convoke_domain::{BatchId, Budget, Fingerprint, Identity};
use serde_json::Value;

pub use self::{
    forecast::Forecast,
    group::{GroupDraft, GroupSpec},
    numbering::ReservedCells,
    renaming::Overlap,
    staging::StagedRow,
    trial::{Trial, TrialCall, TrialRow},
};
use self::{
    names::{Earlier, find_named},
    unchanged::Unchanged,
};
use crate::{
    Loom, LoomError, batches,
    connection::{Connection, Params, params},
    error::Fault,
    job::Kind,
};

/// Each has the draft's serial number after its name.
const TEMPORARY_TABLES: [&str; 16] = [
    "chunks",
    "staged",
    "changed",
    "matched",
    "copies",
    "unanswered",
    "judged",
    "earlier",
    "redo",
    "keys",
    "seen",
    "numbers",
    "numbered",
    "reserved",
    "contested",
    "places",
];

/// What a batch is, apart from its rows.
#[derive(Clone, Debug)]
pub struct BatchSpec {
    /// A batch with the name of an earlier one continues it.
    pub name: Option<String>,
    /// The id that it must have, as a member of a group. Starting over is then the group's to do.
    pub member: Option<BatchId>,
    /// The group that it is a member of.
    pub group: Option<Arc<GroupSpec>>,
    /// Whether the input of the batch or group with the first name has been moved, and may now have the second.
    pub has_moved: fn(&str, &str) -> bool,
    /// Start over, whatever any earlier batch has done.
    pub fresh: bool,
    /// Keep the rows that a change has outdated.
    pub keep: bool,
    /// Rows with the same intent share one run.
    pub dedupe: bool,
    /// Only batches of the same scope learn anything of each other's rows.
    pub scope: Option<String>,
    /// Whether an answer depends on nothing but the definition and the intent, so that another batch's will do.
    pub is_pure: bool,
    /// Whether its model is sent PDFs as they are, which an estimate must allow for.
    pub takes_pdfs: bool,
    /// The tools through which its agents can have side effects.
    pub side_effect_tools: Vec<String>,
    /// What listings call it.
    pub label: String,
    /// The agent's id.
    pub agent: Arc<str>,
    /// What the agent is, and the key to keep that under.
    pub identity: (Fingerprint, Arc<Identity>),
    /// All that its answers depend on. A row is finished only for one definition.
    pub definition: Value,
    /// The same without what format 1 did not record. Rows that were entered under it are taken as current.
    pub definition_in_format_1: Value,
    /// A fingerprint of the template that made its intents, if one did.
    pub template: Option<Fingerprint>,
    /// A limit that is left unset keeps the one that the batch had.
    pub budget: Budget,
    /// How its caller can start it again.
    pub origin: Option<Value>,
}

/// A batch's input, staged and not yet in the loom. Dropping it changes nothing.
#[derive(Debug)]
pub struct Draft {
    loom: Loom,
    spec: Arc<BatchSpec>,
    id: BatchId,
    /// The batch that had this name when drafting began.
    named: Option<Earlier>,
    /// The batch that this continues: the one with its name, or the one that had its rows under another.
    continued: Option<Earlier>,
    /// The positions of each chunk of the input.
    chunks: Vec<Range<u64>>,
    /// The rows before those, which a batch that grows has been given already.
    entered_rows: u64,
    is_growing: bool,
    /// Whether it has entered its batch, and now only adds rows.
    is_entered: bool,
    /// Of all the chunks.
    digest: Fingerprint,
    /// Set if the batch last ran with this very input, which is then not matched.
    unchanged: Option<Unchanged>,
    /// Until they are needed.
    reserved: Vec<ReservedCells>,
    /// Whether only chosen rows are run.
    is_redo: bool,
    /// Tells this draft's temporary tables from any other's.
    serial: u64,
    /// Of the connection that has them.
    generation: i64,
}

/// One draft's temporary tables, and the batch that they are matched with.
#[derive(Clone, Copy)]
struct Tables<'a> {
    connection: &'a Connection,
    serial: u64,
    batch: &'a BatchId,
    spec: &'a BatchSpec,
}

impl Loom {
    /// Begins to stage a batch. It is refused while a live process is running one of the same name.
    pub async fn draft_batch(&self, spec: BatchSpec) -> Result<Draft, LoomError> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let (name, starts_over) = (spec.name.clone(), spec.fresh && spec.member.is_none());
        let named = self.read(move |connection| find_named(connection, name.as_deref(), starts_over)).await?;
        let spec = Arc::new(spec);
        let create = move |connection: &Connection| {
            staging::create_tables(connection, serial).map(|()| connection.generation())
        };
        let continued = named.clone().filter(|_| !starts_over);
        let mut draft = Draft {
            generation: self.browser.submit(Kind::Read, self.is_patient, create).await?,
            // Nothing has been paid for yet, so on a full disk it is refused.
            loom: self.impatient(),
            id: (continued.as_ref().map(|batch| &batch.id).or(spec.member.as_ref()).cloned())
                .unwrap_or_else(BatchId::generate),
            spec,
            named,
            continued,
            chunks: Vec::new(),
            entered_rows: 0,
            is_growing: false,
            is_entered: false,
            digest: Fingerprint::of_text(""),
            unchanged: None,
            reserved: Vec::new(),
            is_redo: false,
            serial,
        };
        draft.keep_sharing().await?;
        Ok(draft)
    }
}

impl Draft {
    /// The id of the batch that this continues, or will begin. [`Draft::forecast`] may change it.
    pub fn id(&self) -> &BatchId {
        &self.id
    }

    /// The budget that it will run under.
    pub fn budget(&self) -> Budget {
        self.spec.budget.or(self.continued.as_ref().map(|batch| batch.budget).unwrap_or_default())
    }

    /// A shared answer is an answer to keep.
    async fn keep_sharing(&mut self) -> Result<(), LoomError> {
        if self.continued.is_some() && self.spec.keep && !self.spec.dedupe {
            let shares = self.query(|tables| batches::has_copies(tables.connection, tables.batch)).await?;
            Arc::make_mut(&mut self.spec).dedupe = shares;
        }
        Ok(())
    }

    fn size(&self) -> u64 {
        self.chunks.last().map_or(self.entered_rows, |chunk| chunk.end)
    }

    /// The number in the id of a new run for the row at position 0.
    fn first_number(&self) -> u64 {
        self.continued.as_ref().map_or(0, |batch| batch.next_number)
    }

    /// Runs `job` on the connection that has the temporary tables. It is refused if they have gone with an earlier one.
    async fn query<T: Send + 'static>(
        &self,
        mut job: impl FnMut(Tables<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, LoomError> {
        let Self { serial, generation, .. } = *self;
        let (batch, spec) = (self.id.clone(), Arc::clone(&self.spec));
        let job = move |connection: &Connection| match connection.generation() == generation {
            true => job(Tables { connection, serial, batch: &batch, spec: &spec }),
            false => Err(Fault::DraftLost),
        };
        self.loom.browser.submit(Kind::Read, self.loom.is_patient, job).await
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let serial = self.serial;
        drop(self.loom.browser.submit(Kind::Read, false, move |connection| {
            let remove =
                |table| connection.send(&format!("DROP TABLE IF EXISTS {table}_{serial}"), params![]);
            TEMPORARY_TABLES.into_iter().try_for_each(remove)
        }));
    }
}

impl Tables<'_> {
    /// Makes `table` anew from `query`.
    fn create(&self, table: &str, query: &str, params: Params<'_>) -> Result<(), Fault> {
        let Self { connection, serial, .. } = *self;
        connection.send(&format!("DROP TABLE IF EXISTS {table}_{serial}"), params![])?;
        connection.send(&format!("CREATE TEMP TABLE {table}_{serial} AS {query}"), params)
    }

    /// A table that is joined needs an index, since PostgreSQL has no statistics on these and would loop over it.
    fn index(&self, table: &str, columns: &str) -> Result<(), Fault> {
        let (table, name) = (format!("{table}_{}", self.serial), columns.replace(", ", "_"));
        self.connection
            .send(&format!("CREATE INDEX IF NOT EXISTS {table}_{name} ON {table} ({columns})"), params![])
    }

    fn has_rows(&self, table: &str) -> Result<bool, Fault> {
        self.connection.exists(&format!("SELECT 1 FROM {table}_{} LIMIT 1", self.serial), params![])
    }
}
