//! Approvals and questions over HTTP, and chat clients that try again.

use super::*;
use crate::cli::{Signal, convoke, signal};

#[test]
fn parked_runs_leave_the_queue_and_are_answered_together() {
    let (mock, project) = cautious();
    let service = Service::start(&project, "--max-queue 1");
    let runs = [1, 2, 3].map(|count| {
        until("room", || service.get("/v1/status")["open_runs"] == 0);
        let run = service.submit(json!({ "intent": "write" }));
        until("its question", || {
            service.get("/v1/approvals")["approvals"].as_array().unwrap().len() == count
        });
        run
    });
    let calls = service.get("/v1/approvals")["approvals"].take();
    let within = format!("/v1/approvals?within={}", calls[1]["run_id"].as_str().unwrap());
    assert_eq!(service.get(&within)["approvals"], json!([calls[1]]));
    service.post("/v1/approvals", json!({ "approved": true }), 400);
    let refusal = json!({ "approved": false, "reason": "NOT-TODAY", "calls": calls });
    assert_eq!(service.post("/v1/approvals", refusal, 200)["answered"], 3);
    assert!(runs.iter().all(|run| service.ended(run)["result"] == "over"));
    assert_eq!(mock.requests().iter().filter(|request| request.contains("NOT-TODAY")).count(), 3);
    assert!(!project.path().join("note.txt").exists());
}

#[test]
fn a_question_takes_an_answer_and_no_approval() {
    let mock = MockProvider::start(|request| match request.results().first() {
        None => call("ask_user", json!({ "question": "Where?", "options": ["eu", "us"] })),
        Some(told) => say(*told),
    });
    let project = Project::new(&mock, &agent("worker", "enable_tools = ['all', 'ask_user']", ""));
    let service = Service::start(&project, "");
    let run = service.submit(json!({ "intent": "go" }));
    until("the question", || service.get(&run)["waiting"]["on"] == "question");
    let asked = &service.get("/v1/questions")["questions"][0];
    assert_eq!(
        (&asked["options"], &service.get("/v1/approvals")["approvals"]),
        (&json!(["eu", "us"]), &json!([]))
    );
    let path = |kind| format!("{run}/{kind}/{}", asked["call"].as_str().unwrap());
    service.post(&path("approvals"), json!({ "approved": true }), 404);
    service.post(&path("questions"), json!({ "answer": " " }), 400);
    service.post(&path("questions"), json!({ "answer": "mars" }), 200);
    assert_eq!(service.ended(&run)["result"], "mars");
}

#[test]
fn a_retry_joins_its_first_attempt_also_after_a_crash_and_a_new_request_does_not() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let chat = |service: &Service, attempt: u32| {
        let body = json!({ "model": "worker", "messages": [{ "role": "user", "content": "go" }] });
        service.posting("/v1/chat/completions").header("x-stainless-retry-count", attempt).json(&body)
    };
    let service = Service::start(&project, "");
    for attempt in 0..2 {
        assert!(chat(&service, attempt).timeout(Duration::from_secs(1)).send().is_err());
        until("the call", || mock.count() == 1);
    }
    drop(service);
    gate.open();
    let service = Service::start(&project, "");
    let runs = || service.get("/v1/runs")["runs"].as_array().unwrap().len();
    assert_eq!(
        (&answer(chat(&service, 2), 200)["choices"][0]["message"]["content"], runs()),
        (&json!("re: go"), 1)
    );
    for (attempt, count) in [(0, 2), (1, 3)] {
        answer(chat(&service, attempt), 200);
        assert_eq!(runs(), count, "an answer that was delivered is no retry's");
    }
}

