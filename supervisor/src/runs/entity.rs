//! Summoned entities and named conversations. Between intents an entity is only its memory; an actor
//! takes that up for each one.

use std::sync::Arc;

use convoke_actors::Agent;

use super::{
    Cast, Core,
    conversations::{ConversationSlot, Occupancy},
};

/// An entity that remembers its earlier intents. Clones are the same entity.
#[derive(Clone, Debug)]
pub struct Entity {
    pub(crate) core: Arc<Core>,
    pub(crate) agent: Agent,
    home: Home,
}

#[derive(Clone, Debug)]
enum Home {
    Own(Arc<ConversationSlot>),
    Conversation(Arc<str>),
}

impl Entity {
    pub(crate) fn summoned(core: Arc<Core>, agent: Agent) -> Self {
        Self { core, agent, home: Home::Own(Arc::default()) }
    }

    pub(crate) fn named(core: Arc<Core>, agent: Agent, name: Arc<str>) -> Self {
        Self { core, agent, home: Home::Conversation(name) }
    }

    /// Gives it an intent. Await it for the result. It takes intents one at a time, in the order that they are awaited.
    pub fn send(&self, intent: impl Into<String>) -> Cast {
        Cast::send(self.clone(), intent.into())
    }

    pub(crate) async fn occupy(&self) -> Occupancy {
        let slot = match &self.home {
            Home::Own(slot) => Arc::clone(slot),
            Home::Conversation(name) => {
                self.core.conversations.slot((self.agent.id().into(), Arc::clone(name)))
            }
        };
        self.core.conversations.occupy(slot).await
    }
}
