//! The keys of `[clients.NAME]` and `[webhooks.NAME]`.

use convoke_domain::{Allowance, Period};

use super::{Text, keys::Section, value::Value};
use crate::{error::Result, source::Span};

#[derive(Debug, Default)]
pub(crate) struct ClientTable {
    pub token_env: String,
    pub agents: Option<Vec<Text>>,
    pub allowance: Allowance,
    pub period_at: Option<Span>,
}

#[derive(Debug, Default)]
pub(crate) struct WebhookTable {
    pub url: Option<Text>,
    pub secret_env: String,
    pub events: Option<Vec<&'static str>>,
    pub clients: Option<Vec<Text>>,
}

pub(super) const CLIENT: Section<ClientTable> = Section {
    heading: "clients.NAME",
    keys: &[
        ("token_env", |t, v| v.variable().map(|x| t.token_env = x.into_inner())),
        ("agents", |t, v| v.names().map(|x| t.agents = Some(x))),
        ("max_total_tokens", |t, v| v.at_least(1).map(|x| t.allowance.budget.max_total_tokens = Some(x))),
        ("max_cost_usd", |t, v| v.dollars().map(|x| t.allowance.budget.max_cost_usd = Some(x))),
        ("period", |t, v| {
            t.period_at = Some(v.key_span());
            v.one_of(&[("day", Period::Day), ("month", Period::Month)]).map(|x| t.allowance.period = Some(x))
        }),
    ],
    required: &[("token_env", "\"SEARCH_TOKEN\"")],
    synonyms: &[("token", "token_env"), ("budget", "max_cost_usd"), ("allowance", "max_cost_usd")],
};

pub(super) const WEBHOOK: Section<WebhookTable> = Section {
    heading: "webhooks.NAME",
    keys: &[
        ("url", |t, v| v.name().map(|x| t.url = Some(x))),
        ("secret_env", |t, v| v.variable().map(|x| t.secret_env = x.into_inner())),
        ("events", |t, v| v.items(event).map(|x| t.events = Some(x))),
        ("clients", |t, v| v.names().map(|x| t.clients = Some(x))),
    ],
    required: &[("url", "\"https://example.com/hook\""), ("secret_env", "\"HOOK_SECRET\"")],
    synonyms: &[("secret", "secret_env")],
};

fn event(value: &Value<'_>) -> Result<&'static str> {
    value.one_of(&[("ended", "ended"), ("waiting", "waiting")])
}
