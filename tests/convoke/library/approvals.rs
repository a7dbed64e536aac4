use std::{sync::Arc, time::Duration};

use convoke::{
    Agent, ApprovalRequest, Approver, Convoke, Decision, Reply, RunResult, Status, WaitingOn, async_trait,
    tool::FnTool,
};
use parking_lot::Mutex;
use serde_json::json;

use super::support::{agent, answering, call_batch, cast, runtime, script, shout};

#[tokio::test]
async fn a_request_from_two_levels_down_reaches_the_root_and_a_refusal_is_an_observation() {
    let model = answering(|prompt| match prompt.results().last() {
        Some(result) => Reply::say(result.text.as_str()),
        None if prompt.offers("call_agent") => Reply::call("call_agent", json!({ "intent": "deeper" })),
        None => shout("hello"),
    });
    let lead = agent("lead", &model).delegation().max_depth(2).require_approval(["shout"]).build().unwrap();
    for (allows, heard) in [(true, "HELLO"), (false, "it was refused. It was not run")] {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        let approver = move |request: &ApprovalRequest| {
            log.lock().push(request.clone());
            allows
        };
        let result = runtime().await.cast(&lead, "go").approver(approver).await.unwrap();
        assert!(result.is_terminated() && result.text().contains(heard), "{result:?}");
        let [request] = &asked.lock()[..] else { panic!("not asked exactly once") };
        assert_eq!(request.run_id.parent().unwrap().parent(), Some(result.run_id));
        assert_eq!((&*request.call.name, &*request.call.arguments), ("shout", r#"{"text":"hello"}"#));
    }
}

/// Returns how often it has been called by this entity, which takes it `pause`.
fn counter(pause: Duration) -> FnTool {
    FnTool::with_context("count", "Counts.", move |_: serde_json::Map<_, _>, caller| {
        let calls = caller.notes::<()>("count").len() + 1;
        caller.note("count", &());
        async move {
            tokio::time::sleep(pause).await;
            Ok(calls)
        }
    })
}

/// Approves each call from outside, so that the run parks before every one.
async fn with_parking(convoke: &Convoke, agent: &Agent) -> RunResult {
    let mut result = convoke.cast(agent, "go").await.unwrap();
    while result.waiting.is_some() {
        assert_eq!(result.status, Status::Running);
        let request = convoke.requests(WaitingOn::Approval, Some(&result.run_id), 1).await.unwrap().remove(0);
        convoke.decide(&request, Decision::Approve, "test").await.unwrap();
        result = convoke.resume_with(agent, &result.run_id).await.unwrap();
    }
    result
}

#[tokio::test]
async fn parking_before_every_call_of_a_tree_changes_no_result() {
    for seed in 0..20 {
        let model = answering(move |prompt| {
            let (intent, results) =
                (prompt.intent(), Vec::from_iter(prompt.results().map(|one| one.text.as_str())));
            let mut dice = fastrand::Rng::with_seed(
                intent
                    .bytes()
                    .fold(seed + results.len() as u64, |sum, byte| sum * 31 % 9973 + u64::from(byte)),
            );
            match dice.u8(..5) {
                _ if results.len() > 2 => Reply::say(format!("{intent}: {}", results.join(" ").len())),
                0 => Reply::call("count", json!({})).and_call("count", json!({})),
                1 | 2 if prompt.offers("call_agent") => {
                    let task = |n| json!({ "intent": format!("{intent}{}{n}", results.len()), "wards": { "max_turns": 2 + n } });
                    call_batch((0..dice.usize(1..4)).map(task))
                }
                _ => Reply::call("count", json!({})),
            }
        });
        let lead = || {
            agent("lead", &model)
                .tool(counter(Duration::ZERO))
                .delegation()
                .max_depth(2)
                .max_concurrent_children(2)
        };
        let straight = cast(lead(), "go").await;
        let calls = model.prompts().len();
        let parked =
            with_parking(&runtime().await, &lead().require_approval(["count"]).build().unwrap()).await;
        let told =
            |result: &RunResult| (result.outcome(), result.descendants, result.tool_errors, result.turns);
        assert_eq!((told(&parked), model.prompts().len()), (told(&straight), 2 * calls), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_counts_the_work_before_each_wait() {
    let model = answering(|_| Reply::call("count", json!({})));
    let slow = agent("a", &model).tool(counter(Duration::from_secs(4))).timeout(Duration::from_secs(10));
    let result = with_parking(&runtime().await, &slow.require_approval(["count"]).build().unwrap()).await;
    assert_eq!((result.reason, result.turns), (Some(convoke::Reason::Timeout), 3));
}

#[tokio::test(start_paused = true)]
async fn rows_that_wait_for_a_slow_approver_hold_no_slot() {
    let model =
        answering(|prompt| prompt.results().last().map_or_else(|| shout("hello"), |_| Reply::say("over")));
    let built = agent("a", &model).require_approval(["all"]).build().unwrap();
    let began = tokio::time::Instant::now();
    let batch = runtime()
        .await
        .batch(&built)
        .concurrency(1)
        .approver(Slow)
        .run((0..20).map(|n| n.to_string()))
        .await
        .unwrap();
    assert_eq!(batch.finish().await.unwrap().tally.terminated, 20);
    assert!(began.elapsed() < Duration::from_hours(2));
}

struct Slow;

#[async_trait]
impl Approver for Slow {
    async fn approve(&self, _: &ApprovalRequest) -> bool {
        tokio::time::sleep(Duration::from_secs(3600)).await;
        true
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_person_is_not_working_time_and_a_stop_during_it_asks_again() {
    let model = script([shout("hello"), Reply::say("over")]);
    let built =
        agent("a", &model).require_approval(["shout"]).timeout(Duration::from_secs(1)).build().unwrap();
    let convoke = runtime().await;
    let run = convoke.cast(&built, "go").approver(Slow).start().await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    run.canceller().cancel();
    let stopped = run.await.unwrap();
    assert_eq!(stopped.reason, Some(convoke::Reason::Cancelled));
    assert!(convoke.resume_with(&built, &stopped.run_id).approver(Slow).await.unwrap().is_terminated());
    assert_eq!(model.prompts()[1].results().next().unwrap().text, "HELLO");
}
