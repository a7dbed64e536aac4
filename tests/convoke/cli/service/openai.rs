//! `/v1/models` and `/v1/chat/completions`.

use std::sync::atomic::{AtomicBool, Ordering};

use convoke_testkit::{self as testkit, completion, refuse, tool_call};

use super::{
    super::{convoke, scene, team},
    *,
};

const CHAT: &str = "/v1/chat/completions";

fn asking(model: &str, text: &str) -> Value {
    json!({ "model": model, "messages": [{ "role": "user", "content": text }] })
}

fn with(mut request: Value, field: &str, value: Value) -> Value {
    request[field] = value;
    request
}

fn content(completion: &Value) -> &Value {
    &completion["choices"][0]["message"]["content"]
}

fn run_of(completion: &Value) -> &str {
    completion["id"].as_str().unwrap().strip_prefix("chatcmpl-").unwrap()
}

fn open_stream(service: &Service, request: Value) -> impl Iterator<Item = String> + use<> {
    let response = expect(service.posting(CHAT).json(&with(request, "stream", json!(true))), 200);
    BufReader::new(response).lines().map(Result::unwrap)
}

fn chunk(line: &str) -> Option<Value> {
    serde_json::from_str(line.strip_prefix("data: ")?).ok()
}

/// The content, the finish reason and the chunks of a stream that ends well.
fn streamed(lines: impl Iterator<Item = String>) -> (Value, Value, Vec<Value>) {
    let lines: Vec<_> = lines.filter(|line| line.starts_with("data: ")).collect();
    assert_eq!(lines.last().unwrap(), "data: [DONE]");
    let chunks: Vec<_> = lines.iter().filter_map(|line| chunk(line)).collect();
    let choices = || chunks.iter().map(|chunk| &chunk["choices"][0]);
    let text: String = choices().filter_map(|choice| choice["delta"]["content"].as_str()).collect();
    let finish = choices().find_map(|choice| choice["finish_reason"].as_str()).into();
    (text.into(), finish, chunks)
}

/// A streamed reply that has many pieces in its first half.
fn draft() -> testkit::Response {
    let piece = json!({ "choices": [{ "index": 0, "delta": { "content": "draft " } }] });
    testkit::Response::bytes("text/event-stream", format!("data: {piece}\n\n").repeat(20))
}

#[test]
fn each_agent_is_a_model() {
    let (_mock, project) = team(echo);
    let service = Service::start(&project, "");
    assert_eq!(column(&service.get("/v1/models")["data"], "id"), json!(["lead", "worker"]));
    assert_eq!(service.get("/v1/models/lead")["object"], "model");
    assert_eq!(answer(service.getting("/v1/models/laed"), 404)["error"]["code"], "model_not_found");
}

#[test]
fn earlier_messages_are_history_that_outlives_a_kill_and_a_client_widens_nothing() {
    let (mock, project, gate) = gated(&agent("worker", "context = ['notes.md']", ""), |_| true);
    project.write("notes.md", "NOTES");
    let request = json!({
        "model": "worker", "temperature": 1.9, "top_k": 3, "n": 1, "tool_choice": null, "stream_options": null,
        "tools": [{ "type": "function", "function": { "name": "bash" } }],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "one", "name": "ann" },
            { "role": "assistant", "content": null, "tool_calls": [tool_call("bash", json!({}))] },
            { "role": "tool", "tool_call_id": "1", "content": "output" },
            { "role": "assistant", "content": "uno" },
            { "role": "user", "content": [{ "type": "text", "text": "two" }, { "type": "text", "text": "three" }] },
            { "role": "developer", "content": "Be kind." },
        ],
    });
    let send = |service: &Service| service.posting(CHAT).header("idempotency-key", "k").json(&request);
    let service = Service::start(&project, "");
    let first = send(&service);
    let lost = std::thread::spawn(move || first.send());
    until("the call", || mock.count() == 1);
    drop(service);
    assert!(lost.join().unwrap().is_err());
    gate.open();
    let service = Service::start(&project, "");
    let whole = answer(send(&service), 200);
    let run = run_of(&whole);
    assert_eq!((run_of(&answer(send(&service), 200)), mock.count()), (run, 2));
    service.post(&format!("/v1/runs/{run}/fork"), json!({ "turn": 1, "intent": "four", "wait": true }), 200);

    for sent in mock.requests() {
        let roles = column(&sent.messages()[..4].into(), "role");
        assert_eq!(roles, json!(["system", "user", "assistant", "user"]));
        assert_eq!((&sent.said("user")[..2], sent.said("assistant")[0]), (&["one", "two\nthree"][..], "uno"));
        let system = sent.system();
        assert!(system.starts_with("SYSTEM-worker") && system.contains("NOTES"), "{system}");
        assert!(
            system.ends_with("\n\nBe brief.\n\nBe kind.") && system.matches("brief").count() == 1,
            "{system}"
        );
        assert!(!sent.tools().contains("bash") && sent.body()["temperature"].is_null());
    }
    let shown = convoke(&project, &format!("show {run} --json"), 0).json();
    assert_eq!(column(&shown["history"]["messages"], "content"), json!(["one", "uno"]));
    assert!(convoke(&project, &format!("show {run}"), 0).out.contains("assistant: uno"));
    let exported = convoke(&project, &format!("export {run} --format chat"), 0).json();
    assert_eq!(exported["messages"].as_array().unwrap()[..4], mock.requests()[0].messages()[..]);
}

