//! Why a file can't be reached.

use std::io;

use super::MAX_EDITED_BYTES;

/// Worded for the model. Each path is as a model would write it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("`{path}` is outside the allowed directories, which are: {allowed}")]
    Outside { path: String, allowed: String },
    #[error(
        "`{0}` is off limits: tools never show or write `.env` files, credentials or convoke's own records"
    )]
    Secret(String),
    #[error("`{0}` is a hard link, in a tree too large to rule out that it is a link to a secret")]
    UncheckedLink(String),
    #[error("`{path}` does not exist; {hint}")]
    Missing { path: String, hint: String },
    #[error("`{0}` is a directory; list it with `ls`, or name a file in it")]
    Directory(String),
    #[error("`{0}` is a pipe, socket or device, and only regular files can be read")]
    Special(String),
    #[error("`{0}` is binary, or is UTF-16 text, which can be read but not changed")]
    Binary(String),
    #[error("that is too long to be a path")]
    TooLong,
    #[error("can't read `{0}`: {1}")]
    Io(String, io::Error),
    #[error(
        "`{0}` is protected: tools never write `.env`, convoke's config, the scripts of tools that lack `confine = true`, or git's files and hooks; ask the user to"
    )]
    Protected(String),
    #[error("`{0}` is read-only; ask the user to make it writable")]
    ReadOnly(String),
    #[error("`{0}` is not UTF-8, so changing it here would damage it")]
    NotUtf8(String),
    #[error("`{}` is, or would be, over {} MiB, which is too large to edit", .0, MAX_EDITED_BYTES >> 20)]
    TooLarge(String),
    #[error("can't write `{0}`: {1}")]
    Unwritten(String, io::Error),
}
