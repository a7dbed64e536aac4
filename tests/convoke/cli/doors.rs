//! The same scenarios through every way of giving convoke work. Each is judged by what the loom, the model and the
//! tool have seen.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use convoke_testkit::{MockProvider, Project, Request, Response, agent, call, hang, say, until};
use serde_json::{Value, json};

use super::{BATCH, command, convoke, start};

const MAIL: &str = "[tools.mail]\ndescription = 'd'\ncommand = ['sh', '-c', 'echo sent | tee -a mail.log']\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Door {
    Run,
    Batch,
    Http,
    HttpBatch,
    Chat,
    McpOverHttp,
    Mcp,
    Acp,
}

const DOORS: [Door; 8] = [
    Door::Run,
    Door::Batch,
    Door::Http,
    Door::HttpBatch,
    Door::Chat,
    Door::McpOverHttp,
    Door::Mcp,
    Door::Acp,
];

/// One intent that has been given through a door.
struct Visit {
    door: Door,
    mock: MockProvider,
    project: Project,
    process: Child,
    /// A client that hung up would cancel its work.
    _connection: Option<TcpStream>,
}

impl Visit {
    fn begin(
        door: Door,
        settings: &str,
        wards: &str,
        model: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let mock = MockProvider::start(model);
        let project = Project::new(
            &mock,
            &(agent("worker", &format!("enable_tools = ['mail', 'ask_user']\n{settings}"), wards) + MAIL),
        );
        project.intents(1);
        let mut process = open(door, &project);
        let tool_call = json!({ "name": "worker", "arguments": { "prompt": "go" } });
        let mut connection = None;
        match door {
            Door::Run | Door::Batch => {}
            Door::Http => connection = post(&mut process, "/v1/runs", json!({ "intent": "go" })),
            Door::HttpBatch => connection = post(&mut process, "/v1/batches", json!({ "intents": ["go"] })),
            Door::Chat => {
                let chat = json!({ "model": "worker", "messages": [{ "role": "user", "content": "go" }] });
                connection = post(&mut process, "/v1/chat/completions", chat);
            }
            Door::McpOverHttp => {
                let mut params = tool_call;
                params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
                connection = post(
                    &mut process,
                    "/mcp",
                    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }),
                );
            }
            Door::Mcp => {
                let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
                ask(&mut process, "initialize", hello);
                send(&mut process, json!({ "method": "notifications/initialized" }));
                send(&mut process, json!({ "id": "go", "method": "tools/call", "params": tool_call }));
            }
            Door::Acp => {
                ask(&mut process, "initialize", json!({ "protocolVersion": 1 }));
                let session =
                    ask(&mut process, "session/new", json!({ "cwd": project.path() }))["sessionId"].take();
                send(
                    &mut process,
                    json!({ "id": "go", "method": "session/prompt", "params": { "sessionId": session, "prompt": "go" } }),
                );
            }
        }
        Self { door, mock, project, process, _connection: connection }
    }

    fn json(&self, arguments: &str) -> Value {
        convoke(&self.project, &format!("{arguments} --json"), 0).json()
    }

    /// The id of the run or the batch.
    fn id(&self) -> String {
        until("the work to be entered", || self.json("runs") != json!([]));
        let entry = &self.json("runs")[0];
        entry["run_id"].as_str().or(entry["batch_id"].as_str()).unwrap().to_owned()
    }

    /// The run that waits, once `convoke LIST` shows one.
    fn waiting(&mut self, list: &str) -> String {
        until(&format!("{list} behind {:?}", self.door), || {
            self.project.path().join(".convoke").exists() && self.json(list)[list] != json!([])
        });
        if matches!(self.door, Door::Run | Door::Batch) {
            assert_eq!(self.process.wait().unwrap().code(), Some(1));
        }
        self.json(list)[list][0]["run_id"].as_str().unwrap().to_owned()
    }

    /// Does what a user must, if anything, for work that has been answered to go on.
    fn go_on(&self) {
        if matches!(self.door, Door::Run | Door::Batch) {
            convoke(&self.project, "resume", 0);
        }
    }

    fn crash(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        let arguments = if matches!(self.door, Door::Run | Door::Batch | Door::Acp) {
            "resume"
        } else {
            arguments(self.door)
        };
        self.process = command(&self.project, arguments).stdin(Stdio::piped()).spawn().unwrap();
    }

    /// The run or the one row, once it has ended.
    fn end(&self) -> Value {
        let id = self.id() + if matches!(self.door, Door::Batch | Door::HttpBatch) { "-0000000" } else { "" };
        until(&format!("the end behind {:?}", self.door), || {
            !self.json(&format!("show {id}"))["ended_at"].is_null()
        });
        self.json(&format!("show {id}"))
    }

    fn mails(&self) -> usize {
        std::fs::read_to_string(self.project.path().join("mail.log")).unwrap_or_default().lines().count()
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn arguments(door: Door) -> &'static str {
    match door {
        Door::Run => "run go",
        Door::Batch => BATCH,
        Door::Mcp => "mcp",
        Door::Acp => "acp",
        Door::Http | Door::HttpBatch | Door::Chat | Door::McpOverHttp => "serve --listen 0",
    }
}

