use convoke_testkit::refuse;

use super::*;

#[test]
fn stdout_is_the_bare_answer() {
    let (_mock, project) = scene(0, echo);
    assert_eq!(convoke(&project, "run hello", 0).out, "re: hello\n");
    assert_eq!(fed(&project, "run -", "two\nlines\n", 0).out, "re: two\nlines\n");
}

#[test]
fn flags_stand_in_for_a_config() {
    let (mock, project) = (MockProvider::start(|_| say("hi").usage(1000, 500)), Project::empty());
    project.write(".env", format!("OPENAI_BASE_URL={}\n", mock.base_url()));
    let result =
        convoke(&project, "run go --model openai/small --system Terse. --price 1,2 --json", 0).json();
    assert_eq!((&result["result"], &result["usage"]["cost_usd"]), (&json!("hi"), &json!(0.002)));
    let request = &mock.requests()[0];
    assert_eq!((request.system().as_str(), &request.body()["model"]), ("Terse.", &json!("small")));
}

#[test]
fn a_failing_child_is_reported_and_takes_no_one_with_it() {
    let (_mock, project) =
        team(|request| if request.intent() == "part-1" { refuse(400, "bad part") } else { echo(request) });
    let printed = convoke(&project, "run go --agent lead", 0);
    assert_eq!(printed.says(&["2 done, 1 failed", "bad part", "part-1"]).out, "merged\n");
}

#[test]
fn an_unreachable_provider_is_named_by_its_url() {
    let mock = MockProvider::start(|_| convoke_testkit::cut());
    let project = Project::with_settings(&mock, "", "max_retries = 0", "");
    assert_eq!(convoke(&project, "run go", 1).says(&[&mock.base_url(), "convoke resume"]).out, "");
}

#[test]
fn a_run_that_its_budget_stopped_goes_on_with_a_larger_one() {
    let (mock, project) = scene(0, echo);
    convoke(&project, "run go --max-total-tokens 1", 1).says(&["--max-total-tokens"]);
    assert_eq!(mock.count(), 0);
    assert_eq!(convoke(&project, "resume --max-total-tokens 100_000", 0).out, "re: go\n");
}

#[test]
fn control_sequences_reach_only_a_pipe_that_asked_for_the_answer() {
    const ANSWER: &str = "a\x1b[2Jb\u{9b}2Jc\x07";
    let (_mock, project) = scene(1, |_| say(ANSWER));
    assert_eq!(convoke(&project, "run go", 0).out, format!("{ANSWER}\n"));
    let (run, batch) = (convoke(&project, "run go --json", 0), convoke(&project, "batch in.jsonl", 0));
    assert_eq!([&run.json()["result"], &batch.json()["result"]], [ANSWER; 2]);
    let shown = convoke(&project, &format!("show {}", run.json()["run_id"].as_str().unwrap()), 0);
    for printed in [run, batch, shown] {
        assert!(!printed.out.contains(['\x1b', '\u{9b}', '\x07']), "{:?}", printed.out);
    }
}

#[test]
fn closed_streams_cause_no_panic() {
    let (_mock, project) = scene(1, echo);
    for arguments in ["run go", "runs", "check", BATCH] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = command(&project, arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status();
        assert_eq!(status.unwrap().code(), Some(0), "{arguments}");
    }
}

#[test]
fn a_collector_named_in_dotenv_has_the_spans_by_the_exit() {
    let (_mock, project) = scene(2, echo);
    let collector = MockProvider::start(|_| Response::empty());
    project.write(".env", format!("OTEL_EXPORTER_OTLP_ENDPOINT={}\n", collector.root()));
    convoke(&project, BATCH, 0);
    let exports =
        collector.requests().into_iter().map(|export| String::from_utf8_lossy(export.raw()).into_owned());
    assert_eq!(exports.collect::<String>().matches("invoke_agent worker").count(), 2);
}

#[test]
fn a_run_that_ran_out_of_turns_goes_on_as_advised() {
    let mock = MockProvider::in_turn([say("thinking"), call("done", json!({ "answer": "there" }))]);
    let project = Project::new(&mock, &agent("worker", "", "max_turns = 1\nrequire_done_tool = true"));
    let printed = convoke(&project, "run go", 1);
    printed.says(&["raise the agent's `max_turns`"]);
    project.write("convoke.toml", project.read("convoke.toml").replace("max_turns = 1", "max_turns = 2"));
    assert_eq!(convoke(&project, printed.advice(), 0).out, "there\n");
}

#[test]
fn a_declared_agent_can_make_a_tool_ephemeral() {
    let mock = convoke_testkit::MockProvider::start(|request| match request.results().len() {
        0 | 1 => convoke_testkit::call("echo", serde_json::json!({ "message": "ping" })),
        _ => convoke_testkit::say("over"),
    });
    let worker = convoke_testkit::agent("worker", "enable_tools = ['echo']\nephemeral_tools = ['echo']", "");
    super::convoke(&convoke_testkit::Project::new(&mock, &worker), "run go", 0);
    assert!(matches!(mock.requests()[2].results()[..], [first, "ping"] if first.contains("shown once")));
}

#[test]
fn an_answer_keeps_every_digit_in_the_output_and_the_loom() {
    let answer = r#"{"parcel":1234567890123456789012,"rate":0.12345678901234567890}"#;
    let mock = MockProvider::start(move |_| say(answer));
    let schema = "output_schema = { type = 'object', properties = { parcel = { type = 'integer' } } }";
    let project = Project::new(&mock, &agent("a", schema, ""));
    project.write("in.txt", "go");
    for output in ["first.jsonl", "again.jsonl"] {
        convoke(&project, &format!("batch in.txt --output {output}"), 0);
        assert!(std::fs::read_to_string(project.path().join(output)).unwrap().contains(answer));
    }
    assert_eq!(mock.count(), 1);
}
