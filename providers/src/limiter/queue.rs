//! The lines of waiting calls, and the decision of who goes next.

use std::sync::{Arc, OnceLock};

use convoke_domain::{ProviderSettings, RateLimits};
use tokio::{sync::Notify, time::Instant};

use super::{
    Demand, Flow, LaneSettings, RateDemand, Wait, WaitReason,
    lane::{Ending, Grant, Lane},
    line::{Line, Place, Waiter},
    quota::Quota,
    share::Share,
    wait::Hold,
};
use crate::judge::{Call, Verdict};

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub(super) enum Entry {
    Admitted(Grant),
    Waiting(Arc<Waiter>),
}

/// One model's limits, and the calls that wait for it.
struct Track {
    lane: Lane,
    line: Line,
}

/// A call that can go now.
struct Next {
    /// The track where its flow's turn has come.
    turn_at: usize,
    /// The track that the call waits at.
    index: usize,
    place: Place,
}

pub(super) struct Queue {
    max_concurrency: u32,
    in_flight: u32,
    background_in_flight: u32,
    limits: RateLimits,
    quota: Quota,
    /// Never shrinks, so an index that [`open`](Self::open) gave stays valid.
    tracks: Vec<Track>,
    /// Numbers arrivals and turns.
    ticks: u64,
    /// When to look again, and the place of the one waiter that sleeps until then.
    alarm: Option<(Instant, Place)>,
    /// `None` while the limits are this process's alone.
    share: Option<Share>,
    has_called: bool,
    has_waited: bool,
}

impl Queue {
    pub(super) fn new(provider: &ProviderSettings) -> Self {
        Self {
            max_concurrency: provider.max_concurrency.max(1),
            in_flight: 0,
            background_in_flight: 0,
            limits: provider.limits,
            quota: Quota::new(provider.limits),
            tracks: Vec::new(),
            ticks: 0,
            alarm: None,
            share: None,
            has_called: false,
            has_waited: false,
        }
    }

    pub(super) fn set_limits(&mut self, max_concurrency: u32, limits: RateLimits) {
        self.max_concurrency = max_concurrency.max(1);
        if std::mem::replace(&mut self.limits, limits) != limits {
            self.quota = Quota::new(limits);
            self.quota.set_share(self.share.and_then(|share| share.pace()).unwrap_or(1.0));
        }
        self.dispatch();
    }

    pub(super) fn open(&mut self, settings: &LaneSettings, remembered: RateLimits) -> usize {
        let same =
            |Track { lane, .. }: &Track| lane.model == settings.model && lane.limits == settings.limits;
        self.tracks.iter().position(same).unwrap_or_else(|| {
            let mut lane = Lane::new(settings, remembered);
            lane.set_share(self.share.and_then(|share| share.pace()).unwrap_or(1.0));
            self.tracks.push(Track { lane, line: Line::default() });
            self.tracks.len() - 1
        })
    }

    pub(super) fn set_share(&mut self, share: Share) {
        let earlier = self.share.replace(share).and_then(|share| share.pace());
        if let Some(pace) = share.pace().filter(|pace| Some(*pace) != earlier) {
            self.quota.set_share(pace);
            self.tracks.iter_mut().for_each(|track| track.lane.set_share(pace));
        }
        self.dispatch();
    }

    pub(super) fn appetite(&mut self) -> RateDemand {
        let anyone_waits = self.tracks.iter().any(|track| !track.line.is_empty());
        let is_hungry = std::mem::take(&mut self.has_waited) || anyone_waits;
        RateDemand {
            is_active: std::mem::take(&mut self.has_called) || is_hungry || self.in_flight > 0,
            is_hungry,
            occupancy: f64::from(self.in_flight) / f64::from(self.max_concurrency),
        }
    }

    pub(super) fn lane(&mut self, index: usize) -> &mut Lane {
        &mut self.tracks[index].lane
    }

    pub(super) fn token_limit(&self, index: usize) -> Option<u64> {
        self.quota.token_limit().into_iter().chain(self.tracks[index].lane.token_limit()).min()
    }

