//! Work that waits for a person, from the command line.

use convoke_testkit::{MockProvider, Project, agent, call, refuse, say};
use serde_json::{Value, json};

use super::{BATCH, command, convoke, count_with_status, edit_config};

fn waiting(project: &Project) -> Vec<String> {
    let listed = convoke(project, "approvals --json", 0).json();
    Vec::from_iter(
        listed["approvals"].as_array().unwrap().iter().map(|one| one["run_id"].as_str().unwrap().to_owned()),
    )
}

fn echoing(rows: usize) -> (MockProvider, Project) {
    let mock = MockProvider::start(|request| match request.results().first() {
        None if request.intent() == "task-0" => say("at once"),
        None => call("echo", json!({ "message": request.intent() })),
        Some(told) => say(*told),
    });
    let project =
        Project::new(&mock, &agent("worker", "enable_tools = ['echo']\nrequire_approval = ['echo']", ""));
    project.intents(rows);
    (mock, project)
}

#[test]
fn more_rows_wait_than_a_batch_has_slots_and_each_gets_its_own_answer() {
    let (mock, project) = echoing(9);
    convoke(&project, &format!("{BATCH} --concurrency 2"), 1).says(&["8 waiting", "--all", "and more"]);
    let rows = project.rows();
    assert_eq!((&rows[1]["status"], &rows[1]["waiting"]["on"]), (&json!("running"), &json!("approval")));
    let id = |row: usize| rows[row]["run_id"].as_str().unwrap();
    let batch = id(1).split('-').next().unwrap();
    convoke(&project, &format!("approve {batch}"), 2).says(&["several", "--all"]);
    convoke(&project, &format!("deny {} --reason wrong-customer", id(1)), 0);
    convoke(&project, &format!("cancel {}", id(2)), 0);
    convoke(&project, &format!("approve {batch} --all"), 0).says(&["6 calls"]);

    convoke(&project, BATCH, 1);
    let rows = project.rows();
    assert!(rows[1]["result"].as_str().unwrap().contains("wrong-customer"));
    assert_eq!((&rows[2]["reason"], &rows[8]["result"]), (&json!("cancelled"), &json!("task-8")));
    assert_eq!((count_with_status(&project, "terminated"), mock.count()), (8, 16));
    let exported: Value =
        serde_json::from_str(&convoke(&project, &format!("export {}", id(8)), 0).out).unwrap();
    assert!(exported["turns"][0]["observation"][0]["decided_by"].as_str().unwrap().starts_with("user "));
}

#[test]
fn a_row_that_leaves_the_input_takes_its_question_with_it() {
    let (_mock, project) = echoing(3);
    convoke(&project, BATCH, 1);
    project.intents(2);
    convoke(&project, BATCH, 1);
    assert_eq!(waiting(&project).len(), 1);
}

#[test]
fn an_edit_and_evals_variables_outlast_the_process() {
    let mock = MockProvider::start(|request| match request.results()[..] {
        [] => call("eval", json!({ "code": "let lucky = Math.random(); lucky" })),
        [_] => call("read_file", json!({ "path": "a.txt" })),
        [_, _] => call("file_write", json!({ "path": "a.txt", "content": "new" })),
        [_, _, _] => call("eval", json!({ "code": "lucky" })),
        [first, .., last] => say((first == last).to_string()),
    });
    let tools = "enable_tools = ['eval', 'read_file', 'file_write']\nrequire_approval = ['file_write']";
    let project = Project::new(&mock, &agent("worker", tools, ""));
    project.write("a.txt", "old");
    convoke(&project, "run go", 1).says(&["wants to call `file_write`", "convoke approve"]);
    convoke(&project, &format!("approve {}", waiting(&project)[0]), 0);
    assert_eq!(
        (&convoke(&project, "resume --json", 0).json()["result"], project.read("a.txt")),
        (&json!("true"), "new".into())
    );
}

#[test]
fn a_parent_that_wakes_pays_for_no_child_again_and_hears_of_one_that_was_cancelled() {
    let mock = MockProvider::start(|request| match (request.intent(), request.results().first()) {
        (_, Some(told)) => say(*told),
        ("go", _) => call("call_agent_batch", json!({ "tasks": ["bad", "one", "two"] })),
        ("bad", _) => refuse(400, "no"),
        (intent, _) => call("echo", json!({ "message": intent })),
    });
    let lead = agent(
        "lead",
        "enable_tools = ['call_agent_batch', 'echo']\nrequire_approval = ['echo']",
        "max_concurrent_children = 1",
    );
    let project = Project::new(&mock, &lead);
    convoke(&project, "run go", 1);
    let ([one, two], before) = (<[String; 2]>::try_from(waiting(&project)).unwrap(), mock.count());
    convoke(&project, &format!("approve {one}"), 0);
    convoke(&project, "resume", 1);
    convoke(&project, &format!("cancel {two}"), 0);
    let outcomes = convoke(&project, "resume", 0).json();
    let statuses =
        Vec::from_iter(outcomes.as_array().unwrap().iter().map(|outcome| outcome["status"].clone()));
    assert_eq!(statuses, ["failed", "terminated", "truncated"]);
    assert_eq!(mock.count() - before, 2);
}

