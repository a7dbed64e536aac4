//! What can go wrong with a loom.

use std::{io, sync::Arc};

use rusqlite::ErrorCode;

use crate::FORMAT_VERSION;

/// The loom could not be read or written. Only a removal loses anything that was recorded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum LoomError {
    #[error("the disk that holds the loom {path} is full; free some space and run the same command again")]
    Full { path: Arc<str> },
    #[error("the loom {path} is read-only; make it and its folder writable, or choose another with --loom")]
    ReadOnly { path: Arc<str> },
    #[error(
        "the loom {path} is damaged or is not a loom ({cause}); it was left as it is. Restore it, or choose \
         another with --loom"
    )]
    Damaged { path: Arc<str>, cause: String },
    #[error(
        "the loom {path} is in format {found}, from a newer version of convoke, and this one reads up to \
         format {FORMAT_VERSION}; upgrade convoke, or choose another loom with --loom"
    )]
    Newer { path: Arc<str>, found: u32 },
    #[error("{work} is already running, in process {process}; wait for it to end, or stop it")]
    Owned { work: String, process: String },
    #[error(
        "batch {batch} still has {jobs}, which starting over would pay for and never collect; go on with it, or \
         cancel it first"
    )]
    InJobs { batch: String, jobs: String },
    #[error(
        "the loom {path} can't be used: {cause}; check its disk and permissions, or choose another with --loom"
    )]
    Unusable { path: Arc<str>, cause: String },
    #[error(
        "the loom's URL can't be used: {cause}. It should be like \
         postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full"
    )]
    Address { cause: String },
    #[error("the loom {path} can't be reached: {cause}; check the server and the URL, and try again")]
    Unreachable { path: Arc<str>, cause: String },
    #[error(
        "this process lost its lease on the loom {path} while it was paused or cut off, and another has \
         taken over its work; it can record nothing more until it is started again"
    )]
    Fenced { path: Arc<str> },
    #[error(
        "the loom {path} was removed or replaced while this process had it open, so nothing more can be \
         recorded; put it back, or start again without what it held"
    )]
    Removed { path: Arc<str> },
    #[error("nothing was copied: {cause}")]
    NotCopied { cause: String },
}

/// A [`LoomError`] that does not yet know its path.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a record can't be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("format {0}")]
    Newer(u32),
    #[error("{work} is owned")]
    Owned { work: String, process: String },
    /// The connection was lost, so whether its transaction committed is unknown.
    #[error("{0}")]
    Lost(String),
    /// A deadlock or a serialization failure. The transaction may succeed if it is run again.
    #[error("{0}")]
    Conflict(String),
    /// The server has no such database or table.
    #[error("{0}")]
    Missing(String),
    #[error("removed")]
    Removed,
    #[error("fenced")]
    Fenced,
    #[error("the connection was lost while a batch's input was being read, so none of it was entered")]
    DraftLost,
    #[error(transparent)]
    Told(LoomError),
}

impl Fault {
    /// Whether a job returned this before it wrote anything, so that its transaction can still commit.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Owned { .. } | Self::DraftLost)
    }

    /// Whether the disk refuses all writes for now, and not just this one.
    pub(crate) fn is_unwritable(&self) -> bool {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, ReadOnly, SystemIoFailure};
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        match self {
            // SQLite reports a spent quota, or a limit on a file's size, as an I/O error.
            Self::Sqlite(error) => matches!(
                error.sqlite_error_code(),
                Some(DiskFull | SystemIoFailure | ReadOnly | CannotOpen | DatabaseBusy)
            ),
            Self::Io(error) => {
                matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem)
            }
            _ => false,
        }
    }

    pub(crate) fn at(self, path: &Arc<str>) -> LoomError {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let (path, cause) = (Arc::clone(path), self.to_string());
        match self {
            Self::Sqlite(
                rusqlite::Error::FromSqlConversionFailure(..)
                | rusqlite::Error::InvalidColumnType(..)
                | rusqlite::Error::IntegralValueOutOfRange(..),
            )
            | Self::Json(_)
            | Self::Damaged(_) => LoomError::Damaged { path, cause },
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => LoomError::Full { path },
                Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => LoomError::ReadOnly { path },
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                    LoomError::Damaged { path, cause }
                }
                _ => LoomError::Unusable { path, cause },
            },
            Self::Io(error) => match error.kind() {
                StorageFull | QuotaExceeded => LoomError::Full { path },
                PermissionDenied | ReadOnlyFilesystem => LoomError::ReadOnly { path },
                _ => LoomError::Unusable { path, cause },
            },
            Self::Newer(found) => LoomError::Newer { path, found },
            Self::Owned { work, process } => LoomError::Owned { work, process },
            Self::Lost(_) | Self::Missing(_) | Self::DraftLost => LoomError::Unreachable { path, cause },
            Self::Conflict(_) => LoomError::Unusable { path, cause },
            Self::Fenced => LoomError::Fenced { path },
            Self::Removed => LoomError::Removed { path },
            Self::Told(error) => error,
        }
    }
}
