use convoke_domain::{Budget, RunId};
use convoke_loom::LoomError;
use futures::{FutureExt, future::join_all};

use super::{
    relay::{Mishap, Relay},
    until,
};
use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn work_waits_for_the_server_and_goes_on() {
    let database = Database::new();
    let relay = Relay::to(&database);
    let loom = relay.open();
    let run = claimed(&loom).await;
    relay.cut();
    let (mut write, read) = (loom.append(run.clone(), vec![reply("kept", 0)]), loom.load(run.clone()));
    until(|| loom.outage().is_some()).await;
    assert!((&mut write).now_or_never().is_none());

    relay.mend();
    write.await.unwrap();
    assert_eq!(read.await.unwrap().unwrap().records, [reply("kept", 0)]);
    assert_eq!(loom.tree(run).await.unwrap().len(), 1);
    until(|| loom.outage().is_none()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_answer_is_lost_is_applied_once() {
    let database = Database::new();
    let relay = Relay::to(&database);
    let loom = relay.open();
    for mishap in [Mishap::Arrives, Mishap::IsDropped] {
        let run = claimed(&loom).await;
        relay.befall(mishap);
        loom.append(run.clone(), vec![reply("once", 0)]).await.unwrap();
        assert!(relay.has_befallen());
        assert_eq!(loom.load(run).await.unwrap().unwrap().records, [reply("once", 0)], "{mishap:?}");
    }
    let run = RunId::generate();
    relay.befall(Mishap::Arrives);
    loom.claim_run(start(&run), Budget::default()).await.unwrap();
    assert!(relay.has_befallen() && !loom.run(run).await.unwrap().unwrap().is_interrupted);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wait_can_be_given_up_and_the_handle_goes_on_afterwards() {
    let database = Database::new();
    let relay = Relay::to(&database);
    let (loom, closing) = (relay.open(), relay.open());
    let run = claimed(&loom).await;
    relay.cut();
    let writes = [&loom, &closing].map(|loom| loom.append(run.clone(), vec![reply("given up", 0)]));
    until(|| loom.outage().is_some()).await;
    loom.stop_waiting();
    drop(closing);
    for write in writes {
        assert!(matches!(write.await, Err(LoomError::Unreachable { .. })));
    }

    relay.mend();
    until(|| loom.outage().is_none()).await;
    loom.append(run.clone(), vec![reply("kept", 0)]).await.unwrap();
    assert_eq!(loom.load(run).await.unwrap().unwrap().records, [reply("kept", 0)]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_queue_has_a_bound_during_an_outage() {
    let database = Database::new();
    let relay = Relay::to(&database);
    let loom = relay.open();
    relay.cut();
    drop(loom.flush());
    until(|| loom.outage().is_some()).await;
    let refusal = (0..1_000_000).find_map(|_| loom.flush().now_or_never());
    assert!(matches!(refusal, Some(Err(LoomError::Unreachable { .. }))), "{refusal:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_draft_that_lost_its_connection_is_refused_and_spoils_nothing_else() {
    let database = Database::new();
    let relay = Relay::to(&database);
    let loom = relay.open();
    let mut draft = loom.draft_batch(spec("b")).await.unwrap();
    draft.forecast().await.unwrap();
    relay.cut();
    relay.mend();
    let (committed, _) = tokio::join!(draft.commit(), claimed(&loom));
    assert!(committed.unwrap_err().to_string().contains("none of it was entered"));
    assert_eq!(loom.recent(10).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_group_that_loses_a_deadlock_is_run_again_from_what_it_held_before() {
    let database = Database::new();
    let loom = database.open();
    let (held, free) = (claimed(&loom).await, RunId::generate());
    // A sequence is not rolled back, so only the first try is refused.
    database.execute(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION deadlock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF new.key = 'slow' THEN PERFORM pg_sleep(0.2);
           ELSIF nextval('tries') = 1 THEN RAISE deadlock_detected; END IF;
           RETURN new;
         END $$;
         CREATE TRIGGER deadlock BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION deadlock()",
    );
    let results = join_all([
        loom.put_note("slow".into(), "so that the rest are one group".into()),
        loom.claim_run(start(&held), Budget::default()),
        loom.release_run(held.clone()),
        loom.claim_run(start(&free), Budget::default()),
        loom.append(free.clone(), vec![reply("once", 0)]),
        loom.put_note("last".into(), String::new()),
    ])
    .await;
    assert_eq!(Vec::from_iter(results.iter().map(Result::is_ok)), [true, false, true, true, true, true]);
    assert_eq!(database.number("SELECT last_value FROM tries"), 2);
    assert_eq!(loom.load(free).await.unwrap().unwrap().records.len(), 1);
}
