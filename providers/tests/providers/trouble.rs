//! Providers in trouble, alone and mixed, over many seeds. No wording here is one that convoke knows.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use convoke_domain::{ModelSettings, Reply};
use convoke_providers::{Completion, Model, ModelClient, ModelError, Request, async_trait};
use convoke_testkit::RateLimit;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    simulation::provider,
    support::{ask, paused},
};

const SEEDS: u64 = 12;
const SECOND: Duration = Duration::from_secs(1);
/// Statuses by which servers say that they are busy. The last two are in no standard.
const BUSY: [u16; 4] = [429, 503, 498, 420];

/// A batch, and the troubles of its provider.
#[derive(Clone, Debug)]
struct Scene {
    seed: u64,
    rows: usize,
    at_once: usize,
    /// In milliseconds.
    latency: Range<u64>,
    /// What it refuses with, for any reason but a bad row.
    status: u16,
    retry_after: Option<Duration>,
    /// Rows that always get `bad_status`.
    bad_rows: Range<usize>,
    bad_status: u16,
    /// The share of calls that is refused at random.
    chance: f64,
    /// Requests a minute, and the burst.
    limit: Option<(u64, u64)>,
    /// Requests in each minute of the clock.
    allowance: Option<u64>,
    slots: usize,
    outage: Range<Duration>,
}

impl Scene {
    fn new(seed: u64) -> Self {
        Self {
            seed,
            rows: 1_000,
            at_once: 64,
            latency: 300..700,
            status: 429,
            retry_after: None,
            bad_rows: 0..0,
            bad_status: 429,
            chance: 0.0,
            limit: None,
            allowance: None,
            slots: usize::MAX,
            outage: Duration::ZERO..Duration::ZERO,
        }
    }

    /// One of `choices`, by the seed.
    fn pick<T: Copy>(seed: u64, choices: &[T]) -> T {
        choices[seed as usize % choices.len()]
    }

    fn run(&self) -> Seen {
        // The client's jitter comes from this thread's generator.
        fastrand::seed(self.seed);
        paused(async {
            let server = Server(Arc::new(Shared {
                scene: self.clone(),
                start: Instant::now(),
                limit: self.limit.map(|(rate, burst)| RateLimit::requests(rate, burst)),
                state: Mutex::new(State { random: fastrand::Rng::with_seed(self.seed), ..State::default() }),
            }));
            let client = ModelClient::with_provider(server.clone(), ModelSettings::new("m"), &provider());
            let next = Arc::new(AtomicUsize::new(0));
            let mut workers = tokio::task::JoinSet::new();
            for _ in 0..self.at_once {
                let (client, next, server) = (client.clone(), Arc::clone(&next), server.clone());
                workers.spawn(async move {
                    let Shared { scene, start, state, .. } = &*server.0;
                    while let Some(row) = Some(next.fetch_add(1, Relaxed)).filter(|row| *row < scene.rows) {
                        let outcome = ask(&client, &row.to_string()).await;
                        let seen = &mut state.lock().seen;
                        seen.ended = start.elapsed();
                        match outcome {
                            Ok(_) => seen.last_answer = seen.ended,
                            Err(error) => {
                                if error.stops_batch() {
                                    seen.is_stopped = true;
                                    next.store(scene.rows, Relaxed);
                                }
                                seen.failed.push(row);
                            }
                        }
                    }
                });
            }
            workers.join_all().await;
            let mut seen = std::mem::take(&mut server.0.state.lock().seen);
            seen.failed.sort_unstable();
            seen
        })
    }

    /// Runs it, and expects the bad rows to fail and no others.
    fn complete(&self) -> Seen {
        let seen = self.run();
        assert!(
            !seen.is_stopped && seen.failed.iter().copied().eq(self.bad_rows.clone()),
            "{self:?}: {seen:?}"
        );
        seen
    }
}

