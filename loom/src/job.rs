//! One read or write, as it travels to a connection's thread and its answer travels back.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tokio::sync::oneshot;

use crate::{LoomError, connection::Connection, error::Fault};

/// A job that the loom has been given. Dropping it does not take the job back.
#[derive(Debug)]
#[must_use = "only awaiting this says whether the job succeeded"]
pub struct Pending<T> {
    answer: oneshot::Receiver<Result<T, LoomError>>,
}

impl<T> Future for Pending<T> {
    type Output = Result<T, LoomError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.answer).poll(context).map(|answer| {
            answer.unwrap_or_else(|_| {
                Err(LoomError::Unusable { path: "".into(), cause: "its writer has stopped".into() })
            })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Read,
    Write,
    /// Answered once the commits before it are on disk.
    Sync,
}

pub(crate) trait Job: Send {
    fn kind(&self) -> Kind;
    /// Whether it waits while the disk is full, in a loom that [does](crate::Loom::set_waits_for_room).
    fn is_patient(&self) -> bool;
    /// An error spoils the whole transaction.
    fn run(&mut self, connection: &Connection) -> Result<(), Fault>;
    fn answer(self: Box<Self>, committed: &Result<(), LoomError>);
}

pub(crate) fn new<T: Send + 'static>(
    kind: Kind,
    is_patient: bool,
    work: impl FnMut(&Connection) -> Result<T, Fault> + Send + 'static,
) -> (Box<dyn Job>, Pending<T>) {
    let (answer, pending) = oneshot::channel();
    (Box::new(Closure { kind, is_patient, work, result: None, answer }), Pending { answer: pending })
}

struct Closure<F, T> {
    kind: Kind,
    is_patient: bool,
    work: F,
    result: Option<Result<T, LoomError>>,
    answer: oneshot::Sender<Result<T, LoomError>>,
}

impl<F: FnMut(&Connection) -> Result<T, Fault> + Send, T: Send> Job for Closure<F, T> {
    fn kind(&self) -> Kind {
        self.kind
    }

    fn is_patient(&self) -> bool {
        self.is_patient
    }

    fn run(&mut self, connection: &Connection) -> Result<(), Fault> {
        match (self.work)(connection) {
            Err(fault) if !fault.is_refusal() => return Err(fault),
            result => self.result = Some(result.map_err(|fault| fault.at(&connection.shared.name))),
        }
        Ok(())
    }

    fn answer(self: Box<Self>, committed: &Result<(), LoomError>) {
        if let Some(result) = committed.clone().err().map(Err).or(self.result) {
            // The caller may have stopped waiting.
            let _ = self.answer.send(result);
        }
    }
}
