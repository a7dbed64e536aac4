use serde_json::json;

use crate::project::Project;

fn tree(allowed: &[&str]) -> Project {
    let project = Project::allowing(allowed);
    project.write(".gitignore", "target/\n*.log\n");
    project.write("src/.gitignore", "!keep.log\n");
    project.write("src/deep/b.rs", "// before\nfn Needle() {}\n");
    project.write("image", b"needle\0");
    for path in ["a.rs", "src/a.rs", "src/keep.log", "src/deep/x.log", "target/x.log"] {
        project.write(path, "needle\n");
    }
    project
}

#[tokio::test]
async fn ls_lists_one_level_in_order() {
    let project = tree(&["."]);
    project.write(".git/HEAD", "");
    assert_eq!(project.ok("ls", json!({})).await, ".gitignore\na.rs\nimage\nsrc/\n");
    assert_eq!(project.ok("ls", json!({"path": "src/deep/"})).await, "src/deep/b.rs\n");
    assert_eq!(project.ok("ls", json!({"path": "target"})).await, "target/x.log\n");
    assert_eq!(project.ok("ls", json!({"path": "a.rs"})).await, "a.rs\n");
    assert!(project.ok("ls", json!({"include_ignored": true})).await.contains("target/\n"));
    assert!(project.ok("ls", json!({"offset": u64::MAX})).await.contains("the results end at 4"));
    project.fails("ls", json!({"path": "srcs"}), "did you mean `src`?").await;
}

#[tokio::test]
async fn globs_match_names_and_paths() {
    let project = tree(&["."]);
    for (arguments, expected) in [
        (json!({"pattern": "*.rs"}), "a.rs\nsrc/a.rs\nsrc/deep/b.rs\n"),
        (json!({"pattern": "./*.rs"}), "a.rs\n"),
        (json!({"pattern": "src/*.{rs,log}"}), "src/a.rs\nsrc/keep.log\n"),
        (json!({"pattern": "deep/*", "path": "src"}), "src/deep/b.rs\n"),
        (json!({"pattern": project.base.join("**/b.rs")}), "src/deep/b.rs\n"),
        (json!({"pattern": "x.log", "include_ignored": true}), "src/deep/x.log\ntarget/x.log\n"),
    ] {
        assert_eq!(project.ok("glob_files", arguments).await, expected);
    }
    assert!(project.ok("glob_files", json!({"pattern": "x.log"})).await.starts_with("[Nothing found"));
    for pattern in ["[", "../*", &format!("{}*{}", "{a,".repeat(250), "}".repeat(250))] {
        project.fails("glob_files", json!({ "pattern": pattern }), "bad glob").await;
    }
}

#[tokio::test]
async fn grep_finds_lines_in_text_files() {
    let project = tree(&["."]);
    for (arguments, expected) in [
        (json!({"pattern": "needle"}), "a.rs:1:needle\nsrc/a.rs:1:needle\nsrc/keep.log:1:needle\n"),
        (json!({"pattern": "needle", "glob": "*.log"}), "src/keep.log:1:needle\n"),
        (json!({"pattern": "needle", "path": "src/deep/x.log"}), "src/deep/x.log:1:needle\n"),
        (
            json!({"pattern": "needle", "path": "src/deep", "ignore_case": true, "context": 1}),
            "src/deep/b.rs-1-// before\nsrc/deep/b.rs:2:fn Needle() {}\n",
        ),
    ] {
        assert_eq!(project.ok("grep", arguments).await, expected);
    }
    project.fails("grep", json!({"pattern": "needle", "path": "image"}), "binary").await;
    for pattern in ["(", "(?<=a)b", "a\\nb", "(a{1000}){1000}"] {
        project.fails("grep", json!({ "pattern": pattern }), "bad pattern").await;
    }
}

#[tokio::test]
async fn a_long_line_is_shown_around_its_match() {
    let project = Project::new();
    project.write("min.js", format!("{0}needle{0}", "é".repeat(50_000)));
    let found = project.ok("grep", json!({"pattern": "needle"})).await;
    assert!(found.len() < 600 && found.contains("éneedleé") && found.contains("of 200006]"), "{found}");
}

