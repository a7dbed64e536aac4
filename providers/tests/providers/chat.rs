//! Chat Completions: what is sent, and how replies are read.

use convoke_domain::{Finish, ModelSettings, Reply, ToolSpec};
use convoke_providers::{Completion, Providers, Unobserved};
use convoke_testkit::{MockProvider, Response, call, completion, say};
use serde_json::{Value, json};

use crate::support::{after, ask, client_of, provider_at, sse};

async fn read(response: Response) -> Completion {
    let mock = MockProvider::in_turn([response]);
    ask(&client_of(&provider_at(&mock)), "go").await.unwrap().completion
}

#[tokio::test]
async fn a_request_holds_the_prompt_and_nothing_else() {
    let mock = MockProvider::in_turn([say("fine")]);
    let mut provider = provider_at(&mock).with_api_key("sk-test\n");
    provider.base_url += "/?version=1";
    let mut settings = ModelSettings::new("m");
    (settings.temperature, settings.max_tokens) = (Some(0.2), Some(50));
    let mut prompt = after(Reply::call("ls", json!({ "path": "." })));
    prompt.system = Some("Be brief.".into());
    prompt.tools = [ToolSpec::new("ls", "Lists.", json!({ "type": "object" }))].into();
    let client = Providers::new().client(&provider, &settings).unwrap();
    let completion = client.call(&prompt, &mut Unobserved).await.unwrap().completion;
    assert_eq!(
        (completion.reply, completion.response_id.as_deref()),
        (Reply::say("fine"), Some("chatcmpl-1"))
    );
    let request = mock.requests().remove(0);
    assert_eq!(request.path(), "/v1/chat/completions?version=1");
    assert_eq!(request.header("authorization"), Some("Bearer sk-test"));
    let call = json!({ "type": "function", "id": "call_1", "function": { "name": "ls", "arguments": r#"{"path":"."}"# } });
    let tool = json!({ "name": "ls", "description": "Lists.", "parameters": { "type": "object" } });
    let expected = json!({
        "model": "m",
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "go" },
            { "role": "assistant", "content": null, "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "call_1", "content": "seen" },
        ],
        "tools": [{ "type": "function", "function": tool }],
        "temperature": 0.2,
        "max_tokens": 50,
        "stream": false,
    });
    assert_eq!(*request.body(), expected);
}

#[tokio::test]
async fn openai_gets_its_own_name_for_the_cap_and_no_key_means_no_header() {
    let mock = MockProvider::in_turn([say("fine")]);
    let (mut provider, mut settings) = (provider_at(&mock), ModelSettings::new("m"));
    (provider.fronts_openai, settings.max_tokens) = (true, Some(50));
    ask(&Providers::new().client(&provider, &settings).unwrap(), "go").await.unwrap();
    let request = mock.requests().remove(0);
    let messages = json!([{ "role": "user", "content": "go" }]);
    assert_eq!(
        *request.body(),
        json!({ "model": "m", "messages": messages, "max_completion_tokens": 50, "stream": false })
    );
    assert_eq!((request.path(), request.header("authorization")), ("/v1/chat/completions", None));
}

#[tokio::test]
async fn missing_ids_and_arguments_are_mended() {
    let calls = json!([
        { "id": "", "function": { "name": "a", "arguments": "" } },
        { "function": { "name": "b" } },
        { "id": "same", "function": { "name": "c", "arguments": { "n": 1 } } },
        { "id": "same", "function": { "name": "d", "arguments": "{oops" } },
    ]);
    let reply = read(completion(json!({ "tool_calls": calls }), "stop")).await.reply;
    let calls: Vec<_> = reply.calls.iter().map(|call| (call.id.as_str(), call.arguments.as_str())).collect();
    assert_eq!(
        calls,
        [("c00001000", "{}"), ("c00001001", "{}"), ("same", r#"{"n":1}"#), ("c00001003", "{oops")]
    );
    let mock = MockProvider::in_turn([say("fine")]);
    client_of(&provider_at(&mock)).call(&after(reply), &mut Unobserved).await.unwrap();
    let request = mock.requests().remove(0);
    assert!(request.calls_are_paired());
    assert_eq!(
        request.messages()[1]["tool_calls"][3]["function"]["arguments"],
        r#"{"invalid_json":"{oops"}"#
    );
}

#[tokio::test]
async fn usage_is_read_or_else_estimated() {
    for odd in
        [json!({}), Value::Null, json!("none"), json!({ "prompt_tokens": -1, "completion_tokens": null })]
    {
        let usage = read(say("fine").with("usage", odd)).await.usage;
        assert!(usage.estimated && usage.input_tokens > 0 && usage.output_tokens > 0);
    }
    let full = json!({
        "prompt_tokens": 100.0, "completion_tokens": 10, "total_tokens": 140,
        "prompt_tokens_details": { "cached_tokens": 60, "audio_tokens": null },
        "completion_tokens_details": { "reasoning_tokens": 30 },
    });
    let usage = read(say("fine").with("usage", full)).await.usage;
    assert_eq!(
        [usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.reasoning_tokens],
        [100, 40, 60, 30]
    );
    assert!(!usage.estimated);
}

#[tokio::test]
async fn unknown_values_do_not_spoil_a_reply() {
    let parts = json!([{ "type": "thinking", "text": "hm" }, { "type": "text", "text": "fi" }, { "type": "text", "text": "ne" }]);
    for response in [
        say("fine").finish("eos_token").with("service_tier", json!("on_demand")),
        say("fine").with("id", json!(7)).with("model", Value::Null).with("error", Value::Null),
        say("fine").with("error", json!({ "code": 0, "message": "" })),
        completion(json!({ "content": parts, "tool_calls": null, "refusal": null }), "stop"),
        Response::json(json!({ "choices": [{ "message": { "content": "fine" }, "finish_reason": null }] })),
    ] {
        let reply = read(response).await.reply;
        assert_eq!((reply.text.as_str(), reply.finish), ("fine", Finish::Complete));
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_or_refused_says_so() {
    for (response, finish) in [
        (say("half").finish("length"), Finish::Length),
        (call("ls", json!("{\"pa")).finish("length"), Finish::Length),
        (completion(json!({}), "content_filter"), Finish::ContentFilter),
        (completion(json!({ "refusal": "I can't." }), "stop"), Finish::ContentFilter),
    ] {
        assert_eq!(read(response).await.reply.finish, finish);
    }
}

#[tokio::test]
async fn reasoning_goes_back_to_the_model_that_wrote_it_and_no_other() {
    let calls = [convoke_testkit::tool_call("ls", json!({}))];
    let reply =
        read(completion(json!({ "reasoning_content": "hm", "tool_calls": calls }), "tool_calls")).await.reply;
    let mock = MockProvider::start(|_| say("fine"));
    for model in ["m", "other"] {
        let client = Providers::new().client(&provider_at(&mock), &ModelSettings::new(model)).unwrap();
        client.call(&after(reply.clone()), &mut Unobserved).await.unwrap();
    }
    let sent: Vec<_> = mock
        .requests()
        .iter()
        .map(|request| request.messages()[1].get("reasoning_content").cloned())
        .collect();
    assert_eq!(sent, [Some(json!("hm")), None]);
}

#[tokio::test]
async fn a_reply_spread_over_choices_is_one_reply() {
    let ls =
        |id: &str| json!({ "tool_calls": [{ "id": id, "function": { "name": "ls", "arguments": "{}" } }] });
    let parts = [
        json!({ "content": "" }),
        json!({ "content": "Looking." }),
        ls("a"),
        ls("b"),
        json!({ "content": "Or else." }),
    ];
    let choice = |(index, said)| json!({ "index": index, "delta": said, "finish_reason": "tool_calls" });
    let streamed = sse(parts.iter().enumerate().map(|part| json!({ "choices": [choice(part)] })));
    let whole = parts.iter().map(|said| json!({ "index": 0, "message": said })).collect();
    for response in [say("").with("choices", whole), streamed] {
        let reply = read(response).await.reply;
        let ids: Vec<_> = reply.calls.iter().map(|call| call.id.as_str()).collect();
        assert_eq!((reply.text.as_str(), ids), ("Looking.", vec!["a", "b"]));
    }
}

#[tokio::test]
async fn of_choices_that_were_asked_for_only_the_first_is_used() {
    let choice = json!({ "message": { "tool_calls": [{ "function": { "name": "ls" } }] } });
    let mock = MockProvider::in_turn([say("").with("choices", json!([choice, choice]))]);
    let mut settings = ModelSettings::new("m");
    settings.extra_body.insert("n".to_owned(), json!(2));
    let client = Providers::new().client(&provider_at(&mock), &settings).unwrap();
    assert_eq!(ask(&client, "go").await.unwrap().completion.reply.calls.len(), 1);
}

#[tokio::test]
async fn a_call_is_read_in_the_older_form_and_when_it_is_encoded_twice() {
    let twice = json!({ "name": "ls", "arguments": json!(r#"{"n":1}"#).to_string() });
    for message in [
        json!({ "function_call": twice }),
        json!({ "function_call": twice, "tool_calls": [{ "function": twice }] }),
    ] {
        let calls = read(completion(message, "function_call")).await.reply.calls;
        assert_eq!((calls.len(), calls[0].arguments.as_str()), (1, r#"{"n":1}"#));
    }
}

#[tokio::test]
async fn reasoning_is_kept_under_any_name() {
    let parts = json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] }, { "type": "text", "text": "so" }]);
    for message in [
        json!({ "content": "so", "reasoning": "hm" }),
        json!({ "content": "so", "reasoning_text": "hm" }),
        json!({ "content": parts }),
    ] {
        let reply = read(completion(message, "stop")).await.reply;
        assert_eq!((reply.text.as_str(), reply.reasoning.as_str()), ("so", "hm"));
    }
    let calls = [convoke_testkit::tool_call("ls", json!({}))];
    let reply = read(completion(json!({ "reasoning": "hm", "tool_calls": calls }), "tool_calls")).await.reply;
    let mock = MockProvider::in_turn([say("fine")]);
    client_of(&provider_at(&mock)).call(&after(reply), &mut Unobserved).await.unwrap();
    assert_eq!(mock.requests()[0].messages()[1]["reasoning"], "hm");
}

#[tokio::test]
async fn the_cache_is_counted_under_any_name_and_inside_or_outside_the_input() {
    for mut counts in [
        json!({ "prompt_tokens": 100, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 20 }),
        json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 10, "cache_creation_tokens": 20 } }),
        json!({ "prompt_tokens": 70, "total_tokens": 105, "cached_tokens": 10, "cache_write_tokens": 20 }),
    ] {
        counts["completion_tokens"] = json!(5);
        let usage = read(say("fine").with("usage", counts)).await.usage;
        let read = [usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens];
        assert_eq!(read, [100, 10, 20, 5]);
    }
}
