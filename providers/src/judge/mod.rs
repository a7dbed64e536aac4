//! What a failed attempt means, judged by what happens to other attempts at the same model.
//!
//! An error's status and wording give only a first [`Guess`]. [`judge`] is pure: the limiter keeps the
//! [`History`] and acts on the [`Trouble`], and the client takes the [`Next`] step.

mod call;
mod history;
mod trouble;

use std::time::Duration;

use tokio::time::Instant;

use self::history::Outcome;
pub(crate) use self::{
    call::Call,
    history::{History, Role},
    trouble::Trouble,
};
use crate::{
    Billing, ErrorKind, ModelError,
    error::{Blame, Guess},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// The longest `retry-after` that is obeyed from a server that fails and has never answered.
const LONGEST_REQUESTED: Duration = Duration::from_secs(120);
/// How long every attempt must fail before that is more than a blip.
pub(crate) const BLIP: Duration = Duration::from_secs(3);
/// Long enough for any limit by the minute to have room again.
const OVER_A_MINUTE: Duration = Duration::from_secs(70);
const PROBE_INTERVAL: Duration = Duration::from_secs(30);
const RATE_LIMIT_RETRIES: u32 = 7;
const MOST_RETRIES: f64 = 24.0;
/// How likely a sound request may be to use up its retries by chance.
const BAD_LUCK: f64 = 1e-7;
/// How many calls in a row must fail, with an error that could be each one's own, to put the model in doubt.
const CALLS_TO_DOUBT: u32 = 20;
/// The same where a fallback can take over, so that a mistake costs less.
const CALLS_TO_FALL_BACK: u32 = 5;
/// How many later attempts count as sent at about the same time.
const NEIGHBOURS: u64 = 64;
/// A prompt of this many bytes may meet a limit on tokens, or a window, that a smaller one does not.
const LARGE: u64 = 4_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Verdict {
    /// What the failure shows of the provider.
    pub(crate) trouble: Option<Trouble>,
    pub(crate) next: Next,
    failures: [u32; 2],
    is_singled_out: bool,
}

/// What a call does after a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Try again after a jittered backoff of up to `backoff`, and no sooner than the provider `asked`.
    Retry {
        backoff: Duration,
        asked: Duration,
    },
    /// Attempts in flight will settle it. Judge again shortly.
    Wait,
    /// No other request will settle it. Send a minimal one, and judge again.
    Probe,
    Fail(Blame),
}

/// Judges the latest attempt of `call`, which `history` already has as failed with `error`.
pub(crate) fn judge(history: &History, call: &Call, error: &ModelError, now: Instant) -> Verdict {
    let serial = call.latest.unwrap_or_default();
    let case = Case { history, call, error, serial, now };
    let trouble = case.trouble();
    let has_answered = history.latest_answered.is_some();
    let mut verdict = Verdict {
        trouble,
        next: Next::Wait,
        failures: call.failures,
        is_singled_out: call.is_singled_out || case.has_between(Outcome::Answered),
    };
    let is_rate_limit = error.guess() == Guess::RateLimit;
    let failures = &mut verdict.failures[usize::from(is_rate_limit)];
    *failures = match trouble {
        Some(_) if history.probe_failure().is_some() => 0,
        Some(_) if (has_answered && !case.may_be_billed()) || is_rate_limit => *failures,
        _ => failures.saturating_add(1),
    };
    let failures = *failures;
    verdict.next = match error.guess() {
        Guess::Stopped => Next::Fail(Blame::Request),
        Guess::Request => case.without_retry(),
        Guess::Fault | Guess::RateLimit if !error.may_retry() => case.without_retry(),
        _ if !has_answered && !is_rate_limit => case.before_first_answer(failures),
        _ if !error.may_retry() => case.without_retry(),
        _ => case.with_retries(trouble, failures),
    };
    verdict
}

/// Whether the next attempt of `call` says more of its request than of the provider.
pub(crate) fn is_suspect(history: &History, call: &Call) -> bool {
    call.is_suspect || call.latest.is_some_and(|failed| history.answered_probe > Some(failed))
}

struct Case<'a> {
    history: &'a History,
    call: &'a Call,
    error: &'a ModelError,
    /// Of the attempt that failed.
    serial: u64,
    now: Instant,
}

