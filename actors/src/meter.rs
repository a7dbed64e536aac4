//! Budgets and the journal around each attempt of a model call.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use convoke_domain::{EventKind, Record, Spend, Usage, Waiting};
use convoke_providers::{
    Attempts, Billing, Flow, Holdup, ModelError, Stopped, TextListener,
    batch::{Deferred, Returned},
};

use crate::{
    Account, Halt, Launch,
    account::Reservation,
    clock::Working,
    entity::EntityContext,
    holdups::Held,
    metrics::Alive,
    tickets::{self, Arrival, SummaryKey},
};

pub(crate) struct Meter<'a> {
    pub context: &'a EntityContext,
    /// Set for a summary, which no one is waiting to read.
    summary_of: Option<SummaryKey>,
    pub cap: Option<u32>,
    reservation: Option<Reservation>,
    /// Kept until its cost is on its way to the loom. A worker that gave its slice back any sooner could
    /// have the call recounted from the journal at its whole reservation.
    pub settled: Option<Reservation>,
    /// Whether the loom has been told of the reservation.
    departed: bool,
    working: Option<Working>,
    held: Option<Held<'a>>,
    in_flight: Option<Alive>,
    pub wasted: Usage,
    pub halt: Option<Halt>,
    /// The deferred attempt that has come back, until it is settled.
    pub arrival: Option<Box<Arrival>>,
    /// Only tickets that changed after this time can make room in a budget.
    pub held_since: SystemTime,
    /// Set when the call has stopped to wait for the batch tier.
    pub waiting: Option<Waiting>,
    /// Whether a budget that has no room is to be tried with a lower cap before it is waited for.
    pub may_tighten: bool,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(context: &'a EntityContext, summary_of: Option<SummaryKey>, cap: Option<u32>) -> Self {
        Self {
            context,
            summary_of,
            cap,
            reservation: None,
            settled: None,
            departed: false,
            working: None,
            held: None,
            in_flight: None,
            wasted: Usage::default(),
            halt: None,
            arrival: None,
            held_since: UNIX_EPOCH,
            waiting: None,
            may_tighten: false,
        }
    }

    pub(crate) fn is_turn(&self) -> bool {
        self.summary_of.is_none()
    }

    /// Charges `cost` in place of the reservation, and returns what the loom has as reserved.
    pub(crate) fn settle(&mut self, cost: Spend) -> Option<Spend> {
        if let Some(arrival) = self.arrival.take() {
            self.context.account.iter().for_each(|account| account.correct(arrival.reserved, cost));
            return Some(arrival.reserved);
        }
        let reservation = self.settled.insert(self.reservation.take()?);
        reservation.charge(cost);
        std::mem::take(&mut self.departed).then(|| reservation.bound())
    }

    /// For a call that the budget of `halt` has refused. Calls in providers' jobs count as spent in full, so while
    /// there are any, it parks until they have returned.
    async fn wait_for_room(
        &mut self,
        account: &Arc<Account>,
        bound: Spend,
        halt: Halt,
    ) -> Result<Reservation, Stopped> {
        let Launch { scope, run, .. } = &*self.context.launch;
        let (Halt::Budget { owner, .. }, false) = (&halt, self.may_tighten) else {
            return Err(self.halt(halt));
        };
        let held = scope.runtime.loom.hold_for_budget(
            run.clone(),
            owner.clone().unwrap_or(run.work()),
            self.held_since,
        );
        if held.await.map_err(|error| self.halt(Halt::Loom(error)))? {
            self.waiting = Some(tickets::waiting_for_budget());
            return Err(Stopped);
        }
        // The last of them may have returned just now.
        account.reserve(bound).await.map_err(|halt| self.halt(halt))
    }

    async fn record(&mut self, record: Record) -> Result<(), Stopped> {
        let launch = &self.context.launch;
        let written = launch.scope.runtime.loom.append(launch.run.clone(), vec![record]).await;
        written.map_err(|error| self.halt(Halt::Loom(error)))
    }

    async fn stored_text(&mut self, file: &str) -> Result<Option<String>, Stopped> {
        let text = self.context.launch.scope.runtime.loom.file_text(file.to_owned()).await;
        text.map_err(|error| self.halt(Halt::Loom(error)))
    }

    fn halt(&mut self, halt: Halt) -> Stopped {
        self.halt = Some(halt);
        Stopped
    }
}