    /// The most calls in flight that the provider is allowed, unless calls to this model are already held back.
    pub(super) fn room(&self, index: usize) -> Option<u32> {
        self.tracks[index].line.is_empty().then_some(self.max_concurrency)
    }

    /// Admits a probe ahead of the line and of any pause, since it must follow a failure at once to be compared
    /// with it. The rates that it passes are owed afterwards.
    pub(super) fn enter_probe(&mut self, index: usize, demand: Demand) -> Option<Grant> {
        self.slot_hold().is_none().then(|| self.take(index, demand, None, Instant::now()))
    }

    pub(super) fn enter(&mut self, index: usize, flow: Flow, demand: Demand, call: Call) -> Entry {
        let now = Instant::now();
        let lane = &self.tracks[index].lane;
        let nobody_waits = self.tracks.iter().all(|track| track.line.is_empty());
        let has_room = !flow.is_background || self.background_hold().is_none();
        if nobody_waits
            && has_room
            && lane.hold(demand, now).is_none()
            && self.shared_hold(lane, demand).is_none()
        {
            return Entry::Admitted(self.take(index, demand, Some((call, flow)), now));
        }
        self.has_waited = true;
        let place = Place { flow, arrival: self.tick() };
        let waiter = Arc::new(Waiter { place, demand, call, grant: OnceLock::new(), wake: Notify::new() });
        self.tracks[index].line.join(Arc::clone(&waiter));
        self.dispatch();
        Entry::Waiting(waiter)
    }

    /// Takes a call out of line, and returns whether it was still there.
    pub(super) fn leave(&mut self, index: usize, place: Place) -> bool {
        let was_waiting = self.tracks[index].line.remove(place).is_some();
        if was_waiting {
            self.dispatch();
        }
        was_waiting
    }

    pub(super) fn end(&mut self, index: usize, grant: &Grant, ending: Ending<'_>) -> Option<Verdict> {
        let lane = &mut self.tracks[index].lane;
        self.in_flight -= 1;
        self.background_in_flight -= u32::from(grant.is_background);
        for quota in [&mut self.quota, &mut lane.quota] {
            match ending {
                Ending::Unsent => quota.give_back(grant.reserved),
                _ => quota.settle(grant.reserved, grant.charge(ending)),
            }
        }
        let verdict = lane.end(grant, ending, Instant::now());
        self.dispatch();
        verdict
    }

    /// When the waiter at `place` must call [`dispatch`](Self::dispatch), if it is the one to.
    pub(super) fn alarm_for(&self, place: Place) -> Option<Instant> {
        self.alarm.and_then(|(at, keeper)| (keeper == place).then_some(at))
    }

    /// Admits every call that can go now, each in its turn, and sets the alarm for the next.
    pub(super) fn dispatch(&mut self) {
        let mut alarm = None;
        while self.tracks.iter().any(|track| !track.line.is_empty()) {
            let now = Instant::now();
            match self.next(now) {
                Ok(next) => self.admit(next, now),
                Err(look_again) => {
                    alarm = look_again;
                    break;
                }
            }
        }
        let first = self.tracks.iter().filter_map(|track| track.line.first()).min_by_key(|(turn, _)| *turn);
        let alarm = alarm.zip(first).map(|(at, (_, keeper))| {
            if self.alarm != Some((at, keeper.place)) {
                keeper.wake.notify_one();
            }
            (at, keeper.place)
        });
        self.alarm = alarm;
    }

    pub(super) fn waits(&self, provider: &str) -> Vec<Wait> {
        let now = Instant::now();
        let mut waits = Vec::new();
        for Track { lane, line } in &self.tracks {
            let held = line.first().and_then(|(_, first)| {
                Hold::longest([lane.hold(first.demand, now), self.shared_hold(lane, first.demand)])
                    .or_else(|| self.background_hold())
            });
            let (retries, until) = lane.backing_off;
            let retrying = (retries > 0).then_some(Hold { reason: WaitReason::Retrying, until });
            for (hold, waiting) in [(held, line.len()), (retrying, retries)] {
                waits.extend(hold.map(|Hold { reason, until }| {
                    Wait {
                        provider: provider.to_owned(),
                        model: lane.model.clone(),
                        reason,
                        waiting,
                        until,
                        error: matches!(
                            reason,
                            WaitReason::Paused | WaitReason::Outage | WaitReason::Retrying
                        )
                        .then(|| lane.latest_error.as_ref().map(ToString::to_string))
                        .flatten(),
                    }
                }));
            }
        }
        waits
    }

