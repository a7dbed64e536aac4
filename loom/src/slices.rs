//! A batch's budget or a client's allowance, spent by many processes. Each draws a slice before it spends, and together they never hold more than there is.

use convoke_domain::{BatchId, Budget, Cost, Ledger, RunId, Shortfall, Spend, Verdict};

use crate::{
    Loom, Pending, clients,
    connection::{Connection, params},
    error::Fault,
    spending, sql, usage,
};

/// In place of a holder: what has been spent, and is in no slice.
const SPENT: &str = "";
const ADD: &str = "INSERT INTO slices (batch, ticket, holder, owner, tokens, nanos) VALUES ($1, $2, $3, $4, $5, $6)
                   ON CONFLICT (batch, ticket, holder) DO UPDATE SET tokens = slices.tokens + $5, nanos = slices.nanos + $6";

/// One holder's part of a budget that several processes spend.
#[derive(Clone, Debug)]
pub struct Slice {
    batch: BatchId,
    ticket: String,
    holder: String,
    /// Set for an allowance.
    client: Option<String>,
    /// The whole batch's.
    pub budget: Budget,
}

/// The answer to a holder that needs more.
#[derive(Clone, Debug, PartialEq)]
pub enum Drawn {
    /// This much, which is at least what it needs.
    More(Spend),
    /// Nothing for now, but slices that are out may come back.
    Later,
    /// Nothing, and none is out.
    Refused(Shortfall),
}

impl Slice {
    /// For a new holder, which has nothing yet.
    pub fn new(batch: BatchId, ticket: String, budget: Budget) -> Self {
        Self { batch, ticket, holder: format!("slice {}", RunId::generate()), client: None, budget }
    }

    /// The same for the allowance of `client`, whose limits are read at each draw.
    pub fn of_allowance(client: String) -> Self {
        let budget = Budget::default().tokens(0).dollars(0.0);
        Self { client: Some(client.clone()), ..Self::new(key_of(&client), String::new(), budget) }
    }

    /// Whether it is part of a client's allowance.
    pub fn is_of_allowance(&self) -> bool {
        self.client.is_some()
    }

    /// Counts what has been spent afresh, from the journal.
    fn recount(&self, connection: &Connection) -> Result<Spend, Fault> {
        let Some(client) = &self.client else { return open(connection, &self.batch, &self.ticket) };
        let (used, held) =
            usage::of_client(connection, client, clients::allowance(connection, client)?.period)?;
        forget_spent(connection, client)?;
        add(connection, (&self.batch, &self.ticket), (SPENT, None), used + held).map(|()| used + held)
    }
}

impl Loom {
    /// Adds at least `need` to `slice`, if the budget has it.
    pub fn draw_slice(&self, slice: Slice, need: Spend) -> Pending<Drawn> {
        self.write(move |connection| {
            let Some((spent, out)) = standing(connection, &slice)? else { return Ok(Drawn::Later) };
            let budget = match &slice.client {
                Some(client) => clients::allowance(connection, client)?.budget,
                None => slice.budget,
            };
            let mut ledger = Ledger::new(budget, spent);
            out.iter().for_each(|(.., amount)| ledger.hold(*amount));
            if ledger.judge(need) == Verdict::Wait {
                for (holder, owner, _) in &out {
                    if !connection.oust(owner.as_deref(), holder)? {
                        return Ok(Drawn::Later);
                    }
                }
                // Only the dead hold slices, and what they did spend is in the journal.
                connection.send("DELETE FROM slices WHERE batch = $1", params![slice.batch.as_str()])?;
                ledger = Ledger::new(budget, slice.recount(connection)?);
            } else if slice.is_of_allowance() && ledger.judge(need) != Verdict::Fits {
                // The count only ever errs upwards: it may include an earlier period, or reservations that have been settled.
                ledger = Ledger::new(budget, slice.recount(connection)?);
            }
            if let Verdict::Refused(shortfall) = ledger.judge(need) {
                return Ok(Drawn::Refused(shortfall));
            }
            let (amount, owner) = (ledger.slice_for(need), connection.take(&slice.holder)?);
            add(connection, (&slice.batch, &slice.ticket), (&slice.holder, Some(owner)), amount)?;
            Ok(Drawn::More(amount))
        })
    }

