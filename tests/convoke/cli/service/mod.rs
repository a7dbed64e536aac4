//! `convoke serve`, driven as its clients drive it.

mod batches;
mod clients;
mod disk;
mod events;
mod guards;
mod mcp;
mod monitoring;
mod openai;
mod page;
mod restarts;
mod runs;
mod tables;
mod tiers;
mod waits;

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command},
    sync::{Arc, mpsc},
    time::Duration,
};

use convoke_testkit::{MockProvider, Project, Request, agent, call, say, until};
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};

use super::{command, echo};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// A service on a port of its own, killed when this is dropped.
struct Service {
    process: Child,
    url: String,
    client: Client,
    log: mpsc::Receiver<String>,
}

impl Service {
    fn start(project: &Project, arguments: &str) -> Self {
        Self::of(command(project, &format!("serve --listen 0 {arguments}")))
    }

    fn of(mut command: Command) -> Self {
        let mut process = command.spawn().unwrap();
        let (mut stderr, mut said) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        while !said.contains("http://") {
            assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "it did not start: {said}");
        }
        let url = said[said.find("http://").unwrap()..].split(' ').next().unwrap().to_owned();
        let (sender, log) = mpsc::channel();
        std::thread::spawn(move || {
            stderr.read_to_string(&mut said).unwrap();
            let _ = sender.send(said);
        });
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
        Self { process, url, client, log }
    }

    fn getting(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    fn posting(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url))
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        answer(self.getting(path), 200)
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value, status: u16) -> Value {
        answer(self.posting(path).json(&body), status)
    }

    /// The path of a new run.
    #[track_caller]
    fn submit(&self, order: Value) -> String {
        format!("/v1/runs/{}", self.post("/v1/runs", order, 202)["run_id"].as_str().unwrap())
    }

    /// The path of a new batch, of `task-0` and on, with the other fields of `order`.
    #[track_caller]
    fn submit_batch(&self, rows: usize, mut order: Value) -> String {
        order["intents"] = (0..rows).map(|n| format!("task-{n}")).collect();
        format!("/v1/batches/{}", self.post("/v1/batches", order, 202)["batch_id"].as_str().unwrap())
    }

    /// A run or a batch, once it is not running.
    fn ended(&self, path: &str) -> Value {
        until("the work to end", || self.get(path)["status"] != "running");
        self.get(path)
    }

    fn results(&self, batch: &str) -> Vec<Value> {
        let text = expect(self.getting(&format!("{batch}/results")), 200).text().unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for it to exit with 0, and returns what it printed.
    fn stopped(mut self) -> String {
        let status = self.process.wait().unwrap();
        let log = self.log.recv().unwrap();
        assert_eq!(status.code(), Some(0), "{log}");
        log
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[track_caller]
fn expect(request: RequestBuilder, status: u16) -> Response {
    let response = request.send().unwrap();
    if response.status() != status {
        panic!("wanted {status}, and got {}: {}", response.status(), response.text().unwrap());
    }
    response
}

#[track_caller]
fn answer(request: RequestBuilder, status: u16) -> Value {
    expect(request, status).json().unwrap()
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// Lets held replies go.
struct Gate(Arc<tokio::sync::Semaphore>);

impl Gate {
    fn open(&self) {
        self.0.close();
    }
}

/// A project whose model echoes, but holds the requests that `holds` picks until the gate is opened.
fn gated(agents: &str, holds: fn(&Request) -> bool) -> (MockProvider, Project, Gate) {
    let gate = Arc::new(tokio::sync::Semaphore::new(0));
    let waited = Arc::clone(&gate);
    let mock = MockProvider::start_async(move |request| {
        let gate = Arc::clone(&waited);
        async move {
            if holds(&request) {
                let _ = gate.acquire().await;
            }
            echo(&request)
        }
    });
    let project = Project::new(&mock, agents);
    (mock, project, Gate(gate))
}

/// A collector, and the command of a service that exports traces to it.
fn collected(project: &Project) -> (MockProvider, Command) {
    let collector = MockProvider::start(|_| convoke_testkit::Response::empty());
    let mut command = command(project, "serve --listen 0");
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.root());
    (collector, command)
}

fn worker() -> String {
    agent("worker", "", "")
}

/// A project whose agent must have approval to write note.txt.
fn cautious() -> (MockProvider, Project) {
    let mock = MockProvider::start(|request| match request.results().last() {
        None => call("file_write", json!({ "path": "note.txt", "content": "hello" })),
        Some(_) => say("over"),
    });
    let scribe = agent("scribe", "enable_tools = ['file_write']\nrequire_approval = ['file_write']", "");
    let project = Project::new(&mock, &scribe);
    (mock, project)
}

/// The path that answers the one call which comes to wait for approval.
fn question(service: &Service) -> String {
    until("a question", || service.get("/v1/approvals")["approvals"] != json!([]));
    let asked = &service.get("/v1/approvals")["approvals"][0];
    format!("/v1/runs/{}/approvals/{}", asked["run_id"].as_str().unwrap(), asked["call"].as_str().unwrap())
}
