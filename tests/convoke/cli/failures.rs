//! A failure below an answer shows at the top.

use convoke_testkit::{MockProvider, Project, agent, call, refuse, say};
use serde_json::json;

use super::{BATCH, convoke, echo, relay, scene, team, with_script};

#[test]
fn an_answer_whose_children_all_failed_is_no_success() {
    let (_mock, project) = team(|_| refuse(400, "bad part"));
    let run = convoke(&project, "run go --agent lead --json", 1);
    run.says(&["all 3 of its children failed", "bad part"]);
    let run = run.json();
    assert_eq!((&run["status"], &run["model"]), (&json!("terminated"), &json!("m")));
    assert_eq!(run["descendants"], json!({ "terminated": 0, "truncated": 0, "failed": 3 }));
    assert!(convoke(&project, "runs", 0).out.contains("doubtful"));

    project.intents(2);
    for _ in 0..2 {
        convoke(&project, &format!("{BATCH} --agent lead"), 1).says(&["2 answers rest on work that failed"]);
    }
}

#[test]
fn some_failed_children_are_counted_and_fail_nothing() {
    let (_mock, project) =
        team(|request| if request.intent() == "part-1" { refuse(400, "no") } else { echo(request) });
    project.intents(1);
    convoke(&project, &format!("{BATCH} --agent lead"), 0).says(&["1 finished row had children that failed"]);
    assert_eq!(project.rows()[0]["descendants"], json!({ "terminated": 2, "truncated": 0, "failed": 1 }));
}

#[test]
fn tasks_that_no_child_took_count_as_failed_at_any_depth() {
    let mock = MockProvider::start(|request| match (request.intent(), request.results().len()) {
        ("top", 0) => call("call_agent", json!({ "agent": "lead", "intent": "middle" })),
        ("middle", 0) => {
            call("call_agent_batch", json!({ "tasks": [{ "agent": "nobody", "intent": "x" }, 7] }))
        }
        _ => say("all is well"),
    });
    let tools = "enable_tools = ['call_agent', 'call_agent_batch']\ndelegates = ['lead']";
    let project = Project::new(&mock, &agent("lead", tools, "max_depth = 2"));
    let run = convoke(&project, "run top --json", 1);
    run.says(&["in its child", "all 2 of its children failed", "`nobody`"]);
    assert_eq!(run.json()["descendants"], json!({ "terminated": 1, "truncated": 0, "failed": 2 }));
}

#[test]
fn a_batch_whose_tool_never_worked_is_no_success_until_that_is_mended() {
    let mock = MockProvider::start(relay("lookup", json!({})));
    let project = with_script(&mock, "'lookup'", "read_only = true");
    project.intents(5);
    project.write("lookup.sh", "echo no database >&2; exit 3");
    for _ in 0..2 {
        convoke(&project, BATCH, 1).says(&["all 5 calls of the tool `lookup` failed", "no database"]);
    }
    assert_eq!((&project.rows()[0]["tool_errors"], mock.count()), (&json!(1), 10));
    let id = convoke(&project, "runs --json", 0).json()[0]["batch_id"].as_str().unwrap().to_owned();
    assert!(convoke(&project, &format!("show {id}"), 0).out.contains("no database"));

    project.write("lookup.sh", "echo found");
    convoke(&project, BATCH, 0);
}

#[test]
fn a_prompt_that_the_server_cut_has_no_answer_until_it_is_read_whole() {
    let mock = MockProvider::in_turn([say("nothing").usage(2048, 5), say("clause 5999").usage(40_000, 5)]);
    let project = Project::new(&mock, &agent("worker", "", ""));
    project.write("in.jsonl", json!({ "intent": "The clause binds both sides. ".repeat(6000) }).to_string());
    convoke(&project, BATCH, 1).says(&["prompt_cut", "context length"]);
    convoke(&project, BATCH, 0);
    assert_eq!(project.rows()[0]["result"], "clause 5999");
}

