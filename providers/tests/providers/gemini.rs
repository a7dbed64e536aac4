//! What is Gemini's own: signatures on parts, levels of thinking, its reasons and its quotas.

use convoke_domain::Finish;
use convoke_providers::ErrorKind;
use convoke_testkit::Response;
use serde_json::json;

use crate::{
    anthropic::reasoning,
    contract::{
        rig::{Rig, after, stream, task},
        wire::Failure,
        wires::Gemini,
    },
};

#[tokio::test]
async fn signatures_stay_on_their_parts_whatever_comes_before() {
    let rig = Rig::new(&Gemini, true);
    let signed_call = json!({ "functionCall": { "name": "read", "args": {} }, "thoughtSignature": "TWO" });
    let chunks = [
        Gemini::chunk(json!([{ "text": "Hm.", "thought": true }, { "text": "Let " }]), None),
        Gemini::chunk(json!([{ "text": "me " }, { "text": "see.", "thoughtSignature": "ONE" }]), None),
        Gemini::chunk(json!([signed_call, { "functionCall": { "name": "ls" } }]), None),
        Gemini::chunk(json!([{ "text": "", "thoughtSignature": "THREE" }]), Some("STOP")),
    ];
    let exchange = rig.call(&task(), [stream(&chunks)]).await;
    assert_eq!(exchange.heard.concat(), "Let me see.");
    let mut prompt = after(task(), exchange.outcome.unwrap().reply);
    prompt.system = None;
    let parts = json!([
        { "text": "Let me " },
        { "text": "see.", "thoughtSignature": "ONE" },
        signed_call,
        { "functionCall": { "name": "ls", "args": {} } },
        { "text": "", "thoughtSignature": "THREE" },
    ]);
    assert_eq!(rig.sent(&prompt).await.body()["contents"][1]["parts"], parts);
}

#[tokio::test]
async fn each_generation_is_asked_to_think_in_its_own_way() {
    let mut rig = Rig::new(&Gemini, false);
    for (name, setting, expected) in [
        ("gemini-2.5-flash", "none", json!({ "thinkingBudget": 0 })),
        ("gemini-2.5-pro", "none", json!({ "thinkingBudget": 128 })),
        ("gemini-2.5-pro", "medium", json!({ "thinkingBudget": 8192 })),
        ("gemini-3-flash-preview", "none", json!({ "thinkingLevel": "minimal" })),
        ("gemini-3.7-flash", "none", json!({ "thinkingLevel": "low" })),
        ("gemini-flash-latest", "minimal", json!({ "thinkingLevel": "low" })),
        ("gemini-3.1-pro-preview", "minimal", json!({ "thinkingLevel": "low" })),
        ("gemini-3.1-pro-preview", "max", json!({ "thinkingLevel": "high" })),
        ("gemini-3.1-pro-preview", "500", json!({ "thinkingBudget": 500 })),
    ] {
        (rig.model.name, rig.model.reasoning) = (name.to_owned(), reasoning(setting));
        assert_eq!(rig.sent(&task()).await.body()["generationConfig"]["thinkingConfig"], expected, "{name}");
    }
}

#[tokio::test]
async fn a_name_stays_within_its_place_in_the_path() {
    let mut rig = Rig::new(&Gemini, false);
    for (name, path) in [("models/m", "m"), ("../a?b#c", "..%2Fa%3Fb%23c")] {
        rig.model.name = name.to_owned();
        assert_eq!(rig.sent(&task()).await.path(), format!("/v1beta/models/{path}:generateContent"));
    }
}

#[tokio::test]
async fn a_blocked_prompt_or_a_malformed_call_is_no_answer() {
    for streamed in [false, true] {
        let rig = Rig::new(&Gemini, streamed);
        let serve = |chunk| if streamed { stream(&[chunk]) } else { Response::json(chunk) };
        let blocked = serve(json!({ "promptFeedback": { "blockReason": "OTHER" } }));
        assert_eq!(rig.call(&task(), [blocked]).await.outcome.unwrap().reply.finish, Finish::ContentFilter);
        let malformed = serve(Gemini::chunk(json!([{ "text": "Calling" }]), Some("MALFORMED_FUNCTION_CALL")));
        assert_eq!(rig.error(malformed).await.kind(), ErrorKind::Interrupted);
    }
}

#[tokio::test]
async fn a_quota_error_says_in_its_body_whether_to_wait() {
    let rig = Rig::new(&Gemini, false);
    let absent = rig.refusal(Failure::RateLimit, "Quota exceeded for metric: requests, limit: 0, model: m");
    assert_eq!(rig.error(absent).await.kind(), ErrorKind::QuotaExhausted);
    // A wait that is too long to sit through shows that it was read.
    let long =
        Response::json(json!({ "error": { "message": "Wait", "details": [{ "retryDelay": "3600.07s" }] } }));
    assert_eq!(rig.error(long.status(429)).await.kind(), ErrorKind::RateLimited);
}
