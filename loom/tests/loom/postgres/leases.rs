use std::time::Duration;

use convoke_domain::{Budget, Reason, RunId};
use convoke_loom::{Loom, LoomError};
use futures::FutureExt;

use super::until;
use crate::support::*;

/// A loom whose lease has lapsed and can't be renewed, and one that is well.
fn lapsed_and_well(database: &Database) -> (Loom, Loom) {
    let lapsed = database.open();
    database.execute(
        "UPDATE starts SET reached = reached - interval '1 hour';
         UPDATE owners SET renewed = renewed - interval '1 hour';
         CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN old; END';
         CREATE TRIGGER stall BEFORE UPDATE ON owners FOR EACH ROW
           WHEN (old.renewed < now() - interval '30 minutes') EXECUTE FUNCTION stall()",
    );
    (lapsed, database.open())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_way_of_taking_work_fences_its_owner() {
    for way in ["run", "batch", "draft", "conversation", "adoption", "ending", "pruning"] {
        let database = Database::new();
        let (lapsed, well) = lapsed_and_well(&database);
        let (run, budget) = (RunId::generate(), Budget::default());
        assert!(lapsed.claim_in_conversation("talk".into(), None, start(&run), budget).await.unwrap());
        work(&lapsed, &run, answer()).await;
        let (batch, _) = plan(&lapsed, spec("b"), &["a"]).await;
        lapsed.submit(submission()).await.unwrap();
        assert!(!well.batch(batch.clone()).await.unwrap().unwrap().is_running);
        lapsed.put_note("looking".into(), "fences nobody".into()).await.unwrap();
        assert!(lapsed.fenced().now_or_never().is_none());

        match way {
            "run" => well.claim_run(start(&run), budget).await.unwrap(),
            "batch" => assert_eq!(well.claim_batch(batch, budget).await, Ok(budget)),
            "draft" => assert_eq!(plan(&well, spec("b"), &["a"]).await.0, batch),
            "conversation" => {
                let next = start(&RunId::generate());
                assert!(
                    well.claim_in_conversation("talk".into(), Some(run.clone()), next, budget).await.unwrap()
                );
            }
            "adoption" => {
                assert_eq!(well.adopt_submissions(convoke_loom::Queue::Service, 10).await.unwrap().len(), 1)
            }
            "ending" => well.end_idle(run.clone(), stopped(Reason::Cancelled)).await.unwrap(),
            _ => assert_eq!(well.prune(Duration::ZERO).await.unwrap().runs, 1),
        }
        let late = lapsed.append(run, vec![reply("late", 0)]).await;
        assert!(matches!(late, Err(LoomError::Fenced { .. })), "{way}: {late:?}");
        lapsed.fenced().await;
        assert_eq!(database.number("SELECT count(*) FROM records WHERE body LIKE '%late%'"), 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_that_writes_nothing_still_hears_that_it_is_fenced() {
    let database = Database::new();
    let (lapsed, well) = lapsed_and_well(&database);
    well.claim_run(start(&claimed(&lapsed).await), Budget::default()).await.unwrap();
    until(|| lapsed.fenced().now_or_never().is_some()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nobody_is_fenced_just_after_the_server_has_started() {
    let database = Database::new();
    let run = {
        let (lapsed, _) = lapsed_and_well(&database);
        (claimed(&lapsed).await, lapsed)
    };
    database.execute("TRUNCATE starts");
    let newcomer = database.open();
    // However long this test has been held up, no time has passed.
    database.execute("UPDATE starts SET reached = reached + interval '1 hour'");
    let refusal = newcomer.claim_run(start(&run.0), Budget::default()).await.unwrap_err();
    assert!(refusal.to_string().contains("at 127.0.0.1 (if that has died"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_is_renewed_until_the_loom_is_closed() {
    let database = Database::new();
    let loom = database.open();
    database.execute("UPDATE owners SET renewed = renewed - interval '1 hour'");
    until(|| {
        database.number("SELECT count(*) FROM owners WHERE renewed > now() - interval '30 minutes'") == 1
    })
    .await;
    drop(loom);
    assert_eq!(database.number("SELECT count(*) FROM owners"), 0);
}
