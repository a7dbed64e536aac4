//! `convoke acp`, driven as an editor drives it.

mod editor;

use convoke_testkit::{completion, hang, has_ended, refuse, tool_call, until};

use self::editor::Editor;
use super::*;

fn latest(request: &Request) -> &str {
    request.said("user").last().unwrap()
}

fn open(
    agents: &str,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (MockProvider, Project, Editor, Value) {
    let mock = MockProvider::start(answer);
    let project = Project::new(&mock, agents);
    let mut editor = Editor::start(&project, "--agent lead");
    let session = editor.session(project.path());
    (mock, project, editor, session)
}

#[test]
fn an_answer_arrives_once_however_it_is_given_and_without_secrets() {
    let (_mock, project, mut editor, session) =
        open(&agent("lead", "", ""), |request| match latest(request) {
            "text" => say("plain words"),
            "done" => call("done", json!({ "answer": "final words" })),
            "both" => {
                let done = tool_call("done", json!({ "answer": "same" }));
                completion(json!({ "content": "same", "tool_calls": [done] }), "tool_calls")
            }
            _ => say(format!("a key: sk-proj-{}", "abcd1234".repeat(4))),
        });
    for (prompt, said) in
        [("text", "plain words"), ("done", "final words"), ("both", "same"), ("key", "a key: [redacted]")]
    {
        assert_eq!(editor.prompt(&session, prompt), "end_turn");
        assert_eq!((editor.said().as_str(), editor.calls().len()), (said, 0));
    }
    assert_ne!(editor.session(project.path()), session);
    editor.leave();
}

#[test]
fn a_refused_prompt_is_no_part_of_the_next() {
    let (mock, _project, mut editor, session) =
        open(&agent("lead", "", ""), |request| match latest(request) {
            "bad" => say("No.").finish("content_filter"),
            _ => say("fine"),
        });
    assert_eq!(
        ["first", "bad", "last"].map(|prompt| editor.prompt(&session, prompt)),
        ["end_turn", "refusal", "end_turn"]
    );
    assert_eq!(mock.requests().last().unwrap().said("user"), ["first", "last"]);
}

#[test]
fn a_session_is_replayed_and_continued_after_a_restart() {
    let (mock, project, mut editor, session) =
        open(&agent("lead", "enable_tools = ['echo']", ""), |request| match request.results().len() {
            0 => call("echo", json!({ "message": "ping" })),
            _ => call("done", json!({ "answer": format!("re: {}", latest(request)) })),
        });
    let unused = editor.session(project.path());
    editor.prompt(&session, "first");
    editor.prompt(&session, "second");
    editor.leave();

    let mut editor = Editor::start(&project, "");
    let load = |id: &Value| json!({ "sessionId": id, "cwd": project.path(), "mcpServers": [] });
    assert_eq!(editor.ask("session/load", load(&json!("other")))["error"]["code"], -32002);
    assert!(editor.ask("session/load", load(&unused))["result"].is_object());
    assert!(editor.ask("session/load", load(&session))["result"].is_object());
    let asked: Vec<_> =
        editor.of_kind("user_message_chunk").iter().map(|chunk| &chunk["content"]["text"]).collect();
    assert_eq!(asked, ["first", "second"]);
    assert_eq!(editor.said(), "re: firstre: second");
    assert_eq!(editor.calls(), ["completed echo: ping"]);
    editor.prompt(&session, "third");
    assert_eq!(mock.requests().last().unwrap().said("user"), ["first", "second", "third"]);
}

#[test]
fn tools_context_and_mcp_servers_work_in_the_editors_directory() {
    let lead = agent("lead", "enable_tools = ['read_file', 'bash', 'where']\ncontext = ['notes.md']", "")
        + "[tools.where]\ndescription = 'Says where.'\ncommand = ['./shell', '-c', 'cat notes.md']\n";
    let mock = MockProvider::start(|request| match request.results().len() {
        0 => call("read_file", json!({ "path": "notes.md" })),
        1 => call("bash", json!({ "command": "touch made" })),
        2 => call("my_server__look", json!({})),
        3 => call("where", json!({})),
        _ => say("over"),
    });
    let (project, work) = (Project::new(&mock, &lead), Project::empty());
    project.write("notes.md", "BESIDE-THE-CONFIG");
    std::os::unix::fs::symlink("/bin/sh", project.path().join("shell")).unwrap();
    work.write("notes.md", "IN-THE-EDITOR");
    work.write("server.sh", include_str!("../mock_server.sh"));
    let servers = json!([
        { "name": "my server", "command": "sh", "args": ["server.sh", "legacy"], "env": [] },
        { "name": "broken", "command": "false", "args": [], "env": [] },
    ]);
    let mut editor = Editor::start(&project, "");
    let created = editor.ask("session/new", json!({ "cwd": work.path(), "mcpServers": servers }));
    editor.prompt(&created["result"]["sessionId"], "go");

    let last = mock.requests().pop().unwrap();
    assert!(last.system().contains("IN-THE-EDITOR") && last.results()[0].contains("IN-THE-EDITOR"));
    assert_eq!(last.results()[2], "ran look");
    assert!(last.results()[3].contains("IN-THE-EDITOR"), "{:?}", last.results());
    assert!(work.path().join("made").exists() && !work.path().join(".convoke").exists());
    assert_eq!(editor.of_kind("tool_call")[0]["locations"][0]["path"], json!(work.path().join("notes.md")));
    editor.leave();
    until("the server to end", || work.read("starts").lines().all(has_ended));
}

/// `lead` calls `middle`, which calls `worker`, which runs two commands that need approval.
fn two_levels() -> (MockProvider, Project, Editor, Value) {
    let calling = |name, next| {
        agent(name, &format!("enable_tools = ['call_agent']\ndelegates = ['{next}']"), "max_depth = 2")
    };
    let worker = agent("worker", "enable_tools = ['bash']\nrequire_approval = ['bash']", "");
    open(&(calling("lead", "middle") + &calling("middle", "worker") + &worker), |request| {
        let delegate = |to| call("call_agent", json!({ "agent": to, "intent": "work" }));
        match (request.system().as_str(), request.results().len()) {
            ("SYSTEM-lead", results) if results < request.said("user").len() => delegate("middle"),
            ("SYSTEM-middle", 0) => delegate("worker"),
            ("SYSTEM-worker", 0 | 1) => call("bash", json!({ "command": "echo x >> ran" })),
            _ => say("over"),
        }
    })
}

#[test]
fn a_grandchilds_approval_reaches_the_editor_and_a_refusal_is_an_observation() {
    let (mock, project, mut editor, session) = two_levels();
    editor.choice = Some("reject_once");
    assert_eq!(editor.prompt(&session, "go"), "end_turn");
    assert!(editor.questions.len() == 2 && !project.path().join("ran").exists());
    assert_eq!(editor.questions[0]["toolCall"]["toolCallId"], editor.of_kind("tool_call")[4]["toolCallId"]);
    assert!(mock.requests().iter().any(|request| request.contains("needs approval")));
    let refused = "failed worker › bash: echo x >> ran";
    assert_eq!(editor.calls()[3..], ["completed worker: work", refused, refused]);
    assert_eq!(editor.said(), "over");
}

#[test]
fn always_holds_for_the_rest_of_that_session_only() {
    let (mock, project, mut editor, session) = two_levels();
    editor.choice = Some("allow_always");
    editor.prompt(&session, "go");
    editor.prompt(&session, "again");
    let results = Vec::from_iter(mock.requests().iter().map(|request| request.results().join(" | ")));
    assert_eq!((editor.questions.len(), project.read("ran").lines().count()), (1, 4), "{results:?}");
    editor.choice = Some("reject_always");
    let other = editor.session(project.path());
    editor.prompt(&other, "go");
    assert_eq!((editor.questions.len(), project.read("ran").lines().count()), (2, 4));
}

#[test]
fn cancelling_while_a_question_waits_settles_every_call() {
    let (_mock, _project, mut editor, session) = two_levels();
    editor.request("session/prompt", json!({ "sessionId": session, "prompt": "go" }));
    while editor.read()["method"] != "session/request_permission" {}
    editor.send(json!({ "method": "session/cancel", "params": { "sessionId": session } }));
    assert_eq!(editor.answer()["result"]["stopReason"], "cancelled");
    assert!(editor.calls().iter().all(|call| call.starts_with("failed")), "{:?}", editor.calls());
    editor.choice = Some("allow_once");
    assert_eq!(editor.prompt(&session, "again"), "end_turn");
}

#[test]
fn every_ending_has_its_stop_reason_and_the_session_goes_on() {
    let lead = agent("lead", "enable_tools = ['echo']", "max_turns = 2");
    let (mock, _project, mut editor, session) = open(&lead, |request| match latest(request) {
        "hang" => hang(),
        "loop" => call("echo", json!({ "message": "again" })),
        "fail" => refuse(400, "no such model"),
        finish => say("words").finish(finish),
    });
    let prompt = |text| json!({ "sessionId": session, "prompt": text });
    let cancel = json!({ "method": "session/cancel", "params": { "sessionId": session } });
    editor.request("session/prompt", prompt("hang"));
    until("the call", || mock.count() == 1);
    editor.send(cancel.clone());
    assert_eq!(editor.answer()["result"]["stopReason"], "cancelled");
    editor.request("session/prompt", prompt("hang"));
    editor.send(cancel);
    assert_eq!(editor.answer()["result"]["stopReason"], "cancelled");
    assert!(editor.ask("session/prompt", prompt("fail"))["error"].to_string().contains("no such model"));
    for (text, reason) in [
        ("loop", "max_turn_requests"),
        ("length", "max_tokens"),
        ("content_filter", "refusal"),
        ("stop", "end_turn"),
    ] {
        assert_eq!(editor.prompt(&session, text), reason);
    }
    editor.request("session/prompt", prompt("hang"));
    editor.close_input();
    assert_eq!(editor.answer()["result"]["stopReason"], "cancelled");
    editor.leave();
}

#[test]
fn prompts_come_in_many_shapes() {
    let (_mock, _project, mut editor, session) = open(&agent("lead", "", ""), |request| say(latest(request)));
    let link = json!({ "type": "resource_link", "name": "a", "uri": "file:///a%20b.rs" });
    let embedded = json!({ "type": "resource", "resource": { "uri": "memo:1", "text": "inside" } });
    for (prompt, intent) in [
        (json!("bare"), "bare"),
        (json!({ "type": "text", "text": "one" }), "one"),
        (json!({ "content": [{ "text": "nested" }] }), "nested"),
        (json!(["see", link]), "see\n<resource_link path=\"/a b.rs\" />"),
        (json!([embedded]), "<resource uri=\"memo:1\">\ninside\n</resource>"),
    ] {
        editor.prompt(&session, prompt);
        assert_eq!(editor.said(), intent);
    }
}

#[test]
fn malformed_input_gets_an_error_and_the_process_goes_on() {
    let (_mock, _project, mut editor, session) = open(&agent("lead", "", ""), echo);
    for (line, code) in
        [(&b"{oops"[..], -32700), (b"\xff\xfe", -32700), (b"42", -32600), (b"{\"id\":7}", -32600)]
    {
        editor.write(b"");
        editor.write(line);
        assert_eq!(editor.answer()["error"]["code"], code, "{line:?}");
    }
    editor.write(b"{oops hunter2");
    assert!(!editor.answer().to_string().contains("hunter2"));
    editor.send(json!({ "method": "session/cancel", "params": { "sessionId": 5 } }));
    for (method, params, code) in [
        ("session/dance", json!({}), -32601),
        ("session/new", json!({}), -32602),
        ("session/new", json!([1]), -32602),
        ("session/new", json!({ "cwd": "relative" }), -32602),
        ("session/prompt", json!({ "sessionId": "other", "prompt": "hi" }), -32002),
        ("session/prompt", json!({ "sessionId": session, "prompt": 5 }), -32602),
        ("session/prompt", json!({ "sessionId": session, "prompt": [] }), -32602),
        ("session/prompt", json!({ "sessionId": session, "prompt": [{ "type": "image" }] }), -32602),
    ] {
        assert_eq!(editor.ask(method, params.clone())["error"]["code"], code, "{method} {params}");
    }
    assert_eq!(editor.prompt(&session, "hi"), "end_turn");
    editor.leave();
}

#[test]
fn a_question_ends_the_turn_and_the_next_prompt_is_its_answer() {
    let (mock, project) =
        super::calling("ask_user", json!({ "question": "Where?", "options": ["eu"] }), "", "");
    let mut editor = Editor::start(&project, "");
    let session = editor.session(project.path());
    assert_eq!((editor.prompt(&session, "go"), editor.said()), (json!("end_turn"), "Where?\n- eu".into()));
    editor.prompt(&session, "Oslo");
    assert_eq!((editor.said(), mock.requests()[1].said("user")), ("Oslo".into(), vec!["go"]));
}

#[test]
fn images_in_a_prompt_reach_the_model_and_a_torn_one_spoils_no_session() {
    use super::attachments::{encoded, seeing};
    let (_mock, _project, mut editor, session) = open(&agent("lead", "", ""), seeing);
    let image = |data: &str| json!({ "type": "image", "mimeType": "image/png", "data": data });
    let refused =
        editor.ask("session/prompt", json!({ "sessionId": session, "prompt": [image(&encoded(3)[..40])] }));
    assert!(refused["error"].to_string().contains("damaged"), "{refused}");
    let resource = json!({ "type": "resource", "resource": { "uri": "file:///b.png", "blob": encoded(2) } });
    assert_eq!(editor.prompt(&session, json!([image(&encoded(1)), resource])), "end_turn");
    assert_eq!(editor.said(), "[1, 2]");
}

#[test]
fn a_question_is_put_again_when_its_session_is_loaded() {
    for before in ["nothing", "close", "exit", "kill"] {
        let (mock, project) = super::calling("ask_user", json!({ "question": "Where?" }), "", "");
        let (mut editor, work) = (Editor::start(&project, ""), Project::empty());
        let session = editor.session(work.path());
        editor.prompt(&session, "go");
        match before {
            "close" => drop(editor.ask("session/close", json!({ "sessionId": session }))),
            "exit" => std::mem::replace(&mut editor, Editor::start(&project, "")).leave(),
            "kill" => editor = Editor::start(&project, ""),
            _ => {}
        }
        editor.ask("session/load", json!({ "sessionId": session, "cwd": work.path(), "mcpServers": [] }));
        assert_eq!(editor.said(), "Where?", "after {before}");
        editor.prompt(&session, "Oslo");
        assert_eq!((editor.said(), mock.requests()[1].said("user")), ("Oslo".into(), vec!["go"]));
    }
}

#[test]
fn a_run_that_is_resumed_elsewhere_works_in_its_editors_folder() {
    let write = json!({ "path": "new.txt", "content": "x" });
    let (_mock, project) = super::calling("file_write", write, "require_approval = ['file_write']", "");
    let (mut editor, work) = (Editor::start(&project, ""), Project::empty());
    let session = editor.session(work.path());
    editor.request("session/prompt", json!({ "sessionId": session, "prompt": "go" }));
    while editor.read()["method"] != "session/request_permission" {}
    drop(editor);
    let run = convoke(&project, "approvals --json", 0).json()["approvals"][0]["run_id"].take();
    convoke(&project, &format!("approve {}", run.as_str().unwrap()), 0);
    convoke(&project, &format!("resume {}", run.as_str().unwrap()), 0);
    assert_eq!([&work, &project].map(|folder| folder.path().join("new.txt").exists()), [true, false]);
}
