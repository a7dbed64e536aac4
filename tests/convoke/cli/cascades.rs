//! Cascades: a cheap model answers the rows that it is sure of.

use std::sync::atomic::{AtomicUsize, Ordering};

use convoke_testkit::{MockBatches, MockProvider, Project, Request, Response, refuse, say};
use serde_json::json;

use super::{
    convoke, edit_config,
    scoring::{CLASSIFY, LABELS, labelled, row_of},
};

const ROWS: usize = 240;
/// At this agreement the sample has 75 rows.
const FLAGS: &str = "--cascade cheap --agreement 0.8 -o out.jsonl";
const CHEAP: &str =
    "[models.cheap]\nprovider = 'p'\nname = 'cheap'\ntemperature = 0\nprice = { input = 10, output = 20 }\n";

fn is_dear(request: &Request) -> bool {
    request.body()["model"] == "m"
}

fn right(request: &Request) -> Response {
    say(LABELS[row_of(request) % 3])
}

fn sure_of(label: &str, logprob: f64) -> Response {
    let logprobs = json!({ "content": [{ "token": label, "logprob": logprob }] });
    say("").with(
        "choices",
        json!([{ "message": { "content": label }, "logprobs": logprobs, "finish_reason": "stop" }]),
    )
}

/// Is wrong about two rows in five, and knows which.
fn calibrated(request: &Request) -> Response {
    let (row, is_hard) = (row_of(request), row_of(request) % 5 < 2);
    sure_of(LABELS[(row + usize::from(is_hard)) % 3], if is_hard { -2.0 } else { -0.1 })
}

/// The dear model `m` is always right.
fn scene(
    rows: usize,
    cheap: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (MockProvider, Project) {
    let mock =
        MockProvider::start(move |request| if is_dear(request) { right(request) } else { cheap(request) });
    let project = priced(&mock, rows);
    (mock, project)
}

fn priced(mock: &MockProvider, rows: usize) -> Project {
    let project = labelled(mock, rows);
    project.write("convoke.toml", project.read("convoke.toml") + CHEAP);
    project
}

/// The rows that are right, and those that the cheap model answered.
fn outcome(project: &Project) -> (usize, usize) {
    let rows = project.rows();
    let agreeing = rows.iter().filter(|row| row["result"] == row["input"]["colour"]).count();
    (agreeing, rows.iter().filter(|row| row["model"] == "cheap").count())
}

fn dear_calls(mock: &MockProvider) -> usize {
    mock.requests().iter().filter(|request| is_dear(request)).count()
}

#[test]
fn the_cheap_model_keeps_the_rows_that_it_is_sure_of_and_a_rerun_pays_nothing() {
    let (mock, project) =
        scene(ROWS, |request| if row_of(request) % 40 == 7 { say("mauve") } else { calibrated(request) });
    let said = convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
    let ((agreeing, kept), first, calls) = (outcome(&project), project.read("out.jsonl"), mock.count());
    assert!(agreeing >= ROWS * 4 / 5 && kept > ROWS * 2 / 5, "{agreeing} right and {kept} kept");
    assert_eq!(dear_calls(&mock), ROWS - kept);
    let saved = 0.03 * kept as f64 - 0.0003 * (calls - dear_calls(&mock)) as f64;
    said.says(&[
        "240 of 240 rows done",
        &format!("cheap answered {kept} rows"),
        &format!("saved about ${saved:.2}"),
        "90% certainty, at least 80%",
    ]);
    let in_rows: f64 = project.rows().iter().map(|row| row["usage"]["cost_usd"].as_f64().unwrap()).sum();
    assert!((in_rows + saved - 0.03 * ROWS as f64).abs() < 1e-6, "{in_rows}");

    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0).says(&["nothing by this command"]);
    assert_eq!((mock.count(), project.read("out.jsonl")), (calls, first));
    convoke(&project, &format!("{CLASSIFY} -o out.jsonl"), 0);
    assert_eq!(dear_calls(&mock), ROWS);
}

