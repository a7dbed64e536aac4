use std::time::Duration;

use convoke_testkit::refuse;

use super::*;

#[test]
fn each_result_sits_beside_its_input_whatever_order_replies_come_in() {
    let (_mock, project) = scene(0, |request| {
        let number: u64 = request.intent().trim_start_matches("task-").parse().unwrap();
        echo(request).after(Duration::from_millis(40 - number))
    });
    project.write("in.csv", format!("n;note\n{}", (0..40).map(|n| format!("{n};x\n")).collect::<String>()));
    convoke(&project, "batch in.csv --template task-{{n}} --output out.jsonl", 0).says(&["40 of 40 rows"]);
    assert_all_answered(&project, 40);
    assert!(
        project.rows().iter().enumerate().all(|(n, row)| row["input"]["n"].as_str() == Some(&n.to_string()))
    );
}

#[test]
fn the_reading_flags_override_what_is_guessed() {
    let (_mock, project) = scene(0, echo);
    project.write("in.dat", b"a:b\nid:intent\n1:\xe4\xe0\n");
    let flags = "--format csv --delimiter : --header-line 2 --encoding windows-1251";
    assert_eq!(convoke(&project, &format!("batch in.dat {flags}"), 0).json()["result"], "re: да");
}

#[test]
fn a_rerun_pays_only_for_what_changed() {
    let (mock, project) = scene(10, echo);
    let calls = |arguments: &str| {
        let before = mock.count();
        let printed = convoke(&project, arguments, 0);
        (mock.count() - before, printed)
    };
    assert_eq!(calls(&format!("{BATCH} --limit 4")).0, 4);
    assert_eq!(calls("batch ./in.jsonl").0, 6);
    assert_eq!(calls(BATCH).0, 0);
    let (paid, printed) = calls(&format!("{BATCH} --system Other"));
    printed.says(&["10 finished rows will be paid for again", "system message"]);
    assert_eq!((paid, calls(&format!("{BATCH} --fresh")).0), (10, 10));

    project.write("copy.jsonl", project.read("in.jsonl"));
    assert_eq!((calls("batch in.jsonl --name n --fresh").0, calls("batch copy.jsonl --name n").0), (10, 0));
}

#[test]
fn stdin_is_known_by_its_content() {
    let (mock, project) =
        scene(0, |request| if request.intent() == "b" { refuse(400, "no") } else { echo(request) });
    fed(&project, "batch -", "a\nb\n", 1).says(&["run the same command again"]);
    convoke(&project, "resume", 2).says(&["run the same command again"]);
    assert_eq!(fed(&project, "batch -", "a\nb\n", 1).out.lines().count(), 2);
    assert_eq!(mock.count(), 3);
}

#[test]
fn failures_are_grouped_by_cause() {
    let (_mock, project) = scene(30, |request| match request.intent() {
        "task-0" => refuse(400, "unlucky"),
        intent => refuse(400, &format!("too long (request {intent})")),
    });
    let printed = convoke(&project, BATCH, 1);
    printed.says(&["30 failed", "29 × ", "index 1, 2, 3, …", "unlucky"]);
    assert_eq!(printed.err.matches("too long").count(), 1, "{}", printed.err);
}

#[test]
fn a_bad_key_is_one_message_and_leaves_the_rest_pending() {
    let (_mock, project) = scene(200, |_| refuse(401, "Incorrect API key"));
    let printed = convoke(&project, &format!("{BATCH} --concurrency 4"), 1);
    assert_eq!(
        printed.says(&["convoke resume"]).err.matches("Incorrect API key").count(),
        1,
        "{}",
        printed.err
    );
    assert_eq!(project.rows().len(), 200);
    assert!(count_with_status(&project, "pending") >= 190);
}

#[test]
fn a_dry_run_needs_no_key_and_leaves_nothing() {
    let mock = MockProvider::start(echo);
    let project = Project::with_settings(&mock, "", "api_key_env = 'ABSENT_KEY'", "");
    project.intents(5);
    let out = convoke(&project, &format!("{BATCH} --dry-run --price 1,2"), 0).out;
    assert!(
        out.contains("task-2") && !out.contains("task-3") && out.contains("5 rows") && out.contains('$'),
        "{out}"
    );
    assert_eq!((mock.count(), project.path().read_dir().unwrap().count()), (0, 2));
}

#[test]
fn a_batchs_own_output_is_no_part_of_its_context() {
    for context in ["['.']", "true"] {
        let mock = convoke_testkit::MockProvider::start(super::echo);
        let worker = convoke_testkit::agent("worker", &format!("context = {context}"), "");
        let project = convoke_testkit::Project::new(&mock, &worker);
        project.intents(3);
        super::convoke(&project, super::BATCH, 0);
        super::convoke(&project, super::BATCH, 0);
        assert_eq!(mock.count(), 3);
        project.write("notes.md", "new");
        super::convoke(&project, super::BATCH, 0).says(&["the context of `worker`"]);
    }
}

#[test]
fn calls_wait_for_a_socket_when_open_files_are_few() {
    let mock = MockProvider::start(|request| echo(request).after(Duration::from_millis(200)));
    let provider = "max_concurrency = 300\nmax_retries = 0";
    let project = Project::with_settings(&mock, &agent("worker", "", ""), provider, "");
    project.intents(200);
    let mut shell = project.command("sh");
    let script = format!("ulimit -n 128 && exec \"$0\" {BATCH} --concurrency 200");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_convoke")]).stderr(Stdio::piped());
    finish(shell.spawn().unwrap(), 0).says(&["at most 64 calls at once", "ulimit -n"]);
    assert_all_answered(&project, 200);
}
