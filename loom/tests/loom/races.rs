//! Several handles, each with a connection of its own, ask for the same thing at once.

use std::{collections::HashSet, sync::Arc, time::Duration};

use convoke_domain::{Budget, Fingerprint, RunId};
use convoke_loom::{Loom, LoomError, Replay, RunStart, Submission, Submitted};
use futures::future::join_all;

use crate::support::*;

const ROUNDS: usize = 20;

fn rivals() -> (Store, Vec<Loom>) {
    let store = Store::new();
    let looms = (0..3).map(|_| store.open()).collect();
    (store, looms)
}

fn winners<T>(results: Vec<Result<T, LoomError>>) -> usize {
    let is_lost = |error: &LoomError| matches!(error, LoomError::Owned { .. });
    results
        .into_iter()
        .filter(|result| result.as_ref().inspect_err(|e| assert!(is_lost(e), "{e}")).is_ok())
        .count()
}

#[tokio::test]
async fn one_gets_a_run_and_one_a_batch() {
    let (_store, looms) = rivals();
    for round in 0..ROUNDS {
        let run = RunId::generate();
        assert_eq!(
            winners(join_all(looms.iter().map(|loom| loom.claim_run(start(&run), Budget::default()))).await),
            1
        );

        let mut drafts = Vec::new();
        for loom in &looms {
            drafts.push(loom.draft_batch(spec(&format!("b{round}"))).await.unwrap());
            drafts.last_mut().unwrap().forecast().await.unwrap();
        }
        assert_eq!(winners(join_all(drafts.into_iter().map(|draft| draft.commit())).await), 1);

        let (batch, _) = plan(&looms[0], spec(&format!("c{round}")), &["a"]).await;
        looms[0].release_batch(batch.clone()).await.unwrap();
        let claims = looms.iter().map(|loom| loom.claim_batch(batch.clone(), Budget::default()));
        assert_eq!(winners(join_all(claims).await), 1);
    }
}

#[tokio::test]
async fn one_comes_next_in_a_conversation() {
    let (_store, looms) = rivals();
    let (name, mut history): (Arc<str>, Vec<RunId>) = ("talk".into(), Vec::new());
    for _ in 0..ROUNDS {
        let runs = Vec::from_iter(looms.iter().map(|_| RunId::generate()));
        let claims = looms.iter().zip(&runs).map(|(loom, run)| {
            loom.claim_in_conversation(name.clone(), history.last().cloned(), start(run), Budget::default())
        });
        let won = Vec::from_iter(join_all(claims).await.into_iter().map(Result::unwrap));
        assert_eq!(won.iter().filter(|won| **won).count(), 1);
        let winner = won.iter().position(|won| *won).unwrap();
        assert!(looms[0].conversation("a".into(), name.clone()).await.unwrap().is_busy);
        looms[winner].release_run(runs[winner].clone()).await.unwrap();
        history.push(runs[winner].clone());
    }
    assert_eq!(looms[0].conversation_runs("a".into(), name, 100).await.unwrap(), history);
}

#[tokio::test]
async fn one_is_accepted_under_a_key_and_one_under_an_id() {
    let (_store, looms) = rivals();
    for round in 0..ROUNDS {
        let key = Fingerprint::of(&round);
        let (keyed, same) =
            (|| Submission { replay: Some(Replay { key, request: key }), ..submission() }, submission());
        for make in [&keyed as &dyn Fn() -> Submission, &|| same.clone()] {
            let answers = join_all(looms.iter().map(|loom| loom.submit(make()))).await;
            assert_eq!(
                answers.into_iter().map(Result::unwrap).filter(|one| *one == Submitted::Accepted).count(),
                1
            );
        }
    }
}

#[tokio::test]
async fn one_is_first_in_a_line() {
    let (_store, looms) = rivals();
    for round in 0..ROUNDS {
        let join = async |loom: &Loom| {
            let submission = Submission { line: Some(Fingerprint::of(&round)), ..submission() };
            loom.submit(submission.clone()).await.unwrap();
            loom.submission_ahead(submission.id).await.unwrap()
        };
        let ahead = join_all(looms.iter().map(join)).await;
        assert_eq!(HashSet::<_>::from_iter(&ahead).len(), looms.len(), "{ahead:?}");
    }
}

#[tokio::test]
async fn one_adopts_each_orphan() {
    let (store, looms) = rivals();
    let gone = store.open();
    join_all((0..100).map(|_| gone.submit(submission()))).await;
    assert_eq!(looms[0].adopt_submissions(convoke_loom::Queue::Service, 100).await.unwrap(), []);
    drop(gone);
    let adopted =
        join_all(looms.iter().map(|loom| loom.adopt_submissions(convoke_loom::Queue::Service, 100))).await;
    let ids = Vec::from_iter(adopted.into_iter().flat_map(Result::unwrap).map(|one| one.id));
    assert_eq!((ids.len(), HashSet::<_>::from_iter(&ids).len()), (100, 100));
}

#[tokio::test]
async fn a_run_is_pruned_whole_or_claimed_whole() {
    let (_store, looms) = rivals();
    for round in 0..ROUNDS {
        let run = RunId::generate();
        let start = RunStart { identity: identity(&round.to_string()), ..start(&run) };
        let earlier = RunStart { id: RunId::generate(), ..start.clone() };
        looms[0].claim_run(earlier.clone(), Budget::default()).await.unwrap();
        work(&looms[0], &earlier.id, answer()).await;
        looms[0].release_run(earlier.id).await.unwrap();
        let claim = async {
            for _ in 0..round {
                looms[1].flush().await.unwrap();
            }
            looms[1].claim_run(start, Budget::default()).await
        };
        let (pruned, claimed) = tokio::join!(looms[0].prune(Duration::ZERO), claim);
        assert_eq!((pruned.unwrap().runs, claimed), (1, Ok(())));
        assert!(looms[2].identity_of(run).await.unwrap().is_some());
    }
}
