use convoke_testkit::{MockProvider, Project, agent, call, say};
use serde_json::{Value, json};

use super::{Client, command, scene};
use crate::cli::convoke;

fn careful() -> (MockProvider, Project) {
    scene(&agent("worker", "enable_tools = ['echo']\nrequire_approval = ['echo']", ""), |request| {
        request
            .results()
            .first()
            .map_or_else(|| call("echo", json!({ "message": "ping" })), |told| say(*told))
    })
}

fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"))
}

#[test]
fn only_a_ticked_form_approves_and_a_dismissed_one_leaves_the_call_waiting() {
    let (_mock, project) = careful();
    let mut client = Client::start(command(&project, "mcp"));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} }, "clientInfo": { "name": "t", "version": "1" } });
    client.ask("initialize", hello);
    client.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    for (result, told) in [
        (json!({ "action": "accept", "content": { "approve": true } }), "ping"),
        (json!({ "action": "accept", "content": { "approve": false, "reason": "WHY" } }), "WHY"),
        (json!({ "action": "accept" }), "refused"),
        (json!({ "action": "decline" }), "refused"),
        (json!({ "action": "cancel" }), "convoke approve"),
    ] {
        client.send("tools/call", json!({ "name": "worker", "arguments": { "prompt": "go" } }));
        let form = client.read();
        assert!(form["params"]["message"].as_str().unwrap().contains("ping"), "{form}");
        client.write(json!({ "jsonrpc": "2.0", "id": form["id"], "result": result }));
        assert!(text(&client.read()).contains(told), "{result}");
    }
}

#[test]
fn a_client_without_sessions_is_given_the_form_and_calls_again() {
    let (mock, project) = careful();
    let mut client = Client::start(command(&project, "mcp"));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
    });
    let mut params =
        json!({ "name": "call_agent_batch", "arguments": { "tasks": ["a", "b"] }, "_meta": meta });
    let mut asked = client.ask("tools/call", params.clone())["result"].take();
    assert_eq!(asked["resultType"], "input_required");
    let yes = |id: &String| (id.clone(), json!({ "action": "accept", "content": { "approve": true } }));
    params["inputResponses"] =
        Value::Object(asked["inputRequests"].as_object().unwrap().keys().map(yes).collect());
    params["requestState"] = asked["requestState"].take();
    let outcomes: Value = serde_json::from_str(text(&client.ask("tools/call", params))).unwrap();
    assert_eq!(([&outcomes[0]["result"], &outcomes[1]["result"]], mock.count()), ([&json!("ping"); 2], 4));
}

#[test]
fn a_form_that_is_answered_elsewhere_is_withdrawn() {
    let (_mock, project) = careful();
    let mut client = Client::start(command(&project, "mcp"));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} }, "clientInfo": { "name": "t", "version": "1" } });
    client.ask("initialize", hello);
    client.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    client.send("tools/call", json!({ "name": "worker", "arguments": { "prompt": "go" } }));
    let form = client.read();
    let listed = convoke(&project, "approvals --json", 0).json();
    convoke(&project, &format!("approve {}", listed["approvals"][0]["run_id"].as_str().unwrap()), 0);
    assert_eq!(client.read()["params"]["requestId"], form["id"]);
    assert_eq!(text(&client.read()), "ping");
}

#[test]
fn a_call_behind_one_that_was_left_waiting_says_so() {
    let chat = agent("chat", "memory_size = 50\nenable_tools = ['echo']\nrequire_approval = ['echo']", "");
    let (_mock, project) = scene(&chat, |_| call("echo", json!({ "message": "ping" })));
    let mut client = Client::of(&project);
    assert!(client.prompt("chat", "one").unwrap_err().starts_with("Not finished"));
    assert!(client.prompt("chat", "two").unwrap_err().starts_with("Not begun"));
}
