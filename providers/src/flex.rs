//! The flex tier: a call is sent as usual, may wait minutes for spare capacity, and costs about half.

use std::time::Duration;

use convoke_domain::{ModelSettings, ProviderKind, ProviderSettings, Tier};

/// What OpenAI advises allowing for one call. Google advises ten minutes or more.
const PATIENCE: Duration = Duration::from_mins(15);

/// The field of a request that names its tier, where the provider has a flex tier.
pub(crate) fn field(kind: ProviderKind) -> Option<&'static str> {
    use ProviderKind::{Azure, Gemini, OpenAi, OpenAiResponses, OpenRouter};
    match kind {
        OpenAi | OpenAiResponses | Azure | OpenRouter => Some("service_tier"),
        Gemini => Some("serviceTier"),
        _ => None,
    }
}

/// `model` as its requests carry it: with the field that asks for flex, if that is its tier.
pub(crate) fn as_sent(model: &ModelSettings, kind: ProviderKind) -> ModelSettings {
    let mut model = model.clone();
    if let Some(field) = field(kind).filter(|_| model.tier == Tier::Flex) {
        model.extra_body.insert(field.to_owned(), Tier::Flex.as_str().into());
    }
    model
}

/// `provider`, with time for a flex call where its timeouts are the defaults.
pub(crate) fn patient(provider: &ProviderSettings) -> ProviderSettings {
    let (mut provider, default) = (provider.clone(), ProviderSettings::new("", provider.kind, ""));
    for (timeout, default) in
        [(&mut provider.timeout, default.timeout), (&mut provider.stall_timeout, default.stall_timeout)]
    {
        if *timeout == default {
            *timeout = PATIENCE;
        }
    }
    provider
}

/// The tier that a reply says it was served in. One that does not say is billed at the list price.
pub(crate) fn served(name: Option<&str>) -> Tier {
    let is_flex = name.is_some_and(|name| name.eq_ignore_ascii_case(Tier::Flex.as_str()));
    if is_flex { Tier::Flex } else { Tier::Standard }
}
