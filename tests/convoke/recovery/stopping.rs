//! Timeouts and cancellation.

use std::{future::pending, sync::Arc, time::Duration};

use convoke::{
    Agent, BatchStop, Convoke, Reason, Reply, RunId, Status,
    model::{Message, ModelClient, ModelSettings, ProviderKind, ProviderSettings, ScriptedModel},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::support::*;

async fn reasons(convoke: &Convoke, run: &RunId) -> Vec<Option<Reason>> {
    convoke.tree(run).await.unwrap().iter().map(|run| run.result.reason).collect()
}

#[tokio::test(start_paused = true)]
async fn a_timeout_ends_children_as_parent_terminated_and_they_go_on_when_resumed() {
    // The root's reply takes no time, so that its children's clocks would run out with its own.
    let model = ScriptedModel::from_fn(|prompt| {
        Ok(match (prompt.run.parent(), prompt.results().next()) {
            (None, None) => delegate(["a", "b"]),
            (Some(_), None) => Reply::call("slow", json!({})),
            (_, Some(told)) => Reply::say(&told.text),
        })
    });
    let agent = |timeout| {
        let slow = tool("slow", async |_| {
            sleep(60 * SECOND).await;
            "late".to_owned()
        });
        Agent::builder("a")
            .model(model.clone())
            .delegation()
            .tool(slow.repeatable())
            .timeout(timeout)
            .build()
            .unwrap()
    };
    let (convoke, began) = (in_memory().await, Instant::now());
    let run = convoke.cast(&agent(10 * SECOND), "go").await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 10);
    let below = Some(Reason::ParentTerminated);
    assert_eq!(reasons(&convoke, &run.run_id).await, [Some(Reason::Timeout), below, below]);
    let run = convoke.resume_with(&agent(100 * SECOND), &run.run_id).await.unwrap();
    assert_eq!(run.text().matches("late").count(), 2, "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_childs_own_timeout_is_an_outcome_for_its_parent() {
    let tasks = vec![json!({ "intent": "hurried", "wards": { "timeout": "500ms" } }), json!("calm")];
    let agent =
        fan_out(tasks, |_| Ok(Reply::say("ok"))).agent().delegation().timeout(60 * SECOND).build().unwrap();
    let run = in_memory().await.cast(&agent, "go").await.unwrap();
    assert_eq!(each("reason", &run), json!(["timeout", null]));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_limiter_does_not_count_towards_a_timeout() {
    let mut provider = ProviderSettings::new("p", ProviderKind::Scripted, "");
    provider.max_concurrency = 1;
    let model = ModelClient::with_provider(Billed::echo(), ModelSettings::new("m"), &provider);
    let agent = Agent::builder("a").model(model).timeout(2 * SECOND).build().unwrap();
    let began = Instant::now();
    let (rows, _) = run_batch(in_memory().await.batch(&agent), &intents(20)).await;
    assert_eq!((texts(&rows), began.elapsed().as_secs()), (intents(20), 20));
}

#[tokio::test(start_paused = true)]
async fn cancelling_starts_no_request_and_keeps_the_replies_that_come_within_the_grace() {
    for (grace, lost) in [(3 * SECOND, 0), (Duration::ZERO, 4)] {
        let model = fan_out(intents(10).into_iter().map(Into::into).collect(), |_| Ok(Reply::say("ok")));
        let agent = model.agent().delegation().max_concurrent_children(4).build().unwrap();
        let convoke = in_memory().await;
        let run = convoke.cast(&agent, "go").start().await.unwrap();
        sleep(SECOND * 3 / 2).await;
        run.canceller().cancel_within(grace);
        let run = run.await.unwrap();
        sleep(60 * SECOND).await;
        assert_eq!((run.reason, model.calls.get()), (Some(Reason::Cancelled), 5));
        assert_eq!(reasons(&convoke, &run.run_id).await.iter().flatten().count() as u64, 1 + lost);
        assert!(convoke.resume_with(&agent, &run.run_id).await.unwrap().is_terminated());
        assert_eq!(model.calls.get(), 12 + lost);
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_gives_its_grace_to_model_calls_and_not_to_tools() {
    let convoke = in_memory().await;
    let model = fan_out(vec![json!("a")], |_| Ok(Reply::call("stuck", json!({}))));
    let agent = model.agent().delegation().tool(tool("stuck", |_| pending())).build().unwrap();
    let run = convoke.cast(&agent, "go").start().await.unwrap();
    sleep(5 * SECOND).await;
    let began = Instant::now();
    run.canceller().interrupt(60 * SECOND);
    run.await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn childrens_tools_are_dropped_when_the_grace_is_over_and_a_second_cancel_shortens_it() {
    for (second_cancel, seconds) in [(false, 3), (true, 0)] {
        let (alive, convoke) = (Arc::new(()), in_memory().await);
        let weak = Arc::downgrade(&alive);
        let stuck = tool("stuck", move |_| {
            let held = weak.upgrade();
            async move {
                let _held = held;
                pending().await
            }
        });
        let model = fan_out(vec![json!("a"), json!("b")], |_| Ok(Reply::call("stuck", json!({}))));
        let run = convoke
            .cast(&model.agent().delegation().tool(stuck).build().unwrap(), "go")
            .start()
            .await
            .unwrap();
        sleep(5 * SECOND).await;
        assert_eq!(Arc::strong_count(&alive), 3);
        let began = Instant::now();
        run.canceller().cancel();
        if second_cancel {
            run.canceller().cancel_within(Duration::ZERO);
        }
        let run = run.await.unwrap();
        assert_eq!((Arc::strong_count(&alive), began.elapsed().as_secs()), (1, seconds));
        assert_eq!(reasons(&convoke, &run.run_id).await, [Some(Reason::Cancelled); 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_intent_leaves_every_call_with_a_result() {
    let calls = Reply::call("stuck", json!({})).and_call("stuck", json!({}));
    let model = ScriptedModel::new([calls, Reply::say("ok")]).recording();
    let agent = Agent::builder("a").model(model.clone()).tool(tool("stuck", |_| pending())).build().unwrap();
    let entity = in_memory().await.summon(&agent);
    tokio::time::timeout(SECOND, entity.send("one")).await.unwrap_err();
    assert!(entity.send("two").await.unwrap().is_terminated());
    let history = model.prompts()[1].messages.clone();
    let [_, _, Message::Tool(first), Message::Tool(second), Message::User(_)] = &history[..] else {
        panic!("{history:?}")
    };
    assert!(first.text.contains("unknown") && second.text.contains("not run"));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_batch_leaves_the_rest_pending_and_pays_for_nothing_twice() {
    let (convoke, model) = (in_memory().await, Billed::echo());
    let agent = model.agent().build().unwrap();
    let again = || convoke.batch(&agent).name("b").concurrency(4);
    let batch = again().run(intents(30)).await.unwrap();
    sleep(SECOND * 3 / 2).await;
    batch.canceller().cancel();
    let report = batch.finish().await.unwrap();
    assert_eq!(
        (report.stopped, report.tally.terminated, report.tally.pending()),
        (Some(BatchStop::Cancelled), 8, 22)
    );
    let (rows, _) = run_batch(again(), &intents(30)).await;
    assert!(rows.iter().all(|row| row.status == Status::Terminated) && model.calls.get() == 30);
}
