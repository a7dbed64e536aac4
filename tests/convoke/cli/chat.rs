//! `convoke chat`, on a pipe.

use convoke_testkit::{hang, until};

use super::*;

fn recite(request: &Request) -> Response {
    say(request.said("user").join("+"))
}

#[test]
fn each_line_is_an_intent_of_one_entity_and_a_name_outlives_the_process() {
    let (_mock, project) = scene(0, recite);
    assert_eq!(fed(&project, "chat", "a\n\nb\\\nc", 0).out, "a\na+b\nc\n");
    assert_eq!(fed(&project, "chat --conversation kept", "x\n", 0).out, "x\n");
    assert_eq!(fed(&project, "chat --conversation kept", "y\n", 0).out, "x+y\n");
}

#[test]
fn tools_are_noted_on_stderr_and_a_pipe_approves_nothing() {
    let mock = MockProvider::start(|request| match request.results().len() {
        0 => call("echo", json!({ "message": "ping" })),
        1 => call("bash", json!({ "command": "touch ran" })),
        _ => call("done", json!({ "answer": "over" })),
    });
    let settings = "enable_tools = ['echo', 'bash']\nrequire_approval = ['bash']";
    let project = Project::new(&mock, &agent("lead", settings, ""));
    let printed = fed(&project, "chat", "go\nyes\n", 1);
    assert_eq!(printed.says(&["· echo: ping", "wants to call `bash`", "convoke approve"]).out, "");
    assert!(!project.path().join("ran").exists());
}

#[test]
fn ctrl_c_cancels_the_turn_each_time_and_sigterm_ends_the_chat() {
    let (mock, project) =
        scene(0, |request| if request.said("user").ends_with(&["hang"]) { hang() } else { say("awake") });
    let mut child = command(&project, "chat --grace 100ms").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"hang\nhang\nhello\nhang\nhello\n").unwrap();
    for (calls, sent) in [(1, Signal::INT), (2, Signal::INT), (4, Signal::TERM)] {
        until("the call", || mock.count() == calls);
        signal(&child, sent);
    }
    assert_eq!(finish(child, 130).says(&["Cancelled"]).out, "awake\n");
}
