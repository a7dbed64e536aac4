//! Clojure's brackets, and `clojure_eval` against a stand-in for an nREPL server. The interop tests use a real one.

use std::{
    collections::HashMap,
    io::Write,
    net::{TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use convoke_tools::{Briefing, PreparedTool, ToolContext, clojure_eval};
use serde::Deserialize;
use serde_bencode::{Deserializer, value::Value as Bencode};
use serde_json::json;

use crate::project::{Project, context};

#[tokio::test]
async fn no_edit_unbalances_a_balanced_file() {
    let project = Project::new();
    let before = "(defn f [x] ; )\n  (str \\( \\\" \"a)\\\"\" #\"[(]\" x))\n";
    project.write("a.cljc", before);
    project.read("a.cljc").await;
    for (old, new, fault) in [
        (" x))", " x)", "the `(` on line 1 is never closed"),
        ("[x]", "[x)", "the `)` on line 1 matches no open bracket"),
        (" x))", " \"x))", "the `\"` on line 2 is never closed"),
    ] {
        project
            .fails("file_edit", json!({"path": "a.cljc", "old_string": old, "new_string": new}), fault)
            .await;
    }
    for path in ["a.cljc", "new.edn"] {
        project.fails("file_write", json!({"path": path, "content": "{:a 1"}), "unbalanced").await;
    }
    assert_eq!(project.on_disk("a.cljc"), before);
    project.ok("file_edit", json!({"path": "a.cljc", "old_string": "; )", "new_string": "; ]]"})).await;

    project.write("broken.clj", "(a (b");
    project.read("broken.clj").await;
    project.ok("file_edit", json!({"path": "broken.clj", "old_string": "b", "new_string": "b)"})).await;
    project.ok("file_write", json!({"path": "a.txt", "content": "("})).await;
}

#[tokio::test]
async fn code_edit_adds_the_closing_brackets_that_indentation_implies() {
    for (content, mended) in [
        ("(defn f [x]\n  (inc x) ; é)", Some("(defn f [x]\n  (inc x)) ; é)")),
        ("(defn f [x\n  (g x \"(\"\n  {:a 1)", Some("(defn f [x]\n  (g x \"(\")\n  {:a 1})")),
        (
            "(defn f []\n  (let [a (g 1\n        b (g 2]\n    a",
            Some("(defn f []\n  (let [a (g 1)\n        b (g 2)]\n    a))"),
        ),
        ("(defn f []\n  \"One\nline\"\n  1\n\n(g", Some("(defn f []\n  \"One\nline\"\n  1)\n\n(g)")),
        // Balanced code is never changed, whatever its indentation.
        ("(defn f []\n(g 1\n2))", Some("(defn f []\n(g 1\n2))")),
        ("(defn f [x]\n(inc x)", None),
        ("(defn f [x (inc x))", None),
        ("(defn f [] \"open)", None),
        ("(defn f [] 1))", None),
    ] {
        let project = Project::new();
        project.write("a.clj", "(defn f [])\n");
        project.read("a.clj").await;
        let arguments = json!({"path": "a.clj", "kind": "defn", "name": "f", "content": content});
        match mended {
            Some(mended) => {
                assert_eq!(project.ok("code_edit", arguments).await.contains(mended), mended != content);
            }
            None => project.fails("code_edit", arguments, "nothing was written").await,
        }
        assert_eq!(project.on_disk("a.clj"), format!("{}\n", mended.unwrap_or("(defn f [])")));
    }
}

#[tokio::test]
async fn the_projects_context_has_its_manifest_and_code_index() {
    let project = Project::new();
    let briefing = Briefing { base: project.base.clone(), hidden: Vec::new(), excluded: Vec::new() };
    assert!(!briefing.of_project("a").await.unwrap().contains("clojure"));
    project.write("deps.edn", r#"{:deps {ring/ring {:mvn/version "1.9"}}}"#);
    project.write(".gitignore", ".clojure-mcp\n");
    project.write(".clojure-mcp/code_index.txt", "THE-INDEX");
    let text = briefing.of_project("a").await.unwrap();
    assert!(text.contains("ring/ring 1.9") && text.contains("THE-INDEX"), "{text}");
}

/// Starts a server that knows a few words of code, and reports the op of each request.
fn server() -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (ops, seen)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let ops = ops.clone();
            thread::spawn(move || serve(&stream.unwrap(), number, &ops));
        }
    });
    (port, seen)
}

