//! What holds back the calls to one model, and what their outcomes teach.

use std::time::Duration;

use convoke_domain::{ModelSettings, RateLimits, Usage};
use tokio::time::Instant;

use super::{
    Demand, Memo,
    demand::Forecast,
    meter::{Mark, Meter},
    quota::Quota,
    throttle::{Cause, Throttle},
    wait::{Hold, WaitReason},
};
use crate::{
    Billing, Blame, ErrorKind, ModelError, RateReport,
    error::Guess,
    judge::{self, Call, History, Next, Role, Trouble, Verdict},
};

/// Calls in flight while nothing is known. Each answer adds one, which doubles them every round trip.
const FIRST_WINDOW: u32 = 8;
/// After this long with no call, earlier failures say nothing about the provider.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(120);

pub(crate) struct LaneSettings {
    pub(crate) model: String,
    pub(crate) limits: RateLimits,
    /// Whether to start with a few calls, unless limits are remembered.
    pub(crate) slow_start: bool,
    pub(crate) memo: Option<Memo>,
}

impl LaneSettings {
    /// For a model with no server to be careful of.
    pub(crate) fn in_process(model: &ModelSettings) -> Self {
        Self { model: model.name.clone(), limits: model.limits, slow_start: false, memo: None }
    }
}

/// What an admitted call has taken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grant {
    demand: Demand,
    /// Its tokens, as the configured limits have counted them.
    pub(super) reserved: f64,
    request_mark: Mark,
    token_mark: Mark,
    output_mark: Mark,
    serial: u64,
    sent: Instant,
    /// As it stands with this attempt; `None` for a probe.
    pub(super) call: Option<Call>,
    pub(super) is_background: bool,
}

/// How an admitted call ended.
#[derive(Clone, Copy)]
pub(super) enum Ending<'a> {
    Unsent,
    /// It was dropped in flight, and keeps what it took.
    Abandoned,
    Answered(&'a Usage, &'a RateReport),
    Failed(&'a ModelError),
}

impl Grant {
    /// The tokens that it turned out to count for.
    pub(super) fn charge(&self, ending: Ending<'_>) -> f64 {
        let charge = match ending {
            Ending::Answered(usage, _) => self.demand.charge(usage),
            Ending::Failed(error) => match error.billing() {
                Billing::Reported(usage) => self.demand.charge(&usage),
                Billing::Free if error.kind() == ErrorKind::RequestTooLarge => Some(0.0),
                Billing::Free => self.demand.charge(&Usage::default()),
                Billing::Unknown => None,
            },
            Ending::Unsent | Ending::Abandoned => None,
        };
        charge.unwrap_or(self.reserved)
    }
}

pub(super) struct Lane {
    pub(super) model: String,
    pub(super) limits: RateLimits,
    pub(super) quota: Quota,
    /// How many calls are waiting out a backoff, and when the latest of them is due.
    pub(super) backing_off: (usize, Option<Instant>),
    pub(super) latest_error: Option<ModelError>,
    in_flight: u32,
    window: u32,
    forecast: Forecast,
    requests: Meter,
    tokens: Meter,
    output: Meter,
    throttle: Throttle,
    history: History,
    active_at: Option<Instant>,
}

impl Lane {
    pub(super) fn new(settings: &LaneSettings, remembered: RateLimits) -> Self {
        let starts_slowly = settings.slow_start && remembered == RateLimits::default();
        Self {
            model: settings.model.clone(),
            limits: settings.limits,
            quota: Quota::new(settings.limits),
            backing_off: (0, None),
            latest_error: None,
            in_flight: 0,
            window: if starts_slowly { FIRST_WINDOW } else { u32::MAX },
            forecast: Forecast::default(),
            requests: Meter::remembering(remembered.requests_per_minute),
            tokens: Meter::remembering(remembered.tokens_per_minute),
            output: Meter::default(),
            throttle: Throttle::default(),
            history: History::default(),
            active_at: None,
        }
    }

    pub(super) fn set_share(&mut self, fraction: f64) {
        self.quota.set_share(fraction);
        for meter in [&mut self.requests, &mut self.tokens, &mut self.output] {
            meter.set_share(fraction);
        }
    }

    pub(super) fn learned(&self) -> RateLimits {
        RateLimits::new(self.requests.per_minute(), self.tokens.per_minute())
    }

    pub(super) fn token_limit(&self) -> Option<u64> {
        self.quota.token_limit().into_iter().chain(self.tokens.confirmed()).min()
    }

    pub(super) fn expected_tokens(&self, demand: Demand) -> f64 {
        self.forecast.tokens(demand)
    }

    pub(super) fn hold(&self, demand: Demand, now: Instant) -> Option<Hold> {
        let metered = |meter: &Meter, weight, reason: fn(u64) -> WaitReason| {
            Hold::timed(reason(meter.per_minute()?), meter.ready_at(weight))
        };
        Hold::longest([
            (self.in_flight >= self.window)
                .then_some(Hold { reason: WaitReason::SlowStart(self.window), until: None }),
            self.quota.hold(self.expected_tokens(demand)),
            metered(&self.requests, 1.0, WaitReason::Requests),
            metered(&self.tokens, demand.weight(), WaitReason::Tokens),
            metered(&self.output, self.forecast.reply(demand), WaitReason::OutputTokens),
            self.throttle.hold(self.in_flight, now),
        ])
    }

    pub(super) fn pause(&self, now: Instant) -> Option<Hold> {
        self.throttle.pause(now)
    }

