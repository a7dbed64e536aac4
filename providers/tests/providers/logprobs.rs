//! How sure a model was of its answer.

use convoke_domain::{ModelSettings, ProviderKind};
use convoke_providers::{ModelClient, Providers};
use convoke_testkit::{MockProvider, Response, refuse, say};
use serde_json::{Value, json};

use crate::support::{ask, client_of, complete, prompt, provider_at, sse};

fn client(mock: &MockProvider, kind: ProviderKind) -> ModelClient {
    let (mut provider, mut settings) = (provider_at(mock), ModelSettings::new("m"));
    (provider.kind, settings.logprobs) = (kind, true);
    Providers::new().client(&provider, &settings).unwrap()
}

fn token(text: &str, logprob: f64) -> Value {
    json!({ "token": text, "logprob": logprob, "bytes": text.as_bytes(), "top_logprobs": [] })
}

async fn logprob(client: &ModelClient, streamed: bool) -> Option<f64> {
    complete(client, &prompt("go"), streamed).await.0.unwrap().reply.logprob
}

#[tokio::test]
async fn chat_completions_give_them_whole_or_streamed() {
    let choice = |part: &str, text: &str, tokens: Value| json!({ "choices": [{ part: { "content": text }, "logprobs": { "content": tokens } }] });
    let mock = MockProvider::in_turn([
        Response::json(choice("message", "spam", json!([token("sp", -0.5), token("am", -0.25)]))),
        sse([
            choice("delta", "sp", json!([token("sp", -0.5)])),
            choice("delta", "am", json!([token("am", -0.25)])),
            json!({ "choices": [{ "delta": {}, "logprobs": null, "finish_reason": "stop" }] }),
        ]),
        Response::json(choice("message", "spam", json!("none"))),
    ]);
    let client = client(&mock, ProviderKind::OpenAi);
    for (streamed, wanted) in [(false, Some(-0.75)), (true, Some(-0.75)), (false, None)] {
        assert_eq!(logprob(&client, streamed).await, wanted);
    }
    assert_eq!(mock.requests()[0].body()["logprobs"], true);
}

#[tokio::test]
async fn the_responses_api_gives_them_with_its_text() {
    let content = json!([{ "type": "output_text", "text": "spam", "logprobs": [token("spam", -0.5)] }]);
    let reply = json!({ "status": "completed", "output": [{ "type": "message", "content": content }] });
    let mock = MockProvider::in_turn([Response::json(reply)]);
    assert_eq!(logprob(&client(&mock, ProviderKind::OpenAiResponses), false).await, Some(-0.5));
    assert!(mock.requests()[0].contains("message.output_text.logprobs"));
}

#[tokio::test]
async fn a_server_that_refuses_them_is_asked_without_from_then_on() {
    for status in [400, 403, 422] {
        let mock = MockProvider::start(move |request| match request.contains("logprobs") {
            true => refuse(status, "You are not allowed to request logprobs from this model"),
            false => say("spam"),
        });
        let client = client(&mock, ProviderKind::OpenAi);
        assert_eq!(
            (logprob(&client, false).await, logprob(&client, false).await, mock.count()),
            (None, None, 3)
        );
        ask(&client_of(&provider_at(&mock)), "go").await.unwrap();
        assert_eq!(mock.count(), 4);
    }
}