#[test]
fn usage_is_the_whole_trees_and_children_get_no_client_instructions() {
    let (mock, project) = team(echo);
    let service = Service::start(&project, "");
    let messages = json!([{ "role": "system", "content": "RULE" }, { "role": "user", "content": "go" }]);
    let request = json!({ "model": "lead", "messages": messages });
    let whole = service.post(CHAT, request.clone(), 200);
    assert_eq!((content(&whole), &whole["usage"]["total_tokens"]), (&json!("merged"), &json!(125)));
    assert_eq!(mock.requests().iter().filter(|sent| sent.contains("RULE")).count(), 2);

    let (.., chunks) = streamed(open_stream(&service, request.clone()));
    assert!(chunks.iter().all(|chunk| chunk["usage"].is_null()));
    let request = with(request, "stream_options", json!({ "include_usage": true }));
    let last = streamed(open_stream(&service, request)).2.pop().unwrap();
    assert_eq!((&last["usage"], &last["choices"]), (&whole["usage"], &json!([])));
}

#[test]
fn a_streamed_answer_equals_the_unstreamed_one() {
    let has_broken = AtomicBool::new(false);
    let mock = MockProvider::start(move |request| {
        let with_call = |tool, arguments| {
            completion(
                json!({ "content": "Let me see.", "tool_calls": [tool_call(tool, arguments)] }),
                "tool_calls",
            )
        };
        match request.intent() {
            "done" => with_call("done", json!({ "answer": { "n": 1 } })),
            "tool" if request.results().is_empty() => with_call("echo", json!({ "message": "a" })),
            "endless" => with_call("echo", json!({ "message": "a" })),
            "broken" if request.body()["stream"] == true && !has_broken.swap(true, Ordering::SeqCst) => {
                draft().cut()
            }
            "long" => say("half a").finish("length"),
            "filtered" => say("so").finish("content_filter"),
            _ => say("é\n\nend"),
        }
    });
    let project = Project::new(&mock, &agent("worker", "enable_tools = ['echo']", "max_turns = 2"));
    let service = Service::start(&project, "");
    for (intent, text, finish) in [
        ("done", r#"{"n":1}"#, "stop"),
        ("tool", "é\n\nend", "stop"),
        ("broken", "é\n\nend", "stop"),
        ("endless", "Let me see.", "length"),
        ("long", "half a", "length"),
        ("filtered", "so", "content_filter"),
    ] {
        let whole = service.post(CHAT, asking("worker", intent), 200);
        let stream = streamed(open_stream(&service, asking("worker", intent)));
        assert_eq!(json!([content(&whole), whole["choices"][0]["finish_reason"]]), json!([text, finish]));
        assert_eq!(json!([stream.0, stream.1]), json!([text, finish]));
    }
    assert_eq!(mock.requests().iter().filter(|sent| sent.intent() == "broken").count(), 3);
}

#[test]
fn a_long_stream_shows_its_draft_is_kept_alive_and_ends_with_its_error() {
    let mock = MockProvider::start(|_| draft().stalled());
    let project = Project::new(&mock, &agent("worker", "enable_tools = ['echo']", ""));
    let service = Service::start(&project, "");
    let mut lines = open_stream(&service, asking("worker", "go"));
    let chunks: Vec<_> =
        lines.by_ref().take_while(|line| !line.starts_with(':')).filter_map(|line| chunk(&line)).collect();
    let said = |field| {
        chunks.iter().filter_map(|one| one["choices"][0]["delta"][field].as_str()).collect::<String>()
    };
    assert!(said("reasoning_content").starts_with("draft draft") && said("content").is_empty(), "{chunks:?}");
    service.post(&format!("/v1/runs/{}/cancel", run_of(&chunks[0])), json!({}), 200);
    assert_eq!(lines.filter_map(|line| chunk(&line)).last().unwrap()["error"]["code"], "run_cancelled");
}

#[test]
fn an_agent_with_no_tools_is_streamed_as_it_writes() {
    let mock =
        MockProvider::start(
            |request| if request.intent() == "slow" { draft().stalled() } else { echo(request) },
        );
    let project = Project::new(&mock, &worker());
    let service = Service::start(&project, "");
    let mut chunks = open_stream(&service, asking("worker", "slow")).filter_map(|line| chunk(&line));
    assert!(chunks.nth(1).unwrap()["choices"][0]["delta"]["content"].as_str().unwrap().starts_with("draft"));
    assert_eq!(streamed(open_stream(&service, asking("worker", "a b c"))).0, "re: a b c");
}

#[test]
fn a_stream_that_is_asked_for_again_gets_the_answer_alone() {
    let mock = MockProvider::in_turn([draft().stalled(), say("The answer.")]);
    let project = Project::with_settings(&mock, &worker(), "timeout = '3s'", "");
    let service = Service::start(&project, "");
    let request = with(asking("worker", "go"), "stream", json!(true));
    let open = || expect(service.posting(CHAT).header("idempotency-key", "k").json(&request), 200);
    drop(open());
    assert_eq!(streamed(BufReader::new(open()).lines().map(Result::unwrap)).0, "The answer.");
}

#[test]
fn text_that_was_sent_and_then_broke_off_ends_in_an_error() {
    let mock = MockProvider::in_turn([draft().stalled(), say("Something else.")]);
    let project = Project::with_settings(&mock, &worker(), "timeout = '3s'", "");
    let service = Service::start(&project, "");
    let last = open_stream(&service, asking("worker", "go")).filter_map(|line| chunk(&line)).last().unwrap();
    assert_eq!(last["error"]["code"], "stream_broken");
}

#[test]
fn hanging_up_cancels_a_run_unless_it_has_a_key() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let hang_up = |headers: &str, request: Value| {
        let (calls, body) = (mock.count(), request.to_string());
        let mut socket = std::net::TcpStream::connect(service.url.trim_start_matches("http://")).unwrap();
        let head =
            format!("POST {CHAT} HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}", body.len());
        std::io::Write::write_all(&mut socket, format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        until("the call", || mock.count() > calls);
        format!("/v1/runs/{}", service.get("/v1/runs")["runs"][0]["run_id"].as_str().unwrap())
    };
    hang_up("idempotency-key: k\r\n", asking("worker", "kept"));
    let unstreamed = hang_up("", asking("worker", "a"));
    let opening = chunk(&open_stream(&service, asking("worker", "b")).next().unwrap()).unwrap();
    for run in [unstreamed, format!("/v1/runs/{}", run_of(&opening))] {
        assert_eq!(service.ended(&run)["reason"], "cancelled");
    }
    gate.open();
    let again = |text| service.posting(CHAT).header("idempotency-key", "k").json(&asking("worker", text));
    assert_eq!(content(&answer(again("kept"), 200)), "re: kept");
    assert_eq!(mock.requests().iter().filter(|sent| sent.intent() == "kept").count(), 1);
    expect(again("another"), 422);
}

#[test]
fn a_failed_run_is_not_to_be_retried_and_a_bad_request_names_its_field() {
    let mock = MockProvider::start(|_| refuse(400, "no such thing"));
    let project = Project::new(&mock, &worker());
    let service = Service::start(&project, "");
    let failed = expect(service.posting(CHAT).json(&asking("worker", "go")), 502);
    assert_eq!(failed.headers()["x-should-retry"], "false");
    let error = &failed.json::<Value>().unwrap()["error"];
    assert_eq!(json!([error["type"], error["code"]]), json!(["server_error", "run_failed"]));
    assert!(error["message"].as_str().unwrap().contains("no such thing"));

    let user = |content| json!([{ "role": "user", "content": content }]);
    for (field, value, status, param) in [
        ("model", json!("wroker"), 404, "model"),
        ("n", json!(2), 400, "n"),
        ("tool_choice", json!("required"), 400, "tool_choice"),
        ("messages", json!([]), 400, "messages"),
        ("messages", user(json!(" ")), 400, "messages"),
        (
            "messages",
            json!([{ "role": "user", "content": "a" }, { "role": "assistant", "content": "b" }]),
            400,
            "messages",
        ),
        ("messages", json!([{ "role": "king", "content": "a" }]), 400, "messages[0].role"),
        ("messages", user(json!(7)), 400, "messages[0].content"),
        ("messages", user(json!([{ "type": "image_url", "image_url": {} }])), 400, "messages[0].content[0]"),
    ] {
        assert_eq!(
            service.post(CHAT, with(asking("worker", "go"), field, value), status)["error"]["param"],
            param
        );
    }
    assert_eq!(mock.count(), 1);
}

#[test]
fn a_requested_format_is_held_to() {
    let (_mock, project) = scene(0, |request| match (request.intent(), request.said("user").len()) {
        ("learns", 2) => testkit::say("```json\n{\"n\": 1}\n```"),
        _ => testkit::say("Plain words."),
    });
    let service = Service::start(&project, "");
    let ask = |text, format, status| {
        service.post(CHAT, with(asking("worker", text), "response_format", format), status)
    };
    let schema = |schema| json!({ "type": "json_schema", "json_schema": { "name": "n", "schema": schema } });
    assert_eq!(content(&ask("learns", json!({ "type": "json_object" }), 200)), r#"{"n":1}"#);
    assert_eq!(
        ask("learns", schema(json!({ "type": "object", "required": ["m"] })), 502)["error"]["code"],
        "run_failed"
    );
    assert_eq!(ask("x", schema(json!({ "type": 7 })), 400)["error"]["param"], "response_format");
    assert_eq!(content(&ask("x", json!({ "type": "text" }), 200)), "Plain words.");
}

#[test]
fn an_answer_whose_children_all_failed_is_an_error() {
    let (_mock, project) = team(|_| refuse(400, "bad part"));
    let service = Service::start(&project, "");
    assert!(
        service.post(CHAT, asking("lead", "go"), 502)["error"]["message"]
            .as_str()
            .unwrap()
            .contains("bad part")
    );
    let run = &service.get("/v1/runs")["runs"][0];
    assert_eq!((&run["result"], &run["descendants"]["failed"]), (&json!("merged"), &json!(3)));
}

#[test]
fn a_client_sends_its_own_images_and_reaches_no_other_file() {
    use crate::cli::attachments::{data_url, image, seeing};
    let mock = MockProvider::start(seeing);
    let project = Project::new(&mock, &worker());
    project.write("a.png", image(3));
    let service = Service::start(&project, "");
    let user = |url: String| json!({ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": url } }] });
    let chat = |messages| json!({ "model": "worker", "messages": messages });
    let messages = json!([user(data_url(1)), { "role": "assistant", "content": "Seen." }, user(data_url(2))]);
    assert_eq!(content(&service.post("/v1/chat/completions", chat(messages), 200)), "[1, 2]");
    let linked = service.post("/v1/chat/completions", chat(json!([user(mock.root())])), 400);
    assert_eq!(linked["error"]["param"], "messages[0].content[0]");

    let run = |intent: &str, files| json!({ "intent": intent, "attachments": files, "wait": true });
    assert_eq!(service.post("/v1/runs", run("Look.", json!([data_url(2)])), 200)["result"], "[2]");
    service.post("/v1/runs", run("Look.", json!(["a.png"])), 400);
    let known = json!({ "type": "image/png", "id": convoke::Attachment::id_of(&image(1)) });
    assert_eq!(
        service.post("/v1/runs", run(&format!("Look.\n[attachment] {known}"), json!([])), 200)["result"],
        "[]"
    );
    assert_eq!(mock.count(), 3);
}
