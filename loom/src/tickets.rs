//! Model calls that wait for a provider's batch API. An entity has one ticket at most, for the call that it is at.
//!
//! ```text
//! queued ─> sent ─> returned | refused      held ─> released
//!   ^────────┘
//! ```
//!
//! A ticket is deleted by the transaction that records what came of its call, so a reply is never lost or used twice.

use std::time::SystemTime;

use convoke_domain::{Cost, Record, RunId, Spend, Tier, Usage};

use crate::{
    Loom, Pending,
    connection::{Connection, Row, params},
    error::Fault,
    journal, provider_jobs, signals, sql,
};

/// The most tickets that one transaction changes, so that other writes are not held up.
pub(crate) const PAGE: u32 = 500;
/// [`sql::IN_TREE`] for a ticket `t`, where it is joined with another table.
pub(crate) const IN_SPAN: &str = "t.run >= $1 AND t.run < $3 AND (t.run = $1 OR t.run > $2)";

/// SQL for a ticket `t` that may have been billed.
pub(crate) const IS_BOUGHT: &str = "t.state IN ('sent', 'returned')";

/// A model call that is to go in a provider's job.
#[derive(Clone, Debug, PartialEq)]
pub struct NewTicket {
    /// Calls with the same queue can share a job.
    pub queue: String,
    /// The request.
    pub body: String,
    /// Whatever its entity needs in order to read the outcome.
    pub terms: String,
    /// What budgets set aside for it.
    pub reserved: Spend,
}

/// An entity's ticket.
#[derive(Clone, Debug, PartialEq)]
pub enum Ticket {
    /// Its call has been deferred.
    Deferred {
        /// As in [`NewTicket`].
        queue: String,
        /// As in [`NewTicket`].
        terms: String,
        /// As in [`NewTicket`].
        reserved: Spend,
        /// When it was written.
        since: SystemTime,
        /// What came of it, once it has returned.
        outcome: Option<String>,
    },
    /// Its call waited for room in a budget. Only tickets that changed after this time can still make room.
    Held(SystemTime),
}

impl Loom {
    /// Queues a call of `run`, and records its reservation.
    pub fn put_ticket(&self, run: RunId, ticket: NewTicket) -> Pending<()> {
        self.write(move |connection| {
            let NewTicket { queue, body, terms, reserved } = &ticket;
            if *reserved != Spend::default() {
                journal::append(connection, &run, &[Record::Reserved { amount: *reserved }])?;
            }
            delete(connection, &run)?;
            connection.send(
                "INSERT INTO tickets (run, state, queue, sends, since_us, at_us, size, tokens, nanos, terms, body)
                 VALUES ($1, 'queued', $2, 0, $3, $3, $4, $5, $6, $7, $8)",
                params![
                    run.as_str(),
                    queue,
                    connection.stamp(),
                    sql::signed(body.len() as u64),
                    sql::signed(reserved.tokens),
                    sql::signed(reserved.cost.nanos()),
                    terms,
                    body,
                ],
            )
        })
    }

    /// The ticket of `run`.
    pub fn ticket(&self, run: RunId) -> Pending<Option<Ticket>> {
        self.read(move |connection| {
            let ticket = "SELECT tokens, nanos, state, queue, terms, since_us,
                                 CASE WHEN state IN ('returned', 'refused') THEN body END
                          FROM tickets WHERE run = $1";
            connection.one(ticket, params![run.as_str()], |row| {
                let since = sql::time(row.get(5)?);
                Ok(match sql::text(row, 2)? {
                    Some("held" | "released") => Ticket::Held(since),
                    _ => Ticket::Deferred {
                        queue: row.get(3)?,
                        terms: row.get(4)?,
                        reserved: reservation(row, 0)?,
                        since,
                        outcome: row.get(6)?,
                    },
                })
            })
        })
    }

    /// Deletes the ticket of `run`. Its reservation stays, as for any call that may have been billed.
    pub fn drop_ticket(&self, run: RunId) -> Pending<()> {
        self.write(move |connection| delete(connection, &run))
    }

    /// Has `run` wait for room in the budget of the tree or batch `owner`, if tickets there that have changed after
    /// `since` have reservations, which may prove too high. Returns whether it is to wait.
    pub fn hold_for_budget(&self, run: RunId, owner: RunId, since: SystemTime) -> Pending<bool> {
        self.write(move |connection| {
            let ((top, (after, before)), since) = ((owner.as_str(), sql::descendants(&owner)), sql::micros(since));
            let reserving = format!(
                "SELECT 1 FROM tickets t WHERE state IN ('queued', 'sent', 'returned', 'refused') AND {IN_SPAN}
                 AND at_us > $4 AND tokens > 0 LIMIT 1"
            );
            if !connection.exists(&reserving, params![top, after, before, since])? {
                return Ok(false);
            }
            delete(connection, &run)?;
            let hold = "INSERT INTO tickets (run, state, queue, sends, since_us, at_us, size, tokens, nanos, terms)
                        VALUES ($1, 'held', '', 0, 0, $2, 0, 0, 0, '')";
            connection.send(hold, params![run.as_str(), connection.stamp()]).map(|()| true)
        })
    }

