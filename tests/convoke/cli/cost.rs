//! Prices, estimates and the summary's figures, and the ways to pay for fewer rows.

use std::sync::atomic::{AtomicBool, Ordering};

use convoke_testkit::{MockProvider, Project, Request, Response, agent, cut, hang, refuse, say, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{BATCH, convoke, echo, edit_config, fed, finish, scene, signal, start};

/// With the mock's usual usage, a call costs three cents.
const PRICE: &str = "price = { input = 1000, output = 2000 }";

fn priced(
    rows: usize,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (MockProvider, Project) {
    let mock = MockProvider::start(answer);
    let project = Project::with_settings(&mock, &agent("worker", "", ""), "", PRICE);
    project.intents(rows);
    (mock, project)
}

fn column(project: &Project, pointer: &str) -> Vec<Value> {
    project.rows().iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn a_model_in_the_catalogue_needs_no_price_and_no_other_gets_one() {
    let mock = MockProvider::start(|_| say("ok").usage(300_000, 1000));
    let project = Project::with_settings(&mock, &agent("worker", "", ""), "prices = 'openai'", "");
    let cost = |flags: &str| {
        convoke(&project, &format!("run go --json {flags}"), 0).json()["usage"]["cost_usd"].take()
    };
    assert_eq!(cost("--model p/gpt-6-luna --max-cost 1").as_f64(), Some(0.06075));
    assert_eq!(cost("--model p/gpt-6-luna --price 1,0").as_f64(), Some(0.3));
    assert_eq!(cost("--model p/house-model"), Value::Null);
    edit_config(&project, "'openai'", "'opnai'");
    convoke(&project, "check", 2).says(&["price catalogue", "`openai`"]);
}

#[test]
fn a_renamed_or_piped_input_costs_only_its_new_rows() {
    let (mock, project) = priced(3, echo);
    convoke(&project, BATCH, 0);
    project.write("renamed.jsonl", project.read("in.jsonl"));
    convoke(&project, "batch renamed.jsonl -o out.jsonl", 0)
        .says(&["3 answered in other batches", "Saved: $0.0900"]);
    assert_eq!((mock.count(), column(&project, "/usage/cost_usd")), (3, vec![json!(0.0); 3]));
    assert!(column(&project, "/reused_from").iter().all(Value::is_string));
    let reused = project.rows()[1]["run_id"].as_str().unwrap().to_owned();
    assert!(convoke(&project, &format!("export {reused} --format chat"), 0).out.contains("re: task-1"));

    convoke(&project, "prune --older-than 0s", 0);
    assert_eq!(fed(&project, "batch -", "a\nb\n", 0).out.lines().count(), 2);
    fed(&project, "batch - -o out.jsonl", "a\nb\nc\n", 0);
    assert_eq!(
        (mock.count(), column(&project, "/result")),
        (6, ["re: a", "re: b", "re: c"].map(Value::from).into())
    );
    fed(&project, "batch - --fresh", "a\n", 0);
    assert_eq!(mock.count(), 7);
}

#[test]
fn an_agent_with_tools_takes_no_answer_from_another_batch() {
    let mock = MockProvider::start(echo);
    let project = Project::new(&mock, &agent("worker", "enable_tools = ['read_file']", ""));
    fed(&project, "batch -", "a\n", 0);
    fed(&project, "batch -", "a\nb\n", 0);
    assert_eq!(mock.count(), 3);
}

#[test]
fn duplicates_are_pointed_out_and_shared_on_request() {
    let (mock, project) = priced(0, echo);
    project.write("in.txt", "a\nb\na\na\n");
    assert!(convoke(&project, "batch in.txt --dry-run", 0).out.contains("2 rows repeat"));
    convoke(&project, "batch in.txt --dedupe -o out.jsonl", 0)
        .says(&["4 of 4", "$0.0600 by reusing answers for 2 rows"]);
    assert_eq!((mock.count(), column(&project, "/result")[3].as_str()), (2, Some("re: a")));
    assert_eq!(column(&project, "/usage/cost_usd"), [0.03, 0.03, 0.0, 0.0].map(Value::from));
    convoke(&project, "batch in.txt --dedupe --redo 3 -o out.jsonl", 0).says(&["4 of 4"]);
    assert_eq!(mock.count(), 3);
}

#[test]
fn chosen_rows_are_redone_under_a_better_prompt_and_stay_so() {
    let (mock, project) = scene(5, |request| match (request.contains("BETTER"), request.intent()) {
        (false, "task-1") => refuse(400, "no"),
        (false, "task-3") => say("unsure"),
        _ => say("sure"),
    });
    convoke(&project, BATCH, 1);
    edit_config(&project, "SYSTEM-worker", "BETTER");
    convoke(&project, &format!("{BATCH} --redo-where result.startswith('un')||1"), 2).says(&["not a valid"]);
    convoke(&project, &format!("{BATCH} --redo-where reslt=='x'"), 2).says(&["index 0", "reslt"]);
    convoke(&project, &format!("{BATCH} --redo 5"), 2).says(&["no row with index 5"]);
    convoke(&project, &format!("{BATCH} --redo-where status!='done'"), 2).says(&["terminated"]);
    let calls = mock.count();
    convoke(&project, &format!("{BATCH} --redo-where result=='unsure'"), 1).says(&[
        "1 to redo",
        "1 left as",
        "1 failed",
    ]);
    convoke(&project, &format!("{BATCH} --redo-where status=='failed'"), 0);
    edit_config(&project, "BETTER", "SYSTEM-worker");
    convoke(&project, BATCH, 0);
    assert_eq!((mock.count() - calls, column(&project, "/result")), (2, vec![json!("sure"); 5]));
}

#[test]
fn resuming_a_redo_pays_only_for_its_unfinished_rows() {
    let is_first = AtomicBool::new(true);
    let (mock, project) = scene(4, move |request| {
        let fails = request.contains("BETTER")
            && request.intent() == "task-2"
            && is_first.swap(false, Ordering::SeqCst);
        if fails { refuse(400, "no") } else { echo(request) }
    });
    convoke(&project, BATCH, 0);
    edit_config(&project, "SYSTEM-worker", "BETTER");
    convoke(&project, &format!("{BATCH} --redo 0,2"), 1);
    convoke(&project, "resume", 0);
    assert_eq!(mock.count(), 7);
}

#[test]
fn the_estimate_goes_by_a_trial_in_each_tier() {
    let (_mock, project) = priced(110, |_| say("ok").usage(10, 495));
    let estimate = || convoke(&project, &format!("{BATCH} --dry-run"), 0).out;
    assert!(estimate().contains("supposes one reply"));
    convoke(&project, &format!("{BATCH} --limit 10"), 0);
    let learnt = estimate();
    for part in [
        "Estimate for 100 rows",
        "standard  about $100.00",
        "batch     about $50.00",
        "10 rows that finished.",
    ] {
        assert!(learnt.contains(part), "{learnt}");
    }
    edit_config(&project, "SYSTEM-worker", "BETTER");
    assert!(estimate().contains("about $110.00") && estimate().contains("before the agent changed"));
}

#[test]
fn the_summary_tells_this_command_from_the_batch_and_from_what_went_unreported() {
    let is_first = AtomicBool::new(true);
    let (_mock, project) = priced(3, move |request| match request.intent() {
        "task-2" if is_first.swap(false, Ordering::SeqCst) => cut(),
        _ => echo(request),
    });
    let first = convoke(&project, &format!("{BATCH} --limit 2"), 0);
    assert!(!first.says(&["Spent: 50 tokens, $0.0600\n"]).err.contains("billed"));
    convoke(&project, BATCH, 0)
        .says(&["$0.0300 by this command; 75 tokens, $0.0900 by the batch", "billed: up to 1 call"]);
    convoke(&project, BATCH, 0).says(&["nothing by this command; 75 tokens"]);
}

#[test]
fn calls_that_a_crash_cut_off_may_have_been_billed() {
    let is_first = AtomicBool::new(true);
    let (mock, project) = priced(2, move |request| match request.intent() {
        "task-1" if is_first.swap(false, Ordering::SeqCst) => hang(),
        _ => echo(request),
    });
    convoke(&project, &format!("{BATCH} --limit 1"), 0);
    let mut child = start(&project, BATCH);
    until("the second call", || mock.in_flight() == 1);
    child.kill().unwrap();
    child.wait().unwrap();
    convoke(&project, BATCH, 0).says(&["billed: up to 1 call"]);
}

#[test]
fn a_call_that_is_dropped_on_a_stop_may_have_been_billed() {
    let (mock, project) = priced(1, |_| hang());
    let child = start(&project, &format!("{BATCH} --grace 10ms"));
    until("the call", || mock.in_flight() == 1);
    signal(&child, Signal::INT);
    finish(child, 130).says(&["billed: up to 1 call"]);
}
