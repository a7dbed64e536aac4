//! A conversation's past, told again.

use std::{collections::HashMap, iter};

use convoke_domain::{RunId, Turn};

use super::{ChatUpdate, Dialogue, projection::Projection};
use crate::Error;

/// Older intents than these are not told again.
const MAX_INTENTS: u32 = 10_000;

impl Dialogue {
    /// The runs of its conversation so far, oldest first.
    pub async fn past(&self) -> Result<Vec<RunId>, Error> {
        Ok(self
            .convoke()
            .loom()
            .conversation_runs(self.agent.id().into(), self.name.clone(), MAX_INTENTS)
            .await?)
    }

    /// Those runs as they were told at the time, but without their children's work.
    pub async fn history(&self) -> Result<Vec<ChatUpdate>, Error> {
        let convoke = self.convoke();
        let mut turns: HashMap<RunId, Vec<Turn>> = HashMap::new();
        let mut told = Vec::new();
        // Newest first, since a run's thread also has the turns of those that it follows.
        for run in self.past().await?.into_iter().rev() {
            if !turns.contains_key(&run) {
                turns.clear();
                for turn in convoke.thread(&run).await?.turns {
                    turns.entry(turn.run.clone()).or_default().push(turn);
                }
            }
            let Some(summary) = convoke.loom().run(run.clone()).await? else { continue };
            let mut projection = Projection::new(convoke);
            turns.remove(&run).iter().flatten().for_each(|turn| projection.recount(turn));
            projection.conclude(Some(&summary.result));
            let asked = ChatUpdate::Asked(convoke.redact(&summary.intent).into_owned());
            told.push(iter::once(asked).chain(iter::from_fn(|| projection.next())).collect::<Vec<_>>());
        }
        Ok(told.into_iter().rev().flatten().collect())
    }
}
