use convoke_testkit::{agent, call, refuse, say};
use serde_json::json;

use super::{Client, recite, scene, worker};

#[test]
fn a_persistent_agent_remembers_a_connection_and_a_conversation_outlives_it() {
    let (_mock, project) = scene(&(worker() + &agent("chat", "memory_size = 50", "")), recite);
    let named = |prompt: &str| json!({ "prompt": prompt, "conversation": "plans" });
    let mut client = Client::of(&project);
    for (name, second) in [("worker", "b"), ("architect", "b"), ("chat", "a+b"), ("dispatch_agent", "a+b")] {
        assert_eq!(client.prompt(name, "a").unwrap(), "a");
        assert_eq!(client.prompt(name, "b").unwrap(), second, "{name}");
    }
    assert_eq!(client.call("chat", named("c")).unwrap(), "c");

    let mut other = Client::of(&project);
    assert_eq!(other.prompt("chat", "d").unwrap(), "d");
    assert_eq!(other.call("chat", named("e")).unwrap(), "c+e");
}

#[test]
fn a_run_that_does_not_finish_is_an_error_that_says_why() {
    let (_mock, project) = scene(&agent("worker", "enable_tools = ['echo']", "max_turns = 2"), |request| {
        match request.intent() {
            "loop" => call("echo", json!({ "message": "again" })),
            "long" => say("half an ans").finish("length"),
            _ => refuse(400, "no such thing"),
        }
    });
    let mut client = Client::of(&project);
    for (prompt, why) in [
        ("loop", "truncated (max_turns)"),
        ("long", "half an ans"),
        ("bad", "no such thing"),
        (" ", "is empty"),
    ] {
        let error = client.prompt("worker", prompt).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn bad_input_calls_no_model_and_ends_nothing() {
    let (mock, project) = scene(&worker(), recite);
    let mut client = Client::of(&project);
    client.write("not JSON");
    for arguments in [json!({}), json!({ "prompt": 7 }), json!({ "prompt": "hi", "converstion": "a" })] {
        assert!(client.call("worker", arguments).unwrap_err().contains("takes `prompt`"));
    }
    assert!(client.call("echo", json!({})).unwrap_err().contains("message"));
    assert_eq!(mock.count(), 0);
    assert_eq!(client.call("worker", json!({ "prompt": "hi", "conversation": null })).unwrap(), "hi");
}

#[test]
fn an_agent_without_its_key_keeps_no_other_from_being_served() {
    let locked = "[providers.q]\nbase_url = 'http://127.0.0.1:1/v1'\napi_key_env = 'ABSENT_KEY'\n";
    let (_mock, project) = scene(&(worker() + &agent("locked", "model = 'q/m'", "") + locked), recite);
    let mut client = Client::of(&project);
    assert!(client.prompt("locked", "hi").unwrap_err().contains("ABSENT_KEY"));
    assert_eq!(client.prompt("worker", "hi").unwrap(), "hi");
}

#[test]
fn an_agent_keeps_the_read_tools_that_its_client_is_not_offered() {
    let (_mock, project) = scene(&agent("worker", "enable_tools = ['read_file']", ""), |request| {
        request
            .results()
            .first()
            .map_or_else(|| call("read_file", json!({ "path": "a.txt" })), |text| say(*text))
    });
    project.write("a.txt", "the text");
    assert!(Client::of(&project).prompt("worker", "go").unwrap().contains("the text"));
}

#[test]
fn a_client_attaches_files_of_the_project_or_its_own() {
    use crate::cli::attachments::{data_url, image, seeing};
    let (_mock, project) = scene(&worker(), seeing);
    project.write("a.png", image(1));
    project.write(".env", "A=b");
    let mut client = Client::of(&project);
    let mut ask = |files| client.call("worker", json!({ "prompt": "Look.", "attachments": files }));
    assert_eq!(ask(json!(["a.png", data_url(2)])).unwrap(), "[1, 2]");
    assert!(ask(json!([".env"])).unwrap_err().contains("off limits"));
    let tasks = json!({ "tasks": [{ "intent": "Look.", "attachments": ["a.png"] }] });
    assert!(client.call("call_agent_batch", tasks).unwrap().contains(r#""result":"[1]""#));
}