    /// Wakes some of the entities of `work` that were held for room in a budget before `began`, and says whether there
    /// were any. If it `is_last`, no ticket that is there now will make room.
    pub fn release_held(&self, work: RunId, began: SystemTime, is_last: bool) -> Pending<bool> {
        self.write(move |connection| {
            let ((top, (after, before)), began) =
                ((work.as_str(), sql::descendants(&work)), sql::micros(began));
            let held = format!(
                "SELECT run FROM tickets t WHERE state = 'held' AND {IN_SPAN} AND at_us < $4 LIMIT $5"
            );
            let held =
                connection.all(&held, params![top, after, before, began, PAGE], |row| sql::run_id(row, 0))?;
            for run in &held {
                let release = "UPDATE tickets SET state = 'released', since_us = $2 WHERE run = $1";
                connection.send(release, params![run.as_str(), if is_last { began } else { 0 }])?;
                signals::wake(connection, run)?;
            }
            Ok(!held.is_empty())
        })
    }

    /// Takes back some tickets of `work` that are in no job and hold no reply, and says whether there were any.
    /// Their entities ask afresh when they go on, perhaps in another tier; the others never will.
    pub fn withdraw_tickets(&self, work: RunId) -> Pending<bool> {
        self.write(move |connection| withdraw_page(connection, &work))
    }

    /// Whether `work` has any ticket, or any job at a provider.
    pub fn has_tickets_or_jobs(&self, work: RunId) -> Pending<bool> {
        self.read(move |connection| {
            Ok(exist(connection, &work)? || !provider_jobs::of(connection, &work)?.is_empty())
        })
    }

    /// Sends `run` a signal to go on.
    pub fn wake(&self, run: RunId) -> Pending<()> {
        self.write(move |connection| signals::wake(connection, &run))
    }
}

/// SQL: the tree of `run` has a call that a provider has been given, and whose reply is not recorded yet.
pub(crate) fn is_bought(run: &str) -> String {
    format!("EXISTS (SELECT 1 FROM tickets t WHERE {} AND {IS_BOUGHT})", sql::is_in_tree("t.run", run))
}

/// How many calls of `batch` have returned to no entity. If it `has_ended`, those still in a job will too.
pub(crate) fn count_uncollected(
    connection: &Connection,
    batch: &RunId,
    has_ended: bool,
) -> Result<u32, Fault> {
    let (after, before) = sql::descendants(batch);
    let count = format!(
        "SELECT count(*) FROM tickets t WHERE {IN_SPAN} AND {IS_BOUGHT} AND ($4 OR state = 'returned')"
    );
    Ok(connection.value(&count, params![batch.as_str(), after, before, has_ended])?.unwrap_or(0))
}

/// How many calls in the tree of `run` were sent for entities that have since ended.
pub(crate) fn count_of_ended(connection: &Connection, run: &RunId) -> Result<u32, Fault> {
    let (after, before) = sql::descendants(run);
    let count = format!(
        "SELECT count(*) FROM tickets t CROSS JOIN states s WHERE {IN_SPAN} AND {IS_BOUGHT} AND s.run = t.run AND s.status != 'running'"
    );
    Ok(connection.value(&count, params![run.as_str(), after, before])?.unwrap_or(0))
}

/// What the calls of the tree or batch `id` that are yet to return have reserved.
pub(crate) fn reserved(connection: &Connection, id: &RunId) -> Result<Spend, Fault> {
    let (after, before) = sql::descendants(id);
    let sum =
        format!("SELECT sum(tokens), sum(nanos) FROM tickets t WHERE {IN_SPAN} AND state != 'returned'");
    Ok(connection
        .one(&sum, params![id.as_str(), after, before], |row| reservation(row, 0))?
        .unwrap_or_default())
}

pub(crate) fn exist(connection: &Connection, id: &RunId) -> Result<bool, Fault> {
    let (after, before) = sql::descendants(id);
    connection.exists(
        &format!("SELECT 1 FROM tickets t WHERE {IN_SPAN} LIMIT 1"),
        params![id.as_str(), after, before],
    )
}

pub(crate) fn withdraw_page(connection: &Connection, id: &RunId) -> Result<bool, Fault> {
    let (top, (after, before)) = (id.as_str(), sql::descendants(id));
    let unsent = format!(
        "SELECT tokens, nanos, run FROM tickets t
         WHERE state IN ('queued', 'refused') AND {IN_SPAN} LIMIT $4"
    );
    let read = |row: &Row<'_>| Ok((sql::run_id(row, 2)?, reservation(row, 0)?));
    let unsent = connection.all(&unsent, params![top, after, before, PAGE], read)?;
    unsent.iter().try_for_each(|(run, reserved)| withdraw(connection, run, *reserved))?;
    Ok(!unsent.is_empty())
}

/// Deletes a ticket whose call was not billed, and frees its reservation.
pub(crate) fn withdraw(connection: &Connection, run: &RunId, reserved: Spend) -> Result<(), Fault> {
    // Another process may be withdrawing it too, and only one may free the reservation.
    let was_there = connection.execute("DELETE FROM tickets WHERE run = $1", params![run.as_str()])? > 0;
    if was_there && reserved != Spend::default() {
        journal::append(connection, run, &[Record::Settled { reserved, usage: Usage::default() }])?;
    }
    Ok(())
}

/// Whether `record` may say what came of a deferred call.
pub(crate) fn is_ended_by(record: &Record) -> bool {
    match record {
        Record::Replied(utterance) => utterance.tier == Tier::Batch,
        record => matches!(record, Record::Settled { .. } | Record::Folded { .. }),
    }
}

pub(crate) fn delete(connection: &Connection, run: &RunId) -> Result<(), Fault> {
    connection.send("DELETE FROM tickets WHERE run = $1", params![run.as_str()])
}

/// From the columns `tokens` and `nanos`, starting at column `at`.
pub(crate) fn reservation(row: &Row<'_>, at: usize) -> Result<Spend, Fault> {
    Ok(Spend { tokens: sql::unsigned(row, at)?, cost: Cost::from_nanos(sql::unsigned(row, at + 1)?) })
}