#[derive(Debug, Default)]
struct Seen {
    failed: Vec<usize>,
    is_stopped: bool,
    last_answer: Duration,
    ended: Duration,
    calls: usize,
    refused: usize,
    bad_calls: usize,
}

impl Seen {
    fn speed_against(&self, untroubled: &Self) -> f64 {
        untroubled.last_answer.as_secs_f64() / self.last_answer.as_secs_f64()
    }

    fn refused_share(&self) -> f64 {
        self.refused as f64 / self.calls as f64
    }
}

#[derive(Clone)]
struct Server(Arc<Shared>);

struct Shared {
    scene: Scene,
    start: Instant,
    limit: Option<RateLimit>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    random: fastrand::Rng,
    busy: usize,
    /// The minute, and how many were accepted in it.
    minute: (u64, u64),
    seen: Seen,
}

impl Shared {
    fn refusal(&self, row: Option<usize>) -> Option<u16> {
        let Self { scene, start, limit, state } = self;
        let (mut state, now) = (state.lock(), start.elapsed());
        state.seen.calls += 1;
        if state.minute.0 != now.as_secs() / 60 {
            state.minute = (now.as_secs() / 60, 0);
        }
        let is_down = scene.outage.contains(&now);
        if !is_down && row.is_some_and(|row| scene.bad_rows.contains(&row)) {
            state.seen.bad_calls += 1;
            return Some(scene.bad_status);
        }
        let is_refused = is_down
            || state.random.f64() < scene.chance
            || state.busy >= scene.slots
            || scene.allowance.is_some_and(|allowance| state.minute.1 >= allowance)
            || limit.as_ref().is_some_and(|limit| !limit.take(1));
        state.seen.refused += usize::from(is_refused);
        state.busy += usize::from(!is_refused);
        state.minute.1 += u64::from(!is_refused);
        is_refused.then_some(scene.status)
    }

    async fn pass(&self, millis: Range<u64>) {
        let millis = self.state.lock().random.u64(millis);
        sleep(Duration::from_millis(millis)).await;
    }
}

#[async_trait]
impl Model for Server {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let Shared { scene, state, .. } = &*self.0;
        self.0.pass(5..30).await;
        let refusal = self.0.refusal(request.prompt.intent().parse().ok());
        if refusal.is_none() {
            self.0.pass(scene.latency.clone()).await;
            state.lock().busy -= 1;
        }
        self.0.pass(5..30).await;
        match refusal {
            Some(status) => Err(ModelError::from_status(status, "nee").with_retry_after(scene.retry_after)),
            None => Ok(Reply::say("ok").into()),
        }
    }
}

/// Prints the least, the median and the most of `figure` over the seeds, and returns the least and the most.
fn measure<const N: usize>(name: &str, figures: impl Fn(u64) -> [f64; N]) -> [(f64, f64); N] {
    let all: Vec<[f64; N]> = (0..SEEDS).map(figures).collect();
    print!("{name}:");
    let ranges = std::array::from_fn(|n| {
        let mut values: Vec<f64> = all.iter().map(|figures| figures[n]).collect();
        values.sort_by(f64::total_cmp);
        let (least, most) = (values[0], values[values.len() - 1]);
        print!("  {:.3} ({least:.3} to {most:.3})", values[values.len() / 2]);
        (least, most)
    });
    println!();
    ranges
}

#[test]
fn one_bad_request_fails_alone_and_costs_the_others_little() {
    let [(speed, _), (_, tries)] = measure("one bad request: speed, its tries", |seed| {
        let plain = Scene { rows: 2_000, ..Scene::new(seed) };
        let row = Scene::pick(seed, &[0, 100, 777, 1_999, 1_500]);
        let bad_status = Scene::pick(seed, &[429, 500, 403, 498, 401, 404]);
        let retry_after = (bad_status == 429 && seed > 0).then_some(SECOND * 20);
        let seen = Scene { bad_rows: row..row + 1, bad_status, retry_after, ..plain.clone() }.complete();
        [seen.speed_against(&plain.complete()), seen.bad_calls as f64]
    });
    assert!(speed > 0.95 && tries <= 10.0);
}

