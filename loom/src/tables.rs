//! The table that a service's batch was made from, and the results of a service's pipeline.

use std::sync::Arc;

use convoke_domain::RunId;

use crate::{
    Loom, LoomError, Pending,
    connection::{Connection, params},
    error::Fault,
    sql,
};

const INPUT: i64 = -1;
const PUT: &str = "INSERT INTO batch_tables VALUES ($1, $2, $3) ON CONFLICT (batch, part) DO UPDATE SET body = excluded.body";

impl Loom {
    /// The file that `batch` was submitted with.
    pub async fn table(&self, batch: RunId) -> Result<Option<Arc<[u8]>>, LoomError> {
        let one = "SELECT body FROM batch_tables WHERE batch = $1 AND part = $2";
        let table =
            self.read(move |connection| connection.value::<Vec<u8>>(one, params![batch.as_str(), INPUT]));
        Ok(table.await?.map(Arc::from))
    }

    /// Makes `rows` the results of the pipeline `batch` from the index `from` on.
    pub fn put_results(&self, batch: RunId, from: u64, rows: Vec<Vec<u8>>) -> Pending<()> {
        self.write(move |connection| {
            let (batch, from) = (batch.as_str(), sql::signed(from));
            connection
                .send("DELETE FROM batch_tables WHERE batch = $1 AND part >= $2", params![batch, from])?;
            (from..)
                .zip(&rows)
                .try_for_each(|(part, row)| connection.send(PUT, params![batch, part, row.as_slice()]))
        })
    }

    /// A page of those results.
    pub fn results(&self, batch: RunId, from: u64) -> Pending<Vec<Vec<u8>>> {
        let page = "SELECT body FROM batch_tables WHERE batch = $1 AND part >= $2 ORDER BY part LIMIT 64";
        self.read(move |connection| {
            connection.all(page, params![batch.as_str(), sql::signed(from)], |row| row.get(0))
        })
    }
}

pub(crate) fn put_input(connection: &Connection, batch: &RunId, table: &[u8]) -> Result<(), Fault> {
    connection.send(PUT, params![batch.as_str(), INPUT, table])
}
