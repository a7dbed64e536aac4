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
    /// The expression that chooses rows to redo compares `status` with the word that summaries use.
    #[error("a row's `status` is never \"done\": one with an answer is \"terminated\"")]
    StatusIsNeverDone,
    /// The expression that chooses rows to redo is not valid, or does not fit a row.
    #[error("{}{error}", index.map(|index| format!("at the row with index {index}: ")).unwrap_or_default())]
    Redo {
        /// The row, if the fault showed on one.
        index: Option<u64>,
        /// What is wrong.
        error: JinjaError,
    },
    /// A step is not valid, or does not fit the rows that reach it.
    #[error("in step {step} of the pipeline `{pipeline}`{}: {why}", line.map(|line| format!(", for the row on line {line}")).unwrap_or_default())]
    Step {
        /// The pipeline's name.
        pipeline: String,
        /// The step's id, or its number from 1.
        step: String,
        /// Where the row began in its file, if the fault showed on one.
        line: Option<u64>,
        /// What is wrong.
        why: String,
    },
    /// The pipeline has no step with this id.
    #[error("the pipeline has no step `{id}`; {advice}")]
    UnknownStep {
        /// As it was given.
        id: String,
        /// The nearest id, or all of them.
        advice: String,
    },
    /// Rows are to be redone, but the last step asks no agent.
    #[error(
        "only an agent's answers can be redone, and the last step asks none; stop at the step whose rows are meant"
    )]
    NothingToRedo,
    /// A row can't be worked on.
    #[error(transparent)]
    Row(#[from] JinjaError),
    /// An error kept some rows from coming out. [`Run::finish`](crate::Run::finish) returns it.
    #[error("an error kept some rows from the results")]
    LostRows,
    /// A redo would leave the rows that a cascade's cheap model answered with no answer.
    #[error(
        "these rows were answered by a cascade, which can't be redone in part; to answer some again with the agent's own model, choose them with --where and write them to another file"
    )]
    RedoOfCascade,
    /// A step can't have a cascade.
    #[error("`{agent}` can't have a cascade: {why}")]
    Cascade {
        /// The id of the step's agent.
        agent: String,
        /// What is in the way.
        why: String,
    },
    /// Answers can't be scored as was asked, for the reason that this gives.
    #[error("answers can't be scored: {0}")]
    Expectation(String),
    /// Two outputs have no row in common.
    #[error("{} and {} have no input row in common; compare outputs of the same rows, with their columns", .0[0].display(), .0[1].display())]
    NothingToCompare([PathBuf; 2]),
    /// The temporary file that holds the rows can't be written or read back.
    #[error("the rows can't be kept in a temporary file: {0}")]
    Spool(#[from] io::Error),
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Spool(error.into())
    }
}
