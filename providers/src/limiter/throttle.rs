//! Acts on a provider's [`Trouble`]: a shared pause, a lower rate, or fewer calls in flight.
//!
//! Either limit restarts at what the provider was seen to take, stays near that for a while, and then rises
//! ever faster until it meets trouble again or holds nothing back.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    bucket::Bucket,
    wait::{Hold, WaitReason},
};
use crate::judge::{BLIP, Trouble};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// No rate limit refuses everything for this long, so what was measured before it is void.
const LONGEST_LIMIT: Duration = Duration::from_secs(90);
const BURST: Duration = Duration::from_millis(20);
/// In calls a second.
const RETURN_RATE: f64 = 4.0;
const FULL_SPEED: f64 = 5_000.0;
const SLOWEST: f64 = 1.0 / 120.0;
/// For each call, so that a refusal is heard before many more are sent.
const MOST_GROWTH: f64 = 1.2;
/// Once a rate has been measured, refusals at the most calls in flight are likely to be about that rate too.
const DOUBTS: u32 = 6;
/// The part of its turn that a failed attempt hands on, so that one sent a little early wastes little.
const REFUND: f64 = 0.8;

#[derive(Default)]
pub(super) struct Throttle {
    /// When it ends, and why.
    pause: Option<(Instant, WaitReason)>,
    pace: Option<Pace>,
    window: Option<Window>,
    /// How many more times a limit on calls in flight must be met to be believed.
    doubts: u32,
    latest_departure: Option<Instant>,
    /// Of the latest answer.
    latency: Duration,
}

/// A limit on the rate.
struct Pace {
    bucket: Bucket,
    /// `None` while calls return from a pause, with no rate known.
    target: Option<Target>,
    /// Whether the provider's rate can be measured from the start of this pace to the next trouble.
    is_measuring: bool,
    since: Instant,
    sent: f64,
}

/// A rate in calls a second that is likely to be the limit, and the seconds and the calls that it takes to get back to it.
#[derive(Clone, Copy)]
struct Target {
    rate: f64,
    seconds: f64,
    calls: f64,
    /// A rate that the provider has surely taken.
    proven: f64,
}

/// A limit on calls in flight.
#[derive(Clone, Copy)]
struct Window {
    base: f64,
    /// How many answers it takes to try one call more.
    period: f64,
    answers: f64,
}

impl Pace {
    fn new(target: Option<Target>, is_measuring: bool, since: Instant) -> Self {
        let mut pace = Self { bucket: Bucket::new(1.0, BURST), target, is_measuring, since, sent: 0.0 };
        pace.bucket.reshape(pace.rate(since), BURST);
        pace
    }

    fn rate(&self, now: Instant) -> f64 {
        let Some(Target { rate, seconds, calls, .. }) = self.target else { return RETURN_RATE + self.sent };
        let progress = (now.duration_since(self.since).as_secs_f64() / seconds).min(self.sent / calls);
        let factor = 0.92 + 0.08 * progress.powf(2.0 + progress / 3.0);
        (rate * factor.min(MOST_GROWTH.powf(self.sent))).min(FULL_SPEED)
    }

    fn quarter_turn(&self) -> Duration {
        Duration::from_secs_f64(0.25 / self.bucket.per_second())
    }
}

impl Window {
    fn size(&self) -> u32 {
        (self.base + (self.answers / self.period).powi(3) * (self.base / 10.0).max(1.0)) as u32
    }
}

impl Throttle {
    pub(super) fn pause(&self, now: Instant) -> Option<Hold> {
        self.pause.and_then(|(until, reason)| Hold::timed(reason, Some(until).filter(|until| *until > now)))
    }

    pub(super) fn paused_until(&self) -> Option<Instant> {
        self.pause.map(|(until, _)| until)
    }

    pub(super) fn hold(&self, in_flight: u32, now: Instant) -> Option<Hold> {
        let paced = || {
            let bucket = &self.pace.as_ref()?.bucket;
            Hold::timed(WaitReason::Throttled((bucket.per_second() * 60.0) as u64), bucket.ready_at(1.0))
        };
        let full = || {
            let size = self.window.map(|window| window.size()).filter(|size| in_flight >= *size)?;
            Some(Hold { reason: WaitReason::Busy(size), until: None })
        };
        // A call beyond the known number goes by itself, or a limit on the rate could refuse it just the same.
        let spaced = || {
            let size = self.window.filter(|window| f64::from(in_flight) >= window.base)?.size();
            let due = self.latest_departure? + self.latency / size.max(1);
            Hold::timed(WaitReason::Busy(in_flight), Some(due).filter(|due| *due > now))
        };
        self.pause(now).or_else(full).or_else(spaced).or_else(paced)
    }

    /// Counts an attempt, and returns whether it goes below a rate that the provider was seen to take.
    pub(super) fn depart(&mut self, now: Instant) -> bool {
        self.latest_departure = Some(now);
        let Some(pace) = &mut self.pace else { return false };
        pace.sent += 1.0;
        let rate = pace.rate(now);
        pace.bucket.reshape(rate, BURST);
        pace.bucket.take(1.0);
        let is_slowed = pace.target.is_some_and(|target| rate < target.proven);
        self.pace.take_if(|_| rate >= FULL_SPEED);
        is_slowed
    }

