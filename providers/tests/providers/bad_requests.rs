//! A request that can never succeed is not taken for the provider's trouble, however few others there are.

use std::{sync::Arc, time::Duration};

use convoke_domain::{ModelSettings, Reply};
use convoke_providers::{Completion, Model, ModelClient, ModelError, Request, async_trait};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    simulation::provider,
    support::{ask, paused},
};

const SECOND: Duration = Duration::from_secs(1);

/// Treats a request as its first word says, and remembers them all.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Model for Server {
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let word = request.prompt.intent().split(' ').next().unwrap_or_default().to_owned();
        self.0.lock().push(word.clone());
        sleep(SECOND / 10).await;
        match word.as_str() {
            "slow" => sleep(40 * SECOND).await,
            "endless" => std::future::pending().await,
            status if let Ok(status) = status.parse() => return Err(ModelError::from_status(status, "nee")),
            _ => {}
        }
        Ok(Reply::say("ok").into())
    }
}

/// A client that has had an answer.
async fn client(server: &Server) -> ModelClient {
    let mut provider = provider();
    provider.timeout = 60 * SECOND;
    let client = ModelClient::with_provider(server.clone(), ModelSettings::new("m"), &provider);
    ask(&client, "fine").await.unwrap();
    client
}

#[test]
fn one_beside_a_slow_call_is_no_limit_on_concurrency() {
    paused(async {
        let client = client(&Server::default()).await;
        let later = async {
            sleep(6 * SECOND).await;
            let began = Instant::now();
            ask(&client, "fine").await.unwrap();
            began.elapsed()
        };
        let (slow, bad, waited) = tokio::join!(ask(&client, "slow"), ask(&client, "500"), later);
        assert!(slow.is_ok() && bad.is_err() && waited < 3 * SECOND, "{waited:?}");
    });
}

#[test]
fn those_that_time_out_are_not_bought_over_and_over() {
    paused(async {
        let server = Server::default();
        let client = client(&server).await;
        let mut calls = tokio::task::JoinSet::new();
        for _ in 0..10 {
            let client = client.clone();
            calls.spawn(async move { ask(&client, "endless").await.is_err() });
            sleep(3 * SECOND).await;
        }
        assert_eq!(calls.join_all().await, [true; 10]);
        let bought = server.0.lock().iter().filter(|word| *word == "endless").count();
        assert!(bought <= 60, "{bought}");
    });
}

#[test]
fn a_large_one_that_is_always_rate_limited_fails_within_minutes() {
    paused(async {
        let (client, began) = (client(&Server::default()).await, Instant::now());
        let error = ask(&client, &format!("429 {}", "word ".repeat(2000))).await.unwrap_err();
        assert!(!error.stops_batch() && began.elapsed() < 240 * SECOND, "{:?}", began.elapsed());
    });
}
