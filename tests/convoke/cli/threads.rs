//! `fork`, `reward` and `export`, and secrets.

use convoke_testkit::refuse;

use super::*;

const KEY: &str = "hunter2hunter2";
const SHAPE: &str = "sk-proj-abcdefghijklmnop1234";

fn run(project: &Project, arguments: &str, status: i32) -> String {
    convoke(project, &format!("{arguments} --json"), status).json()["run_id"].as_str().unwrap().to_owned()
}

fn export(project: &Project, arguments: &str) -> Vec<Value> {
    let printed = convoke(project, &format!("export {arguments}"), 0);
    printed.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A project with a key in its `.env`, whose agent runs `command` and then repeats the result and its intent.
fn shell(command: &'static str) -> (MockProvider, Project) {
    let mock = MockProvider::start(move |request| match request.results().first() {
        _ if request.intent() == "fail" => refuse(400, &format!("no use for {SHAPE}")),
        None => call("bash", json!({ "command": command })),
        Some(result) => say(format!("{result} {}", request.intent())),
    });
    let project = Project::with_settings(
        &mock,
        &agent("a", "enable_tools = ['bash']", ""),
        "api_key_env = 'MY_KEY'",
        "",
    );
    project.write(".env", format!("MY_KEY={KEY}\n"));
    (mock, project)
}

#[test]
fn a_fork_runs_no_recorded_command_and_says_where_it_came_from() {
    let (mock, project) = shell("echo x >> count");
    let source = run(&project, "run go", 0);
    let before = export(&project, &source);
    let fork = run(&project, &format!("fork {source} --turn 1"), 0);
    assert_eq!((project.read("count").as_str(), mock.requests().len()), ("x\n", 3));
    assert_eq!(export(&project, &source), before);
    assert!(
        convoke(&project, &format!("show {fork}"), 0)
            .out
            .contains(&format!("Forked from {source} after turn 1"))
    );
    assert_eq!(convoke(&project, &format!("show {fork} --json"), 0).json()["forked_from"]["turn"], 1);
    convoke(&project, &format!("fork {source} --turn 9"), 2).says(&["turns 1 to 2"]);
    convoke(&project, &format!("fork {source} --turn 1 --model nowhere"), 2).says(&["nowhere"]);
}

#[test]
fn rewards_and_children_are_exported() {
    let (_mock, project) = team(echo);
    let id = run(&project, "run go --agent lead", 0);
    convoke(&project, &format!("reward {id} --turn 2 1"), 0);
    convoke(&project, &format!("reward {id} -0.5 --turn 2"), 0);
    convoke(&project, &format!("reward {id} --turn 2 NaN"), 2).says(&["finite"]);
    convoke(&project, &format!("reward {id} --turn 3 1"), 2).says(&["turns 1 to 2"]);
    let threads = export(&project, &id);
    assert_eq!((threads.len(), &threads[0]["turns"][1]["reward"]), (4, &json!(-0.5)));
    assert_eq!(threads[3]["turns"][0]["parent_id"], threads[0]["turns"][0]["id"]);
    convoke(&project, &format!("fork {} --turn 1", threads[3]["run"].as_str().unwrap()), 2)
        .says(&["is a child"]);

    let lead = &export(&project, &format!("{id} --format chat"))[0];
    assert_eq!(lead["messages"][3]["tool_call_id"], lead["messages"][2]["tool_calls"][0]["id"]);
    assert_eq!(lead["messages"][4], json!({ "role": "assistant", "content": "merged" }));
    assert!(
        lead["tools"].as_array().unwrap().iter().any(|tool| tool["function"]["name"] == "call_agent_batch")
    );
}

#[test]
fn a_batch_is_exported_in_order_and_its_rows_are_forked() {
    let (_mock, project) = scene(4, echo);
    convoke(&project, &format!("{BATCH} --limit 3"), 0);
    let listed = convoke(&project, "runs --json", 0).json();
    let batch = listed[0]["batch_id"].as_str().unwrap();
    let examples = export(&project, &format!("{batch} --format chat"));
    let answers: Vec<_> = examples.iter().map(|example| &example["messages"][2]["content"]).collect();
    assert_eq!(answers, ["re: task-0", "re: task-1", "re: task-2"]);
    convoke(&project, &format!("fork {batch} --turn 1"), 2).says(&["is a batch"]);
    let row = project.rows()[1]["run_id"].as_str().unwrap().to_owned();
    let fork = run(&project, &format!("fork {row} --turn 1 --intent more"), 0);
    assert_eq!(export(&project, &fork)[0]["turns"][1]["intent"], "more");
}

#[test]
fn secrets_stay_out_of_tool_results_exports_and_errors() {
    let (_mock, project) = shell("cat .env");
    let answer = convoke(&project, "run go", 0).out;
    assert!(answer.contains("MY_KEY=[redacted]"), "{answer}");

    let id = run(&project, &format!("run {KEY},{SHAPE}"), 0);
    for format in ["threads", "chat"] {
        let exported = convoke(&project, &format!("export {id} --format {format}"), 0).out;
        assert!(
            exported.contains("[redacted],[redacted]")
                && !exported.contains(KEY)
                && !exported.contains(SHAPE)
        );
    }
    let failed = convoke(&project, "run fail --json", 1);
    assert!(failed.says(&["no use for [redacted]"]).out.contains("no use for [redacted]"));
    assert!(!convoke(&project, &format!("run go --agent {KEY}"), 2).err.contains(KEY));
}

#[test]
fn secrets_stay_out_of_mcp_output() {
    use std::io::{BufRead, BufReader};
    let (_mock, project) = shell("true");
    let mut server = command(&project, "mcp").stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let mut lines = BufReader::new(stdout).lines();
    let mut ask = |id: u32, method: &str, params: Value| {
        writeln!(stdin, "{}", json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .unwrap();
        lines.next().unwrap().unwrap()
    };
    let client = json!({ "name": "test", "version": "1" });
    ask(
        1,
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
    );
    let answer =
        ask(2, "tools/call", json!({ "name": "a", "arguments": { "prompt": format!("{KEY},{SHAPE}") } }));
    assert!(answer.contains("[redacted],[redacted]"), "{answer}");
    drop(stdin);
    finish(server, 0);
}

#[test]
fn waking_a_conversation_reads_nothing_from_before_its_last_fold() {
    let mock = convoke_testkit::MockProvider::start(|request| {
        convoke_testkit::say(if request.contains("SYSTEM-worker") { "ok" } else { "SUMMARY" })
    });
    let project = convoke_testkit::Project::new(
        &mock,
        &convoke_testkit::agent("worker", "max_turns_in_context = 2", ""),
    );
    for intent in ["one", "two", "three", "four"] {
        convoke(&project, &format!("run {intent} --conversation talk"), 0);
    }
    let loom = rusqlite::Connection::open(project.path().join(".convoke/loom.db")).unwrap();
    loom.execute(
        "UPDATE records SET body = 'torn' WHERE run IN (SELECT id FROM runs WHERE intent = 'one')",
        [],
    )
    .unwrap();
    convoke(&project, "run five --conversation talk", 0);
    let last = mock.requests().pop().unwrap();
    assert!(last.contains("SUMMARY") && last.said("user").ends_with(&["four", "five"]));
}
