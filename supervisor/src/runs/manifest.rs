//! What a worker is told with its work, and how it makes sure that it would do what the submitter meant.

use std::collections::BTreeMap;

use convoke_actors::Agent;
use convoke_domain::{Budget, Fingerprint};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Core;
use crate::{Error, agents::AgentSelection};

/// Kept in the loom as JSON while the work is assigned.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JobManifest {
    recipe: AgentSelection,
    /// A fingerprint of each part of each agent that can be reached, by what a message calls it.
    definition: BTreeMap<String, [u8; 16]>,
    pub budget: Budget,
    /// The submitter's span.
    pub traceparent: Option<String>,
}

impl JobManifest {
    pub(crate) async fn write(
        core: &Core,
        agent: &Agent,
        budget: Budget,
        traceparent: Option<String>,
    ) -> Result<String, Error> {
        let recipe = AgentSelection::of(agent.identity().1)
            .ok_or_else(|| Error::NotForWorkers(agent.id().to_owned()))?;
        let definition = definition(core, &core.prepare(agent, budget).await?);
        Ok(json!(Self { recipe, definition, budget, traceparent }).to_string())
    }

    /// The manifest, with this process's agent for it; or why this process must not take the work.
    pub(crate) async fn read(core: &Core, text: &str) -> Result<(Self, Agent), String> {
        let manifest: Self = serde_json::from_str(text).map_err(|_| {
            "it can't read what it was sent; run the same version of core everywhere".to_owned()
        })?;
        let prepared = async {
            core.prepare(&core.catalog.get_or_prepare(manifest.recipe.clone()).await?, manifest.budget).await
        };
        let unprepared = |error: Error| {
            format!("it can't prepare the agent: {}", core.runtime.redactor.redact(&error.to_string()))
        };
        let reachable = prepared.await.map_err(unprepared)?;
        let own = definition(core, &reachable);
        let differing = manifest
            .definition
            .iter()
            .find(|(part, theirs)| own.get(*part).is_some_and(|own| own != *theirs));
        match (differing, reachable.into_iter().next()) {
            (None, Some(agent)) if own.len() == manifest.definition.len() => Ok((manifest, agent)),
            (differing, _) => Err(format!(
                "its definition differs from the submitter's in {}; give both the same config and files",
                differing.map_or("the agents that can be reached", |(part, _)| part)
            )),
        }
    }
}

fn definition(core: &Core, agents: &[Agent]) -> BTreeMap<String, [u8; 16]> {
    let mut definition = BTreeMap::new();
    for (place, agent) in agents.iter().enumerate() {
        let (identity, declared) = (agent.identity().1, core.catalog.config.agent(agent.id()).ok());
        let models = agent.model().chain().map(|model| {
            let settings = model.settings();
            (model.identity(), settings.max_tokens, settings.price)
        });
        let parts = [
            ("system message", Fingerprint::of(&identity.system_message)),
            ("context", Fingerprint::of(&identity.context)),
            ("model", Fingerprint::of(&Vec::from_iter(models))),
            (
                "tier",
                Fingerprint::of(&Vec::from_iter(agent.model().chain().map(|model| model.settings().tier))),
            ),
            ("tools", Fingerprint::of(&(&identity.tools, &identity.commands))),
            ("delegates", Fingerprint::of(&identity.delegates)),
            ("wards", Fingerprint::of(&agent.wards())),
            ("approvals", Fingerprint::of(&declared.map(|declared| &declared.require_approval))),
            ("memory size", Fingerprint::of_text(&format!("{:?}", agent.memory_size()))),
        ];
        // An agent can be reached twice, as the first with its choices and again as its own delegate.
        let is_again = agents[..place].iter().any(|earlier| earlier.id() == agent.id());
        let role = if is_again { " as a delegate" } else { "" };
        for (part, fingerprint) in parts {
            definition.insert(format!("the {part} of `{}`{role}", agent.id()), *fingerprint.as_bytes());
        }
    }
    definition
}
