use std::{fs, os::unix, path::Path, process::Command};

use convoke_tools::Workspace;
use serde_json::json;

use crate::project::Project;

fn link(project: &Project, name: &str, target: impl AsRef<Path>) {
    unix::fs::symlink(target, project.base.join(name)).unwrap();
}

async fn every_tool_refuses(project: &Project, path: &str, why: &str) {
    for tool in ["read_file", "ls"] {
        project.fails(tool, json!({ "path": path }), why).await;
    }
    for tool in ["grep", "glob_files"] {
        project.fails(tool, json!({"path": path, "pattern": "x"}), why).await;
    }
}

async fn no_search_finds(project: &Project, pattern: &str) {
    let found = project.ok("grep", json!({"pattern": pattern, "include_ignored": true})).await;
    assert_eq!(found, "[Nothing found.]\n");
}

#[tokio::test]
async fn no_path_leads_out() {
    let project = Project::new();
    project.write("../outside.txt", "OUTSIDE");
    project.write("../project2/a", "OUTSIDE");
    project.write("sub/a", "");
    let outside = project.base.with_file_name("outside.txt");
    link(&project, "up", "..");
    link(&project, "absolute", &outside);
    link(&project, "chain", "absolute");
    link(&project, "dangling", "../missing");
    let by_dots = ["..", "../outside.txt", "sub/../../outside.txt", "../project2/a", "../missing"];
    let by_links = ["up", "up/outside.txt", "absolute", "chain", "dangling", outside.to_str().unwrap()];
    for path in by_dots.into_iter().chain(by_links) {
        every_tool_refuses(&project, path, "outside the allowed directories, which are: `.`").await;
    }
    every_tool_refuses(&project, "missing/../absolute", "does not exist").await;
    no_search_finds(&project, "OUTSIDE").await;
    assert_eq!(project.ok("ls", json!({})).await, "sub/\n");
}

#[tokio::test]
async fn paths_and_links_that_stay_inside_work() {
    let project = Project::allowing(&[".", "../data"]);
    project.write("sub/a", "text");
    project.write("../data/b", "text");
    let absolute = project.base.join("sub/a");
    link(&project, "absolute", &absolute);
    link(&project, "folder", "sub");
    link(&project, "across", "../data/b");
    link(&project, "sub/round", "..");
    link(&project, "loop", "loop");
    fs::hard_link(&absolute, project.base.join("hard")).unwrap();
    for path in
        [absolute.to_str().unwrap(), "absolute", "folder/a", "across", "hard", "../project/sub/../sub/a"]
    {
        assert_eq!(project.read(path).await, "text");
    }
    every_tool_refuses(&project, "loop", "can't read").await;
    let found = project.ok("glob_files", json!({"pattern": "*", "path": "."})).await;
    assert_eq!(found, "absolute\nacross\nhard\nsub/a\n");
    assert_eq!(project.ok("ls", json!({"path": "sub"})).await, "sub/a\nsub/round/\n");
}

#[tokio::test]
async fn secrets_are_not_shown_under_any_name() {
    let project = Project::new();
    let envs = [".env", ".env.local", "sub/.env", "sub/.ENV.production"];
    let looms = ["state/runs.db", "state/runs.db-wal", "state/runs.db.locks/1", "sub/.convoke/loom.db-shm"];
    for (number, secret) in envs.into_iter().chain(looms).enumerate() {
        let (soft, hard) = (format!("soft{number}"), format!("hard{number}"));
        project.write(secret, "SECRET");
        link(&project, &soft, secret);
        fs::hard_link(project.base.join(secret), project.base.join(&hard)).unwrap();
        for path in [secret, &soft, &format!("./{secret}/"), &format!("../project/{secret}")] {
            every_tool_refuses(&project, path, "off limits").await;
        }
        project.fails("read_file", json!({ "path": hard }), "off limits").await;
        project.fails("grep", json!({"path": hard, "pattern": "."}), "off limits").await;
    }
    link(&project, "folder", "state");
    every_tool_refuses(&project, "folder/runs.db", "off limits").await;
    no_search_finds(&project, "SECRET").await;
    let names = project.ok("glob_files", json!({"pattern": "*", "include_ignored": true})).await;
    assert!(names.lines().all(|name| name.starts_with("hard")), "{names}");
    project.fails("read_file", json!({"path": "env"}), "`ls` and `glob_files` show what does").await;

    for harmless in [".env.example", ".env.local.sample", ".environment", "state/other.db"] {
        project.write(harmless, "text");
        assert_eq!(project.read(harmless).await, "text");
    }
}