#[test]
fn bad_requests_with_no_others_beside_them_are_not_taken_for_an_outage() {
    for (at_once, bad_rows) in [(1, 3..4), (1, 3..9), (1, 149..150), (4, 10..40), (32, 40..110)] {
        let [(_, seconds)] = measure(&format!("bad rows {bad_rows:?}, {at_once} at once: seconds"), |seed| {
            let bad_status = Scene::pick(seed, &[500, 429, 403, 400]);
            let scene =
                Scene { rows: 150, at_once, bad_rows: bad_rows.clone(), bad_status, ..Scene::new(seed) };
            [scene.complete().ended.as_secs_f64()]
        });
        assert!(seconds < 900.0);
    }
}

#[test]
fn refusals_at_random_cost_little_speed() {
    let all = [(0.05, 0.85), (0.2, 0.5), (0.4, 0.15)].map(|(chance, least)| {
        let [(speed, _)] = measure(&format!("{chance} refused at random: speed"), |seed| {
            let plain = Scene { rows: 2_000, status: Scene::pick(seed, &BUSY), ..Scene::new(seed) };
            [Scene { chance, ..plain.clone() }.complete().speed_against(&plain.complete())]
        });
        speed >= least
    });
    assert_eq!(all, [true; 3]);
}

#[test]
fn a_rate_that_is_not_reported_is_found() {
    let limits =
        [(2, 1, 100), (20, 1, 200), (60, 1, 300), (600, 10, 1_000), (3_000, 50, 2_000), (500, 500, 1_500)];
    let all = limits.map(|(rate, burst, rows)| {
        let name = format!("{rate} a minute, burst {burst}: used, refused");
        let [(used, _), (_, refused)] = measure(&name, |seed| {
            let retry_after = (seed % 2 == 1).then_some(SECOND);
            let seen = Scene { rows, limit: Some((rate, burst)), retry_after, ..Scene::new(seed) }.complete();
            let possible = burst as f64 + rate as f64 * seen.last_answer.as_secs_f64() / 60.0;
            [rows as f64 / possible, seen.refused_share()]
        });
        used >= 0.8 && refused < if burst == 1 { 0.6 } else { 0.25 }
    });
    assert_eq!(all, [true; 6]);
}

#[test]
fn a_rate_is_found_whatever_the_status_the_latency_and_the_concurrency() {
    let [(used, _), _] = measure("120 a minute, in many guises: used, refused", |seed| {
        let (at_once, latency) =
            [(2, 50..100), (64, 4_000..12_000), (256, 10..20)][seed as usize % 3].clone();
        let status = Scene::pick(seed, &BUSY);
        let scene = Scene { rows: 600, at_once, latency, status, limit: Some((120, 2)), ..Scene::new(seed) };
        let seen = scene.complete();
        [600.0 / (2.0 * seen.last_answer.as_secs_f64()), seen.refused_share()]
    });
    assert!(used >= 0.8);
}

#[test]
fn an_allowance_for_each_minute_is_used() {
    let [(used, _), _] = measure("an allowance for each minute: used, refused", |seed| {
        let allowance = Scene::pick(seed, &[15, 60, 200]);
        let rows = allowance as usize * 10;
        let seen = Scene { rows, allowance: Some(allowance), ..Scene::new(seed) }.complete();
        [600.0 / seen.last_answer.as_secs_f64(), seen.refused_share()]
    });
    assert!(used >= 0.8);
}

