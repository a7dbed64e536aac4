//! `convoke mcp`, as a client meets it.

mod agents;
mod elicitation;
mod fan_out;
mod lifetime;
mod listing;

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use convoke_testkit::{MockProvider, Project, Request, Response, agent};
use serde_json::{Value, json};

use super::command;

/// A client of a server process, which it kills on drop. Whatever it reads from stdout must be JSON-RPC.
struct Client {
    server: Child,
    stdin: Option<ChildStdin>,
    lines: mpsc::Receiver<String>,
    last_id: u64,
    /// What came while it waited for something else.
    others: Vec<Value>,
}

impl Client {
    fn of(project: &Project) -> Self {
        Self::initialized(command(project, "mcp"))
    }

    fn initialized(command: Command) -> Self {
        let mut client = Self::start(command);
        let hello = json!({
            "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" },
        });
        assert_eq!(client.ask("initialize", hello)["result"]["protocolVersion"], "2025-06-18");
        client.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn start(mut command: Command) -> Self {
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { stdin: server.stdin.take(), server, lines, last_id: 0, others: Vec::new() }
    }

    fn write(&mut self, line: impl std::fmt::Display) {
        writeln!(self.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn read(&mut self) -> Value {
        let message: Value =
            serde_json::from_str(&self.lines.recv_timeout(Duration::from_secs(60)).unwrap()).unwrap();
        assert_eq!(message["jsonrpc"], "2.0");
        message
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            match self.read() {
                response if response["id"] == id => return response,
                other => self.others.push(other),
            }
        }
    }

    fn tools(&mut self) -> Vec<Value> {
        self.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    fn names(&mut self) -> BTreeSet<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The text of the result, as an error if it is marked as one.
    fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let response = self.ask("tools/call", json!({ "name": name, "arguments": arguments }));
        let text = response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"));
        if response["result"]["isError"] == true { Err(text.to_owned()) } else { Ok(text.to_owned()) }
    }

    fn prompt(&mut self, name: &str, prompt: &str) -> Result<String, String> {
        self.call(name, json!({ "prompt": prompt }))
    }

    /// Gives `worker` a prompt, asks for progress, and does not wait.
    fn begin(&mut self) -> u64 {
        let call =
            json!({ "name": "worker", "arguments": { "prompt": "go" }, "_meta": { "progressToken": "t" } });
        self.send("tools/call", call)
    }

    fn exit_status(&mut self) -> Option<i32> {
        convoke_testkit::until("the server to exit", || self.server.try_wait().unwrap().is_some());
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn scene(
    config: &str,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (MockProvider, Project) {
    let mock = MockProvider::start(answer);
    let project = Project::new(&mock, config);
    (mock, project)
}

fn worker() -> String {
    agent("worker", "", "")
}

/// Answers with every intent that the model was shown.
fn recite(request: &Request) -> Response {
    convoke_testkit::say(request.said("user").join("+"))
}