    pub(super) fn answered(&mut self, latency: Duration) {
        self.latency = latency;
        if let Some(window) = &mut self.window {
            window.answers += 1.0;
        }
    }

    /// Counts a failed attempt that had `others` in flight beside it.
    pub(super) fn failed(&mut self, others: u32) {
        if let Some(pace) = &mut self.pace {
            pace.bucket.refund(REFUND);
            pace.sent = (pace.sent - 1.0).max(0.0);
        }
        self.window.take_if(|_| others == 0);
    }

    /// Ends any pause, so that calls in line each get their try soon.
    pub(super) fn resume(&mut self, now: Instant) {
        self.pause = None;
        if self.pace.as_ref().is_some_and(|pace| pace.target.is_some()) {
            self.pace = Some(Pace::new(None, false, now));
        }
    }

    pub(super) fn apply(&mut self, trouble: Trouble, cause: Cause, now: Instant) {
        let own_pause = match trouble {
            Trouble::NoSlot => return,
            Trouble::Outdated => Duration::ZERO,
            Trouble::Concurrency(most) => self.narrow(most.into()),
            Trouble::Rate(accepted) => self.slow_down(accepted, cause, now),
            Trouble::Outage(so_far) => self.wait_out(so_far, cause, now),
        };
        let until = now + own_pause.max(cause.asked);
        if self.paused_until().is_none_or(|earlier| earlier < until) {
            self.pause =
                Some((until, if cause.is_rate_limit { WaitReason::Paused } else { WaitReason::Outage }));
            self.pace.iter_mut().filter(|pace| pace.sent == 0.0).for_each(|pace| pace.since = until);
        }
    }

    fn narrow(&mut self, most: f64) -> Duration {
        let period = match self.window.filter(|window| (window.base..=window.base * 1.25).contains(&most)) {
            Some(window) if window.answers < window.period => window.period,
            // Each time that the same limit is met again, the next try is put off for longer.
            Some(window) if self.doubts == 0 => window.period * 2.0,
            _ => {
                self.doubts = self.doubts.saturating_sub(1);
                most
            }
        };
        self.window = Some(Window { base: most, period: period.min(8.0 * most + 32.0), answers: 0.0 });
        Duration::ZERO
    }

    /// A provider's bucket is empty whenever it refuses, so it can take at least what it accepted between two
    /// such times, and less than the rate that it has just refused.
    fn slow_down(&mut self, accepted: Option<(u64, Duration)>, cause: Cause, now: Instant) -> Duration {
        let earlier = self.pace.as_ref().filter(|pace| pace.is_measuring && !cause.is_reported);
        let target = earlier.zip(accepted).map(|(pace, (calls, time))| {
            let (calls, seconds) = (calls as f64, time.as_secs_f64().max(0.001));
            let refused = pace.rate(now);
            let proven = (calls / seconds).min(refused);
            let rate = (proven.powf(0.88) * refused.powf(0.12)).max(SLOWEST);
            // With the two far apart, as after an outage or an idle spell, the limit is soon looked for again.
            if pace.target.is_none() || refused > 8.0 * proven {
                return Target {
                    rate,
                    proven,
                    seconds: (seconds / 3.0).min(1.0),
                    calls: (calls / 3.0).clamp(2.0, 5.0),
                };
            }
            // A long `retry-after` is risked less often.
            let longest = (8.0 * cause.asked.as_secs_f64()).clamp(3.0, 30.0);
            Target {
                rate: rate.min(1.07 * proven).max(SLOWEST),
                proven,
                seconds: (1.5 * seconds).min(longest),
                calls: (1.5 * calls).clamp(2.0, 40.0),
            }
        });
        // Fewer calls in flight did not help.
        self.window = None;
        self.doubts = if target.is_some() { DOUBTS } else { self.doubts };
        let pace = self.pace.insert(Pace::new(target, true, now));
        if target.is_some() { pace.quarter_turn() } else { SHORTEST_PAUSE }
    }

    fn wait_out(&mut self, so_far: Duration, cause: Cause, now: Instant) -> Duration {
        let is_no_limit = so_far > if cause.is_rate_limit { LONGEST_LIMIT } else { BLIP };
        let pace = self.pace.get_or_insert_with(|| Pace::new(None, false, now));
        if is_no_limit || pace.target.is_none() {
            *pace = Pace::new(None, pace.is_measuring && !is_no_limit, now);
        }
        (so_far / 4).max(pace.quarter_turn()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

/// What the error behind some trouble said.
#[derive(Clone, Copy)]
pub(super) struct Cause {
    pub(super) is_rate_limit: bool,
    /// Whether a limit that the provider reports accounts for it, so that there is no rate to measure.
    pub(super) is_reported: bool,
    /// Its `retry-after`.
    pub(super) asked: Duration,
}
