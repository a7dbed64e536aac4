use convoke_domain::{Budget, Outcome, Reason, Record, RunId, Status, Usage};
use convoke_loom::{Entry, FORMAT_VERSION};

use crate::support::*;

#[tokio::test]
async fn what_was_queued_is_there_after_reopening() {
    let (store, run, budget) = (Store::new(), RunId::generate(), Budget::default().tokens(9));
    let records = vec![
        reply("nul \0, quote ' and 🧵", 0),
        Record::CallBegan { call: 0 },
        Record::Observed {
            call: 0,
            text: "no".into(),
            attachments: Vec::new(),
            is_error: true,
            is_ephemeral: false,
        },
    ];
    let loom = store.open();
    drop(loom.claim_run(start(&run), budget));
    records.iter().for_each(|record| drop(loom.append(run.clone(), vec![record.clone()])));
    drop(loom.put_note("key".into(), "old".into()));
    drop(loom.put_note("key".into(), "new".into()));
    drop(loom);

    let loom = store.open();
    let stored = loom.load(run.clone()).await.unwrap().unwrap();
    assert_eq!((stored.records, stored.budget, stored.result.status), (records, budget, Status::Running));
    assert_eq!(loom.identity_of(run).await.unwrap().unwrap(), *identity("a").1);
    assert_eq!(loom.notes().await.unwrap(), [("key".to_owned(), "new".to_owned())]);
    assert_eq!(loom.load(RunId::generate()).await.unwrap(), None);
}

#[test]
fn a_new_loom_is_marked_and_private() {
    let disk = Disk::new();
    drop(disk.open());
    assert_eq!(disk.number("PRAGMA user_version"), i64::from(FORMAT_VERSION));
    assert_eq!(disk.number("PRAGMA application_id").to_be_bytes()[4..], *b"CNVK");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&disk.path().metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn many_can_create_one_loom_at_once() {
    let disk = Disk::new();
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| disk.open()))));
    assert_eq!(disk.number("PRAGMA user_version"), i64::from(FORMAT_VERSION));
}

#[tokio::test]
async fn a_tree_is_listed_in_the_order_asked_for_and_summed() {
    let loom = lone_loom();
    let root = claimed(&loom).await;
    let below =
        [root.child(1, 0, 1), root.child(1, 0, 1).child(1, 0, 0), root.child(1, 0, 2), root.child(1, 0, 10)];
    for child in below.iter().rev() {
        loom.begin(child.clone(), Some(start(child)), None).await.unwrap();
        work(&loom, child, answer()).await;
    }
    let tree = loom.tree(root.clone()).await.unwrap();
    assert_eq!(tree[1..].iter().map(|run| run.result.run_id.clone()).collect::<Vec<_>>(), below);
    assert_eq!(tree[0].result.usage, Usage::new(80, 20));
    assert_eq!(
        loom.usage_of_tree(below[0].clone()).await.unwrap(),
        Usage::new(40, 10),
        "child 10 is not below child 1"
    );
    assert_eq!(loom.recent(10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_reservation_counts_until_it_is_settled() {
    let loom = lone_loom();
    let run = claimed(&loom).await;
    let reserve = |amount| Record::Reserved { amount: tokens(amount) };
    let refused = Record::Settled { reserved: tokens(200), usage: Usage::default() };
    let records = vec![reserve(1000), reserve(200), refused, reserve(300), reply("ok", 300)];
    loom.append(run.clone(), records).await.unwrap();
    assert_eq!(loom.charged_to_tree(run.clone()).await.unwrap(), tokens(1025));
    assert_eq!(loom.usage_of_tree(run).await.unwrap().total_tokens(), 25);
}

#[tokio::test]
async fn only_work_that_could_get_further_is_unfinished() {
    let loom = lone_loom();
    ended(&loom, None, answer()).await;
    ended(&loom, None, stopped(Reason::MaxTurns)).await;
    let (batch, _) = plan(&loom, spec("out of turns"), &["a"]).await;
    work_off(&loom, &batch, stopped(Reason::MaxTurns)).await;
    assert_eq!(loom.latest_unfinished().await.unwrap(), None);

    let (batch, _) = plan(&loom, spec("failed"), &["a"]).await;
    work_off(&loom, &batch, Outcome::failed("no")).await;
    claimed(&loom).await;
    let found = loom.latest_unfinished().await.unwrap();
    assert!(matches!(found, Some(Entry::Batch(found)) if found.id == batch), "live work is passed over");
}
