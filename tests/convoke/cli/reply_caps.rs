//! A cap on replies that convoke chose is raised when it cuts one. The user's is kept to.

use convoke_testkit::{MockProvider, Project, Request, Response, agent, refuse, say};

use super::{BATCH, convoke, count_with_status};

const BUDGET: &str = "--max-total-tokens 1000000 --concurrency 1";

/// A model whose replies take `needed` tokens, and that refuses a cap above `most`.
fn long_winded(needed: u64, most: u64, rows: usize) -> (MockProvider, Project) {
    let mock = MockProvider::start(move |request: &Request| -> Response {
        match request.max_tokens().unwrap_or(most) {
            cap if cap > most => refuse(400, "max_tokens is too large"),
            cap if cap < needed => say("half").finish("length").usage(20, cap),
            _ => say("whole").usage(20, needed),
        }
    });
    let project = Project::new(&mock, &agent("worker", "", ""));
    project.intents(rows);
    (mock, project)
}

fn caps(mock: &MockProvider) -> Vec<u64> {
    mock.requests().iter().filter_map(Request::max_tokens).collect()
}

#[test]
fn later_rows_start_from_the_cap_that_the_first_needed() {
    let (mock, project) = long_winded(6000, 128_000, 3);
    convoke(&project, &format!("{BATCH} {BUDGET}"), 0);
    assert_eq!(caps(&mock), [4096, 16_384, 16_384, 16_384]);
    assert_eq!(project.rows()[0]["usage"]["output_tokens"], 4096 + 6000);
}

#[test]
fn a_raised_cap_gives_way_to_the_models_own_limit() {
    let (mock, project) = long_winded(6000, 8192, 2);
    convoke(&project, &format!("{BATCH} {BUDGET}"), 0);
    assert_eq!(caps(&mock), [4096, 16_384, 8192, 8192]);
}

#[test]
fn an_endless_reply_is_given_up_on_and_not_bought_again() {
    let (mock, project) = long_winded(u64::MAX, 128_000, 1);
    for _ in 0..2 {
        convoke(&project, &format!("{BATCH} {BUDGET}"), 1).says(&["--max-tokens"]);
    }
    assert_eq!(caps(&mock), [4096, 16_384, 65_536]);
}

#[test]
fn a_raise_that_the_budget_can_not_afford_waits_for_a_larger_one() {
    let (mock, project) = long_winded(6000, 128_000, 1);
    convoke(&project, &format!("{BATCH} --max-total-tokens 10000"), 1).says(&["larger budget"]);
    convoke(&project, &format!("{BATCH} {BUDGET}"), 0);
    assert_eq!(caps(&mock), [4096, 16_384]);
}

#[test]
fn the_users_cap_is_kept_to_until_they_raise_it() {
    let (mock, project) = long_winded(6000, 128_000, 2);
    convoke(&project, &format!("{BATCH} {BUDGET} --max-tokens 100"), 1);
    assert_eq!(count_with_status(&project, "truncated"), 2);
    convoke(&project, &format!("{BATCH} --max-tokens 7000"), 0);
    let run = convoke(&project, "run go --max-tokens 100", 1);
    convoke(&project, &run.advice().replace(" N", " 6000"), 0);
    assert_eq!(caps(&mock), [100, 100, 7000, 7000, 100, 6000]);
}

#[test]
fn a_reply_that_the_servers_own_limit_cut_is_not_bought_again() {
    let mock = MockProvider::start(|_| say("half").finish("length").usage(20, 2000));
    let project = Project::new(&mock, &agent("worker", "", ""));
    convoke(&project, "run go --max-total-tokens 1000000", 1);
    assert_eq!(caps(&mock), [4096]);
}
