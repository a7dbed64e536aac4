//! Every released format of the loom opens whole, and its work goes on.

use convoke_testkit::{MockProvider, Project, call, say};
use serde_json::{Value, json};

use super::{Printed, command, edit_config, finish};

/// Each holds the same work: a tree with a reward, its fork, a conversation, a batch with a failed
/// row, and a tree that was killed before its last turn.
const FIXTURES: [&str; convoke_loom::FORMAT_VERSION as usize] =
    [include_str!("../../fixtures/loom-1.sql"), include_str!("../../fixtures/loom-2.sql")];

/// The server that the fixtures' work went to. It does not exist, so the mock answers for it as a proxy.
const SERVER: &str = "http://model.invalid/v1";

#[track_caller]
fn convoke(project: &Project, arguments: &str, status: i32) -> Printed {
    finish(command(project, arguments).env("HTTP_PROXY", project.read("proxy")).spawn().unwrap(), status)
}

fn each_fixture(check: impl Fn(&MockProvider, &Project)) {
    for fixture in FIXTURES {
        let mock = MockProvider::start(|request| match request.contains("SYSTEM-lead") {
            true => call("js", json!({ "code": "done(answers)" })),
            false => say("new"),
        });
        let agents = include_str!("../../fixtures/agents.toml");
        let project = Project::at(SERVER, agents, "", "price = { input = 1, output = 2 }");
        project.write("proxy", mock.root());
        let loom = rusqlite::Connection::open(project.write(".convoke/loom.db", "")).unwrap();
        loom.execute_batch(fixture).unwrap();
        drop(loom);
        check(&mock, &project);
    }
}

#[test]
fn its_runs_can_be_listed_and_exported() {
    each_fixture(|_, project| {
        let runs = convoke(project, "runs --json", 0).json();
        let [.., fork, tree] = &runs.as_array().unwrap()[..] else { panic!("too few runs: {runs}") };
        assert_eq!(runs.as_array().unwrap().len(), 6);
        assert_eq!([&fork["result"], &tree["result"]], [&json!(["re: a", "re: b"]); 2]);
        assert_eq!(tree["usage"]["output_tokens"], 30);
        assert_eq!((&tree["model"], &tree["descendants"]["terminated"]), (&json!("m"), &json!(2)));
        let exported = convoke(project, &format!("export {}", tree["run_id"].as_str().unwrap()), 0).out;
        let threads: Vec<Value> = exported.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!((threads.len(), &threads[0]["turns"][1]["reward"]), (3, &json!(0.5)));
    });
}

#[test]
fn its_unfinished_work_goes_on_without_paying_twice() {
    each_fixture(|mock, project| {
        project.write("interrupted.txt", "written\nand edited\n");
        let resumed = convoke(project, "resume --json", 0).json();
        assert_eq!(resumed["result"], json!(["re: a", "re: b"]));
        assert!(resumed["diff"].as_str().unwrap().contains("+written"));
        assert_eq!(project.read("interrupted.txt"), "written\nand edited\n");

        convoke(project, "run third --agent worker --conversation talk", 0);
        assert_eq!(mock.requests()[1].said("user"), ["first", "second", "third"]);

        project.write("in.txt", "one\nbad\none\n");
        convoke(project, "batch in.txt --agent worker --name rows --output out.jsonl", 0);
        let results: Vec<Value> = project.rows().iter().map(|row| row["result"].clone()).collect();
        assert_eq!((results, mock.count()), (vec![json!("re: one"), json!("new"), json!("re: one")], 3));

        edit_config(project, "/v1", "/v2");
        let plan = convoke(project, "batch in.txt --agent worker --name rows --dry-run", 0).out;
        assert!(plan.contains("3 finished rows will be paid for again"), "{plan}");
    });
}
