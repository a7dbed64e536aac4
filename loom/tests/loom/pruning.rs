use std::time::Duration;

use convoke_domain::{Outcome, Reason, RunId};
use convoke_loom::{BatchSpec, Loom};

use crate::support::*;

const NOW: Duration = Duration::ZERO;

async fn has(loom: &Loom, run: &RunId) -> bool {
    loom.load(run.clone()).await.unwrap().is_some()
}

fn rows_left(store: &Store) -> i64 {
    let tables = [
        "identities",
        "runs",
        "records",
        "states",
        "batches",
        "batch_rows",
        "batch_order",
        "notes",
        "pruned",
    ];
    tables.iter().map(|table| store.number(&format!("SELECT count(*) FROM {table}"))).sum()
}

fn size_of_a_new_loom() -> u64 {
    let disk = Disk::new();
    drop(disk.open());
    disk.path().metadata().unwrap().len()
}

#[tokio::test]
async fn finished_work_goes_whole_and_the_file_shrinks() {
    let store = Store::new();
    let loom = store.open();
    for _ in 0..300 {
        let child = ended(&loom, None, answer()).await.child(1, 0, 0);
        drop(loom.begin(child.clone(), Some(start(&child)), None));
        drop(loom.append(child, vec![reply(&"long ".repeat(1000), 0); 20]));
    }
    let (batch, _) = plan(&loom, spec("b"), &["a", "b"]).await;
    work_off(&loom, &batch, stopped(Reason::MaxTurns)).await;
    loom.put_note(format!("{batch} room"), "1".to_owned()).await.unwrap();
    for too_old in [Duration::from_secs(3600), Duration::MAX] {
        let pruned = loom.prune(too_old).await.unwrap();
        assert_eq!((pruned.runs, pruned.batches), (0, 0));
    }

    let file = if let Store::File(disk) = &store { Some(disk.path()) } else { None };
    let size = || file.as_ref().map(|file| file.metadata().unwrap().len());
    let (before, pruned, after) = (size(), loom.prune(NOW).await.unwrap(), size());
    assert_eq!((pruned.runs, pruned.batches, rows_left(&store)), (300, 1, 0));
    if let Some((before, after)) = before.zip(after) {
        assert!(after == size_of_a_new_loom() && pruned.bytes > 30_000_000, "{after} bytes left");
        assert!(pruned.bytes.abs_diff(before - after) < 100_000, "the log held a few pages");
    }
}

#[tokio::test]
async fn work_that_is_running_or_can_go_on_is_kept() {
    let store = Store::new();
    let (loom, pruner) = (store.open(), store.open());
    let interrupted = claimed(&store.open()).await;
    let still_owned = claimed(&loom).await;
    work(&loom, &still_owned, answer()).await;
    let mut kept = vec![interrupted, still_owned];
    for outcome in [Outcome::failed("no"), stopped(Reason::Cancelled), stopped(Reason::MaxCostUsd)] {
        kept.push(ended(&loom, None, outcome).await);
    }
    let (replaced, _) = plan(&loom, spec("b"), &["a"]).await;
    work_off(&loom, &replaced, Outcome::failed("no")).await;
    let (unreached, _) = plan(&loom, BatchSpec { fresh: true, ..spec("b") }, &["a"]).await;
    loom.release_batch(unreached.clone()).await.unwrap();
    let (running, _) = plan(&loom, BatchSpec { name: None, ..spec("c") }, &["a"]).await;
    kept.extend([unreached.row(0), running.row(0)]);

    let pruned = pruner.prune(NOW).await.unwrap();
    assert_eq!((pruned.runs, pruned.batches), (0, 1));
    assert!(!has(&loom, &replaced.row(0)).await);
    for run in kept {
        assert!(loom.identity_of(run.clone()).await.unwrap().is_some(), "{run}");
    }
}

#[tokio::test]
async fn history_stays_for_as_long_as_a_run_follows_it() {
    let loom = lone_loom();
    let first = ended(&loom, None, answer()).await;
    let second = ended(&loom, Some(&first), answer()).await;
    let third = ended(&loom, Some(&second), stopped(Reason::Cancelled)).await;
    assert_eq!(loom.prune(NOW).await.unwrap().runs, 0);
    work(&loom, &third, answer()).await;
    assert_eq!(loom.prune(NOW).await.unwrap().runs, 3);
}

#[tokio::test]
async fn an_interrupted_prune_leaves_no_half_of_a_batch_and_the_next_completes_it() {
    let store = Store::new();
    let loom = store.open();
    let (batch, _) = plan(&loom, spec("b"), &["a", "b"]).await;
    work_off(&loom, &batch, answer()).await;
    store.fill("DELETE", "records", "TRUE");
    loom.prune(NOW).await.unwrap_err();
    assert_eq!(loom.recent(10).await.unwrap(), []);

    store.make_room("records");
    loom.prune(Duration::MAX).await.unwrap();
    assert_eq!(rows_left(&store), 0);
}
