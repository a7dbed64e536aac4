//! The step that asks about each group of rows, once all its rows have come.

use convoke_domain::{Outcome, Reason, RunResult, Status};
use convoke_rows::{Expression, JinjaError};
use convoke_supervisor::BatchStop;
use tokio::sync::mpsc::{Receiver, Sender};

use super::{
    Flow,
    queue::{Entry, Queue},
    rounds::Groups,
    send,
};
use crate::{Error, Grouping, Row};

/// The rows that came without an answer.
#[derive(Default)]
struct Missing {
    failed: u64,
    /// Those that may yet get one: pending, waiting or cancelled.
    unfinished: u64,
}

impl Flow {
    pub(super) async fn group(
        &self,
        at: usize,
        grouping: &Grouping,
        mut rows: Receiver<Row>,
        out: Sender<Row>,
    ) -> Result<(), Error> {
        let keys = grouping.keys.iter().map(|(name, key)| Ok((name.as_str(), Expression::new(key)?)));
        let keys = keys.collect::<Result<Vec<_>, JinjaError>>()?;
        let mut groups = Groups::new(self, at, grouping)?;
        let ((mut stopped, mut reader), mut missing) = (Queue::new()?, Missing::default());
        while let Some(row) = rows.recv().await {
            let row = match row.step.is_none().then(|| row.input.select(&keys)) {
                None => row,
                Some(_) if row.input.is_total() => {
                    self.row(row.input, Some(at), Outcome::open(Status::Skipped))
                }
                Some(Err(why)) => self.reject(at, row.input, why)?,
                Some(Ok(keys)) => {
                    groups.add(&keys, &row.input)?;
                    continue;
                }
            };
            missing.count(&row.run);
            stopped.push(&Entry::Passing(Box::new(row)))?;
        }
        stopped.release()?;
        drop(stopped);
        if self.may_go_without(at, &missing) {
            groups.answer().await?;
        }
        groups.send(&out).await?;
        while let Some(Entry::Passing(row)) = reader.next().await.transpose()? {
            send(&out, *row).await;
        }
        Ok(())
    }

    fn may_go_without(&self, at: usize, &Missing { failed, unfinished }: &Missing) -> bool {
        let state = &mut *self.state.lock();
        // A budget that ran out truncates rows that are no failures.
        let was_stopped = failed > 0 && state.stopped.is_some();
        if unfinished > 0 || was_stopped || state.is_partial || state.broken.is_some() {
            return false;
        }
        if failed > self.options.allow_failed {
            state.stopped = Some(BatchStop::MissingRows { step: self.column(at).to_owned(), rows: failed });
        }
        failed <= self.options.allow_failed
    }
}

impl Missing {
    fn count(&mut self, run: &RunResult) {
        match run.status {
            Status::Skipped => {}
            Status::Failed | Status::Truncated if run.reason != Some(Reason::Cancelled) => self.failed += 1,
            _ => self.unfinished += 1,
        }
    }
}
