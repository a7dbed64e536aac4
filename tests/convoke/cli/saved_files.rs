//! Folders as input, and settings as editors and shells save them.

use super::*;

#[test]
fn a_batch_over_its_own_folder_reads_neither_its_loom_nor_its_results() {
    let (mock, project) = scene(0, echo);
    std::fs::remove_file(project.path().join("in.jsonl")).unwrap();
    project.write("src/a.rs", "fn a() {}");
    for folder in [".", "./src/.."] {
        convoke(&project, &format!("batch {folder} -t {{{{path}}}} --loom work.db --output out.jsonl"), 0);
        let paths: Vec<Value> = project.rows().iter().map(|row| row["input"]["path"].clone()).collect();
        assert_eq!((paths, mock.count()), (vec![json!("convoke.toml"), json!("src/a.rs")], 2));
    }
    convoke(&project, "batch src -t {{path}} --output src/a.rs", 2).says(&["input"]);
    convoke(&project, "batch src/a.rs src/b.rs", 2).says(&["quotes around a glob"]);
}

#[test]
fn settings_and_context_may_be_saved_as_windows_does() {
    fn marked(text: &str) -> String {
        format!("\u{feff}{text}").replace('\n', "\r\n")
    }

    let forms: [fn(&str) -> Vec<u8>; 3] = [
        |text| marked(text).into(),
        |text| marked(text).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.replace('\n', "\r").into(),
    ];
    for saved in forms {
        let mock = MockProvider::start(|_| say("{}"));
        let settings = "context = ['notes.md']\noutput_schema = 'schema.json'";
        let project = Project::new(&mock, &agent("worker", settings, ""));
        project.write("convoke.toml", saved(&project.read("convoke.toml")));
        project.write("notes.md", saved("Café\nopens at nine\n"));
        project.write("schema.json", saved("{\n\"type\": \"object\"\n}\n"));
        project.write(".env", saved("# clé\nCONVOKE_LOOM=named.db\n"));
        convoke(&project, "run go", 0);
        assert!(mock.requests()[0].said("system").concat().contains(">\nCafé\nopens at nine\n<"));
        assert!(project.path().join("named.db").exists());
    }
}

#[test]
fn settings_and_context_in_another_encoding_are_refused_with_their_line() {
    let mock = MockProvider::start(|_| say("ok"));
    let project = Project::new(&mock, &agent("worker", "context = ['notes.md']", ""));
    project.write("notes.md", b"Open\nCaf\xe9\n");
    convoke(&project, "run go", 2).says(&["notes.md", "line 2", "UTF-8"]);
    project.write(".env", b"A=1\nB=2\n# cl\xe9\n");
    convoke(&project, "run go", 2).says(&[".env", "line 3", "UTF-8"]);
}

#[test]
fn skipped_rows_keep_their_place_and_cost_nothing() {
    let (mock, project) = scene(0, echo);
    // More than a page of them, at the start, in the middle and at the end.
    let gap = "\"\"\n".repeat(1100);
    project.write("in.csv", format!("text\n{gap}a\n{gap}b\n\"\"\n"));
    project.write("prompt.j2", "\u{feff}Say {{ text }}\r\n");
    for _ in 0..2 {
        convoke(&project, "batch in.csv --template-file prompt.j2 -o out.jsonl", 0)
            .says(&["2 of 2,203 rows done", "2,201 skipped"]);
    }
    let rows = project.rows();
    let asked: Vec<_> = rows
        .iter()
        .filter(|row| row["status"] != "skipped")
        .map(|row| json!([row["index"], row["line"]]))
        .collect();
    assert_eq!((rows.len(), asked, mock.count()), (2203, vec![json!([1100, 1102]), json!([2201, 2203])], 2));
    assert!(rows[2201]["result"].as_str().unwrap().ends_with("Say b") && rows[0]["run_id"].is_null());

    let listed = &convoke(&project, "runs --json", 0).json()[0];
    assert_eq!(
        json!([listed["status"], listed["skipped"], listed["pending"]]),
        json!(["terminated", 2201, 0])
    );
    let exported = convoke(&project, &format!("export {}", listed["batch_id"].as_str().unwrap()), 0);
    assert_eq!(exported.out.lines().count(), 2);
    convoke(&project, "resume", 0).says(&["no unfinished"]);
    convoke(&project, "batch in.csv --limit 5", 2).says(&["no row has anything to ask"]);
}

#[test]
fn the_output_replaces_no_file_that_the_job_reads() {
    let mock = MockProvider::start(|_| say("{}"));
    let settings = "context = ['notes.md', 'docs']\noutput_schema = 'schema.json'\nenable_tools = ['look']";
    let tool = "[tools.look]\ndescription = 'd'\ncommand = ['sh', '-c', 'sh look.sh --in=data.txt']\n";
    let project = Project::new(&mock, &(agent("worker", settings, "") + tool));
    let files =
        [".env", "notes.md", "docs/a.md", "schema.json", "look.sh", "data.txt", "prompt.txt", "in.txt"];
    let content = |name| if name == ".env" { "A=1" } else { "{}" };
    files.iter().for_each(|&name| drop(project.write(name, content(name))));
    std::os::unix::fs::symlink("look.sh", project.path().join("soft")).unwrap();
    std::fs::hard_link(project.path().join("notes.md"), project.path().join("hard")).unwrap();
    let batch = |output, status| {
        convoke(
            &project,
            &format!("batch in.txt --format text --template-file prompt.txt -o {output}"),
            status,
        )
    };
    for output in files.into_iter().chain([
        "soft",
        "hard",
        "convoke.toml",
        ".convoke/loom.db",
        ".convoke/loom.db-wal",
        ".convoke/loom.db-journal",
    ]) {
        batch(output, 2).says(&["write the results to another file"]);
    }
    assert!(files.iter().all(|&name| project.read(name) == content(name)) && mock.count() == 0);
    batch("docs/out.csv", 0);
    batch("docs/out.csv", 0);
    assert_eq!(mock.count(), 1);
}
