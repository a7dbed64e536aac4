use std::time::Duration;

use convoke::{BatchStop, Budget};
use convoke_testkit::{agent, hang, say, until};

use super::{Cluster, two_turns};

const BUDGET: u64 = 20_000;
const BILLED: u64 = 150;

#[test]
fn workers_spend_one_budget_nearly_to_its_end_though_one_dies_with_a_slice() {
    let first = std::sync::Once::new();
    let cluster = Cluster::plain(move |_| {
        let mut answer = say("yes").usage(50, 100);
        first.call_once(|| answer = hang());
        answer
    });
    let (submitter, doomed) = (cluster.node(), cluster.worker(1));
    let batch = submitter.batch(160, |batch| batch.budget(Budget::default().tokens(BUDGET)));
    until("the stalled call", || cluster.mock.count() == 1);
    drop(doomed);
    let _workers = [(); 3].map(|()| cluster.worker(8));
    let (_, report) = submitter.finish(batch);
    assert!(matches!(report.stopped, Some(BatchStop::Budget(_))), "{report:?}");
    let billed = cluster.mock.count() as u64 * BILLED;
    assert!((BUDGET * 9 / 10..=BUDGET).contains(&billed), "{billed}");
}

#[test]
fn workers_keep_to_one_limit_on_concurrency() {
    let slow = |request: &_| two_turns(request).after(Duration::from_millis(100));
    let cluster = Cluster::new(&agent("worker", super::ECHO, ""), "max_concurrency = 6", slow);
    let (submitter, _first) = (cluster.node(), cluster.worker(16));
    let batch = submitter.batch(90, |batch| batch);
    until("a lone worker to use it all", || cluster.mock.peak() >= 6);
    let _others = [cluster.worker(16), cluster.worker(16)];
    submitter.answers_all(batch, 90);
    assert_eq!(cluster.mock.peak(), 6);
}

#[test]
fn workers_keep_to_one_rate() {
    const A_SECOND: f64 = 40.0;
    let cluster = Cluster::new(&agent("worker", super::ECHO, ""), "requests_per_minute = 2400", two_turns);
    let (submitter, _workers) = (cluster.node(), [(); 3].map(|()| cluster.worker(16)));
    submitter.answers_all(submitter.batch(80, |batch| batch), 80);
    let times = Vec::from_iter(cluster.mock.requests().iter().map(|request| request.at()));
    let took = *times.iter().max().unwrap() - *times.iter().min().unwrap();
    assert!(times.len() as f64 <= A_SECOND * (took.as_secs_f64() + 1.0), "{} in {took:?}", times.len());
}

#[test]
fn a_submitter_says_what_its_workers_wait_for() {
    let cluster = Cluster::new(&agent("worker", "", ""), "requests_per_minute = 1", |_| say("yes"));
    let (submitter, _worker) = (cluster.node(), cluster.worker(4));
    let _batch = submitter.batch(20, |batch| batch);
    submitter.comes_to_say("at its limit of 1 requests a minute");
}