#[test]
fn in_the_batch_tier_it_comes_to_the_same_answers_in_four_jobs() {
    let answer = |request: &Request| if is_dear(request) { right(request) } else { calibrated(request) };
    let (mock, (_direct, expected)) = (MockBatches::start(answer), scene(ROWS, calibrated));
    let project = priced(&mock, ROWS);
    edit_config(&project, "kind = \"openai\"", "kind = 'openai'\nbatch_poll = '20ms'");
    convoke(&expected, &format!("{CLASSIFY} {FLAGS}"), 0);
    convoke(&project, &format!("{CLASSIFY} {FLAGS} --tier batch"), 0);
    let account = mock.account();
    assert_eq!((outcome(&project), account.direct, account.jobs.len()), (outcome(&expected), 0, 4));
}

#[test]
fn a_renamed_input_does_not_buy_the_cheap_models_job_again() {
    let mock =
        MockBatches::start(|request| if is_dear(request) { right(request) } else { calibrated(request) });
    let project = priced(&mock, ROWS);
    edit_config(&project, "kind = \"openai\"", "kind = 'openai'\nbatch_poll = '20ms'");
    let command = format!("{CLASSIFY} {FLAGS} --tier batch");
    // The sample takes the first two jobs, and the third has only the cheap model's calls.
    mock.account().held_job = Some(2);
    convoke_testkit::until("the third job", || {
        convoke(&project, &format!("{command} --detach"), 1);
        mock.account().jobs.len() == 3
    });
    project.write("new.csv", project.read("in.csv"));
    let command = command.replace("in.csv", "new.csv");
    convoke(&project, &command, 2).says(&["would pay again", "--keep"]);
    mock.account().held_job = None;
    convoke(&project, &format!("{command} --keep"), 0);
    assert_eq!(mock.account().jobs.len(), 4);
}

#[test]
fn without_logprobs_it_votes_at_the_providers_temperature() {
    let asked = Vec::from_iter((0..ROWS).map(|_| AtomicUsize::new(0)));
    let (mock, project) = scene(ROWS, move |request| match row_of(request) {
        _ if request.contains("logprobs") => refuse(400, "logprobs are not supported with this model"),
        row if row % 5 < 2 => say(LABELS[asked[row].fetch_add(1, Ordering::Relaxed) % 3]),
        _ => right(request),
    });
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0).says(&["3 answers to each row"]);
    let ((agreeing, kept), calls) = (outcome(&project), mock.count());
    assert!(agreeing >= ROWS * 4 / 5 && kept > ROWS * 2 / 5, "{agreeing} right and {kept} kept");
    let is_vote = |request: &&Request| !is_dear(request) && request.body().get("temperature").is_none();
    assert_eq!(mock.requests().iter().filter(is_vote).count(), 2 * ROWS);
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
    assert_eq!(mock.count(), calls);
}

#[test]
fn a_useless_cheap_model_is_asked_only_about_the_sample() {
    let overconfident: fn(&Request) -> Response = |request| sure_of(LABELS[(row_of(request) + 1) % 3], 0.0);
    for (cheap, why) in
        [(overconfident, "of rows could be left"), (|_| say("mauve"), "cheap gave no answers")]
    {
        let (mock, project) = scene(ROWS, cheap);
        edit_config(&project, "input = 10, output = 20", "input = 300, output = 600");
        convoke(&project, &format!("{CLASSIFY} {FLAGS} -c 4"), 0)
            .says(&["would cost more than it saves", why]);
        assert_eq!((outcome(&project), dear_calls(&mock)), ((ROWS, 0), ROWS));
        let calls = mock.count();
        assert!(calls <= ROWS + 90, "{calls}");
        convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
        assert_eq!(mock.count(), calls);
    }
}

#[test]
fn where_it_cannot_pay_the_cheap_model_is_not_asked() {
    let (mock, project) = scene(160, calibrated);
    convoke(&project, &format!("{CLASSIFY} {FLAGS} --limit 20"), 0)
        .says(&["at least 150 rows", "m answers every row"]);
    edit_config(&project, "input = 10, output = 20", "input = 900, output = 900");
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0).says(&["not enough cheaper"]);
    edit_config(&project, "input = 900, output = 900", "input = 10, output = 20");
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0).says(&["rows already"]);
    assert_eq!((mock.count(), outcome(&project)), (160, (160, 0)));
}

