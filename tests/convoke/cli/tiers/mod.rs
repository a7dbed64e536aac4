//! The flex and batch tiers, at each provider.

mod waiting_batches;

use convoke_testkit::{JobState, MockBatches, refuse, until};

use super::*;

const CHEAPLY: &str = "batch in.jsonl --output out.jsonl --tier batch";
const KINDS: [&str; 4] = ["openai", "openai-responses", "anthropic", "gemini"];
/// A call of the mock's costs $0.03 at this price.
const PRICE: &str = "price = { input = 1000, output = 2000 }";

const TWO_STEPS: &str = "[[pipelines.p.steps]]\nid = 'one'\nagent = 'worker'\ntemplate = '{{ intent }}'\n\
                         [[pipelines.p.steps]]\nid = 'two'\nagent = 'worker'\ntemplate = 'check {{ one }}'\n";

fn task_of(request: &Request) -> String {
    let body = String::from_utf8_lossy(request.raw());
    let number = body.split_once("task-").unwrap().1.chars().take_while(char::is_ascii_digit);
    format!("task-{}", number.collect::<String>())
}

/// `text`, in the wire format of `request`.
fn say_to(request: &Request, text: &str) -> Response {
    let usage = json!({ "input_tokens": 20, "output_tokens": 5 });
    Response::json(if request.body()["contents"].is_array() {
        let candidate = json!({ "content": { "parts": [{ "text": text }] }, "finishReason": "STOP" });
        json!({ "candidates": [candidate], "usageMetadata": { "promptTokenCount": 20, "candidatesTokenCount": 5 } })
    } else if request.header("anthropic-version").is_some() {
        json!({ "content": [{ "type": "text", "text": text }], "stop_reason": "end_turn", "usage": usage })
    } else if request.body()["input"].is_array() {
        let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
        json!({ "status": "completed", "output": [message], "usage": usage })
    } else {
        return say(text);
    })
}

fn echo_task(request: &Request) -> Response {
    say_to(request, &format!("re: {}", task_of(request)))
}

fn project_at(mock: &MockProvider, kind: &str, agents: &str, rows: usize) -> Project {
    let project = Project::with_settings(mock, agents, "batch_poll = '20ms'\napi_key_env = 'KEY'", PRICE);
    edit_config(&project, "kind = \"openai\"", &format!("kind = '{kind}'"));
    project.write(".env", "KEY=the-key\n");
    project.intents(rows);
    project
}

/// Runs `case` at each kind of provider, with a project of `rows` rows.
fn at_each_provider(
    rows: usize,
    answer: fn(&Request) -> Response,
    case: impl Fn(&MockBatches, &Project, &str),
) {
    for kind in KINDS {
        println!("at {kind}");
        let mock = MockBatches::start(answer);
        case(&mock, &project_at(&mock, kind, &agent("worker", "", ""), rows), kind);
        assert!(mock.account().files.is_empty(), "files are left at the provider");
    }
}

fn cost(project: &Project) -> f64 {
    let dollars: f64 = project.rows().iter().filter_map(|row| row["usage"]["cost_usd"].as_f64()).sum();
    (dollars * 1e6).round() / 1e6
}

/// The calls that were answered in jobs, and directly.
fn calls(mock: &MockBatches) -> (usize, usize) {
    let account = mock.account();
    (account.batched, account.direct)
}

fn batch_id(project: &Project) -> String {
    project.rows()[0]["run_id"].as_str().unwrap().split('-').next().unwrap().to_owned()
}

#[test]
fn a_batch_goes_in_one_job_at_half_the_price() {
    at_each_provider(30, echo_task, |mock, project, _| {
        convoke(project, CHEAPLY, 0);
        assert_all_answered(project, 30);
        assert_eq!((calls(mock), cost(project)), ((30, 0), 0.45));
        assert_eq!(mock.account().jobs.len(), 1);
        // The tier is no part of what a row is.
        convoke(project, BATCH, 0);
        assert_eq!(calls(mock), (30, 0));
    });
}

