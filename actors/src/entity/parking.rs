//! Waiting without an actor.
//!
//! An entity that can't go on records that and ends, and so does a parent whose children have all parked. A signal
//! travels down the tree, and whoever is the nearest live ancestor starts the parked child again.

use convoke_domain::{Outcome, Reason, Record, Status, WaitSet, Waiting, machine::Input};
use convoke_loom::{Signal, SignalKind};
use ractor::ActorProcessingErr;

use super::{Entity, Message, Phase, teamwork::Standing};
use crate::{Stop, launch::Rank};

impl Entity {
    pub(super) fn on_signal(&mut self, signal: &Signal) {
        self.act_on(signal);
        let launch = &self.context.launch;
        if signal.run == launch.run && launch.rank() == Rank::Run {
            launch.scope.residency.note_heard();
        }
    }

    fn act_on(&mut self, signal: &Signal) {
        let launch = &self.context.launch;
        match (launch.run.child_towards(&signal.run), signal.kind, &mut self.phase) {
            (Some(child), ..) => {
                let outcome = self.team.signal(&child, signal);
                self.settle(&child, outcome);
            }
            (None, SignalKind::Message, _) => {
                self.inbox.signals += 1;
                self.expect_message();
            }
            (None, SignalKind::Cancel, _) => {
                self.is_cancelled = true;
                self.on_stop(Stop::within(Reason::Cancelled, Stop::GRACE));
            }
            (None, _, Phase::Waiting(_)) => {
                launch.scope.residency.set_idle(false);
                self.step(Input::Start);
            }
            (None, ..) => self.is_woken = true,
        }
    }

    /// For an effect whose result is not in the loom yet.
    pub(super) fn wait(&mut self, waiting: Waiting) {
        if self.stop.is_some() {
            self.leaves_waits = true;
            self.give_up();
        } else if self.is_woken {
            self.step(Input::Start);
        } else {
            self.phase = Phase::Waiting(waiting);
        }
    }

    /// Fills free slots, goes on with whatever has come, and parks if nothing in its tree can go on.
    pub(super) async fn tend(&mut self) -> Result<(), ActorProcessingErr> {
        let own = loop {
            self.team.fill(&self.context).await?;
            match self.proceed() {
                Standing::Moved => {}
                Standing::Blocked(own) if self.team.is_idle() => break own,
                Standing::Blocked(_) | Standing::Busy => {
                    if self.residence.take().is_some() {
                        self.context.launch.scope.residency.set_idle(false);
                    }
                    return Ok(());
                }
            }
        };
        let waits = Vec::from_iter(own.iter().map(|own| (own.on.into(), own)).chain(self.team.waits()));
        let on = waits.iter().fold(WaitSet::NONE, |all, (on, _)| all.with(*on));
        if let Some(shown) =
            waits.iter().map(|(_, waiting)| *waiting).min_by_key(|waiting| waiting.on).cloned()
        {
            self.park_or_stay(on, shown);
        }
        Ok(())
    }

    fn park_or_stay(&mut self, on: WaitSet, waiting: Waiting) {
        let launch = &self.context.launch;
        let residency = &launch.scope.residency;
        if launch.rank() == Rank::Run
            && let Some(halt) = residency.take_halt()
        {
            (self.halt, self.leaves_waits) = (Some(halt), true);
            return self.give_up();
        }
        if launch.rank() == Rank::Run && residency.kinds().meets(on) {
            residency.set_idle(true);
            self.residence = Some(self.send_after(Message::Left, residency.left(on)));
            return;
        }
        launch.scope.keep_state(&launch.run, &launch.past.tool_state);
        let clock = self.context.clock.as_ref().filter(|_| launch.own_timeout().is_some());
        let records =
            Vec::from_iter(clock.map(|clock| Record::Worked { ms: clock.worked().as_millis() as u64 }));
        let mut result = self.result(Outcome::open(Status::Running));
        (result.waiting, self.parked_on, self.phase) = (Some(waiting), Some(on), Phase::Ending);
        self.effects.end(&self.context, records, result, self.machine.progress(), false);
    }
}
