//! Opening a database as a loom: its format version, and migrations.

use std::io;

use super::link::Link;
use crate::{FORMAT_VERSION, connection::params, error::Fault};

/// Entry `n` takes a loom from format `n` to `n + 1`, as SQLite's does. A released entry is never edited.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] =
    [include_str!("../../migrations/postgres/1.sql"), include_str!("../../migrations/postgres/2.sql")];

pub(super) fn migrate(link: &Link) -> Result<(), Fault> {
    link.command("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtextextended('convoke format', 0))")?;
    let survey = "SELECT current_setting('server_encoding'), count(n.oid) > 0, count(c.oid) > 0,
                         count(*) FILTER (WHERE relname = 'loom_format') > 0
                  FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname = 'convoke'";
    let (mut encoding, mut has_schema, mut has_tables, mut is_loom) = (String::new(), false, false, false);
    link.fetch(survey, params![], |row| {
        (encoding, has_schema, has_tables, is_loom) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
        Ok(false)
    })?;
    if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
        return Err(io::Error::other(format!("its encoding is {encoding}, and a loom needs UTF8")).into());
    } else if has_tables && !is_loom {
        return Err(Fault::Damaged("its schema convoke is another program's".to_owned()));
    }
    // An administrator may have created the schema for a role that lacks the right to.
    if !has_schema {
        link.command("CREATE SCHEMA convoke")?;
    }
    if !is_loom {
        link.command("CREATE TABLE loom_format AS SELECT 0 AS version")?;
    }
    let mut version = 0;
    link.fetch("SELECT version FROM loom_format", params![], |row| {
        version = row.get(0)?;
        Ok(false)
    })?;
    if version > FORMAT_VERSION {
        return Err(Fault::Newer(version));
    }
    for migration in MIGRATIONS.into_iter().skip(version as usize) {
        link.command(migration)?;
        link.command("UPDATE loom_format SET version = version + 1")?;
    }
    link.command("COMMIT")?;
    link.settle()
}
