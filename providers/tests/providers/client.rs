//! Retries, hooks, usage and the scripted model.

use std::{sync::Arc, time::Duration};

use convoke_domain::{
    Cost, Message, ModelSettings, Price, Prompt, ProviderKind, ProviderSettings, Reply, Spend, ToolResult,
    ToolSpec,
};
use convoke_providers::{
    Attempts, Billing, CallError, ErrorKind, ModelClient, ModelError, Providers, ScriptedModel, Stopped,
    Unobserved, async_trait,
};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::{
    simulation::provider,
    support::{ask, prompt},
};

#[derive(Default)]
struct Log {
    steps: Vec<&'static str>,
    bounds: Vec<Spend>,
    bills: Vec<Billing>,
    stop_at: Option<&'static str>,
}

impl Log {
    fn step(&mut self, step: &'static str) -> Result<(), Stopped> {
        self.steps.push(step);
        if self.stop_at == Some(step) { Err(Stopped) } else { Ok(()) }
    }
}

#[async_trait]
impl Attempts for Log {
    fn is_budgeted(&self) -> bool {
        true
    }

    async fn reserve(&mut self, bound: Spend) -> Result<(), Stopped> {
        self.bounds.push(bound);
        self.step("reserve")
    }

    async fn depart(&mut self) -> Result<(), Stopped> {
        self.step("depart")
    }

    async fn failed(&mut self, _: &ModelError, billing: Billing) -> Result<(), Stopped> {
        self.bills.push(billing);
        self.step("failed")
    }
}

/// Fails with each status in turn, and then answers.
fn failing(statuses: &'static [u16]) -> ScriptedModel {
    let left = Mutex::new(statuses.iter());
    let next = move || left.lock().next().map(|status| ModelError::from_status(*status, "no"));
    ScriptedModel::from_fn(move |_| next().map_or(Ok(Reply::say("fine")), Err)).recording()
}

fn priced() -> ModelSettings {
    let mut settings = ModelSettings::new("m");
    settings.price = Some(Price::new(1.0, 2.0));
    settings
}

#[tokio::test(start_paused = true)]
async fn each_attempt_passes_the_hooks_in_order() {
    let mut log = Log::default();
    let client = ModelClient::new(failing(&[429, 504]), priced());
    let answer = client.call(&prompt(&"é".repeat(500)), &mut log).await.unwrap();
    assert_eq!(
        log.steps,
        ["reserve", "depart", "failed", "reserve", "depart", "failed", "reserve", "depart"]
    );
    assert_eq!(log.bills, [Billing::Free, Billing::Unknown]);
    assert_eq!(log.bounds, [Spend { tokens: 1_096 + 4_096, cost: Cost::from_dollars(0.009_562) }; 3]);
    assert_eq!((answer.max_tokens, answer.model.settings().name.as_str()), (Some(4_096), "m"));
    let usage = answer.completion.usage;
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.estimated), (274, 1, true));
    assert_eq!(usage.cost_usd, Some(Cost::from_dollars(0.000_276)));
}

