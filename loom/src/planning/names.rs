//! Finding a batch or a group by its name, and giving it one.

use convoke_domain::{BatchId, Budget, Fingerprint};

use crate::{
    LoomError,
    connection::{Connection, params},
    error::Fault,
    provider_jobs::{self, ProviderJobs},
    sql,
};

/// A batch that is not running, as it stood when it was looked up.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Earlier {
    pub id: BatchId,
    pub next_number: u64,
    pub budget: Budget,
    started_us: i64,
}

/// A batch that is about to be entered under a name, and what was found when that was planned.
pub(super) struct NameClaim<'a> {
    pub id: &'a BatchId,
    pub name: Option<&'a str>,
    pub label: &'a str,
    /// The batch that had the name.
    pub named: Option<&'a Earlier>,
    /// The batch that had the id.
    pub continued: Option<&'a Earlier>,
}

impl NameClaim<'_> {
    /// Frees the name for the batch, unless another command has used either since. Any name that the batch had before
    /// still leads to it, so that continuing a copy of an input does not make the original start over.
    pub(super) fn apply(&self, connection: &Connection) -> Result<(), Fault> {
        let Self { id, name, label, named, continued } = *self;
        name.iter().try_for_each(|name| connection.lock(format_args!("batch {name}")))?;
        named.iter().chain(&continued).try_for_each(|earlier| connection.lock(&earlier.id))?;
        if find_named(connection, name, false)?.as_ref() != named
            || find_free(connection, id)?.as_ref() != continued
        {
            let (work, process) = (format!("the batch {label}"), "of another command".to_owned());
            return Err(Fault::Owned { work, process });
        }
        let Some(name) = name else { return Ok(()) };
        let former = "SELECT name FROM batches WHERE id = $1 AND name != $2";
        if let Some(former) = connection.value::<String>(former, params![id.as_str(), name])? {
            let alias = "INSERT INTO batch_aliases VALUES ($1, $2)";
            connection.send(alias, params![Fingerprint::of_text(&former).as_bytes(), id.as_str()])?;
        }
        connection.send(
            "DELETE FROM batch_aliases WHERE name = $1",
            params![Fingerprint::of_text(name).as_bytes()],
        )?;
        connection.send("UPDATE batches SET name = NULL WHERE name = $1", params![name])
    }
}

/// The batch that is or was called `name`. It is refused if it is running, and if it `starts_over`, also while it has
/// a job at a provider.
pub(super) fn find_named(
    connection: &Connection,
    name: Option<&str>,
    starts_over: bool,
) -> Result<Option<Earlier>, Fault> {
    let Some(name) = name else { return Ok(None) };
    let find =
        "SELECT id FROM batches WHERE name = $1 UNION ALL SELECT batch FROM batch_aliases WHERE name = $2";
    let id = connection.value::<String>(find, params![name, Fingerprint::of_text(name).as_bytes()])?;
    let Some(id) = id.as_deref().map(BatchId::from) else { return Ok(None) };
    let named = find_free(connection, &id)?;
    if starts_over {
        let mut jobs = provider_jobs::of(connection, &(&id).into())?;
        jobs.retain(|job| !job.is_cancelled);
        if let Some(jobs) = ProviderJobs::sum(&jobs).pop() {
            return Err(Fault::Told(LoomError::InJobs { batch: id.to_string(), jobs: jobs.to_string() }));
        }
    }
    Ok(named)
}

/// The batch with this id. It is refused if it is running.
pub(super) fn find_free(connection: &Connection, id: &BatchId) -> Result<Option<Earlier>, Fault> {
    let find = "SELECT next_number, budget, started_us, owner, label FROM batches WHERE id = $1";
    let found = connection.one(find, params![id.as_str()], |row| {
        let earlier = Earlier {
            id: id.clone(),
            next_number: sql::unsigned(row, 0)?,
            budget: sql::json(row, 1)?.unwrap_or_default(),
            started_us: row.get(2)?,
        };
        Ok((earlier, row.get::<Option<String>>(3)?, row.get::<String>(4)?))
    })?;
    let Some((earlier, owner, label)) = found else { return Ok(None) };
    connection.require_free(owner.as_deref(), id.as_str(), || format!("the batch {label}"))?;
    Ok(Some(earlier))
}
