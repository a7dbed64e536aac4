use std::{
    io::{BufRead, BufReader},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use convoke_testkit::{hang, until};

use super::*;

/// An answer that hangs on the intents in `stalled` until the flag is set.
fn stalling(stalled: &'static [&str]) -> (Arc<AtomicBool>, impl Fn(&Request) -> Response + use<>) {
    let is_freed = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_freed);
    (
        flag,
        move |request| {
            if !is_freed.load(SeqCst) && stalled.contains(&request.intent()) { hang() } else { echo(request) }
        },
    )
}

/// Starts a batch of 20 rows, and returns once 10 are recorded and two hang.
fn stalled_batch(flags: &str) -> (MockProvider, Project, Child, Arc<AtomicBool>) {
    let (free, answer) = stalling(&["task-10", "task-11"]);
    let (mock, project) = scene(20, answer);
    let child = start(&project, &format!("{BATCH} --concurrency 2 {flags}"));
    until("twelve calls", || mock.count() == 12);
    (mock, project, child, free)
}

#[test]
fn an_interrupt_writes_every_row_and_says_how_to_go_on() {
    let (mock, project, child, free) = stalled_batch("--fresh --loom other.db --grace 100ms");
    signal(&child, Signal::INT);
    let printed = finish(child, 130);
    assert_eq!((count_with_status(&project, "terminated"), count_with_status(&project, "pending")), (10, 10));
    free.store(true, SeqCst);
    convoke(&project, printed.advice(), 0);
    assert_all_answered(&project, 20);
    assert_eq!(mock.count(), 22);
}

#[test]
fn a_second_signal_stops_at_once() {
    let (_mock, project, mut child, _) = stalled_batch("");
    signal(&child, Signal::TERM);
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Ctrl-C again")));
    signal(&child, Signal::TERM);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!project.path().join("out.jsonl").exists());
}