fn serve(mut stream: &TcpStream, number: usize, ops: &mpsc::Sender<String>) {
    while let Ok(request) = HashMap::<String, Bencode>::deserialize(&mut Deserializer::new(stream)) {
        let text = |key: &str| match request.get(key) {
            Some(Bencode::Bytes(bytes)) => str::from_utf8(bytes).unwrap(),
            _ => "",
        };
        let _ = ops.send(text("op").to_owned());
        let done = json!({"status": ["done"]});
        let replies = match (text("op"), text("code")) {
            ("clone", _) => vec![json!({"new-session": format!("s{number}"), "status": ["done"]})],
            ("interrupt", _) => {
                vec![json!({"id": text("interrupt-id"), "status": ["interrupted", "done"]}), done]
            }
            (_, "session") => vec![json!({"out": "é"}), json!({"ns": "app", "value": text("session")}), done],
            (_, "throw") => vec![json!({"err": "Divide by zero\n"}), json!({"status": ["eval-error"]}), done],
            (_, "flood") => vec![json!({"out": "x".repeat(1 << 20)}), json!({"value": "nil"}), done],
            (_, "hang") => vec![json!({"out": "so far"})],
            (_, "nest") => return drop(stream.write_all(&b"d1:a".repeat(1000))),
            _ => return,
        };
        for mut reply in replies {
            reply.as_object_mut().unwrap().entry("id").or_insert(text("id").into());
            let _ = stream.write_all(&serde_bencode::to_bytes(&reply).unwrap());
        }
    }
}

fn tool(project: &Project, port: Option<u16>) -> PreparedTool {
    PreparedTool::new(Arc::new(clojure_eval(&project.base, port, None))).unwrap()
}

async fn evaluate(tool: &PreparedTool, entity: &ToolContext, code: &str) -> Result<String, String> {
    let timeout = (code == "hang").then_some(0.05);
    let result = tool.run(json!({"code": code, "timeout": timeout}), entity).await;
    result.map(|output| output.text).map_err(|error| error.to_string())
}

fn wait_for(ops: &mpsc::Receiver<String>, op: &str) {
    while ops.recv_timeout(Duration::from_secs(60)).unwrap() != op {}
}

#[tokio::test]
async fn each_entity_has_a_session_that_outlasts_errors_and_ends_with_it() {
    let (project, (port, ops)) = (Project::new(), server());
    project.write(".nrepl-port", format!("\u{feff}{port}\r\n"));
    let (tool, one, other) = (tool(&project, None), context(), context());
    assert!(!tool.traits().read_only && !tool.traits().repeatable);
    assert_eq!(evaluate(&tool, &one, "session").await.unwrap(), "é\napp=> s0");
    assert_eq!(evaluate(&tool, &other, "session").await.unwrap(), "é\napp=> s1");
    assert_eq!(evaluate(&tool, &one, "throw").await.unwrap_err(), "Divide by zero");
    assert!(evaluate(&tool, &one, "hang").await.unwrap_err().ends_with("after 50ms, and was interrupted."));
    let flood = evaluate(&tool, &one, "flood").await.unwrap();
    assert!(flood.len() < 32_000 && flood.contains("left out") && flood.ends_with("=> nil"));
    assert_eq!(evaluate(&tool, &one, "session").await.unwrap(), "é\napp=> s0");
    assert!(ops.try_iter().all(|op| op != "close"));
    drop(one);
    wait_for(&ops, "close");
}

#[tokio::test]
async fn a_cancelled_call_interrupts_its_code() {
    let (project, (port, ops), entity) = (Project::new(), server(), context());
    let tool = tool(&project, Some(port));
    let started = tokio::task::spawn_blocking(move || {
        wait_for(&ops, "eval");
        ops
    });
    let ops = tokio::select! {
        _ = tool.run(json!({"code": "hang"}), &entity) => panic!("it ended"),
        ops = started => ops.unwrap(),
    };
    wait_for(&ops, "interrupt");
}

#[tokio::test]
async fn a_missing_or_broken_server_is_a_clear_error() {
    let (project, entity) = (Project::new(), context());
    let tool = tool(&project, None);
    let fails = async |code: &str, words: &str| {
        let error = evaluate(&tool, &entity, code).await.unwrap_err();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    };
    fails("1", "there is no `.nrepl-port`").await;
    project.write(".nrepl-port", "hunter2");
    fails("1", "does not hold an nREPL server's port").await;

    let web = TcpListener::bind("127.0.0.1:0").unwrap();
    project.write(".nrepl-port", web.local_addr().unwrap().port().to_string());
    let web = thread::spawn(move || {
        let mut stream = web.accept().unwrap().0;
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        stream
    });
    fails("1", "what it sent is not nREPL").await;
    web.join().unwrap();

    project.write(".nrepl-port", server().0.to_string());
    fails("exit", "The code may have run").await;
    fails("nest", "what it sent is not nREPL").await;
    assert!(evaluate(&tool, &entity, "session").await.unwrap().ends_with("s2"));
}