#[test]
fn one_budget_holds_both_models_and_no_cheap_answer_is_given_before_the_sample_is_whole() {
    let (mock, project) = scene(ROWS, calibrated);
    convoke(&project, &format!("{CLASSIFY} {FLAGS} --max-tokens 5 --max-cost 1.5"), 1).says(&["so far"]);
    let dear = dear_calls(&mock);
    assert!(0.03 * dear as f64 + 0.0003 * (mock.count() - dear) as f64 <= 1.5);
    assert_eq!(outcome(&project), (dear, 0));
    convoke(&project, "resume --max-cost 9", 0);
    assert_eq!(mock.count(), 2 * ROWS - outcome(&project).1);
}

#[test]
fn equal_rows_and_new_rows_cost_little() {
    let (mock, project) = scene(ROWS, calibrated);
    project.write("in.csv", project.read("in.csv") + &"0,red,open\n3,red,open\n".repeat(5));
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
    let calls = mock.count();
    assert_eq!(calls - dear_calls(&mock), ROWS);
    let tokens = project.rows().iter().map(|row| row["usage"]["input_tokens"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(tokens, 20 * calls as u64);
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
    assert_eq!(mock.count(), calls);
    project.write("in.csv", project.read("in.csv").replacen('\n', "\n999,red,open\n", 1));
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
    assert!(mock.count() < calls + 20, "{} more calls", mock.count() - calls);
}

#[test]
fn a_pipelines_step_can_have_one_and_be_scored() {
    let (mock, project) = scene(ROWS, calibrated);
    edit_config(
        &project,
        "[agents.worker]",
        "[agents.worker]\noutput_schema = { enum = ['red', 'green', 'blue'] }",
    );
    let step = "[[pipelines.sort.steps]]\nagent = 'worker'\n";
    let steps = format!(
        "{step}id = 'first'\ntemplate = '{{{{ id }}}}'\n{step}id = 'tag'\ntemplate = '#{{{{ id }}}}'\ncascade = 'cheap'\nagreement = 0.8\n"
    );
    project.write("convoke.toml", project.read("convoke.toml") + &steps);
    let command = "batch in.csv --pipeline sort --expect tag=colour -o out.jsonl";
    convoke(&project, command, 0).says(&["cascade of `tag`", "at least 80%", "Accuracy"]);
    let (right, calls) = (project.rows().iter().filter(|row| row["correct"] == true).count(), mock.count());
    assert!((ROWS * 4 / 5..ROWS).contains(&right) && dear_calls(&mock) < ROWS * 8 / 5, "{right}");
    convoke(&project, command, 0);
    assert_eq!(mock.count(), calls);
}

#[test]
fn what_cannot_have_a_cascade_is_refused() {
    let (mock, project) = scene(ROWS, calibrated);
    project
        .write("schema.json", r#"{"properties": {"colour": {"enum": ["red"]}, "why": {"type": "string"}}}"#);
    for (flags, said) in [
        ("--cascade cheap", "fixed set"),
        ("--cascade cheap --schema schema.json", "`why`"),
        ("--cascade cheep --labels a,b", "`cheap`"),
        ("--cascade cheap --labels a,b --agreement 1", "below 1"),
        ("--cascade cheap --labels a,b --redo 3", "--redo"),
        ("--agreement 0.9", "--cascade"),
    ] {
        convoke(&project, &format!("batch in.csv --template {{{{id}}}} {flags}"), 2).says(&[said]);
    }
    convoke(&project, &format!("{CLASSIFY} {FLAGS} --dry-run"), 0);
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_redo_does_not_blank_the_cheap_models_answers() {
    let (_mock, project) = scene(ROWS, calibrated);
    convoke(&project, &format!("{CLASSIFY} {FLAGS}"), 0);
    let before = project.read("out.jsonl");
    convoke(&project, &format!("{CLASSIFY} -o out.jsonl --redo 3"), 2).says(&["answered by a cascade"]);
    assert_eq!(project.read("out.jsonl"), before);
}
