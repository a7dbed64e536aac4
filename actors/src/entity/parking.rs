//! Waiting without an actor.
//!
//! An entity that can't go on records that and ends, and so does a parent whose children have all parked. A signal
//! travels down the tree, and whoever is the nearest live ancestor starts the parked child again.

use convoke_domain::{Outcome, Reason, Record, Status, WaitSet, Waiting, machine::Input};
use convoke_loom::{Signal, SignalKind};
use ractor::ActorProcessingErr;

use super::{Entity, Message, Phase};
use crate::{Stop, launch::Rank};

impl Entity {
    pub(super) fn on_signal(&mut self, signal: &Signal) {
        let launch = &self.context.launch;
        match (launch.run.child_towards(&signal.run), signal.kind, &mut self.phase) {
            (Some(child), _, Phase::Delegating(fan_out)) => fan_out.signal(&child, signal),
            // A child that starts from now on reads the loom for itself.
            (Some(_), ..) => {}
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
            self.phase = Phase::Waiting(waiting.clone());
            self.park_or_stay(waiting.on.into(), waiting);
        }
    }

    /// Fills free slots, goes on once every child has ended, and parks if nothing can go on.
    pub(super) async fn tend(&mut self) -> Result<(), ActorProcessingErr> {
        let fan_out = match &mut self.phase {
            Phase::Delegating(fan_out) => fan_out,
            Phase::Waiting(waiting) => {
                let waiting = waiting.clone();
                self.park_or_stay(waiting.on.into(), waiting);
                return Ok(());
            }
            _ => return Ok(()),
        };
        fan_out.fill(&self.context).await?;
        let launch = &self.context.launch;
        if !fan_out.is_idle() {
            if launch.rank() == Rank::Run {
                launch.scope.residency.set_idle(false);
            }
            return Ok(());
        }
        let (waits, goes_on) = (fan_out.waits(), self.halt.is_none() && self.stop.is_none());
        self.leaves_waits |= waits.is_some() && !goes_on;
        if let Some((on, waiting)) = waits.filter(|_| goes_on) {
            self.park_or_stay(on, waiting);
        } else if let Phase::Delegating(fan_out) = std::mem::replace(&mut self.phase, Phase::Held) {
            let outcomes = fan_out.into_outcomes(launch);
            if goes_on { self.step(Input::ChildrenEnded(outcomes)) } else { self.give_up() }
        }
        Ok(())
    }

    fn park_or_stay(&mut self, on: WaitSet, waiting: Waiting) {
        let launch = &self.context.launch;
        let residency = &launch.scope.residency;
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
