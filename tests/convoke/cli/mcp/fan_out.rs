use convoke_testkit::{agent, hang, refuse, say, until};
use serde_json::{Value, json};

use super::{Client, recite, scene, worker};

fn batch(client: &mut Client, tasks: Value) -> Vec<Value> {
    serde_json::from_str(&client.call("call_agent_batch", json!({ "tasks": tasks })).unwrap()).unwrap()
}

#[test]
fn outcomes_come_in_order_and_a_bad_task_harms_no_other() {
    let agents = worker() + &agent("chat", "name = 'talker'\nmemory_size = 50", "");
    let (_mock, project) =
        scene(&agents, |request| if request.intent() == "bad" { refuse(400, "no") } else { recite(request) });
    let mut client = Client::of(&project);
    client.prompt("talker", "not for a task to see").unwrap();
    let outcomes = batch(
        &mut client,
        json!([
            { "agent": "talker", "intent": "a" },
            { "agent": "worker", "intent": "bad" },
            { "agent": "wroker", "intent": "c" },
            { "intent": "d" },
            7,
            { "agent": "worker", "intent": "f", "context": "g" },
        ]),
    );
    let statuses: Vec<_> = outcomes.iter().map(|outcome| outcome["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["terminated", "failed", "failed", "failed", "failed", "terminated"]);
    assert_eq!([&outcomes[0]["result"], &outcomes[5]["result"]], ["a", "f\n\nContext:\ng"]);
    assert!(outcomes[2]["error"].as_str().unwrap().contains("did you mean `worker`?"));
    assert!(client.call("call_agent_batch", json!({ "tasks": [7] })).is_err());
}

#[test]
fn a_task_narrows_its_agent_and_never_widens_it() {
    let (mock, project) =
        scene(&agent("worker", "enable_tools = ['echo', 'ls']", "max_turns = 2"), |request| {
            match request.intent() {
                "tools" => say(Vec::from_iter(request.tools()).join(" ")),
                _ => convoke_testkit::call("echo", json!({ "message": "again" })),
            }
        });
    let mut client = Client::of(&project);
    let outcomes = batch(&mut client, json!([{ "intent": "tools", "tools": ["ls", "bash"] }, "tools"]));
    assert_eq!([&outcomes[0]["result"], &outcomes[1]["result"]], ["done ls", "done echo ls"]);
    for (asked, turns) in [(1, 1), (9, 2)] {
        let before = mock.count();
        let tasks = json!([{ "intent": "loop", "wards": { "max_turns": asked } }]);
        assert!(
            client.call("call_agent_batch", json!({ "tasks": tasks })).unwrap_err().contains("max_turns")
        );
        assert_eq!(mock.count() - before, turns);
    }
}

#[test]
fn a_batch_is_bounded_and_starts_nothing_once_cancelled() {
    let (mock, project) =
        scene(&(worker() + "[mcp]\nmax_batch_size = 6\nmax_concurrent_children = 2"), |_| hang());
    let mut client = Client::of(&project);
    assert!(
        client.call("call_agent_batch", json!({ "tasks": vec!["go"; 7] })).unwrap_err().contains("none ran")
    );
    let id = client
        .send("tools/call", json!({ "name": "call_agent_batch", "arguments": { "tasks": vec!["go"; 6] } }));
    until("two tasks to start", || mock.in_flight() == 2);
    client.write(
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
    );
    until("them to be dropped", || mock.in_flight() == 0);
    client.stdin = None;
    assert_eq!((client.exit_status(), mock.count()), (Some(0), 2));
}

#[test]
fn the_tasks_of_one_call_share_its_budget() {
    let (mock, project) = scene(&worker(), |_| say("ok").usage(3_000, 100));
    let arguments = json!({ "tasks": vec!["go"; 8], "max_total_tokens": 12_000 });
    let outcomes = Client::of(&project).call("call_agent_batch", arguments).unwrap();
    assert!((1..4).contains(&mock.count()) && outcomes.contains("max_total_tokens"), "{outcomes}");
}
