//! The files and searches that a batch's rows drew on, and whether their tools had side effects.

use convoke_domain::{Fingerprint, RunId, Source};

use crate::{
    Loom, Pending,
    connection::{Row, params},
    error::Fault,
    sql,
};

/// A source, as a row first saw it.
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
    /// Notes that the tree of the row `run` drew on `source`. The first version stands. `None` says that the row's
    /// tools changed it, which makes it an output of the batch, and no longer an input.
    pub fn note_source(&self, run: RunId, source: Source, version: Option<Fingerprint>) -> Pending<()> {
        self.write(move |connection| {
            connection.send(
                "INSERT INTO sources VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (run, key) DO UPDATE SET version = NULL WHERE excluded.version IS NULL",
                params![
                    run.as_str(),
                    Fingerprint::of(&source).as_bytes(),
                    serde_json::to_string(&source)?,
                    version.as_ref().map(Fingerprint::as_bytes),
                ],
            )
        })
    }

    /// What the row `run` read, if its tools had side effects and so may have changed that.
    pub fn readings_before_side_effects(&self, run: RunId) -> Pending<Vec<Reading>> {
        self.read(move |connection| {
            let readings = format!(
                "SELECT run, body, version FROM sources WHERE run = ?1 AND version IS NOT NULL AND {}",
                had_side_effects("?1")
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
    format!(
        r#"EXISTS (SELECT 1 FROM records r WHERE r.run >= {run} AND r.run < {run} || '`'
                   AND (r.run = {run} OR r.run > {run} || '_') AND r.body LIKE '{{"type":"call_began"%')"#
    )
}
