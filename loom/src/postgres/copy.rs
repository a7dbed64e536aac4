//! Copying a loom from a file into PostgreSQL.

use std::{path::Path, pin::pin, sync::Arc, time::Duration};

use rusqlite::ErrorCode;
use tokio_postgres::binary_copy::BinaryCopyInWriter;

use super::{link::Link, values::Datum};
use crate::{
    Copied, Loom, LoomError,
    connection::{Connection, Engine, params},
    error::Fault,
    sqlite::format,
};

struct Source {
    connection: rusqlite::Connection,
    name: Arc<str>,
    /// Each table, and its columns.
    tables: Vec<(String, String)>,
}

impl Loom {
    /// Copies everything in the loom at `source` into this one, which must be an empty one on PostgreSQL,
    /// in one transaction. It is refused while any process has `source` open.
    pub async fn copy_from(&self, source: &Path) -> Result<Copied, LoomError> {
        let (path, name): (_, Arc<str>) = (source.to_owned(), source.display().to_string().into());
        let mut source = None;
        self.write(move |connection| {
            let Engine::Postgres(session) = &connection.engine else {
                return Err(refusal("a loom can be copied only into PostgreSQL"));
            };
            let source = match &mut source {
                Some(source) => source,
                None => {
                    source.insert(Source::open(&path, &name).map_err(|fault| Fault::Told(fault.at(&name)))?)
                }
            };
            // The transaction is idle for long stretches while the source is read.
            session.link()?.command("SET LOCAL idle_in_transaction_session_timeout = '120s'")?;
            connection.exclude_others()?;
            for (table, _) in &source.tables {
                if connection.exists(&format!("SELECT 1 FROM {table} LIMIT 1"), params![])? {
                    let target = &connection.shared.name;
                    return Err(refusal(format!("{target} holds work already; give an empty database")));
                }
            }
            for (table, columns) in &source.tables {
                source.copy(&*session.link()?, table, columns)?;
            }
            finish(connection)
        })
        .await
    }
}

fn refusal(cause: impl Into<String>) -> Fault {
    Fault::Told(LoomError::NotCopied { cause: cause.into() })
}

impl Source {
    fn open(path: &Path, name: &Arc<str>) -> Result<Self, Fault> {
        if !path.is_file() {
            return Err(refusal(format!("there is no loom at {name}")));
        }
        let connection = format::open_file(path)?;
        // Every connection shares a lock on the file, so this fails if there is another, and keeps others out.
        connection.busy_timeout(Duration::ZERO)?;
        match connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                return Err(refusal(format!("{name} is in use; stop whatever has it open")));
            }
            locked => locked?,
        }
        // A conversation's runs are in the order of their rowids.
        let tables = connection
            .prepare(
                "SELECT t.name, group_concat(c.name, ', ') || iif(t.name = 'runs', ', rowid', '')
                 FROM sqlite_schema t, pragma_table_info(t.name) c
                 WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' GROUP BY t.name",
            )?
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        Ok(Self { connection, name: Arc::clone(name), tables })
    }

    fn copy(&self, link: &Link, table: &str, columns: &str) -> Result<(), Fault> {
        let unreadable = |error| Fault::Told(Fault::Sqlite(error).at(&self.name));
        let select = format!("SELECT {columns} FROM {table}");
        let types =
            Vec::from_iter(link.prepare(&select)?.columns().iter().map(|column| column.type_().clone()));
        let copy = link.prepare(&format!("COPY {table} ({columns}) FROM STDIN BINARY"))?;
        let mut select = self.connection.prepare(&select).map_err(unreadable)?;
        let mut rows = select.query([]).map_err(unreadable)?;
        link.wait(async {
            let mut writer = pin!(BinaryCopyInWriter::new(link.client.copy_in(&copy).await?, &types));
            while let Some(row) = rows.next().map_err(unreadable)? {
                let data = (0..types.len()).map(|column| Datum::of(row.get_ref(column).map_err(unreadable)?));
                writer.as_mut().write_raw(data.collect::<Result<Vec<_>, _>>()?).await?;
            }
            Ok(writer.finish().await.map(drop)?)
        })
    }
}

fn finish(connection: &Connection) -> Result<Copied, Fault> {
    for (table, column) in [("records", "seq"), ("runs", "rowid")] {
        let resume = format!(
            "SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"
        );
        connection.send(&resume, params![])?;
    }
    connection.send("ANALYZE runs, states, records, batch_rows, batch_order", params![])?;
    let count = |rows| {
        let count = connection.value::<i64>(&format!("SELECT count(*) FROM {rows}"), params![])?;
        Ok::<_, Fault>(count.unwrap_or(0) as u64)
    };
    Ok(Copied {
        runs: count("runs WHERE is_top")?,
        batches: count(&format!("batches WHERE {}", crate::sql::IS_LISTED))?,
        records: count("records")?,
    })
}
