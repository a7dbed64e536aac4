//! The ways that an entity stops.

use std::{sync::Arc, time::Duration};

use convoke_domain::{EventKind, Outcome, Reason, Record, RunResult, Spend, Status, Usage, machine::Input};
use convoke_loom::LoomError;

use super::{Entity, Message, Phase};
use crate::{Halt, Launch, Stop, milestones, spans};

impl Entity {
    /// The first reason stands. A later stop can only shorten the grace.
    pub(super) fn on_stop(&mut self, stop: Stop) {
        let reason = self.stop.map_or(stop.reason, |earlier| earlier.reason);
        self.stop = Some(Stop { reason, ..stop });
        self.machine.wind_down(reason);
        self.leaves_waits |= matches!(
            self.phase,
            Phase::Recalling | Phase::AskingPerson | Phase::Waiting(_) | Phase::Preparing
        );
        let request_is_out = self.context.gate.shut();
        let below = if reason == Reason::Cancelled { reason } else { Reason::ParentTerminated };
        self.team.stop(Stop { reason: below, ..stop });
        match self.phase {
            Phase::Recalling | Phase::Delegating(_) | Phase::Finishing(_) | Phase::Ending => {}
            Phase::Asking if request_is_out => {
                self.remind(Message::GraceOver, tokio::time::sleep(stop.grace))
            }
            Phase::UsingTool => self.remind(Message::GraceOver, tokio::time::sleep(stop.tool_grace)),
            Phase::Asking
            | Phase::AskingPerson
            | Phase::Waiting(_)
            | Phase::Preparing
            | Phase::Awaiting(_)
            | Phase::Interrupting(_)
            | Phase::Held => self.give_up(),
        }
    }

    pub(super) fn on_grace_over(&mut self) {
        if matches!(self.phase, Phase::Asking) && self.context.gate.shut() {
            // The request is dropped and may still be billed. A failure to write shows in the next write.
            let Launch { scope, run, .. } = &*self.context.launch;
            let dropped = Record::Settled { reserved: Spend::default(), usage: Usage::unreported() };
            drop(scope.runtime.loom.append(run.clone(), vec![dropped]));
        }
        if matches!(self.phase, Phase::Asking | Phase::UsingTool) {
            self.give_up();
        }
    }

    pub(super) fn on_child_halted(&mut self, halt: Halt) {
        let grace = match halt {
            // Its siblings' calls may be smaller, and still fit.
            Halt::Budget { .. } => None,
            Halt::Provider(_) | Halt::Outage(_) => Some(Stop::PATIENT),
            Halt::Loom(_) => Some(Duration::ZERO),
        };
        if let Some(grace) = grace {
            self.team.stop(Stop::within(Reason::ParentTerminated, grace));
        }
        if self.halt.is_none() || matches!(halt, Halt::Loom(_)) {
            self.halt = Some(halt);
        }
    }

    /// Ends where it stands, for the halt or the stop that it has met.
    pub(super) fn give_up(&mut self) {
        match (self.halt.clone(), self.stop) {
            (Some(Halt::Loom(error)), _) => self.abandon(error),
            (Some(Halt::Provider(error) | Halt::Outage(error)), _) => self.step(Input::Failed(error)),
            (Some(Halt::Budget { shortfall, .. }), _) => self.step(Input::Stopped(shortfall.reason)),
            (None, stop) => self.step(Input::Stopped(stop.map_or(Reason::Cancelled, |stop| stop.reason))),
        }
    }

    /// Ends with `outcome`, once it has stopped the children that are still at work.
    pub(super) fn finish(&mut self, records: Vec<Record>, outcome: Outcome) {
        let has_answer = outcome.status == Status::Terminated;
        self.halt.take_if(|_| has_answer);
        self.leaves_waits |= self.team.has_unfinished();
        if self.team.is_idle() {
            return self.record_end(records, outcome);
        }
        let Launch { scope, run, .. } = &*self.context.launch;
        self.effects.after(scope.runtime.loom.append(run.clone(), records));
        self.effects.abort();
        if self.stop.is_none() {
            // No one will use the replies to the children of an entity that has its answer.
            let grace = if has_answer { Duration::ZERO } else { Stop::GRACE };
            self.team.stop(Stop { reason: Reason::ParentTerminated, grace, tool_grace: Stop::GRACE });
        }
        self.phase = Phase::Finishing(Box::new(outcome));
    }

    pub(super) fn record_end(&mut self, records: Vec<Record>, mut outcome: Outcome) {
        let redactor = &self.context.launch.scope.runtime.redactor;
        outcome.error.iter_mut().for_each(|error| redactor.redact_string(error));
        let run = &self.context.launch.run;
        if let Some(Halt::Budget { shortfall, .. }) = &self.halt {
            outcome.detail = Some(shortfall.to_string());
        }
        // Its own budget is its own affair, and an outcome like any other for its parent.
        self.halt.take_if(|halt| matches!(halt, Halt::Budget { owner, .. } if owner.as_ref() == Some(run)));
        // Work that was interrupted, or halted from above, goes on later, and what it waits on stands until then.
        let is_interrupted =
            !self.is_cancelled && (self.halt.is_some() || outcome.reason == Some(Reason::Cancelled));
        if self.was_never_reached(&outcome) {
            outcome = Outcome::open(Status::Pending);
        }
        self.phase = Phase::Ending;
        let result = self.result(outcome);
        self.effects.end(
            &self.context,
            records,
            result,
            self.machine.progress(),
            self.leaves_waits && !is_interrupted,
        );
    }

    /// Ends without a record, since none can be made. The loom shows the run as interrupted.
    pub(super) fn abandon(&mut self, error: LoomError) {
        // Its children are linked to it, and end with it.
        let result = self.result(Outcome::failed(&error));
        (self.halt, self.parked_on) = (Some(Halt::Loom(error)), None);
        milestones::ended(&self.context.launch, &result);
        self.exit(Arc::new(result), false);
    }

    pub(super) fn exit(&mut self, result: Arc<RunResult>, is_recorded: bool) {
        let Launch { scope, run, span, .. } = &*self.context.launch;
        spans::ended(span, &result);
        scope.emit(run, || {
            result.waiting.clone().map_or_else(|| EventKind::Ended(Arc::clone(&result)), EventKind::Parked)
        });
        self.phase = Phase::Ending;
        self.ended = Some((result, is_recorded));
        self.myself.stop(None);
    }

    /// Whether this is a row that its batch stopped before it had a reply.
    fn was_never_reached(&self, outcome: &Outcome) -> bool {
        let launch = &self.context.launch;
        let batch_stopped =
            outcome.reason == Some(Reason::Cancelled) || matches!(self.halt, Some(Halt::Budget { .. }));
        batch_stopped
            && !self.is_cancelled
            && launch.scope.is_batch
            && launch.run.parent().is_none()
            && self.machine.progress().turns() == 0
    }

    pub(super) fn result(&self, outcome: Outcome) -> RunResult {
        let progress = self.machine.progress();
        let mut result = RunResult::new(self.context.launch.run.clone(), outcome);
        result.model = progress.model().filter(|_| result.status != Status::Failed).map(str::to_owned);
        result.logprob = progress.logprob().filter(|_| result.is_terminated());
        result.turns = progress.turns();
        result.usage = progress.usage();
        result.usage += self.wasted;
        result.trace_id.clone_from(&self.trace_id);
        result
    }
}
