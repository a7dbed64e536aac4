//! How much fits in a model's window, and what to do about a row that did not.

use convoke_actors::Agent;
use convoke_domain::{Reason, RunResult, text::SHORTEN_THE_INPUT};

use crate::tokens::{PER_TOKEN, weight};

/// For a model whose window is not known. A part that is refused as too long is divided again.
const ASSUMED_WINDOW: usize = 128_000;
/// The share that is filled, since tokens are only estimated.
const FILL_PERCENT: usize = 80;

/// The weight of the longest intent that `agent` is given for a group.
pub(crate) fn room(agent: &Agent) -> usize {
    let (settings, identity) = (agent.model().settings(), agent.identity().1);
    let window = settings.context_window.map_or(ASSUMED_WINDOW, |tokens| tokens as usize);
    let reply = settings.max_tokens.map_or(window / 4, |tokens| tokens as usize);
    let fixed = identity.system_message.iter().map(|text| weight(text)).sum::<usize>()
        + identity.context.iter().map(|text| weight(text)).sum::<usize>()
        + weight(&serde_json::json!(agent.tools()).to_string());
    let left = (window.saturating_sub(reply) * PER_TOKEN).saturating_sub(fixed);
    left.max(window * PER_TOKEN / 8) * FILL_PERCENT / 100
}

/// Whether `run` has no answer because its intent was more than the model takes.
pub(crate) fn was_too_long(run: &RunResult) -> bool {
    run.reason == Some(Reason::PromptCut)
        || run.error.as_ref().is_some_and(|error| error.contains(SHORTEN_THE_INPUT))
}

/// `run`, with the remedy that a row has in place of the general one.
pub(crate) fn advise_split(mut run: RunResult) -> RunResult {
    if let Some(error) = run.error.as_mut().filter(|error| error.contains(SHORTEN_THE_INPUT)) {
        *error = error.replace(SHORTEN_THE_INPUT, "divide the row's text with a pipeline's `split` step");
    }
    run
}
