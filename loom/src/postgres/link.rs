//! One live connection, for a thread that blocks. Statements are pipelined until an answer is needed.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    error::Error as _,
    fmt, io,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, TryStreamExt, future::BoxFuture};
use rusqlite::types::Value;
use tokio::{runtime::Runtime, task::JoinHandle, time::timeout};
use tokio_postgres::{
    Client, Error, Statement,
    error::{Severity, SqlState},
};

use super::{server::Server, values::Datum};
use crate::{
    Shared,
    connection::{Params, Row},
    error::Fault,
    health::Role,
    sql::PAGE_BYTES,
};

/// Sequential scans are off, so that a plan cached while a table was small stays good once it is large.
/// A process that is paused or cut off loses its transaction, and so its locks, before it loses its lease.
/// Every commit is synced, even where the server's default is not to.
const SETTINGS: &str = "
    SET search_path = convoke; SET client_min_messages = error;
    SET enable_seqscan = off; SET enable_mergejoin = off; SET jit = off;
    SET idle_in_transaction_session_timeout = '8s'; SET lock_timeout = '120s';
    SET tcp_user_timeout = '8s'; SET tcp_keepalives_idle = '4s'; SET tcp_keepalives_interval = '1s';
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";
const MAX_PREPARED: usize = 256;
const MAX_UNANSWERED: usize = 2048;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;
const FIRST_FETCH: usize = 32;
const MAX_FETCH: usize = 1024;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Link {
    pub(super) client: Arc<Client>,
    prepared: RefCell<HashMap<String, Statement>>,
    unanswered: RefCell<Vec<BoxFuture<'static, Result<(), Error>>>>,
    unanswered_bytes: Cell<usize>,
    cursors: Cell<usize>,
    /// How long an answer may take.
    pub(super) time_limit: Duration,
    /// Declared last, so that it is dropped after the client.
    driver: Driver,
}

/// Runs the connection, whenever its thread waits.
struct Driver {
    runtime: Option<Runtime>,
    connection: Option<JoinHandle<Result<(), Error>>>,
    shared: Arc<Shared>,
    role: Role,
}

