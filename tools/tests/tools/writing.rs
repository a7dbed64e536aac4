//! `file_write` and `file_edit`, and the guards that all editing tools share.

use std::{fs, sync::Arc};

use convoke_tools::{Launcher, Registry, ToolContext, Workspace};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::project::{Project, context};

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_string": old, "new_string": new})
}

fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

#[tokio::test]
async fn a_file_is_overwritten_only_by_an_entity_that_knows_its_text() {
    let project = Project::new();
    project.write("a.txt", "one\n");
    project.fails("file_write", write("a.txt", "x"), "have not read").await;
    project.fails("file_edit", edit("a.txt", "one", "x"), "have not read").await;
    project.read("./a.txt").await;
    project.ok("file_edit", edit("a.txt", "one", "two")).await;
    project.ok("file_edit", edit("a.txt", "two", "six")).await;
    let tool = project.tools.get("file_write").unwrap();
    assert!(tool.run(write("a.txt", "x"), &context()).await.is_err());
    project.write("a.txt", "ten\n");
    project.fails("file_write", write("a.txt", "x"), "changed since").await;
    assert_eq!(project.on_disk("a.txt"), "ten\n");
    tool.run(write("a.txt", "direct\n"), &ToolContext::direct()).await.unwrap();
    assert_eq!(project.on_disk("a.txt"), "direct\n");
    assert_eq!(fs::read_dir(&project.base).unwrap().count(), 1);
}

#[tokio::test]
async fn a_file_is_overwritten_only_once_all_of_it_has_been_seen() {
    let project = Project::new();
    project.write("big", "a line\n".repeat(20_000));
    project.read("big").await;
    project.ok("read_file", json!({"path": "big", "start_line": 15_000})).await;
    project.fails("file_write", write("big", "x"), "only part").await;
    project.pages("read_file", json!({"path": "big"})).await;
    project.ok("file_write", write("big", "one\ntwo\n")).await;
    project.ok("file_edit", edit("big", "two", "six")).await;
    project.ok("file_write", write("big", "one\n")).await;

    project.write("big", "one\na sibling's line\n");
    for part in [json!({"path": "big", "end_line": 1}), json!({"path": "big", "pattern": "one"})] {
        project.ok("read_file", part).await;
        project.fails("file_write", write("big", "x"), "only part").await;
    }
    project.ok("file_edit", edit("big", "one", "ten")).await;
    project.fails("file_write", write("big", "x"), "only part").await;
    assert_eq!(project.on_disk("big"), "ten\na sibling's line\n");
}

#[tokio::test]
async fn a_file_with_a_redacted_secret_is_not_overwritten() {
    let project = Project::new();
    project.write("a", "key = hunter2hunter2\n");
    let workspace = Workspace::new(&project.base, &[".".into()], &[]).unwrap();
    let workspace = workspace.with_redactor(convoke_domain::Redactor::new(["hunter2hunter2"]));
    let (tools, caller) =
        (Registry::builtin(workspace, &Launcher::new(&project.base, Vec::new())), context());
    tools.get("read_file").unwrap().run(json!({"path": "a"}), &caller).await.unwrap();
    let error =
        tools.get("file_write").unwrap().run(write("a", "key = [redacted]\n"), &caller).await.unwrap_err();
    assert!(error.to_string().contains("holds a secret"), "{error}");
}

#[tokio::test]
async fn no_write_adds_the_mark_of_a_redaction() {
    let project = Project::new();
    project.write("a", "[redacted] one");
    project.fails("file_write", write("copy", "key = [redacted]"), "stands for a secret").await;
    project.read("a").await;
    project.fails("file_edit", edit("a", "one", "[redacted]"), "stands for a secret").await;
    project.ok("file_edit", edit("a", "one", "two")).await;
    assert_eq!(project.on_disk("a"), "[redacted] two");
}

#[tokio::test]
async fn line_ends_and_the_byte_order_mark_are_kept() {
    let project = Project::new();
    for (before, tool, arguments, after) in [
        ("a\r\nb\r\nc", "file_edit", edit("f", "a\nb", "a\nx\ny"), "a\r\nx\r\ny\r\nc"),
        ("a\r\nb\r\n", "file_edit", edit("f", "a\r\nb", "x\r\ny"), "x\r\ny\r\n"),
        ("\u{feff}a\n", "file_edit", edit("f", "a", "é"), "\u{feff}é\n"),
        ("a\nb\r\nc\nd\r\ne\n", "file_edit", edit("f", "b", "x"), "a\nx\r\nc\nd\r\ne\n"),
        ("a\nb\r\nc\n", "file_write", write("f", "new\na\nb\nc"), "new\na\nb\r\nc"),
        ("\u{feff}a\r\n", "file_write", write("f", "x\ny\n"), "\u{feff}x\r\ny\r\n"),
        ("\u{feff}a\r\n", "file_write", write("f", "\u{feff}x\r\n"), "\u{feff}x\r\n"),
        ("", "file_write", write("f", "x\r\ny\n"), "x\r\ny\n"),
    ] {
        project.write("f", before);
        project.read("f").await;
        project.ok(tool, arguments).await;
        assert_eq!(project.on_disk("f"), after);
    }
}

