//! What a pipeline can fail with.

use std::{io, path::PathBuf};

use convoke_rows::{InputError, JinjaError, OutputError};

/// A pipeline could not be started, or could not go on. A row that fails is not an error: that is its status.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, an agent or the loom is at fault.
    #[error(transparent)]
    Runtime(#[from] convoke_supervisor::Error),
    /// The input can't be read, or the template does not fit it.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The results can't be written.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// A template's file can't be used.
    #[error("the template file {} {why}", path.display())]
    TemplateFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// The output would replace a file that the work depends on.
    #[error("{} is {what}; write the results to another file", path.display())]
    OutputIsSource {
        /// The output.
        path: PathBuf,
        /// What that file is, such as "the loom".
        what: &'static str,
    },
    /// The expression that chooses rows to redo is not valid, or does not fit a row.
    #[error("{}{error}", index.map(|index| format!("at the row with index {index}: ")).unwrap_or_default())]
    Redo {
        /// The row, if the fault showed on one.
        index: Option<u64>,
        /// What is wrong.
        error: JinjaError,
    },
    /// The temporary file that holds the rows can't be written or read back.
    #[error("the rows can't be kept in a temporary file: {0}")]
    Spool(#[from] io::Error),
}
