use convoke_testkit::{MockProvider, Project, agent, refuse, until};
use serde_json::json;

use super::{Service, answer, cautious, column, gated, question, worker};
use crate::cli::{convoke, echo, scene, team};

#[test]
fn a_repeated_key_gets_the_first_run_and_another_request_is_refused() {
    let (mock, project) = scene(0, echo);
    let service = Service::start(&project, "");
    let keyed = |intent| {
        service
            .posting("/v1/runs")
            .header("idempotency-key", "k")
            .json(&json!({ "intent": intent, "wait": true }))
    };
    let askers = [(); 8].map(|()| keyed("one")).map(|request| std::thread::spawn(|| answer(request, 200)));
    let answers = askers.map(|asker| asker.join().unwrap());
    assert!(answers.iter().all(|run| *run == answers[0] && run["result"] == "re: one"), "{answers:?}");
    assert_eq!(answer(keyed("two"), 422)["error"]["code"], "idempotency_key_reused");
    assert_eq!(mock.count(), 1);
}

#[test]
fn runs_are_listed_in_pages_with_those_of_the_command_line() {
    let (_mock, project) = scene(0, echo);
    let service = Service::start(&project, "");
    service.post("/v1/runs", json!({ "intent": "first", "wait": true }), 200);
    convoke(&project, "run second", 0);
    service.post("/v1/runs", json!({ "intent": "third", "wait": true }), 200);
    let page = service.get("/v1/runs?limit=2");
    assert_eq!(column(&page["runs"], "intent"), json!(["third", "second"]));
    let page = service.get(&format!("/v1/runs?limit=2&before={}", page["next"].as_str().unwrap()));
    assert_eq!((column(&page["runs"], "result"), &page["next"]), (json!(["re: first"]), &json!(null)));
}

#[test]
fn a_tree_has_every_child_and_then_only_what_has_changed() {
    let (_mock, project) = team(echo);
    let service = Service::start(&project, "");
    let run = service.submit(json!({ "agent": "lead", "intent": "split" }));
    service.ended(&run);
    let tree = service.get(&format!("{run}/tree"));
    assert_eq!(
        column(&tree["entities"], "result"),
        json!(["merged", "re: part-0", "re: part-1", "re: part-2"])
    );
    assert_eq!(tree["entities"][3]["parent_id"], tree["entities"][0]["run_id"]);
    let later = service.get(&format!("{run}/tree?since={}", tree["cursor"].as_str().unwrap()));
    assert_eq!(column(&later["entities"], "agent"), json!(["lead"]));
    assert_eq!(column(&service.get(&format!("{run}/turns"))["turns"], "sequence"), json!([1, 2]));
}

#[test]
fn a_fork_goes_on_from_a_turn_and_a_failed_run_can_be_resumed() {
    let mock =
        MockProvider::in_turn([refuse(400, "not now"), convoke_testkit::say("a"), convoke_testkit::say("b")]);
    let project = Project::new(&mock, &worker());
    let service = Service::start(&project, "");
    let run = service.submit(json!({ "intent": "one" }));
    assert_eq!(service.ended(&run)["status"], "failed");
    service.post(&format!("{run}/resume"), json!({}), 202);
    assert_eq!(service.ended(&run)["result"], "a");
    assert_eq!(service.post(&format!("{run}/fork"), json!({ "turn": 9 }), 400)["error"]["param"], "turn");
    let fork = service.post(&format!("{run}/fork"), json!({ "turn": 1, "intent": "two", "wait": true }), 200);
    assert_eq!((&fork["result"], &fork["forked_from"]["turn"]), (&json!("b"), &json!(1)));
    assert_eq!(mock.requests()[2].said("user"), ["one", "two"]);
}