fn open(door: Door, project: &Project) -> Child {
    match door {
        Door::Mcp | Door::Acp => command(project, arguments(door)).stdin(Stdio::piped()).spawn().unwrap(),
        _ => start(project, arguments(door)),
    }
}

/// Sends a request to the service `process`, and does not read the answer.
fn post(process: &mut Child, path: &str, body: Value) -> Option<TcpStream> {
    let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let address =
        lines.find_map(|line| Some(line.split_once("http://")?.1.split(' ').next()?.to_owned())).unwrap();
    let (mut connection, body) = (TcpStream::connect(&address).unwrap(), body.to_string());
    let head = "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
        MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: worker";
    write!(
        connection,
        "POST {path} HTTP/1.1\r\nHost: {address}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    Some(connection)
}

fn send(process: &mut Child, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    writeln!(process.stdin.as_mut().unwrap(), "{message}").unwrap();
}

fn ask(process: &mut Child, method: &str, params: Value) -> Value {
    send(process, json!({ "id": method, "method": method, "params": params }));
    let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    serde_json::from_str::<Value>(&line).unwrap()["result"].take()
}

fn mail_once(request: &Request) -> Response {
    request.results().first().map_or_else(|| call("mail", json!({})), |told| say(*told))
}

#[test]
fn a_call_waits_until_it_is_approved() {
    for door in DOORS {
        let mut visit = Visit::begin(door, "require_approval = ['mail']", "", mail_once);
        let run = visit.waiting("approvals");
        assert_eq!(
            (visit.mails(), &visit.json(&format!("show {run}"))["waiting"]["on"]),
            (0, &json!("approval")),
            "{door:?}"
        );
        convoke(&visit.project, &format!("approve {run}"), 0);
        visit.go_on();
        assert!(visit.end()["result"].as_str().unwrap().contains("sent"), "{door:?}");
        assert_eq!((visit.mails(), visit.mock.count()), (1, 2), "{door:?}");
    }
}

#[test]
fn a_question_waits_for_its_answer() {
    for door in DOORS {
        let mut visit = Visit::begin(door, "", "", |request| {
            request
                .results()
                .first()
                .map_or_else(|| call("ask_user", json!({ "question": "Where?" })), |told| say(*told))
        });
        let run = visit.waiting("questions");
        convoke(&visit.project, &format!("answer {run} Oslo"), 0);
        visit.go_on();
        assert_eq!((&visit.end()["result"], visit.mock.count()), (&json!("Oslo"), 2), "{door:?}");
    }
}

#[test]
fn work_is_cancelled_from_another_process_whether_it_runs_or_waits() {
    for door in DOORS {
        let running = Visit::begin(door, "", "", |request| {
            if request.results().is_empty() { mail_once(request) } else { hang() }
        });
        until("the second call", || running.mock.count() == 2);
        let mut waiting = Visit::begin(door, "require_approval = ['mail']", "", mail_once);
        waiting.waiting("approvals");
        for visit in [&running, &waiting] {
            convoke(&visit.project, &format!("cancel {}", visit.id()), 0);
        }
        assert_eq!([&running.end()["reason"], &waiting.end()["reason"]], ["cancelled"; 2], "{door:?}");
        assert_eq!((waiting.mails(), &waiting.json("approvals")["approvals"]), (0, &json!([])), "{door:?}");
    }
}

#[test]
fn work_goes_on_after_a_crash_and_repeats_no_side_effect() {
    for door in DOORS {
        let calls = std::sync::atomic::AtomicUsize::new(0);
        let model = move |request: &Request| match calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            1 => hang(),
            _ => mail_once(request),
        };
        let mut visit = Visit::begin(door, "", "", model);
        until("the second call", || visit.mock.count() == 2);
        visit.crash();
        assert_eq!(
            (&visit.end()["status"], visit.mails(), visit.mock.count()),
            (&json!("terminated"), 1, 3),
            "{door:?}"
        );
    }
}

#[test]
fn a_budget_counts_what_was_spent_before_a_wait() {
    for door in DOORS {
        let model = |_: &Request| call("mail", json!({})).usage(3_000, 10);
        let mut visit = Visit::begin(door, "require_approval = ['mail']", "max_total_tokens = 7000", model);
        let run = visit.waiting("approvals");
        convoke(&visit.project, &format!("approve {run}"), 0);
        if matches!(door, Door::Run | Door::Batch) {
            convoke(&visit.project, "resume", 1);
        }
        assert_eq!((&visit.end()["reason"], visit.mock.count()), (&json!("max_total_tokens"), 1), "{door:?}");
    }
}
