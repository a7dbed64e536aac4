//! What the store's queries are run on.
//!
//! A query is written once, in SQL that both engines take as it is, with parameters `$1`, `$2` and SQLite's values.
//! It has no other `$`. `a CROSS JOIN b WHERE …` is a join whose order SQLite keeps. What does differ is in [`Dialect`].

use std::{cell::RefCell, collections::HashSet, fmt::Display, sync::Arc};

use convoke_domain::Fingerprint;
use rusqlite::{
    CachedStatement,
    types::{FromSql, Value, ValueRef},
};

pub(crate) use crate::params::{Params, params, row};
#[cfg(feature = "postgres")]
use crate::postgres::Session;
use crate::{
    Shared,
    dialect::{self, Dialect},
    error::Fault,
    sqlite,
};

#[derive(Debug)]
pub(crate) enum Engine {
    Sqlite(rusqlite::Connection),
    #[cfg(feature = "postgres")]
    Postgres(Box<Session>),
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub engine: Engine,
    pub shared: Arc<Shared>,
    /// The identities that this transaction has already stored or found.
    pub identities: RefCell<HashSet<Fingerprint>>,
    /// The work that this transaction has taken or released, and whether the process held it before.
    pub claim_changes: RefCell<Vec<(String, bool)>>,
}

/// A write to be [sent](Connection::send) many times.
pub(crate) enum Statement<'a> {
    Sqlite(CachedStatement<'a>),
    #[cfg(feature = "postgres")]
    Postgres(&'a Session, &'a str),
}

pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Fetched(&'a [Value]),
}

impl Connection {
    pub(crate) fn new(engine: Engine, shared: Arc<Shared>) -> Self {
        Self { engine, shared, identities: RefCell::default(), claim_changes: RefCell::default() }
    }

