//! Runs and batches against providers in trouble. The judgement itself is tested with the providers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use convoke::{
    Agent, BatchReport, BatchStop, Convoke, Reply, Status, WaitingOn,
    model::{Finish, Message, ModelError, Prompt, ScriptedModel},
    tool::{FnTool, ToolError},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::support::{Worker, agent, answering, call_batch, cast, cut, runtime, shout};

const SECOND: Duration = Duration::from_secs(1);

fn refusing(status: u16, is_refused: impl Fn(&Prompt) -> bool + Send + Sync + 'static) -> ScriptedModel {
    let answer = move |prompt: &Prompt| match is_refused(prompt) {
        true => Err(ModelError::from_status(status, "nee")),
        false => Ok(Reply::say("fine")),
    };
    ScriptedModel::from_fn(answer).recording()
}

fn is_below(prompt: &Prompt, rows: usize) -> bool {
    prompt.intent().parse().is_ok_and(|row: usize| row < rows)
}

async fn run_batch(convoke: &Convoke, model: &ScriptedModel, rows: usize, at_once: usize) -> BatchReport {
    let batch = convoke.batch(&agent("a", model).build().unwrap()).name("b").concurrency(at_once);
    batch.run((0..rows).map(|row| row.to_string())).await.unwrap().finish().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_first_rows_have_no_answer_stops_and_then_does_untried_rows_first() {
    let (convoke, model) = (runtime().await, refusing(400, |prompt| is_below(prompt, 30)));
    let report = run_batch(&convoke, &model, 100, 1).await;
    assert!(matches!(&report.stopped, Some(BatchStop::NoAnswers(why)) if why.contains("nee")), "{report:?}");
    assert_eq!((report.tally.failed, report.tally.pending()), (20, 80));

    let report = run_batch(&convoke, &model, 100, 1).await;
    assert_eq!((report.stopped, report.tally.failed, report.tally.terminated), (None, 30, 70));
    let order: Vec<usize> =
        model.prompts()[20..].iter().map(|prompt| prompt.intent().parse().unwrap()).collect();
    assert_eq!(order, Vec::from_iter((20..100).chain(0..20)));
}

#[tokio::test(start_paused = true)]
async fn replies_that_are_all_cut_stop_a_batch_and_rows_with_different_causes_do_not() {
    let all_cut = answering(|_| cut(Reply::say("half"), Finish::Length));
    let report = run_batch(&runtime().await, &all_cut, 500, 8).await;
    assert!(
        matches!(&report.stopped, Some(BatchStop::NoAnswers(why)) if why.contains("length")),
        "{report:?}"
    );
    assert!(report.tally.truncated < 28, "{report:?}");

    let mixed = answering(|prompt| {
        cut(Reply::say("half"), if is_below(prompt, 10) { Finish::ContentFilter } else { Finish::Length })
    });
    let report = run_batch(&runtime().await, &mixed, 29, 1).await;
    assert_eq!((report.stopped, report.tally.truncated), (None, 29));
}

#[tokio::test(start_paused = true)]
async fn quick_failures_do_not_stop_a_batch_whose_answers_are_slow() {
    let rows = ["slow 60"].into_iter().chain(["refuse"; 30]).chain(["fine"; 10]);
    let batch = runtime().await.batch(&Worker::default().agent()).concurrency(4).run(rows).await.unwrap();
    let report = batch.finish().await.unwrap();
    assert_eq!((report.stopped, report.tally.terminated), (None, 11));
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_first_row_is_not_a_bad_key() {
    for at_once in [1, 16] {
        let report =
            run_batch(&runtime().await, &refusing(403, |prompt| is_below(prompt, 1)), 30, at_once).await;
        assert_eq!((report.stopped, report.tally.terminated), (None, 29));
    }
}

#[tokio::test(start_paused = true)]
async fn rows_at_once_follow_a_slow_model_unless_a_number_is_given() {
    for (given, peak) in [(None, 256), (Some(70), 70)] {
        let worker = Worker::default();
        let batch = runtime().await.batch(&worker.agent());
        let batch = given.into_iter().fold(batch, |batch, rows| batch.concurrency(rows));
        batch.run(["row 100"; 700]).await.unwrap().finish().await.unwrap();
        assert_eq!(worker.peak(), peak);
    }
}

#[tokio::test(start_paused = true)]
async fn more_rows_at_once_run_no_more_tools_at_once() {
    let (running, peak) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&peak);
    let work = FnTool::new("work", "Works.", move |_: serde_json::Map<String, Value>| {
        let (running, peak) = (Arc::clone(&running), Arc::clone(&peak));
        async move {
            peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(SECOND * 10).await;
            Ok::<_, ToolError>(running.fetch_sub(1, SeqCst))
        }
    });
    let model = answering(|prompt| match prompt.results().count() {
        0 => Reply::call("work", json!({})),
        _ => Reply::say("fine"),
    });
    let agent = Agent::builder("a").model(model).tool(work).build().unwrap();
    let report = runtime().await.batch(&agent).run(["x"; 300]).await.unwrap().finish().await.unwrap();
    assert_eq!((report.tally.terminated, seen.load(SeqCst)), (300, 64));
}

#[tokio::test(start_paused = true)]
async fn a_tree_waits_out_an_outage_and_says_so() {
    let is_down = Arc::new(AtomicBool::new(false));
    let down = Arc::clone(&is_down);
    let model = ScriptedModel::from_fn(move |prompt| match (prompt.intent(), prompt.results().count()) {
        ("go", 0) => {
            down.store(true, SeqCst);
            Ok(call_batch((0..20).map(|n| json!({ "intent": n.to_string() }))))
        }
        _ if down.load(SeqCst) => Err(ModelError::from_status(503, "nee")),
        _ => Ok(Reply::say("fine")),
    });
    let (convoke, lead) = (runtime().await, Agent::builder("lead").model(model).delegation());
    let run = convoke.cast(&lead.build().unwrap(), "go").start().await.unwrap();
    sleep(SECOND * 60).await;
    let id = run.id().clone();
    let tree = convoke.tree(&id).await.unwrap();
    assert_eq!(tree.len(), 9);
    for waiting in tree.into_iter().map(|run| run.result.waiting.unwrap()) {
        assert!(waiting.on == WaitingOn::Provider && waiting.detail.contains("HTTP 503: nee"), "{waiting:?}");
    }
    is_down.store(false, SeqCst);
    run.await.unwrap();
    let tree = convoke.tree(&id).await.unwrap();
    assert!(
        tree.len() == 21 && tree.iter().all(|run| run.result.is_terminated() && run.result.waiting.is_none())
    );
}

/// Calls a tool with long results until it is told a summary, and refuses what `is_refused`.
fn reader(is_refused: impl Fn(&Prompt) -> bool + Send + Sync + 'static) -> ScriptedModel {
    let answer = move |prompt: &Prompt| {
        if is_refused(prompt) {
            return Err(ModelError::from_status(400, "nee"));
        }
        let is_folded = prompt.messages.iter().any(|message| message.text().contains("[Folded"));
        Ok(if is_folded || prompt.tools.is_empty() { Reply::say("fine") } else { shout(&"a".repeat(2_000)) })
    };
    ScriptedModel::from_fn(answer).recording()
}

#[tokio::test]
async fn a_400_that_comes_once_a_history_has_grown_leads_to_one_fold() {
    let size = |prompt: &Prompt| prompt.messages.iter().map(Message::size).sum::<usize>();
    let model = reader(move |prompt| size(prompt) > 15_000);
    assert_eq!(cast(agent("a", &model), "go").await.text(), "fine");

    // Whether the summary is refused or only the request after it, the guess is not made again.
    for (refuses_summary, asked) in [(true, 6), (false, 7)] {
        let turns = AtomicUsize::new(0);
        let model = reader(move |prompt| match prompt.tools.is_empty() {
            true => refuses_summary,
            false => turns.fetch_add(1, SeqCst) >= 4,
        });
        let result = cast(agent("a", &model), "go").await;
        assert_eq!((result.status, model.prompts().len()), (Status::Failed, asked));
    }
}