#[async_trait]
impl Attempts for Meter<'_> {
    fn is_budgeted(&self) -> bool {
        self.context.account.as_ref().is_some_and(|account| account.is_active())
    }

    fn cap(&self) -> Option<u32> {
        self.cap
    }

    fn listener(&self) -> Option<TextListener> {
        let Launch { scope, run, .. } = &*self.context.launch;
        (self.is_turn() && scope.streams && run.parent().is_none()).then(|| {
            let (scope, run) = (Arc::clone(scope), run.clone());
            TextListener::new(move |delta| scope.emit(&run, || EventKind::Text { delta: delta.to_owned() }))
        })
    }

    fn flow(&self) -> Flow {
        let EntityContext { launch, account, .. } = self.context;
        let is_clients_batch =
            launch.scope.is_batch && account.as_ref().is_some_and(|account| account.is_of_client());
        if is_clients_batch { launch.scope.flow.in_background() } else { launch.scope.flow }
    }

    async fn file_text(&mut self, id: &str) -> Result<Option<String>, Stopped> {
        let redactor = &self.context.launch.scope.runtime.redactor;
        Ok(self.stored_text(id).await?.map(|text| redactor.for_model(&text).into_owned()))
    }

    async fn file_holds_secret(&mut self, id: &str) -> Result<bool, Stopped> {
        let redactor = &self.context.launch.scope.runtime.redactor;
        Ok(self.stored_text(id).await?.is_some_and(|text| redactor.for_model(&text) != text))
    }

    async fn file(&mut self, id: &str) -> Result<Option<Vec<u8>>, Stopped> {
        let file = self.context.launch.scope.runtime.loom.file(id.to_owned()).await;
        file.map_err(|error| self.halt(Halt::Loom(error)))
    }

    async fn reserve(&mut self, bound: Spend) -> Result<(), Stopped> {
        if let Some(account) = &self.context.account {
            self.reservation = Some(match account.reserve(bound).await {
                Ok(reservation) => reservation,
                Err(halt) => Box::pin(self.wait_for_room(account, bound, halt)).await?,
            });
        }
        Ok(())
    }

    fn can_defer(&self) -> bool {
        true
    }

    fn returned(&self) -> Option<&Returned> {
        self.arrival.as_ref().map(|arrival| &arrival.returned)
    }

    async fn defer(&mut self, deferred: Deferred) -> Stopped {
        let (launch, mut reservation) = (&self.context.launch, self.reservation.take());
        if launch.scope.is_closed() {
            return Stopped;
        }
        // It counts as spent once the ticket is there for a refused call to see.
        let reserved = reservation.as_ref().map(Reservation::bound).unwrap_or_default();
        reservation.iter_mut().for_each(|reservation| reservation.charge(reserved));
        match tickets::put(launch, deferred, self.summary_of, reserved).await {
            Ok(waiting) => self.waiting = Some(waiting),
            Err(error) => self.halt = Some(Halt::Loom(error)),
        }
        Stopped
    }

    fn held(&mut self, holdup: Holdup) {
        let Launch { scope, run, .. } = &*self.context.launch;
        // The earlier entry goes first, or dropping it would remove this one.
        self.held = None;
        self.held = Some(Held::new(&scope.runtime, run, holdup));
    }

    async fn depart(&mut self) -> Result<(), Stopped> {
        self.held = None;
        // No reply is paid for while it could not be recorded.
        let runtime = &self.context.launch.scope.runtime;
        runtime.loom.writable().await.map_err(|error| self.halt(Halt::Loom(error)))?;
        if self.context.launch.scope.is_closed() || !self.context.gate.set_in_flight(true) {
            return Err(Stopped);
        }
        if let Some(reservation) = &mut self.reservation {
            let amount = reservation.bound();
            // From here it may be billed, so if it is never settled it counts in full, here and in the loom.
            reservation.charge(amount);
            self.departed = true;
            self.record(Record::Reserved { amount }).await?;
        }
        self.in_flight = Some(runtime.metrics.call_sent());
        self.working = self.context.clock.as_ref().map(|clock| clock.work());
        Ok(())
    }

    async fn failed(&mut self, error: &ModelError, billing: Billing) -> Result<(), Stopped> {
        (self.working, self.in_flight) = (None, None);
        let launch = &self.context.launch;
        launch.scope.emit(&launch.run, || EventKind::AttemptFailed { error: error.to_string() });
        let known = match billing {
            Billing::Free => Some(Usage::default()),
            Billing::Reported(usage) => Some(usage),
            Billing::Unknown => None,
        };
        if let Some(usage) = known {
            let reserved = self.settle(usage.spend());
            self.wasted += usage;
            if reserved.is_some() || usage != Usage::default() {
                self.record(Record::Settled { reserved: reserved.unwrap_or_default(), usage }).await?;
            }
        }
        if known.is_none() {
            let usage = Usage::unreported();
            self.wasted += usage;
            self.record(Record::Settled { reserved: Spend::default(), usage }).await?;
        }
        (self.reservation, self.settled, self.departed) = (None, None, false);
        // To start the call over with a lower cap would go back to a model that has failed.
        (self.arrival, self.may_tighten) = (None, false);
        if self.context.gate.set_in_flight(false) { Ok(()) } else { Err(Stopped) }
    }
}
