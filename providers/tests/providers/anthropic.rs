//! What is Anthropic's own: bound thinking, cache markers, generations of models and separate limits.

use std::sync::Arc;

use convoke_domain::{Finish, Message, Prompt, Reasoning, Reply, ToolChoice, ToolSpec, Usage};
use convoke_providers::{ErrorKind, Providers};
use convoke_testkit::{MockProvider, Response};
use serde_json::{Value, json};

use crate::{
    contract::{
        requests::with_schema,
        rig::{Rig, after, stream, task},
        wire::{Said, Wire, list},
        wires::Anthropic,
    },
    support::prompt,
};

fn rigs() -> [Rig; 2] {
    [false, true].map(|streamed| Rig::new(&Anthropic, streamed))
}

fn rig() -> Rig {
    Rig::new(&Anthropic, false)
}

async fn read(rig: &Rig, content: Value, reason: &str) -> Reply {
    let message = json!({ "content": content, "stop_reason": reason });
    let response =
        if rig.streamed { stream(&Anthropic::events_of(message)) } else { Response::json(message) };
    rig.call(&task(), [response]).await.outcome.unwrap().reply
}

async fn think(rig: &Rig, prompt: Prompt, sealed: &'static str) -> Prompt {
    let said = Said { calls: vec![("toolu_a", "read", json!({}))], sealed: Some(sealed), ..Said::text("") };
    let reply = rig.answer(&prompt, &said).await.reply;
    after(prompt, reply)
}

pub fn reasoning(setting: &str) -> Option<Reasoning> {
    let mut reasoning = Reasoning::default();
    match setting.parse() {
        Ok(budget) => reasoning.budget_tokens = Some(budget),
        Err(_) => reasoning.effort = Some(setting.to_owned()),
    }
    (!setting.is_empty()).then_some(reasoning)
}

#[tokio::test]
async fn blocks_go_back_in_their_order() {
    let content = json!([
        { "type": "thinking", "thinking": "First…", "signature": "ONE" },
        { "type": "text", "text": "Größe. " },
        { "type": "tool_use", "id": "toolu_a", "name": "read", "input": { "z": 1, "a": 2 } },
        { "type": "redacted_thinking", "data": "TWO" },
        { "type": "text", "text": "And:" },
        { "type": "tool_use", "id": "toolu_b", "name": "read", "input": {} },
    ]);
    for rig in rigs() {
        let reply = read(&rig, content.clone(), "tool_use").await;
        assert_eq!(reply.text, "Größe. And:");
        assert_eq!(rig.sent(&after(task(), reply)).await.messages()[1]["content"], content);
    }
}

#[tokio::test]
async fn thinking_is_dropped_once_anything_before_it_changes() {
    let rig = rig();
    let history = think(&rig, think(&rig, task(), "ONE").await, "TWO").await;
    let edited = |edit: fn(&mut Prompt)| {
        let mut prompt = history.clone();
        edit(&mut prompt);
        prompt
    };
    let folded = edited(|prompt| {
        let Message::Tool(result) = &mut Arc::make_mut(&mut prompt.messages)[2] else { panic!("no result") };
        Arc::make_mut(result).text = "(folded)".to_owned();
    });
    assert_eq!(rig.asked(&folded).await.sealed, ["ONE"]);
    assert_eq!(rig.asked(&think(&rig, folded, "THREE").await).await.sealed, ["ONE", "THREE"]);
    for prompt in [
        edited(|prompt| prompt.system = Some("Be long.".into())),
        edited(|prompt| prompt.tools = [ToolSpec::new("read", "Other words.", json!({}))].into()),
        edited(|prompt| drop(Arc::make_mut(&mut prompt.messages).drain(1..3))),
    ] {
        assert_eq!(rig.asked(&prompt).await.sealed, [""; 0]);
    }
}

#[tokio::test]
async fn only_what_will_be_sent_again_is_marked_for_the_cache() {
    let rig = rig();
    let step = |prompt| after(prompt, Reply::call("read", json!({})));
    let mut row = with_schema(prompt("row"), json!({ "type": "object" }));
    for (system, expected) in [(None, "tools"), (Some("Be brief.".into()), "system")] {
        row.system = system;
        assert_eq!(marks(rig.sent(&row).await.body()), [expected]);
    }
    assert_eq!(marks(rig.sent(&task()).await.body()), ["system", "0"]);
    assert_eq!(marks(rig.sent(&step(step(task()))).await.body()), ["system", "2", "4"]);
}

