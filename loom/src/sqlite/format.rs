//! Opening a database as a loom: its settings, its format version, and migrations.

use std::{
    fs, io,
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, TransactionBehavior,
    functions::{Context, FunctionFlags},
};

use crate::error::Fault;

/// Entry `n` takes a loom from format `n` to `n + 1`. A released entry is never edited.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];

/// The format that this version writes. It opens every earlier one.
pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;

/// "CNVK", which tells a loom from any other SQLite file.
const APPLICATION_ID: u32 = 0x434E_564B;
/// How long another process may hold the write lock. Planning a million rows takes seconds.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn open_file(path: &Path) -> Result<Connection, Fault> {
    create_private(path)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Checked first, so that a file that is not ours to change is left untouched.
    let version = version_of(&connection)?;
    if version == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    use_write_ahead_log(&connection)?;
    // NORMAL survives any death of the process, and a power cut corrupts nothing. The `Syncer` syncs commits.
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432",
    )?;
    if version < FORMAT_VERSION {
        migrate(&mut connection)?;
    }
    ready(connection)
}

pub(crate) fn open_in_memory() -> Result<Connection, Fault> {
    let mut connection = Connection::open_in_memory()?;
    migrate(&mut connection)?;
    ready(connection)
}

fn ready(connection: Connection) -> Result<Connection, Fault> {
    connection.set_prepared_statement_cache_capacity(128);
    // SQLite's own knows only ASCII.
    let lower = |call: &mut Context<'_>| Ok(call.get_raw(0).as_str().ok().map(str::to_lowercase));
    connection.create_scalar_function(
        "lower",
        1,
        FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC,
        lower,
    )?;
    Ok(connection)
}

/// A loom holds prompts and what tools read, so only its owner may open it.
fn create_private(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::Error::other("it is a folder, and a loom is a file"));
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if !path.exists() => Err(error),
        _ => Ok(()),
    }
}

/// Writes one page and changes nothing, which shows whether the file can be written.
pub(crate) fn rewrite_header(connection: &Connection) -> Result<(), Fault> {
    Ok(connection.pragma_update(None, "application_id", APPLICATION_ID)?)
}

fn version_of(connection: &Connection) -> Result<u32, Fault> {
    let (application, version, tables): (i64, u32, u32) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    if version > FORMAT_VERSION && application == i64::from(APPLICATION_ID) {
        Err(Fault::Newer(version))
    } else if application != i64::from(APPLICATION_ID) && (tables > 0 || version > 0) {
        Err(Fault::Damaged("it is another program's database".to_owned()))
    } else {
        Ok(version)
    }
}

fn use_write_ahead_log(connection: &Connection) -> Result<(), Fault> {
    let began = Instant::now();
    loop {
        match connection.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(())) {
            // When two processes create a loom together, this fails at once and skips the busy timeout.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            other => return Ok(other?),
        }
    }
}

fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read again under the lock: another process may have got here first.
    for migration in MIGRATIONS.iter().skip(version_of(&transaction)? as usize) {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    Ok(transaction.commit()?)
}
