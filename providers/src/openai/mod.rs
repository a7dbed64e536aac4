//! What Chat Completions and Responses share.

mod account;
mod azure;
mod batch;
mod cache;
mod content;
mod logprobs;
mod output;
mod server;
mod transport;
mod usage;

use convoke_domain::{ModelSettings, ProviderKind, ProviderSettings};

pub(crate) use self::{
    account::Account,
    batch::{Batches, WireFormat},
    cache::{Cache, Explicit, Markers},
    content::{Content, add_text},
    logprobs::{Token, logprob_of_answer},
    output::{Format, Output},
    server::{Api, OpenAi, Replies},
    usage::{Counts, billed},
};
use crate::{SetupError, http::Endpoint};

const OPENAI_HOSTS: [&str; 2] = ["api.openai.com", "openai.azure.com"];

/// Whether OpenAI's own rules apply, rather than those of a server that imitates it.
pub(crate) fn is_openai(endpoint: &Endpoint, provider: &ProviderSettings) -> bool {
    provider.fronts_openai
        || provider.kind == ProviderKind::Azure
        || OPENAI_HOSTS.iter().any(|host| endpoint.is_at(host))
}

/// Whether `model` is asked through Responses, or else through Chat Completions.
pub(crate) fn speaks_responses(
    endpoint: &Endpoint,
    provider: &ProviderSettings,
    model: &ModelSettings,
) -> bool {
    match provider.kind {
        ProviderKind::OpenAiResponses => true,
        ProviderKind::Azure => azure::has_responses(endpoint, provider, &model.name),
        // There Chat Completions refuses tools while such a model reasons, and every agent has `done`.
        _ => {
            OPENAI_HOSTS.iter().any(|host| endpoint.is_at(host))
                && is_gpt_5_6_or_later(&model.name)
                && effort(model) != Some("none")
        }
    }
}

/// Whether it may have OpenAI's batch API. OpenRouter has none, and Azure's needs a deployment of its own kind.
pub(crate) fn has_batches(provider: &ProviderSettings) -> bool {
    matches!(provider.kind, ProviderKind::OpenAi | ProviderKind::OpenAiResponses)
}

/// Where requests for `model` go, and with what key.
pub(crate) fn account(
    endpoint: &Endpoint,
    provider: &ProviderSettings,
    model: &str,
) -> Result<Account, SetupError> {
    match provider.kind {
        ProviderKind::Azure => azure::account(endpoint, provider, model),
        _ => Account::bearer(endpoint),
    }
}

fn is_gpt_5_6_or_later(model: &str) -> bool {
    // Azure's names may leave the dot out, as in `gpt-35-turbo`.
    const WITHOUT_DOT: u8 = 35;
    let version = || {
        let (_, rest) = model.split_once("gpt-")?;
        let version = rest.split('-').next()?;
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        Some((major.parse::<u8>().ok()?, minor.parse::<u8>().ok()?))
    };
    version().is_some_and(|version| ((5, 6)..(WITHOUT_DOT, 0)).contains(&version))
}

/// The effort to ask for. These APIs take no budget of tokens, so one becomes the nearest effort.
pub(crate) fn effort(settings: &ModelSettings) -> Option<&str> {
    let reasoning = settings.reasoning.as_ref()?;
    reasoning.effort.as_deref().or(reasoning.budget_tokens.map(|tokens| match tokens {
        0 => "none",
        1..=2048 => "low",
        2049..=8192 => "medium",
        _ => "high",
    }))
}
