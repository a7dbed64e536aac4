//! Clients, each of which asks again as soon as it is answered.

use std::{
    cell::Cell,
    collections::HashSet,
    fmt,
    time::{Duration, Instant},
};

use futures::future::join_all;
use reqwest::Client;
use serde_json::{Value, json};

use crate::processes::{Mock, OTHER_TOKEN, Service, TOKEN};

const PATIENCE: Duration = Duration::from_secs(60);

/// A server, and the connections to it.
pub struct Target {
    client: Client,
    root: String,
    token: &'static str,
    is_service: bool,
    intents_sent: Cell<usize>,
}

/// What the clients saw.
#[derive(Default)]
pub struct Outcome {
    pub run_ids: Vec<String>,
    pub errors: Vec<String>,
    /// Shortest first.
    latencies: Vec<Duration>,
    elapsed: Duration,
}

impl Target {
    /// The mock, asked what the service asks it.
    pub fn provider(mock: &Mock) -> Self {
        Self::new(&mock.root, false)
    }

    /// The service, asked for runs that it answers once they have ended.
    pub fn runs(service: &Service) -> Self {
        Self::new(&service.root, true)
    }

    /// The same for another client.
    pub fn others_runs(service: &Service) -> Self {
        Self { token: OTHER_TOKEN, ..Self::runs(service) }
    }

    fn new(root: &str, is_service: bool) -> Self {
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().expect("a client");
        Self { client, root: root.to_owned(), token: TOKEN, is_service, intents_sent: Cell::new(0) }
    }

    /// Makes `calls` in all, `clients` at once, and checks each answer.
    pub async fn load(&self, clients: usize, calls: usize) -> Outcome {
        let (began, end) = (Instant::now(), self.intents_sent.get() + calls);
        let client = async || {
            let mut seen = Outcome::default();
            while self.intents_sent.get() < end {
                let number = self.intents_sent.replace(self.intents_sent.get() + 1);
                let asked = Instant::now();
                match self.call(&format!("task-{number}")).await {
                    Ok(run_id) => seen.run_ids.extend(run_id),
                    Err(error) => seen.errors.push(error),
                }
                seen.latencies.push(asked.elapsed());
            }
            seen
        };
        let each = join_all((0..clients).map(|_| client())).await;
        let mut outcome = Outcome { elapsed: began.elapsed(), ..Outcome::default() };
        each.into_iter().for_each(|seen| outcome.add(seen));
        outcome
    }

    /// The run's id, if this is the service.
    async fn call(&self, intent: &str) -> Result<Option<String>, String> {
        let (path, body, answer) = if self.is_service {
            ("/v1/runs", json!({ "intent": intent, "wait": true }), "/result")
        } else {
            let body = json!({ "model": "m", "messages": [{ "role": "user", "content": intent }] });
            ("/v1/chat/completions", body, "/choices/0/message/content")
        };
        let reply = self.send(path, Some(body)).await.map_err(|error| format!("{error:?}"))?;
        if reply.pointer(answer).and_then(Value::as_str) != Some(&format!("done {intent}")) {
            return Err(format!("{intent} got {reply}"));
        }
        Ok(self.is_service.then(|| reply["run_id"].as_str().expect("a run's id").to_owned()))
    }

    async fn send(&self, path: &str, body: Option<Value>) -> reqwest::Result<Value> {
        let url = format!("{}{path}", self.root);
        let request = match body {
            Some(body) => self.client.post(url).json(&body),
            None => self.client.get(url),
        };
        request.bearer_auth(self.token).send().await?.error_for_status()?.json().await
    }

    /// A GET, or with a body a POST, that must succeed.
    pub async fn ask(&self, path: &str, body: Option<Value>) -> Value {
        self.send(path, body).await.expect("the service's answer")
    }

    /// How many model calls the limiter holds back, once they are at least `least`.
    pub async fn until_calls_wait(&self, least: u64) -> u64 {
        let began = Instant::now();
        loop {
            let status = self.ask("/v1/status", None).await;
            let waits = status["waits"].as_array().expect("a list of waits");
            let waiting = waits.iter().filter_map(|wait| wait["waiting"].as_u64()).sum();
            if waiting >= least {
                return waiting;
            }
            assert!(began.elapsed() < PATIENCE, "the batch did not fill the limit: {status}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// The ids of all the runs that the service lists with the right answer.
    pub async fn answered_runs(&self) -> HashSet<String> {
        let (mut ids, mut before) = (HashSet::new(), String::new());
        loop {
            let page = self.ask(&format!("/v1/runs?limit=1000{before}"), None).await;
            for run in page["runs"].as_array().expect("a list of runs") {
                if run["result"] == format!("done {}", run["intent"].as_str().unwrap_or_default()) {
                    ids.extend(run["run_id"].as_str().map(str::to_owned));
                }
            }
            match page["next"].as_str() {
                Some(next) => before = format!("&before={next}"),
                None => return ids,
            }
        }
    }
}

impl Outcome {
    pub fn add(&mut self, other: Self) {
        self.run_ids.extend(other.run_ids);
        self.errors.extend(other.errors);
        self.latencies.extend(other.latencies);
        self.latencies.sort();
        self.elapsed += other.elapsed;
    }

    /// The time that an error took is no latency, so one ends the benchmark.
    pub fn faultless(self) -> Self {
        assert!(self.errors.is_empty(), "{} errors, such as: {}", self.errors.len(), self.errors[0]);
        self
    }

    pub fn median_ms(&self) -> f64 {
        self.percentile_ms(50)
    }

    pub fn per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    fn percentile_ms(&self, percent: usize) -> f64 {
        self.latencies[self.latencies.len() * percent / 100].as_secs_f64() * 1e3
    }
}

/// The median, and the 99th percentile.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.median_ms() < 10.0 { 2 } else { 0 };
        write!(f, "{:.decimals$} ({:.decimals$})", self.median_ms(), self.percentile_ms(99))
    }
}