#[test]
fn a_retry_joins_a_request_that_is_still_connected_only_once_its_client_has_timed_out() {
    for (timeout, runs) in [("600", 2), ("0.001", 1)] {
        let (mock, project, gate) = gated(&worker(), |_| true);
        let service = Service::start(&project, "");
        let body = json!({ "model": "worker", "messages": [{ "role": "user", "content": "go" }] });
        let chat = |attempt: u32| {
            let request = service.posting("/v1/chat/completions").header("x-stainless-retry-count", attempt);
            request.header("x-stainless-read-timeout", timeout).json(&body)
        };
        std::thread::scope(|scope| {
            let first = chat(0);
            scope.spawn(|| answer(first, 200));
            until("the call", || mock.count() == 1);
            assert!(chat(1).timeout(Duration::from_secs(1)).send().is_err());
            until("the retry", || mock.count() == runs);
            gate.open();
        });
        assert_eq!(service.get("/v1/runs")["runs"].as_array().unwrap().len(), runs);
    }
}

#[test]
fn a_retry_does_not_bring_back_what_a_person_has_cancelled() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let body = json!({ "model": "worker", "messages": [{ "role": "user", "content": "go" }] });
    let chat = |attempt: u32| {
        service.posting("/v1/chat/completions").header("x-stainless-retry-count", attempt).json(&body)
    };
    assert!(chat(0).timeout(Duration::from_secs(1)).send().is_err());
    until("the call", || mock.count() == 1);
    let run = service.get("/v1/runs")["runs"][0]["run_id"].as_str().unwrap().to_owned();
    convoke(&project, &format!("cancel {run}"), 0);
    service.ended(&format!("/v1/runs/{run}"));
    gate.open();
    assert_eq!((chat(1).send().unwrap().status().is_success(), mock.count()), (false, 1));
}

#[test]
fn a_conversation_that_goes_on_elsewhere_frees_the_services_line() {
    let (_mock, project) = cautious();
    let service = Service::start(&project, "");
    let first = service.submit(json!({ "intent": "write", "conversation": "talk" }));
    until("it to park", || {
        service.get(&first)["waiting"]["on"] == "approval" && service.get("/v1/status")["open_runs"] == 0
    });
    convoke(&project, "run hello --conversation talk", 0);
    assert_eq!(service.ended(&first)["reason"], "cancelled");
    assert_eq!(
        service.ended(&service.submit(json!({ "intent": "more", "conversation": "talk" })))["result"],
        "over"
    );
}

#[test]
fn a_cancelled_row_stays_cancelled_through_a_drain() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let batch = service.submit_batch(3, json!({ "concurrency": 1 }));
    until("the first call", || mock.count() == 1);
    let last = service.get(&format!("{batch}/rows"))["rows"][2]["run_id"].take();
    convoke(&project, &format!("cancel {}", last.as_str().unwrap()), 0);
    signal(&service.process, Signal::TERM);
    until("the drain", || service.get("/v1/status")["draining"] == true);
    gate.open();
    service.stopped();
    let service = Service::start(&project, "");
    service.ended(&batch);
    assert_eq!((&service.results(&batch)[2]["reason"], mock.count()), (&json!("cancelled"), 2));
}

#[test]
fn retries_of_identical_requests_each_join_a_run_of_their_own() {
    let (_mock, project, gate) = gated(&worker(), |_| true);
    let body = json!({ "model": "worker", "messages": [{ "role": "user", "content": "go" }] });
    let chat = |service: &Service, attempt: u32| {
        service.posting("/v1/chat/completions").header("x-stainless-retry-count", attempt).json(&body)
    };
    let service = Service::start(&project, "");
    let firsts =
        [0; 10].map(|attempt| chat(&service, attempt)).map(|first| std::thread::spawn(|| first.send()));
    until("the runs", || service.get("/v1/runs")["runs"].as_array().unwrap().len() == 10);
    drop(service);
    assert!(firsts.map(|first| first.join().unwrap()).iter().all(Result::is_err));
    gate.open();
    let service = Service::start(&project, "");
    let retries =
        [1; 10].map(|attempt| chat(&service, attempt)).map(|retry| std::thread::spawn(|| answer(retry, 200)));
    let ids = std::collections::HashSet::from(retries.map(|retry| retry.join().unwrap()["id"].to_string()));
    assert_eq!((ids.len(), service.get("/v1/runs")["runs"].as_array().unwrap().len()), (10, 10));
}
