//! Later commands on a batch whose calls are in a provider's job: under a changed agent or name, a redo, or cron.

use super::*;

/// A batch of ten rows, whose job is still at the provider.
fn detached(answer: fn(&Request) -> Response) -> (MockBatches, Project) {
    let mock = MockBatches::start(answer);
    let project = project_at(&mock, "openai", &agent("worker", "", ""), 10);
    mock.account().holds = true;
    convoke(&project, &format!("{CHEAPLY} --detach"), 1);
    (mock, project)
}

#[test]
fn calls_in_a_job_count_as_paid_for_when_the_agent_changes() {
    let (mock, project) = detached(echo_task);
    edit_config(&project, "SYSTEM-worker", "SYSTEM-changed");
    mock.account().holds = false;
    convoke(&project, &format!("{CHEAPLY} --keep"), 0);
    assert_all_answered(&project, 10);
    assert_eq!(calls(&mock), (10, 0));

    let (mock, project) = detached(echo_task);
    edit_config(&project, "SYSTEM-worker", "SYSTEM-changed");
    mock.account().holds = false;
    convoke(&project, CHEAPLY, 0)
        .says(&["10 rows (10 still at the provider) will be paid for again", "billed: up to 10 calls"]);
    edit_config(&project, "SYSTEM-changed", "SYSTEM-worker");
    let undone = convoke(&project, CHEAPLY, 0).err;
    assert!(!undone.contains("again") && !undone.contains("billed"), "{undone}");
    assert_eq!(calls(&mock), (20, 0));
}

#[test]
fn a_job_is_not_left_behind_by_a_fresh_start_or_a_renamed_input() {
    let (mock, project) = detached(echo_task);
    convoke(&project, &format!("{CHEAPLY} --detach --fresh"), 2).says(&["10 calls in 1 job", "cancel it"]);
    project.write("more.jsonl", project.read("in.jsonl") + "{\"intent\": \"task-10\"}\n");
    let refusal = format!("this would pay again for 10 rows of batch {}", batch_id(&project));
    assert!(convoke(&project, "batch more.jsonl --tier batch --dry-run", 0).out.contains(&refusal));
    convoke(&project, "batch more.jsonl", 2).says(&[&refusal, "--keep", "--yes"]);
    mock.account().holds = false;
    std::fs::rename(project.path().join("in.jsonl"), project.path().join("new.jsonl")).unwrap();
    convoke(&project, &CHEAPLY.replace("in.jsonl", "new.jsonl"), 0);
    assert_all_answered(&project, 10);
    assert_eq!(calls(&mock), (10, 0));
}

#[test]
fn a_renamed_input_is_refused_or_goes_on_wherever_its_calls_are_in_a_job() {
    let delegating: fn(&Request) -> Response = |request| match &request.results()[..] {
        [] if !request.contains("child of") => {
            call("call_agent", json!({ "intent": format!("child of {}", request.intent()) }))
        }
        _ => echo_task(request),
    };
    let cases = [
        ("enable_tools = ['call_agent']", "", delegating, 2, 3),
        ("", "--pipeline p", echo_task, 1, 2),
        ("", "--pipeline p", echo_task, 2, 2),
        ("enable_tools = ['echo']", "--pipeline p", echo_task, 2, 2),
    ];
    for (tools, flags, answer, jobs, calls_a_row) in cases {
        println!("{tools} {flags}, in job {jobs}");
        let mock = MockBatches::start(answer);
        let project = project_at(&mock, "openai", &(agent("worker", tools, "") + TWO_STEPS), 10);
        let command = format!("{CHEAPLY} {flags}");
        mock.account().held_job = Some(jobs - 1);
        until("the job", || {
            convoke(&project, &format!("{command} --detach"), 1);
            mock.account().jobs.len() == jobs
        });
        project.write("new.jsonl", project.read("in.jsonl") + "{\"intent\": \"task-10\"}\n");
        let command = command.replace("in.jsonl", "new.jsonl");
        convoke(&project, &command, 2).says(&["would pay again for 10 rows", "--keep"]);
        mock.account().held_job = None;
        convoke(&project, &format!("{command} --keep"), 0);
        convoke(&project, &command.replace("new.jsonl", "in.jsonl"), 0);
        convoke(&project, &command, 0);
        assert_eq!((project.rows().len(), calls(&mock)), (11, (11 * calls_a_row, 0)));
        assert_eq!(convoke(&project, "runs --json", 0).json().as_array().unwrap().len(), 1);
    }
}

