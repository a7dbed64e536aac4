use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use convoke_testkit::{refuse, until};
use serde_json::json;

use super::{Service, answer, column, gated, worker};
use crate::cli::{BATCH, convoke, echo, scene};

#[test]
fn results_come_in_order_and_only_failed_rows_are_paid_for_again() {
    let is_broken = AtomicBool::new(true);
    let (mock, project) = scene(0, move |request| match request.intent() {
        "task-7" if is_broken.swap(false, SeqCst) => refuse(400, "a bad row"),
        _ => echo(request),
    });
    let service = Service::start(&project, "");
    let batch = service.submit_batch(450, json!({}));
    let ended = service.ended(&batch);
    assert_eq!((&ended["status"], &ended["terminated"]), (&json!("finished"), &json!(449)));
    assert!(ended["causes"][0]["cause"].as_str().unwrap().contains("a bad row"), "{ended}");
    assert_eq!(column(&service.get(&format!("{batch}/rows?status=failed"))["rows"], "index"), json!([7]));
    assert_eq!(service.get(&format!("{batch}/rows?from=10&limit=5"))["next"], 15);

    service.post(&format!("{batch}/resume"), json!({}), 202);
    service.ended(&batch);
    let results = service.results(&batch);
    assert_eq!((results.len(), mock.count()), (450, 451));
    for (index, row) in results.iter().enumerate() {
        assert_eq!((&row["index"], &row["result"]), (&json!(index), &json!(format!("re: task-{index}"))));
    }
}

#[test]
fn a_cancelled_batch_stops_and_can_be_resumed() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let batch = service.submit_batch(40, json!({ "concurrency": 2 }));
    until("two calls", || mock.in_flight() == 2);
    service.post(&format!("{batch}/cancel"), json!({}), 200);
    assert_eq!(service.ended(&batch)["status"], "stopped");
    assert_eq!(service.results(&batch)[39]["status"], "pending");
    gate.open();
    service.post(&format!("{batch}/resume"), json!({}), 202);
    assert_eq!(service.ended(&batch)["terminated"], 40);
}

#[test]
fn a_repeated_key_makes_one_batch() {
    let (mock, project) = scene(0, echo);
    let service = Service::start(&project, "");
    let order = json!({ "intents": ["a", "b"] });
    let [first, again] = [(); 2].map(|()| {
        answer(service.posting("/v1/batches").header("idempotency-key", "k").json(&order), 202)["batch_id"].clone()
    });
    service.ended(&format!("/v1/batches/{}", first.as_str().unwrap()));
    assert_eq!(column(&service.get("/v1/batches")["batches"], "batch_id"), json!([again]));
    assert_eq!(mock.count(), 2);
}

#[test]
fn a_batch_of_the_command_line_is_shown_and_left_to_it() {
    let (_mock, project) = scene(3, echo);
    convoke(&project, BATCH, 0);
    let service = Service::start(&project, "");
    let batch =
        format!("/v1/batches/{}", service.get("/v1/batches")["batches"][0]["batch_id"].as_str().unwrap());
    assert_eq!(service.results(&batch)[2]["result"], "re: task-2");
    service.post(&format!("{batch}/resume"), json!({}), 409);
}

#[test]
fn a_batch_takes_earlier_answers_unless_it_is_fresh() {
    let (mock, project) = scene(0, echo);
    let service = Service::start(&project, "");
    for (rows, options, calls) in [(2, json!({}), 2), (3, json!({}), 3), (3, json!({ "fresh": true }), 6)] {
        assert_eq!(service.ended(&service.submit_batch(rows, options))["terminated"], rows);
        assert_eq!(mock.count(), calls);
    }
}
