use std::ops::Range;

use convoke_domain::{BatchId, Budget, Outcome, Reason, Status};
use convoke_loom::{BatchSpec, Draft, Forecast, Loom};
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
async fn claiming_a_batch_lifts_only_the_cancellations_that_came_before() {
    let loom = lone_loom();
    for _ in 0..2 {
        let (batch, _) = plan(&loom, spec("b"), &["a"]).await;
        assert!(!loom.is_cancelled((&batch).into()).await.unwrap());
        loom.cancel((&batch).into()).await.unwrap();
        assert!(loom.is_cancelled((&batch).into()).await.unwrap());
        loom.release_batch(batch).await.unwrap();
    }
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
    assert_eq!(
        draft.forecast().await.unwrap(),
        Forecast { rows: 2, cut_short: 1, due: 1, due_bytes: 3, ..Forecast::default() }
    );
    drop(draft);
    assert_eq!(loom.recent(10).await.unwrap(), before);
}

#[tokio::test]
async fn pages_are_bounded_by_count_and_by_size() {
    let loom = lone_loom();
    let (many, _) = plan(&loom, spec("many"), &Vec::from_iter(0..1500)).await;
    assert_eq!(loom.due_rows(many.clone(), 0, true).await.unwrap().len(), 1024);
    let rest = loom.row_results(many, 1024..9999).await.unwrap();
    assert!(rest.len() == 476 && rest.iter().all(|row| row.status == Status::Pending));
    let (large, _) = plan(&loom, spec("large"), &["x".repeat(600_000).as_str(); 3]).await;
    assert_eq!(loom.due_rows(large, 0, true).await.unwrap().len(), 2);
}

fn pure(name: &str) -> BatchSpec {
    BatchSpec { is_pure: true, ..spec(name) }
}

#[tokio::test]
async fn answers_are_taken_from_other_batches_of_the_same_scope_and_definition() {
    let loom = lone_loom();
    let (lender, _) = plan(&loom, pure("first"), &["a", "b"]).await;
    work_off(&loom, &lender, answer()).await;
    let (batch, forecast) = plan(&loom, pure("second"), &["b", "c", "b"]).await;
    assert_eq!((forecast.borrowed, work_off(&loom, &batch, answer()).await), (1, vec![1, 2]));

    let scoped = |name: &str, scope: &str| BatchSpec { scope: Some(scope.to_owned()), ..pure(name) };
    assert_eq!(run(&loom, scoped("x1", "x"), &["a"]).await.1, [0]);
    assert_eq!(run(&loom, scoped("y1", "y"), &["a", "y"]).await.1, [0, 1]);
    assert_eq!(run(&loom, scoped("x2", "x"), &["a", "y"]).await.1, [1]);
    assert_eq!(run(&loom, pure("unscoped"), &["y"]).await.1, [0]);
    assert_eq!(run(&loom, BatchSpec { definition: json!("other"), ..pure("d") }, &["a"]).await.1, [0]);

    let taken = &loom.row_results(batch.clone(), 0..1).await.unwrap()[0];
    assert_eq!(
        (&taken.reused_from, &taken.result, taken.usage.total_tokens()),
        (&Some(lender.row(1)), &json!("answer"), 0)
    );
    assert_eq!(loom.batch(batch).await.unwrap().unwrap().tally.reused, 1);
}

#[tokio::test]
async fn a_fresh_start_that_is_interrupted_still_takes_no_earlier_answer() {
    let loom = lone_loom();
    run(&loom, pure("b"), &["a", "b"]).await;
    let (batch, _) = plan(&loom, BatchSpec { fresh: true, ..pure("b") }, &["a", "b"]).await;
    loom.release_batch(batch).await.unwrap();
    assert_eq!(run(&loom, pure("b"), &["a", "b"]).await.1, [0, 1]);
}

#[tokio::test]
async fn duplicates_share_a_run_only_when_asked_to() {
    let loom = lone_loom();
    let (batch, forecast) = plan(&loom, BatchSpec { dedupe: true, ..spec("b") }, &["a", "b", "a", "a"]).await;
    assert_eq!((forecast.shared, work_off(&loom, &batch, answer()).await), (2, vec![0, 1]));
    let tally = loom.batch(batch.clone()).await.unwrap().unwrap().tally;
    assert_eq!((tally.terminated, tally.reused, tally.usage.total_tokens()), (4, 2, 50));
    assert_eq!(loom.row_results(batch.clone(), 3..4).await.unwrap()[0].reused_from, Some(batch.row(0)));
    let (forecast, due) = run(&loom, spec("b"), &["a", "b", "a", "a"]).await;
    assert_eq!((forecast.duplicates, due), (2, vec![2, 3]));
}

