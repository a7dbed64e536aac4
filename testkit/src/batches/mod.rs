//! A mock of the batch APIs of OpenAI, Anthropic and Gemini, beside their ordinary endpoints.

mod anthropic;
mod gemini;
mod openai;

use std::{collections::BTreeMap, ops::Deref, sync::Arc, time::UNIX_EPOCH};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use crate::{MockProvider, Request, Response, refuse};

type Answer = dyn Fn(&Request) -> Response + Send + Sync;

/// A provider with a batch API. A job runs when it is first polled, unless the account holds it.
#[derive(Debug)]
pub struct MockBatches {
    server: MockProvider,
    account: Arc<Mutex<Account>>,
}

/// What the provider keeps, and how it is to behave.
#[derive(Debug, Default)]
pub struct Account {
    /// Every job that was accepted, oldest first.
    pub jobs: Vec<Job>,
    /// The files that are stored, by id.
    pub files: BTreeMap<String, Bytes>,
    /// How many requests were answered in jobs.
    pub batched: usize,
    /// How many were answered directly.
    pub direct: usize,
    /// Whether jobs stay running.
    pub holds: bool,
    /// The one job that stays running, by its place in `jobs`.
    pub held_job: Option<usize>,
    /// How many of the next jobs expire halfway.
    pub expiries: usize,
    /// How many of the next jobs are created, and then answered with HTTP 500.
    pub lost_replies: usize,
    /// The most requests that running jobs may hold together.
    pub queue_limit: Option<usize>,
    /// The most requests in one job.
    pub job_limit: Option<usize>,
    ids: usize,
    /// What uploads were called, by id.
    names: BTreeMap<String, String>,
}

/// One job.
#[derive(Debug)]
pub struct Job {
    /// How many requests it has.
    pub size: usize,
    /// How far it has come.
    pub state: JobState,
    /// What the client said of it.
    label: Value,
    /// Each request's id and body, until the job has run.
    requests: Vec<(Value, Bytes)>,
    /// Its results: the id of their file, or for Anthropic the lines.
    results: Option<Bytes>,
    errors: Value,
    /// In seconds since 1970.
    created: u64,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum JobState {
    Running,
    Cancelling,
    Completed,
    Expired,
    Cancelled,
    Failed,
}

enum Unfit {
    TooLarge,
    QueueFull,
}

impl MockBatches {
    /// Answers each request, direct or in a job, with `answer`, which must not block.
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let account = Arc::new(Mutex::new(Account::default()));
        let shared = Arc::clone(&account);
        let server = MockProvider::start(move |request| {
            let account = &mut *shared.lock();
            let path = request.path().split('?').next().unwrap_or_default();
            let route = match () {
                () if request.header("x-goog-api-key").is_some() => gemini::route,
                () if request.header("anthropic-version").is_some() => anthropic::route,
                () => openai::route,
            };
            let segments = Vec::from_iter(path.split('/').skip(1));
            route(account, request, &segments, &answer).unwrap_or_else(|| match request.method() {
                "POST" => {
                    account.direct += 1;
                    answer(request)
                }
                _ => refuse(404, "no such thing"),
            })
        });
        Self { server, account }
    }

    /// The server alone, which goes on as it is.
    pub fn into_server(self) -> MockProvider {
        self.server
    }

    /// The provider's state. No request is answered while it is held.
    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock()
    }
}

impl Deref for MockBatches {
    type Target = MockProvider;

    fn deref(&self) -> &MockProvider {
        &self.server
    }
}

impl Account {
    fn store(&mut self, content: Bytes) -> String {
        self.ids += 1;
        self.files.insert(format!("f{}", self.ids), content);
        format!("f{}", self.ids)
    }

    fn upload(&mut self, name: &str, content: Bytes) -> String {
        let id = self.store(content);
        self.names.insert(id.clone(), name.to_owned());
        id
    }

    /// Each stored file, as `describe` shows its id and its name.
    fn list_files(&self, describe: fn(&str, Option<&String>) -> Value) -> Value {
        self.files.keys().map(|id| describe(id, self.names.get(id))).collect()
    }

    fn fit(&self, size: usize) -> Result<(), Unfit> {
        let queued: usize = self.jobs.iter().map(|job| job.requests.len()).sum();
        match () {
            () if self.job_limit.is_some_and(|limit| size > limit) => Err(Unfit::TooLarge),
            () if self.queue_limit.is_some_and(|limit| queued + size > limit) => Err(Unfit::QueueFull),
            () => Ok(()),
        }
    }

    /// Takes a job, and answers with what `describe` says of it.
    fn accept(
        &mut self,
        label: Value,
        requests: Vec<(Value, Bytes)>,
        describe: fn(usize, &Job) -> Value,
    ) -> Response {
        let (size, state) = (requests.len(), JobState::Running);
        let created = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let job = Job { size, state, label, requests, results: None, errors: Value::Null, created };
        let reply = Response::json(describe(self.jobs.len(), &job));
        self.jobs.push(job);
        if take_one(&mut self.lost_replies) { refuse(500, "something went wrong") } else { reply }
    }

    /// Runs a job if it is due, and returns its results: `line` of each id and its status and body, if it was run.
    /// Of a job that does not complete, the first half runs if the provider `keeps_part`.
    fn run(
        &mut self,
        number: usize,
        (asked, answer): (&Request, &Answer),
        keeps_part: bool,
        line: fn(Value, Option<(u16, Value)>) -> Value,
    ) -> Option<Bytes> {
        let job = self.jobs.get_mut(number)?;
        job.state = match job.state {
            JobState::Cancelling => JobState::Cancelled,
            JobState::Running if self.holds || self.held_job == Some(number) => return None,
            JobState::Running if take_one(&mut self.expiries) => JobState::Expired,
            JobState::Running => JobState::Completed,
            _ => return None,
        };
        let ran =
            if job.state == JobState::Completed { job.size } else { job.size / 2 * usize::from(keeps_part) };
        self.batched += ran;
        // Last first, since results come in any order.
        let lines =
            std::mem::take(&mut job.requests).into_iter().enumerate().rev().map(|(place, (id, body))| {
                format!("{}\n", line(id, (place < ran).then(|| answer(&asked.with_body(body)).into_json())))
            });
        Some(lines.collect::<String>().into()).filter(|_| keeps_part || ran > 0)
    }

    fn cancel(&mut self, number: usize) -> Option<Response> {
        let job = self.jobs.get_mut(number)?;
        if job.state != JobState::Running {
            return Some(refuse(400, "the job is not running"));
        }
        job.state = JobState::Cancelling;
        Some(Response::json(serde_json::json!({})))
    }

    /// Every job, newest first.
    fn list(&self, describe: fn(usize, &Job) -> Value) -> Value {
        self.jobs.iter().enumerate().rev().map(|(number, job)| describe(number, job)).collect()
    }
}

fn take_one(count: &mut usize) -> bool {
    count.checked_sub(1).map(|rest| *count = rest).is_some()
}

/// The id and the body of a request that has them under these names.
fn entry(request: &Value, id: &str, body: &str) -> (Value, Bytes) {
    (request[id].clone(), request[body].to_string().into())
}

fn entries(lines: &[u8], id: &str, body: &str) -> Vec<(Value, Bytes)> {
    let lines = lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    lines.map(|line| entry(&serde_json::from_slice(line).expect("a line of JSON"), id, body)).collect()
}

fn download(content: &Bytes) -> Response {
    Response::bytes("application/octet-stream", content.clone())
}
