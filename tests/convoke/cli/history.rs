use super::*;

#[test]
fn a_run_is_listed_and_drawn_as_a_tree() {
    let (_mock, project) = team(echo);
    convoke(&project, "run first --agent worker", 0);
    let result = convoke(&project, "run second --agent lead --json", 0).json();
    let id = result["run_id"].as_str().unwrap();

    let listed = convoke(&project, "runs --json", 0).json();
    assert_eq!([&listed[0]["intent"], &listed[1]["intent"]], ["second", "first"]);
    assert!(result.as_object().unwrap().iter().all(|(field, value)| listed[0][field] == *value), "{listed}");
    assert!(convoke(&project, "runs", 0).out.lines().nth(1).unwrap().starts_with(id));

    let drawn = convoke(&project, &format!("show {id}"), 0).out;
    for part in ["✓ lead second", "├─ ✓ worker part-1", "└─ ✓ worker part-2", " done, ", "tokens", "merged"]
    {
        assert!(drawn.contains(part), "no {part:?} in:\n{drawn}");
    }
    let tree = convoke(&project, &format!("show {id} --json"), 0).json();
    assert_eq!(tree["children"][2]["result"], "re: part-2");
}

#[test]
fn a_batch_and_its_rows_are_shown() {
    let (_mock, project) = scene(3, echo);
    convoke(&project, BATCH, 0);
    let batch = &convoke(&project, "runs --json", 0).json()[0];
    assert_eq!((&batch["kind"], &batch["terminated"]), (&json!("batch"), &json!(3)));
    let show = |id: &Value| convoke(&project, &format!("show {}", id.as_str().unwrap()), 0).out;
    assert!(show(&batch["batch_id"]).contains("3 of 3 rows done"));
    assert!(show(&project.rows()[1]["run_id"]).contains("re: task-1"));
}

#[test]
fn looking_creates_no_loom() {
    let project = Project::empty();
    assert_eq!(convoke(&project, "runs --json", 0).json(), json!([]));
    convoke(&project, "show 01k8z3v6qe9c2m4t7w5xbyhdna", 2).says(&["no run"]);
    convoke(&project, "resume", 0).says(&["no unfinished"]);
    assert_eq!(project.path().read_dir().unwrap().count(), 0);
}
