//! Why a file can't be given to a model.

use std::io;

use convoke_domain::{Attachment, saved::NotText, text::one_line};

use crate::MAX_TEXT_BYTES;

const MAX_NAME_SHOWN: usize = 400;

/// A file that can't be given to a model.
#[derive(Debug, thiserror::Error)]
#[error("`{}` {problem}", one_line(name, MAX_NAME_SHOWN))]
#[non_exhaustive]
pub struct DocumentError {
    /// Its path or name, as it was given.
    pub name: String,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The system would not give its bytes.
    #[error("can't be read: {0}")]
    Unreadable(io::Error),
    /// It is a folder, a pipe or a device.
    #[error("is not a regular file")]
    NotAFile,
    /// It has no bytes.
    #[error("is empty")]
    Empty,
    /// It is over [`Attachment::MAX_BYTES`].
    #[error("is larger than the limit of {} MiB", Attachment::MAX_BYTES >> 20)]
    TooLarge,
    /// Its text, or what must be unpacked to find that, is over a limit.
    #[error("holds more than the limit of {} MiB of text, or unpacks to far more than its size", MAX_TEXT_BYTES >> 20)]
    TooMuchText,
    /// It is not whole, or not what its name says.
    #[error("is damaged or cut short, or is not what its name says")]
    Damaged,
    /// It needs a password.
    #[error("is encrypted; save a copy without its password")]
    Encrypted,
    /// Text was wanted, and it has none.
    #[error("has no text; if it is a scan, attach it as an image or a PDF")]
    NoText,
    /// It is an image in a format that models don't take.
    #[error("is an image that models don't take; convert it to PNG or JPEG")]
    OtherImage,
    /// It is text in another encoding.
    #[error("can't be read: {0}")]
    NotUtf8(NotText),
    /// It is binary, and of no known format.
    #[error("is not text, an image, a PDF or a Word file")]
    Unknown,
    /// It holds credentials, or is the loom.
    #[error("holds secrets, so no model is given it")]
    Secret,
}

impl Problem {
    /// This problem, of the file `name`.
    pub fn of(self, name: &str) -> DocumentError {
        DocumentError { name: name.to_owned(), problem: self }
    }
}

impl From<DocumentError> for Attachment {
    /// One that fails its run with this error.
    fn from(error: DocumentError) -> Self {
        Self::unreadable(one_line(&error.name, MAX_NAME_SHOWN), &error)
    }
}
