//! Reading journals whole, and beginning a fork with a copy of one.

use convoke_domain::{Budget, Journal, Record, RunId, Stamped};

use crate::{Loom, Pending, RunStart, connection::params, journal, sql};

impl Loom {
    /// The records of `run`, each with its time.
    pub fn journal(&self, run: RunId) -> Pending<Option<Journal>> {
        self.read(move |connection| {
            let Some(head) = journal::head(connection, &run)? else { return Ok(None) };
            let records = "SELECT seq, at_us, body FROM records WHERE run = $1 ORDER BY seq";
            let records = connection.all(records, params![run.as_str()], |row| {
                let record = serde_json::from_str(sql::text(row, 2)?.unwrap_or_default())?;
                Ok(Stamped { position: sql::unsigned(row, 0)?, at: sql::time(row.get(1)?), record })
            })?;
            let earlier = "SELECT last, body FROM earlier_identities JOIN identities ON id = identity WHERE run = $1 ORDER BY last";
let earlier_identities = connection.all(earlier, params![run.as_str()], |row| Ok((sql::unsigned(row, 0)?, serde_json::from_str(sql::text(row, 1)?.unwrap_or_default())?)))?;
Ok(Some(Journal { earlier_identities,
                run: run.clone(),
                follows: head.follows,
                intent: head.intent,
                status: head.result.status,
                records,
            }))
        })
    }

    /// Like [`Loom::claim_run`], for a run whose journal begins with `copied` and then `forked`.
    /// The copies count for nothing in usage or budgets.
    pub fn claim_fork(
        &self,
        start: RunStart,
        budget: Budget,
        copied: Vec<Stamped>,
        forked: Record,
    ) -> Pending<()> {
        self.write(move |connection| {
            journal::claim(connection, &start, budget)?;
            let mut insert =
                connection.prepare("INSERT INTO records (run, at_us, body) VALUES ($1, $2, $3)")?;
            for Stamped { at, record, .. } in &copied {
                insert.send(params![start.id.as_str(), sql::micros(*at), serde_json::to_string(record)?])?;
            }
            if let Record::Forked { from, .. } = &forked {
                // The copied turns were made under the source's identity.
                let earlier =
                    "INSERT INTO earlier_identities SELECT run, seq, identity FROM records CROSS JOIN runs
                               WHERE run = $1 AND id = $2 AND identity != $3 ORDER BY seq DESC LIMIT 1";
                connection
                    .send(earlier, params![start.id.as_str(), from.as_str(), start.identity.0.as_bytes()])?;
            }
            journal::append(connection, &start.id, std::slice::from_ref(&forked))
        })
    }
}
