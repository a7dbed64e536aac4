use convoke::{
    Agent, Budget, Reason, Reply, Status,
    model::{Message, ModelClient, ModelError, ModelSettings, Prompt, ScriptedModel},
    tool::ToolTraits,
};

use super::support::{agent, answering, cast, runtime, script, shout, tool};

fn size(prompt: &Prompt) -> usize {
    prompt.messages.iter().map(Message::size).sum()
}

/// Every call has its result straight after it, and every result its call.
fn is_paired(prompt: &Prompt) -> bool {
    let mut waiting = Vec::new();
    prompt.messages.iter().all(|message| match message {
        Message::Tool(result) => waiting.pop() == Some(result.call_id.clone()),
        Message::Assistant(reply) => {
            std::mem::replace(&mut waiting, reply.calls.iter().rev().map(|call| call.id.clone()).collect())
                .is_empty()
        }
        _ => waiting.is_empty(),
    }) && waiting.is_empty()
}

/// Makes two calls a turn, of `bytes` each, and answers in turn `turns`. It refuses a history over `most` bytes.
fn worker(turns: usize, bytes: usize, most: usize) -> ScriptedModel {
    let turn = std::sync::atomic::AtomicUsize::new(1);
    let model = ScriptedModel::from_fn(move |prompt| {
        if size(prompt) > most {
            return Err(ModelError::from_status(400, "This model's maximum context length is 4000 tokens."));
        }
        let text = serde_json::json!({ "text": "x".repeat(bytes) });
        Ok(match turn.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            turn if turn >= turns => Reply::say("finished"),
            _ => Reply::call("shout", text.clone()).and_call("shout", text),
        })
    });
    model.recording()
}

fn summariser() -> ScriptedModel {
    answering(|_| Reply::say("THE-SUMMARY"))
}

#[track_caller]
fn assert_sound(model: &ScriptedModel) {
    let prompts = model.prompts();
    assert!(prompts.iter().all(|prompt| is_paired(prompt) && prompt.intent() == "THE-INTENT"));
    assert!(
        prompts.iter().all(|prompt| prompt.system.as_deref() == Some("SYSTEM") && prompt.offers("shout"))
    );
    let note = prompts.last().unwrap().messages[1].text();
    assert!(note.starts_with("[Folded: turns 1-") && note.ends_with("]\nTHE-SUMMARY"), "{note}");
}

fn folding(model: impl Into<ModelClient>, summariser: &ScriptedModel) -> convoke::AgentBuilder {
    Agent::builder("a")
        .model(model)
        .system_message("SYSTEM")
        .tool(tool("shout"))
        .max_turns(200)
        .summariser(summariser.clone())
}

#[tokio::test]
async fn folding_starts_before_a_known_window_is_full_and_parts_no_call_from_its_result() {
    let (model, summariser) = (worker(30, 300, usize::MAX), summariser());
    let mut settings = ModelSettings::new("m");
    settings.context_window = Some(4000);
    let result = cast(folding(ModelClient::new(model.clone(), settings), &summariser), "THE-INTENT").await;
    assert_eq!((result.status, result.turns), (Status::Terminated, 30));
    assert_sound(&model);
    assert!(
        model.prompts().iter().chain(&summariser.prompts()).all(|prompt| size(prompt) < 4000 * 4 * 8 / 10)
    );
    assert!((2..8).contains(&summariser.prompts().len()));
}

#[tokio::test]
async fn a_providers_word_that_the_history_is_too_long_folds_it() {
    for bytes in [300, 6_000] {
        let model = worker(12, bytes, 8_000);
        let result = cast(folding(model.clone(), &summariser()), "THE-INTENT").await;
        assert_eq!((result.status, result.turns), (Status::Terminated, 12), "{result:?}");
        assert_sound(&model);
    }
}

#[tokio::test]
async fn an_intent_that_is_too_long_by_itself_fails_with_the_providers_words() {
    let result = cast(folding(worker(1, 0, 3), &summariser()), "THE-INTENT").await;
    assert!(result.error.unwrap().contains("maximum context length"));
}

