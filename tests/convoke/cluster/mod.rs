//! Submitters and workers on one loom, each on a runtime of its own, with a queue in memory. Real servers, and
//! faults of the network, are for the interop tests.

mod limits;
mod queue;
mod runs;
mod takeover;
mod tiers;

use std::{sync::Arc, time::Duration};

use convoke::{Batch, BatchBuilder, BatchReport, Convoke, RunResult, cluster::Worker};
use convoke_testkit::{MockProvider, Project, Request, Response, agent, call, hang, say, until};
use serde_json::json;
use tokio::{runtime::Runtime, sync::oneshot, task::JoinHandle};

use self::queue::Queue;

const ECHO: &str = "enable_tools = ['echo']";

struct Cluster {
    mock: MockProvider,
    project: Project,
    queue: Queue,
}

/// As good as a process: to drop it is to kill it, since its tasks go first.
struct Node {
    runtime: Runtime,
    convoke: Convoke,
    shift: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Cluster {
    fn new(
        agents: &str,
        provider: &str,
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let mock = MockProvider::start(answer);
        let project = Project::with_settings(&mock, agents, provider, "max_tokens = 100");
        Self { mock, project, queue: Queue::new() }
    }

    fn plain(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::new(&agent("worker", ECHO, ""), "", answer)
    }

    fn alone(&self) -> Node {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let command = self.project.command("convoke");
        let text = |text: &std::ffi::OsStr| text.to_str().unwrap().to_owned();
        let variables = command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?))));
        let builder = Convoke::builder().directory(self.project.path()).environment(variables);
        Node { convoke: runtime.block_on(builder.build()).unwrap(), runtime, shift: None }
    }

    fn node(&self) -> Node {
        let node = self.alone();
        node.runtime.block_on(node.convoke.join_cluster(Arc::new(self.queue.clone()))).unwrap();
        node
    }

    fn worker(&self, concurrency: usize) -> Node {
        let (mut node, (stop, stopped)) = (self.node(), oneshot::channel());
        let worker =
            Worker::new(node.convoke.clone()).concurrency(concurrency).drain(Duration::from_millis(100));
        let shift = node.runtime.spawn(async { worker.run(async { drop(stopped.await) }).await.unwrap() });
        node.shift = Some((stop, shift));
        node
    }

    fn loom(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.project.path().join(".convoke/loom.db")).unwrap()
    }

    fn calls(&self, intent: &str) -> usize {
        self.mock.requests().iter().filter(|request| request.intent() == intent).count()
    }
}

impl Node {
    fn batch(&self, rows: usize, change: impl FnOnce(BatchBuilder) -> BatchBuilder) -> Batch {
        self.runtime.block_on(async {
            let builder =
                change(self.convoke.batch(&self.convoke.agent("worker").await.unwrap()).name("batch"));
            builder.run((0..rows).map(|n| format!("task-{n}"))).await.unwrap()
        })
    }

    fn finish(&self, mut batch: Batch) -> (Vec<RunResult>, BatchReport) {
        self.wait(async {
            let mut results = Vec::new();
            while let Some(row) = batch.next().await {
                results.push(row.unwrap().run);
            }
            (results, batch.finish().await.unwrap())
        })
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(Duration::from_secs(180), work).await.unwrap() })
    }

    #[track_caller]
    fn answers_all(&self, batch: Batch, rows: usize) {
        let answers = Vec::from_iter(self.finish(batch).0.iter().map(|run| run.text().to_string()));
        assert_eq!(answers, Vec::from_iter((0..rows).map(|n| format!("re: task-{n}"))));
    }

    fn comes_to_say(&self, words: &str) {
        until(words, || self.convoke.cluster_notices().iter().any(|notice| notice.contains(words)));
    }

    fn drain(mut self) {
        let (stop, shift) = self.shift.take().unwrap();
        drop(stop);
        self.wait(shift).unwrap();
    }
}

/// Calls `echo`, and then answers.
fn two_turns(request: &Request) -> Response {
    match request.results().len() {
        0 => call("echo", json!({ "message": "ping" })),
        _ => say(format!("re: {}", request.intent())),
    }
}

