//! The fragments of SQL that differ between the engines. A query that needs one takes it from
//! [`Connection::dialect`](crate::connection::Connection::dialect).

/// One engine's spelling of each fragment.
pub(crate) struct Dialect {
    /// The column type for bytes.
    pub blob: &'static str,
    /// Of a row of `batches`: how many rows its stored tally counts as terminated.
    pub tally_terminated: &'static str,
    /// The table `submissions`, for a query about the open ones.
    pub open_submissions: &'static str,
    /// How many rows one `INSERT` best carries.
    pub rows_per_insert: usize,
}

pub(crate) const SQLITE: Dialect = Dialect {
    blob: "BLOB",
    tally_terminated: "(tally ->> 'terminated')",
    // Without the hint, its planner scans the whole table.
    open_submissions: "submissions INDEXED BY open_submissions",
    rows_per_insert: 1,
};

pub(crate) const POSTGRES: Dialect = Dialect {
    blob: "BYTEA",
    tally_terminated: "(tally::json ->> 'terminated')::bigint",
    open_submissions: "submissions",
    rows_per_insert: 128,
};
