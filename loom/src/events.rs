//! What has happened in a tree, in order, from any point on.

use std::time::SystemTime;

use convoke_domain::{Record, RunId, RunResult};

use crate::{Loom, LoomError, connection::params, sql};

const PAGE: u32 = 2048;

/// One thing that happened to one run.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredEvent {
    /// Later than that of anything which happened before it in the tree.
    pub at: SystemTime,
    /// The run.
    pub run: RunId,
    /// What it was.
    pub what: StoredEventKind,
}

/// What the loom can say has happened.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum StoredEventKind {
    Began { agent: String, intent: String },
    Recorded(Record),
    Ended(Box<RunResult>),
}

impl Loom {
    /// The next page of what happened in the tree of `run` after the time `after`. It is empty when there is no more yet.
    pub async fn events_after(&self, run: RunId, after: SystemTime) -> Result<Vec<StoredEvent>, LoomError> {
        self.browse(move |connection| {
            // A fork's copied records are older than its start, and did not happen to it.
            let next =
                "WITH tree AS (SELECT * FROM states WHERE run = $1 UNION ALL SELECT * FROM states WHERE run > $2 AND run < $3)
                 SELECT started_us AS at, run, 0, agent, intent FROM tree CROSS JOIN runs WHERE runs.id = run AND started_us > $4
                 UNION ALL SELECT at_us, tree.run, 1, NULL, body FROM tree CROSS JOIN records
                           WHERE records.run = tree.run AND coalesce(ended_us, $4 + 1) > $4 AND at_us > $4 AND at_us > started_us
                 UNION ALL SELECT ended_us, run, 2, NULL, result FROM tree WHERE ended_us > $4
                 ORDER BY at LIMIT $5";
            let (first, last) = sql::below(&run);
            let (mut page, mut bytes) = (Vec::new(), 0);
            connection.scan(next, params![run.as_str(), first, last, sql::micros(after), PAGE], |row| {
                let text = sql::text(row, 4)?.unwrap_or_default();
                bytes += text.len();
                let what = match row.get::<i64>(2)? {
                    0 => StoredEventKind::Began { agent: row.get(3)?, intent: text.to_owned() },
                    1 => StoredEventKind::Recorded(serde_json::from_str(text)?),
                    _ => StoredEventKind::Ended(serde_json::from_str(text)?),
                };
                page.push(StoredEvent { at: sql::time(row.get(0)?), run: sql::run_id(row, 1)?, what });
                Ok(bytes < sql::PAGE_BYTES)
            })?;
            Ok(page)
        })
        .await
    }
}
