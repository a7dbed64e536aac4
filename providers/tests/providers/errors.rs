//! What each failure of a server comes to.

use std::time::Duration;

use convoke_domain::{ModelSettings, ProviderKind, ProviderSettings};
use convoke_providers::{ErrorKind::*, ModelError, Providers, SetupError};
use convoke_testkit::{MockProvider, Response, cut, hang, refuse, say};
use serde_json::json;

use crate::support::{ask, client_of, provider_at};

async fn error_of(response: Response) -> ModelError {
    let mock = MockProvider::in_turn([response]);
    let mut provider = provider_at(&mock).with_api_key("sk-secret");
    provider.api_key_env = Some("MY_KEY".to_owned());
    let error = ask(&client_of(&provider), "go").await.unwrap_err();
    assert_eq!(mock.count(), 1, "{error}");
    error
}

#[tokio::test]
async fn errors_that_no_other_row_escapes_stop_a_batch() {
    for (response, kind, words) in [
        (
            refuse(401, "Wrong key: sk-secret."),
            Authentication,
            "Wrong key: [redacted]; check the key in MY_KEY",
        ),
        (
            Response::json(json!([{ "error": { "message": "API key not valid" } }])).status(400),
            Authentication,
            "MY_KEY",
        ),
        (refuse(429, "You exceeded your quota.").code("insufficient_quota"), QuotaExhausted, "add credit"),
        (refuse(429, "Rate limit reached on requests per day (RPD): Limit 1000"), QuotaExhausted, "RPD"),
        (refuse(429, "Rate limit reached on tokens per day (TPD): Limit 100000"), QuotaExhausted, "TPD"),
        (refuse(429, "Over the monthly spending cap"), QuotaExhausted, "cap"),
        (refuse(429, "No").code("contract_spend_limit_reached"), QuotaExhausted, "No"),
        (refuse(402, "Pay up"), QuotaExhausted, "Pay up"),
        (refuse(404, "No such model"), NotFound, "http://127.0.0.1:"),
        (refuse(400, "What?").code("model_not_found"), NotFound, "model's name"),
    ] {
        let error = error_of(response).await;
        assert_eq!((error.kind(), error.stops_batch()), (kind, true), "{error}");
        assert!(error.to_string().contains(words) && !format!("{error:?}").contains("sk-secret"), "{error}");
    }
}

