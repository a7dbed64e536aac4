//! The service's clients and webhooks.

use convoke_domain::{Allowance, text::suggest};
use url::Url;

use crate::{
    error::Result,
    file::{ClientTable, Tables, Text, WebhookTable},
    source::Source,
};

/// A caller of the service that has its own token, and sees only its own work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientConfig {
    /// Its id in the config.
    pub name: String,
    /// The variable that holds its token.
    pub token_env: String,
    /// The agents that it may name. `None` for all.
    pub agents: Option<Vec<String>>,
    /// What all its work may spend.
    pub allowance: Allowance,
}

/// A receiver of the service's notifications.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebhookConfig {
    /// Its id in the config.
    pub name: String,
    /// Where they are sent. It may hold a secret, so it is never shown.
    pub url: Url,
    /// The variable that holds the key that they are signed with.
    pub secret_env: String,
    /// `ended`, `waiting`, or both.
    pub events: Vec<&'static str>,
    /// Whose work it hears of. `None` for everyone's.
    pub clients: Option<Vec<String>>,
}

impl ClientConfig {
    /// Whether it may name `agent`.
    pub fn may_use(&self, agent: &str) -> bool {
        self.agents.as_ref().is_none_or(|agents| agents.iter().any(|own| own == agent))
    }
}

pub(crate) fn clients(
    tables: Tables<ClientTable>,
    agents: &[&str],
    source: &Source,
) -> Result<Vec<ClientConfig>> {
    let client = |(name, table): (Text, ClientTable)| {
        if let Some(span) = table.period_at.filter(|_| table.allowance.budget.is_unlimited()) {
            return Err(source.error(
                span,
                "there is no allowance to start again",
                "add `max_cost_usd` or `max_total_tokens`",
            ));
        }
        let agents = known(table.agents, "agent", agents, source)?;
        Ok(ClientConfig {
            name: name.into_inner(),
            token_env: table.token_env,
            agents,
            allowance: table.allowance,
        })
    };
    tables.into_iter().map(client).collect()
}

pub(crate) fn webhooks(
    tables: Tables<WebhookTable>,
    clients: &[ClientConfig],
    source: &Source,
) -> Result<Vec<WebhookConfig>> {
    let names = Vec::from_iter(clients.iter().map(|client| client.name.as_str()));
    let webhook = |(name, table): (Text, WebhookTable)| {
        let url = table
            .url
            .and_then(|url| Url::parse(url.get_ref()).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let unsound = || {
            source.error(
                name.span(),
                "its `url` is not a URL of HTTP",
                "write it like https://example.com/hook",
            )
        };
        Ok(WebhookConfig {
            url: url.ok_or_else(unsound)?,
            name: name.into_inner(),
            secret_env: table.secret_env,
            events: table.events.unwrap_or_else(|| vec!["ended", "waiting"]),
            clients: known(table.clients, "client", &names, source)?,
        })
    };
    tables.into_iter().map(webhook).collect()
}

fn known(
    written: Option<Vec<Text>>,
    kind: &str,
    names: &[&str],
    source: &Source,
) -> Result<Option<Vec<String>>> {
    let checked = |name: Text| match names.contains(&name.get_ref().as_str()) {
        true => Ok(name.into_inner()),
        false => Err(source.error(
            name.span(),
            format!("unknown {kind} `{}`", name.get_ref()),
            suggest(name.get_ref(), names.iter().copied()),
        )),
    };
    written.map(|written| written.into_iter().map(checked).collect()).transpose()
}
