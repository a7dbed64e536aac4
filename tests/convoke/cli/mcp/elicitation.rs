use convoke_testkit::{MockProvider, Project, agent, call, say};
use serde_json::{Value, json};

use super::{Client, command, scene};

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