#[test]
fn a_server_that_takes_few_calls_at_once_is_kept_busy() {
    let all = [(1, 64), (2, 3), (8, 64), (40, 256)].map(|(slots, at_once)| {
        let [(speed, _), (_, refused)] = measure(&format!("{slots} at once: speed, refused"), |seed| {
            let latency = if seed % 3 == 0 { 10_000..30_000 } else { 1_000..2_000 };
            let plain = Scene {
                rows: 200 + slots * 30,
                latency,
                status: Scene::pick(seed, &BUSY),
                ..Scene::new(seed)
            };
            let seen = Scene { slots, at_once, ..plain.clone() }.complete();
            [seen.speed_against(&Scene { at_once: slots, ..plain }.complete()), seen.refused_share()]
        });
        speed >= 0.8 && refused < 0.35
    });
    assert_eq!(all, [true; 4]);
}

#[test]
fn no_row_fails_in_an_outage_shorter_than_the_patience() {
    for seconds in [2, 10, 120, 590] {
        let [(_, lost), (_, calls)] =
            measure(&format!("{seconds} s outage: more seconds lost, calls"), |seed| {
                let at_once = Scene::pick(seed, &[64, 1, 8]);
                let plain = Scene {
                    rows: 30 * at_once,
                    at_once,
                    status: Scene::pick(seed, &BUSY),
                    ..Scene::new(seed)
                };
                let start = SECOND * 2 + Duration::from_millis(seed * 371);
                let seen = Scene { outage: start..start + SECOND * seconds, ..plain.clone() }.complete();
                let lost = seen.last_answer.saturating_sub(plain.complete().last_answer + SECOND * seconds);
                [lost.as_secs_f64(), seen.refused as f64]
            });
        assert!(lost < 20.0 && calls < 130.0 + f64::from(seconds) / 5.0);
    }
}

#[test]
fn trouble_that_does_not_pass_stops_the_batch() {
    for (status, seconds) in
        [(503, 600..640), (429, 600..640), (401, 0..10), (403, 0..10), (402, 0..10), (400, 0..3)]
    {
        for seed in 0..SEEDS {
            let at_once = Scene::pick(seed, &[64, 1, 8]);
            let scene = Scene { at_once, status, outage: SECOND * 2..Duration::MAX, ..Scene::new(seed) };
            let seen = scene.run();
            let is_timely = seconds.contains(&(seen.ended.as_secs() - 2));
            assert!(seen.is_stopped && is_timely && seen.failed.len() < 200, "{scene:?}: {seen:?}");
        }
    }
}

#[test]
fn mixed_troubles_fail_only_the_bad_rows() {
    let unsound: Vec<_> = (0..SEEDS * 10)
        .filter_map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let (start, bad) = (SECOND * random.u32(3..20), random.usize(10..300));
            let scene = Scene {
                rows: 300,
                at_once: Scene::pick(seed, &[64, 4, 16]),
                status: BUSY[random.usize(..4)],
                retry_after: random.bool().then_some(SECOND),
                bad_rows: bad..(bad + random.usize(..3)).min(300),
                bad_status: [429, 500, 403, 400, 499][random.usize(..5)],
                chance: [0.0, 0.05, 0.2][random.usize(..3)],
                limit: random.bool().then(|| (random.u64(60..1_200), random.u64(2..20))),
                slots: if random.bool() { random.usize(2..20) } else { usize::MAX },
                outage: start..start + SECOND * [0, 5, 60, 400][random.usize(..4)],
                ..Scene::new(seed)
            };
            let seen = scene.run();
            let by_rate = scene.limit.map_or(0.0, |(rate, _)| 60.0 / rate as f64);
            let least = 300.0 * by_rate.max(0.54 / scene.slots.min(scene.at_once) as f64);
            let working =
                seen.last_answer.saturating_sub(scene.outage.end - scene.outage.start).as_secs_f64();
            let is_sound = !seen.is_stopped && seen.failed.iter().copied().eq(scene.bad_rows.clone());
            (!is_sound || working > 2.0 * least + 40.0)
                .then(|| format!("{scene:?}: {seen:?}, at best {least}"))
        })
        .collect();
    assert!(unsound.is_empty(), "{}", unsound.join("\n"));
}
