//! Finding what has changed since work was done: its agents, and the files that it drew on.

use std::collections::HashMap;

use convoke_actors::Agent;
use convoke_domain::{Fingerprint, Identity, RunId};
use convoke_loom::{Draft, Reading};
use futures::future::BoxFuture;

use super::Core;
use crate::Error;

const VERSIONS_REMEMBERED: usize = 10_000;

impl Core {
    /// Refuses to let `agent` go on with the run or batch `id`, if replies in it came from agents that differ from
    /// those that would give the rest.
    pub(crate) async fn require_same_agents(&self, id: &RunId, agent: &Agent) -> Result<(), Error> {
        let reachable = self.runtime.reachable(agent).await?;
        let mut changes = Vec::new();
        for (then, is_root) in self.loom().identities_with_replies(id.clone()).await? {
            let delegate = || reachable.iter().skip(1).find(|delegate| delegate.id() == then.agent);
            let Some(now) = (if is_root { Some(agent) } else { delegate() }) else { continue };
            changes.extend(comparable(now.identity().1, &then, is_root).changes_since(&then));
        }
        changes.sort();
        changes.dedup();
        if changes.is_empty() { Ok(()) } else { Err(Error::AgentChanged { id: id.clone(), changes }) }
    }

    /// Tells `draft` which of the sources that its batch's rows drew on are no longer as they were.
    pub(crate) fn find_changed_sources<'a>(&'a self, draft: &'a Draft) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let (mut versions, mut last) = (HashMap::new(), None);
            loop {
                let page = draft.readings(last.as_ref()).await?;
                let Some(end) = page.last().cloned() else { return Ok(()) };
                last = Some(end);
                if versions.len() > VERSIONS_REMEMBERED {
                    versions.clear();
                }
                let mut changed = Vec::new();
                for reading in page {
                    let key = Fingerprint::of(&reading.source);
                    let now = match versions.get(&key) {
                        Some(now) => *now,
                        None => self.runtime.sources.version(&reading.source).await,
                    };
                    versions.insert(key, now);
                    changed.extend((now != reading.version).then_some(Reading { version: now, ..reading }));
                }
                draft.outdate(changed).await?;
            }
        })
    }
}

/// `now`, with the parts of `then` that an unchanged agent may differ in: an entity keeps the context that it began
/// with, and a parent may give its child fewer tools.
fn comparable(now: &Identity, then: &Identity, is_root: bool) -> Identity {
    let mut now = Identity { context: then.context.clone(), ..now.clone() };
    if !is_root {
        (now.tools, now.commands) = (then.tools.clone(), then.commands.clone());
        if let Some((now, then)) = now.backends.as_mut().zip(then.backends.as_ref()) {
            now.refuses_changes = then.refuses_changes;
        }
    }
    now
}
