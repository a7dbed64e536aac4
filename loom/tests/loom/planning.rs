use convoke_domain::{Budget, Reason, Status};
use convoke_loom::{BatchSpec, Forecast, Loom};
use serde_json::json;

use crate::support::*;

/// The forecast, and the positions that then needed work.
async fn run(loom: &Loom, spec: BatchSpec, intents: &[&str]) -> (Forecast, Vec<u64>) {
    let (batch, forecast) = plan(loom, spec, intents).await;
    (forecast, work_off(loom, &batch, answer()).await)
}

#[tokio::test]
async fn a_row_is_known_by_its_intent_and_its_repeat() {
    let loom = lone_loom();
    assert_eq!(run(&loom, spec("b"), &["a", "a", "b"]).await.1, [0, 1, 2]);
    let (forecast, due) = run(&loom, spec("b"), &["c", "b", "a", "a", "a"]).await;
    assert_eq!((forecast.rows, forecast.terminated, due), (5, 3, vec![0, 4]));
    assert_eq!(run(&loom, spec("another"), &["a"]).await.1, [0]);
}

#[tokio::test]
async fn rows_that_a_limit_leaves_out_are_not_forgotten() {
    let loom = lone_loom();
    assert_eq!(run(&loom, spec("b"), &["a"]).await.1, [0]);
    assert_eq!(run(&loom, spec("b"), &["a", "b", "c"]).await.1, [1, 2]);
    assert_eq!(run(&loom, spec("b"), &[]).await.0, Forecast::default());
    assert_eq!(run(&loom, spec("b"), &["a", "b", "c", "d"]).await.1, [3]);
}

#[tokio::test]
async fn each_definition_has_its_own_answers() {
    let loom = lone_loom();
    run(&loom, spec("b"), &["a", "b"]).await;
    let (forecast, due) =
        run(&loom, BatchSpec { definition: json!("second"), ..spec("b") }, &["a", "b", "c"]).await;
    assert_eq!(
        (forecast.outdated, forecast.earlier_definition, due),
        (2, Some(json!("first")), vec![0, 1, 2])
    );
    let (forecast, due) = run(&loom, spec("b"), &["a", "b", "c"]).await;
    assert_eq!((forecast.terminated, forecast.outdated, due), (2, 1, vec![2]));
}

#[tokio::test]
async fn a_budget_is_kept_until_a_fresh_start() {
    let loom = lone_loom();
    let (tokens, dollars) = (Budget::default().tokens(100), Budget::default().dollars(2.0));
    run(&loom, BatchSpec { budget: tokens, ..spec("b") }, &["a"]).await;
    let continued = loom.draft_batch(BatchSpec { budget: dollars, ..spec("b") }).await.unwrap();
    assert_eq!(continued.budget(), tokens.dollars(2.0));

    assert_eq!(run(&loom, BatchSpec { fresh: true, ..spec("b") }, &["a"]).await.1, [0]);
    let next = loom.draft_batch(spec("b")).await.unwrap();
    assert!(next.budget().is_unlimited() && next.id() != continued.id());
    assert_eq!(loom.batch(continued.id().clone()).await.unwrap().unwrap().tally.terminated, 1);
}

#[tokio::test]
async fn a_dropped_draft_changes_nothing() {
    let loom = lone_loom();
    let (batch, _) = plan(&loom, spec("b"), &["a"]).await;
    work_off(&loom, &batch, stopped(Reason::Length)).await;
    let before = loom.recent(10).await.unwrap();
    let mut draft = loom.draft_batch(spec("b")).await.unwrap();
    draft.push(vec![Some("new".into()), Some("a".into())]).await.unwrap();
    assert_eq!(draft.forecast().await.unwrap(), Forecast { rows: 2, cut_short: 1, ..Forecast::default() });
    drop(draft);
    assert_eq!(loom.recent(10).await.unwrap(), before);
}

#[tokio::test]
async fn pages_are_bounded_by_count_and_by_size() {
    let loom = lone_loom();
    let (many, _) = plan(&loom, spec("many"), &Vec::from_iter(0..1500)).await;
    assert_eq!(loom.due_rows(many.clone(), 0).await.unwrap().len(), 1024);
    let rest = loom.row_results(many, 1024..9999).await.unwrap();
    assert!(rest.len() == 476 && rest.iter().all(|row| row.status == Status::Pending));
    let (large, _) = plan(&loom, spec("large"), &["x".repeat(600_000).as_str(); 3]).await;
    assert_eq!(loom.due_rows(large, 0).await.unwrap().len(), 2);
}
