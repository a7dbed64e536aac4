use std::time::Duration;

use convoke::{
    Agent, Budget, Price, Reason, Reply, Status,
    model::{Finish, Message, ModelClient, ModelSettings},
};
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn max_turns_truncates_and_says_what_was_done() {
    let model = answering(|_| shout("again"));
    let run = cast(agent("a", &model).max_turns(3), "Go.").await;
    assert_eq!((run.status, run.reason, run.turns), (Status::Truncated, Some(Reason::MaxTurns), 3));
    assert_eq!(model.prompts().len(), 3);
    assert!(run.text().contains("AGAIN"));
}

#[tokio::test]
async fn an_answer_in_the_last_turn_terminates() {
    let run = cast(agent("a", &script([shout("a"), Reply::done("ok")])).max_turns(2), "Go.").await;
    assert_eq!(run.status, Status::Terminated);
}

#[tokio::test]
async fn require_done_tool_goes_on_after_plain_text() {
    let model = script([Reply::say("Thinking."), Reply::done("ok")]);
    let run = cast(agent("a", &model).require_done_tool(), "Go.").await;
    assert_eq!((&*run.text(), run.turns), ("ok", 2));
    assert!(
        matches!(model.prompts()[1].messages.last(), Some(Message::User(said)) if said.text.contains("`done`"))
    );
}

