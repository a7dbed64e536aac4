use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use convoke::{
    Agent, AgentBuilder, ApprovalRequest, Convoke, Reason, Reply, async_trait,
    medium::{CodeMedium, Medium, Moment, Scene, Session, Step},
    model::{Prompt, ScriptedModel},
    tool::{FnTool, ToolSpec, schemars::JsonSchema},
};
use convoke_testkit::Project;
use serde_json::{Value, json};

use super::support::{agent, answering, cast, runtime, script};

fn js(code: &str) -> Reply {
    Reply::call("js", json!({ "code": code }))
}

fn coder(model: &ScriptedModel) -> AgentBuilder {
    agent("coder", model).medium(CodeMedium::new())
}

/// Answers with its intent in capitals, and never finishes on "fail".
fn worker() -> Agent {
    let model = answering(|prompt| match prompt.intent() {
        "fail" => Reply::call("missing", json!({})),
        intent => Reply::say(intent.to_uppercase()),
    });
    Agent::builder("worker").model(model).max_turns(1).build().unwrap()
}

async fn answer(code: &str) -> Value {
    let model = script([js(code)]);
    let result =
        cast(coder(&model).default_child(&worker()).max_turns(1).max_child_calls_per_turn(4), "go").await;
    assert!(result.is_terminated(), "{code}: {result:?}");
    result.result
}

#[derive(serde::Deserialize, JsonSchema)]
struct Nothing {}

/// Has a side effect, and returns how many times it has run. Its second call never returns.
fn counter(count: &Arc<AtomicUsize>) -> FnTool {
    let count = Arc::clone(count);
    FnTool::new("count", "Counts.", move |Nothing {}| {
        let now = count.fetch_add(1, SeqCst) + 1;
        async move { if now == 2 { std::future::pending().await } else { Ok(now) } }
    })
}

#[tokio::test]
async fn the_model_sees_one_tool_that_describes_the_rest() {
    let built = coder(&script([])).delegate(&worker()).build().unwrap();
    let [js] = built.tools() else { panic!("more than one tool") };
    for part in ["shout({text: string}): Shouts.", "done(answer)", "call_agent_batch(", "- worker:"] {
        assert!(js.description.contains(part), "no {part:?} in {}", js.description);
    }
}

#[tokio::test]
async fn tools_are_functions_under_every_spelling() {
    for code in [
        "done(shout({text: 'hi'}))",
        "submit_answer(shout('hi'))",
        "call_gate('done', {answer: call_gate('shout', {text: 'hi'})})",
        "done(await call_entity({intent: 'hi', gates: [], wards: [{max_turns: 1}]}))",
        "done(call_entity_batch(['hi'])[0])",
        "done(call_agent_batch({tasks: [{intent: 'hi'}]})[0]); done('too late')",
        "done(thread()[0].text.replace('go', 'HI'))",
    ] {
        assert_eq!(answer(code).await, "HI", "{code}");
    }
}

#[tokio::test]
async fn failures_are_thrown_but_a_batch_has_an_error_in_the_childs_place() {
    for (code, says) in [
        ("shout('fail')", "lost my voice"),
        ("shout('a', 'b')", "takes 1 arguments"),
        ("call_agent('fail')", "max_turns"),
        ("done()", "missing required"),
        ("for (;;) call_agent('again')", "max_child_calls_per_turn"),
    ] {
        let caught = answer(&format!("try {{ {code} }} catch (error) {{ done(error.message) }}")).await;
        assert!(caught.as_str().unwrap().contains(says), "{code}: {caught}");
    }
    assert_eq!(
        answer("done(call_agent_batch(['a', 'fail', 'b']).map(one => one.reason ?? one))").await,
        json!(["A", "max_turns", "B"])
    );
}

#[tokio::test]
async fn a_large_input_is_split_and_merged_without_passing_through_any_model() {
    let project = Project::empty();
    project.write("big.txt", "NEEDLE hay hay hay\n".repeat(20_000));
    let model = answering(|prompt| match (prompt.intent(), prompt.results().count()) {
        ("go", 0) => js("const lines = read_file('big.txt').split('\\n'); lines"),
        ("go", _) => js(
            "done([0, 1].map(n => call_agent({intent: 'count', context: lines.slice(n * 1e4, n * 1e4 + 1e4)})))",
        ),
        _ => js("done(context.filter(line => line.includes('NEEDLE')).length)"),
    });
    let convoke =
        Convoke::builder().without_config().loom_in_memory().directory(project.path()).build().await.unwrap();
    let built = coder(&model).tools(convoke.tools(["read_file"]).unwrap()).delegation().build().unwrap();
    assert_eq!(convoke.cast(&built, "go").await.unwrap().result, json!([10_000, 10_000]));
    let size = |prompt: &Prompt| prompt.messages.iter().map(|message| message.size()).sum::<usize>();
    assert!(model.prompts().iter().all(|prompt| size(prompt) < 2_000));
}

#[tokio::test]
async fn wards_and_approvals_hold_inside_code() {
    let attempt = || script([js("try { done(shout('hi')) } catch (error) { done(error.message) }")]);
    assert!(cast(coder(&attempt()).read_only(true), "go").await.text().contains("`read_only` ward"));
    let careful = || coder(&attempt()).require_approval(["shout"]).build().unwrap();
    assert!(
        runtime()
            .await
            .cast(&careful(), "go")
            .approver(|_: &convoke::ApprovalRequest| false)
            .await
            .unwrap()
            .text()
            .contains("needs approval")
    );
    assert_eq!(
        runtime().await.cast(&careful(), "go").approver(|_: &ApprovalRequest| true).await.unwrap().result,
        "HI"
    );
    let blocked = script([js("try { call_agent('x') } catch (error) { done(error.message) }")]);
    assert!(cast(coder(&blocked).delegation().max_depth(0), "go").await.text().contains("max_depth"));
}