/// Enters a redo of `positions` among four rows, under the definition "second".
async fn redo(loom: &Loom, positions: &[u64]) -> BatchId {
    let spec = BatchSpec { keep: true, definition: json!("second"), ..spec("b") };
    let mut draft = loom.draft_batch(spec).await.unwrap();
    draft.push(["a", "b", "c", "d"].map(|intent| Some(intent.into())).into()).await.unwrap();
    let forecast = draft.forecast().await.unwrap();
    draft.redo(&format!("{positions:?}"), positions, false, forecast).await.unwrap();
    let batch = draft.id().clone();
    draft.commit().await.unwrap();
    batch
}

#[tokio::test]
async fn a_redo_runs_only_its_rows_goes_on_after_an_interruption_and_stays() {
    let loom = lone_loom();
    run(&loom, spec("b"), &["a", "b", "c"]).await;
    let batch = redo(&loom, &[0, 2]).await;
    let first = loom.due_rows(batch.clone(), 0, true).await.unwrap().remove(0);
    work(&loom, &first.run, Outcome::terminated("better".into())).await;
    loom.release_batch(batch.clone()).await.unwrap();
    assert_eq!(work_off(&loom, &redo(&loom, &[0, 2]).await, answer()).await, [2]);

    assert_eq!(run(&loom, spec("b"), &["a", "b", "c", "d"]).await.1, [3]);
    assert_eq!(loom.row_results(batch, 0..1).await.unwrap()[0].result, "better");
    assert_eq!(work_off(&loom, &redo(&loom, &[0, 2]).await, answer()).await, [0, 2]);
}

/// Stages the numbers in `rows`, in chunks of 1,000.
async fn draft_of(loom: &Loom, rows: Range<u32>) -> Draft {
    let mut draft = loom.draft_batch(spec("b")).await.unwrap();
    for chunk in Vec::from_iter(rows).chunks(1000) {
        draft.push(chunk.iter().map(|row| Some(row.to_string().into())).collect()).await.unwrap();
    }
    draft.forecast().await.unwrap();
    draft
}

#[tokio::test]
async fn a_large_batch_is_entered_in_slices_and_a_failure_between_them_loses_nothing() {
    let store = Store::new();
    let loom = store.open();
    run(&loom, spec("b"), &["7", "8000"]).await;
    store.fill("INSERT", "batch_order", "NEW.position = 8500");
    draft_of(&loom, 0..9000).await.commit().await.unwrap_err();
    assert!((4096..8500).contains(&store.number("SELECT count(*) FROM batch_order")));
    store.make_room("batch_order");

    for (rows, due) in [(0..9000, 8998), (5..100, 94)] {
        let draft = draft_of(&loom, rows.clone()).await;
        let batch = draft.id().clone();
        draft.commit().await.unwrap();
        let (tally, _) = loom.release_batch(batch).await.unwrap();
        assert_eq!((tally.rows, tally.pending(), tally.skipped), (rows.len() as u64, due, 0));
    }
}

#[tokio::test]
async fn a_rerun_rewrites_no_row_that_is_unchanged() {
    let store = Store::new();
    let loom = store.open();
    let (batch, _) = plan(&loom, spec("b"), &["a", "b"]).await;
    work_off(&loom, &batch, answer()).await;
    store.fill("INSERT", "batch_order", "NEW.position < 2");
    assert_eq!(run(&loom, spec("b"), &["a", "b"]).await.0.terminated, 2);
    assert_eq!(loom.batch(batch.clone()).await.unwrap().unwrap().tally.latest.total_tokens(), 0);
    assert_eq!(run(&loom, spec("b"), &["a", "b", "c"]).await.1, [2]);
    let tally = loom.batch(batch).await.unwrap().unwrap().tally;
    assert_eq!((tally.usage.total_tokens(), tally.latest.total_tokens()), (75, 25));
}
