//! Signals with calls in flight, and a loom that is removed under a command.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    sync::Arc,
};

use convoke_testkit::{hang, until};
use tokio::sync::Semaphore;

use super::*;

/// A project of 20 rows, whose replies are held until the semaphore is closed.
fn held() -> (MockProvider, Project, Arc<Semaphore>) {
    let gate = Arc::new(Semaphore::new(0));
    let waited = Arc::clone(&gate);
    let mock = MockProvider::start_async(move |request| {
        let gate = Arc::clone(&waited);
        async move {
            let _ = gate.acquire().await;
            echo(&request).usage(10, 10)
        }
    });
    let project = Project::with_settings(&mock, &agent("worker", "", ""), "", "max_tokens = 1000");
    project.intents(20);
    (mock, project, gate)
}

/// The line in which `child` says that it is stopping.
fn notice(child: &mut Child) -> String {
    let lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    lines.map(Result::unwrap).find(|line| line.contains("Stopping")).unwrap()
}

#[test]
fn calls_in_flight_are_waited_for_and_cost_a_budget_only_what_they_used() {
    for (sent, flags, grace) in
        [(Signal::INT, "", "1m"), (Signal::TERM, "", "8s"), (Signal::TERM, "--grace 5m", "5m")]
    {
        let (mock, project, gate) = held();
        // It has room for two reservations, and then for all twenty replies.
        let batch = format!("{BATCH} --max-total-tokens 3200");
        let mut child = start(&project, &format!("{batch} {flags}"));
        until("two calls", || mock.count() == 2);
        signal(&child, sent);
        let notice = notice(&mut child);
        assert!(notice.contains(&format!("up to {grace} for 2 model calls")), "{notice}");
        gate.close();
        finish(child, 130);
        assert_eq!((count_with_status(&project, "terminated"), mock.count()), (2, 2));
        convoke(&project, &batch, 0);
        assert_eq!(mock.count(), 20);
    }
}

#[test]
#[expect(unsafe_code, reason = "tests that run under `nohup` would hand an ignored SIGHUP on")]
fn closing_the_terminal_writes_the_output_although_it_signals_twice() {
    let (mock, project, gate) = held();
    let mut batch = command(&project, &format!("{BATCH} --concurrency 3"));
    // SAFETY: `signal` may be called between fork and exec.
    unsafe {
        batch.pre_exec(|| {
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
            Ok(())
        });
    }
    let mut child = batch.spawn().unwrap();
    until("three calls", || mock.count() == 3);
    signal(&child, Signal::HUP);
    notice(&mut child);
    drop(child.stderr.take());
    signal(&child, Signal::HUP);
    gate.close();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!((count_with_status(&project, "terminated"), count_with_status(&project, "pending")), (3, 17));
}

#[test]
fn a_batch_under_nohup_outlives_its_terminal() {
    let (mock, project, gate) = held();
    let mut nohup = project.command("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_convoke")).args(BATCH.split(' ')).args(["--concurrency", "1"]);
    let child = nohup.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until("a call", || mock.count() == 1);
    signal(&child, Signal::HUP);
    gate.close();
    finish(child, 0);
    assert_all_answered(&project, 20);
}

#[test]
fn every_command_stops_when_its_loom_is_removed() {
    for arguments in ["run go", BATCH, "chat", "mcp", "acp"] {
        let (mock, project) = scene(1, |_| hang());
        let mut child = command(&project, arguments).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        writeln!(stdin, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" })).unwrap();
        match arguments {
            "mcp" | "acp" => drop(BufReader::new(child.stdout.as_mut().unwrap()).lines().next()),
            _ => until("the call", || mock.count() == 1),
        }
        fs::remove_dir_all(project.path().join(".convoke")).unwrap();
        let printed = finish(child, 1);
        assert!(!printed.says(&["was removed or replaced"]).err.contains("resume"), "{}", printed.err);
    }
}
