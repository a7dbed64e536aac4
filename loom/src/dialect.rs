//! The fragments of SQL that differ between the engines. A query that needs one takes it from
//! [`Connection::dialect`](crate::connection::Connection::dialect).

/// One engine's spelling of each fragment.
pub(crate) struct Dialect {
    /// The column type for bytes.
    pub blob: &'static str,
    /// Of a row of `batches`: how many rows its stored tally counts as terminated.
    pub tally_terminated: &'static str,
    /// A query for a number that changes whenever any process commits.
    pub version: &'static str,
    /// The table `submissions`, for a query about those that are open and not parked.
    pub runnable_submissions: &'static str,
    /// How many rows one `INSERT` best carries.
    pub rows_per_insert: usize,
    /// Whether several processes write at once.
    pub has_concurrent_writers: bool,
}

pub(crate) const SQLITE: Dialect = Dialect {
    blob: "BLOB",
    tally_terminated: "(tally ->> 'terminated')",
    version: "SELECT data_version + total_changes() FROM pragma_data_version",
    // Without the hint, its planner scans the whole table.
    runnable_submissions: "submissions INDEXED BY runnable_submissions",
    rows_per_insert: 1,
    has_concurrent_writers: false,
};

pub(crate) const POSTGRES: Dialect = Dialect {
    blob: "BYTEA",
    tally_terminated: "(tally::json ->> 'terminated')::bigint",
    version: "SELECT sum(number) FROM commits",
    runnable_submissions: "submissions",
    rows_per_insert: 128,
    has_concurrent_writers: true,
};