#[tokio::test]
async fn a_reply_that_was_cut_is_never_acted_on() {
    for (finish, reason) in [(Finish::Length, Reason::Length), (Finish::ContentFilter, Reason::ContentFilter)]
    {
        let run = cast(agent("a", &script([cut(Reply::done("half"), finish)])), "Go.").await;
        assert_eq!((run.status, run.reason), (Status::Truncated, Some(reason)));
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_truncates() {
    let model = answering(|_| shout("a")).with_latency(Duration::from_secs(4));
    let run = cast(agent("a", &model).timeout(Duration::from_secs(10)), "Go.").await;
    assert_eq!((run.status, run.reason, run.turns), (Status::Truncated, Some(Reason::Timeout), 2));
}

#[tokio::test]
async fn a_budget_truncates_before_it_is_passed() {
    let mut settings = ModelSettings::new("m");
    (settings.max_tokens, settings.price) = (Some(50), Some(Price::new(1.0, 1.0)));
    let model = ModelClient::new(answering(|_| shout("a")), settings);
    let budgets = [
        (Budget::default().tokens(3000), Reason::MaxTotalTokens),
        (Budget::default().dollars(0.003), Reason::MaxCostUsd),
    ];
    for (budget, reason) in budgets {
        let run = cast(Agent::builder("a").model(model.clone()).max_turns(500).budget(budget), "Go.").await;
        assert_eq!((run.status, run.reason), (Status::Truncated, Some(reason)));
        assert!((1..=3000).contains(&run.usage.total_tokens()), "{run:?}");
    }
}

#[tokio::test]
async fn agents_that_always_delegate_end_at_max_depth() {
    let model = answering(|prompt| match prompt.results().next() {
        None => call_batch([json!("Left."), json!("Right.")]),
        Some(result) => Reply::say(&result.text),
    });
    let run = cast(agent("a", &model).delegation().max_depth(3), "Go.").await;
    assert!(run.is_terminated() && run.text().contains("max_depth allows no more levels"));
    let prompts = model.prompts();
    assert_eq!(prompts.len(), 2 * (1 + 2 + 4 + 8));
    assert_eq!(prompts.iter().filter(|prompt| offered(prompt) == ["done", "shout"]).count(), 2 * 8);
}

#[tokio::test]
async fn a_batch_over_max_batch_size_is_refused_whole() {
    let worker = Worker::default();
    let model = script([call_batch(["a", "b", "c"].map(task)), Reply::say("ok")]);
    cast(agent("lead", &model).delegate(&worker.agent()).max_batch_size(2), "Go.").await;
    assert!(observed(&model)[0].as_ref().unwrap_err().contains("max_batch_size, 2"));
    assert_eq!(worker.answered(), 0);
}

#[tokio::test]
async fn neighbouring_calls_count_towards_max_batch_size() {
    let worker = Worker::default();
    let model = script([call_each(["a", "b", "c"].map(task)), Reply::say("ok")]);
    cast(agent("lead", &model).delegate(&worker.agent()).max_batch_size(2), "Go.").await;
    assert!(matches!(&observed(&model)[..], [Ok(_), Ok(_), Err(why)] if why.contains("max_batch_size")));
    assert_eq!(worker.answered(), 2);
}

#[tokio::test(start_paused = true)]
async fn max_concurrent_children_bounds_a_batch_and_neighbours_alike() {
    let tasks = || (0..10).map(|_| task("wait 1"));
    for reply in [call_batch(tasks()), call_each(tasks())] {
        let worker = Worker::default();
        let lead = agent("lead", &script([reply, Reply::say("ok")])).delegate(&worker.agent());
        cast(lead.max_concurrent_children(3), "Go.").await;
        assert_eq!((worker.peak(), worker.answered()), (3, 10));
    }
}

#[tokio::test]
async fn max_child_calls_per_turn_counts_each_turn_afresh() {
    let worker = Worker::default();
    let reply = call_batch(["a", "b"].map(task)).and_call("call_agent", task("c"));
    let model = script([reply, call_each([task("c")]), Reply::say("ok")]);
    cast(agent("lead", &model).delegate(&worker.agent()).max_child_calls_per_turn(2), "Go.").await;
    assert!(
        matches!(&observed(&model)[..], [Ok(_), Err(why), Ok(_)] if why.contains("max_child_calls_per_turn"))
    );
    assert_eq!(worker.answered(), 3);
}

#[tokio::test]
async fn a_child_gets_the_fewest_turns_of_parent_definition_and_task() {
    for (parent, defined, asked) in [(2, 9, 9), (9, 2, 9), (9, 9, 2)] {
        let looping = answering(|_| shout("a"));
        let worker = agent("worker", &looping).max_turns(defined).build().unwrap();
        let task = json!({ "agent": "worker", "intent": "Loop.", "wards": { "max_turns": asked } });
        let model = script([call_each([task]), Reply::say("ok")]);
        cast(agent("lead", &model).delegate(&worker).max_turns(parent), "Go.").await;
        assert_eq!(looping.prompts().len(), 2);
    }
}

#[tokio::test]
async fn a_child_cannot_shed_require_done_tool() {
    let worker = agent("worker", &script([Reply::say("text"), Reply::done("by done")])).build().unwrap();
    let task = json!({ "agent": "worker", "intent": "Go.", "wards": { "require_done_tool": false } });
    let model = script([call_each([task]), Reply::done("ok")]);
    cast(agent("lead", &model).delegate(&worker).require_done_tool(), "Go.").await;
    assert_eq!(outcomes(&model)[0]["result"], "by done");
}

#[tokio::test]
async fn a_truncated_child_is_never_reported_as_finished() {
    let child = answering(|prompt| match prompt.intent() {
        "loop" => shout("a"),
        _ => cut(Reply::say("It was the"), Finish::Length),
    });
    let worker = agent("worker", &child).max_turns(2).build().unwrap();
    let model = script([call_batch(["loop", "ramble"].map(task)), Reply::say("ok")]);
    assert!(cast(agent("lead", &model).delegate(&worker), "Go.").await.is_terminated());
    let outcomes = outcomes(&model);
    assert_eq!((&outcomes[0]["status"], &outcomes[0]["reason"]), (&json!("truncated"), &json!("max_turns")));
    assert_eq!(
        outcomes[1],
        json!({ "status": "truncated", "result": "It was the", "reason": "length", "error": null })
    );
}
