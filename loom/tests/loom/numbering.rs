//! Rows that share an intent. Each is written as a letter for its intent, and a digit for its other cells.

use convoke_domain::{BatchId, Fingerprint, Outcome};
use convoke_loom::{BatchSpec, Loom, ReservedCells, StagedRow};

use crate::support::*;

fn staged(rows: &str) -> Vec<Option<StagedRow>> {
    let row = |row: &str| StagedRow { intent: row[..1].to_owned(), cells: Some(Fingerprint::of_text(row)) };
    rows.split_whitespace().map(row).map(Some).collect()
}

fn reserved(rows: &str) -> ReservedCells {
    ReservedCells::of_rows(staged(rows).into_iter().flatten().filter_map(|row| row.cells).map(Ok))
}

/// Answers each due row with its own text, and returns every row's answer.
async fn answers(loom: &Loom, batch: BatchId, rows: &str) -> String {
    let rows = Vec::from_iter(rows.split_whitespace());
    for due in loom.due_rows(batch.clone(), 0, true).await.unwrap() {
        work(loom, &due.run, Outcome::terminated(rows[due.position as usize].into())).await;
    }
    loom.release_batch(batch.clone()).await.unwrap();
    let results = loom.row_results(batch, 0..rows.len() as u64).await.unwrap();
    Vec::from_iter(results.iter().map(|row| row.result.as_str().unwrap())).join(" ")
}

async fn run(loom: &Loom, spec: BatchSpec, rows: &str, left_out: &str) -> String {
    let mut draft = loom.draft_batch(spec).await.unwrap();
    if !left_out.is_empty() {
        draft.reserve(reserved(left_out));
    }
    draft.push(staged(rows)).await.unwrap();
    draft.forecast().await.unwrap();
    let batch = draft.id().clone();
    draft.commit().await.unwrap();
    answers(loom, batch, rows).await
}

/// The same, with the rows entered one at a time.
async fn stream(loom: &Loom, spec: BatchSpec, rows: &str, expected: &str) -> String {
    let mut draft = loom.draft_batch(spec).await.unwrap();
    draft.reserve(reserved(expected));
    draft.open().await.unwrap();
    for row in staged(rows) {
        draft.push(vec![row]).await.unwrap();
        draft.match_more().await.unwrap();
        draft.enter_more().await.unwrap();
    }
    answers(loom, draft.id().clone(), rows).await
}

#[tokio::test]
async fn a_row_keeps_its_answer_when_others_are_added_removed_or_moved() {
    let loom = lone_loom();
    for rows in ["a1 a2 b1 a2 a3", "a3", "a4 a3 b1 a2 a1 a2", "a2 a4"] {
        assert_eq!(run(&loom, spec("b"), rows, "").await, rows);
    }
}

#[tokio::test]
async fn a_row_whose_cells_have_changed_takes_an_answer_that_no_row_is_left_for() {
    let loom = lone_loom();
    run(&loom, spec("b"), "a1 a2 a3 b1", "").await;
    assert_eq!(run(&loom, spec("b"), "a1 a5 a3 b2", "").await, "a1 a2 a3 b1");
    assert_eq!(run(&loom, spec("b"), "a5", "a1 a3 b2").await, "a2");
    assert_eq!(run(&loom, spec("b"), "a6 b3", "a1 a5 a3 b2").await, "a6 b3");
    assert_eq!(run(&loom, spec("b"), "a7 a8 a9", "a1").await, "a2 a3 a6");
}

#[tokio::test]
async fn edited_rows_take_answers_in_the_order_of_the_last_whole_input() {
    let loom = lone_loom();
    run(&loom, spec("b"), "a3", "a0 a1 a2").await;
    run(&loom, spec("b"), "a0 a1 a2 a3", "").await;
    run(&loom, spec("b"), "a1 a2 a3", "").await;
    assert_eq!(run(&loom, spec("b"), "a4 a5 a6", "").await, "a1 a2 a3");
    assert_eq!(stream(&loom, spec("b"), "a7 a8 a9", "").await, "a1 a2 a3");

    run(&loom, spec("c"), "a1 a2 a3", "").await;
    run(&loom, spec("c"), "a3", "a1 a2").await;
    assert_eq!(run(&loom, spec("c"), "a4 a5 a6", "").await, "a1 a2 a3");
}

#[tokio::test]
async fn rows_that_stream_in_are_numbered_as_if_they_had_come_at_once() {
    let loom = lone_loom();
    assert_eq!(stream(&loom, spec("b"), "a1 b1 a2 a2", "").await, "a1 b1 a2 a2");
    assert_eq!(stream(&loom, spec("b"), "a3 b2 a2 a1 b1 a2", "a1 b1 a2").await, "a3 b2 a2 a1 b1 a2");
    assert_eq!(run(&loom, spec("b"), "b1 a1 a2 a2 a3 b2", "").await, "b1 a1 a2 a2 a3 b2");
    assert_eq!(stream(&loom, spec("b"), "a4 a5 a6 a7 a8", "").await, "a1 a2 a2 a3 a8");
}

#[tokio::test]
async fn another_batch_lends_each_row_its_own_answer() {
    let loom = lone_loom();
    let pure = |name| BatchSpec { is_pure: true, ..spec(name) };
    run(&loom, pure("first"), "a1 a2 a3", "").await;
    assert_eq!(run(&loom, pure("second"), "a3", "a1 a2").await, "a3");
    assert_eq!(run(&loom, pure("second"), "a4 a2 a3 a1", "").await, "a4 a2 a3 a1");
    assert_eq!(run(&loom, pure("third"), "a5 a1", "").await, "a2 a1");
}