#[tokio::test]
async fn a_resumed_run_rebuilds_its_sandbox_mid_code_with_time_and_randomness_as_recorded() {
    let model = script([
        js(
            "const seen = [Math.random(), Date.now(), count(), call_agent('a')]; let spins = 0; console.log(JSON.stringify(seen)); for (;;) spins++",
        ),
        js(
            "const before = spins; try { count() } catch (error) { done([JSON.stringify(seen), before > 0, error.message]) }",
        ),
    ]);
    let count = Arc::new(AtomicUsize::new(0));
    let mut wards = convoke::Wards::default();
    wards.max_eval_ms = 50;
    let built = coder(&model).wards(wards).tool(counter(&count)).default_child(&worker()).build().unwrap();
    let convoke = runtime().await;
    let run = convoke.cast(&built, "go").start().await.unwrap();
    while count.load(SeqCst) < 2 {
        tokio::task::yield_now().await;
    }
    run.canceller().cancel_within(std::time::Duration::ZERO);
    let stopped = run.await.unwrap();
    assert_eq!(stopped.reason, Some(Reason::Cancelled));

    let result = convoke.resume_with(&built, &stopped.run_id).await.unwrap().result;
    let first_time = model.prompts()[1].results().next().unwrap().text.clone();
    assert!(first_time.contains(result[0].as_str().unwrap()), "{first_time} and then {result}");
    assert!(result[1] == true && result[2].as_str().unwrap().contains("interrupted"), "{result}");
    assert_eq!((count.load(SeqCst), convoke.tree(&stopped.run_id).await.unwrap().len()), (2, 2));
}

#[tokio::test]
async fn variables_last_from_intent_to_intent_and_across_a_restart() {
    let project = Project::empty();
    let built =
        coder(&answering(|_| js("globalThis.n = (globalThis.n ?? 0) + 1; done(n); n = -1"))).build().unwrap();
    let mut answers = Vec::new();
    for _ in 0..2 {
        let convoke =
            Convoke::builder().without_config().loom(project.path().join("loom.db")).build().await.unwrap();
        for _ in 0..2 {
            answers.push(convoke.conversation(&built, "c").send("go").await.unwrap().result);
        }
        convoke.flush().await.unwrap();
    }
    assert_eq!(answers, [1, 2, 3, 4]);
}

/// A medium of one's own: each word of `words` is shouted, and the results are the observation.
#[derive(Default)]
struct Words(Vec<String>, Vec<String>);

impl Words {
    fn next(&mut self) -> Step {
        match self.0.pop() {
            Some(text) => Step::Call { name: "shout".to_owned(), arguments: json!({ "text": text }) },
            None => Step::Finished { observation: Ok(std::mem::take(&mut self.1).join(" ")), cut_at: None },
        }
    }
}

impl Medium for Words {
    fn tool(&self, _: &[ToolSpec]) -> ToolSpec {
        ToolSpec::new("words", "Shouts each word.", json!({ "type": "object" }))
    }

    fn open(&self, _: Scene<'_>) -> Box<dyn Session> {
        Box::<Self>::default()
    }
}

#[async_trait]
impl Session for Words {
    async fn begin(&mut self, arguments: &Value, _: Moment, _: Option<u64>) -> Step {
        self.0 = arguments["words"].as_str().unwrap().split(' ').rev().map(str::to_owned).collect();
        self.next()
    }

    async fn resume(&mut self, result: Result<Value, String>, _: Moment) -> Step {
        self.1.push(result.unwrap().as_str().unwrap().to_owned());
        self.next()
    }

    async fn abandon(&mut self) {}
}

#[tokio::test]
async fn a_program_can_bring_its_own_medium() {
    let model = script([Reply::call("words", json!({ "words": "a b" })), Reply::say("over")]);
    cast(agent("a", &model).medium(Words::default()), "go").await;
    assert_eq!(model.prompts()[1].results().next().unwrap().text, "A B");
}

#[tokio::test]
async fn code_that_calls_done_is_seen_to_end_well() {
    let mut cast = runtime().await.cast(&coder(&script([js("done('yes')")])).build().unwrap(), "go");
    let mut events = cast.subscribe();
    cast.await.unwrap();
    let mut ended = Vec::new();
    while let Some(event) = events.next().await {
        if let convoke::EventKind::ToolEnded { name, text, is_error, .. } = event.kind {
            ended.push(format!("{name} {text} {is_error}"));
        }
    }
    assert_eq!(ended, ["js yes false"]);
}

#[tokio::test]
async fn the_model_is_told_when_a_replay_goes_another_way() {
    let (convoke, model) =
        (runtime().await, script([js("var a = shout('x')"), js("typeof a"), Reply::say("over")]));
    let stopped = convoke.cast(&coder(&model).max_turns(1).build().unwrap(), "go").await.unwrap();
    let without_the_tool =
        Agent::builder("coder").model(model.clone()).medium(CodeMedium::new()).build().unwrap();
    convoke.resume_with(&without_the_tool, &stopped.run_id).accept_changes(true).await.unwrap();
    assert!(model.prompts()[2].results().last().unwrap().text.contains("could not be replayed"));
}
