use convoke_domain::{Budget, RunId};
use convoke_loom::{LoomError, RunStart};

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_reads_the_same_and_can_be_gone_on_with() {
    let (disk, database) = (Disk::new(), Database::new());
    let (source, target) = (disk.open(), database.open());
    let mut talk = Vec::from_iter((0..3).map(|_| RunId::generate()));
    talk.sort_by(|one, other| other.cmp(one));
    let say = async |loom: &convoke_loom::Loom, turn: usize| {
        let start = RunStart { intent: "nul \0".into(), ..start(&talk[turn]) };
        let latest = turn.checked_sub(1).map(|before| talk[before].clone());
        assert!(loom.claim_in_conversation("talk".into(), latest, start, Budget::default()).await.unwrap());
        work(loom, &talk[turn], answer()).await;
        loom.release_run(talk[turn].clone()).await.unwrap();
    };
    say(&source, 0).await;
    say(&source, 1).await;
    let (batch, _) = plan(&source, spec("b"), &["a", "b"]).await;
    work_off(&source, &batch, answer()).await;
    source.submit(submission()).await.unwrap();
    let file = crate::files::put(&source, b"\0\xff").await;
    let (recent, journal) = (source.recent(10).await, source.journal(talk[1].clone()).await);

    let in_use = target.copy_from(&disk.path()).await.unwrap_err();
    assert!(in_use.to_string().contains("is in use"), "{in_use}");
    drop(source);
    let copied = target.copy_from(&disk.path()).await.unwrap();
    assert_eq!((copied.runs, copied.batches, copied.records), (2, 1, 4));
    assert_eq!((target.recent(10).await, target.journal(talk[1].clone()).await), (recent, journal));
    assert_eq!(target.file(file.id).await.unwrap().unwrap(), b"\0\xff");
    say(&target, 2).await;
    assert_eq!(target.conversation_runs("a".into(), "talk".into(), 10).await.unwrap(), talk);
    assert_eq!(plan(&target, spec("b"), &["a", "b", "c"]).await.1.terminated, 2);
    assert_eq!(target.adopt_submissions(convoke_loom::Queue::Service, 10).await.unwrap().len(), 1);

    let again = target.copy_from(&disk.path()).await.unwrap_err();
    assert!(again.to_string().contains("holds work already"), "{again}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_that_fails_leaves_nothing() {
    let (disk, store) = (Disk::new(), Store::Postgres(Database::new()));
    let target = store.open();
    assert!(matches!(target.copy_from(&disk.path()).await, Err(LoomError::NotCopied { .. })));
    assert!(!disk.path().exists());
    ended(&disk.open(), None, answer()).await;
    store.fill("INSERT", "states", "TRUE");
    assert!(matches!(target.copy_from(&disk.path()).await, Err(LoomError::Full { .. })));
    store.make_room("states");
    assert_eq!(target.copy_from(&disk.path()).await.unwrap().runs, 1);
}
