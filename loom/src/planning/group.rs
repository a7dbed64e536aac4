//! A group of batches, such as a pipeline's steps.
//!
//! It is a batch with no rows of its own. Its members' ids begin with its id, so what is summed, cancelled or pruned for
//! a batch covers them. Listings show the group alone.

use std::sync::Arc;

use convoke_domain::{BatchId, Budget, Saving};
use serde_json::Value;

use super::names::{Earlier, NameClaim, find_free, find_named};
use crate::{
    Loom, LoomError, Pending, Tally, batches, cancel,
    connection::{Connection, params},
    error::Fault,
    owner::Work,
    spending, sql, tickets,
};

/// What a group of batches is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GroupSpec {
    /// A group with the name of an earlier one continues it.
    pub name: String,
    /// If none has that name, the group to continue under it.
    pub takes_over: Option<BatchId>,
    /// Starts over, whatever an earlier group of this name has done.
    pub fresh: bool,
    /// What listings call its input.
    pub label: String,
    /// What listings show in place of an agent.
    pub title: String,
    /// What all its batches may spend together. A limit that is left unset keeps the one that the group had.
    pub budget: Budget,
    /// How many rows its batches work on at once, together.
    pub concurrency: Option<usize>,
    /// How its caller can start it again.
    pub origin: Option<Value>,
}

/// A group that has been looked up, and not yet entered.
#[derive(Clone, Debug)]
pub struct GroupDraft {
    /// The id of the group that this continues, or will begin.
    pub id: BatchId,
    /// The budget that it will run under.
    pub budget: Budget,
    /// Whether this start, or an earlier one that is not done, was a fresh one.
    pub is_fresh: bool,
    /// What it is.
    pub spec: Arc<GroupSpec>,
    named: Option<Earlier>,
    continued: Option<Earlier>,
}

impl GroupDraft {
    /// Whether it neither continues a group nor starts one over.
    pub fn is_new(&self) -> bool {
        self.continued.is_none() && !self.is_fresh
    }
}

impl Loom {
    /// Looks a group up. It is refused while a live process is running one of the same name.
    pub async fn draft_group(&self, spec: GroupSpec) -> Result<GroupDraft, LoomError> {
        let spec = Arc::new(spec);
        self.read(move |connection| {
            let named = find_named(connection, Some(&spec.name), spec.fresh)?;
            let continued = match (&named, &spec.takes_over) {
                (Some(named), _) if !spec.fresh => Some(named.clone()),
                (None, Some(other)) if !spec.fresh => find_free(connection, other)?,
                _ => None,
            };
            let id = continued.as_ref().map_or_else(BatchId::generate, |group| group.id.clone());
            let was_fresh = "SELECT 1 FROM batches WHERE id = $1 AND is_fresh";
            Ok(GroupDraft {
                budget: spec.budget.or(continued.as_ref().map(|group| group.budget).unwrap_or_default()),
                is_fresh: spec.fresh || connection.exists(was_fresh, params![id.as_str()])?,
                spec: Arc::clone(&spec),
                id,
                named,
                continued,
            })
        })
        .await
    }

    /// Enters a group and takes it for this process, unless another command has used its name since it was looked up.
    pub fn claim_group(
        &self,
        GroupDraft { id, budget, is_fresh, spec, named, continued }: GroupDraft,
    ) -> Pending<()> {
        self.impatient().write(move |connection| {
            let (named, continued) = (named.as_ref(), continued.as_ref());
            NameClaim { id: &id, name: Some(&spec.name), label: &spec.label, named, continued }.apply(connection)?;
            cancel::lift(connection, id.as_str())?;
            connection.send(
                "INSERT INTO batches (id, name, label, agent, origin, budget, size, next_number, started_us, owner, is_group,
                                      is_fresh)
                 VALUES ($1, $2, $3, $4, $5, $6, 0, 0, $7, $8, TRUE, $9)
                 ON CONFLICT (id) DO UPDATE
                 SET name = $2, label = $3, agent = $4, origin = $5, budget = $6, size = 0, started_us = $7, owner = $8,
                     is_group = TRUE, tally = NULL, warnings = NULL, ended_us = NULL, input = NULL",
                params![
                    id.as_str(),
                    spec.name,
                    spec.label,
                    spec.title,
                    spec.origin.as_ref().map(Value::to_string),
                    serde_json::to_string(&budget)?,
                    connection.stamp(),
                    connection.take(id.as_str())?,
                    is_fresh,
                ],
            )
        })
    }

    /// Gives up a group that this process took. `rows` counts the rows of its results, unless it broke off; the tally
    /// that is returned has what its members spent, too.
    pub fn release_group(&self, id: BatchId, rows: Option<Tally>, warnings: Vec<String>) -> Pending<Tally> {
        self.release_after(Work::Batch(id.clone()), move |connection| {
            let members = tally(connection, &id)?;
            let Tally { reused, usage, latest, unsettled, .. } = members;
            let tally = rows.map_or(members, |rows| Tally { reused, usage, latest, unsettled, ..rows });
            // Its size is what its terminated rows must come to for it to have no work left.
            connection.send(
                "UPDATE batches SET ended_us = $2, tally = $3, warnings = $4, size = $5, is_fresh = is_fresh AND NOT $6
                 WHERE id = $1",
                params![
                    id.as_str(),
                    connection.stamp(),
                    serde_json::to_string(&tally)?,
                    serde_json::to_string(&warnings)?,
                    sql::signed(tally.rows - tally.skipped),
                    tally.is_done(),
                ],
            )?;
            Ok(tally)
        })
    }
}

/// Where a group stands that has not ended: the rows of the members that it has started this time, and at least one that
/// is pending, since it is not known what more there would have been.
pub(crate) fn tally(connection: &Connection, group: &BatchId) -> Result<Tally, Fault> {
    let (after, before) = sql::within(group);
    let members = "SELECT id, tally FROM batches WHERE id > $1 AND id < $2
                   AND started_us >= (SELECT started_us FROM batches WHERE id = $3)";
    let members = connection.all(members, params![after, before, group.as_str()], |row| {
        Ok((BatchId::from(sql::text(row, 0)?.unwrap_or_default()), sql::json(row, 1)?))
    })?;
    let (all, latest) =
        (spending::of_batch(connection, group)?, spending::of_latest_start(connection, group)?);
    let mut sum =
        Tally { usage: all.usage, latest: latest.usage, unsettled: all.unsettled, ..Tally::default() };
    let mut saved = 0;
    for (id, stored) in members {
        let member: Tally = stored.map_or_else(|| batches::tally(connection, &id), Ok)?;
        sum.rows += member.rows;
        sum.terminated += member.terminated;
        sum.truncated += member.truncated;
        sum.failed += member.failed;
        sum.skipped += member.skipped;
        sum.reused += member.reused;
        saved += member.usage.saved.reuse_usd.nanos();
    }
    let uncollected = tickets::count_uncollected(connection, &group.into(), false)?;
    sum.usage.unreported_calls = sum.usage.unreported_calls.saturating_add(uncollected);
    sum.usage.saved.reuse_usd = Saving::from_nanos(saved);
    sum.rows += u64::from(sum.pending() == 0);
    Ok(sum)
}
