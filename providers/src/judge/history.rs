//! The recent attempts at one model, in the order in which they were sent.

use std::{collections::VecDeque, ops::Range};

use tokio::time::Instant;

use super::Call;
use crate::{ErrorKind, ModelError, error::Guess};

const KEPT: usize = 1024;
/// How much less each answered call counts than the next.
const FADE: f64 = 0.99;

/// What an attempt's outcome is evidence of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    /// Sent below a load that the provider has already taken, so a failure is not for lack of capacity.
    Slowed,
    /// Its request has been shown to be at fault, so a failure says nothing of the provider.
    Suspect,
    /// A minimal request of our own, so a failure can only be the provider's.
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    InFlight,
    Answered,
    Failed,
    /// It was dropped, or refused for what it asked.
    Uninformative,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Attempt {
    pub(super) serial: u64,
    /// The serial of its request's first attempt.
    pub(super) request: u64,
    pub(super) sent: Instant,
    /// How many others were in flight when it was sent, not counting those that have failed since.
    pub(super) load: u32,
    pub(super) role: Role,
    pub(super) outcome: Outcome,
}

/// The latest time that the rate was found too high.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slowdown {
    /// The attempt that showed it.
    pub(super) cause: Attempt,
    /// How many attempts after `cause` have failed.
    pub(super) failures: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    serial: u64,
    pub(super) sent: Instant,
    /// `None` while it is in flight.
    pub(super) failure: Option<Guess>,
}

#[derive(Default)]
pub(crate) struct History {
    attempts: VecDeque<Attempt>,
    sent: u64,
    pub(super) slowdown: Option<Slowdown>,
    /// The first attempt that was sent after the latest pause began.
    pub(super) first_informed: u64,
    /// The serial of the last to be sent, among those that were answered.
    pub(super) latest_answered: Option<u64>,
    /// The serial of the latest probe that was answered.
    pub(super) answered_probe: Option<u64>,
    /// In bytes.
    pub(super) largest_answered: u64,
    /// The first failure since the latest answer.
    pub(super) failing_since: Option<Instant>,
    /// The latest probe, until it or a later attempt is answered.
    pub(super) probe: Option<Probe>,
    /// How many calls have failed for good with no later attempt answered, and the serial that they began at.
    pub(super) lost_calls: u32,
    first_lost: u64,
    /// Fading counts of the calls that were answered, and of the failures that they came through.
    answered: f64,
    overcome: f64,
}

impl History {
    /// Notes an attempt that leaves with `load` others in flight, and returns its serial.
    pub(crate) fn send(&mut self, request: Option<u64>, role: Role, load: u32, now: Instant) -> u64 {
        let serial = self.sent;
        self.sent += 1;
        if self.attempts.len() == KEPT {
            self.attempts.pop_front();
        }
        if role == Role::Probe {
            self.probe = Some(Probe { serial, sent: now, failure: None });
        }
        let request = request.unwrap_or(serial);
        self.attempts.push_back(Attempt {
            serial,
            request,
            sent: now,
            load,
            role,
            outcome: Outcome::InFlight,
        });
        serial
    }

    /// Notes the answer to a prompt of `bytes`, which came after `failures` that nothing explained.
    pub(crate) fn answered(&mut self, serial: u64, bytes: u64, failures: u32) {
        self.latest_answered = self.latest_answered.max(Some(serial));
        self.largest_answered = self.largest_answered.max(bytes);
        self.failing_since = None;
        self.probe.take_if(|probe| probe.serial <= serial);
        if serial > self.first_lost {
            self.lost_calls = 0;
        }
        self.answered = self.answered * FADE + 1.0;
        self.overcome = self.overcome * FADE + f64::from(failures);
        if self.settle(serial, Outcome::Answered) == Some(Role::Probe) {
            self.answered_probe = Some(serial);
            let earlier = self.attempts.iter_mut().rev().skip_while(|attempt| attempt.serial >= serial);
            earlier
                .take_while(|attempt| attempt.outcome == Outcome::Failed)
                .for_each(|attempt| attempt.role = Role::Suspect);
        }
    }

