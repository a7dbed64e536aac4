//! How an answer is read.

use std::collections::HashSet;

use convoke_domain::{Finish, Reply, Usage};
use convoke_providers::Allowance;
use serde_json::{Value, json};

use super::{
    rig::{Rig, after, task},
    wire::{Ending, Said, pieces},
};

pub async fn text_is_read(rig: Rig) {
    let text = "Grüße,\n\n\"世界\" 🦀";
    let exchange = rig.call(&task(), [rig.reply(&Said::text(text))]).await;
    let completion = exchange.outcome.unwrap();
    assert_eq!((completion.reply, completion.usage), (Reply::say(text), Usage::new(20, 5)));
    assert_eq!(completion.response_id.as_deref(), Some("reply-1"));
    assert_eq!(completion.response_model.as_deref(), Some("m-1"));
    assert_eq!(exchange.heard, if rig.streamed { pieces(text) } else { Vec::new() });
}

pub async fn calls_are_read(rig: Rig) {
    let calls = vec![
        ("call_a", "read", json!({ "path": "ü \"a\"" })),
        ("call_a", "read", json!({ "path": "b" })),
        ("", "ls", json!({})),
    ];
    let reply = rig.answer(&task(), &Said { calls: calls.clone(), ..Said::text("") }).await.reply;
    assert_eq!((reply.text.as_str(), reply.finish, reply.calls.len()), ("", Finish::Complete, 3));
    for (call, (_, name, arguments)) in reply.calls.iter().zip(calls) {
        assert_eq!(
            (call.name.as_str(), serde_json::from_str::<Value>(&call.arguments).unwrap()),
            (name, arguments)
        );
    }
    let ids: HashSet<_> = reply.calls.iter().map(|call| call.id.as_str()).collect();
    assert!(ids.len() == 3 && ids.contains("call_a") && !ids.contains(""), "{ids:?}");
    assert_eq!(rig.asked(&after(task(), reply)).await.history.len(), 7);
}

pub async fn usage_includes_cache_and_reasoning(rig: Rig) {
    let mut usage = Usage::new(1000, 300);
    (usage.cached_tokens, usage.reasoning_tokens) = (700, 200);
    assert_eq!(rig.answer(&task(), &Said { usage: Some(usage), ..Said::text("fine") }).await.usage, usage);
}

pub async fn missing_usage_is_estimated(rig: Rig) {
    let usage = rig.answer(&task(), &Said { usage: None, ..Said::text("fine") }).await.usage;
    assert!(usage.estimated && usage.input_tokens > 0 && usage.output_tokens > 0, "{usage:?}");
}

pub async fn endings_are_told_apart(rig: Rig) {
    for (ending, text, finish) in [
        (Ending::Length, "It was a", Finish::Length),
        (Ending::Length, "", Finish::Length),
        (Ending::Refusal, "I won't", Finish::ContentFilter),
        (Ending::Refusal, "", Finish::ContentFilter),
        (Ending::Novel, "fine", Finish::Complete),
    ] {
        let reply = rig.answer(&task(), &Said { ending, ..Said::text(text) }).await.reply;
        assert_eq!((reply.text.as_str(), reply.finish), (text, finish), "{ending:?}");
    }
}

pub async fn rate_headers_are_read(rig: Rig) {
    let headers = rig.wire.rate_headers();
    let expected =
        [(600, Some(599)), (90_000, Some(80_000))].map(|limit| (!headers.is_empty()).then_some(limit));
    let reply = headers
        .into_iter()
        .fold(rig.reply(&Said::text("fine")), |reply, (name, value)| reply.header(name, value));
    let rates = rig.call(&task(), [reply]).await.outcome.unwrap().rates;
    let read =
        |allowance: Option<Allowance>| allowance.map(|allowance| (allowance.per_minute, allowance.remaining));
    assert_eq!([rates.requests, rates.tokens].map(read), expected);
}
