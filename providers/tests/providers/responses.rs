//! The Responses API's own ways, and llama-server's.

use convoke_domain::{Finish, ModelSettings, ProviderKind};
use convoke_providers::{ErrorKind, ModelClient, Providers, Unobserved};
use convoke_testkit::{MockProvider, Response};
use serde_json::{Value, json};

use crate::support::{after, ask, complete, prompt, provider_at, sse};

fn client(mock: &MockProvider, model: &str) -> ModelClient {
    let (mut provider, mut settings) = (provider_at(mock), ModelSettings::new(model));
    (provider.kind, settings.max_tokens) = (ProviderKind::OpenAiResponses, Some(50));
    Providers::new().client(&provider, &settings).unwrap()
}

fn message(text: &str) -> Value {
    json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
}

fn completed(output: Value) -> Response {
    Response::json(json!({ "status": "completed", "output": output }))
}

#[tokio::test]
async fn reasoning_is_replayed_in_its_place_and_only_to_its_model() {
    let thought =
        |id: &str| json!({ "type": "reasoning", "id": id, "summary": [], "encrypted_content": "SEALED" });
    let bare = json!({ "type": "reasoning", "id": "rs_0", "summary": [] });
    let call =
        json!({ "type": "function_call", "id": "fc_1", "call_id": "c", "name": "ls", "arguments": "{}" });
    let output = json!([bare, thought("rs_1"), message("Looking."), thought("rs_2"), call, thought("rs_3")]);
    let mock = MockProvider::start(move |_| completed(output.clone()));
    let later = after(ask(&client(&mock, "m"), "go").await.unwrap().completion.reply);
    for model in ["m", "other"] {
        client(&mock, model).call(&later, &mut Unobserved).await.unwrap();
    }
    let requests = mock.requests();
    let [own, other] = [1, 2].map(|at| requests[at].body()["input"].as_array().unwrap());
    assert_eq!(own[1..5], [thought("rs_1"), message("Looking."), thought("rs_2"), call]);
    let kinds: Vec<_> = other.iter().map(|item| item["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["message", "message", "function_call", "function_call_output"]);
    assert!(other.iter().all(|item| item.get("id").is_none()));
}

#[tokio::test]
async fn commentary_is_no_part_of_a_final_answer() {
    let [mut aside, mut answer] = [message("Let me see."), message("4")];
    (aside["phase"], answer["phase"]) = ("commentary".into(), "final_answer".into());
    let mock = MockProvider::in_turn([completed(json!([aside, answer]))]);
    assert_eq!(ask(&client(&mock, "m"), "go").await.unwrap().completion.reply.text, "4");
}

#[tokio::test]
async fn a_stream_needs_no_indexes_and_no_output_at_its_end() {
    let delta = |text: &str| json!({ "type": "response.output_text.delta", "delta": text });
    let call = json!({ "type": "function_call", "call_id": "", "name": "ls", "arguments": "" });
    let mock = MockProvider::in_turn([sse([
        delta("fi"),
        delta("ne"),
        json!({ "type": "response.output_item.done", "item": call }),
        json!({ "type": "response.completed", "response": { "output": [] } }),
    ])]);
    let (completion, heard) = complete(&client(&mock, "m"), &prompt("go"), true).await;
    let reply = completion.unwrap().reply;
    assert_eq!((reply.text.as_str(), heard), ("fine", vec!["fi".to_owned(), "ne".to_owned()]));
    assert_eq!((reply.calls[0].id.as_str(), reply.calls[0].arguments.as_str()), ("c00001000", "{}"));
}

#[tokio::test]
async fn a_reply_that_fills_the_cap_is_cut_even_if_it_is_called_completed() {
    for (written, finish) in [(49, Finish::Complete), (50, Finish::Length)] {
        let usage = json!({ "input_tokens": 9, "output_tokens": written });
        let mock = MockProvider::in_turn([completed(json!([message("half")])).with("usage", usage)]);
        assert_eq!(ask(&client(&mock, "m"), "go").await.unwrap().completion.reply.finish, finish);
    }
}

#[tokio::test]
async fn each_way_that_a_stream_fails_is_an_error() {
    let failed = |error: Value| json!({ "type": "response.failed", "response": { "error": error } });
    for (event, kind) in [
        (failed(json!({ "code": "server_error", "message": "Oops." })), ErrorKind::Server),
        (failed(json!({ "code": "context_length_exceeded" })), ErrorKind::ContextOverflow),
        (failed(json!({ "code": "invalid_prompt" })), ErrorKind::InvalidRequest),
        (failed(Value::Null), ErrorKind::Interrupted),
        (
            json!({ "type": "error", "code": "insufficient_quota", "message": "Pay." }),
            ErrorKind::QuotaExhausted,
        ),
        (json!({ "type": "response.output_item.done", "item": message("whole") }), ErrorKind::Interrupted),
    ] {
        let mock = MockProvider::in_turn([sse([event])]);
        assert_eq!(complete(&client(&mock, "m"), &prompt("go"), true).await.0.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_call_that_comes_only_in_deltas_is_not_lost() {
    let delta = |text: &str| json!({ "type": "response.function_call_arguments.delta", "delta": text });
    let call = json!({ "type": "function_call", "call_id": "c", "name": "ls", "arguments": "" });
    let mock = MockProvider::in_turn([sse([
        json!({ "type": "response.output_item.added", "item": call }),
        delta("{\"n\""),
        delta(":1}"),
        json!({ "type": "response.completed", "response": {} }),
    ])]);
    assert_eq!(
        ask(&client(&mock, "m"), "go").await.unwrap().completion.reply.calls[0].arguments,
        r#"{"n":1}"#
    );
}
