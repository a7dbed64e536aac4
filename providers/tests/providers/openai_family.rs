//! Where Azure, OpenRouter and compatible servers differ, and what the whole family does with a schema.

use convoke_domain::{
    Finish, Message, ModelSettings, Prompt, ProviderKind, ProviderSettings, Reasoning, Reply, Schema,
    ToolChoice, ToolSpec, controls,
};
use convoke_providers::{ErrorKind, ModelClient, Providers, Unobserved};
use convoke_testkit::{MockProvider, Response, call, completion, refuse, say};
use serde_json::{Value, json};

use crate::support::{after, ask, client_of, prompt, provider_at};

fn provider(mock: &MockProvider, kind: ProviderKind) -> ProviderSettings {
    let mut provider = provider_at(mock).with_api_key("the-secret-key");
    provider.kind = kind;
    provider
}

fn client(mock: &MockProvider, kind: ProviderKind, settings: &ModelSettings) -> ModelClient {
    Providers::new().client(&provider(mock, kind), settings).unwrap()
}

async fn sent(kind: ProviderKind, settings: &ModelSettings, prompt: &Prompt) -> Value {
    let mock = MockProvider::in_turn([say("fine")]);
    client(&mock, kind, settings).call(prompt, &mut Unobserved).await.unwrap();
    mock.requests()[0].body().clone()
}

fn held_to(schema: Value) -> Prompt {
    let (mut prompt, schema) = (prompt("go"), Schema::new(schema).unwrap());
    prompt.tools = [controls::done(Some(&schema))].into();
    prompt.output_schema = Some(schema);
    prompt
}

#[tokio::test]
async fn azure_is_reached_from_any_form_of_its_url() {
    let (v1, dated) =
        ("/openai/v1/responses", "/openai/deployments/a%2Fb/chat/completions?api-version=2024-10-21");
    for (base, version, path) in [
        ("", None, v1),
        ("/openai/", None, v1),
        ("/openai/v1/", None, v1),
        ("", Some("preview"), "/openai/v1/responses?api-version=preview"),
        ("", Some("2024-10-21"), dated),
        ("/openai/v1", Some("2024-10-21"), dated),
        ("/openai/deployments/a%2Fb?api-version=old", Some("2024-10-21"), dated),
    ] {
        let mock = MockProvider::in_turn([
            say("fine").with("output", json!([{ "type": "message", "content": "fine" }]))
        ]);
        let mut provider = provider(&mock, ProviderKind::Azure);
        (provider.base_url, provider.api_version) = (mock.root() + base, version.map(String::from));
        ask(&Providers::new().client(&provider, &ModelSettings::new("a/b")).unwrap(), "go").await.unwrap();
        let request = mock.requests().remove(0);
        assert_eq!(request.path(), path);
        assert_eq!(
            (request.header("api-key"), request.header("authorization")),
            (Some("the-secret-key"), None)
        );
    }
}

#[tokio::test]
async fn a_dated_azure_api_gets_responses_for_a_model_that_needs_it() {
    let mock =
        MockProvider::in_turn([say("").with("output", json!([{ "type": "message", "content": "fine" }]))]);
    let mut provider = provider(&mock, ProviderKind::Azure);
    (provider.base_url, provider.api_version) = (mock.root(), Some("2025-04-01-preview".to_owned()));
    ask(&Providers::new().client(&provider, &ModelSettings::new("gpt-6-luna")).unwrap(), "go").await.unwrap();
    assert_eq!(mock.requests()[0].path(), "/openai/responses?api-version=2025-04-01-preview");
}