fn marks(body: &Value) -> Vec<String> {
    let opening = ["tools", "system"].map(|name| (name.to_owned(), &body[name]));
    let turns =
        list(&body["messages"]).iter().enumerate().map(|(at, turn)| (at.to_string(), &turn["content"]));
    let is_marked =
        |blocks| list(blocks).last().is_some_and(|block| block["cache_control"]["type"] == "ephemeral");
    opening.into_iter().chain(turns).filter(|(_, blocks)| is_marked(blocks)).map(|(name, _)| name).collect()
}

#[tokio::test]
async fn cache_writes_count_as_input() {
    let mut usage = Usage::new(1000, 5);
    (usage.cached_tokens, usage.cache_write_tokens) = (600, 300);
    for rig in rigs() {
        assert_eq!(
            rig.answer(&task(), &Said { usage: Some(usage), ..Said::text("fine") }).await.usage,
            usage
        );
    }
}

#[tokio::test]
async fn each_generation_is_asked_to_think_in_its_own_way() {
    let mut rig = rig();
    (rig.model.temperature, rig.model.tool_choice) = (Some(0.0), Some(ToolChoice::Required));
    // The type of thinking, its budget, the effort, the cap, the temperature and the choice of tool.
    for (name, setting, expected) in [
        ("claude-haiku-4-5-20251001", "", json!([null, null, null, 4096, 0.0, "any"])),
        ("claude-3-7-sonnet-latest", "low", json!(["enabled", 2048, null, 6144, null, "auto"])),
        ("claude-opus-4-20250514", "100", json!(["enabled", 1024, null, 5120, null, "auto"])),
        ("claude-sonnet-4-6", "xhigh", json!(["adaptive", null, "high", 20480, null, "auto"])),
        ("claude-opus-4-7", "5000", json!(["adaptive", null, "medium", 12288, null, "auto"])),
        ("claude-opus-4-7", "none", json!(["disabled", null, null, 4096, null, "any"])),
        ("claude-fable-5-1", "", json!([null, null, null, 20480, null, "auto"])),
        ("claude-opus-5-5", "none", json!(["adaptive", null, "low", 6144, null, "auto"])),
        ("local", "3000", json!(["enabled", 3000, null, 7096, null, "auto"])),
    ] {
        (rig.model.name, rig.model.reasoning) = (name.to_owned(), reasoning(setting));
        let request = rig.sent(&task()).await;
        let fields = "/thinking/type /thinking/budget_tokens /output_config/effort /max_tokens /temperature /tool_choice/type";
        let sent: Vec<_> = fields.split(' ').map(|field| request.body().pointer(field)).collect();
        assert_eq!(json!(sent), expected, "{name}, {setting}");
    }
}

#[tokio::test]
async fn a_budget_fits_the_cap_and_the_history() {
    let mut rig = rig();
    (rig.model.reasoning, rig.model.max_tokens) = (reasoning("8000"), Some(4000));
    let own = think(&rig, task(), "ONE").await;
    assert_eq!(rig.sent(&own).await.body()["thinking"]["budget_tokens"], 3000);
    let foreign = after(task(), Reply::call("read", json!({})));
    assert_eq!(rig.sent(&foreign).await.body()["thinking"]["type"], "disabled");
    rig.model.max_tokens = Some(1000);
    let error = rig.call(&task(), []).await.outcome.unwrap_err();
    assert!(error.stops_batch() && error.to_string().contains("`max_tokens` is 1000"), "{error}");
}