    /// Takes what an attempt of `call` needs, or with `None` a probe.
    pub(super) fn take(&mut self, demand: Demand, mut call: Option<Call>, now: Instant) -> Grant {
        let idle_since = self.active_at.max(self.throttle.paused_until()).max(self.backing_off.1);
        if self.in_flight == 0 && idle_since.is_some_and(|since| now.duration_since(since) > FORGOTTEN_AFTER)
        {
            self.history.forget();
            self.throttle = Throttle::default();
        }
        let role = match (&call, self.throttle.depart(now)) {
            (None, _) => Role::Probe,
            (Some(call), _) if judge::is_suspect(&self.history, call) => Role::Suspect,
            (_, true) => Role::Slowed,
            (_, false) => Role::Ordinary,
        };
        let serial = self.history.send(call.and_then(|call| call.first), role, self.in_flight, now);
        call.iter_mut().for_each(|call| call.sent(serial, role, now));
        let reserved = self.expected_tokens(demand);
        self.in_flight += 1;
        self.quota.take(reserved);
        Grant {
            demand,
            reserved,
            request_mark: self.requests.take(1.0, now),
            token_mark: self.tokens.take(demand.weight(), now),
            output_mark: self.output.take(self.forecast.reply(demand), now),
            serial,
            sent: now,
            call,
            is_background: false,
        }
    }

    /// Frees the attempt's place and learns from its ending. A call's failure is also judged.
    pub(super) fn end(&mut self, grant: &Grant, ending: Ending<'_>, now: Instant) -> Option<Verdict> {
        self.in_flight -= 1;
        self.active_at = Some(now);
        match ending {
            Ending::Abandoned => self.history.dropped(grant.serial),
            Ending::Unsent => {
                self.history.dropped(grant.serial);
                self.give_back(grant);
            }
            Ending::Answered(usage, rates) => self.answered(grant, usage, rates, now),
            Ending::Failed(error) => return self.failed(grant, error, now),
        }
        None
    }

    /// Judges the latest failure of `call` by what is known now.
    pub(super) fn judge(&mut self, call: &Call, error: &ModelError, now: Instant) -> Verdict {
        let verdict = judge::judge(&self.history, call, error, now);
        if let Next::Fail(blame) = verdict.next {
            let is_its_own = matches!(blame, Blame::Request | Blame::Length);
            self.history.lost(call, is_its_own, error);
            if !is_its_own {
                self.throttle.resume(now);
            }
        }
        verdict
    }

    fn answered(&mut self, grant: &Grant, usage: &Usage, rates: &RateReport, now: Instant) {
        let (bytes, failures) = grant.call.map_or((0, 0), |call| (call.bytes, call.failures.iter().sum()));
        self.history.answered(grant.serial, bytes, failures);
        self.window = self.window.saturating_add(1);
        self.throttle.answered(now - grant.sent);
        match grant.call {
            Some(_) => self.forecast.learn(grant.demand, usage),
            // The failures that were taken for the provider's trouble were their requests' own.
            None => self.throttle = Throttle::default(),
        }
        self.observe(grant, rates, now);
        self.requests.forget_unconfirmed();
        self.tokens.forget_unconfirmed();
    }

    fn failed(&mut self, grant: &Grant, error: &ModelError, now: Instant) -> Option<Verdict> {
        let rates = error.rates();
        if matches!(
            error.kind(),
            ErrorKind::RateLimited | ErrorKind::RequestTooLarge | ErrorKind::Unreachable
        ) {
            self.give_back(grant);
        }
        self.observe(grant, rates, now);
        let is_evidence = self.history.failed(grant.serial, error, now);
        if is_evidence {
            self.throttle.failed(self.in_flight);
            self.latest_error = Some(error.clone());
        }
        let verdict = self.judge(&grant.call?, error, now);
        if let Some(trouble) = verdict.trouble.filter(|_| !matches!(verdict.next, Next::Fail(_))) {
            let is_rate_limit = matches!(error.guess(), Guess::RateLimit | Guess::Quota);
            let is_reported = self.requests.explains(rates.requests, 1.0)
                || self.tokens.explains(rates.tokens, grant.demand.weight())
                || self.output.explains(rates.output_tokens, self.forecast.reply(grant.demand));
            if let Trouble::Outage(_) = trouble {
                self.history.paused();
            } else if let Trouble::Rate(_) = trouble {
                self.history.slowed(grant.serial);
                if is_rate_limit && !is_reported && rates.requests.is_some() {
                    // It had requests to spare and refused all the same, so it enforces them over a shorter time.
                    self.requests.pace_evenly();
                }
            }
            let asked = if let Next::Retry { asked, .. } = verdict.next { asked } else { Duration::ZERO };
            self.throttle.apply(trouble, Cause { is_rate_limit, is_reported, asked }, now);
        }
        Some(verdict)
    }

    fn give_back(&mut self, grant: &Grant) {
        self.requests.give_back(grant.request_mark);
        self.tokens.give_back(grant.token_mark);
        self.output.give_back(grant.output_mark);
    }

    fn observe(&mut self, grant: &Grant, rates: &RateReport, now: Instant) {
        if let Some(allowance) = rates.requests {
            self.requests.observe(grant.request_mark, allowance, now);
        }
        if let Some(allowance) = rates.tokens {
            self.tokens.observe(grant.token_mark, allowance, now);
        }
        if let Some(allowance) = rates.output_tokens {
            self.output.observe(grant.output_mark, allowance, now);
        }
    }
}
