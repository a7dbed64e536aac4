//! The loom as turns and threads.

use std::sync::Arc;

use convoke_domain::{History, Journal, Record, RunId, Thread, Turn};

use crate::{Convoke, Error};

impl Convoke {
    /// The turns of `run` and of everything below it, in the order that their replies were recorded.
    pub async fn turns(&self, run: &RunId) -> Result<Vec<Turn>, Error> {
        let mut turns = Vec::new();
        for summary in self.tree(run).await? {
            let run = summary.result.run_id;
            turns.extend(
                Journal::turns_of(&self.chain(&run).await?).into_iter().filter(|turn| turn.run == run),
            );
        }
        Turn::sort_as_recorded(&mut turns);
        Ok(turns)
    }

    /// The path from the root to the last turn of `run`, through the turns that spawned it and its
    /// entity's earlier runs.
    pub async fn thread(&self, run: &RunId) -> Result<Thread, Error> {
        let (mut thread, mut first) = self.own_thread(run).await?;
        while let Some((parent, (spawning, ..))) = first.parent().zip(first.place()) {
            let (above, begun_by) = self.own_thread(&parent).await?;
            let path = above.turns.into_iter().filter(|turn| turn.run != parent || turn.sequence <= spawning);
            thread.turns.splice(..0, path);
            first = begun_by;
        }
        Ok(thread)
    }

    /// What the client of `run` sent to come before its intent.
    pub async fn history(&self, run: &RunId) -> Result<Option<Arc<History>>, Error> {
        Ok(self.loom().journal(run.clone()).await?.and_then(|journal| journal.history().cloned()))
    }

    /// Gives turn `turn` of `run`, counted from 1, a reward in place of any that it had.
    pub async fn reward(&self, run: &RunId, turn: u32, value: f64) -> Result<(), Error> {
        if !value.is_finite() {
            return Err(Error::InvalidReward(value));
        }
        self.0.journal_with(run, turn).await?;
        Ok(self.loom().append(run.clone(), vec![Record::Rewarded { turn, value }]).await?)
    }

    /// The part of `run`'s thread that its own model was shown, and the run that this begins in.
    pub(crate) async fn own_thread(&self, run: &RunId) -> Result<(Thread, RunId), Error> {
        let (chain, identity) = (self.chain(run).await?, self.loom().identity_of(run.clone()).await?);
        let (Some(first), Some(last), Some(identity)) = (chain.first(), chain.last(), identity) else {
            return Err(Error::UnknownRun(run.clone()));
        };
        Ok((Thread::new(run.clone(), last.status, identity, Journal::turns_of(&chain)), first.run.clone()))
    }

    /// The journals of the runs that `run` continues, oldest first, and then its own.
    async fn chain(&self, run: &RunId) -> Result<Vec<Journal>, Error> {
        let (mut chain, mut next) = (Vec::new(), Some(run.clone()));
        while let Some(run) = next.take()
            && let Some(journal) = self.loom().journal(run).await?
        {
            next.clone_from(&journal.follows);
            chain.push(journal);
        }
        chain.reverse();
        Ok(chain)
    }
}
