use serde_json::json;

use crate::project::Project;

#[tokio::test]
async fn a_small_file_comes_back_exactly() {
    let project = Project::new();
    for text in ["", "hello", "one\r\ntwo\r\n", "\u{feff}é\n\n"] {
        project.write("a.txt", text);
        assert_eq!(project.read("a.txt").await, text);
    }
}

#[tokio::test]
async fn ranges_and_patterns_pick_lines() {
    let project = Project::new();
    project.write("a", "one\r\ntwo\r\nthree\r\nfour\r\nfive");
    for (mut arguments, expected) in [
        (json!({"start_line": 2, "end_line": 3}), "two\r\nthree\r\n"),
        (json!({"start_line": 5, "end_line": u64::MAX}), "five"),
        (json!({"end_line": 1}), "one\r\n"),
        (json!({"pattern": "^three$", "context": 1}), "2-two\n3:three\n4-four\n"),
        (json!({"pattern": "e", "context": 0, "start_line": 2, "end_line": 4}), "3:three\n"),
        (json!({"pattern": "six"}), "[No line matches.]"),
    ] {
        arguments["path"] = "a".into();
        assert_eq!(project.ok("read_file", arguments).await, expected);
    }
}

#[tokio::test]
async fn following_the_notes_reads_everything_once() {
    let project = Project::new();
    let lines: String = (1..=20_000).map(|number| format!("line {number}\n")).collect();
    let text = format!("{lines}a{}\nend", "語".repeat(50_000));
    project.write("a", &text);
    let pages = project.pages("read_file", json!({"path": "a"})).await;
    assert!(pages.len() > 5 && pages.concat() == text);

    let pages = project.pages("read_file", json!({"path": "a", "pattern": "0$", "context": 0})).await;
    let expected: String = (1..=2000).map(|n| format!("{n}0:line {n}0\n")).collect();
    assert!(pages.len() > 1 && pages.concat() == expected);
}

#[tokio::test]
async fn a_huge_file_is_read_in_parts() {
    let project = Project::new();
    project.write("log", format!("first\n{}\nlast\n", "x".repeat(17 << 20)));
    project.fails("read_file", json!({"path": "log"}), "give `start_line`").await;
    assert_eq!(project.ok("read_file", json!({"path": "log", "start_line": 3})).await, "last\n");
    project.fails("grep", json!({"path": "log", "pattern": "last"}), "too long to search").await;
    assert!(project.ok("grep", json!({"pattern": "last"})).await.contains("could not be read: 1"));
}

#[tokio::test]
async fn bytes_that_are_not_utf8_are_marked() {
    let project = Project::new();
    project.write("a", b"caf\xe9!");
    assert_eq!(project.read("a").await, "caf?!\n[Bytes that are not UTF-8 are shown as ?.]");
}

#[tokio::test]
async fn mistakes_are_explained() {
    let project = Project::new();
    project.write("notes.txt", "one\ntwo\n");
    project.write("image", b"\x7fELF\0\0");
    for (arguments, expected) in [
        (json!({"path": "note.txt"}), "did you mean `notes.txt`?"),
        (json!({"path": "no/such"}), "does not exist"),
        (json!({"path": "."}), "is a directory"),
        (json!({"path": "image"}), "binary"),
        (json!({"path": "a\0b"}), "can't read"),
        (json!({"path": "a/".repeat(5000)}), "too long"),
        (json!({"file": "notes.txt"}), "takes `path`"),
        (json!({"path": "notes.txt", "limit": 1}), "limit"),
        (json!({"path": "notes.txt", "start_line": 0}), "start_line"),
        (json!({"path": "notes.txt", "start_line": u64::MAX}), "past its last line, 2"),
        (json!({"path": "notes.txt", "start_line": 2, "end_line": 1}), "is before"),
        (json!({"path": "notes.txt", "skip_bytes": u64::MAX}), "only 4 bytes"),
        (json!({"path": "notes.txt", "pattern": "f("}), "put \\ before it"),
        (json!({"path": "notes.txt", "pattern": "o", "context": u64::MAX}), "maximum of 50"),
    ] {
        project.fails("read_file", arguments, expected).await;
    }
}

#[tokio::test]
async fn a_name_is_found_however_its_accents_and_spaces_are_stored() {
    let project = Project::new();
    project.write("Ma\u{308}rz/Re\u{301}sume\u{301}.txt", "separate marks");
    project.write("Shot 9.41\u{202f}AM.txt", "narrow space");
    assert_eq!(project.read("März/Résumé.txt").await, "separate marks");
    assert_eq!(project.read("Shot 9.41 AM.txt").await, "narrow space");
    assert!(project.ok("glob_files", json!({"pattern": "Résumé.*"})).await.contains("Re\u{301}sume"));
    project.ok("file_write", json!({"path": "März/new.txt", "content": "beside it"})).await;
    assert_eq!(project.on_disk("Ma\u{308}rz/new.txt"), "beside it");
}