#[test]
fn an_interrupt_works_while_the_input_is_read() {
    let (mock, project) = scene(0, echo);
    let mut child = command(&project, "batch -").stdin(Stdio::piped()).spawn().unwrap();
    let _never_closed = child.stdin.take();
    until("the loom", || project.path().join(".convoke/loom.db").exists());
    signal(&child, Signal::INT);
    finish(child, 130);
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_second_process_is_refused_and_a_killed_batch_repeats_only_calls_in_flight() {
    let (mock, project, mut child, free) = stalled_batch("");
    for arguments in [BATCH, "resume"] {
        convoke(&project, arguments, 2).says(&["already running", &child.id().to_string()]);
    }
    child.kill().unwrap();
    child.wait().unwrap();
    free.store(true, SeqCst);
    convoke(&project, BATCH, 0).says(&["10 already done"]);
    assert_all_answered(&project, 20);
    assert_eq!(mock.count(), 22);
}

#[test]
fn a_killed_run_is_resumed_below_its_root() {
    let (free, answer) = stalling(&["part-1"]);
    let (mock, project) = team(answer);
    let mut child = start(&project, "run go --agent lead");
    until("every child's call", || mock.count() == 4);
    let id = convoke(&project, "runs --json", 0).json()[0]["run_id"].as_str().unwrap().to_owned();
    until("two answers", || convoke(&project, &format!("show {id}"), 0).out.contains("2 done"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(convoke(&project, "runs", 0).out.contains("interrupted"));
    free.store(true, SeqCst);
    assert_eq!(convoke(&project, "resume", 0).out, "merged\n");
    assert_eq!(mock.count(), 6);
}

#[test]
fn resume_raises_a_batchs_budget_from_any_folder_and_the_raise_is_kept() {
    let mock = MockProvider::start(|request| echo(request).usage(50, 50));
    let project = Project::with_settings(&mock, "", "", "max_tokens = 50");
    project.intents(30);
    convoke(&project, &format!("{BATCH} --max-total-tokens 1000"), 1).says(&["budget", "--max-total-tokens"]);
    assert_eq!(project.rows().len(), 30);
    let first = mock.count();

    let elsewhere = Project::empty();
    let resume = |flags: &str, status| {
        let mut resume = command(&elsewhere, &format!("resume --json {flags} --loom"));
        finish(resume.arg(project.path().join(".convoke/loom.db")).spawn().unwrap(), status).json()
    };
    resume("--max-total-tokens 2000", 1);
    assert!(first <= 10 && (11..=20).contains(&mock.count()), "{first}, then {}", mock.count());
    assert_eq!(resume("", 1)["budget"]["max_total_tokens"], 2000);
    assert_eq!(resume("--max-total-tokens 100000", 0)["terminated"], 30);
    assert_all_answered(&project, 30);
    assert_eq!(mock.count(), 30);
}

#[test]
fn a_batch_that_was_started_over_is_not_resumed_as_its_successor() {
    let (_mock, project) = scene(2, echo);
    let stopped = convoke(&project, &format!("{BATCH} --max-total-tokens 1"), 1);
    convoke(&project, &format!("{BATCH} --fresh"), 0);
    convoke(&project, stopped.advice(), 2).says(&["started over"]);
}

#[test]
fn a_loom_that_fails_midway_still_leaves_a_whole_output() {
    let (mock, project) = scene(300, echo);
    // A cap on the size of files stands in for a full disk: the loom's log outgrows it, and the output does not.
    let script = format!("ulimit -f 2000; exec \"$0\" {BATCH} --concurrency 2");
    let mut capped = project.command("sh");
    capped.args(["-c", &script, env!("CARGO_BIN_EXE_convoke")]).stderr(Stdio::piped());
    let printed = finish(capped.spawn().unwrap(), 1);
    printed.says(&["the loom", "convoke resume"]);
    assert_eq!(project.rows().len(), 300);
    assert!(count_with_status(&project, "terminated") > 0 && count_with_status(&project, "pending") > 0);
    convoke(&project, printed.advice(), 0);
    assert_all_answered(&project, 300);
    assert!(mock.count() <= 302, "{} calls", mock.count());
}

/// A batch of 40 rows, without retries, whose rows in `broken` always get HTTP 500.
fn choking_on(broken: std::ops::Range<usize>) -> (MockProvider, Project) {
    let mock = MockProvider::start(move |request| {
        match broken.clone().any(|n| request.intent() == format!("task-{n}")) {
            true => convoke_testkit::refuse(500, "boom"),
            false => echo(request),
        }
    });
    let project = Project::with_settings(&mock, "", "max_retries = 0", "");
    project.intents(40);
    (mock, project)
}

#[test]
fn a_few_rows_that_always_get_500_are_no_outage() {
    let (_mock, project) = choking_on(3..10);
    for _ in 0..2 {
        convoke(&project, &format!("{BATCH} --concurrency 1"), 1);
        assert_eq!(
            (count_with_status(&project, "terminated"), count_with_status(&project, "failed")),
            (33, 7)
        );
    }
}

#[test]
fn children_that_failed_along_with_their_parent_go_on_when_it_is_resumed() {
    let is_paid = Arc::new(AtomicBool::new(false));
    let paid = Arc::clone(&is_paid);
    let mock = MockProvider::start(move |request| match (request.intent(), request.results().len()) {
        ("go", 0) => {
            let tasks = ["a", "b", "c"].map(|intent| json!({ "intent": intent }));
            call("call_agent_batch", json!({ "tasks": tasks }))
        }
        ("a", _) => echo(request),
        _ if !paid.load(SeqCst) => convoke_testkit::refuse(429, "no credit").code("insufficient_quota"),
        ("go", _) => say(request.results().concat()),
        _ => echo(request),
    });
    let project = Project::new(&mock, &agent("lead", "enable_tools = ['call_agent_batch']", ""));
    convoke(&project, "run go", 1).says(&["no credit"]);
    is_paid.store(true, SeqCst);
    let before = mock.count();
    let seen = convoke(&project, "resume", 0).json();
    assert_eq!([0, 1, 2].map(|child| seen[child]["result"].clone()), ["re: a", "re: b", "re: c"]);
    assert_eq!(mock.count(), before + 3);
}
