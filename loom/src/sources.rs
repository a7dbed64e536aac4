//! The files and searches that a batch's rows drew on, and whether their tools had side effects.

use convoke_domain::{BatchId, Fingerprint, RunId, Source};

use crate::{
    Loom, Pending,
    connection::{Row, params},
    error::Fault,
    sql,
};

/// A source, as a row saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The row.
    pub run: RunId,
    /// What it drew on.
    pub source: Source,
    /// A fingerprint of what it saw.
    pub version: Fingerprint,
}

impl Loom {
    /// Notes what the tree of a row saw. The first version stands, unless `is_own` says that the row's tools made
    /// this one: the source is then an output of the row, and outdates it no more.
    pub fn note_source(&self, Reading { run, source, version }: Reading, is_own: bool) -> Pending<()> {
        self.write(move |connection| {
            let (key, body) = (Fingerprint::of(&source), serde_json::to_string(&source)?);
            connection.send(
                "INSERT INTO sources VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (run, key) DO UPDATE SET version = excluded.version, is_own = TRUE WHERE excluded.is_own",
                params![run.as_str(), key.as_bytes(), body, version.as_bytes(), is_own],
            )
        })
    }

    /// Whether any row of `batch` has drawn on `source`.
    pub fn has_source(&self, batch: BatchId, source: Source) -> Pending<bool> {
        self.read(move |connection| {
            let ((after, before), key) = (sql::within(&batch), Fingerprint::of(&source));
            let used = "SELECT 1 FROM sources WHERE run > $1 AND run < $2 AND key = $3 LIMIT 1";
            connection.exists(used, params![after, before, key.as_bytes()])
        })
    }

    /// What the row `run` read or wrote, if its tools had side effects and so may have changed that.
    pub fn readings_before_side_effects(&self, run: RunId) -> Pending<Vec<Reading>> {
        self.read(move |connection| {
            let readings = format!(
                "SELECT run, body, version FROM sources WHERE run = $1 AND {}",
                had_side_effects("$1")
            );
            connection.all(&readings, params![run.as_str()], reading)
        })
    }
}

/// From a row of run, body and version.
pub(crate) fn reading(row: &Row<'_>) -> Result<Reading, Fault> {
    Ok(Reading {
        run: sql::run_id(row, 0)?,
        source: serde_json::from_str(sql::text(row, 1)?.unwrap_or_default())?,
        version: Fingerprint::from_bytes(row.get(2)?),
    })
}

/// SQL for whether a tool that is not safe to repeat began in the tree of `run`.
pub(crate) fn had_side_effects(run: &str) -> String {
    let is_in_tree = sql::is_in_tree("r.run", run);
    format!(r#"EXISTS (SELECT 1 FROM records r WHERE {is_in_tree} AND r.body LIKE '{{"type":"call_began"%')"#)
}