#[tokio::test]
async fn credentials_are_known_by_name_by_folder_and_by_content() {
    let project = Project::new();
    for path in [".netrc", "sub/.npmrc", ".aws/config", ".ssh/deploy", "prod.tfvars"] {
        project.write(path, "SECRET");
        every_tool_refuses(&project, path, "off limits").await;
    }
    let key = format!("{}-----BEGIN PRIVATE KEY-----\n{}\n", "a\n".repeat(9000), "SECRET".repeat(10));
    project.write("notes.md", key);
    project.fails("read_file", json!({ "path": "notes.md", "start_line": 9002 }), "off limits").await;
    no_search_finds(&project, "SECRET").await;
    project.write("credentials/client.go", "text");
    assert_eq!(project.read("credentials/client.go").await, "text");
}

#[tokio::test]
async fn hooks_and_includes_outside_the_git_folder_are_not_written() {
    let project = Project::new();
    project.write(".git/config", "[core]\n\thooksPath = .husky/_\n[include] path = ../shared.cfg\n");
    project.write(".git/hooks/pre-push.sample", "");
    link(&project, ".git/hooks/pre-push", "../../push.sh");
    for path in [".husky/_/pre-commit", ".husky/pre-commit", "shared.cfg", "push.sh"] {
        project.fails("file_write", json!({ "path": path, "content": "x" }), "protected").await;
    }
}

#[tokio::test]
async fn what_a_secret_links_to_is_secret() {
    let project = Project::new();
    project.write("keys.txt", "SECRET");
    project.write("disk/real.db-wal", "SECRET");
    project.write("state/runs.db.locks/1", "SECRET");
    link(&project, ".env", "keys.txt");
    link(&project, "state/runs.db", "../disk/real.db");
    every_tool_refuses(&project, "keys.txt", "off limits").await;
    no_search_finds(&project, "SECRET").await;
}

#[tokio::test]
async fn a_hard_link_to_a_secret_outside_is_refused() {
    let project = Project::allowing(&["docs"]);
    for (secret, name) in [(".env", "docs/a"), ("state/runs.db", "docs/b"), (".convoke/loom.db", "docs/c")] {
        project.write(secret, "SECRET");
        fs::hard_link(project.base.join(secret), project.base.join(name)).unwrap();
    }
    no_search_finds(&project, "SECRET").await;
}

#[tokio::test]
async fn a_pipe_hangs_nothing() {
    let project = Project::new();
    project.write("a", "text");
    let pipes = [project.base.join("pipe"), project.base.join(".gitignore")];
    assert!(Command::new("mkfifo").args(pipes).status().unwrap().success());
    project.fails("read_file", json!({"path": "pipe"}), "only regular files").await;
    project.fails("grep", json!({"path": "pipe", "pattern": "."}), "only regular files").await;
    project.fails("ls", json!({"path": "pipe/a"}), "can't read").await;
    assert_eq!(project.ok("grep", json!({"pattern": "."})).await, "a:1:text\n");
}

#[tokio::test]
async fn a_name_stays_on_its_line() {
    let project = Project::new();
    project.write("a\nb", "");
    assert_eq!(project.ok("ls", json!({})).await, "a\\nb\n");
}

#[tokio::test]
async fn with_nothing_allowed_nothing_is_shown() {
    let project = Project::allowing(&[]);
    project.write("a", "text");
    every_tool_refuses(&project, "a", "which are: none").await;
    project.fails("ls", json!({}), "which are: none").await;
    let error = Workspace::new(&project.base, &["missing".into()], &[]).unwrap_err().to_string();
    assert!(error.contains("missing") && error.contains("allowed_directories"), "{error}");
}