#[test]
fn another_input_is_not_refused_for_a_few_rows_that_are_in_a_job_and_yes_buys_them_all_again() {
    let (mock, project) = detached(echo_task);
    project.write("other.txt", String::from_iter((8..20).map(|n| format!("task-{n}\n"))));
    convoke(&project, "batch other.txt", 0).says(&["2 rows will be paid for both here and in batch"]);
    project.write("new.jsonl", project.read("in.jsonl"));
    convoke(&project, "batch new.jsonl --limit 2", 2);
    project.write("copy.txt", String::from_iter((0..8).map(|n| format!("task-{n}\n"))));
    convoke(&project, "batch copy.txt", 2);
    convoke(&project, "batch copy.txt --yes", 0);
    assert_eq!(calls(&mock).1, 20);
}

#[test]
fn a_renamed_input_goes_on_although_few_of_its_rows_fit_in_the_queue() {
    let mock = MockBatches::start(echo_task);
    let project = project_at(&mock, "openai", &agent("worker", "", ""), 20);
    (mock.account().queue_limit, mock.account().holds) = (Some(3), true);
    until("a job", || {
        convoke(&project, &format!("{CHEAPLY} --detach"), 1);
        !mock.account().jobs.is_empty()
    });
    project.write("new.jsonl", project.read("in.jsonl"));
    (mock.account().queue_limit, mock.account().holds) = (None, false);
    convoke(&project, &CHEAPLY.replace("in.jsonl", "new.jsonl"), 0);
    assert_eq!(calls(&mock), (20, 0));
}

#[test]
fn a_redo_that_waits_goes_on_under_a_new_name() {
    for redo in ["--redo 1", "--redo-where index==1"] {
        let mock = MockBatches::start(echo_task);
        let project = project_at(&mock, "openai", &agent("worker", "", ""), 10);
        convoke(&project, CHEAPLY, 0);
        let redo = format!("{CHEAPLY} -t again:{{{{intent}}}} {redo}");
        mock.account().holds = true;
        convoke(&project, &format!("{redo} --detach"), 1);
        std::fs::rename(project.path().join("in.jsonl"), project.path().join("new.jsonl")).unwrap();
        mock.account().holds = false;
        convoke(&project, &redo.replace("in.jsonl", "new.jsonl"), 0);
        assert_all_answered(&project, 10);
        assert_eq!(calls(&mock), (11, 0));
    }
}

#[test]
fn a_detached_batch_does_not_buy_a_failed_row_again() {
    let (mock, project) =
        detached(
            |request| if task_of(request) == "task-7" { refuse(400, "bad row") } else { echo_task(request) },
        );
    mock.account().holds = false;
    until("the job's end", || {
        convoke(&project, &format!("{CHEAPLY} --detach"), 1);
        project.rows()[7]["status"] == "failed"
    });
    convoke(&project, &format!("{CHEAPLY} --detach"), 1);
    assert_eq!((&project.rows()[7]["status"], mock.account().jobs.len()), (&json!("failed"), 1));
    convoke(&project, CHEAPLY, 1);
    assert_eq!(mock.account().jobs.len(), 2);
}

#[test]
fn a_cancelled_batch_stays_cancelled_under_cron() {
    for flags in ["", "--pipeline p"] {
        let mock = MockBatches::start(echo_task);
        let project = project_at(&mock, "openai", &(agent("worker", "", "") + TWO_STEPS), 10);
        let step = format!("{CHEAPLY} {flags} --detach --yes");
        mock.account().held_job = Some(0);
        convoke(&project, &step, 1);
        assert!(convoke(&project, "runs", 0).out.contains("waiting"));
        let id = batch_id(&project);
        convoke(&project, &format!("cancel {id}"), 0);
        convoke(&project, &step, 2).says(&["was cancelled", "without --detach"]);
        project.write("new.jsonl", project.read("in.jsonl"));
        convoke(&project, &(step.replace("in.jsonl", "new.jsonl") + " --keep"), 2).says(&["was cancelled"]);
        assert!(convoke(&project, "runs", 0).out.contains("cancelled"));
        assert_eq!(mock.account().jobs.len(), 1);
        convoke(&project, &format!("resume {id}"), 0);
        convoke(&project, &step, 0);
    }
}

#[test]
fn a_detached_redo_buys_its_rows_once() {
    for redo in ["--redo 1,3", "--redo-where index<2"] {
        let (mock, project) = detached(echo_task);
        mock.account().holds = false;
        convoke(&project, CHEAPLY, 0);
        let step = || start(&project, &format!("{CHEAPLY} --detach {redo}")).wait_with_output().unwrap();
        until("the redo", || step().status.success());
        assert!(step().status.success());
        assert_all_answered(&project, 10);
        assert_eq!(calls(&mock), (12, 0));
    }
}
