//! Threads on their way out of the loom, one at a time and redacted.

use std::collections::VecDeque;

use convoke_domain::{BatchId, RunId, Status, chat};
use serde_json::{Value, json};

use crate::{Convoke, Error};

/// The threads of a run and its children, or of a batch's rows and theirs.
#[derive(Debug)]
#[must_use = "nothing is read until `next` is called"]
pub struct Export {
    convoke: Convoke,
    /// The batch, and the position of its first row that is not yet in `tops`.
    batch: Option<(BatchId, u64)>,
    tops: VecDeque<RunId>,
    /// What is left of the current tree.
    children: VecDeque<RunId>,
    is_chat: bool,
    only_terminated: bool,
}

impl Convoke {
    /// The thread of `run`, and then each child's. A child's holds only its entity's own turns, the
    /// first of which names the turn that spawned it.
    pub fn export(&self, run: &RunId) -> Export {
        Export::new(self, None, [run.clone()].into())
    }

    /// The same for every row of `batch`, in the order of its input.
    pub fn export_batch(&self, batch: &BatchId) -> Export {
        Export::new(self, Some((batch.clone(), 0)), VecDeque::new())
    }
}

impl Export {
    fn new(convoke: &Convoke, batch: Option<(BatchId, u64)>, tops: VecDeque<RunId>) -> Self {
        let children = VecDeque::new();
        Self { convoke: convoke.clone(), batch, tops, children, is_chat: false, only_terminated: false }
    }

    /// Gives each entity's thread as the `messages` and `tools` that fine-tuning takes, leaving out
    /// the last replies if they were cut short or refused, and a thread that then has none.
    pub fn chat(self) -> Self {
        Self { is_chat: true, ..self }
    }

    /// Leaves out the runs that did not terminate.
    pub fn only_terminated(self) -> Self {
        Self { only_terminated: true, ..self }
    }

    /// The next thread, without secrets, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Value>, Error> {
        while let Some((run, is_top)) = self.next_run().await? {
            let thread = match is_top && !self.is_chat {
                true => self.convoke.thread(&run).await?,
                false => self.convoke.own_thread(&run).await?.0,
            };
            if self.only_terminated && thread.status != Status::Terminated {
                continue;
            }
            let Some(mut line) = (if self.is_chat { chat::example(&thread) } else { Some(json!(thread)) })
            else {
                continue;
            };
            self.convoke.redactor().redact_json(&mut line);
            return Ok(Some(line));
        }
        Ok(None)
    }

    async fn next_run(&mut self) -> Result<Option<(RunId, bool)>, Error> {
        if let Some(child) = self.children.pop_front() {
            return Ok(Some((child, false)));
        }
        while let Some((batch, position)) = self.batch.as_mut().filter(|_| self.tops.is_empty()) {
            let page = self.convoke.loom().row_results(batch.clone(), *position..u64::MAX).await?;
            if page.is_empty() {
                break;
            }
            *position += page.len() as u64;
            self.tops
                .extend(page.into_iter().filter(|row| row.status != Status::Skipped).map(|row| row.run_id));
        }
        let Some(mut top) = self.tops.pop_front() else { return Ok(None) };
        let mut tree = self.convoke.tree(&top).await?;
        // A reused answer's turns are in the run that paid for it, unless that has been pruned.
        if let Some(paid) = tree.first().and_then(|row| row.result.reused_from.clone())
            && let original = self.convoke.tree(&paid).await?
            && !original.is_empty()
        {
            (top, tree) = (paid, original);
        }
        self.children.extend(tree.into_iter().skip(1).map(|child| child.result.run_id));
        Ok(Some((top, true)))
    }
}