#[tokio::test(start_paused = true)]
async fn a_hook_stops_the_call_and_frees_its_slot() {
    let mut provider = provider();
    provider.max_concurrency = 1;
    for (step, sent) in [("reserve", 0), ("depart", 0), ("failed", 1)] {
        let model = failing(&[500]);
        let client = ModelClient::with_provider(model.clone(), priced(), &provider);
        let mut log = Log { stop_at: Some(step), ..Log::default() };
        assert!(matches!(client.call(&prompt("x"), &mut log).await, Err(CallError::Stopped)));
        assert_eq!((log.steps.last(), model.prompts().len()), (Some(&step), sent));
        ask(&client, "x").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn only_passing_faults_are_retried() {
    let cases: [(&[u16], _, _); 5] = [
        (&[500, 408, 529], true, 4),
        (&[500, 500, 500, 500], false, 4),
        (&[429, 429, 429, 429, 429, 500, 500, 500], true, 9),
        (&[400], false, 1),
        (&[401], false, 1),
    ];
    for (statuses, answered, attempts) in cases {
        let model = failing(statuses);
        let outcome = ask(&model.clone().into(), "x").await;
        assert_eq!((outcome.is_ok(), model.prompts().len()), (answered, attempts), "{statuses:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_attempt_times_out_and_may_have_been_billed() {
    let mut provider = provider();
    (provider.timeout, provider.max_retries) = (Duration::from_secs(5), 1);
    let client =
        ModelClient::with_provider(failing(&[]).with_latency(Duration::from_secs(6)), priced(), &provider);
    let mut log = Log::default();
    let Err(CallError::Model(error)) = client.call(&prompt("x"), &mut log).await else { panic!() };
    assert_eq!((error.kind(), error.stops_batch()), (ErrorKind::Timeout, false));
    assert_eq!(log.bills, [Billing::Unknown; 2]);
}

#[tokio::test]
async fn an_invalid_reply_is_billed_and_final() {
    let mut log = Log::default();
    let client = ModelClient::new(ScriptedModel::new([Reply::say(" ")]), priced());
    let Err(CallError::Model(error)) = client.call(&prompt("x"), &mut log).await else { panic!() };
    assert_eq!((error.kind(), error.stops_batch()), (ErrorKind::InvalidReply, false));
    assert!(matches!(log.bills[..], [Billing::Reported(usage)] if usage.cost_usd > Some(Cost::default())));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_has_never_answered_is_not_waited_for() {
    let model = ScriptedModel::from_fn(|_| Err(ModelError::from_status(500, "oops"))).recording();
    let (client, start) = (ModelClient::from(model.clone()), Instant::now());
    let errors = join_all((0..22).map(|_| async { ask(&client, "x").await.unwrap_err() })).await;
    assert_eq!((errors.iter().filter(|error| error.stops_batch()).count(), model.prompts().len()), (3, 88));
    assert!(start.elapsed() < Duration::from_secs(4));
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_paid_for_like_any_attempt() {
    let model = ScriptedModel::from_fn(|prompt| match prompt.intent() {
        "bad" => Err(ModelError::from_status(500, "oops")),
        _ => Ok(Reply::say("fine")),
    });
    let (client, mut log) = (ModelClient::new(model, priced()), Log::default());
    ask(&client, "good").await.unwrap();
    let Err(CallError::Model(error)) = client.call(&prompt("bad"), &mut log).await else { panic!() };
    assert!(!error.stops_batch() && error.to_string().contains("tried 5 times"), "{error}");
    assert_eq!(log.steps, ["reserve", "depart", "failed"].repeat(6));
    assert!(matches!(log.bills[4], Billing::Reported(usage) if usage.cost_usd > Some(Cost::default())));
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_waited_out_for_the_patience_or_left_to_a_fallback() {
    let once = || {
        let replies = Mutex::new(vec![Reply::say("first")]);
        ScriptedModel::from_fn(move |_| {
            replies.lock().pop().ok_or_else(|| ModelError::from_status(503, "down"))
        })
    };
    let mut provider = provider();
    provider.outage_patience = Duration::from_secs(60);
    // A fallback that fails too sends the call back to wait for the first model.
    for (spare, is_answered, seconds) in
        [(None, false, 60..72), (Some(&[][..]), true, 0..5), (Some(&[401][..]), false, 60..72)]
    {
        let client = ModelClient::with_provider(once(), priced(), &provider)
            .with_fallbacks(spare.map(|statuses| failing(statuses).into()));
        ask(&client, "x").await.unwrap();
        let (start, outcome) = (Instant::now(), ask(&client, "x").await);
        assert!(seconds.contains(&start.elapsed().as_secs()), "{spare:?}: {:?}", start.elapsed());
        assert_eq!(outcome.is_ok(), is_answered);
        assert!(
            outcome
                .err()
                .is_none_or(|error| error.stops_batch() && error.to_string().contains("outage_patience"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_is_waited_for_only_if_it_may_be_the_minutes() {
    for (words, is_answered) in
        [("insufficient_quota", true), ("insufficient_quota; see your billing", false)]
    {
        let start = Instant::now();
        let client = ModelClient::from(ScriptedModel::from_fn(move |_| match start.elapsed().as_secs() {
            1..55 => Err(ModelError::from_status(429, words)),
            _ => Ok(Reply::say("fine")),
        }));
        ask(&client, "x").await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        for outcome in join_all((0..30).map(|_| ask(&client, "x"))).await {
            assert_eq!(
                outcome.map(drop).map_err(|error| error.stops_batch()),
                is_answered.then_some(()).ok_or(true)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_was_never_there_is_reported_within_seconds() {
    let model = ScriptedModel::from_fn(|_| Err(ModelError::new(ErrorKind::Unreachable, "refused")));
    let start = Instant::now();
    assert!(ask(&model.into(), "x").await.unwrap_err().stops_batch());
    assert!(start.elapsed() < Duration::from_secs(2));
}

#[test]
fn identity_holds_only_what_answers_depend_on() {
    let mut provider =
        ProviderSettings::new("p", ProviderKind::OpenAi, "http://127.0.0.1/v1").with_api_key("k");
    provider.limits.requests_per_minute = Some(5);
    let mut settings = priced();
    (settings.max_tokens, settings.temperature) = (Some(9), Some(0.5));
    let identity = Providers::new().client(&provider, &settings).unwrap().identity();
    assert_eq!(identity, json!({ "kind": "openai", "model": "m", "provider": "p", "temperature": 0.5 }));
}

#[tokio::test]
async fn a_script_runs_out() {
    let client = ScriptedModel::new([Reply::say("one")]).into();
    assert_eq!(ask(&client, "x").await.unwrap().completion.reply.text, "one");
    assert!(ask(&client, "x").await.unwrap_err().to_string().contains("used up"));
}

#[tokio::test]
async fn the_built_in_script_uses_each_tool_once_and_says_what_it_is() {
    let provider = ProviderSettings::new("s", ProviderKind::Scripted, "");
    let client = Providers::new().client(&provider, &ModelSettings::new("m")).unwrap();
    let mut prompt: Prompt = prompt("count sheep");
    prompt.tools = ["echo", "call_agent_batch", "done"].map(|name| ToolSpec::new(name, "", json!({}))).into();
    for tool in ["call_agent_batch", "echo", "done"] {
        let reply = client.call(&prompt, &mut Unobserved).await.unwrap().completion.reply;
        let call = reply.calls[0].clone();
        assert_eq!(call.name, tool);
        assert!(
            call.arguments.contains("count sheep") && call.arguments.contains("scripted") == (tool == "done")
        );
        let result = Message::Tool(ToolResult::new(&call, "ok", false).into());
        Arc::make_mut(&mut prompt.messages).extend([Message::Assistant(reply.into()), result]);
    }
}
