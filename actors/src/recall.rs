//! Rebuilding an entity's state from the loom.

use std::{sync::Arc, time::Duration};

use convoke_domain::{
    InboxMessage, Memory, MemorySize, Record, RunId, RunResult, Spend, Status, ToolCall, machine::Progress,
};
use convoke_loom::{Loom, LoomError, StoredRun};
use convoke_tools::EntityState;
use serde_json::Value;

use crate::{Agent, Launch};

/// What an entity brings to an intent.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// The run whose history this one continues.
    pub follows: Option<RunId>,
    /// What the entity remembers; `None` when only the loom knows.
    pub memory: Option<Memory>,
    /// What its tools keep for it.
    pub tool_state: EntityState,
    /// The context that its parent gave it, for its medium to hold.
    pub given: Arc<Value>,
}

impl Past {
    /// That of a fresh entity of `agent`.
    pub fn none(agent: &Agent) -> Self {
        Self { memory: Some(Memory::new(agent.context().cloned())), ..Self::default() }
    }

    /// This past if `agent` keeps it for another intent, or else `None`. Its memory is then known.
    pub async fn kept_by(mut self, agent: &Agent, loom: &Loom) -> Result<Option<Self>, LoomError> {
        let Some(latest) = self.follows.clone().filter(|_| agent.memory_size() != MemorySize::Stateless)
        else {
            return Ok(None);
        };
        let memory = match self.memory.take() {
            Some(memory) => memory,
            None => memory_after(loom, latest).await?,
        };
        Ok(agent.memory_size().keeps(&memory).then_some(Self { memory: Some(memory), ..self }))
    }
}

/// Where a run had got to.
#[derive(Debug)]
pub(crate) struct Recalled {
    pub progress: Progress,
    /// Its result, if it is not to go on.
    pub ended: Option<RunResult>,
    pub was_parked: bool,
    pub has_messages: bool,
    pub asked: Option<ToolCall>,
    pub is_cancelled: bool,
    /// How much of its `timeout` it had used when it last parked. One that ended since starts afresh.
    pub worked: Duration,
    /// Whether it failed when it was last tried.
    pub has_failed: bool,
    /// What its tree has been charged, if it has a budget of its own.
    pub charged: Spend,
}

pub(crate) async fn recall(launch: &Launch) -> Result<Recalled, LoomError> {
    let loom = &launch.scope.runtime.loom;
    let stored = loom.load(launch.run.clone()).await?;
    let memory = match (&launch.past.memory, &launch.past.follows) {
        (Some(memory), _) => memory.clone(),
        (None, Some(latest)) => memory_after(loom, latest.clone()).await?,
        (None, None) => first_memory(loom, launch.run.clone()).await?,
    };
    let Some(stored) = stored else {
        let progress = Progress::begin(memory, launch.intent.clone());
        return Ok(Recalled {
            progress,
            ended: None,
            was_parked: false,
            has_messages: false,
            asked: None,
            is_cancelled: false,
            worked: Duration::ZERO,
            has_failed: false,
            charged: Spend::default(),
        });
    };
    let charged = match launch.own_budget().is_unlimited() {
        true => Spend::default(),
        false => loom.charged_to_tree(launch.run.clone()).await?,
    };
    let progress = replay(memory, &stored);
    let StoredRun { result, records, is_cancelled, inbox, asked, .. } = stored;
    let is_running = result.status == Status::Running;
    let worked = records.iter().rev().find_map(|record| match record {
        Record::Worked { ms } if is_running => Some(Duration::from_millis(*ms)),
        _ => None,
    });
    let has_ended = matches!(result.status, Status::Truncated | Status::Failed);
    let keeps_outcome = result.is_terminated() || (has_ended && launch.above.is_waking);
    let is_final =
        (has_ended && is_cancelled) || (keeps_outcome && !inbox.iter().any(InboxMessage::restarts));
    Ok(Recalled {
        progress,
        has_failed: result.status == Status::Failed,
        was_parked: result.waiting.is_some(),
        has_messages: !inbox.is_empty(),
        asked,
        is_cancelled,
        worked: worked.unwrap_or_default(),
        ended: is_final.then_some(result),
        charged,
    })
}

/// What an entity remembers once `latest`, and every run that it follows, is behind it.
async fn memory_after(loom: &Loom, latest: RunId) -> Result<Memory, LoomError> {
    let (checkpoint, since) = loom.since_checkpoint(latest.clone()).await?;
    let mut memory = match checkpoint {
        Some(memory) => memory,
        None => first_memory(loom, since.last().cloned().unwrap_or(latest)).await?,
    };
    for run in since.into_iter().rev() {
        if let Some(stored) = loom.load(run).await? {
            memory = replay(memory, &stored).into_memory();
        }
    }
    Ok(memory)
}

/// The memory that `run`, which follows no other, began with.
async fn first_memory(loom: &Loom, run: RunId) -> Result<Memory, LoomError> {
    Ok(Memory::new(loom.identity_of(run).await?.and_then(|identity| identity.context)))
}

fn replay(memory: Memory, stored: &StoredRun) -> Progress {
    let mut progress = Progress::begin(memory, stored.intent.clone());
    stored.records.iter().for_each(|record| progress.apply(record));
    progress
}