#[tokio::test]
async fn errors_of_azure_and_openrouter_are_told_apart() {
    let error = |status: u16, code: Value, metadata: Value| {
        Response::json(json!({ "error": { "code": code, "message": "No.", "metadata": metadata } }))
            .status(status)
    };
    for (response, kind) in [
        (error(400, json!("content_filter"), Value::Null), ErrorKind::ContentFilter),
        (error(404, json!("DeploymentNotFound"), Value::Null), ErrorKind::NotFound),
        (error(402, json!(402), json!({ "limit_source": "openrouter_credits" })), ErrorKind::QuotaExhausted),
        (
            error(403, json!(403), json!({ "limit_source": "openrouter_key_limit" })),
            ErrorKind::QuotaExhausted,
        ),
        (
            error(402, json!(402), json!({ "limit_source": "openrouter_in_flight_budget" })),
            ErrorKind::RateLimited,
        ),
        (error(200, json!(502), json!({ "raw": "upstream" })), ErrorKind::Server),
    ] {
        let mock = MockProvider::in_turn([response]);
        let error = client_of(&provider(&mock, ProviderKind::OpenRouter)).probe().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
}

#[tokio::test]
async fn only_openrouter_is_believed_about_cost() {
    let usage = |is_byok: bool| {
        let details = json!({ "upstream_inference_cost": 0.5 });
        json!({ "prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25, "is_byok": is_byok, "cost_details": details })
    };
    for (kind, is_byok, dollars) in [
        (ProviderKind::OpenRouter, false, Some(0.25)),
        (ProviderKind::OpenRouter, true, Some(0.75)),
        (ProviderKind::OpenAi, false, None),
    ] {
        let mock = MockProvider::in_turn([say("fine").with("usage", usage(is_byok))]);
        let answer = ask(&client_of(&provider(&mock, kind)), "go").await.unwrap();
        assert_eq!(answer.completion.usage.cost_usd.map(|cost| cost.dollars()), dollars);
    }
}

#[tokio::test]
async fn openrouter_gets_cache_markers_for_the_models_that_need_them() {
    let marked = async |model: &str, mut prompt: Prompt| {
        prompt.system = Some("Be brief.".into());
        let body = sent(ProviderKind::OpenRouter, &ModelSettings::new(model), &prompt).await;
        let messages = body["messages"].as_array().unwrap();
        messages.iter().map(|m| m["content"][0]["cache_control"]["type"] == "ephemeral").collect::<Vec<_>>()
    };
    let later = || after(Reply::call("ls", json!({})));
    assert_eq!(marked("anthropic/claude", prompt("go")).await, [true, false]);
    assert_eq!(marked("anthropic/claude", later()).await, [true, false, false, true]);
    assert_eq!(marked("openai/gpt", later()).await, [false; 4]);
}

#[tokio::test]
async fn reasoning_is_asked_for_in_each_servers_terms() {
    let mut settings = ModelSettings::new("m");
    settings.reasoning.insert(Reasoning::default()).budget_tokens = Some(1024);
    let (router, other) = (ProviderKind::OpenRouter, ProviderKind::OpenAi);
    assert_eq!(sent(router, &settings, &prompt("go")).await["reasoning"], json!({ "max_tokens": 1024 }));
    assert_eq!(sent(other, &settings, &prompt("go")).await["reasoning_effort"], "low");
    settings.reasoning.insert(Reasoning::default()).effort = Some("high".into());
    let body = sent(router, &settings, &prompt("go")).await;
    assert_eq!((&body["reasoning"], body.get("reasoning_effort")), (&json!({ "effort": "high" }), None));
}

#[tokio::test]
async fn mistral_alone_gets_a_turn_between_tool_and_user_and_ids_of_its_form() {
    let mut prompt = after(Reply::call("ls", json!({})));
    std::sync::Arc::make_mut(&mut prompt.messages).push(Message::User("Wrap up.".into()));
    let roles = |body: &Value| -> Value {
        body["messages"].as_array().unwrap().iter().map(|m| m["role"].clone()).collect()
    };
    let other = sent(ProviderKind::OpenAi, &ModelSettings::new("qwen"), &prompt).await;
    assert_eq!(roles(&other), json!(["user", "assistant", "tool", "user"]));
    let body = sent(ProviderKind::OpenAi, &ModelSettings::new("Devstral-Small"), &prompt).await;
    assert_eq!(roles(&body), json!(["user", "assistant", "tool", "assistant", "user"]));
    let id = body["messages"][1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()), "{id}");
    assert_eq!(body["messages"][2]["tool_call_id"], id);
}

#[tokio::test]
async fn a_calls_signature_goes_back_on_that_call() {
    let signed = json!({ "google": { "thought_signature": "SIG" } });
    let calls =
        json!([{ "function": { "name": "a" }, "extra_content": signed }, { "function": { "name": "b" } }]);
    let mock = MockProvider::in_turn([completion(json!({ "tool_calls": calls }), "stop")]);
    let reply = ask(&client_of(&provider_at(&mock)), "go").await.unwrap().completion.reply;
    let body = sent(ProviderKind::OpenAi, &ModelSettings::new("m"), &after(reply)).await;
    let calls = &body["messages"][1]["tool_calls"];
    assert_eq!((&calls[0]["extra_content"], calls[1].get("extra_content")), (&signed, None));
}

#[tokio::test]
async fn a_schema_is_strict_only_if_it_qualifies() {
    let closed = |field: Value| json!({ "type": "object", "properties": { "n": field }, "required": ["n"], "additionalProperties": false });
    let integer = json!({ "type": "integer" });
    for (schema, strict) in [
        (closed(integer.clone()), true),
        (closed(json!({ "type": "array", "items": closed(json!({ "type": ["string", "null"] })) })), true),
        (closed(json!({ "type": "object", "properties": {} })), false),
        (closed(json!({ "oneOf": [integer] })), false),
        (closed(json!({ "type": "string", "format": "uri" })), false),
        (json!({ "type": "object", "properties": { "n": integer }, "additionalProperties": false }), false),
    ] {
        let body = sent(ProviderKind::OpenAi, &ModelSettings::new("m"), &held_to(schema.clone())).await;
        assert_eq!(
            body["response_format"]["json_schema"],
            json!({ "name": "answer", "schema": schema, "strict": strict })
        );
        assert_eq!(body.get("tools"), None);
    }
}

#[tokio::test]
async fn a_root_that_is_no_object_is_wrapped_and_unwrapped() {
    let schema =
        json!({ "type": "array", "items": { "$ref": "#/$defs/n" }, "$defs": { "n": { "type": "integer" } } });
    for said in [r#"{"answer": [1, 2]}"#, "```json\n{\"answer\": [1, 2]}\n```", "[1,2]"] {
        let mock = MockProvider::in_turn([say(said)]);
        let answer =
            client_of(&provider_at(&mock)).call(&held_to(schema.clone()), &mut Unobserved).await.unwrap();
        assert_eq!(
            (answer.completion.reply.text.as_str(), answer.completion.reply.finish),
            ("[1,2]", Finish::Complete)
        );
        let request = mock.requests().remove(0);
        let wrapper = &request.body()["response_format"]["json_schema"]["schema"];
        let compiled = Schema::new(wrapper.clone()).unwrap();
        assert!(
            compiled.check(&json!({ "answer": [1] })).is_ok()
                && compiled.check(&json!({ "answer": ["a"] })).is_err()
        );
        assert!(request.messages()[0]["content"].as_str().unwrap().ends_with(&wrapper.to_string()));
    }
}

#[tokio::test]
async fn native_output_gives_way_to_tools_that_may_or_must_be_called() {
    let (plain, mut required) = (ModelSettings::new("m"), ModelSettings::new("m"));
    required.tool_choice = Some(ToolChoice::Required);
    let alone = held_to(json!({ "type": "object" }));
    let mut with_ls = alone.clone();
    with_ls.tools = [alone.tools[0].clone(), ToolSpec::new("ls", "Lists.", json!({}))].into();
    for (settings, prompt) in [(&plain, &with_ls), (&required, &alone)] {
        let body = sent(ProviderKind::OpenAi, settings, prompt).await;
        assert_eq!(
            (body.get("response_format"), &body["tools"][0]["function"]["name"]),
            (None, &json!("done"))
        );
    }
}

#[tokio::test]
async fn a_refusal_of_native_output_is_remembered_but_another_400_is_not() {
    let (no, done) = (|| refuse(400, "No."), || call("done", json!({ "answer": {} })));
    let mock = MockProvider::in_turn([no(), no(), no(), done(), done()]);
    let (client, prompt) = (client_of(&provider_at(&mock)), held_to(json!({ "type": "object" })));
    for succeeds in [false, true, true] {
        assert_eq!(client.call(&prompt, &mut Unobserved).await.is_ok(), succeeds);
    }
    let native: Vec<_> = mock.requests().iter().map(|r| r.body().get("response_format").is_some()).collect();
    assert_eq!(native, [true, false, true, false, false]);
}

#[tokio::test]
async fn native_output_that_is_insisted_on_does_not_fall_back() {
    let mock = MockProvider::start(|_| refuse(400, "No."));
    let mut settings = ModelSettings::new("m");
    settings.structured_output = Some(true);
    let client = client(&mock, ProviderKind::OpenAi, &settings);
    assert!(client.call(&held_to(json!({ "type": "object" })), &mut Unobserved).await.is_err());
    assert_eq!(mock.count(), 1);
}