#[test]
fn an_attachment_goes_in_a_job() {
    at_each_provider(
        1,
        |request| say_to(request, if request.contains("iVBORw0KGgo") { "seen" } else { "blind" }),
        |mock, project, _| {
            project.write("scans/a.png", convoke_testkit::png(64, b""));
            convoke(project, "batch scans --attach path --template What? --output out.jsonl --tier batch", 0);
            assert_eq!((&project.rows()[0]["result"], calls(mock)), (&json!("seen"), (1, 0)));
        },
    );
}

fn delegating(request: &Request) -> Response {
    match (request.results().is_empty(), request.intent().starts_with("read")) {
        (false, _) => echo_task(request),
        (true, true) => call("echo", json!({ "message": "hello" })),
        (true, false) => {
            let task = json!({ "intent": format!("read for {}", request.intent()) });
            call("call_agent_batch", json!({ "tasks": [task, task] }))
        }
    }
}

fn tree(rows: usize) -> (MockBatches, Project) {
    let mock = MockBatches::start(delegating);
    let project =
        project_at(&mock, "openai", &agent("lead", "enable_tools = ['call_agent_batch', 'echo']", ""), rows);
    (mock, project)
}

#[test]
fn trees_take_a_round_a_turn_however_many_there_are() {
    let (mock, project) = tree(70);
    convoke(&project, CHEAPLY, 0);
    assert_all_answered(&project, 70);
    assert_eq!(Vec::from_iter(mock.account().jobs.iter().map(|job| job.size)), [70, 140, 140, 70]);
}

#[test]
fn a_single_run_takes_its_models_tier() {
    let (mock, project) = tree(0);
    edit_config(&project, PRICE, &format!("{PRICE}\ntier = 'batch'"));
    let run = convoke(&project, "run task-7 --json", 0).json();
    assert_eq!((&run["result"], &run["usage"]["cost_usd"]), (&json!("re: task-7"), &json!(0.09)));
    assert_eq!(Vec::from_iter(mock.account().jobs.iter().map(|job| job.size)), [1, 2, 2, 1]);
}

#[test]
fn a_job_whose_creation_was_never_confirmed_is_found_and_not_bought_again() {
    at_each_provider(10, echo_task, |mock, project, kind| {
        // Another's job of the same size is the newest, and must not be taken for it.
        let other = project_at(mock, kind, &agent("worker", "", ""), 10);
        other.write("in.jsonl", project.read("in.jsonl").replace("task-", "task-9"));
        mock.account().lost_replies = 1;
        mock.account().holds = true;
        let mut child = start(project, CHEAPLY);
        until("the job", || !mock.account().jobs.is_empty());
        child.kill().unwrap();
        child.wait().unwrap();
        convoke(&other, &format!("{CHEAPLY} --detach"), 1);
        mock.account().holds = false;
        convoke(project, CHEAPLY, 0);
        assert_all_answered(project, 10);
        convoke(&other, CHEAPLY, 0);
        assert_eq!(calls(mock), (20, 0));
    });
}

#[test]
fn what_expired_is_sent_again_and_a_bad_line_fails_alone() {
    let answer = |request: &Request| match task_of(request).as_str() {
        "task-7" => refuse(400, "bad row"),
        _ => echo_task(request),
    };
    at_each_provider(20, answer, |mock, project, _| {
        mock.account().expiries = 2;
        convoke(project, CHEAPLY, 1).says(&["bad row"]);
        assert_eq!(
            (count_with_status(project, "terminated"), &project.rows()[7]["status"]),
            (19, &json!("failed"))
        );
        assert_eq!(calls(mock), (20, 0));
    });
}

#[test]
fn a_line_that_keeps_failing_is_tried_a_few_times() {
    at_each_provider(
        1,
        |_| refuse(500, "oops"),
        |mock, project, _| {
            convoke(project, CHEAPLY, 1).says(&["oops"]);
            assert_eq!(calls(mock), (4, 0));
        },
    );
}