#[tokio::test]
async fn one_intent_holds_a_hundred_messages_or_the_turns_that_it_is_allowed() {
    for (most_turns, most_messages) in [(None, 100), (Some(4), 2 + 4 * 3)] {
        let model = worker(60, 1, usize::MAX);
        cast(folding(model.clone(), &summariser()).max_turns_in_context(most_turns), "THE-INTENT").await;
        assert_sound(&model);
        assert_eq!(model.prompts().iter().map(|prompt| prompt.messages.len()).max(), Some(most_messages));
    }
}

#[tokio::test]
async fn a_fold_is_paid_for_once_and_counted() {
    let (model, summariser, convoke) = (worker(4, 1, usize::MAX), summariser(), runtime().await);
    let build =
        |turns| folding(model.clone(), &summariser).max_turns_in_context(1).max_turns(turns).build().unwrap();
    let (mut events, budget) = (convoke.subscribe(), Budget::default().tokens(1_000_000));
    let stopped = convoke.cast(&build(3), "THE-INTENT").budget(budget).await.unwrap();
    assert_eq!((stopped.reason, summariser.prompts().len()), (Some(Reason::MaxTurns), 1));
    let mut of_turns = 0;
    while let Some(event) =
        events.next().await.filter(|event| !matches!(event.kind, convoke::EventKind::Ended(_)))
    {
        if let convoke::EventKind::Replied { usage, .. } = event.kind {
            of_turns += usage.total_tokens();
        }
    }
    assert!(stopped.usage.total_tokens() > of_turns);
    assert!(convoke.resume_with(&build(4), &stopped.run_id).await.unwrap().is_terminated());
    assert_eq!(summariser.prompts().len(), 2);
    assert_eq!(model.prompts()[3].messages[1].text(), "[Folded: turns 1-2]\nTHE-SUMMARY");
}

#[tokio::test]
async fn a_long_conversation_folds_its_old_intents_and_keeps_the_new_one_last() {
    let model = answering(|_| Reply::say("ok"));
    let entity = runtime()
        .await
        .summon(&agent("a", &model).summariser(summariser()).max_turns_in_context(2).build().unwrap());
    for intent in ["one", "two", "three", "four"] {
        entity.send(intent).await.unwrap();
    }
    let last = model.prompts().pop().unwrap();
    assert_eq!(
        last.messages.iter().map(Message::text).collect::<Vec<_>>(),
        ["[Folded: turns 1-2]\nTHE-SUMMARY", "ok", "four"]
    );
}

#[tokio::test]
async fn an_ephemeral_result_is_shown_once() {
    let model = script([shout("first"), shout("second"), Reply::say("over")]);
    cast(
        Agent::builder("a")
            .model(model.clone())
            .tool(tool("shout").with_traits(ToolTraits::new().ephemeral())),
        "go",
    )
    .await;
    let shown =
        |turn: usize| model.prompts()[turn].results().map(|result| result.text.clone()).collect::<Vec<_>>();
    assert_eq!(shown(1), ["FIRST"]);
    assert!(shown(2)[0].contains("was shown once") && shown(2)[1] == "SECOND");
}

#[tokio::test(start_paused = true)]
async fn a_run_goes_on_without_a_summary_unless_the_provider_is_down() {
    let refusing = |status| ScriptedModel::from_fn(move |_| Err(ModelError::from_status(status, "no")));
    for (summariser, goes_on) in
        [(answering(|_| Reply::say("")), true), (refusing(400), true), (refusing(500), false)]
    {
        let result =
            cast(folding(worker(4, 1, usize::MAX), &summariser).max_turns_in_context(1), "THE-INTENT").await;
        assert_eq!(result.is_terminated(), goes_on, "{result:?}");
        assert!(result.error.is_none_or(|error| error.contains("while summarising")));
    }
}

#[tokio::test]
async fn the_turns_of_a_run_show_its_folds_and_account_for_all_its_usage() {
    let built = folding(worker(4, 1, usize::MAX), &summariser()).max_turns_in_context(1).build().unwrap();
    let convoke = runtime().await;
    let result = convoke.cast(&built, "THE-INTENT").await.unwrap();
    let turns = convoke.turns(&result.run_id).await.unwrap();
    assert_eq!(turns[2].folds[0].text, "THE-SUMMARY");
    let usages = turns.iter().flat_map(|turn| turn.folds.iter().map(|fold| fold.usage).chain([turn.usage]));
    assert_eq!(usages.map(|usage| usage.total_tokens()).sum::<u64>(), result.usage.total_tokens());
}
