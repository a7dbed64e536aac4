//! Providers that say nothing but 429.

use std::time::Duration;

use convoke_providers::ErrorKind;
use convoke_testkit::RateLimit;
use futures::future::join_all;
use tokio::time::Instant;

use crate::{
    simulation::{Plan, Simulation, batch, provider},
    support::ask,
};

const SECOND: Duration = Duration::from_secs(1);

fn accepted_between(server: &Simulation, from: u32, to: u32) -> usize {
    let span = SECOND * from..SECOND * to;
    server.arrivals().iter().filter(|arrival| arrival.charged.is_some() && span.contains(&arrival.at)).count()
}

#[tokio::test(start_paused = true)]
async fn sixty_refusals_make_one_pause_and_a_paced_return() {
    let whim = Box::new(|n, _| n < 60);
    let server =
        Simulation::new(Plan { whim, retry_after: Some(SECOND * 2), transit: 0..1, ..Plan::default() });
    let mut provider = provider();
    provider.max_retries = 0;
    batch(&server.client(&provider, None), 60, 60, 0..1).await;
    let returns = &server.arrivals()[60..];
    assert_eq!(returns.len(), 60);
    assert!(returns[0].at >= SECOND * 2 && returns[59].at < SECOND * 5, "{returns:?}");
    assert!(
        returns.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_millis(5)),
        "{returns:?}"
    );
    assert!(returns.is_sorted_by_key(|arrival| arrival.intent.parse::<u32>().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn full_speed_returns_when_the_provider_relents() {
    let limit = RateLimit::requests(600, 10);
    let whim = Box::new(move |_, at| at < SECOND * 30 && !limit.take(1));
    let server = Simulation::new(Plan { whim, transit: 0..1, latency: 500..501, ..Plan::default() });
    batch(&server.client(&provider(), None), 4_000, 64, 0..1).await;
    assert!(accepted_between(&server, 46, 51) >= 5 * 125, "{}", accepted_between(&server, 46, 51));
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_waited_out_with_few_calls_and_no_retries() {
    let whim = Box::new(|_, at| (SECOND * 5..SECOND * 125).contains(&at));
    let server = Simulation::new(Plan { whim, transit: 0..1, latency: 500..501, ..Plan::default() });
    let mut provider = provider();
    provider.max_retries = 0;
    batch(&server.client(&provider, None), 4_000, 64, 0..1).await;
    assert!(server.arrivals().len() < 4_000 + 64 + 30, "{}", server.arrivals().len());
    assert!(accepted_between(&server, 145, 150) >= 5 * 125, "{}", accepted_between(&server, 145, 150));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_never_relents_stops_the_batch() {
    let server = Simulation::new(Plan { whim: Box::new(|_, _| true), ..Plan::default() });
    let client = server.client(&provider(), None);
    let start = Instant::now();
    for outcome in join_all((0..200).map(|_| ask(&client, "x"))).await {
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.stops_batch()), (ErrorKind::RateLimited, true));
    }
    assert!((600..640).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_wait_of_hours_is_not_begun() {
    let whim = Box::new(|n, _| n == 0);
    let server = Simulation::new(Plan { whim, retry_after: Some(Duration::MAX), ..Plan::default() });
    let (client, start) = (server.client(&provider(), None), Instant::now());
    assert!(ask(&client, "x").await.unwrap_err().stops_batch());
    ask(&client, "x").await.unwrap();
    assert!(start.elapsed() < SECOND * 2);
}