#[test]
fn jobs_are_split_to_fit_and_wait_for_room() {
    at_each_provider(120, echo_task, |mock, project, _| {
        mock.account().job_limit = Some(40);
        mock.account().queue_limit = Some(70);
        convoke(project, CHEAPLY, 0);
        assert_all_answered(project, 120);
        assert_eq!(calls(mock), (120, 0));
        assert!(mock.account().jobs.iter().filter(|job| job.state == JobState::Completed).count() <= 10);
    });
}

#[test]
fn a_detached_command_moves_on_by_a_step_each_time() {
    let (mock, project) = tree(5);
    let detached = format!("{CHEAPLY} --detach");
    edit_config(&project, "20ms", "1h");
    mock.account().holds = true;
    for _ in 0..2 {
        convoke(&project, &detached, 1).says(&["1 job", "5 calls"]);
    }
    assert_eq!(project.rows()[4]["waiting"]["on"], "provider_batch");
    mock.account().holds = false;
    for status in [1, 1, 1, 0] {
        convoke(&project, &detached, status);
    }
    assert_all_answered(&project, 5);
    assert_eq!((calls(&mock), mock.account().jobs.len()), ((30, 0), 4));
}

#[test]
fn a_detached_command_remembers_that_the_queue_is_small() {
    let mock = MockBatches::start(echo_task);
    let project = project_at(&mock, "openai", &agent("worker", "", ""), 40);
    edit_config(&project, "20ms", "1h");
    mock.account().queue_limit = Some(15);
    let is_done =
        || start(&project, &format!("{CHEAPLY} --detach")).wait_with_output().unwrap().status.success();
    assert!((0..12).any(|_| is_done()));
    assert_all_answered(&project, 40);
}

#[test]
fn an_interrupt_leaves_jobs_running_and_another_tier_still_collects_them() {
    let (mock, project) = tree(3);
    mock.account().holds = true;
    let child = start(&project, CHEAPLY);
    until("the job", || !mock.account().jobs.is_empty());
    signal(&child, Signal::INT);
    finish(child, 130);
    assert_eq!(mock.account().jobs[0].state, JobState::Running);
    mock.account().holds = false;
    convoke(&project, BATCH, 0);
    assert_all_answered(&project, 3);
    assert_eq!(calls(&mock), (3, 15));
}

#[test]
fn cancelling_ends_the_jobs_and_keeps_what_they_finished() {
    at_each_provider(10, echo_task, |mock, project, kind| {
        mock.account().holds = true;
        convoke(project, &format!("{CHEAPLY} --detach"), 1);
        convoke(project, &format!("cancel {}", batch_id(project)), 0);
        assert_eq!(mock.account().jobs[0].state, JobState::Cancelled);
        assert!(mock.account().files.is_empty());
        convoke(project, BATCH, 0);
        assert_all_answered(project, 10);
        assert_eq!(calls(mock), if kind == "gemini" { (0, 10) } else { (5, 5) });
    });
}

#[test]
fn a_job_that_was_cancelled_at_the_provider_is_not_sent_again_unasked() {
    at_each_provider(4, echo_task, |mock, project, _| {
        mock.account().holds = true;
        convoke(project, &format!("{CHEAPLY} --detach"), 1);
        mock.account().jobs[0].state = JobState::Cancelling;
        mock.account().holds = false;
        convoke(project, CHEAPLY, 1).says(&["cancelled at the provider"]);
        assert_eq!(mock.account().jobs.len(), 1);
        convoke(project, CHEAPLY, 0);
        assert_eq!(calls(mock), (4, 0));
    });
}

