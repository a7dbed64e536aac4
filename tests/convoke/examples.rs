//! Each example, run in an empty folder with a clean environment, so that it can find no key.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use convoke_testkit::{MockProvider, Project, call, refuse, say};
use serde_json::{Value, json};

/// The example's binary. `cargo test` builds it, unless it was told to build only this test.
pub fn path(name: &str) -> PathBuf {
    let example = Path::new(env!("CARGO_BIN_EXE_convoke")).with_file_name("examples").join(name);
    if !example.exists() {
        let mut build = Command::new(env!("CARGO"));
        // Build scripts watch these, and would run again.
        let is_watched = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        for (name, _) in env::vars().filter(|(name, _)| is_watched(name)) {
            build.env_remove(name);
        }
        assert!(
            build.args(["build", "--offline", "--workspace", "--example", name]).status().unwrap().success()
        );
    }
    example
}

/// Whether it succeeded, its stdout and its stderr.
fn run(command: &mut Command) -> (bool, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success(), text(output.stdout), text(output.stderr))
}

/// Runs an example on its script, checks that it prints `parts` in that order, and returns all that it printed.
#[track_caller]
fn prints(name: &str, parts: &[&str]) -> String {
    let project = Project::empty();
    let (is_ok, out, err) = run(&mut project.command(path(name)));
    assert!(is_ok && err.contains("Using a scripted model"), "{out}{err}");
    assert_eq!(fs::read_dir(project.path()).unwrap().count(), 0, "it left a file behind");
    let mut rest = out.as_str();
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { panic!("no {part:?} in its place in:\n{out}") };
        rest = after;
    }
    out
}

fn with_dotenv(mock: &MockProvider) -> Project {
    let project = Project::empty();
    project.write(
        ".env",
        format!("OPENAI_MODEL=m\nOPENAI_API_KEY=the-key\nOPENAI_BASE_URL={}\n", mock.base_url()),
    );
    project
}

#[test]
fn model_query() {
    prints("01_model_query", &["Paris.\n", " tokens in, "]);
}

#[test]
fn tool() {
    prints("02_tool", &["!! ", "there is no order 1", "-> It left", "Answer: It left Rotterdam on Monday."]);
}

#[test]
fn valid_agent() {
    let refusals = ["has no model", "`max_turns` must be", "`echo` is taken", "the output schema is"];
    prints(
        "03_valid_agent",
        &[&refusals[..], &["[\"done\"] and at most 25 turns", "Answer: Hello."]].concat(),
    );
}

#[test]
fn reuse() {
    prints("04_reuse", &["You are Ada.", "> What is my name?\nYou have not told me."]);
}

#[test]
fn wards() {
    let turn_limit = "truncated after 3 turns. No answer yet. In turn 3, `echo` returned: 3\n";
    prints("05_wards", &[turn_limit, "it spent 0.", "did not finish: truncated (max_total_tokens)"]);
}

#[test]
fn providers() {
    prints("06_providers", &["scripted/scripted: Grey on grey", "custom/parrot: DESCRIBE THE SEA."]);
}

#[test]
fn conversation() {
    prints("07_conversation", &["> What is my name?\nYou are Ada."]);
}

#[test]
fn code() {
    prints("08_code", &["-> 168", "Answer: 76127"]);
}

#[test]
fn capabilities() {
    let to_km = "- to_km({miles: number /* Statute miles. */}): Converts miles to kilometres.";
    assert!(prints("09_capabilities", &["offered `js`", to_km, "Answer: 42\n"]).contains("- done(answer)"));
}

#[test]
fn batch() {
    let rows = "Row 0: billing\nRow 1: technical\nRow 2: billing\n";
    prints("10_batch", &[rows, r#"Answer: {"billing":2,"technical":1}"#]);
}

#[test]
fn folding() {
    let answer = "Answer: Many small turns make one long thread.";
    prints("11_folding", &["Folded into: So far I have read «Many» «small»", answer, "all 8 turns"]);
}

#[test]
fn code_agent() {
    prints(
        "12_code_agent",
        &["!! ", "there is no `all`", r#"Answer: {"api":20,"billing":250}"#, "3 entities"],
    );
}

#[test]
fn acp() {
    prints("13_acp", &["\"sessionId\"", "\"tool_call\"", "The echo said: ", "\"end_turn\""]);
}

#[test]
fn acp_on_stdio_writes_nothing_but_the_protocol() {
    let project = Project::empty();
    let hello =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": 1 } });
    let input = fs::File::open(project.write("input", format!("{hello}\n"))).unwrap();
    let (is_ok, out, err) = run(project.command(path("13_acp")).arg("--stdio").stdin(input));
    assert!(is_ok, "{err}");
    assert_eq!(serde_json::from_str::<Value>(&out).unwrap()["result"]["protocolVersion"], 1);
}

#[test]
fn block_world() {
    let refused = ["Alex stands on grass.", "`read_only` ward", "The world has grass"];
    prints("block_world", &[&refused[..], &["read_only = false", "placed", "The world has gold"]].concat());
}

#[test]
fn a_dotenv_puts_an_example_on_a_real_model() {
    let mock = MockProvider::start(|request| match request.results().first() {
        _ if request.tools().is_empty() => say("Lutetia."),
        None => call("track", json!({ "number": 7 })),
        Some(result) => say(format!("I hear: {result}")),
    });
    let project = with_dotenv(&mock);
    for (name, expected) in [("01_model_query", "Lutetia."), ("02_tool", "Answer: I hear: It left Rotterdam")]
    {
        let (is_ok, out, err) = run(&mut project.command(path(name)));
        assert!(is_ok && out.contains(expected) && err == "(Using openai/m.)\n", "{out}{err}");
    }
    let requests = mock.requests();
    assert_eq!(requests.len(), 3);
    assert!(requests.iter().all(|request| request.header("authorization") == Some("Bearer the-key")));
}

#[test]
fn a_real_model_that_fails_is_an_error_and_never_replaced_by_the_script() {
    let mock = MockProvider::start(|_| refuse(401, "Wrong key"));
    let project = with_dotenv(&mock);
    for name in ["01_model_query", "02_tool"] {
        let (is_ok, out, err) = run(&mut project.command(path(name)));
        assert!(!is_ok && out.is_empty() && err.contains("Wrong key"), "{out}{err}");
    }
    let keyless = format!("[providers.p]\nbase_url = \"{}\"\napi_key_env = \"UNSET_KEY\"", mock.base_url());
    project.write("convoke.toml", format!("default_model = \"p/m\"\n{keyless}"));
    let (is_ok, _, err) = run(&mut project.command(path("01_model_query")));
    assert!(!is_ok && err.contains("UNSET_KEY"), "{err}");
    assert_eq!(mock.count(), 2);
}

#[test]
fn a_lead_steers_its_team() {
    prints("team", &["interrupt_agent", "Answer: Kettle One or Bubbles"]);
}
