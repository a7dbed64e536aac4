//! Long jobs against a provider over HTTP.

use std::time::Duration;

use convoke::{BatchStop, Entry, Status, model::WaitReason};
use convoke_testkit::{MockProvider, Project, agent, call, hang, refuse, say, until};
use serde_json::{Value, json};

use super::support::*;

const DELEGATES: &str = r#"enable_tools = ["call_agent_batch"]"#;

fn outcomes(told: &str) -> Vec<Value> {
    serde_json::from_str(told).unwrap()
}

#[tokio::test]
async fn a_flood_of_results_arrives_as_previews_that_can_be_read_on() {
    let essay = |intent: &str| format!("{intent}: {} the end", "lorem ipsum ".repeat(8_500));
    let mock = MockProvider::start(move |request| match (request.intent(), &request.results()[..]) {
        ("go", _) if request.raw().len() > 32_000 * 4 => refuse(400, "the context is too long"),
        ("go", []) => call("call_agent_batch", json!({ "tasks": intents(50) })),
        ("go", [told]) => {
            call("read_result", json!({ "id": outcomes(told)[7]["result_id"], "offset": 100_000 }))
        }
        ("go", [.., page]) => say(*page),
        (intent, _) => say(essay(intent)),
    });
    let project = Project::with_settings(&mock, &agent("lead", DELEGATES, ""), "", "context_window = 32000");
    let convoke = open(project.path()).await;
    let run = convoke.cast(&convoke.agent("lead").await.unwrap(), "go").await.unwrap();
    assert_eq!(run.text(), essay("task-7")[100_000..], "{run:?}");
    let previews = outcomes(mock.requests().last().unwrap().results()[0]);
    let tree = convoke.tree(&run.run_id).await.unwrap();
    for (number, intent) in intents(50).iter().enumerate() {
        assert!(previews[number]["result"].as_str().unwrap().starts_with(&format!("{intent}: lorem")));
        assert!(tree[number + 1].result.text() == essay(intent));
    }
}

#[tokio::test]
async fn an_empty_account_or_a_bad_key_stops_the_batch_which_later_goes_on() {
    for refusal in [refuse(429, "mend me: no credit").code("insufficient_quota"), refuse(401, "mend me")] {
        let (mended, answered) = (Counter::default(), Counter::default());
        let (is_mended, answers) = (mended.clone(), answered.clone());
        let mock = MockProvider::start(move |request| {
            if answers.get() >= 10 && is_mended.get() == 0 {
                return refusal.clone();
            }
            answers.add(1);
            say(request.intent())
        });
        let project = Project::new(&mock, &agent("worker", "", ""));
        let convoke = open(project.path()).await;
        let worker = convoke.agent("worker").await.unwrap();
        let batch = || convoke.batch(&worker).name("b").concurrency(4);
        let (_, report) = run_batch(batch(), &intents(100)).await;
        assert!(
            matches!(&report.stopped, Some(BatchStop::Provider(why)) if why.contains("mend me")),
            "{report:?}"
        );
        assert!(mock.count() <= 40 && report.tally.pending() >= 82, "{report:?}");
        mended.add(1);
        assert_eq!((texts(&run_batch(batch(), &intents(100)).await.0), answered.get()), (intents(100), 100));
    }
}

#[tokio::test]
async fn a_request_above_the_whole_token_limit_fails_alone_with_both_numbers() {
    let mock = MockProvider::start(|_| say("ok"));
    let project = Project::with_settings(
        &mock,
        &agent("worker", "", ""),
        "tokens_per_minute = 60000",
        "max_tokens = 10",
    );
    let convoke = open(project.path()).await;
    let rows = ["a".to_owned(), "word ".repeat(100_000), "b".to_owned()];
    let (rows, report) = run_batch(convoke.batch(&convoke.agent("worker").await.unwrap()), &rows).await;
    assert_eq!(
        (rows[1].status, report.tally.terminated, report.stopped, mock.count()),
        (Status::Failed, 2, None, 2)
    );
    let error = rows[1].error.as_ref().unwrap().replace(',', "");
    assert!(error.contains("60000") && error.contains(" 125"), "{error}");
}

#[test]
fn a_tree_that_dies_while_grandchildren_work_asks_for_no_recorded_reply_again() {
    let stalls = Counter::default();
    let mock = MockProvider::start(move |request| match (request.intent(), &request.results()[..]) {
        ("r.1.1", _) if stalls.add(1) == 0 => hang(),
        (leaf, _) if leaf.len() == 5 => say(leaf),
        (node, []) => call("call_agent_batch", json!({ "tasks": ([0, 1].map(|n| format!("{node}.{n}"))) })),
        (_, [told, ..]) => say(outcomes(told)
            .iter()
            .map(|child| child["result"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join("+")),
    });
    let project = Project::new(&mock, &agent("lead", DELEGATES, "max_depth = 2"));
    // Dropping a runtime ends its tasks where they stand, with no word to any actor.
    let doomed = tokio::runtime::Runtime::new().unwrap();
    let convoke = doomed.block_on(open(project.path()));
    let lead = doomed.block_on(convoke.agent("lead")).unwrap();
    let run = doomed.block_on(convoke.cast(&lead, "r").start()).unwrap();
    until("all but one leaf to be recorded", || {
        let tree = doomed.block_on(convoke.tree(run.id())).unwrap();
        mock.count() == 8 && tree.iter().filter(|run| run.result.is_terminated()).count() == 4
    });
    drop((doomed, run, lead, convoke));

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let convoke = open(project.path()).await;
        let Some(Entry::Run(run)) = convoke.latest_unfinished().await.unwrap() else {
            panic!("nothing to resume")
        };
        assert!(run.is_interrupted);
        let run = convoke.resume(&run.result.run_id).await.unwrap();
        assert_eq!((&*run.text(), run.usage.total_tokens()), ("r.0.0+r.0.1+r.1.0+r.1.1", 250));
    });
    let later: Vec<_> = mock.requests()[8..].iter().map(|request| request.intent().to_owned()).collect();
    assert_eq!(later, ["r.1.1", "r.1", "r"]);
}

#[tokio::test]
async fn the_next_runtime_paces_by_a_limit_that_the_last_one_learned() {
    let asked = Counter::default();
    let mock = MockProvider::start(move |_| match asked.add(1) {
        0 => say("ok")
            .header("x-ratelimit-limit-requests", 30)
            .header("x-ratelimit-remaining-requests", 29)
            .header("x-ratelimit-reset-requests", "2s"),
        _ => hang(),
    });
    let project = Project::new(&mock, &agent("worker", "", ""));
    let first = open(project.path()).await;
    first.cast(&first.agent("worker").await.unwrap(), "go").await.unwrap();
    first.flush().await.unwrap();

    let second = open(project.path()).await;
    let _batch = second.batch(&second.agent("worker").await.unwrap()).run(intents(20)).await.unwrap();
    let paced = async {
        while !second.waits().iter().any(|wait| wait.reason == WaitReason::Requests(30)) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(30 * SECOND, paced).await.unwrap_or_else(|_| panic!("{:?}", second.waits()));
}
