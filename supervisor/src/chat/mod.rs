//! A conversation that a person follows as it happens, in the terms of no protocol or screen.

mod exchange;
mod history;
mod permission;
mod projection;
mod update;

use std::sync::Arc;

use convoke_actors::Agent;
pub use exchange::Exchange;
use parking_lot::Mutex;
pub use permission::{Question, Verdict};
use tokio_util::sync::CancellationToken;
pub use update::{Activity, ChatUpdate, Purpose};

use self::permission::Standing;
use crate::{Convoke, Entity};

/// An entity, and what the person has allowed it for good. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Dialogue {
    convoke: Convoke,
    entity: Entity,
    name: Option<Arc<str>>,
    standing: Arc<Standing>,
    /// Shared by the exchanges begun since the last cancellation.
    cancelled: Arc<Mutex<CancellationToken>>,
}

impl Dialogue {
    /// With `agent`'s conversation `name`, or else with an entity summoned for it.
    pub fn new(convoke: &Convoke, agent: &Agent, name: Option<&str>) -> Self {
        let entity = name.map_or_else(|| convoke.summon(agent), |name| convoke.conversation(agent, name));
        Self {
            convoke: convoke.clone(),
            entity,
            name: name.map(Arc::from),
            standing: Arc::default(),
            cancelled: Arc::default(),
        }
    }

    /// The runtime that it works in.
    pub fn convoke(&self) -> &Convoke {
        &self.convoke
    }

    /// Gives the entity an intent. Nothing runs until the exchange is listened to.
    pub fn ask(&self, intent: String) -> Exchange {
        Exchange::new(self, intent, self.cancelled.lock().clone())
    }

    /// Cancels every exchange so far, whether it is under way or still waits for its turn.
    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancelled.lock()).cancel();
    }
}