    /// Counts `cost` in place of a reservation that some holder of the budget of `slice` has counted as spent.
    pub fn correct_spending(&self, slice: Slice, reserved: Spend, cost: Spend) -> Pending<()> {
        self.write(move |connection| {
            connection.lock(format_args!("slices {}", slice.batch))?;
            let change = |cost: u64, reserved: u64| sql::signed(cost) - sql::signed(reserved);
            let (tokens, nanos) = (change(cost.tokens, reserved.tokens), change(cost.cost.nanos(), reserved.cost.nanos()));
            connection.send(
                "UPDATE slices SET tokens = tokens + $4, nanos = nanos + $5 WHERE batch = $1 AND ticket = $2 AND holder = $3",
                params![slice.batch.as_str(), slice.ticket, SPENT, tokens, nanos],
            )
        })
    }

    /// Gives `slice` back, less the `spent` that its holder has used of it.
    pub fn return_slice(&self, slice: Slice, spent: Spend) -> Pending<()> {
        let mut release = self.release(&slice.holder);
        self.write(move |connection| {
            release.apply(connection);
            connection.lock(format_args!("slices {}", slice.batch))?;
            let forget = "DELETE FROM slices WHERE batch = $1 AND ticket = $2 AND holder = $3";
            match connection.execute(forget, params![slice.batch.as_str(), slice.ticket, slice.holder])? {
                0 => Ok(()),
                _ => standing(connection, &slice)
                    .and_then(|_| add(connection, (&slice.batch, &slice.ticket), (SPENT, None), spent)),
            }
        })
    }
}

/// Begins from what the journal says that `batch` or its group has been charged, and returns that.
pub(crate) fn open(connection: &Connection, batch: &BatchId, ticket: &str) -> Result<Spend, Fault> {
    let charged = spending::of_batch(connection, &batch.group_or_self())?.charged();
    add(connection, (batch, ticket), (SPENT, None), charged)?;
    Ok(charged)
}

/// Has the next draw on the allowance of `client` count what it has spent afresh.
pub(crate) fn forget_spent(connection: &Connection, client: &str) -> Result<(), Fault> {
    connection.lock(format_args!("slices {}", key_of(client)))?;
    connection
        .send("DELETE FROM slices WHERE batch = $1 AND holder = $2", params![key_of(client).as_str(), SPENT])
}

/// Whether a live process holds part of the allowance of `client`.
pub(crate) fn is_spending(connection: &Connection, client: &str) -> Result<bool, Fault> {
    let out = "SELECT holder, owner FROM slices WHERE batch = $1 AND holder != $2";
    let alive = connection.all(out, params![key_of(client).as_str(), SPENT], |row| {
        connection.is_working(sql::text(row, 1)?, sql::text(row, 0)?.unwrap_or_default())
    })?;
    Ok(alive.contains(&true))
}

/// What stands for `client` in place of a batch's id.
fn key_of(client: &str) -> BatchId {
    format!("client {client}").as_str().into()
}

type Out = (String, Option<String>, Spend);

/// What has been spent, and the slices that are out; `None` once the batch has been dismissed.
fn standing(connection: &Connection, slice: &Slice) -> Result<Option<(Spend, Vec<Out>)>, Fault> {
    connection.lock(format_args!("slices {}", slice.batch))?;
    let all = "SELECT holder, owner, tokens, nanos FROM slices WHERE batch = $1 AND ticket = $2";
    let mut all: Vec<Out> = connection.all(all, params![slice.batch.as_str(), slice.ticket], |row| {
        let amount = Spend { tokens: sql::unsigned(row, 2)?, cost: Cost::from_nanos(sql::unsigned(row, 3)?) };
        Ok((row.get(0)?, row.get(1)?, amount))
    })?;
    let spent = all.iter().position(|(holder, ..)| holder == SPENT).map(|place| all.swap_remove(place).2);
    let spent = match spent {
        None if slice.is_of_allowance() => Some(slice.recount(connection)?),
        spent => spent,
    };
    Ok(spent.map(|spent| (spent, all)))
}

fn add(
    connection: &Connection,
    (batch, ticket): (&BatchId, &str),
    (holder, owner): (&str, Option<&str>),
    amount: Spend,
) -> Result<(), Fault> {
    let (tokens, nanos) = (sql::signed(amount.tokens), sql::signed(amount.cost.nanos()));
    connection.send(ADD, params![batch.as_str(), ticket, holder, owner, tokens, nanos])
}
