//! Giving a batch its rows while it is under way.

use convoke_loom::StagedRow;
use tokio::sync::watch;

use super::{BatchPlan, plan::Chunk};
use crate::Error;

/// How many rows a batch has been given.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Inflow {
    pub rows: u64,
    /// Those that had an answer already.
    pub reused: u64,
}

/// Adds rows to a batch that was [opened](super::BatchBuilder::open). The batch can't end until this is dropped.
#[derive(Debug)]
pub struct BatchFeed {
    pub(super) plan: BatchPlan,
    pub(super) chunk: Chunk,
    pub(super) inflow: watch::Sender<Inflow>,
}

impl BatchFeed {
    /// Stages a row. The batch gets it at the next [`release`](Self::release).
    pub async fn push(&mut self, row: StagedRow) -> Result<(), Error> {
        self.chunk.add(Some(row), &mut self.plan.draft).await
    }

    /// Gives the batch the rows that have been pushed, unless that would repeat side effects. Add none after an error.
    pub async fn release(&mut self) -> Result<(), Error> {
        self.chunk.flush(&mut self.plan.draft).await?;
        let Inflow { rows, reused } = *self.inflow.borrow();
        if self.chunk.rows == rows {
            return Ok(());
        }
        self.plan.forecast = self.plan.draft.match_more().await?;
        self.plan.check_side_effects()?;
        self.plan.draft.enter_more().await?;
        self.inflow.send_replace(Inflow { rows: self.chunk.rows, reused: reused + self.plan.reused() });
        Ok(())
    }
}
