//! Budgets up a tree. A call holds an upper bound on its cost in every account above it, so no
//! number of calls at once can pass any of them.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use convoke_domain::{BatchId, Budget, Ledger, RunId, Spend, Verdict};
use convoke_loom::{Drawn, Loom, LoomError, Slice};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Halt, Runtime};

/// How often an account that shares its budget looks whether it can have more, or give some back.
const SLICE_POLL: Duration = Duration::from_millis(100);

/// One budget, and a link to the one above it.
#[derive(Debug)]
pub struct Account {
    /// `None` for a batch's or a client's.
    owner: Option<RunId>,
    above: Option<Arc<Account>>,
    ledger: Mutex<Ledger>,
    /// Keeps waiters in order, so that small calls can't starve a large one.
    /// It guards whether the loom may have a slice in this account's name.
    turnstile: tokio::sync::Mutex<bool>,
    settled: Notify,
    /// Where a budget that other processes spend too is drawn from. The ledger then covers only what was drawn.
    source: Option<(Loom, Slice)>,
    /// Set for a client that has no allowance, until it is given one.
    is_dormant: AtomicBool,
}

/// The accounts of the clients that have work in this process.
#[derive(Debug, Default)]
pub struct Allowances(Mutex<HashMap<String, Weak<Account>>>);

impl Allowances {
    /// Has the work that `client` has under way keep to its allowance from now on.
    pub fn enforce(&self, client: &str) {
        let account = self.0.lock().get(client).and_then(Weak::upgrade);
        account.inspect(|account| account.is_dormant.store(false, Relaxed));
    }
}

/// A bound that is set aside until this is dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    accounts: Vec<Arc<Account>>,
    bound: Spend,
    /// What the accounts are charged in the end.
    cost: Spend,
}

impl Account {
    /// The account of a batch, with all that it has been charged before, under its client's; `None` if nothing limits it.
    pub async fn of_batch(
        runtime: &Runtime,
        batch: BatchId,
        budget: Budget,
    ) -> Result<Option<Arc<Self>>, LoomError> {
        let above = Self::of_client(runtime, &(&batch).into()).await?;
        if budget.is_unlimited() {
            return Ok(above);
        }
        Ok(Some(Self::new(None, above, budget, runtime.loom.charged_to_batch(batch).await?)))
    }

    /// This process's account of the client that the run or batch `work` belongs to.
    pub async fn of_client(runtime: &Runtime, work: &RunId) -> Result<Option<Arc<Self>>, LoomError> {
        let Some((client, is_limited)) = runtime.loom.client_and_limit_of(work).await? else {
            return Ok(None);
        };
        let mut accounts = runtime.allowances.0.lock();
        let known = accounts.entry(client.clone()).or_default();
        let new = || {
            let account = Self::of_slice(&runtime.loom, Slice::of_allowance(client), None)?;
            account.is_dormant.store(true, Relaxed);
            Some(account)
        };
        Ok(known.upgrade().or_else(new).inspect(|account| {
            account.is_dormant.fetch_and(!is_limited, Relaxed);
            *known = Arc::downgrade(account);
        }))
    }

    /// One process's account of a budget that several spend; `above` alone if that sets no limit.
    pub fn of_slice(loom: &Loom, slice: Slice, above: Option<Arc<Self>>) -> Option<Arc<Self>> {
        if slice.budget.is_unlimited() {
            return above;
        }
        let ledger = Ledger::slice_of(slice.budget);
        let account = Arc::new(Self::over(None, above, ledger, Some((loom.clone(), slice))));
        tokio::spawn(give_back_when_idle(Arc::downgrade(&account)));
        Some(account)
    }

    pub(crate) fn new(
        owner: Option<RunId>,
        above: Option<Arc<Self>>,
        budget: Budget,
        spent: Spend,
    ) -> Arc<Self> {
        Arc::new(Self::over(owner, above, Ledger::new(budget, spent), None))
    }

    fn over(
        owner: Option<RunId>,
        above: Option<Arc<Self>>,
        ledger: Ledger,
        source: Option<(Loom, Slice)>,
    ) -> Self {
        let (ledger, turnstile) = (Mutex::new(ledger), tokio::sync::Mutex::new(false));
        Self {
            owner,
            above,
            ledger,
            turnstile,
            settled: Notify::new(),
            source,
            is_dormant: AtomicBool::new(false),
        }
    }