#[test]
fn a_budget_is_kept_in_few_rounds() {
    let mock = MockBatches::start(|request| echo_task(request).usage(100, 20));
    let project = project_at(&mock, "openai", &agent("worker", "", ""), 100);
    // A row costs $0.07, and with the usual cap on a reply would reserve over $4.
    convoke(&project, &format!("{CHEAPLY} --max-cost 5"), 1).says(&["budget"]);
    assert!((4.5..=5.0).contains(&cost(&project)), "${}", cost(&project));
    let earlier = mock.account().jobs.len();
    convoke(&project, &format!("{CHEAPLY} --max-cost 20"), 0);
    assert_all_answered(&project, 100);
    let rounds = mock.account().jobs.len() - earlier;
    assert!(rounds <= 3, "{rounds} rounds");
    assert_eq!((calls(&mock), cost(&project)), ((100, 0), 7.0));
}

#[test]
fn the_budget_that_is_advised_has_room_for_a_call() {
    for flags in ["", "--pipeline p"] {
        let mock = MockBatches::start(echo_task);
        let project = project_at(&mock, "openai", &(agent("worker", "", "") + TWO_STEPS), 1);
        let said = convoke(&project, &format!("{CHEAPLY} {flags} --max-tokens 1000 --max-cost 0.01"), 1).err;
        let advice = said.split_once("larger budget: convoke ").unwrap().1.lines().next().unwrap();
        start(&project, advice).wait_with_output().unwrap();
        assert!(calls(&mock).0 > 0, "{said}");
    }
}

#[test]
fn a_message_that_comes_during_a_job_is_shown_to_the_next_call() {
    let mock = MockBatches::start(|request| match request.results().is_empty() {
        true => call("echo", json!({ "message": "hello" })),
        false => say(request.messages().last().unwrap().to_string()),
    });
    let project = project_at(&mock, "openai", &agent("worker", "enable_tools = ['echo']", ""), 1);
    mock.account().holds = true;
    convoke(&project, &format!("{CHEAPLY} --detach"), 1);
    convoke(&project, &format!("send {} THE-NEWS", project.rows()[0]["run_id"].as_str().unwrap()), 0);
    mock.account().holds = false;
    convoke(&project, CHEAPLY, 0);
    assert!(project.rows()[0]["result"].as_str().unwrap().contains("THE-NEWS"));
}

#[test]
fn a_pipeline_takes_a_round_a_step() {
    let mock = MockBatches::start(echo);
    let step = |id, template| {
        format!("[[pipelines.p.steps]]\nid = '{id}'\nagent = 'worker'\ntemplate = '{template}'\n")
    };
    let tables = agent("worker", "", "") + &step("first", "{{ intent }}") + &step("second", "{{ first }}");
    let project = project_at(&mock, "openai", &tables, 30);
    mock.account().holds = true;
    convoke(&project, &format!("{CHEAPLY} --pipeline p --detach"), 1);
    mock.account().holds = false;
    convoke(&project, &format!("{CHEAPLY} --pipeline p"), 0);
    assert_eq!(project.rows()[29]["row"]["second"], "re: re: task-29");
    assert_eq!(Vec::from_iter(mock.account().jobs.iter().map(|job| job.size)), [30, 30]);
}

#[test]
fn a_history_that_overflows_is_summarised_once() {
    let mock = MockBatches::start(|request| match request.results().len() {
        _ if request.system().contains("Write the summary") => say("THE-SUMMARY"),
        _ if request.contains("THE-SUMMARY") => say("finished"),
        ..3 => call("echo", json!({ "message": "word ".repeat(100) })),
        _ => refuse(400, "This model's maximum context length is 10 tokens"),
    });
    let project = project_at(&mock, "openai", &agent("worker", "enable_tools = ['echo']", ""), 0);
    assert_eq!(convoke(&project, "run go --tier batch", 0).out, "finished\n");
    assert_eq!(calls(&mock), (6, 0));
}

#[test]
fn a_fallback_takes_a_call_that_failed_in_a_job() {
    let mock = MockBatches::start(|request| match request.body()["model"].as_str() {
        Some("m") => refuse(400, "not from this model"),
        _ => echo_task(request),
    });
    let project = project_at(&mock, "openai", &agent("worker", "", ""), 3);
    edit_config(&project, PRICE, "fallback = ['p/spare']");
    convoke(&project, CHEAPLY, 0);
    assert_all_answered(&project, 3);
    assert_eq!(calls(&mock), (6, 0));
}

