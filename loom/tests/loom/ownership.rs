use convoke_domain::Budget;
use convoke_loom::{BatchSpec, LoomError};

use crate::support::*;

#[tokio::test]
async fn a_run_has_one_owner_until_it_is_released() {
    let store = Store::new();
    let (first, second) = (store.open(), store.open());
    let run = claimed(&first).await;
    for loom in [&first, &second] {
        let error = loom.claim_run(start(&run), Budget::default()).await.unwrap_err();
        assert!(error.to_string().contains(&format!("in process {}", std::process::id())), "{error}");
        assert!(!loom.run(run.clone()).await.unwrap().unwrap().is_interrupted);
    }
    first.release_run(run.clone()).await.unwrap();
    second.claim_run(start(&run), Budget::default()).await.unwrap();
}

#[tokio::test]
async fn a_dead_owner_is_replaced_at_once() {
    let disk = Disk::new();
    let (first, second) = (disk.open(), disk.open());
    let run = claimed(&first).await;
    let (batch, _) = plan(&first, spec("b"), &["a"]).await;
    // A killed process leaves its file behind, with no lock on it.
    let lock = disk.path().with_extension("db.locks").read_dir().unwrap().next().unwrap().unwrap().path();
    drop(first);
    std::fs::write(lock, "").unwrap();

    assert!(second.run(run.clone()).await.unwrap().unwrap().is_interrupted);
    assert!(!second.batch(batch.clone()).await.unwrap().unwrap().is_running);
    second.claim_run(start(&run), Budget::default()).await.unwrap();
    assert_eq!(plan(&second, spec("b"), &["a"]).await.0, batch);
}

#[tokio::test]
async fn a_running_batch_is_refused_however_it_is_asked_for() {
    let store = Store::new();
    let (first, second) = (store.open(), store.open());
    let mut early = second.draft_batch(spec("b")).await.unwrap();
    early.forecast().await.unwrap();
    let (batch, _) = plan(&first, spec("b"), &["a"]).await;
    let refusals = [
        early.commit().await.unwrap_err(),
        second.draft_batch(spec("b")).await.unwrap_err(),
        second.draft_batch(BatchSpec { fresh: true, ..spec("b") }).await.unwrap_err(),
        second.claim_batch(batch.clone(), Budget::default()).await.unwrap_err(),
    ];
    assert!(refusals.iter().all(|error| matches!(error, LoomError::Owned { .. })), "{refusals:?}");
    assert_eq!(work_off(&first, &batch, answer()).await, [0]);
}

#[tokio::test]
async fn different_batches_share_a_loom() {
    let store = Store::new();
    let intents: Vec<u32> = (0..100).collect();
    let run = async |name| {
        let loom = store.open();
        let (batch, _) = plan(&loom, spec(name), &intents).await;
        work_off(&loom, &batch, answer()).await;
        loom.batch(batch).await.unwrap().unwrap().tally
    };
    let (one, other) = tokio::join!(run("one"), run("other"));
    assert_eq!((one.terminated, one.usage.total_tokens()), (100, 2500));
    assert_eq!(one, other);
}
