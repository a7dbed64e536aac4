//! Azure OpenAI's URLs and key.

use convoke_domain::ProviderSettings;
use http::HeaderName;

use super::{Account, is_gpt_5_6_or_later};
use crate::{SetupError, http::Endpoint};

/// The dated versions of the API that have Responses begin here.
const FIRST_WITH_RESPONSES: &str = "2025-03";

/// Whether `deployment` is asked through Responses, or else through Chat Completions at a URL of its own.
pub(super) fn has_responses(endpoint: &Endpoint, provider: &ProviderSettings, deployment: &str) -> bool {
    !endpoint.base().path().contains("/deployments/")
        && dated_version(provider)
            .is_none_or(|version| version >= FIRST_WITH_RESPONSES && is_gpt_5_6_or_later(deployment))
}

/// The account at `endpoint`, whose URL may be the resource's, or go on to `/openai` or `/openai/v1`.
pub(super) fn account(
    endpoint: &Endpoint,
    provider: &ProviderSettings,
    deployment: &str,
) -> Result<Account, SetupError> {
    let mut url = endpoint.base().clone();
    let path = endpoint.base().path().trim_end_matches('/');
    let (is_complete, rest) = match dated_version(provider) {
        None => (!matches!(path, "" | "/openai"), vec!["v1"]),
        Some(_) if has_responses(endpoint, provider, deployment) => (false, Vec::new()),
        Some(_) => (path.contains("/deployments/"), vec!["deployments", deployment]),
    };
    if !is_complete {
        url.set_path(&format!("{}/openai", path.trim_end_matches("/v1").trim_end_matches("/openai")));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(rest);
        }
    }
    if let Some(version) = &provider.api_version {
        let others = endpoint.base().query_pairs().filter(|(name, _)| name != "api-version");
        url.query_pairs_mut().clear().extend_pairs(others).append_pair("api-version", version);
    }
    Ok(Account::new(url, HeaderName::from_static("api-key"), endpoint.key_header("")?))
}

fn dated_version(provider: &ProviderSettings) -> Option<&str> {
    provider.api_version.as_deref().filter(|version| !matches!(*version, "v1" | "preview"))
}