    /// The call that goes now, or else the time when one might.
    fn next(&self, now: Instant) -> Result<Next, Option<Instant>> {
        let mut soonest: Option<Instant> = None;
        let mut note = |hold: Hold| soonest = soonest.into_iter().chain(hold.until).min();
        let mut earliest: Option<(u64, usize, &Waiter)> = None;
        for (index, Track { lane, line }) in self.tracks.iter().enumerate() {
            let Some((turn, first)) = line.first_that_fits(self.background_hold().is_none()) else {
                continue;
            };
            match lane.hold(first.demand, now) {
                Some(hold) => note(hold),
                None if earliest.is_none_or(|(earlier, ..)| turn < earlier) => {
                    earliest = Some((turn, index, first));
                }
                None => {}
            }
        }
        if let Some((_, turn_at, first)) = earliest {
            let (index, waiter) = self.older_in_flow(first.place, now).unwrap_or((turn_at, first));
            match self.shared_hold(&self.tracks[index].lane, waiter.demand) {
                Some(hold) => note(hold),
                None => return Ok(Next { turn_at, index, place: waiter.place }),
            }
        }
        Err(soonest)
    }

    /// A flow spends its turn on its oldest call that can go, whichever model that is for.
    fn older_in_flow(&self, place: Place, now: Instant) -> Option<(usize, &Waiter)> {
        let older = self.tracks.iter().enumerate().filter_map(|(index, Track { lane, line })| {
            let first = line.first_of(place.flow)?;
            (first.place < place && lane.hold(first.demand, now).is_none()).then_some((index, first))
        });
        older.min_by_key(|(_, waiter)| waiter.place)
    }

    fn shared_hold(&self, lane: &Lane, demand: Demand) -> Option<Hold> {
        self.slot_hold().or_else(|| self.quota.hold(lane.expected_tokens(demand)))
    }

    fn slot_hold(&self) -> Option<Hold> {
        if self.share.is_some_and(|share| !share.is_usable(Instant::now())) {
            return Some(Hold { reason: WaitReason::Share, until: None });
        }
        let most = self.most_calls();
        (self.in_flight >= most).then_some(Hold { reason: WaitReason::Concurrency(most), until: None })
    }

    /// Background flows leave one slot in 16 to the others, and one at least where there are four.
    fn background_hold(&self) -> Option<Hold> {
        let most = self.most_calls();
        let spare = (most / 16).max(u32::from(most >= 4));
        (self.background_in_flight + spare >= most)
            .then_some(Hold { reason: WaitReason::Concurrency(most), until: None })
    }

    fn most_calls(&self) -> u32 {
        self.share.map_or(self.max_concurrency, |share| share.of_calls(self.max_concurrency))
    }

    fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    fn admit(&mut self, Next { turn_at, index, place }: Next, now: Instant) {
        if let Some(waiter) = self.tracks[index].line.remove(place) {
            let last = self.tick();
            self.tracks[turn_at].line.send_back(place.flow, last);
            waiter
                .grant
                .get_or_init(|| self.take(index, waiter.demand, Some((waiter.call, place.flow)), now));
            waiter.wake.notify_one();
        }
    }

    fn take(&mut self, index: usize, demand: Demand, call: Option<(Call, Flow)>, now: Instant) -> Grant {
        let mut grant = self.lane(index).take(demand, call.map(|(call, _)| call), now);
        grant.is_background = call.is_some_and(|(_, flow)| flow.is_background);
        self.background_in_flight += u32::from(grant.is_background);
        self.in_flight += 1;
        self.has_called = true;
        self.quota.take(grant.reserved);
        grant
    }
}
