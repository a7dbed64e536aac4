//! Agents that use the tools of MCP servers.

use convoke::Convoke;
use convoke_testkit::until;

use super::*;

/// An agent `a` with `settings`, beside the server `s` of mock_server.sh, whose table has `server` in it.
fn scene(mock: &MockProvider, manner: &str, server: &str, settings: &str) -> Project {
    let table = format!("[mcp_servers.s]\ncommand = 'sh'\nargs = ['server.sh', '{manner}']\n{server}\n");
    let project = Project::new(mock, &(agent("a", settings, "") + &table));
    project.write("server.sh", include_str!("mock_server.sh"));
    project
}

const EVERY_TOOL: &str = "enable_tools = ['s__*']";

/// A model that calls `tools` one after another, and answers with their results as JSON.
fn calling(tools: &'static [&'static str]) -> MockProvider {
    MockProvider::start(|request| match tools.get(request.results().len()) {
        Some(tool) => call(tool, json!({})),
        None => say(json!(request.results()).to_string()),
    })
}

fn results(project: &Project) -> Vec<String> {
    serde_json::from_str(&convoke(project, "run go", 0).out).unwrap()
}

fn file(project: &Project, name: &str) -> String {
    std::fs::read_to_string(project.path().join(name)).unwrap_or_default()
}

fn starts(project: &Project) -> usize {
    file(project, "starts").lines().count()
}

#[test]
fn servers_of_either_generation_and_any_manners_work() {
    for manner in ["legacy", "modern", "fragile", "chatty"] {
        let mock = calling(&["s__look", "s__odd", "s__bare", "s__fail"]);
        let project = scene(&mock, manner, "", EVERY_TOOL);
        let results = results(&project);
        assert_eq!(results[..3], ["ran look", "ran odd", "ran bare"], "{manner}");
        assert!(results[3].ends_with("no such branch"), "{results:?}");
        assert_eq!(file(&project, "ending"), "closed\n", "{manner} was not let end by itself");
        assert!(convoke(&project, "check --connect", 0).out.contains("works, with 11 tools"));
    }
}

#[test]
fn awkward_names_are_mapped_and_mapped_back() {
    let mock = MockProvider::start(|request| {
        let tools: Vec<_> = request.tools().into_iter().filter(|tool| tool.starts_with("s__a")).collect();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        assert!(tools.iter().all(|tool| tool.len() <= 64 && tool.chars().all(is_plain)), "{tools:?}");
        match tools.get(request.results().len()) {
            Some(tool) => call(tool, json!({})),
            None => say(json!(request.results()).to_string()),
        }
    });
    let mut results = results(&scene(&mock, "legacy", "", EVERY_TOOL));
    results.sort();
    assert_eq!(results[..3], ["ran a.b", "ran a/b", "ran a_b"]);
    assert!(results[3].ends_with("once_it_has_a_prefix"), "{results:?}");
}

#[test]
fn tools_are_chosen_by_pattern_and_by_name() {
    let offered = |settings: &str| {
        let mock = calling(&[]);
        results(&scene(&mock, "legacy", "", settings));
        let request = &mock.requests()[0];
        ["s__look", "s__die"].map(|tool| request.tools().contains(tool))
    };
    assert_eq!(offered("enable_tools = ['all']"), [true, true]);
    assert_eq!(offered("enable_tools = ['s__look']"), [true, false]);
    assert_eq!(offered("enable_tools = ['all']\ndisable_tools = ['s__die']"), [true, false]);
    assert_eq!(offered("enable_tools = ['s__look']\ndisable_tools = ['s__*']"), [false, false]);
}

#[test]
fn approval_takes_patterns_and_names() {
    for guarded in ["s__*", "s__look", "all"] {
        let mock = calling(&["s__look"]);
        let project = scene(&mock, "legacy", "", &format!("{EVERY_TOOL}\nrequire_approval = ['{guarded}']"));
        convoke(&project, "run go", 1).says(&["wants to call `s__look`"]);
        assert!(!file(&project, "received").contains("tools/call"));
    }
}