#[tokio::test]
async fn other_errors_fail_one_call() {
    let page = || Response::bytes("text/html", "<html><title>Bad gateway</title><body>…</body></html>");
    let inside = |error| Response::json(json!({ "error": error }));
    for (response, kind, words) in [
        (refuse(400, "bad\n\u{1b}row"), InvalidRequest, "provider `p` answered HTTP 400: bad row"),
        (refuse(400, "Too long").code("context_length_exceeded"), ContextOverflow, "shorten"),
        (refuse(500, "the request exceeds the available context size"), ContextOverflow, "shorten"),
        (refuse(429, "Request too large for m: Limit 10, Requested 20."), RequestTooLarge, "Limit 10"),
        (refuse(403, "Your input was flagged"), ContentFilter, "flagged"),
        (
            Response::json(json!({ "detail": [{ "msg": "no field" }] })).status(422),
            InvalidRequest,
            "no field",
        ),
        (refuse(403, "Not this one"), Authentication, "Not this one"),
        (refuse(498, "No capacity"), Server, "HTTP 498"),
        (Response::empty().status(503), Server, "HTTP 503"),
        (page().status(502), Server, "an HTML page titled \"Bad gateway\""),
        (page(), Server, "is its API"),
        (inside(json!({ "message": "Upstream failed", "code": 502 })), Server, "Upstream failed"),
        (inside(json!({ "message": "No", "code": "400" })), InvalidRequest, "No"),
        (inside(json!("out of memory")), Server, "out of memory"),
        (refuse(400, "Failed to call a function").code("tool_use_failed"), Interrupted, "Failed to call"),
        (say("half").finish("error"), Interrupted, "broke off"),
        (Response::json(json!({ "choices": [] })), Server, "no message"),
        (Response::json(json!({ "choices": "none" })), InvalidReply, "no chat completion"),
        (Response::bytes("application/json", r#"{"choices": [{"mess"#), Interrupted, "part of a reply"),
        (cut(), Interrupted, "broke the connection"),
        (Response::bytes("application/json", vec![b' '; 17 << 20]), InvalidReply, "over 16 MiB"),
    ] {
        let error = error_of(response).await;
        assert_eq!((error.kind(), error.stops_batch()), (kind, false), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_server_may_forbid_or_ask_for_a_retry() {
    let stopped = refuse(403, "Stopped").code("misalignment_policy_violation");
    for (response, first, spare) in [
        (refuse(500, "No").header("x-should-retry", "false"), 1, 1),
        (refuse(400, "No").header("x-should-retry", "true"), 2, 0),
        (refuse(403, "No").header("retry-after", "0.01"), 2, 0),
        (stopped, 1, 0),
    ] {
        let mocks = [MockProvider::in_turn([response, say("fine")]), MockProvider::in_turn([say("fine")])];
        let mut provider = provider_at(&mocks[0]);
        provider.max_retries = 1;
        let _ = ask(&client_of(&provider).with_fallbacks([client_of(&provider_at(&mocks[1]))]), "go").await;
        assert_eq!(mocks.map(|mock| mock.count()), [first, spare]);
    }
}

#[tokio::test]
async fn requests_for_a_day_are_not_read_as_a_minutes() {
    for (remaining, reset, marker, learned) in [
        (14_370, "2m59.56s", "x-other", None),
        (14_399, "1s", "x-groq-region", None),
        (14_370, "125ms", "x-other", Some(14_400)),
        (14_370, "59s", "x-other", Some(14_400)),
    ] {
        let reply = say("fine")
            .header("x-ratelimit-limit-requests", 14_400)
            .header("x-ratelimit-remaining-requests", remaining)
            .header("x-ratelimit-reset-requests", reset)
            .header("x-ratelimit-limit-tokens", 6000)
            .header(marker, "here");
        let mock = MockProvider::in_turn([reply]);
        let rates = ask(&client_of(&provider_at(&mock)), "go").await.unwrap().completion.rates;
        assert_eq!(rates.requests.map(|requests| requests.per_minute), learned, "{reset}");
        assert_eq!(rates.tokens.unwrap().per_minute, 6000);
    }
}

#[tokio::test]
async fn a_key_in_a_reply_is_hidden_unless_it_is_a_placeholder() {
    for (key, shown) in [("sk-0123456789abcdef", "[redacted]"), ("ollama", "ollama")] {
        let call = json!({ "id": "a", "function": { "name": "echo", "arguments": { "message": key } } });
        let message = json!({ "content": key, "reasoning_content": key, "tool_calls": [call] });
        let mock = MockProvider::in_turn([Response::json(json!({ "choices": [{ "message": message }] }))]);
        let client = client_of(&provider_at(&mock).with_api_key(key));
        let reply = ask(&client, "go").await.unwrap().completion.reply;
        assert_eq!((reply.text.as_str(), reply.opaque.is_some()), (shown, key == shown));
        assert_eq!(reply.calls[0].arguments, json!({ "message": shown }).to_string());
    }
}

#[tokio::test]
async fn an_error_inside_a_success_is_retried() {
    let mock = MockProvider::in_turn([Response::json(json!({ "error": { "code": 502 } })), say("fine")]);
    let mut provider = provider_at(&mock);
    provider.max_retries = 1;
    assert_eq!(ask(&client_of(&provider), "go").await.unwrap().completion.reply.text, "fine");
}

#[tokio::test]
async fn a_server_that_never_answers_times_out() {
    let mock = MockProvider::start(|_| hang());
    let mut provider = provider_at(&mock);
    provider.timeout = Duration::from_millis(20);
    assert_eq!(ask(&client_of(&provider), "go").await.unwrap_err().kind(), Timeout);
}

#[tokio::test]
async fn an_unreachable_server_is_named_without_its_secrets() {
    // Bound but not listening, so that the port refuses and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let mut provider =
        ProviderSettings::new("p", ProviderKind::OpenAi, format!("http://me:hidden@{address}/v1?key=hidden"));
    provider.max_retries = 0;
    let error = ask(&client_of(&provider), "go").await.unwrap_err();
    assert_eq!((error.kind(), error.stops_batch()), (Unreachable, true));
    assert!(
        error.to_string().contains(&format!("http://{address}/v1")) && !error.to_string().contains("hidden"),
        "{error}"
    );
}

#[tokio::test]
async fn a_redirect_is_followed_only_on_the_same_server() {
    let redirect = |to: &str| Response::empty().status(307).header("location", to);
    let elsewhere = MockProvider::start(|_| say("fine"));
    let error = error_of(redirect(&elsewhere.base_url())).await;
    assert!(error.to_string().contains("not followed") && elsewhere.count() == 0, "{error}");
    let mock = MockProvider::in_turn([redirect("/v2/chat"), say("fine")]);
    ask(&client_of(&provider_at(&mock)), "go").await.unwrap();
    assert_eq!((mock.requests()[1].path(), mock.requests()[1].intent()), ("/v2/chat", "go"));
}

#[test]
fn unusable_settings_are_refused_before_any_call() {
    let error = |url: &str, key: &str| {
        let provider = ProviderSettings::new("p", ProviderKind::OpenAi, url).with_api_key(key);
        Providers::new().client(&provider, &ModelSettings::new("m")).unwrap_err()
    };
    assert!(matches!(error("localhost:8080/v1", "k"), SetupError::BaseUrl { .. }));
    assert!(matches!(error("", "k"), SetupError::BaseUrl { .. }));
    assert!(matches!(error("http://127.0.0.1/v1", "two\nlines"), SetupError::ApiKey { .. }));
}