/// The same, but the first `count` second turns never come.
fn stalling(count: usize) -> impl Fn(&Request) -> Response + Send + Sync {
    let seen = std::sync::atomic::AtomicUsize::new(0);
    move |request| match !request.results().is_empty()
        && seen.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < count
    {
        true => hang(),
        false => two_turns(request),
    }
}

#[test]
fn rows_wait_for_a_worker_and_are_each_done_once_though_messages_are_doubled() {
    let cluster = Cluster::plain(two_turns);
    let submitter = cluster.node();
    let batch = submitter.batch(200, |batch| batch);
    submitter.comes_to_say("no worker is running");
    cluster.queue.double_all();
    let _workers = [cluster.worker(8), cluster.worker(8)];
    submitter.answers_all(batch, 200);
    assert_eq!(cluster.mock.count(), 400);
    until("the queue to empty", || cluster.queue.len() == 0);
}

#[test]
fn messages_that_the_queue_loses_are_posted_again() {
    let cluster = Cluster::plain(two_turns);
    let submitter = cluster.node();
    let batch = submitter.batch(5, |batch| batch);
    until("the posts", || cluster.queue.len() >= 5);
    cluster.queue.lose_all();
    let _worker = cluster.worker(8);
    submitter.answers_all(batch, 5);
}

#[test]
fn a_cancelled_batch_stops_on_its_workers_and_goes_on_when_run_again() {
    let cluster = Cluster::plain(stalling(2));
    let (submitter, _worker) = (cluster.node(), cluster.worker(2));
    let batch = submitter.batch(10, |batch| batch);
    until("two stalled calls", || cluster.mock.count() == 4);
    batch.canceller().cancel_within(Duration::ZERO);
    let (_, report) = submitter.finish(batch);
    assert_eq!((report.tally.truncated, report.tally.pending(), cluster.mock.count()), (2, 8, 4));
    submitter.answers_all(submitter.batch(10, |batch| batch), 10);
    assert_eq!(cluster.mock.count(), 22);
}

#[test]
fn a_worker_with_another_definition_says_so_and_leaves_the_work() {
    let cluster = Cluster::plain(two_turns);
    let (submitter, config) = (cluster.node(), cluster.project.read("convoke.toml"));
    cluster.project.write("convoke.toml", config.replace("SYSTEM-worker", "Be different."));
    let _other = cluster.worker(8);
    let batch = submitter.batch(3, |batch| batch);
    submitter.comes_to_say("the system message of `worker`");
    assert_eq!(cluster.mock.count(), 0);
    cluster.project.write("convoke.toml", config);
    let _same = cluster.worker(8);
    submitter.answers_all(batch, 3);
    assert!(cluster.mock.requests().iter().all(|request| request.contains("SYSTEM-worker")));
}

#[test]
fn the_submitter_is_asked_for_approval() {
    let cluster =
        Cluster::new(&agent("worker", &format!("{ECHO}\nrequire_approval = ['echo']"), ""), "", |request| {
            request.results().first().map_or_else(|| two_turns(request), |result| say(*result))
        });
    let (submitter, _worker) = (cluster.node(), cluster.worker(8));
    let only_first = |request: &convoke::ApprovalRequest| request.run_id.as_str().ends_with('0');
    let (results, _) = submitter.finish(submitter.batch(2, |batch| batch.approver(only_first)));
    assert_eq!(results[0].text(), "ping");
    assert!(results[1].text().contains("refused"), "{results:?}");
}

#[test]
fn one_row_is_cancelled_on_its_worker_and_the_batch_goes_on() {
    let cluster =
        Cluster::plain(|request| if request.intent() == "task-0" { hang() } else { two_turns(request) });
    let (submitter, _worker) = (cluster.node(), cluster.worker(1));
    let batch = submitter.batch(2, |batch| batch);
    until("the call", || cluster.calls("task-0") == 1);
    submitter.wait(submitter.convoke.cancel(&batch.id().row(0))).unwrap();
    let (results, _) = submitter.finish(batch);
    assert_eq!(
        (results[0].reason, &*results[1].text(), cluster.calls("task-0")),
        (Some(convoke::Reason::Cancelled), "re: task-1", 1)
    );
}
