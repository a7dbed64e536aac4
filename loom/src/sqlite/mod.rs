//! The loom in a file, or in memory.

pub(crate) mod format;
pub(crate) mod locks;
pub(crate) mod syncer;

use std::path::{Path, PathBuf};

use rusqlite::{CachedStatement, Connection};

use crate::{
    connection::{Params, Row},
    error::Fault,
};

const PAGES_AT_ONCE: u64 = 2_000;

/// The path of `loom` with `ending` added.
fn beside(loom: &Path, ending: &str) -> PathBuf {
    let mut path = loom.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

pub(crate) fn transact(
    connection: &Connection,
    writes: bool,
    work: impl FnOnce() -> Result<(), Fault>,
) -> Result<(), Fault> {
    let execute = |sql| Ok(connection.prepare_cached(sql)?.execute([]).map(drop)?);
    let committed = execute(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" })
        .and_then(|()| work())
        .and_then(|()| execute("COMMIT"));
    if !connection.is_autocommit() {
        let _ = execute("ROLLBACK");
    }
    committed
}

/// To SQLite `$2` is a name, whose index is its order of first appearance, and `?2` is the second parameter.
pub(crate) fn prepare<'a>(connection: &'a Connection, sql: &str) -> Result<CachedStatement<'a>, Fault> {
    Ok(connection.prepare_cached(&sql.replace('$', "?"))?)
}

fn bind(statement: &mut CachedStatement<'_>, params: Params<'_>) -> Result<(), Fault> {
    let count = statement.parameter_count();
    let used = params.get(..count).ok_or(rusqlite::Error::InvalidParameterCount(params.len(), count))?;
    Ok((1..)
        .zip(used)
        .try_for_each(|(index, value): (usize, _)| statement.raw_bind_parameter(index, *value))?)
}

/// Returns how many rows it changed.
pub(crate) fn execute(statement: &mut CachedStatement<'_>, params: Params<'_>) -> Result<usize, Fault> {
    bind(statement, params)?;
    Ok(statement.raw_execute()?)
}

pub(crate) fn scan(
    connection: &Connection,
    sql: &str,
    params: Params<'_>,
    mut visit: impl FnMut(&Row<'_>) -> Result<bool, Fault>,
) -> Result<(), Fault> {
    let mut statement = prepare(connection, sql)?;
    bind(&mut statement, params)?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()?
        && visit(&Row::Sqlite(row))?
    {}
    Ok(())
}

/// Cuts some free pages off the file, and returns their size.
pub(crate) fn shrink(connection: &Connection) -> Result<u64, Fault> {
    let size = || {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        connection.query_row(sql, [], |row| row.get::<_, i64>(0))
    };
    let before = size()?;
    // It frees one page for each row that is read from it.
    let mut vacuum = connection.prepare(&format!("PRAGMA incremental_vacuum({PAGES_AT_ONCE})"))?;
    vacuum.query_map([], |_| Ok(()))?.collect::<Result<(), _>>()?;
    Ok((before - size()?).max(0) as u64)
}

/// Writes the log back to the file, which only then shrinks.
pub(crate) fn checkpoint(connection: &Connection) -> Result<(), Fault> {
    Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}