impl Case<'_> {
    fn trouble(&self) -> Option<Trouble> {
        let failed = self.history.get(self.serial).filter(|attempt| attempt.outcome == Outcome::Failed)?;
        // A server that has never answered is more likely a wrong URL than an outage, and is not waited for.
        let may_pause = self.history.latest_answered.is_some()
            || !matches!(self.error.guess(), Guess::Fault | Guess::Forbidden);
        trouble::of_concurrency(self.history, failed)
            .or_else(|| may_pause.then(|| trouble::of_rate(self.history, failed, self.now))?)
    }

    /// The request is not sent again, so the one question is whether others would fare the same.
    fn without_retry(&self) -> Next {
        let Self { history, call, error, .. } = *self;
        let is_in_doubt = matches!(error.guess(), Guess::Account | Guess::Quota | Guess::Forbidden)
            || history.lost_calls >= CALLS_TO_DOUBT;
        if is_in_doubt && history.latest_answered.is_some_and(|answered| answered < self.serial) {
            match history.probe_failure() {
                _ if self.is_probe_due() => return Next::Probe,
                None => return Next::Wait,
                Some(guess) if guess == error.guess() => return Next::Fail(Blame::Provider),
                Some(_) => {}
            }
        }
        // Bytes are not tokens, so a somewhat larger prompt that was answered does not rule length out.
        let may_be_too_long = matches!(error.kind(), ErrorKind::InvalidRequest | ErrorKind::RequestTooLarge)
            && call.has_history
            && call.bytes >= LARGE.max(history.largest_answered / 2);
        Next::Fail(if may_be_too_long { Blame::Length } else { Blame::Request })
    }

    fn before_first_answer(&self, failures: u32) -> Next {
        let Self { history, call, error, .. } = *self;
        let is_unreachable = error.kind() == ErrorKind::Unreachable;
        if error.guess() == Guess::Fault && failures <= call.max_retries {
            let asked = error.retry_after().unwrap_or_default().min(LONGEST_REQUESTED);
            return Next::Retry { backoff: backoff(if is_unreachable { 1 } else { failures }), asked };
        }
        // The first answer may yet come from an attempt that was sent at about the same time.
        if history.among(0..self.serial + NEIGHBOURS).any(|attempt| attempt.outcome == Outcome::InFlight) {
            return Next::Wait;
        }
        let enough = if call.has_fallback { CALLS_TO_FALL_BACK } else { CALLS_TO_DOUBT };
        Next::Fail(match error.guess() {
            Guess::Fault | Guess::Forbidden if !is_unreachable => {
                if history.lost_calls + 1 >= enough {
                    Blame::Doubt
                } else {
                    Blame::Request
                }
            }
            _ => Blame::Provider,
        })
    }

    fn with_retries(&self, trouble: Option<Trouble>, failures: u32) -> Next {
        let Self { history, call, error, now, .. } = *self;
        let (least_retries, retries) = self.retries();
        let trying_for = call.first_sent.map_or(Duration::ZERO, |sent| now - sent);
        let is_spent = (trouble.is_none() || self.may_be_billed())
            && failures > retries
            && (!self.may_need_room() || trying_for >= OVER_A_MINUTE);
        if is_spent && self.has_between(Outcome::Answered) {
            return Next::Fail(Blame::Request);
        } else if is_spent && self.has_between(Outcome::InFlight) {
            return Next::Wait;
        }
        let backoff = match trouble {
            // Slots come free only as calls end, so it asks less often.
            Some(Trouble::NoSlot) => 4 * backoff(call.attempts),
            // The limiter paces it.
            Some(_) if !call.is_suspect => Duration::ZERO,
            // More retries are spread over about the same time.
            _ => backoff(failures.saturating_mul(least_retries.max(1)).div_ceil(retries.max(1))),
        };
        let asked = error.retry_after().unwrap_or_default();
        let retry = Next::Retry { backoff, asked };
        match history.latest_answered > Some(self.serial) {
            true if asked > self.patience(error.guess()) => Next::Fail(Blame::Request),
            true => retry,
            false => self.while_none_is_answered(trouble, is_spent).unwrap_or(retry),
        }
    }

    /// What comes before a retry, when nothing that was sent after the failed attempt has been answered.
    fn while_none_is_answered(&self, trouble: Option<Trouble>, is_spent: bool) -> Option<Next> {
        let Self { history, call, error, now, .. } = *self;
        // What a probe met is the provider's own trouble, whatever this request met.
        let probe_failure = history.probe_failure();
        let guess = probe_failure.filter(|guess| *guess != Guess::Request).unwrap_or(error.guess());
        let failing_for = history.failing_since.map_or(Duration::ZERO, |since| now - since);
        let is_out_of_patience =
            failing_for.saturating_add(error.retry_after().unwrap_or_default()) > self.patience(guess);
        // A few requests that always fail look like an outage when there are no others. A rate limit is given time
        // to pass first, unless that has been seen to happen here.
        let is_rate_limit = guess == Guess::RateLimit;
        let delay = if is_rate_limit && history.answered_probe.is_none() { OVER_A_MINUTE } else { BLIP };
        let is_unclear = is_spent || (matches!(trouble, Some(Trouble::Outage(_))) && failing_for >= delay);
        let would_tell = !self.may_need_room() || call.is_singled_out || failing_for >= OVER_A_MINUTE;
        let needs_probe =
            (is_out_of_patience && history.latest_answered.is_some()) || (is_unclear && would_tell);
        let is_anything_out = history.among(0..u64::MAX).any(|attempt| attempt.outcome == Outcome::InFlight);
        if needs_probe && !is_anything_out && self.is_probe_due() {
            Some(Next::Probe)
        } else if (is_out_of_patience || (is_spent && self.may_be_billed()))
            && is_anything_out
            && probe_failure.is_none()
        {
            Some(Next::Wait)
        } else if is_out_of_patience {
            let may_pass = is_rate_limit || guess == Guess::Fault;
            Some(Next::Fail(if may_pass { Blame::Outlasted } else { Blame::Provider }))
        } else {
            (call.has_fallback && !is_rate_limit && probe_failure.is_some())
                .then_some(Next::Fail(Blame::Outage))
        }
    }

    /// Such a failure, a timeout say, uses up a retry even when the provider seems to be in trouble, until a probe
    /// has shown that it is.
    fn may_be_billed(&self) -> bool {
        self.error.billing() != Billing::Free
    }

    /// That small requests get through a limit on tokens does not show that a large one never will.
    fn may_need_room(&self) -> bool {
        matches!(self.error.guess(), Guess::RateLimit | Guess::Quota) && self.call.bytes >= LARGE
    }

    /// How many failures of its own a request is allowed: at least, and given how often others come through theirs.
    fn retries(&self) -> (u32, u32) {
        let least = match self.error.guess() {
            Guess::Fault if self.call.max_retries == 0 => return (0, 0),
            Guess::Fault => self.call.max_retries,
            Guess::RateLimit | Guess::Quota => RATE_LIMIT_RETRIES,
            _ => 1,
        };
        (least, least.max((BAD_LUCK.ln() / self.history.share_overcome().ln()).min(MOST_RETRIES) as u32))
    }

    /// How long every attempt may fail for such a cause before calls do.
    fn patience(&self, guess: Guess) -> Duration {
        match guess {
            Guess::Fault => self.call.patience,
            Guess::RateLimit => self.call.rate_limit_patience(),
            Guess::Quota => OVER_A_MINUTE,
            _ => BLIP,
        }
    }

    /// Whether an attempt that was sent between this call's last two has `outcome`.
    fn has_between(&self, outcome: Outcome) -> bool {
        let Some(previous) = self.call.previous else { return false };
        match self.history.get(self.serial) {
            Some(_) => self.history.among(previous..self.serial).any(|attempt| attempt.outcome == outcome),
            // So many have been sent since that it is no longer kept.
            None => outcome == Outcome::Answered && self.history.latest_answered > Some(self.serial),
        }
    }

    fn is_probe_due(&self) -> bool {
        self.history
            .probe
            .is_none_or(|probe| probe.failure.is_some() && self.now - probe.sent >= PROBE_INTERVAL)
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF)
}
