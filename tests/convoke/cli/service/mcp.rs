//! `/mcp`.

use rustix::process::Signal;

use super::{
    super::{convoke, signal},
    *,
};

fn sending(service: &Service, method: &str, params: Value) -> RequestBuilder {
    let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
    if !method.starts_with("notifications/") {
        message["id"] = fastrand::u32(..).into();
    }
    service.posting("/mcp").header("accept", "application/json, text/event-stream").json(&message)
}

fn initializing(service: &Service) -> RequestBuilder {
    let client = json!({ "name": "test", "version": "1" });
    sending(
        service,
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
    )
}

/// The last message of a response.
fn reply(response: Response) -> Value {
    let text = response.text().unwrap();
    let mut messages = text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
    messages.next_back().unwrap_or_else(|| panic!("no message in {text:?}"))
}

fn said(response: Response) -> Value {
    reply(response)["result"]["content"][0]["text"].clone()
}

struct Session<'a>(&'a Service, String);

impl<'a> Session<'a> {
    fn open(service: &'a Service) -> Self {
        let response = expect(initializing(service), 200);
        let session = Self(service, response.headers()["mcp-session-id"].to_str().unwrap().to_owned());
        reply(response);
        expect(session.sending("notifications/initialized", json!({})), 202);
        session
    }

    fn sending(&self, method: &str, params: Value) -> RequestBuilder {
        sending(self.0, method, params).header("mcp-session-id", &self.1)
    }

    fn calling(&self, prompt: &str) -> RequestBuilder {
        self.sending("tools/call", json!({ "name": "worker", "arguments": { "prompt": prompt } }))
    }

    fn tools(&self) -> Value {
        column(&reply(expect(self.sending("tools/list", json!({})), 200))["result"]["tools"], "name")
    }
}

#[test]
fn it_serves_the_agents_alone_unless_the_config_says_more() {
    let (_mock, project, _) = gated(&worker(), |_| false);
    assert_eq!(Session::open(&Service::start(&project, "")).tools(), json!(["worker"]));
    project.write("convoke.toml", project.read("convoke.toml") + "[mcp]\ntools_over_http = true");
    let tools = Session::open(&Service::start(&project, "")).tools();
    let has = |name| tools.as_array().unwrap().contains(&json!(name));
    assert!(has("call_agent_batch") && has("echo") && !has("bash"), "{tools}");
}

#[test]
fn each_session_has_a_memory_of_its_own() {
    let mock = MockProvider::start(|request| say(request.said("user").join("+")));
    let project = Project::new(&mock, &agent("worker", "memory_size = 50", ""));
    let service = Service::start(&project, "");
    let (ann, bob) = (Session::open(&service), Session::open(&service));
    for (session, prompt, heard) in [(&ann, "a", "a"), (&bob, "b", "b"), (&ann, "c", "a+c")] {
        assert_eq!(said(expect(session.calling(prompt), 200)), heard);
    }
}

#[test]
fn a_call_continues_its_callers_trace() {
    let (_mock, project, _) = gated(&worker(), |_| false);
    let (_collector, command) = collected(&project);
    let service = Service::of(command);
    let session = Session::open(&service);
    let other = TRACE.replace('a', "b");
    let meta = json!({ "traceparent": TRACEPARENT.replace(TRACE, &other) });
    let own = session
        .sending("tools/call", json!({ "name": "worker", "arguments": { "prompt": "b" }, "_meta": meta }));
    for (request, trace) in [(session.calling("a"), TRACE), (own, &other)] {
        reply(expect(request.header("traceparent", TRACEPARENT), 200));
        assert_eq!(service.get("/v1/runs")["runs"][0]["trace_id"], trace);
    }
}

#[test]
fn it_is_behind_the_services_guards() {
    let (_mock, project, _) = gated(&worker(), |_| false);
    let open = Service::start(&project, "");
    expect(initializing(&open).header("origin", "http://elsewhere.example"), 403);
    expect(initializing(&open).header("host", "elsewhere.example"), 403);
    expect(initializing(&open).body(vec![b' '; 17 << 20]), 413);

    project.write(".env", "CONVOKE_TOKEN=a-long-enough-test-token");
    let guarded = Service::start(&project, "");
    expect(initializing(&guarded), 401);
    expect(
        initializing(&guarded).header("host", "convoke.example").bearer_auth("a-long-enough-test-token"),
        200,
    );
}

#[test]
fn the_longest_idle_session_makes_way_and_a_busy_one_stays() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "");
    let busy = Session::open(&service);
    let call = expect(busy.calling("slow"), 200);
    until("the call", || mock.count() == 1);
    let (oldest, next) = (Session::open(&service), Session::open(&service));
    for _ in 3..=1024 {
        reply(expect(initializing(&service), 200));
    }
    expect(oldest.sending("ping", json!({})), 404);
    expect(next.sending("ping", json!({})), 200);
    gate.open();
    assert_eq!(said(call), "re: slow");
}

#[test]
fn a_drain_lets_a_call_finish_and_ends_open_streams() {
    let (mock, project, gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "--grace 10m");
    let session = Session::open(&service);
    let listening =
        service.getting("/mcp").header("accept", "text/event-stream").header("mcp-session-id", &session.1);
    let (standing, call) = (expect(listening, 200), expect(session.calling("slow"), 200));
    until("the call", || mock.count() == 1);
    signal(&service.process, Signal::TERM);
    until("the drain", || service.get("/v1/status")["draining"] == true);
    expect(session.calling("late"), 503);
    gate.open();
    assert_eq!(said(call), "re: slow");
    standing.text().unwrap();
    service.stopped();
}

#[test]
fn a_call_that_outlasts_a_drain_is_recorded_as_cancelled() {
    let (mock, project, _gate) = gated(&worker(), |_| true);
    let service = Service::start(&project, "--grace 0s");
    let _call = expect(Session::open(&service).calling("slow"), 200);
    until("the call", || mock.count() == 1);
    signal(&service.process, Signal::TERM);
    service.stopped();
    assert_eq!(convoke(&project, "runs --json", 0).json()[0]["reason"], "cancelled");
}
