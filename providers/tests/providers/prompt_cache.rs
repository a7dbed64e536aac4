//! The markers by which OpenAI's cache holds what requests share, and no more.

use convoke_domain::{ModelSettings, Prompt, ProviderKind};
use convoke_providers::{Providers, Unobserved};
use convoke_testkit::{MockProvider, Response, refuse, say};
use serde_json::{Value, json};

use crate::{
    contract::rig::task,
    support::{prompt, provider_at},
};

fn row() -> Prompt {
    let mut row = prompt("go");
    row.system = Some("Be brief.".into());
    row
}

/// A reply in both formats.
fn fine() -> Response {
    say("fine").with("output", json!([{ "type": "message", "content": "fine" }]))
}

async fn bodies(kind: ProviderKind, model: &str, prompts: &[Prompt], replies: Vec<Response>) -> Vec<Value> {
    let mock = MockProvider::in_turn(replies);
    let mut provider = provider_at(&mock);
    (provider.kind, provider.fronts_openai) = (kind, kind != ProviderKind::OpenRouter);
    let client = Providers::new().client(&provider, &ModelSettings::new(model)).unwrap();
    for prompt in prompts {
        client.call(prompt, &mut Unobserved).await.unwrap();
    }
    mock.requests().iter().map(|request| request.body().clone()).collect()
}

fn marked(bodies: Vec<Value>) -> Vec<bool> {
    bodies.iter().map(|body| body.to_string().contains("prompt_cache")).collect()
}

#[tokio::test]
async fn the_system_message_is_marked_and_only_a_conversation_is_written() {
    let explicit = json!({ "mode": "explicit" });
    for (kind, model, list, role, part) in [
        (ProviderKind::OpenAiResponses, "gpt-6-luna", "input", "developer", "input_text"),
        (ProviderKind::OpenAi, "gpt-5.6-sol", "messages", "system", "text"),
        (ProviderKind::OpenRouter, "openai/gpt-6-luna", "messages", "system", "text"),
    ] {
        let sent = bodies(kind, model, &[row(), task()], vec![fine(); 2]).await;
        for body in &sent {
            let content = json!([{ "type": part, "text": "Be brief.", "prompt_cache_breakpoint": explicit }]);
            assert_eq!((&body[list][0]["role"], &body[list][0]["content"]), (&json!(role), &content));
            assert_eq!(body.get("instructions"), None);
        }
        assert_eq!([0, 1].map(|at| sent[at].get("prompt_cache_options")), [Some(&explicit), None]);
    }
}

#[tokio::test]
async fn earlier_models_get_no_marker() {
    for model in ["gpt-5.5", "gpt-4o-2024-08-06", "gpt-35-turbo", "gpt-oss-20b"] {
        assert_eq!(
            marked(bodies(ProviderKind::Azure, model, &[row()], vec![fine()]).await),
            [false],
            "{model}"
        );
    }
}

#[tokio::test]
async fn a_deployment_gets_markers_once_it_reports_a_write_and_until_it_refuses_them() {
    let written = fine()
        .with("usage", json!({ "input_tokens": 9, "input_tokens_details": { "cache_write_tokens": 8 } }));
    let refusal = refuse(400, "Unknown parameter: 'prompt_cache_options'.");
    let replies = vec![written.clone(), fine(), refusal, written, fine()];
    let sent = bodies(ProviderKind::Azure, "prod", &vec![row(); 4], replies).await;
    assert_eq!(marked(sent), [false, true, true, false, false]);
}
