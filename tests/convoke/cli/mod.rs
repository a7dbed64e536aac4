//! The command line, driven as a user drives it.

mod acp;
mod attachments;
mod bad_input;
mod batch;
mod cascades;
mod chat;
mod cost;
mod doors;
mod failures;
mod formats;
mod history;
mod import;
mod logs;
mod mcp;
mod mcp_client;
mod mcp_forms;
mod models;
mod pipelines;
mod processes;
mod prune;
mod recovery;
mod reply_caps;
mod reruns;
mod run;
mod safety;
mod saved_files;
mod scoring;
mod service;
mod setup;
mod skills;
mod stopping;
mod threads;
mod tiers;
mod waiting;

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use convoke_testkit::{MockProvider, Project, Request, Response, agent, call, say};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const BATCH: &str = "batch in.jsonl --output out.jsonl";

/// What a command printed.
struct Printed {
    out: String,
    err: String,
}

impl Printed {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    #[track_caller]
    fn says(&self, words: &[&str]) -> &Self {
        for word in words {
            assert!(self.err.contains(word), "no {word:?} in: {}", self.err);
        }
        self
    }

    /// The arguments of the command that it ends by advising.
    fn advice(&self) -> &str {
        self.err.trim_end().rsplit_once("convoke ").unwrap().1
    }
}

/// `arguments` are split at spaces.
fn command(project: &Project, arguments: &str) -> Command {
    let mut command = project.command(env!("CARGO_BIN_EXE_convoke"));
    command.args(arguments.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn start(project: &Project, arguments: &str) -> Child {
    command(project, arguments).spawn().unwrap()
}

#[track_caller]
fn finish(child: Child, status: i32) -> Printed {
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{err}");
    assert!(!err.contains('\x1b'), "an escape code went to a pipe: {err:?}");
    Printed { out, err }
}

#[track_caller]
fn convoke(project: &Project, arguments: &str, status: i32) -> Printed {
    finish(start(project, arguments), status)
}

#[track_caller]
fn fed(project: &Project, arguments: &str, stdin: &str, status: i32) -> Printed {
    let mut child = command(project, arguments).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    finish(child, status)
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

fn echo(request: &Request) -> Response {
    say(format!("re: {}", request.intent()))
}

/// A project with one agent, and `rows` intents in in.jsonl.
fn scene(
    rows: usize,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (MockProvider, Project) {
    let mock = MockProvider::start(answer);
    let project = Project::new(&mock, &agent("worker", "", ""));
    project.intents(rows);
    (mock, project)
}

/// A project whose agent calls `tool` once, then answers with what it was told.
fn calling(tool: &'static str, arguments: Value, settings: &str, tables: &str) -> (MockProvider, Project) {
    let mock = MockProvider::start(move |request| match request.results().first() {
        None => call(tool, arguments.clone()),
        Some(told) => say(*told),
    });
    let project =
        Project::new(&mock, &(agent("ops", &format!("enable_tools = ['{tool}']\n{settings}"), "") + tables));
    (mock, project)
}

/// A project whose `lead` hands `part-0` to `part-2` to workers that reply with `answer`.
fn team(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> (MockProvider, Project) {
    let mock = MockProvider::start(move |request| {
        match (request.contains("SYSTEM-lead"), request.results().len()) {
            (true, 0) => {
                let tasks = [0, 1, 2].map(|n| json!({ "agent": "worker", "intent": format!("part-{n}") }));
                call("call_agent_batch", json!({ "tasks": tasks }))
            }
            (true, _) => say("merged"),
            (false, _) => answer(request),
        }
    });
    let lead = agent("lead", "enable_tools = ['call_agent_batch']\ndelegates = ['worker']", "");
    let project = Project::new(&mock, &(lead + &agent("worker", "", "")));
    (mock, project)
}

/// A model that calls `tool`, and answers with its result.
fn relay(tool: &'static str, arguments: Value) -> impl Fn(&Request) -> Response {
    move |request| {
        request.results().last().map_or_else(|| call(tool, arguments.clone()), |result| say(*result))
    }
}

/// A project whose agent has `tools`, of which `lookup` runs lookup.sh, and has the further keys `keys`.
fn with_script(mock: &MockProvider, tools: &str, keys: &str) -> Project {
    let lookup = format!("[tools.lookup]\ndescription = 'd'\ncommand = ['sh', 'lookup.sh']\n{keys}\n");
    Project::new(mock, &(agent("worker", &format!("enable_tools = [{tools}]"), "") + &lookup))
}

fn edit_config(project: &Project, old: &str, new: &str) {
    project.write("convoke.toml", project.read("convoke.toml").replace(old, new));
}

#[track_caller]
fn assert_all_answered(project: &Project, rows: usize) {
    let results: Vec<Value> = project.rows().iter().map(|row| row["result"].clone()).collect();
    assert_eq!(results, (0..rows).map(|n| format!("re: task-{n}")).collect::<Vec<_>>());
}

fn count_with_status(project: &Project, status: &str) -> usize {
    project.rows().iter().filter(|row| row["status"] == status).count()
}
