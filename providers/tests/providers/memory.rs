//! The slow start, and limits that are read from headers and remembered.

use std::sync::Arc;

use convoke_domain::{ModelSettings, ProviderSettings, RateLimits};
use convoke_providers::{LimitMemory, Providers, WaitReason};
use convoke_testkit::{MockProvider, RateLimit, hang, refuse, say};
use futures::{future::join_all, poll};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::support::{ask, provider_at};

#[derive(Default)]
struct Notebook(Mutex<Vec<(String, RateLimits)>>);

impl LimitMemory for Notebook {
    fn recall(&self, key: &str) -> Option<RateLimits> {
        self.0.lock().iter().rfind(|(known, _)| known == key).map(|(_, limits)| *limits)
    }

    fn remember(&self, key: &str, limits: RateLimits) {
        self.0.lock().push((key.to_owned(), limits));
    }
}

/// Why some of twenty simultaneous calls have to wait.
async fn reasons(pool: &Providers, provider: &ProviderSettings) -> Vec<WaitReason> {
    let client = pool.client(provider, &ModelSettings::new("m")).unwrap();
    let mut calls = Box::pin(join_all((0..20).map(|_| ask(&client, "hang"))));
    assert!(poll!(&mut calls).is_pending());
    pool.waits().iter().map(|wait| wait.reason).collect()
}

async fn until(condition: impl Fn() -> bool + Send + 'static) {
    tokio::task::spawn_blocking(|| convoke_testkit::until("calls to arrive", condition)).await.unwrap();
}

#[tokio::test]
async fn calls_in_flight_start_at_eight_and_double_each_round_trip() {
    let gate = Arc::new(Semaphore::new(0));
    let passes = Arc::clone(&gate);
    let mock = Arc::new(MockProvider::start_async(move |_| {
        let passes = Arc::clone(&passes);
        async move {
            passes.acquire().await.unwrap().forget();
            say("ok")
        }
    }));
    let pool = Providers::new();
    let client = pool.client(&provider_at(&mock), &ModelSettings::new("m")).unwrap();
    tokio::spawn(async move { join_all((0..100).map(|_| ask(&client, "x"))).await });
    for (window, sent) in [(8, 8), (16, 24), (32, 56)] {
        let seen = Arc::clone(&mock);
        until(move || seen.count() >= sent).await;
        let wait = pool.waits().remove(0);
        assert_eq!((wait.reason, wait.waiting), (WaitReason::SlowStart(window), 100 - sent));
        gate.add_permits(window as usize);
    }
}

#[tokio::test]
async fn configured_limits_skip_the_slow_start() {
    let mock = MockProvider::start(|_| hang());
    let (mut wide, mut fast) = (provider_at(&mock), provider_at(&mock));
    wide.max_concurrency = 5_000;
    fast.limits.requests_per_minute = Some(60_000);
    assert_eq!(reasons(&Providers::new(), &provider_at(&mock)).await, [WaitReason::SlowStart(8)]);
    assert_eq!(reasons(&Providers::new(), &wide).await, []);
    assert_eq!(reasons(&Providers::new(), &fast).await, []);
}

#[tokio::test]
async fn reported_limits_are_remembered_once_and_give_way_to_newer_reports() {
    let mock = MockProvider::start(|request| match request.intent().parse() {
        Ok(0) => say("no limits"),
        Ok(limit) => RateLimit::tokens(9_000_000, 9_000_000)
            .report(RateLimit::requests(limit, limit).report(say("ok"))),
        Err(_) => hang(),
    });
    let provider = provider_at(&mock).with_api_key("sk-secret");
    let notebook = Arc::new(Notebook::default());
    let run = async |limit: &str, calls| {
        let client =
            Providers::with_memory(notebook.clone()).client(&provider, &ModelSettings::new("m")).unwrap();
        for _ in 0..calls {
            ask(&client, limit).await.unwrap();
        }
    };
    run("6", 3).await;
    assert_eq!(
        reasons(&Providers::with_memory(notebook.clone()), &provider).await,
        [WaitReason::Requests(6)]
    );
    run("6", 1).await;
    run("60000", 3).await;
    assert_eq!(reasons(&Providers::with_memory(notebook.clone()), &provider).await, []);
    run("0", 3).await;
    let (keys, limits): (Vec<_>, Vec<_>) = notebook.0.lock().iter().cloned().unzip();
    let both = |requests| RateLimits::new(Some(requests), Some(9_000_000));
    assert_eq!(limits, [both(6), both(60_000), RateLimits::default()]);
    assert_eq!(keys[0], format!("p {} m", mock.base_url()));
}

#[tokio::test]
async fn limits_that_make_no_sense_are_not_learned() {
    let mock = MockProvider::start(|request| say("ok").header("x-ratelimit-limit-tokens", request.intent()));
    let notebook = Arc::new(Notebook::default());
    let client = Providers::with_memory(notebook.clone())
        .client(&provider_at(&mock), &ModelSettings::new("m"))
        .unwrap();
    for limit in ["-1", "0", "NaN", "inf", "many", ""] {
        ask(&client, limit).await.unwrap();
    }
    assert_eq!(*notebook.0.lock(), []);
}

#[tokio::test]
async fn retry_after_is_read_in_each_of_its_forms() {
    let date = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(400);
    let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&date).unwrap();
    let forms = [
        ("retry-after", "400"),
        ("retry-after", "399.5"),
        ("retry-after", "6m40s"),
        ("retry-after-ms", "400000"),
    ];
    for (name, value) in forms.into_iter().chain([("retry-after", date.as_str())]) {
        let mock = MockProvider::in_turn([refuse(429, "wait").header(name, value)]);
        let pool = Providers::new();
        let client = pool.client(&provider_at(&mock), &ModelSettings::new("m")).unwrap();
        tokio::spawn(async move { ask(&client, "x").await });
        let watched = pool.clone();
        until(move || !watched.waits().is_empty()).await;
        let wait = pool.waits().remove(0);
        assert_eq!(wait.reason, WaitReason::Retrying);
        assert!((300..=400).contains(&wait.remaining().unwrap().as_secs()), "{value}: {wait}");
    }
}