#[tokio::test]
async fn following_the_notes_lists_everything_once() {
    let project = Project::new();
    let names: Vec<_> = (0..1200).map(|number| format!("{number:04}")).collect();
    names.iter().for_each(|name| project.write(name, "x"));
    for (tool, arguments, ending) in [
        ("ls", json!({}), "\n"),
        ("glob_files", json!({"pattern": "*"}), "\n"),
        ("grep", json!({"pattern": "x"}), ":1:x\n"),
    ] {
        let pages = project.pages(tool, arguments).await;
        assert!(pages.len() == 3 && pages.concat() == names.join(ending) + ending, "{tool}");
    }
}

#[tokio::test]
async fn a_directory_too_large_to_hold_at_once_is_still_in_order() {
    let project = Project::new();
    (0..32_770)
        .for_each(|number| drop(std::fs::File::create(project.base.join(format!("{number:05}"))).unwrap()));
    assert_eq!(project.ok("ls", json!({"offset": 32_766})).await, "32766\n32767\n32768\n32769\n");
}

#[tokio::test]
async fn a_tree_too_deep_says_so() {
    let project = Project::new();
    project.write(&format!("{}a", "d/".repeat(70)), "");
    assert!(project.ok("glob_files", json!({"pattern": "a"})).await.contains("could not be read: 1"));
}

#[tokio::test]
async fn relative_paths_work_when_the_base_is_not_allowed() {
    let project = tree(&["src/deep", "../data", "src"]);
    project.write("../data/rows.csv", "rows");
    let rows = project.base.with_file_name("data/rows.csv").display().to_string();
    for path in ["rows.csv", "../data/rows.csv", &rows] {
        assert_eq!(project.read(path).await, "rows");
    }
    assert_eq!(project.read("src/keep.log").await, project.read("keep.log").await);
    let expected = format!("{rows}\nsrc/.gitignore\nsrc/a.rs\nsrc/deep/b.rs\nsrc/keep.log\n");
    assert_eq!(project.ok("glob_files", json!({"pattern": "*"})).await, expected);
    assert_eq!(project.ok("glob_files", json!({"pattern": "*", "path": "."})).await, expected);
    project.fails("read_file", json!({"path": "image"}), "does not exist").await;
    project.fails("read_file", json!({"path": "src/../image"}), "does not exist").await;
    project.fails("read_file", json!({"path": project.base.join("image")}), "outside").await;
}

#[tokio::test]
async fn ls_gives_a_tree_to_the_depth_asked_for() {
    let project = Project::new();
    ["a/b/c/d.txt", "a/e.txt", "a/.env", "f.txt"].iter().for_each(|path| project.write(path, ""));
    assert_eq!(project.ok("ls", json!({"depth": 3})).await, "a/\n  b/\n    c/\n  e.txt\nf.txt\n");
    assert_eq!(project.ok("ls", json!({"path": "a/b", "depth": 9})).await, "a/b/c/\n  d.txt\n");
    project.fails("ls", json!({"depth": 0}), "bad arguments").await;

    let identified = convoke_tools::as_identified(project.tools.get("ls").unwrap().spec().clone());
    let arguments: Vec<_> = identified.parameters["properties"].as_object().unwrap().keys().collect();
    assert_eq!(arguments, ["path", "include_ignored", "offset"]);
}

#[tokio::test]
async fn utf_16_is_searched_and_read_unless_it_holds_a_key() {
    let project = Project::allowing(&["."]);
    let units = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16());
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n", "needle".repeat(12));
    project.write("big.log", Vec::from_iter(units("é\r\nneedle\r\n").into_iter().flat_map(u16::to_be_bytes)));
    project.write("little.csv", Vec::from_iter(units("é,needle\n").into_iter().flat_map(u16::to_le_bytes)));
    project.write("notes", Vec::from_iter(units(&key).into_iter().flat_map(u16::to_le_bytes)));
    assert_eq!(
        project.ok("grep", json!({"pattern": "needle"})).await,
        "big.log:2:needle\nlittle.csv:1:é,needle\n"
    );
    assert_eq!(project.ok("read_file", json!({"path": "little.csv"})).await, "é,needle\n");
    project.fails("read_file", json!({"path": "notes"}), "off limits").await;
}
