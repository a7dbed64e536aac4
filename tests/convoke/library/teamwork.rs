use std::time::Duration;

use convoke::{
    Agent, AgentBuilder, Decision, Error, Reason, Reply, RunResult, Sender, Status, Undelivered, WaitingOn,
    medium::CodeMedium,
    model::{Message, Prompt, ScriptedModel},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::support::{Worker, agent, answering, cast, observed, runtime, script, shout};

fn spawn(name: &str, intent: &str) -> Reply {
    Reply::call("spawn_agent", json!({ "agent": "worker", "intent": intent, "name": name }))
}

fn wait(arguments: Value) -> Reply {
    Reply::call("wait_agent", arguments)
}

fn send(target: &str, message: &str) -> Reply {
    Reply::call("send_message", json!({ "target": target, "message": message }))
}

fn told(prompt: &Prompt) -> Vec<&str> {
    let said = prompt.messages.iter().filter(|message| matches!(message, Message::User(_)));
    said.filter_map(|message| message.text().lines().last()).collect()
}

fn lead(steps: impl IntoIterator<Item = Reply>, worker: &Agent) -> (ScriptedModel, AgentBuilder) {
    let model = script(steps.into_iter().chain([Reply::say("over")]));
    (model.clone(), agent("lead", &model).delegate(worker).teamwork())
}

fn worker(reply: impl Fn(&Prompt) -> Reply + Send + Sync + 'static) -> AgentBuilder {
    agent("worker", &answering(reply)).teamwork()
}

/// Each child in the result of a call, as "name status result".
fn children(result: &Result<String, String>) -> Vec<String> {
    let found: Vec<Value> = serde_json::from_str(result.as_ref().unwrap()).unwrap();
    found
        .iter()
        .map(|one| format!("{} {} {}", one["name"], one["status"], one["result"]).replace('"', ""))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_the_first_the_last_or_its_timeout_and_a_lead_that_ends_stops_the_rest() {
    let steps = [
        spawn("a", "a 10"),
        spawn("b", "b 20"),
        spawn("c", "c 30"),
        spawn("d", "d 9999"),
        wait(json!({ "timeout": 1 })),
        wait(json!({})),
        wait(json!({ "targets": ["b", "c"], "all": true })),
        wait(json!({ "targets": ["a"] })),
        Reply::call("list_agents", json!({})),
    ];
    let ((model, lead), convoke, began) =
        (lead(steps, &Worker::default().agent()), runtime().await, Instant::now());
    let result = convoke.cast(&lead.build().unwrap(), "go").await.unwrap();
    let seen = Vec::from_iter(observed(&model)[4..].iter().map(children));
    assert_eq!(
        seen[..4],
        [
            vec![],
            vec!["a terminated did a 10"],
            vec!["b terminated did b 20", "c terminated did c 30"],
            vec![]
        ]
    );
    assert_eq!(seen[4][3], "d running null");
    assert_eq!(convoke.tree(&result.run_id).await.unwrap()[4].result.reason, Some(Reason::ParentTerminated));
    assert!(result.is_success() && began.elapsed() < Duration::from_secs(40));
}

#[tokio::test(start_paused = true)]
async fn spawned_children_keep_to_every_ward() {
    let slow = Worker::default();
    let steps = [
        spawn("a", "a 5"),
        spawn("a", "a 5"),
        spawn("b", "b 5"),
        spawn("c", "c 5"),
        spawn("d", "d 5"),
        Reply::call("interrupt_agent", json!({ "target": "c" })),
        send("nobody", "hello"),
        send("parent", "hello"),
        wait(json!({ "all": true })),
    ];
    let (model, limited) = lead(steps, &slow.agent());
    cast(limited.max_batch_size(3).max_concurrent_children(1), "go").await;
    let seen = observed(&model);
    for (call, words) in [(1, "is taken"), (4, "max_batch_size"), (6, "no child `nobody`"), (7, "no parent")]
    {
        assert!(seen[call].as_ref().unwrap_err().contains(words), "{seen:?}");
    }
    assert_eq!((&*children(&seen[8])[2], slow.peak(), slow.answered()), ("c truncated null", 1, 2));

    let (model, shallow) = lead([spawn("a", "a")], &slow.agent());
    cast(shallow.max_depth(0), "go").await;
    assert!(observed(&model)[0].as_ref().unwrap_err().contains("max_depth"));
}

#[tokio::test]
async fn a_child_that_has_ended_is_asked_again_and_messages_keep_their_order() {
    let reciting = worker(|prompt| Reply::say(told(prompt).join("+"))).max_turns(1).build().unwrap();
    let both = send("a", "two").and_call("send_message", json!({ "target": "a", "message": "three" }));
    let (model, lead) = lead([spawn("a", "one"), wait(json!({})), both, wait(json!({}))], &reciting);
    cast(lead, "go").await;
    assert_eq!(children(&observed(&model)[4]), ["a terminated one+two+three"]);
}

#[tokio::test]
async fn a_child_asks_its_lead_and_two_that_wait_for_each_other_are_told() {
    let asking = worker(|prompt| match (told(prompt).as_slice(), prompt.results().count()) {
        ([_, answer], _) => Reply::say(*answer),
        (_, 0) => send("parent", "which?"),
        _ => wait(json!({})),
    });
    let steps = [
        spawn("a", "one").and_call("wait_agent", json!({})),
        wait(json!({})),
        send("a", "that"),
        wait(json!({})),
    ];
    let (model, lead) = lead(steps, &asking.build().unwrap());
    cast(lead, "go").await;
    let seen = observed(&model);
    assert!(
        children(&seen[1]).is_empty()
            && model.prompts()[1].messages.last().unwrap().text().contains("child `a`]\nwhich?")
    );
    assert!(seen[2].as_ref().unwrap_err().contains("never end"), "{seen:?}");
    assert_eq!(children(&seen[4]), ["a terminated that"]);
}

#[tokio::test]
async fn an_entity_that_no_one_can_message_is_not_left_waiting() {
    let waiting = worker(|prompt| {
        prompt.results().last().map_or_else(|| wait(json!({})), |seen| Reply::say(&*seen.text))
    });
    let call = Reply::call("call_agent", json!({ "agent": "worker", "intent": "wait" }));
    let (model, lead) = lead([wait(json!({})), call], &waiting.build().unwrap());
    cast(lead, "go").await;
    assert!(
        observed(&model)
            .into_iter()
            .all(|seen| seen.unwrap_or_else(|error| error).contains("nothing to wait for"))
    );
}

#[tokio::test(start_paused = true)]
async fn an_inbox_is_bounded() {
    let flood = (0..64).fold(send("a", "0"), |reply, _| {
        reply.and_call("send_message", json!({ "target": "a", "message": "more" }))
    });
    let (model, lead) =
        lead([spawn("a", "a 99"), wait(json!({ "timeout": 1 })), flood], &Worker::default().agent());
    cast(lead, "go").await;
    assert_eq!(observed(&model).iter().filter(|seen| seen.is_err()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_persons_message_during_the_last_call_is_still_read_and_a_late_one_is_refused() {
    let convoke = runtime().await;
    let run = convoke.cast(&Worker::default().agent(), "go 5").start().await.unwrap();
    let id = run.id().clone();
    tokio::time::sleep(Duration::from_secs(1)).await;
    convoke.send(&id, "one more thing", "ann").await.unwrap();
    assert_eq!(run.await.unwrap().turns, 2);
    assert_eq!(convoke.turns(&id).await.unwrap()[1].messages[0].from, Sender::Person("ann".into()));
    assert!(matches!(
        convoke.send(&id, "late", "ann").await,
        Err(Error::Undelivered { why: Undelivered::Ended, .. })
    ));
}

#[tokio::test]
async fn a_team_parks_as_one_and_goes_on() {
    let careful = worker(|prompt| {
        prompt.results().last().map_or_else(|| shout(prompt.intent()), |seen| Reply::say(&*seen.text))
    });
    let (model, lead) =
        lead([spawn("a", "one"), spawn("b", "two"), wait(json!({ "all": true }))], &careful.build().unwrap());
    let (convoke, lead) = (runtime().await, lead.require_approval(["shout"]).build().unwrap());
    let RunResult { run_id, status, .. } = convoke.cast(&lead, "go").await.unwrap();
    assert_eq!(status, Status::Running);
    assert_eq!(convoke.decide_all(WaitingOn::Approval, &run_id, Decision::Approve, "test").await.unwrap(), 2);
    convoke.resume_with(&lead, &run_id).await.unwrap();
    assert_eq!(children(&observed(&model)[2]), ["a terminated ONE", "b terminated TWO"]);
}

#[tokio::test]
async fn code_runs_a_team() {
    let code = "const ids = ['x', 'y'].map(intent => spawn_agent({agent: 'worker', intent}).id);
        const first = wait_agent({all: true}).map(one => one.result);
        send_message(ids[1], 'z');
        done([...first, wait_agent()[0].result, list_agents().length].join())";
    let reciting = worker(|prompt| Reply::say(told(prompt).join("+"))).build().unwrap();
    let (_, lead) = lead([Reply::call("js", json!({ "code": code }))], &reciting);
    assert_eq!(cast(lead.medium(CodeMedium::new()), "go").await.text(), "x,y,y+z,2");
}
