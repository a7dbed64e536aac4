//! A service whose disk fills up, or whose loom is removed.

use std::fs;

use convoke_testkit::{Project, until};
use rustix::process::Signal;
use serde_json::json;

use super::{Service, answer, gated, worker};
use crate::cli::signal;

fn execute(project: &Project, sql: &str) {
    let loom = rusqlite::Connection::open(project.path().join(".convoke/loom.db")).unwrap();
    loom.execute_batch(sql).unwrap();
}

fn health(service: &Service) -> u16 {
    service.getting("/healthz").send().unwrap().status().as_u16()
}

#[test]
fn a_full_disk_is_reported_and_waited_out_and_no_reply_is_bought_twice() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let batch = service.submit_batch(30, json!({ "concurrency": 4 }));
    until("four calls", || mock.count() == 4);
    // SQLite reports a full disk when a counter has no number left.
    execute(
        &project,
        "CREATE TABLE brim (n INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO brim VALUES (9223372036854775807);
         CREATE TRIGGER no_room BEFORE INSERT ON records BEGIN INSERT INTO brim VALUES (NULL); END",
    );
    gate.open();
    until("the outage", || health(&service) == 503);
    assert!(service.get("/v1/status")["notices"].to_string().contains("can't be written"));
    service.post("/v1/runs", json!({ "intent": "refused" }), 503);
    assert_eq!((&service.get(&batch)["status"], mock.count()), (&json!("running"), 4));

    execute(&project, "DROP TRIGGER no_room");
    assert_eq!(service.ended(&batch)["terminated"], 30);
    assert_eq!((health(&service), mock.count()), (200, 30));
}

#[test]
fn nothing_is_acknowledged_once_the_loom_is_removed() {
    let (mock, project, _gate) = gated(&worker(), |_| true);
    let mut service = Service::start(&project, "");
    let waiting = service.posting("/v1/runs").json(&json!({ "intent": "lost", "wait": true }));
    let waiter = std::thread::spawn(|| answer(waiting, 503));
    until("the call", || mock.in_flight() == 1);
    fs::remove_dir_all(project.path().join(".convoke")).unwrap();

    let refusal = service.post("/v1/runs", json!({ "intent": "after" }), 503);
    for refusal in [refusal, waiter.join().unwrap()] {
        assert!(refusal.to_string().contains("removed or replaced"), "{refusal}");
    }
    assert_eq!((health(&service), mock.count()), (503, 1));
    signal(&service.process, Signal::TERM);
    assert_eq!(service.process.wait().unwrap().code(), Some(1));
}