    /// Notes a failure, and returns whether it may be the provider's.
    pub(crate) fn failed(&mut self, serial: u64, error: &ModelError, now: Instant) -> bool {
        let is_about_request = matches!(error.guess(), Guess::Request | Guess::Stopped);
        let outcome = if is_about_request { Outcome::Uninformative } else { Outcome::Failed };
        self.settle(serial, outcome);
        if let Some(probe) = self.probe.as_mut().filter(|probe| probe.serial == serial) {
            probe.failure = Some(error.guess());
        }
        if is_about_request {
            return false;
        }
        self.failing_since.get_or_insert(now);
        let later = self.attempts.iter_mut().rev().take_while(|attempt| attempt.serial > serial);
        later.for_each(|attempt| attempt.load = attempt.load.saturating_sub(1));
        if let Some(slowdown) = self.slowdown.as_mut().filter(|slowdown| serial > slowdown.cause.serial) {
            slowdown.failures += 1;
        }
        true
    }

    pub(crate) fn dropped(&mut self, serial: u64) {
        self.settle(serial, Outcome::Uninformative);
        self.probe.take_if(|probe| probe.serial == serial);
    }

    /// Notes that the attempt `serial` has led to a lower rate.
    pub(crate) fn slowed(&mut self, serial: u64) {
        self.paused();
        let later = self.among(serial + 1..self.sent);
        let failures = later.filter(|attempt| attempt.outcome == Outcome::Failed).count() as u64;
        self.slowdown = self.get(serial).map(|&cause| Slowdown { cause, failures });
    }

    /// Notes that all calls have paused, so that the failures until now don't count against the rate afterwards.
    pub(crate) fn paused(&mut self) {
        self.first_informed = self.sent;
    }

    /// Notes that `call` has failed for good. If its request was to blame, its attempts are evidence no more.
    pub(crate) fn lost(&mut self, call: &Call, is_to_blame: bool, error: &ModelError) {
        if self.lost_calls == 0 {
            self.first_lost = call.latest.unwrap_or_default();
        }
        let may_be_general = error.guess() != Guess::Request || error.kind() == ErrorKind::InvalidRequest;
        self.lost_calls = self.lost_calls.saturating_add(u32::from(may_be_general));
        if let Some(request) = call.first.filter(|_| is_to_blame) {
            let since = self.attempts.iter_mut().rev().take_while(|attempt| attempt.serial >= request);
            since.filter(|attempt| attempt.request == request).for_each(|own| own.role = Role::Suspect);
            if error.guess() != Guess::Request {
                self.failing_since = None;
            }
        }
    }

    /// Forgets the failures, which after a long silence say nothing of the provider.
    pub(crate) fn forget(&mut self) {
        let Self { sent, latest_answered, largest_answered, .. } = *self;
        *self = Self { sent, latest_answered, largest_answered, ..Self::default() };
    }

    /// The share of attempts that fail, and whose requests are then answered.
    pub(super) fn share_overcome(&self) -> f64 {
        self.overcome / (self.answered + self.overcome).max(1.0)
    }

    /// What the latest probe failed with, if it did.
    pub(super) fn probe_failure(&self) -> Option<Guess> {
        self.probe?.failure
    }

    pub(super) fn get(&self, serial: u64) -> Option<&Attempt> {
        self.attempts.get(self.index(serial)?)
    }

    /// Those that are still kept, newest first.
    pub(super) fn among(&self, serials: Range<u64>) -> impl Iterator<Item = &Attempt> + Clone {
        let [start, end] =
            [serials.start, serials.end].map(|serial| self.index(serial.min(self.sent)).unwrap_or(0));
        self.attempts.range(start..end.max(start)).rev()
    }

    fn index(&self, serial: u64) -> Option<usize> {
        usize::try_from(serial.checked_sub(self.sent - self.attempts.len() as u64)?).ok()
    }

    fn settle(&mut self, serial: u64, outcome: Outcome) -> Option<Role> {
        let attempt = self.attempts.get_mut(self.index(serial)?)?;
        attempt.outcome = outcome;
        Some(attempt.role)
    }
}
