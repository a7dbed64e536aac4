use convoke_testkit::{Project, agent, until};
use rustix::process::Signal;
use serde_json::json;

use super::{Service, answer, cautious, gated, question, worker};
use crate::cli::signal;

#[test]
fn accepted_work_goes_on_after_a_kill_and_cancelled_work_does_not() {
    let agents = worker() + &agent("chat", "memory_size = 200", "");
    let (mock, project, gate) = gated(&agents, |request| !matches!(request.intent(), "task-0" | "task-1"));
    let service = Service::start(&project, "");
    let batch = service.submit_batch(5, json!({ "agent": "worker" }));
    let [kept, dropped] =
        ["kept", "dropped"].map(|intent| service.submit(json!({ "agent": "worker", "intent": intent })));
    let line = ["a", "b", "c"]
        .map(|intent| service.submit(json!({ "agent": "chat", "intent": intent, "conversation": "c" })));
    until("two rows", || service.get(&batch)["terminated"] == 2);
    service.post(&format!("{dropped}/cancel"), json!({}), 200);
    drop(service);
    gate.open();

    let service = Service::start(&project, "");
    assert_eq!(service.ended(&kept)["result"], "re: kept");
    assert_eq!(service.ended(&dropped)["reason"], "cancelled");
    assert_eq!(service.ended(&batch)["terminated"], 5);
    service.ended(&line[2]);
    let requests = mock.requests();
    assert_eq!(requests.iter().filter(|request| matches!(request.intent(), "task-0" | "task-1")).count(), 2);
    assert!(requests.iter().any(|request| request.said("user") == ["a", "b", "c"]));
}

#[test]
fn a_question_outlives_a_kill_and_a_drain() {
    let (mock, project) = cautious();
    let service = Service::start(&project, "--drain 10ms");
    let run = service.submit(json!({ "intent": "write" }));
    let asked = question(&service);
    signal(&service.process, Signal::TERM);
    service.stopped();
    drop(Service::start(&project, ""));
    let service = Service::start(&project, "");
    service.post(&asked, json!({ "approved": true }), 200);
    service.ended(&run);
    assert_eq!((project.read("note.txt").as_str(), mock.count()), ("hello", 2));
}

#[test]
fn sigterm_refuses_new_work_and_answers_those_who_wait() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "--grace 10m");
    let waiting = service.posting("/v1/runs").json(&json!({ "intent": "x", "wait": true }));
    let waiter = std::thread::spawn(|| answer(waiting, 200));
    until("the call", || mock.in_flight() == 1);
    signal(&service.process, Signal::TERM);
    until("the drain", || service.getting("/healthz").send().unwrap().status() == 503);
    service.post("/v1/runs", json!({ "intent": "late" }), 503);
    gate.open();
    assert_eq!(waiter.join().unwrap()["result"], "re: x");
    service.stopped();
}

#[test]
fn work_that_outlasts_a_drain_goes_on_at_the_next_start() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "--grace 100ms");
    let (run, batch) = (service.submit(json!({ "intent": "x" })), service.submit_batch(2, json!({})));
    until("the calls", || mock.in_flight() == 3);
    signal(&service.process, Signal::TERM);
    service.stopped();
    gate.open();
    let service = Service::start(&project, "");
    assert_eq!(service.ended(&run)["result"], "re: x");
    assert_eq!(service.ended(&batch)["terminated"], 2);
}

#[test]
fn two_services_on_one_loom_share_their_work() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let [first, second] = [(); 2].map(|()| Service::start(&project, ""));
    let [kept, dropped] = ["kept", "dropped"].map(|intent| first.submit(json!({ "intent": intent })));
    until("the calls", || mock.in_flight() == 2);
    second.post(&format!("{dropped}/cancel"), json!({}), 200);
    assert_eq!(second.ended(&dropped)["reason"], "cancelled");
    drop(first);
    gate.open();
    assert_eq!(second.ended(&kept)["result"], "re: kept");
}

#[test]
fn a_missing_key_is_told_once_at_the_start() {
    let project = Project::empty();
    project.write(
        "convoke.toml",
        format!("default_model = 'openai/x'\n{}{}", agent("a", "", ""), agent("b", "", "")),
    );
    let service = Service::start(&project, "");
    service.get("/v1/agents");
    signal(&service.process, Signal::TERM);
    assert_eq!(service.stopped().matches("OPENAI_API_KEY is not set").count(), 1);
}

#[test]
fn a_cancellation_just_after_a_crash_ends_the_whole_tree() {
    let (mock, project) = crate::cli::team(|_| convoke_testkit::hang());
    let service = Service::start(&project, "");
    let run = service.submit(json!({ "agent": "lead", "intent": "split" }));
    until("the children", || mock.count() == 4);
    drop(service);
    let service = Service::start(&project, "");
    service.post(&format!("{run}/cancel"), json!({}), 200);
    service.ended(&run);
    assert_eq!(
        super::column(&service.get(&format!("{run}/tree"))["entities"], "status"),
        json!(vec!["truncated"; 4])
    );
}

#[test]
fn a_cancellation_cuts_a_drain_short() {
    let (mock, project, _gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "--grace 2h");
    let batch = service.submit_batch(1, json!({}));
    until("the call", || mock.in_flight() == 1);
    signal(&service.process, Signal::TERM);
    until("the drain", || service.get("/v1/status")["draining"] == true);
    service.post(&format!("{batch}/cancel"), json!({}), 200);
    until("the call to be dropped", || mock.in_flight() == 0);
    service.stopped();
}

#[test]
fn an_approval_that_waited_in_a_loom_of_format_1_is_answered_by_its_old_id() {
    let mock =
        convoke_testkit::MockProvider::start(|request| convoke_testkit::say(request.results().join("+")));
    let agents = format!("{}require_approval = ['echo']", include_str!("../../../fixtures/agents.toml"));
    let project = Project::new(&mock, &agents);
    let loom = rusqlite::Connection::open(project.write(".convoke/loom.db", "")).unwrap();
    loom.execute_batch(concat!(
        include_str!("../../../fixtures/loom-1.sql"),
        include_str!("../../../fixtures/waiting-1.sql")
    ))
    .unwrap();
    drop(loom);
    let (service, run) = (Service::start(&project, ""), "/v1/runs/01map4dkzzzzzzzzzzzzzzzzzz");
    let path = format!("{run}/approvals/01map4dm000000000000000000");
    assert_eq!(question(&service), path);
    service.post(&path, json!({ "approved": true }), 200);
    assert_eq!((&service.ended(run)["result"], mock.count()), (&json!("ping"), 1));
}
