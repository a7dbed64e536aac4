use std::time::Duration;

use convoke::{Reason, RunId, RunResult};
use convoke_supervisor::jobs::{Limits, RunOrder, Service, Terms, Upload};
use convoke_testkit::{agent, hang, say, until};

use super::{Cluster, Node, stalling};

/// A service, which dies with its node.
struct Replica {
    node: Node,
    service: Service,
}

impl Replica {
    fn of(cluster: &Cluster) -> Self {
        let node = cluster.node();
        let limits = Limits {
            open_runs: 100,
            open_batches: 10,
            batch_rows: 100,
            drain: Duration::from_secs(1),
            ..Limits::default()
        };
        Self { service: node.wait(async { Service::start(node.convoke.clone(), limits) }), node }
    }

    fn submit(&self, intent: &str, conversation: Option<&str>) -> RunId {
        let order = RunOrder {
            intent: intent.into(),
            conversation: conversation.map(Into::into),
            ..RunOrder::default()
        };
        self.node.wait(self.service.submit(order, Terms::default())).unwrap()
    }

    fn result(&self, run: &RunId) -> RunResult {
        self.node.wait(self.service.wait(run)).unwrap().result
    }
}

#[test]
fn a_conversation_takes_its_intents_in_order_whichever_replica_and_worker_has_them() {
    let cluster = Cluster::new(&agent("worker", "memory_size = 200", ""), "", |_| say("yes"));
    let replicas = [Replica::of(&cluster), Replica::of(&cluster)];
    let intents = ["a", "b", "c", "d", "e"];
    let runs = Vec::from_iter(
        intents.iter().zip(replicas.iter().cycle()).map(|(intent, one)| one.submit(intent, Some("c"))),
    );
    let _workers = [cluster.worker(4), cluster.worker(4)];
    assert_eq!(replicas[1].result(&runs[4]).text(), "yes");
    assert_eq!(cluster.mock.requests()[4].said("user"), intents);
}

#[test]
fn a_run_outlives_its_replica_and_its_worker() {
    let cluster = Cluster::plain(stalling(1));
    let (first, doomed) = (Replica::of(&cluster), cluster.worker(4));
    let run = first.submit("one", None);
    until("the stalled call", || cluster.mock.count() == 2);
    drop((first, doomed));
    let (second, _worker) = (Replica::of(&cluster), cluster.worker(4));
    assert_eq!((second.result(&run).text().as_ref(), cluster.mock.count()), ("re: one", 3));
}

#[test]
fn a_run_is_cancelled_from_any_replica_whether_or_not_a_worker_has_it() {
    let cluster = Cluster::plain(|_| hang());
    let (first, second, _worker) = (Replica::of(&cluster), Replica::of(&cluster), cluster.worker(1));
    let taken = first.submit("taken", None);
    until("the call", || cluster.mock.count() == 1);
    for run in [first.submit("waiting", None), taken] {
        second.node.wait(second.service.cancel(run.clone())).unwrap();
        assert_eq!(second.result(&run).reason, Some(Reason::Cancelled));
    }
    assert_eq!(cluster.mock.count(), 1);
}

#[test]
fn a_run_that_parks_frees_its_worker_and_goes_on_with_another() {
    let careful = agent("worker", "enable_tools = ['echo']\nrequire_approval = ['echo']", "");
    let cluster = Cluster::new(&careful, "", super::two_turns);
    let (replica, first) = (Replica::of(&cluster), cluster.worker(1));
    let runs = ["one", "two"].map(|intent| replica.submit(intent, None));
    for run in &runs {
        until("it to park", || replica.node.wait(replica.service.run(run)).unwrap().is_parked);
    }
    drop(first);
    let (_second, convoke) = (cluster.worker(1), &replica.node.convoke);
    let approved = convoke.decide_all(convoke::WaitingOn::Approval, &runs[0], true.into(), "test");
    assert_eq!(replica.node.wait(approved).unwrap(), 1);
    replica.node.wait(convoke.cancel(&runs[1])).unwrap();
    assert_eq!(
        (replica.result(&runs[0]).text().as_ref(), replica.result(&runs[1]).reason),
        ("re: one", Some(Reason::Cancelled))
    );
    assert_eq!(cluster.mock.count(), 3);
}

#[test]
fn a_worker_finds_a_runs_file_in_the_loom() {
    let cluster = Cluster::plain(|request| say(request.intent()));
    let (replica, _worker) = (Replica::of(&cluster), cluster.worker(1));
    let uploads = vec![Upload::encoded("file", "note.txt", "RGVhciBBbm4=")];
    let order = RunOrder { intent: "Read.".into(), uploads, ..RunOrder::default() };
    let run = replica.node.wait(replica.service.submit(order, Terms::default())).unwrap();
    assert!(replica.result(&run).text().contains("Dear Ann"));
}