#[tokio::test]
async fn a_failed_edit_says_how_to_mend_it() {
    let project = Project::new();
    let text = "aaa\n\tlet x = 1;\nb\nb\n";
    project.write("f.txt", text);
    project.read("f.txt").await;
    for (old, expected) in [
        ("", "is empty"),
        ("b\n", "lines 3, 4"),
        ("aa", "more than once"),
        ("  let x = 1;", "white space from the text at line 2:\n\tlet x = 1;"),
        ("let x = 1;\nc", "begins like the text at line 2"),
        ("absent", "Read the file again"),
    ] {
        project.fails("file_edit", edit("f.txt", old, "x"), expected).await;
    }
    project.fails("file_edit", edit("g.txt", "a", "b"), "did you mean `f.txt`").await;
    project.fails("file_edit", edit("f.txt", "aaa", "\0"), "NUL").await;
    let mut all =
        json!({"path": "f.txt", "old_string": "b", "new_string": "b".repeat(5 << 20), "replace_all": true});
    project.fails("file_edit", all.clone(), "8 MiB").await;
    assert_eq!(project.on_disk("f.txt"), text);
    all["new_string"] = "bb".into();
    project.ok("file_edit", all).await;
    assert_eq!(project.on_disk("f.txt"), "aaa\n\tlet x = 1;\nbb\nbb\n");

    project.write("latin", b"caf\xe9");
    project.write("binary", b"a\0");
    for (path, expected) in
        [("latin", "not UTF-8"), ("binary", "binary"), (".", "directory"), ("new/", "directory")]
    {
        project.fails("file_write", write(path, "x"), expected).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_entities_lose_no_edit_and_report_in_order() {
    let project = Project::new();
    project.write("list", "end\n");
    let changes = Arc::new(Mutex::new(Vec::new()));
    let mut entities = tokio::task::JoinSet::new();
    for number in 0..12 {
        let tools = Registry::builtin(
            Workspace::new(&project.base, &[".".into()], &[]).unwrap(),
            &Launcher::new(&project.base, Vec::new()),
        );
        let changes = Arc::clone(&changes);
        let caller = context().tracking(move |change| changes.lock().push(change));
        entities.spawn(async move {
            loop {
                tools.get("read_file").unwrap().run(json!({"path": "list"}), &caller).await.unwrap();
                let arguments = edit("list", "end", &format!("{number}\nend"));
                match tools.get("file_edit").unwrap().run(arguments, &caller).await {
                    Ok(_) => return,
                    Err(error) => assert!(error.to_string().contains("changed since"), "{error}"),
                }
            }
        });
    }
    entities.join_all().await;
    assert_eq!(project.on_disk("list").lines().count(), 13);
    let changes = changes.lock();
    assert_eq!(changes.len(), 12);
    assert!(changes.windows(2).all(|pair| pair[0].after == pair[1].before));
}

#[tokio::test]
async fn a_new_file_goes_where_it_was_meant_to() {
    let project = Project::allowing(&["docs"]);
    project.write("src/a.rs", "");
    project.fails("file_write", write("src/b.rs", "x"), "outside").await;
    assert!(
        project.ok("file_write", write("deep/er/a.md", "x")).await.contains("`docs/deep/er/a.md`: created")
    );
    assert_eq!(project.on_disk("docs/deep/er/a.md"), "x");
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[tokio::test]
    async fn permissions_and_links_are_kept() {
        let project = Project::new();
        let script = project.base.join("run.sh");
        project.write("run.sh", "a");
        symlink("run.sh", project.base.join("link")).unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
        project.read("run.sh").await;
        project.ok("file_write", write("link", "b")).await;
        assert_eq!(project.on_disk("run.sh"), "b");
        assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);
        fs::set_permissions(&script, fs::Permissions::from_mode(0o444)).unwrap();
        project.fails("file_write", write("run.sh", "c"), "read-only").await;
    }

    #[tokio::test]
    async fn nothing_is_written_outside_or_to_what_is_protected() {
        let project = Project::new();
        let outer = project.base.parent().unwrap();
        project.write(".git/config", "");
        project.write("module/.git", "gitdir: store\n");
        for (link, target) in [
            ("up", ".."),
            ("dangling", "../new"),
            ("repo", ".git"),
            (".env", "keys"),
            ("sub/convoke.toml", "real.toml"),
        ] {
            fs::create_dir_all(project.base.join(link).parent().unwrap()).unwrap();
            symlink(target, project.base.join(link)).unwrap();
        }
        let workspace = Workspace::new(&project.base, &[".".into()], &["runs.db".into()]).unwrap();
        let tools =
            Registry::builtin(workspace.protecting(["team.toml"]), &Launcher::new(&project.base, Vec::new()));
        let absolute = outer.join("new");
        let outside = ["../new", "up/new", "dangling", "up/a/b", absolute.to_str().unwrap()];
        let secret = [".env", "a/.env.local", "runs.db", "runs.db-wal", ".convoke/loom.db"];
        let git = [".git/config", "a/.GIT/hooks/x", "repo/hooks/x", "module/.git", "module/store/config"];
        let config = ["convoke.toml", "a/Convoke.toml", "sub/real.toml", "team.toml", "keys"];
        for (paths, expected) in
            [(outside, "outside"), (secret, "off limits"), (git, "protected"), (config, "protected")]
        {
            for path in paths {
                let outcome =
                    tools.get("file_write").unwrap().run(write(path, "x"), &ToolContext::direct()).await;
                assert!(outcome.expect_err(path).to_string().contains(expected), "{path}");
            }
        }
        project.fails("file_write", write("a/../../new", "x"), "without `..`").await;
        assert_eq!(fs::read_dir(outer).unwrap().count(), 1);
        assert!(!project.base.join("a").exists());

        project.write("../kept", "old");
        fs::hard_link(outer.join("kept"), project.base.join("hard")).unwrap();
        project.read("hard").await;
        project.ok("file_write", write("hard", "new")).await;
        assert_eq!(project.on_disk("../kept"), "old");
    }
}