impl Link {
    pub(super) fn open(server: &Server, shared: &Arc<Shared>, role: Role) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut driver =
            Driver { runtime: Some(runtime), connection: None, shared: Arc::clone(shared), role };
        let connect = async {
            let (client, connection) = server.config.connect(server.tls.clone()).await?;
            let connection = tokio::spawn(connection);
            client.batch_execute(SETTINGS).await?;
            Ok((Arc::new(client), connection))
        };
        let connect = connect.map_err(|error: Error| match error.code() {
            Some(&SqlState::INVALID_CATALOG_NAME) => Fault::Missing(describe(&error)),
            _ => Fault::Lost(describe(&error)),
        });
        let (client, connection) = driver.wait(server.time_limit(), connect)?;
        driver.connection = Some(connection);
        Ok(Self {
            client,
            prepared: RefCell::default(),
            unanswered: RefCell::default(),
            unanswered_bytes: Cell::default(),
            cursors: Cell::default(),
            time_limit: Duration::MAX,
            driver,
        })
    }

    /// Sends statements without parameters, and does not wait.
    pub(super) fn command(&self, sql: impl AsRef<str> + Send + 'static) -> Result<(), Fault> {
        let client = Arc::clone(&self.client);
        self.start(0, async move { client.batch_execute(sql.as_ref()).await }.boxed())
    }

    pub(crate) fn send(&self, sql: &str, params: Params<'_>) -> Result<(), Fault> {
        let (client, statement, data) = (Arc::clone(&self.client), self.prepare(sql)?, Datum::all(params)?);
        let bytes = data.iter().map(Datum::bytes).sum();
        self.start(bytes, async move { client.execute_raw(&statement, data).await.map(drop) }.boxed())
    }

    pub(crate) fn execute(&self, sql: &str, params: Params<'_>) -> Result<usize, Fault> {
        let (statement, data) = (self.prepare(sql)?, Datum::all(params)?);
        Ok(self.wait(self.client.execute_raw(&statement, data).err_into())? as usize)
    }

    /// Gets all of a query's rows, and then visits them.
    pub(crate) fn fetch(
        &self,
        sql: &str,
        params: Params<'_>,
        mut visit: impl FnMut(&Row<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let (statement, data) = (self.prepare(sql)?, Datum::all(params)?);
        let rows = self
            .wait(self.client.query_raw(&statement, data).and_then(TryStreamExt::try_collect).err_into())?;
        visit_each(rows, &mut visit).map(drop)
    }

    /// Visits a query's rows through a cursor, about a page at a time.
    pub(crate) fn scan(
        &self,
        sql: &str,
        params: Params<'_>,
        mut visit: impl FnMut(&Row<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let depth = self.cursors.replace(self.cursors.get() + 1);
        self.send(&format!("DECLARE scan_{depth} NO SCROLL CURSOR FOR {sql}"), params)?;
        let mut wanted = FIRST_FETCH;
        loop {
            let rows = self.wait(
                self.client.query_typed(&format!("FETCH {wanted} FROM scan_{depth}"), &[]).err_into(),
            )?;
            let (is_last, bytes) =
                (rows.len() < wanted, rows.iter().map(|row| row.raw_size_bytes()).sum::<usize>());
            if !visit_each(rows, &mut visit)? || is_last {
                self.cursors.set(depth);
                return self.command(format!("CLOSE scan_{depth}"));
            }
            wanted = (wanted * PAGE_BYTES / bytes.max(1)).clamp(1, MAX_FETCH);
        }
    }

    /// Waits for everything that has been sent.
    pub(super) fn settle(&self) -> Result<(), Fault> {
        self.wait(async { Ok(()) })
    }

    pub(super) fn roll_back(&self) -> Result<(), Fault> {
        self.unanswered.take();
        self.cursors.set(0);
        self.command("ROLLBACK").and_then(|()| self.settle())
    }

    /// Waits for `answer`, which is queued after all that has been sent. The first error is the one returned.
    pub(super) fn wait<T>(&self, answer: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.unanswered_bytes.set(0);
        let unanswered = self.unanswered.take();
        let earlier = async {
            for sent in unanswered {
                sent.await?;
            }
            Ok::<_, Fault>(())
        };
        let both = futures::future::join(earlier, answer).map(|(earlier, answer)| earlier.and(answer));
        self.driver.wait(self.time_limit, both)
    }

    fn start(&self, bytes: usize, mut request: BoxFuture<'static, Result<(), Error>>) -> Result<(), Fault> {
        // The first poll queues it, which fixes its place among the others.
        if let Some(answer) = (&mut request).now_or_never() {
            return self.wait(async { Ok(answer?) });
        }
        self.unanswered.borrow_mut().push(request);
        self.unanswered_bytes.update(|total| total + bytes);
        if self.unanswered.borrow().len() >= MAX_UNANSWERED
            || self.unanswered_bytes.get() >= MAX_UNANSWERED_BYTES
        {
            self.settle()?;
        }
        Ok(())
    }

    pub(super) fn prepare(&self, sql: &str) -> Result<Statement, Fault> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(sql).err_into())?;
        let mut prepared = self.prepared.borrow_mut();
        // Each draft brings statements of its own.
        if prepared.len() >= MAX_PREPARED {
            prepared.clear();
        }
        prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

/// Returns whether `visit` wants more.
fn visit_each(
    rows: Vec<tokio_postgres::Row>,
    visit: &mut impl FnMut(&Row<'_>) -> Result<bool, Fault>,
) -> Result<bool, Fault> {
    for row in rows {
        let values = (0..row.len()).map(|column| row.try_get(column).map(|Datum(value)| value));
        if !visit(&Row::Fetched(&values.collect::<Result<Vec<Value>, _>>()?))? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Driver {
    fn wait<T>(
        &self,
        time_limit: Duration,
        answer: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let lost = |why: &str| Err(Fault::Lost(why.to_owned()));
        let Some(runtime) = &self.runtime else { return lost("the connection is closed") };
        runtime.block_on(async {
            tokio::select! {
                biased;
                answer = timeout(time_limit, answer) => answer.unwrap_or_else(|_| lost("the server does not answer")),
                () = self.shared.health.given_up(self.role) => lost(&self.shared.health.cause()),
            }
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        if let Some(connection) = self.connection.take() {
            // The server logs an error for a connection that is not closed cleanly.
            let _ = runtime.block_on(async { timeout(CLOSE_TIMEOUT, connection).await });
        }
        runtime.shutdown_background();
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}

/// The server's own message, without the details that quote data, or else the driver's with its cause.
pub(super) fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let why = describe(&error);
        let Some(refusal) = error.as_db_error() else {
            let is_lost = error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>());
            return if is_lost { Self::Lost(why) } else { Self::Damaged(why) };
        };
        match refusal.code().clone() {
            _ if refusal.parsed_severity() != Some(Severity::Error) => Self::Lost(why),
            // The server has become a standby, and another of the hosts may be the primary.
            SqlState::READ_ONLY_SQL_TRANSACTION => Self::Lost(why),
            // Out of memory is also what it says when its table of locks is full.
            SqlState::T_R_DEADLOCK_DETECTED
            | SqlState::T_R_SERIALIZATION_FAILURE
            | SqlState::OUT_OF_MEMORY => Self::Conflict(why),
            SqlState::UNDEFINED_TABLE => Self::Missing(why),
            SqlState::DISK_FULL => io::Error::from(io::ErrorKind::StorageFull).into(),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => Self::Damaged(why),
            code if code.code() == "CV001" => Self::Fenced,
            _ => io::Error::other(why).into(),
        }
    }
}