#[test]
fn a_tier_that_is_not_there_is_named() {
    let (mock, project) = scene(3, |_| refuse(404, "no such path"));
    convoke(&project, CHEAPLY, 1).says(&["has a batch API"]);
    convoke(&project, "run go --tier cheap", 2).says(&["`standard`, `flex` and `batch`"]);
    let requests = mock.count();
    for (kind, tier) in [("anthropic", "flex"), ("openrouter", "batch")] {
        let project = project_at(&mock, kind, "", 0);
        convoke(&project, &format!("run go --tier {tier}"), 2).says(&[&format!("can't use the {tier} tier")]);
    }
    assert_eq!(mock.count(), requests);
}

#[test]
fn a_flex_call_is_priced_by_the_tier_that_served_it() {
    for kind in ["openai", "openai-responses", "gemini"] {
        let mock = MockProvider::start(|request| {
            let served = if task_of(request) == "task-0" { "flex" } else { "default" };
            let usage = json!({ "promptTokenCount": 20, "candidatesTokenCount": 5, "serviceTier": served });
            echo_task(request).with("service_tier", served.into()).with("usageMetadata", usage)
        });
        let project = project_at(&mock, kind, &agent("worker", "", ""), 2);
        convoke(&project, &format!("{BATCH} --tier flex"), 0);
        assert_eq!(
            mock.requests()[0].body()[if kind == "gemini" { "serviceTier" } else { "service_tier" }],
            "flex"
        );
        assert_eq!(cost(&project), 0.045, "{kind}");
    }
}

#[test]
fn cancelling_says_when_a_job_cannot_be_identified() {
    let mock = MockBatches::start(echo_task);
    let project = project_at(&mock, "anthropic", &agent("worker", "", ""), 10);
    mock.account().lost_replies = 1;
    mock.account().holds = true;
    let mut child = start(&project, CHEAPLY);
    until("the job", || !mock.account().jobs.is_empty());
    child.kill().unwrap();
    child.wait().unwrap();
    let id = convoke(&project, "runs --json", 0).json()[0]["batch_id"].take();
    convoke(&project, &format!("cancel {}", id.as_str().unwrap()), 0).says(&["may still run and be billed"]);
}

#[test]
fn a_wait_with_a_timeout_holds_up_no_round() {
    let mock = MockBatches::start(|request| match (request.intent(), &request.results()[..]) {
        ("child", []) => call("echo", json!({ "message": "x" })),
        ("child", _) => say("child's answer"),
        (_, []) => call("spawn_agent", json!({ "name": "a", "intent": "child" })),
        (_, [_]) => call("wait_agent", json!({ "timeout": 3000 })),
        (_, [.., last]) => say(*last),
    });
    let project = project_at(
        &mock,
        "openai",
        &agent("lead", "enable_tools = ['spawn_agent', 'wait_agent', 'echo']", ""),
        1,
    );
    convoke(&project, CHEAPLY, 0);
    assert!(project.rows()[0]["result"].to_string().contains("child's answer"));
}

#[test]
fn a_run_owns_up_to_the_calls_of_children_that_it_left_in_a_job() {
    let mock = MockBatches::start(|request| match (request.intent(), request.results().len()) {
        ("child", _) => call("echo", json!({ "message": "x" })),
        (_, 0) => call("spawn_agent", json!({ "name": "a", "intent": "child" })),
        _ => say("over"),
    });
    let project =
        project_at(&mock, "openai", &agent("lead", "enable_tools = ['spawn_agent', 'echo']", ""), 0);
    let run = convoke(&project, "run go --tier batch --json", 1).json();
    let usage = &run["usage"];
    let counted =
        usage["input_tokens"].as_u64().unwrap() / 20 + usage["unreported_calls"].as_u64().unwrap_or(0);
    assert_eq!(counted, calls(&mock).0 as u64, "{usage}");
}