#[test]
fn a_conversation_that_goes_on_withdraws_what_its_last_run_waited_for() {
    let (mock, project) = echoing(0);
    convoke(&project, "run first --conversation talk", 1);
    let first = waiting(&project);
    convoke(&project, "run second --conversation talk", 0).says(&["was waiting, and is cancelled"]);
    assert!(mock.requests().last().unwrap().contains("was not run"));
    assert_eq!(convoke(&project, &format!("show {} --json", first[0]), 0).json()["reason"], "cancelled");
    assert_eq!(waiting(&project), [""; 0]);
}

#[test]
fn a_bare_resume_takes_the_run_that_has_its_answer_and_never_a_cancelled_one() {
    let (_mock, project) = echoing(0);
    let [older, newer] = ["older", "newer"].map(|intent| {
        convoke(&project, &format!("run {intent} --json"), 1).json()["run_id"].as_str().unwrap().to_owned()
    });
    convoke(&project, &format!("approve {older}"), 0);
    assert_eq!(convoke(&project, "resume --json", 0).json()["result"], "older");
    convoke(&project, &format!("cancel {newer}"), 0);
    command(&project, "resume").output().unwrap();
    assert_eq!(waiting(&project), [""; 0]);
}

#[test]
fn a_call_that_was_asked_about_waits_for_its_decision_whatever_the_config_becomes() {
    let guard = "\nrequire_approval = ['echo']";
    for removed in [guard.to_owned(), format!("enable_tools = ['echo']{guard}")] {
        let (_mock, project) = echoing(0);
        convoke(&project, "run task-1", 1);
        edit_config(&project, &removed, "");
        convoke(&project, "resume --yes", 1);
        convoke(&project, &format!("deny {} --reason wrong-customer", waiting(&project)[0]), 0);
        assert!(convoke(&project, "resume --yes", 0).out.contains("wrong-customer"));
        assert!(waiting(&project).is_empty());
    }
}

#[test]
fn a_row_that_is_kept_through_a_change_gets_the_decision_on_its_call() {
    let (_mock, project) = echoing(2);
    convoke(&project, BATCH, 1);
    convoke(&project, &format!("deny {} --reason wrong-customer", waiting(&project)[0]), 0);
    edit_config(&project, "SYSTEM-worker", "SYSTEM-changed");
    convoke(&project, &format!("{BATCH} --keep"), 0);
    assert!(project.rows()[1]["result"].as_str().unwrap().contains("wrong-customer"));
}

/// A lead that waits an hour for a `worker`, whose call needs approval.
fn patient_lead() -> (MockProvider, Project) {
    let mock = MockProvider::start(|request| match (request.intent(), &request.results()[..]) {
        ("child", []) => call("echo", json!({ "message": "x" })),
        (_, []) => call("spawn_agent", json!({ "name": "a", "agent": "worker", "intent": "child" })),
        ("go", [_]) => call("wait_agent", json!({ "timeout": 3600 })),
        (_, [.., last]) => say(*last),
    });
    let agents = agent("lead", "enable_tools = ['spawn_agent', 'wait_agent']\ndelegates = ['worker']", "")
        + &agent("worker", "enable_tools = ['echo']\nrequire_approval = ['echo']", "");
    let project = Project::new(&mock, &agents);
    convoke(&project, "run go --agent lead", 1).says(&["convoke approve"]);
    (mock, project)
}

#[test]
fn a_long_wait_for_a_child_that_needs_a_person_parks() {
    let (_mock, project) = patient_lead();
    convoke(&project, &format!("approve {}", waiting(&project)[0]), 0);
    assert!(convoke(&project, "resume", 0).out.contains("terminated"));
}

#[test]
fn a_child_whose_agent_has_gone_leaves_no_call_waiting() {
    let (_mock, project) = patient_lead();
    edit_config(&project, "delegates = ['worker']", "delegates = []");
    convoke(&project, "resume --yes", 1);
    assert!(waiting(&project).is_empty());
}
