//! The processes of `bash` and of command tools.

use convoke_testkit::{has_ended, until};

use super::*;

fn told(arguments: Value, keys: &str) -> String {
    let (_mock, project) =
        calling("mine", arguments, "", &format!("[tools.mine]\ndescription = 'd'\n{keys}"));
    convoke(&project, "run go", 0).out
}

#[test]
fn no_process_of_a_child_outlives_an_interrupted_or_killed_run() {
    let endings: [&[Signal]; 4] =
        [&[Signal::INT], &[Signal::TERM], &[Signal::INT, Signal::TERM], &[Signal::KILL]];
    for signals in endings {
        let mock = MockProvider::start(|request| match request.intent() {
            "go" => call("call_agent_batch", json!({ "tasks": [{ "intent": "a" }, { "intent": "b" }] })),
            name => {
                // More output than a pipe holds shows that convoke is past starting the command.
                let command = format!(
                    "trap '' INT TERM HUP; seq 99999; sleep 600 & echo $$ $! > {name}.new; mv {name}.new {name}; wait"
                );
                call("bash", json!({ "command": command }))
            }
        });
        let project = Project::new(&mock, &agent("lead", "enable_tools = ['call_agent_batch', 'bash']", ""));
        let mut child = start(&project, "run go");
        until("both commands", || ["a", "b"].iter().all(|name| project.path().join(name).exists()));
        let pids = project.read("a") + &project.read("b");
        assert_eq!(pids.split_whitespace().filter(|pid| !has_ended(pid)).count(), 4);
        signals.iter().for_each(|sent| signal(&child, *sent));
        assert!(!child.wait().unwrap().success());
        until("the processes to end", || pids.split_whitespace().all(has_ended));
        assert_eq!(mock.count(), 3);
    }
}

#[test]
fn a_process_gets_the_environment_without_its_secrets() {
    let provider = "[providers.unused]\nbase_url = 'http://127.0.0.1/v1'\napi_key_env = 'MINE'\n\
                    extra_headers_env = { Authorization = 'HEADER' }";
    let (_mock, project) = calling("bash", json!({ "command": "env > seen" }), "", provider);
    project.write(".env", "GEMINI_API_KEY=hidden-in-file\nOTHER=hidden-too");
    let variables = [
        ("OPENAI_API_KEY", "hidden-1"),
        ("ANTHROPIC_API_KEY", "hidden-2"),
        ("OPENROUTER_API_KEY", "none"),
        ("AZURE_OPENAI_API_KEY", "hidden-7"),
        ("GOOGLE_API_KEY", "hidden-8"),
        ("MINE", "hidden-3"),
        ("HEADER", "Bearer hidden-4"),
        ("CONVOKE_TOKEN", "hidden-5"),
        ("PGPASSWORD", "hidden-pg"),
        ("OF_PG", "hidden-pg"),
        ("CONVOKE_NATS", "nats://me:hidden-9@127.0.0.1:1"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "a=b,key=hidden-6"),
        ("WITHIN", "user:hidden-1@host"),
        ("OF_HEADER", "hidden-4"),
        ("OF_OTLP", "hidden-6"),
        ("OF_FILE", "hidden-in-file"),
        ("PLAIN", "nonesuch"),
    ];
    finish(command(&project, "run go").envs(variables).spawn().unwrap(), 0);
    let seen = project.read("seen");
    assert!(seen.contains("PLAIN=nonesuch") && !seen.contains("hidden") && !seen.contains("_KEY"), "{seen}");
}

#[test]
fn a_command_gets_its_arguments_as_data() {
    let keys = r#"command = ["sh", "-c", 'printf "<%s>" "$@"; cat', "sh", "{text}", "{n}", "{more}"]
        parameters = { properties = { text = {}, n.default = 3, more.type = "array" }, required = ["text"] }"#;
    let out = told(json!({ "text": "a; $(echo b) *", "more": ["x y", "{n}"] }), keys);
    assert_eq!(
        out.trim(),
        r#"<a; $(echo b) *><3><x y><{n}>{"text":"a; $(echo b) *","more":["x y","{n}"],"n":3}"#
    );
    for arguments in [json!({ "text": "--help" }), json!({ "text": "a", "more": ["b", -1] })] {
        assert!(told(arguments, keys).contains("can't begin with `-`"));
    }
    let keys = "command = ['printf', '--', '{text}']\nparameters.properties.text = {}";
    assert_eq!(told(json!({ "text": "--help" }), keys).trim(), "--help");
}

#[test]
fn a_commands_failure_is_an_observation() {
    for (keys, expected) in [
        ("command = ['sh', '-c', 'echo why >&2; exit 4']", "Exit status: 4\nstderr:\nwhy"),
        ("command = ['sleep', '600']\ntimeout = '50ms'", "Timed out after 50ms"),
    ] {
        let out = told(json!({}), keys);
        assert!(out.contains(expected), "{out}");
    }
}

#[test]
fn a_batch_is_run_again_when_a_tools_command_changes() {
    let (_mock, project) =
        calling("mine", json!({}), "", "[tools.mine]\ndescription = 'd'\ncommand = ['printf', 'old']");
    project.intents(1);
    convoke(&project, BATCH, 0);
    project.write("convoke.toml", project.read("convoke.toml").replace("'old'", "'new'"));
    convoke(&project, &format!("{BATCH} --yes"), 0).says(&["tools"]);
    assert_eq!(project.rows()[0]["result"], "new");
}
