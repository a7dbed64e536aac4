//! A disk that fills up, and a loom that is taken away.

use std::{fs, path::Path, time::Duration};

use convoke_domain::RunId;
use convoke_loom::{Loom, LoomError, Outage, Submission};
use futures::FutureExt;

use crate::support::*;

async fn outage_of(loom: &Loom) -> Outage {
    loop {
        match loom.outage() {
            Some(outage) => return outage,
            None => tokio::time::sleep(Duration::from_millis(2)).await,
        }
    }
}

#[tokio::test]
async fn writes_that_wait_for_room_are_kept_in_order_and_impatient_ones_are_refused() {
    let store = Store::new();
    let loom = store.open();
    loom.set_waits_for_room(true);
    let run = claimed(&loom).await;
    store.fill("INSERT", "records", "TRUE");
    let first = loom.append(run.clone(), vec![reply("first", 0)]);
    assert!(matches!(outage_of(&loom).await, Outage::Unwritable(_)));
    let (second, read) = (loom.append(run.clone(), vec![reply("second", 0)]), loom.load(run.clone()));
    assert!(loom.writable().now_or_never().is_none());

    let refused = Submission::new(RunId::generate(), false, "{}".to_owned());
    let error = loom.impatient().submit(refused.clone()).await.unwrap_err();
    assert!(matches!(error, LoomError::Full { .. }), "{error}");
    assert_eq!(loom.impatient().load(run).await.unwrap().unwrap().records, []);

    store.make_room("records");
    loom.writable().await.unwrap();
    first.await.and(second.await).unwrap();
    assert_eq!(read.await.unwrap().unwrap().records, [reply("first", 0), reply("second", 0)]);
    assert_eq!((loom.outage(), loom.submission(refused.id).await.unwrap()), (None, None));
}

#[tokio::test]
async fn a_wait_for_room_can_be_given_up() {
    let store = Store::new();
    let loom = store.open();
    loom.set_waits_for_room(true);
    let run = claimed(&loom).await;
    store.fill("INSERT", "records", "TRUE");
    let write = loom.append(run, vec![reply("lost", 0)]);
    outage_of(&loom).await;
    loom.stop_waiting();
    assert!(matches!(write.await, Err(LoomError::Full { .. })));
}

#[tokio::test]
async fn a_loom_that_is_removed_or_replaced_takes_no_more_writes() {
    let removals: [fn(&Path); 4] = [
        |path| fs::remove_dir_all(path.parent().unwrap()).unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| fs::remove_file(path.with_extension("db-wal")).unwrap(),
        |path| {
            fs::remove_dir_all(path.parent().unwrap()).unwrap();
            Loom::open(path).unwrap();
        },
    ];
    for remove in removals {
        let disk = Disk::new();
        let loom = disk.open();
        let run = claimed(&loom).await;
        loom.sync().await.unwrap();
        remove(&disk.path());
        for refused in
            [loom.append(run, vec![reply("lost", 0)]).await, loom.sync().await, loom.writable().await]
        {
            assert!(matches!(refused, Err(LoomError::Removed { .. })), "{refused:?}");
        }
    }
}

#[tokio::test]
async fn an_idle_handle_notices_that_its_loom_is_gone() {
    let store = Store::new();
    let loom = store.open();
    match &store {
        Store::File(disk) => fs::remove_file(disk.path()).unwrap(),
        Store::Postgres(database) => database.execute("DROP SCHEMA convoke CASCADE"),
    }
    loom.fenced().await;
    assert_eq!(loom.outage(), Some(Outage::Removed));
}

#[tokio::test]
async fn a_file_that_is_moved_keeps_its_records_and_leaves_none_to_its_replacement() {
    let (disk, other) = (Disk::new(), Disk::new());
    let theirs = ended(&other.open(), None, answer()).await;
    let loom = disk.open();
    let ours = ended(&loom, None, answer()).await;
    let moved = disk.path().with_file_name("moved.db");
    fs::rename(disk.path(), &moved).unwrap();
    fs::copy(other.path(), disk.path()).unwrap();
    loom.fenced().await;
    drop(loom);

    for (loom, has, lacks) in [(Loom::open(&moved).unwrap(), &ours, &theirs), (disk.open(), &theirs, &ours)] {
        assert!(loom.load(has.clone()).await.unwrap().is_some());
        assert!(loom.load(lacks.clone()).await.unwrap().is_none());
    }
}
