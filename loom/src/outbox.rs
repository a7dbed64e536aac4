//! Notifications for webhooks. One is entered in the transaction of its event, and stays until it has been accepted.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use convoke_domain::RunId;

use crate::{
    Loom, LoomError, Pending, clients,
    connection::{Connection, params},
    error::Fault,
    sql,
};

/// The name under which a process holds its subscriptions.
const SUBSCRIPTIONS: &str = "subscriptions";

/// One kind of event that one webhook hears.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// The webhook's name.
    pub webhook: String,
    /// `ended` or `waiting`.
    pub event: &'static str,
    /// Whose work it is about. `None` for everyone's.
    pub client: Option<String>,
}

/// One event, for one webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notification {
    /// The same at every attempt.
    pub id: String,
    /// `ended` or `waiting`.
    pub event: String,
    /// The top run or the batch.
    pub work: RunId,
    /// When it happened.
    pub at: SystemTime,
    /// How often it has been taken before.
    pub attempts: u32,
}

impl Loom {
    /// Replaces the subscriptions of this process and of dead ones. The notifications of a webhook that has none left
    /// are kept for their `life`, since it may come back.
    pub fn put_subscriptions(&self, subscriptions: Vec<Subscription>, life: Duration) -> Pending<()> {
        self.write(move |connection| {
            connection.lock("webhooks")?;
            let me = connection.take(SUBSCRIPTIONS)?;
            let owners = "SELECT DISTINCT owner FROM webhooks";
            for owner in connection.all(owners, params![], |row| row.get::<String>(0))? {
                if owner == me || !connection.is_working(Some(&owner), SUBSCRIPTIONS)? {
                    connection.send("DELETE FROM webhooks WHERE owner = $1", params![owner])?;
                }
            }
            for Subscription { webhook, event, client } in &subscriptions {
                connection.send(
                    "INSERT INTO webhooks VALUES ($1, $2, $3, $4)",
                    params![webhook, *event, client, me],
                )?;
            }
            connection.send(
                "DELETE FROM outbox WHERE webhook NOT IN (SELECT name FROM webhooks) AND at_us < $1",
                params![sql::micros(sql::time(connection.stamp()) - life)],
            )
        })
    }

    /// Up to `limit` notifications that are due for `webhook`. No process takes them again within `lease`.
    pub async fn take_notifications(
        &self,
        webhook: String,
        limit: u32,
        lease: Duration,
    ) -> Result<Vec<Notification>, LoomError> {
        let due = self.browse(move |connection| {
            let due = "SELECT id, event, work, at_us, attempts FROM outbox WHERE webhook = $1 AND due_us <= $2 ORDER BY due_us LIMIT $3";
            connection.all(due, params![webhook, connection.stamp(), limit], |row| {
                Ok(Notification { id: row.get(0)?, event: row.get(1)?, work: sql::run_id(row, 2)?, at: sql::time(row.get(3)?), attempts: row.get(4)? })
            })
        });
        let due = due.await?;
        if due.is_empty() {
            return Ok(due);
        }
        self.write(move |connection| {
            connection.lock("outbox")?;
            let (take, mut taken) = (
                "UPDATE outbox SET attempts = attempts + 1, due_us = $3 WHERE id = $1 AND attempts = $2",
                Vec::new(),
            );
            for one in &due {
                if connection.execute(take, params![one.id, one.attempts, after(connection, lease)])? > 0 {
                    taken.push(one.clone());
                }
            }
            Ok(taken)
        })
        .await
    }

    /// Removes a notification, or has it tried again after `retry`.
    pub fn settle_notification(&self, id: String, retry: Option<Duration>) -> Pending<()> {
        self.write(move |connection| match retry {
            Some(delay) => connection
                .send("UPDATE outbox SET due_us = $2 WHERE id = $1", params![id, after(connection, delay)]),
            None => connection.send("DELETE FROM outbox WHERE id = $1", params![id]),
        })
    }
}

/// Tells the webhooks that hear of `event`, if `work` is open in a service.
pub(crate) fn add(connection: &Connection, work: &RunId, event: &str) -> Result<(), Fault> {
    let subscribed = "SELECT name, client FROM webhooks WHERE event = $1
        AND EXISTS (SELECT 1 FROM submissions WHERE id = $2 AND is_open AND queue = 'service')";
    let mut subscribed: Vec<(String, Option<String>)> =
        connection.all(subscribed, params![event, work.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))?;
    // A batch whose rows come to wait one after another is announced once, and again after they all have answers.
    let others = "SELECT 1 FROM questions WHERE substr(run, 1, 26) = $1 AND decision IS NULL LIMIT 1";
    if subscribed.is_empty() || (event == "waiting" && connection.exists(others, params![work.as_str()])?) {
        return Ok(());
    }
    let owner = clients::client_of(connection, work)?;
    subscribed.retain(|(_, client)| client.is_none() || *client == owner);
    BTreeSet::from_iter(subscribed.iter().map(|(webhook, _)| webhook)).into_iter().try_for_each(|webhook| {
        let id = format!("msg_{}", RunId::generate());
        connection.send(
            "INSERT INTO outbox VALUES ($1, $2, $3, $4, $5, $5, 0)",
            params![id, webhook, event, work.as_str(), connection.stamp()],
        )
    })
}

fn after(connection: &Connection, delay: Duration) -> i64 {
    sql::micros(sql::time(connection.stamp()) + delay)
}