#[test]
fn a_name_that_the_server_lacks_gets_a_suggestion() {
    let mock = calling(&[]);
    for key in ["enable_tools = ['s__lok']", "disable_tools = ['s__lok']", "require_approval = ['s__lok']"] {
        let settings =
            if key.starts_with("enable") { key.to_owned() } else { format!("{EVERY_TOOL}\n{key}") };
        for command in ["run go", "check --connect"] {
            convoke(&scene(&mock, "legacy", "", &settings), command, 2).says(&["did you mean `s__look`?"]);
        }
    }
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_server_starts_only_when_needed_and_is_shared() {
    let mock = MockProvider::start(|request| match (request.intent(), request.results().first()) {
        (_, Some(result)) => say(*result),
        ("go", None) => call("call_agent_batch", json!({ "tasks": vec![json!({ "intent": "look" }); 12] })),
        _ => call("s__look", json!({})),
    });
    let project = scene(&mock, "legacy", "", "enable_tools = ['s__*', 'call_agent_batch']");
    for command in ["check", "runs", "run look --agent assistant"] {
        convoke(&project, command, 0);
    }
    assert_eq!(starts(&project), 0);
    let run = convoke(&project, "run go --json", 0).json();
    assert_eq!(run["result"].to_string().matches("ran look").count(), 12);
    convoke(&project, &format!("show {}", run["run_id"].as_str().unwrap()), 0);
    assert_eq!(starts(&project), 1);
}

#[test]
fn a_server_that_dies_is_started_again_but_not_for_ever() {
    let mock = calling(&["s__die", "s__look", "s__die", "s__die", "s__die", "s__die", "s__look"]);
    let project = scene(&mock, "legacy", "", EVERY_TOOL);
    let results = results(&project);
    assert!(results[0].contains("exit status: 9") && results[0].contains("out of memory"), "{results:?}");
    assert_eq!(results[1], "ran look");
    assert!(results[6].contains("failed 5 times"), "{results:?}");
    assert_eq!(starts(&project), 5);
}

#[test]
fn calls_that_hang_are_cancelled_and_a_stuck_server_is_replaced() {
    let mock = calling(&["s__hang"; 4]);
    let project = scene(&mock, "legacy", "timeout = '200ms'", EVERY_TOOL);
    assert!(results(&project).iter().all(|result| result.contains("did not answer within 200ms")));
    assert!(file(&project, "received").contains("notifications/cancelled"));
    assert_eq!(starts(&project), 2);
}

#[test]
fn a_server_that_cannot_start_is_an_error_before_any_model_call() {
    let mock = calling(&[]);
    let cases = [
        ("broken", "env = { TOKEN = 'hunter2hunter2' }", "bad token ***"),
        ("mute", "startup_timeout = '200ms'", "startup_timeout"),
        ("endless", "", "1000 pages"),
        ("legacy", "pass_env = ['TOKEN']", "TOKEN, which is not set"),
    ];
    for (manner, server, words) in cases {
        convoke(&scene(&mock, manner, server, EVERY_TOOL), "run go", 2).says(&["MCP server `s`", words]);
    }
    assert_eq!(mock.count(), 0);
    assert!(convoke(&scene(&mock, "broken", "", ""), "check --connect", 1).out.contains("exit status: 3"));
}

#[test]
fn a_server_gets_its_own_variables_and_no_key() {
    let mock = calling(&["s__env"]);
    let project = scene(&mock, "legacy", "env = { PLAIN = 'p' }\npass_env = ['TOKEN']", EVERY_TOOL);
    project.write(".env", "TOKEN=t");
    let run = command(&project, "run go").env("OPENAI_API_KEY", "sk-secret").spawn().unwrap();
    assert_eq!(finish(run, 0).json(), json!(["key= plain=p token=t"]));
}

#[test]
fn a_secret_in_a_tools_description_reaches_no_model() {
    let mock = calling(&[]);
    let project = scene(&mock, "legacy", "pass_env = ['TOKEN']", EVERY_TOOL);
    project.write(".env", "TOKEN=hunter2hunter2hunter2");
    results(&project);
    let sent = mock.requests()[0].body().to_string();
    assert!(sent.contains("Uses ") && !sent.contains("hunter2"), "{sent}");
}

#[test]
fn no_server_outlives_convoke() {
    let is_alive = |pid: &str| {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        state.trim_ascii().first().is_some_and(|state| *state != b'Z')
    };
    let endings: [&[Signal]; 5] =
        [&[], &[Signal::INT], &[Signal::TERM], &[Signal::INT, Signal::TERM], &[Signal::KILL]];
    for signals in endings {
        let mock = calling(if signals.is_empty() { &["s__look"] } else { &["s__hang"] });
        let project = scene(&mock, "stubborn", "", EVERY_TOOL);
        let mut run = start(&project, "run go");
        until("the call", || file(&project, "received").contains("tools/call"));
        let pids = file(&project, "starts") + &file(&project, "helper");
        assert!(signals.is_empty() || pids.lines().filter(|pid| is_alive(pid)).count() == 2);
        signals.iter().for_each(|signal| kill_process(Pid::from_child(&run), *signal).unwrap());
        run.wait().unwrap();
        until("the server and its child to end", || !pids.lines().any(is_alive));
        assert!(
            signals.len() != 1
                || signals == [Signal::KILL]
                || file(&project, "received").contains("cancelled")
        );
    }
}

#[test]
fn a_server_is_reached_over_http_with_its_headers() {
    let server = MockProvider::start(|request| {
        if request.header("authorization") != Some("Bearer t0ken") || request.header("x-team") != Some("blue")
        {
            return Response::empty().status(401);
        }
        let result = match request.body()["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": { "name": "web", "version": "1" }
            }),
            Some("tools/list") => json!({ "tools": [{ "name": "look", "inputSchema": {} }] }),
            Some("tools/call") => json!({ "content": [], "structuredContent": { "seen": 1 } }),
            Some("server/discover") => return Response::empty().status(400),
            _ => return Response::empty().status(202),
        };
        Response::json(json!({ "jsonrpc": "2.0", "id": request.body()["id"], "result": result }))
    });
    let mock = calling(&["s__look"]);
    let table = format!(
        "[mcp_servers.s]\nurl = '{}/mcp'\napi_key_env = 'TOKEN'\nheaders = {{ X-Team = 'blue' }}",
        server.root()
    );
    let project = Project::new(&mock, &(agent("a", EVERY_TOOL, "") + &table));
    project.write(".env", "TOKEN=t0ken");
    assert_eq!(results(&project), [r#"{"seen":1}"#]);
    project.write(".env", "TOKEN=wrong");
    convoke(&project, "run go", 2).says(&["401"]);
}

#[test]
fn a_bad_table_is_refused_with_its_fix() {
    let cases = [
        ("[mcp_servers.s]", "one of `command` and `url`"),
        ("[mcp_servers.a__b]\ncommand = 'x'", "such as `a_b`"),
        ("[mcp_servers.s]\ncommand = 'x'\nheaders = {}", "only beside `url`"),
        ("[mcp_servers.s]\nurl = 'localhost'", "not an HTTP URL"),
        ("[mcp_servers.s]\ncommand = 'x'\nenv = { A = '${A}' }", "pass_env"),
        ("[mcp_servers.ss]\ncommand = 'x'", "did you mean `ss__*`?"),
    ];
    for (table, words) in cases {
        let project = Project::empty();
        project.write("convoke.toml", agent("a", EVERY_TOOL, "") + table);
        convoke(&project, "check", 2).says(&[words]);
    }
}

#[tokio::test]
async fn a_server_can_be_added_at_run_time_and_its_annotations_count() {
    use convoke::tool::{McpServer, McpTransport};
    let project = Project::empty();
    let args = vec!["-c".to_owned(), include_str!("mock_server.sh").to_owned()];
    let stdio = McpTransport::Stdio {
        command: "/bin/sh".into(),
        args,
        env: vec![],
        directory: project.path().into(),
    };
    let client = Convoke::in_memory().await.unwrap().mcp_client(McpServer::new("My Server!", stdio));
    let tools = client.tools().await.unwrap();
    let read_only = tools.iter().filter(|tool| tool.traits().read_only);
    assert_eq!(read_only.map(|tool| &tool.spec().name).collect::<Vec<_>>(), ["My_Server__look"]);
}