#[tokio::test]
async fn what_would_be_refused_is_mended() {
    let mut prompt = after(after(prompt(" "), Reply::say("\n")), Reply::call("no such.tool", json!([1])));
    let either = json!({ "$schema": "x", "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] });
    (prompt.system, prompt.tools) = (Some("".into()), [ToolSpec::new("pick", "Picks.", either)].into());
    let request = rig().sent(&prompt).await;
    let tool = &request.body()["tools"][0];
    assert_eq!(tool["input_schema"], json!({ "type": "object", "properties": {} }));
    assert!(tool["description"].to_string().contains("oneOf"), "{tool}");
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_goes_by_done() {
    let bounded = json!({ "type": "array", "items": { "type": "integer", "minimum": 1 } });
    let (mut rig, able) = (rig(), Anthropic.model_with_schemas());
    for (name, schema) in
        [(able, json!({ "type": "object" })), (able, bounded), ("local", json!({ "type": "string" }))]
    {
        rig.model.name = name.to_owned();
        let asked = rig.asked(&with_schema(prompt("go"), schema)).await;
        assert_eq!((asked.schema, asked.tools.len()), (None, 1));
    }
}

#[tokio::test]
async fn an_unfinished_turn_is_no_answer() {
    for reason in ["pause_turn", "model_context_window_exceeded"] {
        assert_eq!(
            read(&rig(), json!([{ "type": "text", "text": "So" }]), reason).await.finish,
            Finish::Length
        );
    }
}

#[tokio::test]
async fn streamed_arguments_that_are_no_json_stay_as_text() {
    let content =
        json!([{ "type": "tool_use", "id": "toolu_a", "name": "read", "input": "{\"path\": oops" }]);
    let reply = read(&Rig::new(&Anthropic, true), content, "tool_use").await;
    assert_eq!(reply.calls[0].arguments, "{\"path\": oops");
}

#[tokio::test]
async fn an_unknown_event_is_skipped_and_a_broken_one_is_not() {
    let rig = Rig::new(&Anthropic, true);
    let with = |event| {
        let mut events = Anthropic.events(&Said::text("fine"));
        events.insert(3, event);
        stream(&events)
    };
    assert_eq!(
        rig.call(&task(), [with(json!({ "type": "news" }))]).await.outcome.unwrap().reply.text,
        "fine"
    );
    let stray =
        json!({ "type": "content_block_delta", "index": 9, "delta": { "type": "text_delta", "text": "x" } });
    assert_eq!(rig.error(with(stray)).await.kind(), ErrorKind::Interrupted);
}

#[tokio::test]
async fn a_cached_history_does_not_count_against_the_input_limit() {
    let mut rig = rig();
    rig.provider.limits.tokens_per_minute = Some(1000);
    let mut long = task();
    long.messages = Arc::new(vec![Message::User("word ".repeat(4000).into())]);
    assert_eq!(rig.call(&long, []).await.outcome.unwrap_err().kind(), ErrorKind::RequestTooLarge);
    rig.sent(&after(long, Reply::call("read", json!({})))).await;
}

#[tokio::test]
async fn either_limit_holds_back_the_next_call() {
    for (name, reason) in [("input", "Tokens(60)"), ("output", "OutputTokens(60)")] {
        let mock = MockProvider::start(move |_| {
            Response::json(Anthropic.whole(&Said { usage: Some(Usage::new(50, 50)), ..Said::text("fine") }))
                .header(format!("anthropic-ratelimit-{name}-tokens-limit"), 60)
                .header(format!("anthropic-ratelimit-{name}-tokens-remaining"), 0)
        });
        let pool = Providers::new();
        let client = pool.client(&Anthropic.provider(&mock.root()), &rig().model).unwrap();
        crate::support::ask(&client, "go").await.unwrap();
        let mut next = Box::pin(crate::support::ask(&client, "go"));
        assert!(futures::poll!(&mut next).is_pending());
        let waits = format!("{:?}", pool.waits());
        assert!(waits.contains(&format!(" {reason}")), "{waits}");
    }
}

#[tokio::test]
async fn a_reply_that_failed_its_schema_is_discarded() {
    let call = json!({ "type": "tool_use", "id": "a", "name": "read", "input": {} });
    let reply = json!({ "content": [call], "stop_reason": "schema_enforcement_failed" });
    let error = rig().error(convoke_testkit::Response::json(reply)).await;
    assert_eq!(error.kind(), convoke_providers::ErrorKind::Interrupted);
}