#[test]
fn a_conversation_takes_its_intents_in_order_and_a_waiting_one_can_be_cancelled() {
    let (mock, project, gate) = gated(&agent("chat", "memory_size = 200", ""), |_| true);
    let service = Service::start(&project, "");
    let runs =
        ["a", "b", "c", "d"].map(|intent| service.submit(json!({ "intent": intent, "conversation": "c" })));
    service.post(&format!("{}/cancel", runs[2]), json!({}), 200);
    assert_eq!(service.ended(&runs[2])["reason"], "cancelled");
    gate.open();
    service.ended(&runs[3]);
    assert_eq!(mock.requests().last().unwrap().said("user"), ["a", "b", "d"]);
}

#[test]
fn a_call_waits_for_its_answer_and_the_first_answer_stands() {
    for is_approved in [true, false] {
        let (_mock, project) = cautious();
        let service = Service::start(&project, "");
        let run = service.submit(json!({ "intent": "write" }));
        let asked = question(&service);
        service.post(&format!("{run}/approvals/another"), json!({ "approved": true }), 404);
        assert_eq!(service.post(&asked, json!({}), 400)["error"]["param"], "approved");
        assert!(!project.path().join("note.txt").exists());
        service.post(&asked, json!({ "approved": is_approved }), 200);
        assert_eq!(service.ended(&run)["result"], "over");
        assert_eq!(project.path().join("note.txt").exists(), is_approved);
        service.post(&asked, json!({ "approved": !is_approved }), 404);
    }
}

#[test]
fn a_budget_stops_a_run_before_it_is_passed() {
    let (mock, project) = scene(0, echo);
    let service = Service::start(&project, "");
    let run = service.post("/v1/runs", json!({ "intent": "x", "wait": true, "max_total_tokens": 1 }), 200);
    assert_eq!((&run["reason"], mock.count()), (&json!("max_total_tokens"), 0));
}

#[test]
fn a_full_queue_refuses_more_until_there_is_room() {
    let (_mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "--max-queue 2");
    let order = json!({ "intent": "x" });
    let keyed = || service.posting("/v1/runs").header("idempotency-key", "k").json(&order);
    let first = answer(keyed(), 202);
    service.submit(order.clone());
    let refusal = super::expect(service.posting("/v1/runs").json(&order), 429);
    assert!(refusal.headers().contains_key("retry-after"));
    assert_eq!(answer(keyed(), 202)["run_id"], first["run_id"]);
    gate.open();
    until("room", || service.get("/v1/status")["open_runs"] == 0);
    service.submit(order);
}

#[test]
fn a_resume_straight_after_a_cancel_is_not_lost_and_the_wrong_route_cancels_nothing() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let [run, batch] = [service.submit(json!({ "intent": "x" })), service.submit_batch(1, json!({}))];
    until("the calls", || mock.in_flight() == 2);
    for (work, other) in [(&run, "batches"), (&batch, "runs")] {
        service.post(&format!("/v1/{other}/{}/cancel", work.rsplit('/').next().unwrap()), json!({}), 404);
    }
    service.post(&format!("{run}/cancel"), json!({}), 200);
    service.post(&format!("{run}/resume"), json!({}), 202);
    assert_eq!(service.get(&batch)["status"], "running");
    gate.open();
    assert_eq!(service.ended(&run)["result"], "re: x");
}

#[test]
fn a_run_is_resumed_under_a_changed_agent_only_if_that_is_accepted() {
    let (_mock, project) = scene(0, |request| match request.contains("REWORDED") {
        true => echo(request),
        false => convoke_testkit::say("half").finish("length"),
    });
    let run = crate::cli::convoke(&project, "run x --json", 1).json();
    let run = format!("/v1/runs/{}", run["run_id"].as_str().unwrap());
    crate::cli::edit_config(&project, "SYSTEM-worker", "REWORDED");
    crate::cli::edit_config(&project, "name = \"m\"", "name = \"m\"\nmax_tokens = 100");
    let service = Service::start(&project, "");
    service.post(&format!("{run}/resume"), json!({}), 409);
    service.post(&format!("{run}/resume"), json!({ "accept_changes": true }), 202);
    until("the answer", || service.get(&run)["result"] == "re: x");
}
