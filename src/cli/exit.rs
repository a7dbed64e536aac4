//! How a command ends.

use std::fmt;

use convoke::{ConfigError, Error, LoomError, pipeline};
use miette::{GraphicalReportHandler, GraphicalTheme};

use super::view::screen;

const ONLY_WITH_YES: &str = "Nothing was run. Add --yes to run those rows again.";

/// What every command returns.
pub type Outcome = Result<Exit, Failure>;

/// The process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    WorkLeft = 1,
    /// Something was wrong before any model call.
    Refused = 2,
    Interrupted = 130,
}

impl Exit {
    pub fn done_if(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::WorkLeft }
    }
}

/// An error that ends a command. Any error becomes one with `?`.
#[derive(Debug)]
pub struct Failure {
    message: String,
    exit: Exit,
}

impl Failure {
    /// Something that is wrong before any model call.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), exit: Exit::Refused }
    }

    /// Something that went wrong once work had begun.
    pub fn midway(message: impl fmt::Display) -> Self {
        Self { exit: Exit::WorkLeft, ..Self::new(message) }
    }

    /// What stopped a run or a batch, with how to `go_on` from its records unless they are gone.
    pub fn of_work(error: Error, go_on: impl fmt::Display) -> Self {
        match error {
            Error::Loom(LoomError::Removed { .. }) => Self::midway(error),
            _ => Self::midway(error).and(go_on),
        }
    }

    /// Adds a line, such as how to go on.
    pub fn and(self, advice: impl fmt::Display) -> Self {
        Self { message: format!("{}\n{advice}", self.message), ..self }
    }

    pub fn report(self) -> Exit {
        screen::error(&self.message);
        self.exit
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: &(dyn std::error::Error + 'static) = &error;
        let error = match error.downcast_ref() {
            Some(pipeline::Error::Runtime(error)) => error,
            _ => error,
        };
        let in_config = match error.downcast_ref() {
            Some(Error::AgentChanged { .. }) => {
                return Self::new(error)
                    .and("Undo the change, or add --yes to go on with the agent as it is now.");
            }
            Some(Error::AlreadyRun { can_keep: true, .. } | Error::AlreadyBought { can_keep: true, .. }) => {
                return Self::new(error).and(
                    "Nothing was run. Add --keep to go on with that batch from here, or --yes to run those rows again.",
                );
            }
            Some(Error::CancelledDetached(_)) => {
                return Self::new(error)
                    .and("Nothing was run. To go on with it, run the command once without --detach.");
            }
            Some(Error::AlreadyBought { .. }) => {
                return Self::new(error)
                    .and("Nothing was run. Finish that batch first, or add --yes to run those rows again.");
            }
            Some(Error::AlreadyRun { .. }) => return Self::new(error).and(ONLY_WITH_YES),
            Some(Error::WouldRepeat { changes, .. }) if changes.is_empty() => {
                return Self::new(error).and(ONLY_WITH_YES);
            }
            Some(Error::WouldRepeat { can_keep: false, .. }) => {
                return Self::new(error)
                    .and("Nothing was run. Undo the change, or add --yes to run those rows.");
            }
            Some(Error::WouldRepeat { .. }) => {
                return Self::new(error).and(
                    "Nothing was run. Add --keep to the batch command to keep what those rows did, or --yes to run them again.",
                );
            }
            Some(Error::Config(error)) => Some(error),
            _ => error.downcast_ref(),
        };
        in_config.and_then(with_excerpt).map_or_else(|| Self::new(error), Self::new)
    }
}

/// The message, over the config's line with the fault underlined.
fn with_excerpt(error: &ConfigError) -> Option<String> {
    let mut theme = GraphicalTheme::unicode_nocolor();
    theme.characters.error.clear();
    let mut report = String::new();
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    handler.render_report(&mut report, error).ok()?;
    Some(report.trim().to_owned())
}
