//! Going on with a service's batch under an agent that has changed since it was entered.

use std::sync::Arc;

use convoke_domain::{BatchId, Fingerprint, Identity};
use serde_json::Value;

use crate::{Loom, Pending, connection::params, journal};

/// The definition of a row that was worked on under two. No batch has it, so the row's answer is never lent.
const MIXED: [u8; 16] = [0; 16];
const UNFINISHED: &str = "(SELECT o.run FROM batch_order o LEFT JOIN states ON states.run = o.run
                           WHERE o.batch = $1 AND status IS DISTINCT FROM 'terminated')";

impl Loom {
    /// Notes that the rows of `batch` without an answer go on under `identity` and `definition`.
    pub fn redefine_batch(
        &self,
        batch: BatchId,
        (key, identity): (Fingerprint, Arc<Identity>),
        definition: Value,
    ) -> Pending<()> {
        self.write(move |connection| {
            let (batch, current) = (batch.as_str(), Fingerprint::of(&definition));
            let other = "SELECT 1 FROM batch_rows WHERE batch = $1 AND definition != $2 LIMIT 1";
            if !connection.exists(other, params![batch, current.as_bytes()])? {
                return Ok(());
            }
            journal::put_identity(connection, key, &identity)?;
            journal::put_identity(connection, current, &definition)?;
            let earlier = format!(
                "INSERT INTO earlier_identities SELECT id, max(seq), identity FROM runs JOIN records ON run = id
                 WHERE id IN {UNFINISHED} AND identity != $2 GROUP BY id, identity ON CONFLICT DO NOTHING"
            );
            connection.send(&earlier, params![batch, key.as_bytes()])?;
            let runs = format!("UPDATE runs SET identity = $2 WHERE id IN {UNFINISHED}");
            connection.send(&runs, params![batch, key.as_bytes()])?;
            let blob = connection.dialect().blob;
            let rows = format!(
                "UPDATE batch_rows
                 SET definition = CASE WHEN EXISTS (SELECT 1 FROM records WHERE records.run = batch_rows.run) 
                                       THEN CAST($3 AS {blob}) ELSE $2 END
                 WHERE batch = $1 AND definition != $2 AND run IN {UNFINISHED}"
            );
            connection.send(&rows, params![batch, current.as_bytes(), MIXED])
        })
    }
}