    pub(crate) fn dialect(&self) -> &'static Dialect {
        match &self.engine {
            Engine::Sqlite(_) => &dialect::SQLITE,
            #[cfg(feature = "postgres")]
            Engine::Postgres(_) => &dialect::POSTGRES,
        }
    }

    /// Does `work` as one transaction.
    pub(crate) fn transact(
        &self,
        writes: bool,
        mut work: impl FnMut() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let attempt = || {
            self.identities.borrow_mut().clear();
            self.undo_claim_changes();
            work()
        };
        let committed = match &self.engine {
            Engine::Sqlite(connection) => sqlite::transact(connection, writes, attempt),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.transact(writes, attempt),
        };
        self.end_claim_changes(committed.is_ok());
        committed
    }

    /// Keeps other writers that lock the same `key` waiting until this transaction ends. A write that
    /// depends on a read does this first. SQLite has one writer at a time as it is.
    pub(crate) fn lock(&self, key: impl Display) -> Result<(), Fault> {
        match &self.engine {
            Engine::Sqlite(_) => Ok(()),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.lock(&key.to_string()),
        }
    }

    /// Blocks every other writer until this transaction ends.
    pub(crate) fn exclude_others(&self) -> Result<(), Fault> {
        match &self.engine {
            Engine::Sqlite(_) => Ok(()),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.exclude_others(),
        }
    }

    /// A number that changes on each reconnection, which loses the temporary tables.
    pub(crate) fn generation(&self) -> i64 {
        match &self.engine {
            Engine::Sqlite(_) => 0,
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.generation(),
        }
    }

    /// The time now, and later than any that this process has been given before.
    pub(crate) fn stamp(&self) -> i64 {
        self.shared.clock.stamp()
    }

    pub(crate) fn prepare<'a>(&'a self, sql: &'a str) -> Result<Statement<'a>, Fault> {
        match &self.engine {
            Engine::Sqlite(connection) => Ok(Statement::Sqlite(sqlite::prepare(connection, sql)?)),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => Ok(Statement::Postgres(session, sql)),
        }
    }

    /// A write that is not waited for. If it fails, so does the transaction.
    pub(crate) fn send(&self, sql: &str, params: Params<'_>) -> Result<(), Fault> {
        self.prepare(sql)?.send(params)
    }

    /// Sends `rows` into `table`, which may list its columns, with `ending` after the values.
    pub(crate) fn insert_all<'a, const N: usize>(
        &self,
        table: &str,
        rows: impl Iterator<Item = [ValueRef<'a>; N]>,
        ending: &str,
    ) -> Result<(), Fault> {
        let (values, most) = (Vec::from_iter(rows.flatten()), self.dialect().rows_per_insert);
        let (whole, rest) = values.split_at(values.len() - values.len() % (N * most));
        for (values, count) in [(whole, most), (rest, 1)].into_iter().filter(|(values, _)| !values.is_empty())
        {
            let row = |row: usize| {
                Vec::from_iter((1..=N).map(|column| format!("${}", row * N + column))).join(", ")
            };
            let sql = format!(
                "INSERT INTO {table} VALUES ({}) {ending}",
                Vec::from_iter((0..count).map(row)).join("), (")
            );
            let mut insert = self.prepare(&sql)?;
            values.chunks(N * count).try_for_each(|values| insert.send(values))?;
        }
        Ok(())
    }

    /// A write, and how many rows it changed.
    pub(crate) fn execute(&self, sql: &str, params: Params<'_>) -> Result<usize, Fault> {
        match &self.engine {
            Engine::Sqlite(connection) => sqlite::execute(&mut sqlite::prepare(connection, sql)?, params),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.link()?.execute(sql, params),
        }
    }

    /// Visits rows for as long as `visit` returns true, in bounded memory.
    pub(crate) fn scan(
        &self,
        sql: &str,
        params: Params<'_>,
        visit: impl FnMut(&Row<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        match &self.engine {
            Engine::Sqlite(connection) => sqlite::scan(connection, sql, params, visit),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.link()?.scan(sql, params, visit),
        }
    }

    /// The same, for a query whose rows are all wanted at once.
    fn fetch(
        &self,
        sql: &str,
        params: Params<'_>,
        visit: impl FnMut(&Row<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        match &self.engine {
            Engine::Sqlite(connection) => sqlite::scan(connection, sql, params, visit),
            #[cfg(feature = "postgres")]
            Engine::Postgres(session) => session.link()?.fetch(sql, params, visit),
        }
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        mut read: impl FnMut(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        self.fetch(sql, params, |row| {
            all.push(read(row)?);
            Ok(true)
        })?;
        Ok(all)
    }

    /// For a query that has one row at most.
    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        mut read: impl FnMut(&Row<'_>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let mut one = None;
        self.fetch(sql, params, |row| {
            one = Some(read(row)?);
            Ok(false)
        })?;
        Ok(one)
    }

    /// The first column of the one row, unless there is none or it is null.
    pub(crate) fn value<T: FromSql>(&self, sql: &str, params: Params<'_>) -> Result<Option<T>, Fault> {
        Ok(self.one(sql, params, |row| row.get(0))?.flatten())
    }

    pub(crate) fn exists(&self, sql: &str, params: Params<'_>) -> Result<bool, Fault> {
        Ok(self.one(sql, params, |_| Ok(()))?.is_some())
    }
}

impl Statement<'_> {
    pub(crate) fn send(&mut self, params: Params<'_>) -> Result<(), Fault> {
        match self {
            Self::Sqlite(statement) => sqlite::execute(statement, params).map(drop),
            #[cfg(feature = "postgres")]
            Self::Postgres(session, sql) => session.link()?.send(sql, params),
        }
    }
}

impl Row<'_> {
    pub(crate) fn value(&self, column: usize) -> Result<ValueRef<'_>, Fault> {
        match self {
            Self::Sqlite(row) => Ok(row.get_ref(column)?),
            Self::Fetched(values) => {
                Ok(values.get(column).ok_or(rusqlite::Error::InvalidColumnIndex(column))?.into())
            }
        }
    }

    pub(crate) fn get<T: FromSql>(&self, column: usize) -> Result<T, Fault> {
        T::column_result(self.value(column)?).map_err(|error| Fault::Damaged(error.to_string()))
    }
}
