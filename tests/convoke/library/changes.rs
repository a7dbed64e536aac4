use convoke::{
    Agent, AgentBuilder, Convoke, Reply,
    tool::{FileChange, FnTool, schemars::JsonSchema},
};
use convoke_testkit::{MockProvider, Project, agent, call, say};
use serde::Deserialize;
use serde_json::json;

use super::support::{answering, cast};

#[derive(Deserialize, JsonSchema)]
struct Edit {
    path: String,
    before: Option<String>,
    after: String,
}

/// Changes `a` from one to two; its child changes it on to three, and makes `b`.
fn editors() -> AgentBuilder {
    let model = answering(|prompt| match (prompt.intent(), prompt.results().count()) {
        ("go", 0) => Reply::call("edit", json!({ "path": "a", "before": "one\n", "after": "two\n" }))
            .and_call("call_agent", json!({ "intent": "more" })),
        ("more", 0) => Reply::call("edit", json!({ "path": "a", "before": "two\n", "after": "three\n" }))
            .and_call("edit", json!({ "path": "b", "after": "new\n" })),
        _ => Reply::say("edited"),
    });
    let edit = FnTool::with_context("edit", "Edits.", |Edit { path, before, after }, context| {
        context.file_changed(FileChange::new(path, before, Some(after)));
        async { Ok("ok") }
    });
    Agent::builder("a").model(model).tool(edit).delegation()
}

#[tokio::test]
async fn the_answer_comes_with_the_net_diff_of_the_whole_tree() {
    let diff = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+three\n--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+new\n";
    assert_eq!(cast(editors(), "go").await.text_with_diff(), format!("edited\n\n{diff}"));
}

#[tokio::test]
async fn there_is_no_diff_when_it_is_not_wanted_or_nothing_changed() {
    assert_eq!(cast(editors().track_file_changes(false), "go").await.diff, None);
    assert_eq!(cast(editors(), "nothing").await.diff, None);
}

#[tokio::test]
async fn a_declared_agent_edits_files_but_not_the_config_in_use() {
    let mock = MockProvider::start(|request| match request.results().len() {
        0 => call("read_file", json!({ "path": "team.toml" })),
        1 => call("file_write", json!({ "path": "team.toml", "content": "" })),
        2 => call("file_write", json!({ "path": "a.py", "content": "x = 1\n" })),
        3 => call("code_replace", json!({ "path": "a.py", "old_code": "1", "new_code": "2" })),
        _ => say("edited"),
    });
    let project = Project::new(&mock, &agent("writer", "enable_tools = ['all']", ""));
    let config = project.path().join("team.toml");
    std::fs::rename(project.path().join("convoke.toml"), &config).unwrap();
    let builder = Convoke::builder().directory(project.path()).config("team.toml");
    let convoke = builder.environment([("CONVOKE_CONTAINED", "1")]).build().await.unwrap();
    let result = convoke.cast(&convoke.agent("writer").await.unwrap(), "go").await.unwrap();
    assert_eq!(result.diff.as_deref(), Some("--- /dev/null\n+++ b/a.py\n@@ -0,0 +1 @@\n+x = 2\n"));
    assert!(mock.requests()[2].contains("is protected"));
    assert!(config.metadata().unwrap().len() > 0);
}

#[test]
fn a_new_empty_file_is_a_change() {
    let empty = || Some(String::new());
    assert_eq!(FileChange::new("__init__.py", None, empty()).diff(), "--- /dev/null\n+++ b/__init__.py\n");
    assert_eq!(FileChange::new("__init__.py", empty(), empty()).diff(), "");
}