#[test]
fn the_diff_ends_in_what_is_on_disk() {
    for (script, expected) in [("echo 2 > a", "-0\n+2\n"), ("rm a", "+++ /dev/null")] {
        let mock = MockProvider::in_turn([
            call("read_file", json!({ "path": "a" })),
            call("file_write", json!({ "path": "a", "content": "1\n" })),
            call("lookup", json!({})),
            say("over"),
        ]);
        let project = with_script(&mock, "'read_file', 'file_write', 'lookup'", "");
        project.write("a", "0\n");
        project.write("lookup.sh", script);
        let run = convoke(&project, "run go --json", 0).json();
        assert!(run["diff"].as_str().unwrap().contains(expected), "{run}");
    }
}

#[test]
fn training_data_has_no_cut_or_refused_reply() {
    let (_mock, project) = scene(3, |request| match request.intent() {
        "task-0" => say("half an").finish("length"),
        "task-1" => say("wizardry"),
        _ => say("billing"),
    });
    project.write("team.json", r#"{"enum": ["billing"]}"#);
    convoke(&project, &format!("{BATCH} --schema team.json"), 1);
    let id = convoke(&project, "runs --json", 0).json()[0]["batch_id"].as_str().unwrap().to_owned();
    let examples = convoke(&project, &format!("export {id} --format chat"), 0).out;
    assert!(examples.lines().count() == 1 && examples.contains("task-2"), "{examples}");
}

#[test]
fn an_invented_tool_is_counted_and_fails_nothing() {
    let (_mock, project) = scene(5, relay("search", json!({})));
    convoke(&project, BATCH, 0).says(&["5 finished rows had tool calls that failed"]);
}

#[test]
fn code_gets_every_find_of_a_search() {
    let mock = MockProvider::start(|_| {
        call("js", json!({ "code": "done(grep({pattern: 'needle'}).trim().split('\\n').length)" }))
    });
    let project = Project::new(&mock, &agent("worker", "medium = 'code'\nenable_tools = ['grep']", ""));
    project.write("hay.txt", "needle\n".repeat(2000));
    project.intents(1);
    for _ in 0..2 {
        convoke(&project, BATCH, 0);
    }
    assert_eq!((&project.rows()[0]["result"], mock.count()), (&json!(2000), 1));
}

#[test]
fn answers_from_while_a_tool_was_broken_stay_doubtful_once_it_works() {
    let mock = MockProvider::start(relay("lookup", json!({})));
    let project = with_script(&mock, "'lookup'", "read_only = true");
    project.write("lookup.sh", "cat db.txt");
    project.intents(5);
    convoke(&project, BATCH, 1);
    project.write("db.txt", "found");
    project.intents(6);
    convoke(&project, BATCH, 1).says(&["5 answers rest on work that failed", "`lookup`"]);
    convoke(&project, &format!("{BATCH} --fresh"), 0);
}

#[test]
fn a_shell_command_that_is_never_found_is_a_broken_tool() {
    let mock = MockProvider::start(relay("bash", json!({ "command": "no-such-program" })));
    let project = Project::new(
        &mock,
        &(agent("worker", "enable_tools = ['bash']", "") + "[tools.bash]\nconfine = false"),
    );
    project.intents(5);
    convoke(&project, BATCH, 1).says(&["`bash`", "no-such-program"]);
}

#[test]
fn the_output_does_not_replace_a_file_that_a_row_read() {
    let mock = MockProvider::start(relay("read_file", json!({ "path": "policy.md" })));
    let project = with_script(&mock, "'read_file'", "");
    project.intents(1);
    project.write("policy.md", "Be brief.");
    convoke(&project, "batch in.jsonl --output policy.md", 1).says(&["name another output"]);
    convoke(&project, BATCH, 0);
    assert_eq!((project.read("policy.md").as_str(), mock.count()), ("Be brief.", 2));
}

#[test]
fn a_batch_stops_early_though_wrong_answers_differ_and_one_row_is_odd() {
    let (mock, project) = scene(100, |request| match request.intent() {
        "task-7" => refuse(400, "odd"),
        _ => say(request.intent().bytes().map(|byte| char::from(b'a' + byte % 26)).collect::<String>()),
    });
    project.write("team.json", r#"{"enum": ["billing"]}"#);
    convoke(&project, &format!("{BATCH} --schema team.json --concurrency 1"), 1).says(&["missed its schema"]);
    assert!(mock.count() < 80, "{}", mock.count());
}
