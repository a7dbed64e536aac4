//! What an entity's effects share with it.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use convoke_domain::{Spend, ToolChoice, machine::Rules};

use crate::{Account, Launch, ask::Gate, clock::WorkClock, launch::Lifeline};

#[derive(Debug)]
pub(crate) struct EntityContext {
    pub launch: Arc<Launch>,
    /// The nearest budget, its own or one above.
    pub account: Option<Arc<Account>>,
    /// The nearest clock, its own or one above.
    pub clock: Option<Arc<WorkClock>>,
    pub gate: Gate,
    pub lifeline: Arc<Lifeline>,
    pub may_have_changed_files: AtomicBool,
}

impl EntityContext {
    pub(super) fn new(
        launch: Arc<Launch>,
        lifeline: Arc<Lifeline>,
        charged: Spend,
        worked: Duration,
    ) -> Self {
        let (above, budget) = (launch.above.clone(), launch.own_budget());
        let account = match budget.is_unlimited() {
            true => above.account,
            false => Some(Account::new(Some(launch.run.clone()), above.account, budget, charged)),
        };
        let clock = if launch.own_timeout().is_some() {
            Some(WorkClock::new(above.clock, worked))
        } else {
            above.clock
        };
        Self {
            may_have_changed_files: launch.has_begun.into(),
            launch,
            account,
            clock,
            gate: Gate::default(),
            lifeline,
        }
    }

    pub(super) fn rules(&self) -> Rules {
        let Launch { agent, wards, .. } = &*self.launch;
        let settings = agent.model().settings();
        Rules {
            wards: *wards,
            tools: match settings.tool_choice {
                Some(ToolChoice::None) => Arc::new([]),
                _ => Arc::clone(&agent.toolset(wards).rules),
            },
            requires_call: settings.tool_choice == Some(ToolChoice::Required),
            output_schema: agent.definition().output_schema.clone(),
            needs_approval: self.launch.needs_approval(),
            max_tokens: settings.max_tokens,
            provider_needs_cap: agent.model().needs_cap(),
            context_window: settings.context_window,
            medium: agent.toolset(wards).medium.clone(),
            fixed_bytes: agent.toolset(wards).bytes
                + agent.definition().system_message.as_deref().map_or(0, str::len),
            max_turns_in_context: agent.definition().options.max_turns_in_context,
        }
    }
}