    /// Whether it limits anything.
    pub(crate) fn is_active(&self) -> bool {
        !self.is_dormant.load(Relaxed)
    }

    /// Whether it is a client's, or is below one.
    pub(crate) fn is_of_client(&self) -> bool {
        std::iter::successors(Some(self), |account| account.above.as_deref())
            .any(|account| account.source.as_ref().is_some_and(|(_, slice)| slice.is_of_allowance()))
    }

    /// Waits until `bound` fits this account and all above it. Taking them from the inside out, as
    /// everyone does, can't deadlock.
    pub(crate) async fn reserve(self: &Arc<Self>, bound: Spend) -> Result<Reservation, Halt> {
        let mut reservation = Reservation { accounts: Vec::new(), bound, cost: Spend::default() };
        let mut next = Some(self);
        while let Some(account) = next.filter(|account| account.is_active()) {
            account.hold(bound).await?;
            reservation.accounts.push(Arc::clone(account));
            next = account.above.as_ref();
        }
        Ok(reservation)
    }

    /// Counts `cost`, here and above, in place of the reservation of a deferred call. That was counted as spent, since
    /// it outlives every actor and process.
    pub(crate) fn correct(&self, reserved: Spend, cost: Spend) {
        for account in std::iter::successors(Some(self), |account| account.above.as_deref()) {
            match &account.source {
                // It is counted afresh before it refuses a call.
                Some((_, slice)) if slice.is_of_allowance() => {}
                // Not waited for: the next draw is queued behind it.
                Some((loom, slice)) => drop(loom.correct_spending(slice.clone(), reserved, cost)),
                None => account.ledger.lock().correct(reserved, cost),
            }
            account.settled.notify_one();
        }
    }

    async fn hold(&self, bound: Spend) -> Result<(), Halt> {
        let refusal = |shortfall| Err(Halt::Budget { owner: self.owner.clone(), shortfall });
        let mut has_slice = self.turnstile.lock().await;
        loop {
            let verdict = self.ledger.lock().judge(bound);
            match (verdict, &self.source) {
                // Only whoever has the turnstile holds, so it still fits.
                (Verdict::Fits, _) => break,
                (Verdict::Refused(shortfall), None) => return refusal(shortfall),
                (Verdict::Wait, None) => self.settled.notified().await,
                (_, Some((loom, slice))) => {
                    self.give_back(&mut has_slice);
                    *has_slice = true;
                    match loom.draw_slice(slice.clone(), bound).await.map_err(Halt::Loom)? {
                        Drawn::More(amount) => self.ledger.lock().raise(amount),
                        Drawn::Later => drop(tokio::time::timeout(SLICE_POLL, self.settled.notified()).await),
                        Drawn::Refused(shortfall) => return refusal(shortfall),
                    }
                }
            }
        }
        self.ledger.lock().hold(bound);
        Ok(())
    }

    /// Returns what is left of the slice, unless calls are in flight.
    fn give_back(&self, has_slice: &mut bool) {
        let mut ledger = self.ledger.lock();
        if let (true, Some((loom, slice)), Some(spent)) = (*has_slice, &self.source, ledger.spent_in_all()) {
            // Not waited for: the next draw is queued behind it.
            drop(loom.return_slice(slice.clone(), spent));
            (*ledger, *has_slice) = (Ledger::slice_of(slice.budget), false);
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut has_slice = *self.turnstile.get_mut();
        self.give_back(&mut has_slice);
    }
}

async fn give_back_when_idle(account: Weak<Account>) {
    while let Some(account) = account.upgrade() {
        if let Ok(mut has_slice) = account.turnstile.try_lock() {
            account.give_back(&mut has_slice);
        }
        drop(account);
        tokio::time::sleep(SLICE_POLL).await;
    }
}

impl Reservation {
    pub(crate) fn bound(&self) -> Spend {
        self.bound
    }

    /// Sets what the call is charged when this is dropped.
    pub(crate) fn charge(&mut self, cost: Spend) {
        self.cost = cost;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for account in &self.accounts {
            account.ledger.lock().settle(self.bound, self.cost);
            account.settled.notify_one();
        }
    }
}
