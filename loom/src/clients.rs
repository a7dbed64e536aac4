//! Whose a service's work is, what was noted on it, and what each client may spend.

use std::collections::BTreeMap;

use convoke_domain::{Allowance, RunId, Spend};

use crate::{
    Loom, Pending,
    connection::{Connection, params},
    error::Fault,
    slices, sql, usage,
};

/// What a top run or a batch was submitted with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// The client that it belongs to.
    pub client: Option<String>,
    /// Its submitter's own notes.
    pub metadata: BTreeMap<String, String>,
}

impl Loom {
    /// The client that the run or batch around `id` belongs to.
    pub fn client_of(&self, id: &RunId) -> Pending<Option<String>> {
        let work = id.work();
        self.read(move |connection| client_of(connection, &work))
    }

    /// The same, with whether that client has an allowance.
    pub fn client_and_limit_of(&self, id: &RunId) -> Pending<Option<(String, bool)>> {
        let work = id.work();
        self.read(move |connection| {
            let Some(client) = client_of(connection, &work)? else { return Ok(None) };
            let is_limited = !allowance(connection, &client)?.budget.is_unlimited();
            Ok(Some((client, is_limited)))
        })
    }

    /// Replaces these clients' allowances. Any other client keeps its own, since it may have work under way.
    pub fn put_allowances(&self, allowances: Vec<(String, Allowance)>) -> Pending<()> {
        self.write(move |connection| {
            connection.lock("allowances")?;
            allowances.iter().try_for_each(|(client, allowance)| {
                slices::forget_spent(connection, client)?;
                connection.send(
                    "INSERT INTO allowances VALUES ($1, $2) ON CONFLICT (client) DO UPDATE SET body = excluded.body",
                    params![client, serde_json::to_string(allowance)?],
                )
            })
        })
    }

    /// What `client` has used in the current period of its allowance. While none of its calls is under way, that includes
    /// what calls have reserved and never reported.
    pub fn used_by(&self, client: String) -> Pending<Spend> {
        self.read(move |connection| {
            let (used, held) = usage::of_client(connection, &client, allowance(connection, &client)?.period)?;
            Ok(if held == Spend::default() || slices::is_spending(connection, &client)? {
                used
            } else {
                used + held
            })
        })
    }
}

pub(crate) fn allowance(connection: &Connection, client: &str) -> Result<Allowance, Fault> {
    let stored = connection
        .one("SELECT body FROM allowances WHERE client = $1", params![client], |row| sql::json(row, 0))?;
    Ok(stored.flatten().unwrap_or_default())
}

/// Work that is resumed keeps its client and its metadata.
pub(crate) fn label(connection: &Connection, id: &RunId, labels: &Labels) -> Result<(), Fault> {
    if let Some(client) = &labels.client {
        connection.send(
            "INSERT INTO client_work VALUES ($1, $2) ON CONFLICT DO NOTHING",
            params![id.as_str(), client],
        )?;
    }
    labels.metadata.iter().try_for_each(|(key, value)| {
        connection.send(
            "INSERT INTO metadata VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            params![id.as_str(), key, value],
        )
    })
}

pub(crate) fn labels(connection: &Connection, id: &RunId) -> Result<Labels, Fault> {
    let pairs = "SELECT key, value FROM metadata WHERE id = $1";
    let pairs = connection.all(pairs, params![id.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(Labels { client: client_of(connection, &id.work())?, metadata: pairs.into_iter().collect() })
}

pub(crate) fn client_of(connection: &Connection, work: &RunId) -> Result<Option<String>, Fault> {
    connection.value("SELECT client FROM client_work WHERE id = $1", params![work.as_str()])
}
